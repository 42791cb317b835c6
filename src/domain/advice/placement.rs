//! That `part:auto` has moved a job, as it travels with the job to its receipts.

use super::Verdict;

/// A job counts as moved only if it then ran on one of the targets: its owner may have moved it again.
#[derive(Debug)]
pub struct Placement<'a> {
    home: &'a str,
    targets: Vec<&'a str>,
}

impl<'a> Placement<'a> {
    pub fn of(verdict: &'a Verdict) -> Option<Self> {
        let targets = verdict.partition.iter().chain(verdict.trial_task.iter().map(|(_, partition)| partition));
        Some(Self { home: verdict.moved_from.as_ref()?, targets: targets.map(String::as_str).collect() })
    }

    pub fn text(&self) -> String {
        [&[self.home], self.targets.as_slice()].concat().join(",")
    }

    /// Where a job with that `text` would have run instead of `partition`.
    pub fn home(text: &'a str, partition: &str) -> Option<&'a str> {
        let (home, targets) = text.split_once(',')?;
        (home != partition && targets.split(',').any(|target| target == partition)).then_some(home)
    }
}
