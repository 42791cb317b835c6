//! Where a job's share ends.
//!
//! A job pays until its epilog, since its owner can end any of its steps with a signal and keep the node. But a share
//! is cut back to the end of the job's steps if only Slurm's own tidying followed it. As a rule that is the extern
//! step's last poll, at which Slurm's column stops too, so that the two agree.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Entry, Ledger, Stage, StepKind};
use crate::domain::energy::Microjoules;
use crate::domain::receipt::{EdgeEvent, Receipt, Share};

const LATELY_CLOSED_KEPT: usize = 64;
/// Slurm's last poll comes moments before a step's end. An older one was not meant as the last.
const LAST_POLL_SECONDS: f64 = 60.0;
/// Steps that one signal ends have their last polls this close together.
const TOGETHER_SECONDS: f64 = 1.0;
/// The longest that slurmd takes from the steps' end to the epilog, and so the most that a job can be spared.
const TIDYING: Duration = Duration::from_secs(5);
/// The same once slurmd has had to wait for a step, when it looks only every 10 s.
const LATE_TIDYING: Duration = Duration::from_secs(15);
/// By then the service has said whether a job that has had no epilog has ended.
const LOST_EPILOG: Duration = Duration::from_secs(300);

/// The share at a step's last poll, for as long as that may turn out to be the job's end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LikelyEnd {
    pub share: Share,
    /// The uptime.
    pub at: Duration,
}

impl Entry {
    /// `told_slurm` is the job's share as of the last poll of a step that has just left.
    pub(super) fn note_step_end(&mut self, kind: StepKind, told_slurm: Option<Share>, at: Duration) {
        let is_last_poll = |told: &Share| {
            told.start == self.share.start && (0.0..LAST_POLL_SECONDS).contains(&(self.share.seconds - told.seconds))
        };
        let mut share = told_slurm.filter(is_last_poll).unwrap_or_else(|| self.share.clone());
        self.likely_end.take_if(|end| share.seconds > end.share.seconds + TOGETHER_SECONDS);
        // Without an extern step, a node often has no step for a while.
        let was_last = self.steps.is_empty() && self.share.start.event == EdgeEvent::ExternStepStart;
        if self.is_charged() && (kind == StepKind::Extern || (was_last && self.likely_end.is_none())) {
            share.end.event = if kind == StepKind::Extern { EdgeEvent::ExternStepEnd } else { EdgeEvent::LastSeen };
            self.likely_end = Some(LikelyEnd { share, at });
        }
    }

    /// Forgets a likely end that the job has outlived.
    pub(super) fn outlive_likely_end(&mut self, now: Duration) {
        let patience = if self.steps.is_empty() { LOST_EPILOG } else { TIDYING };
        self.likely_end.take_if(|end| now.saturating_sub(end.at) > patience);
    }

    /// For a job that is known to have held the node until now.
    pub(super) fn held_until(&mut self, now: Duration) {
        let patience =
            |end: &LikelyEnd| if end.share.end.event == EdgeEvent::LastSeen { LATE_TIDYING } else { TIDYING };
        self.likely_end.take_if(|end| now.saturating_sub(end.at) > patience(end));
    }

    /// Whether the share has an end already, for the case that no epilog comes.
    pub(crate) fn has_edge(&self) -> bool {
        self.stage == Stage::Ended || self.likely_end.is_some()
    }
}

impl Ledger {
    /// For a job that is known to hold the node beyond the end of its steps.
    pub(crate) fn goes_on(&mut self, job: u32) {
        self.jobs.get_mut(&job).into_iter().for_each(|entry| entry.likely_end = None);
    }

    pub(super) fn close(&mut self, job: u32) {
        let Some(Entry { opened, attempt, stage, mut share, likely_end, tuning, .. }) = self.jobs.remove(&job) else {
            return;
        };
        if let Some(end) = likely_end {
            share = self.cut_back(&share, end.share);
        }
        self.lately_closed.truncate(LATELY_CLOSED_KEPT - 1);
        self.lately_closed.push_front(job);
        let was_measured = stage != Stage::Announced && !share.meter.is_empty();
        self.receipts.push(Receipt {
            job,
            opened,
            restart: attempt.restart,
            uid: attempt.uid,
            tags: attempt.tags,
            share: was_measured.then_some(share),
            tuned: tuning.tuned,
            placement: attempt.placement,
            ..Receipt::default()
        });
    }

    /// What was charged beyond `told` goes to the system.
    fn cut_back(&mut self, charged: &Share, mut told: Share) -> Share {
        for (&period, &energy) in &charged.tally.by_half_hour {
            let refund = energy - told.tally.by_half_hour.get(&period).copied().unwrap_or_default();
            if refund != Microjoules::ZERO {
                self.books.move_to_jobs(period, Microjoules::ZERO - refund);
                told.after.energy += refund;
            }
        }
        told.after.seconds = charged.seconds - told.seconds;
        told
    }
}
