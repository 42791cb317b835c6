//! Which of a user's apps keep failing, and where.

use rusqlite::{OptionalExtension, Row, params};

use super::{JobKey, Result, Store};
use crate::domain::advice::Failures;
use crate::domain::job::{Job, Outcome};
use crate::domain::metric::History;
use crate::domain::tags::Work;

const SINCE_LAST_COMPLETED: &str = "
    SELECT count(*), total(seconds), total(energy_j), ifnull(sum(whole), 0)
    FROM failures LEFT JOIN completions AS last USING (app, user)
    WHERE app = ? AND user = ? AND (last.end IS NULL OR (failures.end, failures.key) > (last.end, last.key))";

impl Store {
    /// Jobs may come in any order. One that was cancelled or preempted says nothing of its app.
    pub(super) fn note_ending(&self, key: JobKey, job: &Job, app: &str) -> Result<()> {
        let Some(end) = job.end.filter(|_| !job.user.is_empty()) else { return Ok(()) };
        match job.outcome {
            Outcome::Completed => {
                let sql = "INSERT INTO completions VALUES (?1, ?2, ?3, ?4)
                    ON CONFLICT DO UPDATE SET end = ?3, key = ?4 WHERE (end, key) < (?3, ?4)";
                self.db.prepare_cached(sql)?.execute(params![app, job.user, end.0, key.0])?;
                let mut any = self.db.prepare_cached("SELECT 1 FROM failures WHERE app = ? AND user = ?")?;
                if !any.exists([app, &job.user])? {
                    return Ok(());
                }
                let sql =
                    "DELETE FROM failures WHERE app = ? AND user = ? AND partition IN (?, '') AND (end, key) < (?, ?)";
                self.db.prepare_cached(sql)?.execute(params![app, job.user, job.partition, end.0, key.0])?;
            }
            Outcome::Failed | Outcome::TimedOut => {
                // A figure for a node that others may have shared is not this job's cost.
                let energy = job.energy.as_ref().filter(|energy| !energy.maybe_shared);
                self.db.prepare_cached("REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?.execute(params![
                    key.0,
                    app,
                    job.user,
                    // A tuned run counts against its setting, and not against its partition.
                    if job.tuned.is_some() { "" } else { &job.partition },
                    end.0,
                    job.seconds,
                    energy.map(|energy| energy.joules.total()),
                    energy.is_some_and(|energy| !energy.partial),
                ])?;
            }
            Outcome::Cancelled | Outcome::Requeued => return Ok(()),
        }
        self.publish_failures(app.into(), job.user.clone())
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
