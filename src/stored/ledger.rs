//! A node's books and open jobs. Earlier releases rewrite them too, so a form here gains fields, never variants.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::message::{Accounts, Channels, GpuClaim, Receipt, Share};
use super::packed::Sealed;
use super::quantities::Boundary;
use super::tuning::{JobTuning, Order};
use super::{Form, choice, record};
use crate::domain::{ledger, time};

record! {
    Ledger = ledger::Ledger {
        "begun" => begun: i64,
        "now" => now: Clock,
        "jobs" => jobs: BTreeMap<u32, Sealed<Entry>>,
        "lately_closed" => lately_closed: Vec<u32>,
        "books" => books: Books,
        "idle" => idle: IdleLevel,
        "other_idle_levels" => other_idle_levels: Vec<(Boundary, IdleLevel)>,
        "meter" => meter: String,
        "boundary" => boundary: Boundary,
        "receipts" => receipts: Vec<Receipt>,
        "dropped" => dropped: u64,
        "balance_sequence" => balance_sequence: u64,
        "modelled_cards" => modelled_cards: Vec<u32>,
        "modelled_gpus" => modelled_gpus: i64,
    }

    Clock = time::Clock {
        "wall" => wall: i64,
        "uptime" => uptime: Duration,
    }

    Entry = ledger::Entry {
        "opened" => opened: i64,
        "attempt" => attempt: Attempt,
        "stage" => stage: Stage,
        "steps" => steps: Vec<Step>,
        "leaving" => leaving: Vec<u32>,
        "stepless_since" => stepless_since: Duration,
        "share" => share: Share,
        "likely_end" => likely_end: Option<LikelyEnd>,
        "tuning" => tuning: JobTuning,
    }

    LikelyEnd = ledger::LikelyEnd {
        "share" => share: Share,
        "at" => at: Duration,
    }

    Attempt = ledger::Attempt {
        "uid" => uid: u32,
        "restart" => restart: Option<u32>,
        "tags" => tags: Channels,
        "gpus" => gpus: Vec<GpuClaim>,
        "is_whole_node" => is_whole_node: bool,
        "shards" => shards: Option<u32>,
        "order" => order: Option<Order>,
        "placement" => placement: String,
    }

    Step = ledger::Step {
        "pid" => pid: u32,
        "kind" => kind: StepKind,
        "energy" => energy: i64,
    }

    Books = ledger::Books {
        "periods" => periods: BTreeMap<i64, Accounts>,
        "changed" => changed: Vec<i64>,
        "sealed_until" => sealed_until: Option<i64>,
        "meter_total" => meter_total: i64,
    }

    IdleLevel = ledger::IdleLevel {
        "window" => window: Window,
        "seen" => seen: Vec<(f32, f32)>,
        "learned" => learned: Option<(f64, f64)>,
        "in_use" => in_use: Option<f64>,
        "owed" => owed: i64,
    }

    Window = ledger::Window {
        "seconds" => seconds: f64,
        "rest" => rest: i64,
        "gpus" => gpus: i64,
    }
}

choice! {
    Stage = ledger::Stage {
        "announced" => Announced,
        "charged" => Charged,
        "ended" => Ended,
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    #[default]
    Extern,
    Shell,
    Parallel {
        cpus: u32,
    },
}

impl Form<ledger::StepKind> for StepKind {
    fn write<S: Serializer>(live: &ledger::StepKind, to: S) -> Result<S::Ok, S::Error> {
        let form = match *live {
            ledger::StepKind::Extern => Self::Extern,
            ledger::StepKind::Shell => Self::Shell,
            ledger::StepKind::Parallel { cpus } => Self::Parallel { cpus },
        };
        form.serialize(to)
    }

    fn live(self) -> ledger::StepKind {
        match self {
            Self::Extern => ledger::StepKind::Extern,
            Self::Shell => ledger::StepKind::Shell,
            Self::Parallel { cpus } => ledger::StepKind::Parallel { cpus },
        }
    }
}
