//! A feed's body. It is postcard, and slurmstepds of earlier releases read it, so these lists keep their order and
//! length. Behind them, where those do not look, comes [`Later`] in MessagePack, which may gain fields.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::device;
use crate::domain::{gpu_use, meter};
use crate::stored::packed::pack;
use crate::stored::{Form, choice, record};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Feed {
    /// The uptime at which its process last showed life.
    pub written: Duration,
    pub observations: Vec<meter::Observation>,
    pub devices: Vec<device::Device>,
    /// As of `written`.
    pub loads: Vec<gpu_use::CardLoad>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Later<Loads> {
    loads: Loads,
}

pub fn write(feed: &Feed) -> io::Result<Vec<u8>> {
    let Feed { written, observations, devices, loads } = feed;
    let first = (written, Vec::<Observation>::of(observations), Vec::<Device>::of(devices));
    let mut body = postcard::to_stdvec(&first).map_err(io::Error::other)?;
    if !loads.is_empty() {
        body.extend(pack(&Later { loads: Vec::<CardLoad>::of(loads) }).map_err(io::Error::other)?);
    }
    Ok(body)
}

pub fn read(body: &[u8]) -> Option<Feed> {
    let ((written, observations, devices), rest) =
        postcard::take_from_bytes::<(Duration, Vec<Observation>, Vec<Device>)>(body).ok()?;
    let later: Option<Later<Vec<CardLoad>>> = rest.first().and_then(|_| rmp_serde::from_slice(rest).ok());
    let loads = later.unwrap_or_default().loads.live();
    Some(Feed { written, observations: observations.live(), devices: devices.live(), loads })
}

record! {
    CardLoad = gpu_use::CardLoad {
        "card" => card: u32,
        "units" => units: u32,
        "busy" => busy: Option<f64>,
        "memory" => memory_bytes: Option<u64>,
    }

    Observation = meter::Observation {
        "sensor" => sensor: Sensor,
        "at" => at: Duration,
        "reading" => reading: Outcome,
    }

    Sensor = meter::Sensor {
        "id" => id: String,
        "zone" => zone: Zone,
        "rank" => rank: Rank,
        "range" => range: Option<u64>,
        "period" => period: f64,
        "window" => window: f64,
        "twin" => twin: Option<String>,
    }

    Reading = meter::Reading {
        "microjoules" => microjoules: Option<u64>,
        "watts" => watts: Option<f64>,
        "epoch" => epoch: u64,
    }

    Device = device::Device {
        "card" => card: u32,
        "parts" => parts: u32,
        "of" => of: u32,
        "uuid" => uuid: Option<String>,
        "files" => files: Vec<String>,
    }
}

choice! {
    Rank = meter::Rank {
        "declared" => Declared,
        "first" => First,
        "second" => Second,
        "third" => Third,
        "last" => Last,
    }

    Zone = meter::Zone {
        "node" => Node,
        "platform" => Platform,
        "module" => Module,
        "cpu" => Cpu,
        "cpu-rail" => CpuRail,
        "dram" => Dram,
        "gpu" => Gpu(card: u32),
        "gpu-rail" => GpuRail,
        "unknown" => Unknown,
    }
}

#[derive(Deserialize)]
pub struct Outcome(Result<Reading, String>);

impl Default for Outcome {
    fn default() -> Self {
        Self(Err(String::new()))
    }
}

impl Form<Result<meter::Reading, String>> for Outcome {
    fn write<S: Serializer>(live: &Result<meter::Reading, String>, to: S) -> Result<S::Ok, S::Error> {
        live.as_ref().map(Reading::of).serialize(to)
    }

    fn live(self) -> Result<meter::Reading, String> {
        self.0.map(Form::live)
    }
}
