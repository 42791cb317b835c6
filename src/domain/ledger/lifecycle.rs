//! The events of a job on a node: prolog, steps, epilog, and the ways in which they go missing.

use serde::{Deserialize, Serialize};

use super::{Entry, JobTuning, Ledger, Stage, Step, StepKind};
use crate::domain::curve::Curve;
use crate::domain::energy::Microjoules;
use crate::domain::receipt::{Edge, EdgeEvent, GpuClaim, Share};
use crate::domain::tags::Channels;
use crate::domain::time::Clock;
use crate::domain::tuning::Order;

const LEAVING_KEPT: usize = 16;

/// What a prolog or an epilog knows of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub uid: u32,
    pub restart: Option<u32>,
    pub tags: Channels,
    pub gpus: Vec<GpuClaim>,
    /// It holds every core, whatever its steps say.
    #[serde(default)]
    pub is_whole_node: bool,
    /// As it asked for them on each node. With 0 its cards are whole, whatever its steps say.
    #[serde(default)]
    pub shards: Option<u32>,
    /// The power cap or clock that it is to get.
    #[serde(default)]
    pub order: Option<Order>,
    /// In the form of [`Receipt::placement`](crate::domain::receipt::Receipt::placement).
    #[serde(default)]
    pub placement: String,
}

/// What a slurmstepd knows of its step and job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepStart {
    pub job: u32,
    pub uid: u32,
    pub pid: u32,
    pub kind: StepKind,
    pub cores: u32,
    pub memory_mb: u64,
    pub node_cores: u32,
}

impl Ledger {
    pub fn prolog(&mut self, job: u32, attempt: Attempt) {
        // Under PrologFlags=RunInJob the extern step is here first; anything else is an earlier attempt.
        let awaits_prolog = |entry: &Entry| entry.attempt.restart.is_none() && !entry.steps.is_empty();
        if !self.jobs.get(&job).is_some_and(awaits_prolog) {
            self.abandon(job);
        }
        let entry = self.entry(job);
        entry.share.held.gpus.clone_from(&attempt.gpus);
        entry.attempt = attempt;
        entry.hold_whole_node();
    }

    /// Changes nothing for a step that is already here. `late` says that the step has been running
    /// unrecorded, which leaves its job's share partial unless another step was here meanwhile.
    pub fn step_started(&mut self, start: &StepStart, late: bool) {
        let at = self.now.wall;
        let entry = self.entry(start.job);
        entry.attempt.uid = start.uid;
        if entry.stage == Stage::Announced {
            entry.stage = Stage::Charged;
            let event =
                if start.kind == StepKind::Extern { EdgeEvent::ExternStepStart } else { EdgeEvent::FirstStepStart };
            let share = &mut entry.share;
            (share.start, share.end.at, share.partial) = (Edge { at, event }, at, late);
            share.curve = Some(Curve::default());
            (share.held.cores, share.held.memory_mb, share.node_cores) =
                (start.cores, start.memory_mb, start.node_cores);
            entry.hold_whole_node();
        }
        if entry.step(start.pid).is_none() {
            // The job goes on, so it was a signal that ended its extern step.
            entry.likely_end = None;
            if entry.stage == Stage::Ended {
                (entry.stage, entry.share.partial) = (Stage::Charged, true);
            }
            let energy =
                if start.kind == StepKind::Extern { entry.share.tally.energy.total() } else { Microjoules::ZERO };
            entry.steps.push(Step { pid: start.pid, kind: start.kind, energy });
        }
    }

    /// For a job whose prolog named no cards. It holds the most of each that any of its steps has had.
    pub(crate) fn step_has_gpus(&mut self, job: u32, claims: &[GpuClaim]) {
        let Some(Entry { share, tuning, .. }) = self.jobs.get_mut(&job) else { return };
        let held = &mut share.held.gpus;
        for claim in claims {
            match held.iter_mut().find(|known| known.card == claim.card) {
                Some(known) if known.parts < claim.parts => *known = *claim,
                Some(_) => {}
                None => {
                    held.push(*claim);
                    // The setting is on the earlier cards only.
                    if tuning.tuned.is_some() {
                        tuning.lift();
                    }
                }
            }
        }
    }

    /// `narrow` turns the prolog's cards into the parts of them that a step has. The largest step's are the job's.
    pub fn step_has_shards(&mut self, job: u32, narrow: impl FnOnce(&[GpuClaim]) -> Vec<GpuClaim>) {
        let Some(Entry { attempt, share, .. }) = self.jobs.get_mut(&job) else { return };
        // Slurm leaves the user's own `SLURM_SHARDS_ON_NODE` in the environment of a step with whole cards.
        if attempt.shards == Some(0) {
            return;
        }
        let (held, narrowed) = (&mut share.held.gpus, narrow(&attempt.gpus));
        let parts = |claims: &[GpuClaim]| claims.first().map(|claim| claim.parts);
        if *held == attempt.gpus || parts(&narrowed) > parts(held) {
            *held = narrowed;
        }
    }

    /// `told_slurm` is the job's share as of the step's last poll. No step's end is the job's.
    pub fn step_ended(&mut self, job: u32, pid: u32, told_slurm: Option<Share>) {
        let Some(entry) = self.jobs.get_mut(&job) else { return };
        if let Some(kind) = entry.step(pid).map(|step| step.kind) {
            entry.steps.retain(|step| step.pid != pid);
            entry.note_step_end(kind, told_slurm, self.now.uptime);
        }
        entry.leaving.truncate(LEAVING_KEPT - 1);
        entry.leaving.insert(0, pid);
        entry.stepless_since = self.now.uptime;
    }

    /// Forgets steps whose slurmstepd was killed. Their job is charged on until its epilog.
    pub fn drop_dead_steps(&mut self, is_alive: impl Fn(u32) -> bool) {
        for entry in self.jobs.values_mut().filter(|entry| !entry.steps.is_empty()) {
            entry.steps.retain(|step| is_alive(step.pid));
            entry.leaving.retain(|&pid| is_alive(pid));
            entry.stepless_since = self.now.uptime;
        }
    }

    /// A slurmd that is killed as a job ends may never run its epilog. A final share need not wait for it.
    pub fn close_without_epilog(&mut self) {
        let is_final = |&job: &u32| self.job(job).is_some_and(|entry| entry.stage == Stage::Ended);
        for job in self.stepless().filter(is_final).collect::<Vec<_>>() {
            self.close(job);
        }
    }

    /// A node that the job never reached gives a receipt too, so that the service need not wait for one.
    pub fn epilog(&mut self, job: u32, attempt: Attempt) {
        self.jobs.get_mut(&job).into_iter().for_each(|entry| entry.held_until(self.now.uptime));
        self.end(job, attempt);
    }

    fn end(&mut self, job: u32, attempt: Attempt) {
        if !self.jobs.contains_key(&job) && self.lately_closed.contains(&job) {
            return;
        }
        let entry = self.entry(job);
        if entry.attempt.restart.is_none() {
            entry.attempt = attempt;
        }
        if entry.stage == Stage::Charged {
            entry.share.end.event = EdgeEvent::Epilog;
        }
        self.close(job);
    }

    /// An epilog that could not be booked when it ran. A share that was still open has missed its edge.
    pub fn late_epilog(&mut self, job: u32, attempt: Attempt) {
        let is_open = self.job(job).is_some_and(|entry| entry.is_charged() && !entry.has_edge());
        if is_open { self.abandon(job) } else { self.end(job, attempt) }
    }

    /// Closes a job whose end this node did not see.
    pub fn abandon(&mut self, job: u32) {
        if let Some(entry) = self.jobs.get_mut(&job) {
            entry.share.partial |= entry.is_charged() && !entry.has_edge();
            self.close(job);
        }
    }

    /// No job survives a reboot, and the uptime starts anew.
    pub fn rebooted(&mut self, now: Clock) {
        self.jobs.values_mut().for_each(|entry| entry.held_until(self.now.uptime));
        while let Some(&job) = self.jobs.keys().next() {
            self.abandon(job);
        }
        self.idle.interrupt();
        self.now = now;
    }

    fn entry(&mut self, job: u32) -> &mut Entry {
        self.jobs.entry(job).or_insert_with(|| Entry {
            opened: self.now.wall,
            attempt: Attempt::default(),
            stage: Stage::Announced,
            steps: Vec::new(),
            leaving: Vec::new(),
            stepless_since: self.now.uptime,
            share: Share::default(),
            likely_end: None,
            tuning: JobTuning::default(),
        })
    }
}

impl Entry {
    fn hold_whole_node(&mut self) {
        if self.attempt.is_whole_node {
            self.share.held.cores = self.share.held.cores.max(self.share.node_cores);
        }
    }
}
