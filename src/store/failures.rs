//! Which of a user's apps keep failing, and where.

use std::collections::BTreeMap;
use std::mem;

use foldhash::HashMap;
use rusqlite::{OptionalExtension, Row, params};

use super::{JobKey, Result, Store};
use crate::domain::advice::Failures;
use crate::domain::job::{Job, Outcome};
use crate::domain::metric::History;
use crate::domain::tags::Work;

/// Of about 100 bytes each.
const MAX_HELD: usize = 100_000;
/// Of one user's app, since each completion looks through them.
const MAX_FAILURES_HELD: usize = 1000;
const SINCE_LAST_COMPLETED: &str = "
    SELECT count(*), total(seconds), total(energy_j), ifnull(sum(whole), 0)
    FROM failures LEFT JOIN completions AS last USING (app, user)
    WHERE app = ? AND user = ? AND (last.end IS NULL OR (failures.end, failures.key) > (last.end, last.key))";

/// How jobs have ended, held in memory. Most failures are soon made good by a run that completes, and need no row.
#[derive(Default)]
pub(super) struct Endings {
    by_app_and_user: HashMap<(String, String), Outcomes>,
    /// The completions and failures in them.
    held: usize,
}

/// A job's end and its key, which orders those that ended together.
type Moment = (i64, i64);

#[derive(Default)]
struct Outcomes {
    /// Each partition's latest.
    completions: BTreeMap<String, Moment>,
    /// Those that no completion noted after them has made good.
    failures: Vec<Failure>,
}

struct Failure {
    partition: String,
    at: Moment,
    seconds: f64,
    joules: Option<f64>,
    is_whole: bool,
}

impl Endings {
    /// Jobs may come in any order. One that was cancelled or preempted says nothing of its app.
    pub fn note(&mut self, key: JobKey, job: &Job, app: &str, store: &Store) -> Result<()> {
        let Some(end) = job.end.filter(|_| !job.user.is_empty()) else { return Ok(()) };
        let has_completed = match job.outcome {
            Outcome::Completed => true,
            Outcome::Failed | Outcome::TimedOut => false,
            Outcome::Cancelled | Outcome::Requeued => return Ok(()),
        };
        let (runs, at) = (self.by_app_and_user.entry((app.into(), job.user.clone())).or_default(), (end.0, key.0));
        let before = runs.len();
        if has_completed {
            runs.complete(&job.partition, at);
        } else {
            runs.failures.push(Failure::of(job, at));
        }
        self.held = self.held + runs.len() - before;
        if self.held >= MAX_HELD || runs.failures.len() >= MAX_FAILURES_HELD { self.write(store) } else { Ok(()) }
    }

    pub fn write(&mut self, store: &Store) -> Result<()> {
        let mut all = Vec::from_iter(mem::take(self).by_app_and_user);
        // So that the same jobs always give the same database.
        all.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        all.into_iter().try_for_each(|((app, user), runs)| store.write_runs(app, user, &runs))
    }
}

impl Outcomes {
    fn len(&self) -> usize {
        self.completions.len() + self.failures.len()
    }

    fn complete(&mut self, partition: &str, at: Moment) {
        self.failures.retain(|failure| failure.at >= at || ![partition, ""].contains(&&*failure.partition));
        match self.completions.get_mut(partition) {
            Some(latest) => *latest = at.max(*latest),
            None => drop(self.completions.insert(partition.into(), at)),
        }
    }
}

impl Failure {
    fn of(job: &Job, at: Moment) -> Self {
        // A figure for a node that others may have shared is not this job's cost.
        let energy = job.energy.as_ref().filter(|energy| !energy.maybe_shared);
        Self {
            // A tuned run counts against its setting, and not against its partition.
            partition: if job.tuned.is_some() { String::new() } else { job.partition.clone() },
            at,
            seconds: job.seconds,
            joules: energy.map(|energy| energy.joules.total()),
            is_whole: energy.is_some_and(|energy| !energy.partial),
        }
    }
}

impl Store {
    fn write_runs(&self, app: String, user: String, Outcomes { completions, failures }: &Outcomes) -> Result<()> {
        let had_failures =
            self.db.prepare_cached("SELECT 1 FROM failures WHERE app = ? AND user = ?")?.exists([&app, &user])?;
        if let Some((end, key)) = completions.values().max() {
            let sql = "INSERT INTO completions VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT DO UPDATE SET end = ?3, key = ?4 WHERE (end, key) < (?3, ?4)";
            self.db.prepare_cached(sql)?.execute(params![app, user, end, key])?;
        }
        for (partition, (end, key)) in completions.iter().filter(|_| had_failures) {
            let sql =
                "DELETE FROM failures WHERE app = ? AND user = ? AND partition IN (?, '') AND (end, key) < (?, ?)";
            self.db.prepare_cached(sql)?.execute(params![app, user, partition, end, key])?;
        }
        for Failure { partition, at: (end, key), seconds, joules, is_whole } in failures {
            let mut add = self.db.prepare_cached("REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
            add.execute(params![key, app, user, partition, end, seconds, joules, is_whole])?;
        }
        if had_failures || !failures.is_empty() { self.publish_failures(app, user) } else { Ok(()) }
    }

    pub(super) fn forget_failure(&self, key: JobKey) -> Result<()> {
        let mut delete = self.db.prepare_cached("DELETE FROM failures WHERE key = ?1 RETURNING app, user")?;
        let found = delete.query_row([key.0], |row| row.try_into()).optional()?;
        found.map_or(Ok(()), |(app, user)| self.publish_failures(app, user))
    }

    /// Those that travel with `history`.
    pub(super) fn failures(&self, History { owner, app, unit }: &History) -> Result<Option<Failures>> {
        // A database of version 1 is read without an upgrade.
        if *unit != Work::default().unit || !self.db.table_exists(None, "failures")? {
            return Ok(None);
        }
        let partitions =
            self.names("SELECT DISTINCT partition FROM failures WHERE app = ? AND user = ?", [app, owner])?;
        if partitions.is_empty() {
            return Ok(None);
        }
        let read = |row: &Row<'_>| {
            let (running, seconds, joules, measured) = row.try_into()?;
            Ok(Failures { running, seconds, joules, measured, partitions })
        };
        Ok(Some(self.db.prepare_cached(SINCE_LAST_COMPLETED)?.query_row([app, owner], read)?))
    }

    /// In the user's own history even where the app is shared, so that nobody hears of another's jobs.
    fn publish_failures(&self, app: String, owner: String) -> Result<()> {
        self.touch_history(&History { owner, app, unit: Work::default().unit }).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::domain::time::Timestamp;

    fn rows(jobs: &[Job], at_once: usize) -> Vec<String> {
        let (store, mut endings) = (Store::in_memory().unwrap(), Endings::default());
        for (key, job) in jobs.iter().enumerate() {
            endings.note(JobKey(key as i64), job, "app", &store).unwrap();
            if (key + 1) % at_once == 0 {
                endings.write(&store).unwrap();
            }
        }
        endings.write(&store).unwrap();
        let sql = "SELECT concat_ws(' ', 'failure', key, user, partition, end) FROM failures
            UNION SELECT concat_ws(' ', 'completion', key, user, end) FROM completions ORDER BY 1";
        store.names(sql, []).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

        #[test]
        fn endings_written_together_leave_what_they_would_one_by_one(
            jobs in prop::collection::vec(("[ab]", "[xy]?", 0..12_i64, any::<bool>()), 1..30),
            at_once in 2..30_usize,
        ) {
            let jobs: Vec<_> = jobs.into_iter().map(|(user, partition, end, has_failed)| Job {
                user,
                partition,
                end: Some(Timestamp(end)),
                outcome: if has_failed { Outcome::Failed } else { Outcome::Completed },
                ..Job::default()
            }).collect();
            prop_assert_eq!(rows(&jobs, at_once), rows(&jobs, 1));
        }
    }
}
