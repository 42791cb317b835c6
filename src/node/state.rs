//! All that the ledger file holds, and its form there.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::usage::Usage;
use crate::domain::ledger::{Entry, Ledger};
use crate::domain::receipt::SensorFault;
use crate::domain::time::Clock;
use crate::sensor::MeterState;
use crate::stored::packed::{Disposable, pack};
use crate::stored::unknown::Unknown;
use crate::stored::{self, Form, record};

#[derive(Clone, Debug)]
pub struct State {
    pub boot_id: String,
    pub ledger: Ledger,
    /// None if it could not be read, which costs one interval.
    pub sampling: Option<Sampling>,
    pub last_balance: Option<Told>,
    /// As slurmd's sampler last found them.
    pub unmatched_ignores: Vec<String>,
    pub stuck_settings: Vec<String>,
}

/// The counters as of the previous sample.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sampling {
    pub meter: MeterState,
    pub usage: Usage,
}

/// What the service was last told, and when.
#[derive(Clone, Debug)]
pub struct Told {
    pub at: Clock,
    pub faults: Vec<SensorFault>,
    pub knew_idle_level: bool,
    pub dropped: u64,
}

record! {
    StateForm = State {
        "boot_id" => boot_id: String,
        "ledger" => ledger: stored::ledger::Ledger,
        "sampling" => sampling: Disposable<Sampling>,
        "last_balance" => last_balance: Option<ToldForm>,
        "unmatched_ignores" => unmatched_ignores: Vec<String>,
        "stuck_settings" => stuck_settings: Vec<String>,
    }

    ToldForm = Told {
        "at" => at: stored::ledger::Clock,
        "faults" => faults: Vec<stored::message::SensorFault>,
        "knew_idle_level" => knew_idle_level: bool,
        "dropped" => dropped: u64,
    }
}

impl State {
    pub fn new(boot_id: &str, ledger: Ledger) -> Self {
        let sampling = Some(Sampling::default());
        Self {
            boot_id: boot_id.into(),
            ledger,
            sampling,
            last_balance: None,
            unmatched_ignores: Vec::new(),
            stuck_settings: Vec::new(),
        }
    }

    pub fn read(document: &[u8]) -> Option<(Self, Unknown)> {
        let state = rmp_serde::from_slice::<StateForm>(document).ok()?.live();
        let unknown = Unknown::between(document, &pack(&StateForm::of(&state)).ok()?);
        Some((state, unknown))
    }

    pub fn write(&self, unknown: &Unknown) -> io::Result<Vec<u8>> {
        let mut document = pack(&StateForm::of(self)).map_err(io::Error::other)?;
        unknown.put_back(&mut document);
        Ok(document)
    }

    pub fn faults(&self) -> Vec<SensorFault> {
        let unmatched = self.unmatched_ignores.iter().map(|id| SensorFault {
            sensor: SensorFault::UNMATCHED_IGNORE.into(),
            fault: format!("{id} matches no sensor"),
        });
        let stuck = self
            .stuck_settings
            .iter()
            .map(|fault| SensorFault { sensor: SensorFault::TUNING.into(), fault: fault.clone() });
        self.sampling.iter().flat_map(|sampling| sampling.meter.faults()).chain(unmatched).chain(stuck).collect()
    }
}

/// One job, read without the others.
pub struct Glance {
    pub sampled: Clock,
    pub entry: Entry,
}

impl Glance {
    pub fn at(document: &[u8], job: u32) -> Option<Self> {
        #[derive(Deserialize)]
        struct Whole<'a> {
            #[serde(borrow)]
            ledger: Part<'a>,
        }
        #[derive(Deserialize)]
        struct Part<'a> {
            now: stored::ledger::Clock,
            #[serde(borrow)]
            jobs: BTreeMap<u32, &'a Bytes>,
        }
        let Part { now, jobs } = rmp_serde::from_slice::<Whole<'_>>(document).ok()?.ledger;
        let entry = rmp_serde::from_slice::<stored::ledger::Entry>(jobs.get(&job)?).ok()?;
        Some(Self { sampled: now.live(), entry: entry.live() })
    }
}
