//! Power caps and clocks on a node. Slurm's processes only see whether something has to change, and then start the
//! tuning process ([`process`]). A job that no setting concerns costs one look for the journal.

mod journal;
mod launch;
pub mod process;
mod sweeper;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

pub(super) use self::launch::leave_environment;
pub(super) use self::sweeper::Sweeper;
use super::{Node, NodeError};
use crate::domain::ledger::Ledger;
use crate::domain::tuning::Change;

/// The hidden `sratio` command.
pub const COMMAND: &str = "tuning-process";
/// The longest that a step's start or an epilog waits. Slurm's default `MessageTimeout` is 10 s.
const PATIENCE: Duration = Duration::from_secs(8);
const TRIES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Occasion {
    Start(u32),
    End(u32),
    Sweep,
    /// Everything is put back, under running jobs too.
    ByHand,
}

impl Node {
    /// Returns once the job's hardware has its setting and nobody else's, or there is no hope of that.
    pub(super) fn tune_for(&mut self, job: u32, ledger_has_work: bool) {
        if !ledger_has_work && !self.folder.tuning_journal().exists() {
            return;
        }
        let (deadline, site) = (Instant::now() + PATIENCE, self.site.tuning.clone());
        for _ in 0..TRIES {
            if !self.with_changes(job, |ledger, changes| ledger.awaits_tuning(job, changes, &site)).unwrap_or(true) {
                return;
            }
            if launch::run(&self.folder, &self.site.node, Occasion::Start(job), deadline) {
                break;
            }
        }
        let checked = self.with_changes(job, |ledger, changes| {
            if ledger.awaits_tuning(job, changes, &site) {
                ledger.give_up_tuning(job, changes);
            }
        });
        checked.unwrap_or_else(|error| log::error!("{error}"));
    }

    /// Before the job's receipt is made, which says whether its setting held to the end. False if it had none left.
    pub(super) fn untune(&self, job: u32) -> bool {
        let deadline = Instant::now() + PATIENCE;
        let has_changes = || journal::load(&self.folder).is_ok_and(|all| all.iter().any(|change| change.job == job));
        if !has_changes() {
            return false;
        }
        for _ in 0..TRIES {
            if launch::run(&self.folder, &self.site.node, Occasion::End(job), deadline) || !has_changes() {
                break;
            }
        }
        true
    }

    /// The journal is read under the ledger's lock, so that it has the changes of every job that is in force.
    fn with_changes<T>(&mut self, job: u32, work: impl FnOnce(&mut Ledger, &[Change]) -> T) -> Result<T, NodeError> {
        let folder = self.folder.clone();
        self.sample(None, |ledger| {
            let changes = journal::load(&folder).unwrap_or_else(|error| {
                log::error!("{error}");
                ledger.doubt_tuning(job);
                Vec::new()
            });
            work(ledger, &changes)
        })
    }
}
