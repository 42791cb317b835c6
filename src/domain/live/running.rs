//! A running job, from the nodes that have told of it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{FRESH_SECONDS, Progress};
use crate::domain::curve::{AttemptStretch, Reached, Timeline, Trace};
use crate::domain::energy::{Boundary, Microjoules, Sourced};
use crate::domain::gpu_use::{self, GpuUse};
use crate::domain::job::{Job, JobEnergy};
use crate::domain::settlement::{self, Row, Stage};
use crate::domain::tags::{JobNames, SiteRule, Tags, site_tags};
use crate::domain::time::Timestamp;
use crate::domain::utilisation::{MemoryUse, Utilisation};

/// What Slurm says of a job. Until it has, only the raw id and the user are known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// As sacct prints it.
    pub label: String,
    pub name: String,
    pub user: String,
    pub account: String,
    pub partition: String,
    /// Of this attempt.
    pub start: Option<Timestamp>,
    /// Before any shrinking; 0 where unknown.
    pub nodes: u32,
    pub cores: u32,
    pub gpus: u32,
}

impl Identity {
    /// `rows` are one id's, oldest first. None until slurmdbd has the whole row of a running attempt.
    pub fn of_rows(rows: &[Row]) -> Option<Self> {
        let (Row { attempt, stage, .. }, earlier) = rows.split_last()?;
        let first =
            earlier.iter().rev().take_while(|row| row.attempt.resized).last().map_or(attempt, |row| &row.attempt);
        (*stage == Stage::Running && attempt.nodes > 0 && !attempt.partition.is_empty()).then(|| Self {
            label: attempt.label.clone(),
            name: attempt.name.clone(),
            user: attempt.user.clone(),
            account: attempt.account.clone(),
            partition: attempt.partition.clone(),
            start: Some(first.start),
            nodes: first.nodes.max(attempt.nodes),
            cores: attempt.cores,
            gpus: attempt.gpus,
        })
    }

    /// The id of its array or heterogeneous job.
    pub fn parent(&self) -> Option<u32> {
        self.label.split_once(['_', '+'])?.0.parse().ok()
    }
}

#[derive(Clone, Debug)]
pub struct NodePart {
    pub node: Arc<str>,
    /// None for a node that the job has left, whose figures are final.
    pub age: Option<Duration>,
    pub progress: Arc<Progress>,
}

impl NodePart {
    fn is_stale(&self) -> bool {
        self.age.is_some_and(|age| age.as_secs_f64() > FRESH_SECONDS)
    }

    /// None where it is not known now.
    pub fn watts(&self) -> Option<f64> {
        self.progress.watts.filter(|_| self.age.is_some() && !self.is_stale())
    }
}

#[derive(Clone, Debug)]
pub struct RunningJob {
    /// Slurm's raw id.
    pub id: u32,
    pub identity: Arc<Identity>,
    /// Of this attempt. Never empty.
    pub parts: Vec<NodePart>,
    /// The attempts before a requeue, as they are stored. Its joules and seconds include them.
    pub earlier: Option<Box<Job>>,
}

impl RunningJob {
    /// The sum over the nodes whose figure is fresh. None if there is none.
    pub fn watts(&self) -> Option<f64> {
        self.parts.iter().filter_map(NodePart::watts).reduce(|sum, watts| sum + watts)
    }

    pub fn joules(&self) -> Sourced<f64> {
        let mut joules = self.earlier_energy().map(|energy| energy.joules).unwrap_or_default();
        self.each().for_each(|progress| joules += progress.energy.map(Microjoules::joules));
        joules
    }

    /// The run time to which its joules belong, since some nodes' figures are older than others.
    pub fn seconds(&self) -> f64 {
        let fresh = || self.parts.iter().filter_map(|part| Some((part.watts()?, part.age?.as_secs_f64())));
        let newest = fresh().map(|(_, age)| age).fold(f64::MAX, f64::min);
        let behind: f64 = fresh().map(|(watts, age)| watts * (age - newest)).sum();
        let lag = self.watts().filter(|&watts| watts > 0.0).map_or(0.0, |watts| behind / watts);
        let each = || self.each().map(|progress| progress.seconds);
        let own = (each().fold(0.0, f64::max) - lag).max(each().fold(f64::MAX, f64::min));
        own + self.earlier.as_ref().map_or(0.0, |job| job.seconds)
    }

    /// That of its joules.
    pub fn boundary_so_far(&self) -> Boundary {
        self.earlier_energy().into_iter().fold(self.boundary(), |own, earlier| own.merge(&earlier.boundary))
    }

    /// That of its watts.
    pub fn boundary(&self) -> Boundary {
        let each = self.each().map(|it| {
            let modelled = it.gpus.map(|gpus| gpus.modelled_energy).unwrap_or_default();
            settlement::boundary_of(&it.boundary, modelled, it.energy.total())
        });
        each.reduce(|all, boundary| all.merge(&boundary)).unwrap_or_default()
    }

    /// Of this attempt.
    pub fn start(&self) -> Timestamp {
        self.identity.start.or_else(|| self.each().map(|progress| progress.start).min()).unwrap_or_default()
    }

    /// Slurm's count of requeues, where a prolog has told it.
    pub fn restart(&self) -> Option<u32> {
        self.each().filter_map(|progress| progress.restart).max()
    }

    /// Those whose figure is fresh or final.
    pub fn nodes_heard(&self) -> u32 {
        self.parts.iter().filter(|part| !part.is_stale()).count() as u32
    }

    /// Whether a node is missing, or may be.
    pub fn lacks_nodes(&self) -> bool {
        self.identity.nodes == 0 || self.nodes_heard() < self.identity.nodes.max(self.parts.len() as u32)
    }

    /// Whether its watts or joules may be too low.
    pub fn is_partial(&self) -> bool {
        let has_watts = self.watts().is_some();
        let is_lacking =
            |part: &NodePart| part.progress.partial || (has_watts && part.age.is_some() && part.watts().is_none());
        self.lacks_nodes()
            || self.parts.iter().any(is_lacking)
            || (self.earlier.is_some() && self.earlier_energy().is_none_or(|energy| energy.partial))
    }

    /// Of its oldest figure.
    pub fn age_seconds(&self) -> f64 {
        self.parts.iter().filter_map(|part| part.age).max().unwrap_or_default().as_secs_f64()
    }

    /// From 0 to 1, of the cores that this attempt has held so far. A busy node does not cover for another.
    pub fn cpu_use(&self) -> Option<f64> {
        self.utilisation().map(|used| used.cpu_use())
    }

    fn utilisation(&self) -> Option<Utilisation> {
        let mut sum = Utilisation::default();
        for progress in self.each() {
            sum.add_node(progress.cores, progress.seconds, progress.cpu_seconds);
        }
        (sum.core_seconds > 0.0).then_some(sum)
    }

    /// From 0 to 1, on the node where it has come nearest to what it holds.
    pub fn memory_use(&self) -> Option<f64> {
        self.each().filter_map(|it| Some(MemoryUse::of(it.peak_memory_bytes, it.memory_mb)?.part())).reduce(f64::max)
    }

    pub fn gpu_use(&self) -> Option<f64> {
        self.gpus()?.mean()
    }

    pub fn gpus(&self) -> Option<GpuUse> {
        gpu_use::sum(self.each().filter_map(|progress| progress.gpus))
    }

    /// The job as if it ended `now`, unscored. Its outcome means nothing.
    pub fn job(&self, rules: &[SiteRule], now: Timestamp) -> Job {
        let Identity { label, name, user, account, partition, nodes, cores, gpus, .. } =
            Identity::clone(&self.identity);
        let told = self.each().map(|progress| &progress.tags).max_by_key(|tags| tags.comment.is_some());
        let channels = told.cloned().unwrap_or_default();
        let site = site_tags(rules, JobNames { account: &account, partition: &partition, job_name: &name });
        let mut own =
            settlement::add_energies(self.each().map(|it| settlement::energy_of(&it.share()))).unwrap_or_default();
        own.by_half_hour = Timeline::of(&[self.stretch(now)], 0.0, own.joules.total()).by_half_hour();
        let energy = settlement::add_energies(self.earlier_energy().cloned().into_iter().chain([own]));
        Job {
            id: self.id,
            start: self.earlier.as_ref().and_then(|job| job.start).or(Some(self.start())),
            end: Some(now.max(self.start())),
            seconds: self.seconds(),
            tries: self.earlier.as_ref().map_or(0, |job| job.tries) + 1,
            energy: energy.map(|energy| JobEnergy { partial: self.is_partial(), ..energy }),
            utilisation: self.utilisation(),
            tags: Tags::resolve(&channels, &site),
            comment: channels.comment.unwrap_or_default(),
            label,
            name,
            user,
            account,
            partition,
            nodes,
            cores,
            gpus,
            ..Job::default()
        }
    }

    /// This attempt's part of a timeline.
    pub fn stretch(&self, now: Timestamp) -> AttemptStretch<'_> {
        let traces = self.parts.iter().filter_map(|part| {
            let Progress { start, seconds, energy, curve, .. } = &*part.progress;
            let reached = Reached { seconds: *seconds, energy: energy.total() };
            Some(Trace {
                start: *start,
                reached,
                curve: curve.as_ref()?,
                goes_on: part.age.is_some() && !part.is_stale(),
            })
        });
        let joules = self.each().map(|progress| progress.energy.total().joules()).sum();
        AttemptStretch::new(self.start(), now.max(self.start()), joules, traces)
    }

    fn each(&self) -> impl Iterator<Item = &Progress> {
        self.parts.iter().map(|part| &*part.progress)
    }

    fn earlier_energy(&self) -> Option<&JobEnergy> {
        self.earlier.as_ref()?.energy.as_ref()
    }
}
