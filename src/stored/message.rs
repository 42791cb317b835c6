//! What nodes tell the service, as it stands in the spool, on the wire and in the database.

use std::collections::BTreeMap;

use serde::{Deserialize, Serializer};

use super::quantities::{Boundary, Rule, Sourced};
use super::sparse::sparse_record;
use super::tuning::Tuned;
use super::{Form, choice, record};
use crate::domain::{curve, gpu_use, receipt, tags};

#[derive(Deserialize)]
pub enum Message {
    #[serde(rename = "receipt")]
    Receipt(Box<Receipt>),
    #[serde(rename = "balance")]
    Balance(Box<Balance>),
}

impl Form<receipt::Message> for Message {
    fn write<S: Serializer>(live: &receipt::Message, to: S) -> Result<S::Ok, S::Error> {
        match live {
            receipt::Message::Receipt(receipt) => to.collect_map([("receipt", Receipt::of(receipt))]),
            receipt::Message::Balance(balance) => to.collect_map([("balance", Balance::of(balance))]),
        }
    }

    fn live(self) -> receipt::Message {
        match self {
            Self::Receipt(receipt) => receipt::Message::Receipt(receipt.live().into()),
            Self::Balance(balance) => receipt::Message::Balance(balance.live().into()),
        }
    }
}

record! {
    Receipt = receipt::Receipt {
        "job" => job: u32,
        "node" => node: String,
        "opened" => opened: i64,
        "restart" => restart: Option<u32>,
        "uid" => uid: u32,
        "tags" => tags: Channels,
        "share" => share: Option<Share>,
        "tuned" => tuned: Option<Tuned>,
        "placement" => placement: String,
    }

    Channels = tags::Channels {
        "reported" => reported: String,
        "options" => options: String,
        "comment" => comment: Option<String>,
        "variable" => variable: String,
    }

    Share = receipt::Share {
        "start" => start: Edge,
        "end" => end: Edge,
        "seconds" => seconds: f64,
        "partial" => partial: bool,
        "meter" => meter: String,
        "boundary" => boundary: Boundary,
        "fallback" => fallback: Option<Fallback>,
        "node_cores" => node_cores: u32,
        "held" => held: Holding,
        "tally" => tally: Tally,
        "before" => before: Phase,
        "after" => after: Phase,
        "curve" => curve: Option<Curve>,
    }

    Curve = curve::Curve {
        "step" => step_seconds: u32,
        "bins" => bins: String,
        "sum" => binned: i64,
        "paused" => paused_seconds: f64,
    }

    Edge = receipt::Edge {
        "at" => at: i64,
        "event" => event: EdgeEvent,
    }

    Holding = receipt::Holding {
        "cores" => cores: u32,
        "memory_mb" => memory_mb: u64,
        "gpus" => gpus: Vec<GpuClaim>,
    }

    GpuClaim = receipt::GpuClaim {
        "card" => card: u32,
        "parts" => parts: u32,
        "of" => of: u32,
    }

    Phase = receipt::Phase {
        "seconds" => seconds: f64,
        "energy" => energy: i64,
    }

    Pools = receipt::Pools {
        "gpu" => gpu: i64,
        "reserved" => reserved: i64,
        "active" => active: i64,
        "equal" => equal: i64,
    }

    Tally = receipt::Tally {
        "energy" => energy: Sourced,
        "by_rule" => by_rule: BTreeMap<Rule, i64>,
        "by_half_hour" => by_half_hour: BTreeMap<i64, i64>,
        "pools" => pools: Pools,
        "node" => node: Sourced,
        "node_pools" => node_pools: Pools,
        "cpu" => cpu: Option<i64>,
        "dram" => dram: Option<i64>,
        "gpus" => gpus: BTreeMap<u32, i64>,
        "idle_watts" => idle_watts: Option<f64>,
        "above_idle" => above_idle: Option<i64>,
        "range" => range: Option<(i64, i64)>,
        "cpu_seconds" => cpu_seconds: Option<f64>,
        "node_cpu_seconds" => node_cpu_seconds: f64,
        "peak_memory_bytes" => peak_memory_bytes: Option<u64>,
        "network_bytes" => network_bytes: Option<u64>,
        "cards" => cards: BTreeMap<u32, GpuUse>,
    }

    Accounts = receipt::Accounts {
        "meter" => meter: Sourced,
        "jobs" => jobs: i64,
        "idle" => idle: i64,
        "system" => system: i64,
    }

    Balance = receipt::Balance {
        "node" => node: String,
        "ledger" => ledger: i64,
        "sequence" => sequence: u64,
        "at" => at: i64,
        "meter" => meter: String,
        "boundary" => boundary: Boundary,
        "idle_watts" => idle_watts: Option<f64>,
        "periods" => periods: BTreeMap<i64, Accounts>,
        "faults" => faults: Vec<SensorFault>,
        "dropped" => dropped: u64,
        "stepless" => stepless: Vec<u32>,
        "modelled_cards" => modelled_cards: Vec<u32>,
    }

    SensorFault = receipt::SensorFault {
        "sensor" => sensor: String,
        "fault" => fault: String,
    }
}

sparse_record! {
    GpuUse = gpu_use::GpuUse {
        "held" => held_seconds: f64,
        "seen" => seen_seconds: f64,
        "busy" => busy_seconds: f64,
        "memory" => peak_memory_bytes: Option<u64>,
        "energy" => seen_energy: i64,
        "unused" => unused_energy: i64,
        "modelled" => modelled_energy: i64,
    }
}

choice! {
    EdgeEvent = receipt::EdgeEvent {
        "last-seen" => LastSeen,
        "extern-step-start" => ExternStepStart,
        "first-step-start" => FirstStepStart,
        "extern-step-end" => ExternStepEnd,
        "epilog" => Epilog,
    }

    Fallback = receipt::Fallback {
        "no-idle-level" => NoIdleLevel,
        "no-cpu-time" => NoCpuTime,
        "unmetered-gpus" => UnmeteredGpus,
    }
}
