//! One sample of a node, and the jobs and books that it is posted to.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Entry;
use super::books::{Books, Span};
use crate::domain::energy::Sourced;
use crate::domain::gpu_use::CardLoad;
use crate::domain::measurement::Measurement;
use crate::domain::receipt::GpuClaim;
use crate::domain::time::Clock;

/// What the node saw between the previous sample and `now`.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub now: Clock,
    /// None on a node with no sensor.
    pub measurement: Option<Measurement>,
    pub jobs: BTreeMap<u32, JobUse>,
    pub system_cpu_micros: u64,
    /// Each with the uptime at which it was read.
    pub gpu_loads: Vec<(Duration, CardLoad)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct JobUse {
    pub cpu_micros: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub network_bytes: Option<u64>,
    /// Slurm has lent its cores to others, so it has no claim.
    pub suspended: bool,
}

/// One sample on its way into the books.
pub(super) struct Posting<'a> {
    pub books: &'a mut Books,
    pub span: Span,
    pub seconds: f64,
    pub jobs: Vec<(&'a mut Entry, JobUse)>,
}

impl Posting<'_> {
    /// What the jobs were charged by the model stands in for a meter.
    pub fn enter_modelled(&mut self, node: Sourced) {
        self.books.meter(&self.span, node);
        for (entry, _) in &mut self.jobs {
            entry.share.tally.node += node;
        }
    }

    pub fn claims(&self) -> impl Iterator<Item = &GpuClaim> + Clone {
        self.jobs.iter().flat_map(|(entry, _)| &entry.share.held.gpus)
    }
}
