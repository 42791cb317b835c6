//! A feed's body. It is postcard, and slurmstepds of earlier releases read it, so these lists keep their order and
//! length. A new field goes into a part of its own behind the body, where they do not look.

use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::{feed, gpus};
use crate::domain::meter;
use crate::stored::{Form, choice, record};

record! {
    Feed = feed::Feed {
        "written" => written: Duration,
        "observations" => observations: Vec<Observation>,
        "devices" => devices: Vec<Device>,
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

    Device = gpus::Device {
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
