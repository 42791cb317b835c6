//! The runs that `tune:auto` learns from.

use std::cmp::Reverse;
use std::collections::HashMap;

use rusqlite::params;

use super::histories::{StoredHistory, keyed_run};
use super::usage::ALONE;
use super::{Result, Store};
use crate::domain::advice::ENOUGH;
use crate::domain::advice::study::{Ending, Observation, Study, WINDOW};
use crate::domain::job::Outcome;
use crate::domain::tuning::Knob;

/// Large arrays are passed over, but not without end.
const MAX_ROWS: u32 = 8192;
/// The model knows nothing of caps and clocks, so a run counts only if most of its energy was metered.
pub(super) const IS_METERED: &str = "metered_j >= (metered_j + inferred_j) * 0.75 AND metered_j > 0";

/// With its job's end.
type Dated = (Option<i64>, Observation);

impl Store {
    /// `knob` is None where the site lists no settings.
    pub(crate) fn studies(&self, stored: &StoredHistory, partition: &str, knob: Option<Knob>) -> Result<Vec<Study>> {
        let mut seen = self.completed("evidence", stored.id, partition, knob)?;
        seen.extend(self.completed("tuned_evidence", stored.id, partition, knob)?);
        if let Some(oldest) = seen.iter().map(|(end, _)| *end).min() {
            seen.extend(self.failed_while_tuned(stored, partition, oldest.unwrap_or(i64::MIN))?);
        }
        seen.sort_by_key(|(end, seen)| Reverse((*end, seen.key)));
        Ok(Study::all(partition, &seen.into_iter().map(|(_, seen)| seen).collect::<Vec<_>>()))
    }

    pub(crate) fn tuned_partitions(&self, history: u32) -> Result<Vec<String>> {
        self.names("SELECT DISTINCT partition FROM tuned_evidence WHERE history = ?1 ORDER BY partition", [history])
    }

    fn completed(&self, table: &str, history: u32, partition: &str, knob: Option<Knob>) -> Result<Vec<Dated>> {
        let mut newest = self.db.prepare_cached(&format!(
            "SELECT key, run.end, run.boundary, run.user, array, work, seconds, energy_j, gpus, cores, nodes, accuracy, ra,
                latency, tune_asked, iif(task IS NULL, NULL, parent), marks & {ALONE} OR origin = 'runs-table',
                {IS_METERED}
             FROM {table} AS run CROSS JOIN jobs USING (key) WHERE history = ?1 AND run.partition = ?2
             ORDER BY run.end DESC, key DESC LIMIT {MAX_ROWS}"
        ))?;
        let mut rows = newest.query(params![history, partition])?;
        let (mut found, mut pieces, mut arrays) = (Vec::new(), 0, HashMap::<u32, u32>::new());
        while let Some(row) = rows.next()?.filter(|_| pieces < WINDOW) {
            let (key, run) = keyed_run(row)?;
            let (has_whole_nodes, is_metered): (bool, bool) = (row.get(16)?, row.get(17)?);
            if !is_metered || knob.is_some_and(|knob| !knob.shows_in(&run.boundary, has_whole_nodes)) {
                continue;
            }
            let task = row
                .get::<_, Option<u32>>(15)?
                .map_or(1, |array| *arrays.entry(array).and_modify(|tasks| *tasks += 1).or_insert(1));
            // One array must not push all other runs out. Without `work` it becomes a single run later.
            if run.array.is_none() && task > ENOUGH {
                continue;
            }
            pieces += usize::from(run.array.is_none() || task == 1);
            let setting = row.get::<_, Option<String>>(14)?.and_then(|text| text.parse().ok());
            found.push((run.end.map(|end| end.0), Observation { key, setting, ending: Ending::Completed(run) }));
        }
        Ok(found)
    }

    /// In any unit of work, since a job that fails seldom gets to report it. An array fails once.
    fn failed_while_tuned(&self, stored: &StoredHistory, partition: &str, since: i64) -> Result<Vec<Dated>> {
        let mut failed = self.db.prepare_cached(
            "SELECT max(end), max(key), tune_asked, max(state = ?5) FROM jobs CROSS JOIN job_labels USING (key)
             WHERE app = ?1 AND owner = ?2 AND partition = ?3 AND end >= ?4 AND tune IS NOT NULL AND tune != 'mixed'
                AND marks & 1 AND state IN (?5, ?6) GROUP BY ifnull(parent, -key), tune_asked",
        )?;
        let [timed_out, failure] = [Outcome::TimedOut, Outcome::Failed].map(Outcome::state);
        let values = params![stored.history.app, stored.history.owner, partition, since, timed_out, failure];
        let read = |row: &rusqlite::Row<'_>| {
            let ending = if row.get(3)? { Ending::TimedOut } else { Ending::Failed };
            Ok((row.get(0)?, Observation { key: row.get(1)?, setting: row.get::<_, String>(2)?.parse().ok(), ending }))
        };
        Ok(failed.query_map(values, read)?.collect::<Result<_, _>>()?)
    }
}
