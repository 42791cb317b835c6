//! One attempt, and how well a receipt fits it.

use std::collections::BTreeSet;

use super::{Filed, Row, Stage};
use crate::domain::accounting::Attempt;
use crate::domain::job::Outcome;
use crate::domain::receipt::{Receipt, Share};
use crate::domain::time::Timestamp;

/// How far outside an attempt its receipt may have been opened: a slow epilog, or a clock that stepped.
pub(super) const SLACK_SECONDS: f64 = 3600.0;
/// Slurm's code for the state.
const PREEMPTED: u32 = 8;
/// slurmctld makes a requeued job's next row within seconds of its last epilog.
const NEXT_ROW_SECONDS: f64 = 30.0;
/// slurmctld sends new jobs' starts every 5 s, so a short job's end can reach slurmdbd first.
const LATE_START_SECONDS: f64 = 20.0;

/// One attempt with its receipts. The rows of a job that changed size are one run.
pub(super) struct Run<'a> {
    /// The last of its rows.
    pub row: &'a Row,
    pub attempt: Attempt,
    /// The row's, unless a receipt proves that it did run.
    pub stage: Stage,
    pub nodes: BTreeSet<String>,
    pub receipts: Vec<&'a Filed>,
    /// The uid, from the row or else from a receipt.
    pub owner: Option<u32>,
    /// The minute for which a scrontab entry ordered it. It then begins a job.
    pub due: Option<Timestamp>,
    /// Slurm's restart count, from the row or else from a receipt.
    pub restart: Option<u32>,
    /// What the rows before it prove of that count.
    pub least_restart: u32,
}

impl<'a> Run<'a> {
    /// Whether this is a later attempt of the job of `earlier`, and not a job that reuses its id.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.due.is_none()
            && self.owner.zip(earlier.owner).is_none_or(|(own, earlier)| own == earlier)
            && self.attempt.has_account_of(&earlier.attempt)
            && match (earlier.restart, self.restart) {
                _ if earlier.attempt.outcome == Outcome::Requeued => true,
                (Some(before), Some(after)) => before < after,
                (None, Some(0)) => false,
                _ => self.attempt.continues(&earlier.attempt),
            }
    }

    /// Each with its node. A node that lost its ledger has several.
    pub fn shares(&self) -> impl Iterator<Item = (&str, &Share)> + Clone {
        self.receipts.iter().filter_map(|Filed { receipt, .. }| Some((receipt.node.as_str(), receipt.share.as_ref()?)))
    }

    /// The nodes that have sent no receipt.
    pub fn silent(&self) -> impl Iterator<Item = &String> {
        let heard: BTreeSet<_> = self.receipts.iter().map(|filed| &filed.receipt.node).collect();
        self.nodes.iter().filter(move |node| !heard.contains(node))
    }

    /// A job that preemption requeues leaves the same row as one that it cancels. Only its next row tells them apart.
    pub fn may_be_requeued_until(&self) -> Option<Timestamp> {
        let share_ends = self.shares().map(|(_, share)| share.end.at);
        let left_its_nodes = share_ends.fold(self.attempt.end, Timestamp::max);
        (self.row.state == PREEMPTED).then(|| left_its_nodes.plus_seconds(NEXT_ROW_SECONDS))
    }

    /// Until its start comes, a row has no uid, name or partition. After a crash it never does.
    pub fn may_be_filled_in(&self, now: Timestamp) -> bool {
        let is_bare = self.row.uid == 0 && self.attempt.partition.is_empty();
        is_bare && now.seconds_since(self.attempt.end) < LATE_START_SECONDS
    }

    pub fn is_history(&self, began: Timestamp) -> bool {
        self.receipts.is_empty() && self.attempt.end.seconds() < began.seconds()
    }

    /// The seconds by which the receipt misses this run; None if it cannot be this run's.
    pub fn distance(&self, receipt: &Receipt) -> Option<f64> {
        let counts_agree = receipt
            .restart
            .is_none_or(|count| count >= self.least_restart && self.row.restart.is_none_or(|own| own == count));
        let (could_be, start) = match self.row.stage {
            Stage::Waiting => return None,
            Stage::Running | Stage::Ended => (self.nodes.contains(&receipt.node), self.attempt.start),
            // A slurmctld that is killed forgets the starts that it had not yet saved.
            Stage::NeverRan => (receipt.share.is_some() && self.lateness(receipt) == 0.0, self.attempt.submit?),
        };
        let distance = start.seconds_since(receipt.opened).max(self.lateness(receipt));
        (could_be && counts_agree && self.may_be_owned_by(receipt.uid) && distance <= SLACK_SECONDS).then_some(distance)
    }

    fn may_be_owned_by(&self, uid: u32) -> bool {
        self.owner.is_none_or(|owner| owner == uid)
    }

    /// Slurm's times are rounded down.
    fn lateness(&self, receipt: &Receipt) -> f64 {
        if self.stage == Stage::Running { 0.0 } else { (receipt.opened.seconds_since(self.attempt.end) - 1.0).max(0.0) }
    }

    /// Whether a receipt that is no nearer than those taken so far belongs to another row: one that has yet
    /// to come, or one that a killed slurmctld lost before it gave the id away again.
    pub fn is_anothers(&self, receipt: &Receipt) -> bool {
        let is_whole = receipt.share.as_ref().is_some_and(|share| !share.partial);
        let has_share = |filed: &&Filed| filed.receipt.node == receipt.node && filed.receipt.share.is_some();
        let is_outside = self.lateness(receipt) > 0.0 || Some(receipt.opened) < self.attempt.submit;
        !self.may_be_owned_by(receipt.uid)
            || self.restart.zip(receipt.restart).is_some_and(|(own, its)| own != its)
            || (is_whole && is_outside && self.receipts.iter().any(has_share))
    }

    pub fn take(&mut self, filed: &'a Filed) {
        let receipt = &filed.receipt;
        self.restart = self.restart.or(receipt.restart);
        self.owner = Some(receipt.uid);
        if self.attempt.user.is_empty() {
            self.attempt.user = receipt.uid.to_string();
        }
        self.receipts.push(filed);
        if self.row.stage == Stage::NeverRan {
            let opened = Timestamp::from_seconds(receipt.opened.seconds()).min(self.attempt.end);
            self.attempt.start = if self.stage == Stage::Ended { self.attempt.start.min(opened) } else { opened };
            self.nodes.insert(receipt.node.clone());
            self.stage = Stage::Ended;
        }
    }
}
