//! Which power caps and clocks may stand on a node.
//!
//! A setting stands only while exactly one job holds the hardware. Once another has it too, by a suspension, gang
//! scheduling or sharing, it is lifted for good: Slurm calls no hook when such jobs take turns.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Entry, Ledger};
use crate::domain::hostlist;
use crate::domain::receipt::EdgeEvent;
use crate::domain::time::Timestamp;
use crate::domain::tuning::{Change, Knob, Order, Setting, Tuned, TuningSettings};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobTuning {
    /// Linux's numbers, such as `0-3,64-67`. None where Slurm does not keep the job on them, or no clock is ever set.
    pub cpus: Option<String>,
    pub progress: TuningStage,
    pub tuned: Option<Tuned>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TuningStage {
    #[default]
    Waiting,
    /// The tuning process is at work, or has died at it.
    Turning,
    Done,
    /// The hardware could not be put right for this job, and its later steps do not wait for another try.
    GivenUp,
}

/// What a job has to itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OwnHardware {
    pub opened: Timestamp,
    pub order: Order,
    pub is_whole_node: bool,
    /// Cards, or CPUs, of which a job with the whole node lists none.
    pub devices: BTreeSet<u32>,
}

impl Ledger {
    /// At each step's start. A step that sets a clock itself ends the job's setting.
    pub(crate) fn note_tuning(&mut self, job: u32, cpus: Option<String>, sets_own_clock: bool) {
        let Some(tuning) = self.tuning_of(job) else { return };
        tuning.cpus = tuning.cpus.take().or(cpus);
        if sets_own_clock {
            tuning.lift();
        }
    }

    /// Whether the job has to wait for the tuning process before it runs.
    pub(crate) fn awaits_tuning(&self, job: u32, changes: &[Change], site: &TuningSettings) -> bool {
        let has_leftovers = |entry| self.overdue(changes, site).iter().any(|change| self.touches(change, entry));
        self.awaits_a_setting(job) || self.still_tunable(job).is_some_and(has_leftovers)
    }

    /// The part of [`Self::awaits_tuning`] that needs no journal: its own setting, or a neighbour's, is still to come.
    pub(crate) fn awaits_a_setting(&self, job: u32) -> bool {
        let Some(entry) = self.still_tunable(job) else { return false };
        let is_in_the_way = |other: &Entry| {
            other.tuning.progress == TuningStage::Turning
                && other.attempt.order.as_ref().is_some_and(|order| other.overlaps(entry, order.knob))
        };
        entry.is_ready_for_tuning() || self.jobs.values().any(is_in_the_way)
    }

    fn still_tunable(&self, job: u32) -> Option<&Entry> {
        self.job(job).filter(|entry| entry.tuning.progress != TuningStage::GivenUp)
    }

    /// The changes that have to be put back.
    pub(crate) fn overdue<'a>(&self, changes: &'a [Change], site: &TuningSettings) -> Vec<&'a Change> {
        let of_jobs = changes.chunk_by(|one, next| (one.job, one.opened) == (next.job, next.opened));
        of_jobs.filter(|of_job| !self.upholds(&of_job[0], site)).flatten().collect()
    }

    /// Marks the jobs of `overdue` as no longer under their setting. Only the holder of the tuning lock may call it,
    /// to whom a job that is still being set is one whose process has died.
    pub(crate) fn lift(&mut self, overdue: &[Change]) {
        for (&job, entry) in &mut self.jobs {
            let is_overdue = overdue.iter().any(|change| (change.job, change.opened) == (job, entry.opened));
            if is_overdue || entry.tuning.progress == TuningStage::Turning {
                entry.tuning.lift();
            }
        }
    }

    pub(crate) fn lift_job(&mut self, job: u32) {
        self.tuning_of(job).into_iter().for_each(JobTuning::lift);
    }

    /// None where there is nothing to set. Until [`Self::tuning_ended`], the job counts as tuned in part.
    pub(crate) fn begin_tuning(
        &mut self,
        job: u32,
        site: &TuningSettings,
    ) -> Option<Result<OwnHardware, &'static str>> {
        let entry = self.job(job).filter(|entry| entry.is_ready_for_tuning())?;
        let own = self.own_hardware(job, entry, entry.attempt.order.clone()?, site);
        let tuning = self.tuning_of(job)?;
        tuning.progress = if own.is_ok() { TuningStage::Turning } else { TuningStage::Done };
        tuning.tuned = own.as_ref().ok().map(|own| Tuned::in_part(own.order.setting()));
        Some(own)
    }

    /// `in_force` is None where nothing was changed in the end.
    pub(crate) fn tuning_ended(&mut self, job: u32, in_force: Option<Setting>) {
        let Some(tuning) = self.tuning_of(job) else { return };
        if tuning.progress == TuningStage::Turning {
            tuning.progress = TuningStage::Done;
            tuning.tuned = tuning.tuned.filter(|_| in_force.is_some()).map(|tuned| Tuned { in_force, ..tuned });
        }
    }

    /// The job will run on the hardware as it is, which its record must not call untouched if it is not.
    pub(crate) fn give_up_tuning(&mut self, job: u32, changes: &[Change]) {
        let stuck = self.job(job).and_then(|entry| changes.iter().find(|change| self.touches(change, entry)));
        let tuned = stuck.map(|change| Tuned::in_part(change.order.setting()));
        let Some(tuning) = self.tuning_of(job) else { return };
        tuning.lift();
        (tuning.progress, tuning.tuned) = (TuningStage::GivenUp, tuning.tuned.or(tuned));
    }

    /// Nobody can tell how the hardware is set, so the job must not pass for a run on untouched hardware.
    pub(crate) fn doubt_tuning(&mut self, job: u32) {
        self.give_up_tuning(job, &[]);
        let Some(tuning) = self.tuning_of(job) else { return };
        tuning.tuned = tuning.tuned.or(Some(Tuned::SOMEHOW_MIXED));
    }

    fn tuning_of(&mut self, job: u32) -> Option<&mut JobTuning> {
        self.jobs.get_mut(&job).map(|entry| &mut entry.tuning)
    }

    fn own_hardware(
        &self,
        job: u32,
        entry: &Entry,
        order: Order,
        site: &TuningSettings,
    ) -> Result<OwnHardware, &'static str> {
        let (cards, is_whole_node) = (&entry.share.held.gpus, entry.is_whole_node());
        let devices = match order.knob {
            _ if !order.is_listed(site) => return Err("ratio.toml no longer lists the setting"),
            _ if self.is_contested(job, entry, order.knob) => return Err("another job has the same hardware"),
            Knob::CpuMhz if is_whole_node => BTreeSet::new(),
            Knob::CpuMhz => {
                entry.cpus().ok_or("it has only part of the node, and no TaskPlugin keeps it on its cores")?
            }
            _ if entry.attempt.shards > Some(0) || cards.iter().any(|claim| claim.parts < claim.of) => {
                return Err("it has only part of a card");
            }
            _ => cards.iter().map(|claim| claim.card).collect(),
        };
        Ok(OwnHardware { opened: entry.opened, order, is_whole_node, devices })
    }

    fn upholds(&self, change: &Change, site: &TuningSettings) -> bool {
        self.owner_of(change).is_some_and(|entry| {
            let may_have_ended =
                entry.share.start.event == EdgeEvent::ExternStepStart && self.stepless().any(|job| job == change.job);
            entry.tuning.tuned.is_some_and(|tuned| tuned.in_force.is_some())
                && change.order.is_listed(site)
                && !may_have_ended
                && !self.is_contested(change.job, entry, change.order.knob)
        })
    }

    fn owner_of(&self, change: &Change) -> Option<&Entry> {
        self.job(change.job).filter(|entry| entry.opened == change.opened)
    }

    fn is_contested(&self, job: u32, entry: &Entry, knob: Knob) -> bool {
        self.jobs().any(|(id, other)| id != job && entry.overlaps(other, knob))
    }

    fn touches(&self, change: &Change, entry: &Entry) -> bool {
        let holds_it = match change.order.knob {
            Knob::CpuMhz => entry.cpus().is_none_or(|cpus| cpus.contains(&change.device)),
            _ => entry.holds_card(change.device),
        };
        holds_it || self.owner_of(change).is_some_and(|owner| owner.overlaps(entry, change.order.knob))
    }
}

impl Entry {
    /// Where the prolog names no card, the first step that has one does.
    fn is_ready_for_tuning(&self) -> bool {
        let has_hardware = |order: &Order| order.knob == Knob::CpuMhz || !self.share.held.gpus.is_empty();
        self.tuning.progress == TuningStage::Waiting
            && self.is_charged()
            && self.attempt.order.as_ref().is_some_and(has_hardware)
    }

    fn is_whole_node(&self) -> bool {
        self.share.held.cores >= self.share.node_cores
    }

    /// None for a job that may run on any.
    fn cpus(&self) -> Option<BTreeSet<u32>> {
        hostlist::cpu_list(self.tuning.cpus.as_ref().filter(|_| !self.is_whole_node())?)
    }

    /// Whether this job's setting would reach `other`. A job with no step yet is checked when its first starts.
    fn overlaps(&self, other: &Self, knob: Knob) -> bool {
        if knob != Knob::CpuMhz {
            // With the whole node a job may cap an MI300A, and so the CPUs too.
            let shares_the_node = self.is_charged() && other.is_charged() && self.is_whole_node();
            return shares_the_node || self.share.held.gpus.iter().any(|claim| other.holds_card(claim.card));
        }
        let are_apart = || self.cpus().zip(other.cpus()).is_some_and(|(own, others)| own.is_disjoint(&others));
        self.is_charged() && other.is_charged() && !are_apart()
    }
}

impl JobTuning {
    pub(super) fn lift(&mut self) {
        self.tuned.iter_mut().for_each(|tuned| tuned.in_force = None);
        if self.progress != TuningStage::GivenUp {
            self.progress = TuningStage::Done;
        }
    }
}
