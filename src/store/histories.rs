//! The histories of apps, and the evidence that advice learns from.

use rusqlite::{OptionalExtension, Params, Row, params};

use super::scoring::decode;
use super::{JobKey, Result, Store};
use crate::config::Config;
use crate::domain::advice::{Digest, Entry, Evidence, MAX_ARRAY_TASKS, MAX_RUNS, Owner, Run, Runs};
use crate::domain::energy::Boundary;
use crate::domain::median::median;
use crate::domain::metric::{History, MetricSettings, Size};
use crate::domain::scoring::reference_in_force;
use crate::domain::time::Timestamp;

/// So few apps tell how a partition is measured, and so few runs and nodes what part of an app's energy is above idle.
const APPS_A_VENUE: u32 = 100;
const IDLE_RUNS: u32 = 5;
const IDLE_RECEIPTS: usize = 16;
const NEXT_REVISION: &str = "(SELECT coalesce(max(revision), 0) + 1 FROM histories)";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredHistory {
    pub id: u32,
    pub history: History,
}

impl Store {
    /// Rises whenever any history changes.
    pub fn history_revision(&self) -> Result<i64> {
        let mut latest = self.db.prepare_cached("SELECT coalesce(max(revision), 0) FROM histories")?;
        Ok(latest.query_row([], |row| row.get(0))?)
    }

    pub fn histories_changed_since(&self, revision: i64) -> Result<Vec<StoredHistory>> {
        self.histories_where("revision > ?1", [revision])
    }

    /// Those of `user` and of the site, in every unit.
    pub fn histories_of(&self, app: &str, user: &str) -> Result<Vec<StoredHistory>> {
        self.histories_where("app = ?1 AND owner IN (?2, '')", [app, user])
    }

    /// Those of `user` and of the site that have runs on `partition`.
    pub fn histories_on(&self, partition: &str, user: &str) -> Result<Vec<StoredHistory>> {
        let condition = "id IN (SELECT history FROM places WHERE partition = ?1) AND owner IN (?2, '')";
        self.histories_where(condition, [partition, user])
    }

    /// Those of the wanted owners that have runs on `partition` and on another. No others tell what a move brings.
    pub(crate) fn histories_beyond(
        &self,
        partition: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<StoredHistory>> {
        let mut all = self.db.prepare_cached(
            "SELECT id, owner, app, unit FROM places AS here JOIN histories ON id = history WHERE partition = ?1
                AND EXISTS (SELECT 1 FROM places WHERE history = here.history AND partition != ?1)",
        )?;
        let found = all.query_map([partition], stored_history)?;
        let wanted = found.filter(|found| found.as_ref().ok().is_none_or(|stored| is_wanted(&stored.history.owner)));
        Ok(wanted.collect::<Result<_, _>>()?)
    }

    /// The apps of `user` and of the site that have had runs, the last used first.
    pub fn recent_apps(&self, user: &str, limit: u32) -> Result<Vec<String>> {
        let sql = "SELECT app FROM histories WHERE owner IN (?1, '') AND id IN (SELECT history FROM places) \
                   GROUP BY app ORDER BY max(revision) DESC LIMIT ?2";
        self.names(sql, params![user, limit])
    }

    pub fn partitions_of(&self, history: u32) -> Result<Vec<String>> {
        self.names("SELECT partition FROM places WHERE history = ?1", [history])
    }

    pub fn partitions_with_history(&self) -> Result<Vec<String>> {
        self.names("SELECT DISTINCT partition FROM places", [])
    }

    /// Each partition with a history, with the boundaries of its latest apps' runs and whether those used GPUs.
    pub(crate) fn venues(&self) -> Result<Vec<(String, Boundary, bool)>> {
        let mut kinds = self.db.prepare_cached(
            "SELECT DISTINCT boundary, gpus > 0 FROM (SELECT history FROM places WHERE partition = ?1 ORDER BY history DESC LIMIT ?2) AS app
             JOIN evidence ON key = (SELECT key FROM evidence WHERE history = app.history AND partition = ?1 ORDER BY end DESC)",
        )?;
        let mut venues = Vec::new();
        for partition in self.partitions_with_history()? {
            for kind in kinds.query_map(params![partition, APPS_A_VENUE], |row| <(String, bool)>::try_from(row))? {
                let (boundary, gpus) = kind?;
                venues.push((partition.clone(), boundary.try_into().unwrap_or_default(), gpus));
            }
        }
        Ok(venues)
    }

    /// The part of their energy that the latest runs there used above the nodes' idle power. None where no receipt tells.
    pub(crate) fn part_above_idle(&self, history: u32, partition: &str, boundary: &Boundary) -> Result<Option<f64>> {
        let mut latest = self.db.prepare_cached(
            "SELECT key FROM evidence WHERE history = ? AND partition = ? AND boundary = ? ORDER BY end DESC LIMIT ?",
        )?;
        let mut parts = Vec::new();
        for key in latest.query_map(params![history, partition, boundary.as_str(), IDLE_RUNS], |row| row.get(0))? {
            let (mut above, mut all) = (Some(0.0), 0.0);
            for receipt in self.settlement(JobKey(key?))?.unwrap_or_default().receipts().take(IDLE_RECEIPTS) {
                let Some(share) = self.receipt(receipt)?.and_then(|receipt| receipt.share) else { continue };
                above = above.zip(share.tally.above_idle).map(|(sum, own)| sum + own.joules());
                all += share.tally.energy.total().joules();
            }
            parts.extend(above.filter(|_| all > 0.0).map(|above| (above / all).clamp(0.0, 1.0)));
        }
        Ok(median(parts))
    }

    pub fn evidence(&self, stored: &StoredHistory, site: &MetricSettings) -> Result<Evidence> {
        self.newest_evidence(stored, site, MAX_RUNS)
    }

    pub fn catalogue_entry(&self, stored: &StoredHistory, owner: Owner, config: &Config) -> Result<Entry> {
        let History { app, unit, .. } = stored.history.clone();
        let evidence = self.evidence(stored, &config.metric)?;
        let mut digest = Digest::of(&evidence);
        for (partition, tuning) in &config.tuning.partition {
            if evidence.partitions.contains_key(partition) {
                digest.studies.extend(self.studies(stored, partition, Some(tuning.knob))?);
            }
        }
        digest.failures = self.failures(&stored.history)?.map(Box::new);
        Ok(Entry { id: stored.id, owner, app, unit, digest })
    }

    /// With at most `limit` runs a partition.
    pub(super) fn newest_evidence(
        &self,
        stored: &StoredHistory,
        site: &MetricSettings,
        limit: usize,
    ) -> Result<Evidence> {
        let mut reference = self.db.prepare_cached("SELECT reference FROM histories WHERE id = ?1")?;
        let first_good = decode(reference.query_row([stored.id], |row| row.get(0))?)?;
        let mut evidence =
            Evidence { reference: reference_in_force(&stored.history, first_good, site), ..Evidence::default() };
        let mut places = self.db.prepare_cached("SELECT partition, reference FROM places WHERE history = ?1")?;
        let mut runs = self.db.prepare_cached(
            "SELECT key, end, boundary, user, array, work, seconds, energy_j, gpus, cores, nodes, accuracy, ra, latency \
             FROM evidence WHERE history = ?1 AND partition = ?2 ORDER BY end DESC, key DESC LIMIT ?3",
        )?;
        for place in places.query_map([stored.id], |row| Ok((row.get::<_, String>(0)?, row.get(1)?)))? {
            let (partition, first) = place?;
            let mut oldest_first = Vec::new();
            for row in runs.query_map(params![stored.id, partition, limit as u32], keyed_run)? {
                let (key, run) = row?;
                evidence.latest = evidence.latest.max(key);
                oldest_first.push(run);
            }
            oldest_first.reverse();
            evidence.partitions.insert(partition, Runs { first: decode(first)?, oldest_first });
        }
        Ok(evidence)
    }

    /// The history's number. It is created if need be, and marked as changed.
    pub(super) fn touch_history(&self, History { owner, app, unit }: &History) -> Result<u32> {
        let mut find =
            self.db.prepare_cached("SELECT id FROM histories WHERE owner = ?1 AND app = ?2 AND unit = ?3")?;
        if let Some(id) = find.query_row([owner, app, unit], |row| row.get(0)).optional()? {
            return self.mark_changed(id).map(|()| id);
        }
        let sql = format!("INSERT INTO histories (owner, app, unit, revision) VALUES (?, ?, ?, {NEXT_REVISION})");
        Ok(self.db.prepare_cached(&sql)?.insert([owner, app, unit])? as u32)
    }

    /// `table` is `evidence` or `tuned_evidence`.
    pub(super) fn add_evidence(
        &self,
        table: &str,
        key: JobKey,
        history: u32,
        partition: &str,
        run: &Run,
    ) -> Result<()> {
        if let Some(array) = run.array {
            let sql = &format!("SELECT count(*) FROM {table} WHERE history = ?1 AND partition = ?2 AND array = ?3");
            let tasks: u32 =
                self.db.prepare_cached(sql)?.query_row(params![history, partition, array], |row| row.get(0))?;
            if tasks >= MAX_ARRAY_TASKS {
                return Ok(());
            }
        }
        let sql = &["INSERT INTO ", table, " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"].concat();
        self.db.prepare_cached(sql)?.execute(params![
            key.0,
            history,
            partition,
            run.end.map(|at| at.0),
            run.boundary.as_str(),
            run.user,
            run.array,
            run.work,
            run.seconds,
            run.joules,
            run.size.gpus,
            run.size.cores,
            run.size.nodes,
            run.accuracy,
            run.ra,
            run.latency_seconds,
        ])?;
        Ok(())
    }

    pub(super) fn forget_evidence(&self, key: JobKey) -> Result<()> {
        self.forget_failure(key)?;
        for table in ["evidence", "tuned_evidence"] {
            let mut delete =
                self.db.prepare_cached(&["DELETE FROM ", table, " WHERE key = ?1 RETURNING history"].concat())?;
            delete.query_row([key.0], |row| row.get(0)).optional()?.map_or(Ok(()), |id| self.mark_changed(id))?;
        }
        Ok(())
    }

    /// Marks the app as changed in every unit of work.
    pub(super) fn touch_app(&self, History { owner, app, .. }: &History) -> Result<()> {
        self.histories_where("app = ?1 AND owner = ?2", [app, owner])?
            .iter()
            .try_for_each(|it| self.mark_changed(it.id))
    }

    fn mark_changed(&self, history: u32) -> Result<()> {
        let sql = format!("UPDATE histories SET revision = {NEXT_REVISION} WHERE id = ?1");
        self.db.prepare_cached(&sql)?.execute([history])?;
        Ok(())
    }

    pub(super) fn names(&self, sql: &str, values: impl Params) -> Result<Vec<String>> {
        Ok(self.db.prepare_cached(sql)?.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub(super) fn histories_where(&self, condition: &str, values: impl Params) -> Result<Vec<StoredHistory>> {
        let sql = format!("SELECT id, owner, app, unit FROM histories WHERE {condition}");
        Ok(self.db.prepare_cached(&sql)?.query_map(values, stored_history)?.collect::<Result<_, _>>()?)
    }
}

fn stored_history(row: &Row<'_>) -> rusqlite::Result<StoredHistory> {
    let history = History { owner: row.get(1)?, app: row.get(2)?, unit: row.get(3)? };
    Ok(StoredHistory { id: row.get(0)?, history })
}

pub(super) fn keyed_run(row: &Row<'_>) -> rusqlite::Result<(i64, Run)> {
    let run = Run {
        end: row.get::<_, Option<i64>>(1)?.map(Timestamp),
        boundary: row.get::<_, String>(2)?.try_into().unwrap_or_default(),
        user: row.get(3)?,
        array: row.get(4)?,
        work: row.get(5)?,
        seconds: row.get(6)?,
        joules: row.get(7)?,
        size: Size { gpus: row.get(8)?, cores: row.get(9)?, nodes: row.get(10)? },
        accuracy: row.get(11)?,
        ra: row.get(12)?,
        latency_seconds: row.get(13)?,
    };
    Ok((row.get(0)?, run))
}
