//! Forms of power caps and clocks.

use serde::{Deserialize, Serialize, Serializer};

use super::sparse::sparse_record;
use super::{Form, choice, record};
use crate::domain::{ledger, tuning};

/// Its text, such as `250W`, which is checked as it is read.
#[derive(Default, Deserialize)]
pub struct Wish(tuning::Wish);

impl Form<tuning::Wish> for Wish {
    fn write<S: Serializer>(live: &tuning::Wish, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(live)
    }

    fn live(self) -> tuning::Wish {
        self.0
    }
}

#[derive(Serialize, Deserialize)]
pub struct Tuned {
    #[serde(default)]
    asked: Option<tuning::Setting>,
    #[serde(default)]
    in_force: Option<tuning::Setting>,
}

impl Form<tuning::Tuned> for Tuned {
    fn write<S: Serializer>(&tuning::Tuned { asked, in_force }: &tuning::Tuned, to: S) -> Result<S::Ok, S::Error> {
        Self { asked, in_force }.serialize(to)
    }

    fn live(self) -> tuning::Tuned {
        tuning::Tuned { asked: self.asked, in_force: self.in_force }
    }
}

record! {
    Order = tuning::Order {
        "partition" => partition: String,
        "knob" => knob: Knob,
        "value" => value: u32,
    }

    Change = tuning::Change {
        "boot_id" => boot_id: String,
        "job" => job: u32,
        "opened" => opened: i64,
        "order" => order: Order,
        "device" => device: u32,
        "found" => found: u64,
        "level" => level: u64,
        "fault" => fault: Option<String>,
    }
}

sparse_record! {
    JobTuning = ledger::JobTuning {
        "cpus" => cpus: Option<String>,
        "progress" => progress: TuningStage,
        "tuned" => tuned: Option<Tuned>,
    }
}

choice! {
    TuningStage = ledger::TuningStage {
        "waiting" => Waiting,
        "turning" => Turning,
        "done" => Done,
        "given-up" => GivenUp,
    }

    Knob = tuning::Knob {
        "gpu-watts" => GpuWatts,
        "gpu-mhz" => GpuMhz,
        "cpu-mhz" => CpuMhz,
    }
}
