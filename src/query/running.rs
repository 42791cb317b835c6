//! The jobs that run now, for any query that the service answers in its own process.

use std::collections::HashMap;
use std::sync::Arc;

use super::Context;
use crate::clock;
use crate::domain::job::{Job, Outcome};
use crate::domain::live::{Identity, NodePart, Progress, RunningJob};
use crate::domain::settlement::Filed;
use crate::slurm::libslurm::user_name;
use crate::store::Sighting;

/// A node's prolog may come this long before the start that Slurm has noted, by their clocks.
const SLACK_SECONDS: f64 = 5.0;

impl Context<'_> {
    /// Those that the viewer may see and that `is_wanted`, by raw id. A database file has none.
    pub(crate) fn running(&self, is_wanted: impl Fn(&Identity) -> bool) -> anyhow::Result<Vec<RunningJob>> {
        self.with_earlier_attempts(self.drawing(is_wanted)?)
    }

    /// [`Self::running`] for their watts only, which spares a look into the database for each job.
    pub(super) fn drawing(&self, is_wanted: impl Fn(&Identity) -> bool) -> anyhow::Result<Vec<RunningJob>> {
        let sightings = self.store.board().map(|board| board.jobs(clock::now().uptime, |_| true));
        self.present_attempts(sightings.unwrap_or_default(), is_wanted)
    }

    pub(super) fn complete(
        &self,
        sightings: Vec<Sighting>,
        is_wanted: impl Fn(&Identity) -> bool,
    ) -> anyhow::Result<Vec<RunningJob>> {
        self.with_earlier_attempts(self.present_attempts(sightings, is_wanted)?)
    }

    pub(super) fn with_earlier_attempts(&self, mut jobs: Vec<RunningJob>) -> anyhow::Result<Vec<RunningJob>> {
        jobs.iter_mut().try_for_each(|job| self.add_earlier_attempts(job))?;
        Ok(jobs)
    }

    fn present_attempts(
        &self,
        sightings: Vec<Sighting>,
        is_wanted: impl Fn(&Identity) -> bool,
    ) -> anyhow::Result<Vec<RunningJob>> {
        let (mut jobs, mut users) = (Vec::with_capacity(sightings.len()), HashMap::new());
        for Sighting { id, restart, identity, parts } in sightings {
            let identity = identity.unwrap_or_else(|| {
                let user = users.entry(parts[0].progress.uid).or_insert_with_key(|&uid| user_name(uid)).clone();
                Arc::new(Identity { label: id.to_string(), user, ..Identity::default() })
            });
            if !self.viewer.sees_job(&identity.user, &identity.account) || !is_wanted(&identity) {
                continue;
            }
            let mut job = RunningJob { id, identity, parts, earlier: None };
            if job.lacks_nodes() {
                // It has ended without the nodes that still tell of it, or that last did.
                if self.store.last_end(id)?.is_some_and(|end| end > job.start()) {
                    continue;
                }
                self.add_nodes_left(&mut job, restart)?;
            }
            jobs.push(job);
        }
        Ok(jobs)
    }

    /// A run of a scrontab entry, or under another account, is a job of its own.
    pub(super) fn add_earlier_attempts(&self, job: &mut RunningJob) -> anyhow::Result<()> {
        if job.restart() != Some(0) {
            let Identity { user, account, .. } = &*job.identity;
            let stored = self.store.jobs_with_id(job.id)?.pop().map(|(_, stored)| stored);
            let is_same = |stored: &Job| stored.user == *user && stored.account == *account;
            job.earlier = stored.filter(|stored| stored.outcome == Outcome::Requeued && is_same(stored)).map(Box::new);
        }
        Ok(())
    }

    /// A job that shrinks has receipts while it runs.
    fn add_nodes_left(&self, job: &mut RunningJob, restart: Option<u32>) -> anyhow::Result<()> {
        if job.parts.len() >= job.identity.nodes as usize {
            return Ok(());
        }
        job.parts.sort_by(|one, other| one.node.cmp(&other.node));
        let mut left = Vec::new();
        for Filed { receipt, .. } in
            self.store.receipts_since(job.id, Some(job.start().plus_seconds(-SLACK_SECONDS)))?
        {
            let is_there = job.parts.binary_search_by(|part| (*part.node).cmp(&receipt.node)).is_ok();
            if let Some(share) = receipt.share.as_ref().filter(|_| !is_there && receipt.restart == restart) {
                left.push(NodePart {
                    node: receipt.node.into(),
                    age: None,
                    progress: Progress::of_share(share).into(),
                });
            }
        }
        job.parts.extend(left);
        Ok(())
    }
}
