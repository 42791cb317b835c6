//! One step, as its slurmstepd sees it.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

use super::witness::{View, Witness};
use super::{Complaint, Node, NodeError, results};
use crate::domain::energy::Microjoules;
use crate::domain::ledger::{Entry, Ledger, StepKind, StepStart};
use crate::domain::receipt::Share;
use crate::domain::tags::{Channels, JobNames, Tags, site_tags};
use crate::sensor::gpus::{self, Shards};

/// Above Slurm's default `KillWait`, and below its `UnkillableStepTimeout`.
const OTHER_STEPS_PATIENCE: Duration = Duration::from_secs(40);

pub struct RunningStep {
    node: Node,
    start: StepStart,
    /// None if the ledger could not be had at the start.
    tags: Option<Channels>,
    /// The job's share and the step's part of it, as Slurm was last told.
    told: Option<(Share, Microjoules)>,
    complaint: Complaint,
}

/// What a step's start tells about the clocks of its job.
#[derive(Debug, Default)]
pub(crate) struct Clocks {
    /// The job's, by Linux's numbers.
    pub cpus: Option<String>,
    /// With `--cpu-freq` or `--gpu-freq`.
    pub are_set_by_user: bool,
}

/// The answer to one of Slurm's polls.
#[derive(Clone, Copy, Debug, Default)]
pub struct StepEnergy {
    pub since_start: Microjoules,
    pub watts: f64,
}

impl Node {
    /// Gives `start` the key by which all of the node's processes can find the step that Slurm calls `id`.
    pub(crate) fn announce(&self, start: &mut StepStart, id: u32) -> Result<Witness, NodeError> {
        start.pid = View { folder: &self.folder, is_beside_slurmd: self.is_beside_slurmd }.own_key(start.job, id);
        Witness::listen(&self.folder, start.pid).map_err(NodeError::at(self.folder.steps()))
    }
}

impl RunningStep {
    /// A step that cannot enter the ledger now tries again at each poll. `variable` looks in its environment.
    pub fn begin(node: Node, start: StepStart, variable: impl Fn(&str) -> Option<String>) -> Self {
        Self::begin_with(node, start, Clocks::default(), variable)
    }

    /// Returns once the job's hardware has its setting.
    pub(crate) fn begin_with(
        mut node: Node,
        mut start: StepStart,
        clocks: Clocks,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let shards = Shards::of_step(&variable, &node.site.node, &node.folder.sensors());
        start.node_cores = node.site.cores;
        let mut complaint = Complaint::default();
        let (mut lacks_gpus, mut awaits_tuning) = (false, false);
        let entered = node.settle(None, |ledger| {
            ledger.step_started(&start, false);
            lacks_gpus = ledger.job(start.job).is_some_and(|entry| entry.attempt.gpus.is_empty());
            if let Some(shards) = shards.as_ref().filter(|_| !lacks_gpus) {
                ledger.step_has_shards(start.job, |cards| shards.narrow(cards));
            }
            ledger.note_tuning(start.job, clocks.cpus, clocks.are_set_by_user);
            awaits_tuning = ledger.awaits_a_setting(start.job);
            ledger
                .job(start.job)
                .filter(|entry| entry.attempt.restart.is_some())
                .map(|entry| entry.attempt.tags.clone())
        });
        let tags = entered.inspect_err(|error| complaint.raise(error)).ok().flatten();
        if lacks_gpus && matches!(start.kind, StepKind::Parallel { .. }) {
            let cards = gpus::claims_of_step(variable, &node.site.node, &node.folder.sensors());
            let cards = shards.map(|shards| shards.narrow(&cards)).unwrap_or(cards);
            if !cards.is_empty() {
                let added = node.settle(None, |ledger| {
                    ledger.step_has_gpus(start.job, &cards);
                    awaits_tuning = ledger.awaits_a_setting(start.job);
                });
                added.unwrap_or_else(|error| complaint.raise(&error));
            }
        }
        node.tune_for(start.job, awaits_tuning);
        Self { node, start, tags, told: None, complaint }
    }

    /// The job's tags as they stood when it started, if the prolog has told them.
    pub fn tags(&self, names: JobNames<'_>) -> Option<Tags> {
        Some(Tags::resolve(self.tags.as_ref()?, &site_tags(&self.node.site.rules, names)))
    }

    pub fn create_results_file(&self) -> Result<PathBuf, NodeError> {
        results::create(&self.node.folder, self.start.job, self.start.uid)
    }

    /// None where the step's energy is unknown, or is an estimate that the site keeps from Slurm.
    pub fn poll(&mut self) -> Option<StepEnergy> {
        let start = self.start;
        let polled = self.node.sample(Some(start.job), |ledger| current(ledger, &start));
        let (share, since_start) = polled.inspect_err(|error| self.complaint.raise(error)).ok().flatten()?;
        self.tell(share, since_start)
    }

    /// Like [`Self::poll`], for a poll that is no edge of the step, and so can do with slurmd's latest sample.
    pub(crate) fn routine_poll(&mut self) -> Option<StepEnergy> {
        let seen = self.node.glance(self.start.job);
        match seen.and_then(|entry| Some((entry.step(self.start.pid)?.energy, entry.share))) {
            Some((since_start, share)) => self.tell(share, since_start),
            None => self.poll(),
        }
    }

    fn tell(&mut self, share: Share, since_start: Microjoules) -> Option<StepEnergy> {
        let site = &self.node.site;
        let is_hidden = share.tally.lacked_a_meter() && !site.settings.model.consumed_energy;
        let is_known = !is_hidden && !share.partial;
        let seconds = share.seconds;
        let earlier = self.told.replace((share, since_start));
        let watts =
            earlier.map_or(0.0, |(then, energy)| (since_start - energy).joules() / (seconds - then.seconds).max(1.0));
        if site.stacked {
            // Slurm adds our figure to the other plugin's, which already holds the whole node.
            return Some(StepEnergy::default());
        }
        is_known.then_some(StepEnergy { since_start, watts })
    }

    pub fn end(mut self) -> Result<(), NodeError> {
        let StepStart { job, pid, kind, .. } = self.start;
        let others: Vec<u32> = self.node.sample(Some(job), |ledger| {
            ledger.step_ended(job, pid, self.told.map(|(share, _)| share));
            ledger.job(job).into_iter().flat_map(Entry::stepds).filter(|&other| other != pid).collect()
        })?;
        if kind == StepKind::Extern {
            outlast(&others);
        }
        Ok(())
    }
}

/// Before 24.05, a cancelled job's extern step may end ahead of its batch step, and Slurm then never
/// stores the job's energy. Waiting costs nothing, since the job holds the node until all have ended.
fn outlast(stepds: &[u32]) {
    let deadline = Instant::now() + OTHER_STEPS_PATIENCE;
    let own_program = env::current_exe().ok();
    let is_running =
        |pid: &u32| fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|program| Some(program) == own_program);
    while stepds.iter().any(is_running) && Instant::now() < deadline {
        sleep(Duration::from_millis(5));
    }
}

/// Enters the step anew if the ledger has lost it.
fn current(ledger: &mut Ledger, start: &StepStart) -> Option<(Share, Microjoules)> {
    ledger.step_started(start, true);
    let entry = ledger.job(start.job)?;
    Some((entry.share.clone(), entry.step(start.pid)?.energy))
}
