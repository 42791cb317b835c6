//! Scores the jobs in the queue, as soon as their rows and receipts allow.

use std::thread;
use std::time::Duration;

use super::shared::{Shared, lock, now};
use super::worker::{Bell, Worker, contained, rest_until_due, retry_at};
use crate::domain::accounting::Attempt;
use crate::domain::hostlist;
use crate::domain::job::{Job, Origin};
use crate::domain::settlement::{Decision, Row, Settlement, Terms, settle};
use crate::slurm::libslurm::Dbd;
use crate::store::{Queue, Store, StoreError};

const BATCH: usize = 200;
/// Between small batches, so that a stream of receipts makes few questions to slurmdbd.
const GATHER: Duration = Duration::from_millis(50);

pub struct Scorer {
    store: Store,
    dbd: Dbd,
}

impl Scorer {
    pub fn new(shared: &Shared) -> anyhow::Result<Self> {
        Ok(Self { store: shared.reader()?, dbd: shared.dbd() })
    }

    /// A decision for each id, in order.
    fn decide(&mut self, ids: &[u32], with_steps: bool, shared: &Shared) -> anyhow::Result<Vec<Decision>> {
        let mut rows = shared.heard(self.dbd.rows(ids, with_steps))?;
        mark_exclusive(&mut rows, shared);
        let settings = shared.settings();
        let model_for = |attempt: &Attempt| {
            let nodes = hostlist::expand(&attempt.node_list).unwrap_or_default();
            settings.config.node(nodes.first().map_or("", String::as_str)).model
        };
        let terms = Terms {
            now: now(),
            listening_since: shared.listening_since(),
            began: shared.began,
            partial_after_seconds: settings.config.service.partial_after_seconds.into(),
            estimate_after_seconds: settings.config.service.estimate_after_seconds.into(),
            figure: settings.figure,
            rules: &settings.config.tags.rules,
            model_for: &model_for,
        };
        let decide = |&id: &u32| {
            let rows = rows_of(&rows, id);
            // One job that cannot be read must not hold up the others.
            contained(|| self.decide_one(id, rows, &terms)).unwrap_or_else(|error| {
                log::error!("cannot score job {id}: {error:#}");
                Decision { awaits_slurm: true, ..Decision::default() }
            })
        };
        Ok(ids.iter().map(decide).collect())
    }

    fn decide_one(&self, id: u32, rows: &[Row], terms: &Terms<'_>) -> anyhow::Result<Decision> {
        let Some(newest) = rows.last() else {
            return Ok(Decision { awaits_slurm: true, ..Decision::default() });
        };
        Ok(match terms.awaits_nodes(newest, self.store.receipt_count(id)?) {
            Some(deadline) => Decision { deadline: Some(deadline), ..Decision::default() },
            None => settle(rows, &self.store.receipts(id)?, terms),
        })
    }
}

impl Worker for Scorer {
    const NAME: &'static str = "scorer";
    const DUTY: &'static str = "score jobs";

    fn turn(&mut self, shared: &Shared) -> anyhow::Result<Duration> {
        let tasks = self.store.due_tasks(Queue::Score, now(), BATCH)?;
        if tasks.is_empty() {
            return Ok(rest_until_due(&self.store, Queue::Score)?);
        }
        let ids: Vec<_> = tasks.iter().map(|task| task.subject as u32).collect();
        let mut decisions = self.decide(&ids, false, shared)?;
        let (again, wanting): (Vec<u32>, Vec<_>) =
            ids.iter().zip(&mut decisions).filter(|(_, decision)| decision.wants_steps).unzip();
        if !again.is_empty() {
            wanting.into_iter().zip(self.decide(&again, true, shared)?).for_each(|(old, new)| *old = new);
        }

        let settings = shared.settings();
        let saved = shared.write(|store| {
            let (mut scoring, mut saved) = (store.scoring(&settings.config.metric), false);
            for (task, decision) in tasks.iter().zip(decisions) {
                for (mut job, settlement) in decision.jobs {
                    if is_news(store, &job, &settlement)? {
                        let key = scoring.save(&mut job)?;
                        store.save_settlement(key, &settlement)?;
                        store.queue_record(key)?;
                        lock(&shared.waits).note(&job);
                        saved = true;
                    }
                }
                let retry = retry_at(task, shared).filter(|_| decision.awaits_slurm);
                store.conclude(task, [retry, decision.deadline].into_iter().flatten().min(), now())?;
            }
            scoring.finish()?;
            Ok(saved)
        })?;
        if saved {
            shared.to_record.ring();
            shared.to_publish.ring();
        }
        if tasks.len() < BATCH {
            thread::sleep(GATHER);
        }
        Ok(Duration::ZERO)
    }

    fn bell(shared: &Shared) -> &Bell {
        &shared.to_score
    }
}

/// `rows` are sorted by id.
pub fn rows_of(rows: &[Row], id: u32) -> &[Row] {
    &rows[rows.partition_point(|row| row.attempt.id < id)..rows.partition_point(|row| row.attempt.id <= id)]
}

/// Slurm's figure for whole nodes is the job's own only if the job held all of their CPUs.
fn mark_exclusive(rows: &mut [Row], shared: &Shared) {
    let Some(layout) = lock(&shared.layout).clone() else { return };
    for attempt in rows.iter_mut().map(|row| &mut row.attempt) {
        let nodes = hostlist::expand(&attempt.node_list).unwrap_or_default();
        let cpus: Option<u64> = nodes.iter().map(|node| layout.node_cpus.get(node).copied().map(u64::from)).sum();
        attempt.exclusive = cpus.is_some_and(|cpus| u64::from(attempt.cores) >= cpus);
    }
}

/// A stored job stands unless there is more to it now. Retention and imports leave jobs without receipts.
fn is_news(store: &Store, job: &Job, settlement: &Settlement) -> Result<bool, StoreError> {
    Ok(match store.stored_as(job)? {
        Some(stored) if Some(stored.end) == job.end => match store.settlement(stored.key)? {
            Some(old) => old != *settlement && store.has_receipts(&old)?,
            None => {
                settlement.receipts().next().is_some()
                    && (stored.origin != Origin::Service || store.job(stored.key)?.is_some())
            }
        },
        _ => true,
    })
}
