//! Reads what savings need: the runs that can be compared, and the time in which nodes held no job.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use rusqlite::params_from_iter;
use rusqlite::types::ValueRef;

use super::retention::PRUNED;
use super::tuning::IS_METERED;
use super::usage::ALONE;
use super::{Result, Selection, Store, StoredHistory};
use crate::domain::energy::{Boundary, Microjoules};
use crate::domain::metric::Size;
use crate::domain::savings::{Likeness, MeteredRun, Name, REACH_SECONDS};
use crate::domain::time::{HalfHour, Interval, Timestamp};
use crate::domain::tuning::{Knob, PartitionTuning, Setting, TuningSettings};

/// No other history has anything to compare.
const VARIED: &str =
    "SELECT history FROM places GROUP BY history HAVING count(*) > 1 UNION SELECT history FROM tuned_evidence";

pub struct ComparableRuns {
    pub names: Vec<String>,
    /// Each history's runs come oldest first.
    pub histories: Vec<(StoredHistory, Vec<MeteredRun>)>,
}

impl Store {
    /// Controls also come from beside the window and from outside the filter, but never from hidden jobs.
    pub(crate) fn comparable_runs(&self, selection: &Selection<'_>, site: &TuningSettings) -> Result<ComparableRuns> {
        let Selection { window, filter, is_visible, .. } = *selection;
        let ((mut chosen, values), tree) = (filter.conditions()?, self.tree_for(filter)?);
        chosen.push("true".into());
        let [since, until] = [window.start.plus_seconds(-REACH_SECONDS), window.end.plus_seconds(REACH_SECONDS)];
        let near = match window {
            Interval::ALWAYS => "true".into(),
            _ => format!("end BETWEEN {} AND {}", since.0, until.0),
        };
        let (mut names, mut found) =
            (IndexSet::<String, RandomState>::default(), BTreeMap::<u32, Vec<MeteredRun>>::new());
        let mut name =
            |text: &str| names.get_index_of(text).unwrap_or_else(|| names.insert_full(text.into()).0) as Name;
        // Undated runs keep the order of their import, so the two tables are merged by key.
        let table = |table: &str| {
            format!(
                "SELECT run.key, history, end, energy_j, seconds, work, boundary, gpus, cores, nodes, node_seconds, ra,
                    accuracy, user, account, partition, tune, moved_from, array, start, {},
                    marks & {ALONE} OR origin = 'runs-table'
                FROM (SELECT key, history, energy_j, seconds, work, gpus, cores, nodes, ra, accuracy, array
                    FROM {table} WHERE +history IN ({VARIED}) AND {near}) AS run
                CROSS JOIN jobs ON jobs.key = run.key WHERE {IS_METERED} AND seconds > 0",
                chosen.join(" AND ")
            )
        };
        let sql = format!("{} UNION ALL {} ORDER BY 1", table("evidence"), table("tuned_evidence"));
        let mut statement = self.db.prepare(&sql)?;
        let mut rows = statement.query(params_from_iter(values.iter().chain(&values)))?;
        while let Some(row) = rows.next()? {
            let cell = |column: usize| row.get_ref(column).unwrap_or(ValueRef::Null);
            let (text, real) = (|column| cell(column).as_str().ok(), |column| cell(column).as_f64().ok());
            let time = |column| cell(column).as_i64().ok().map(Timestamp);
            let [boundary, user, account, partition] = [6, 13, 14, 15].map(|column| text(column).unwrap_or_default());
            let Ok(setting) = text(16).map(str::parse).transpose() else { continue };
            if boundary == Boundary::MIXED.as_str() || is_visible.is_some_and(|sees| !sees(user, account)) {
                continue;
            }
            let (start, end, seconds, ra) = (time(19), time(2), row.get::<_, f64>(4)?, real(11));
            let mut size = Size { gpus: row.get(7)?, cores: row.get(8)?, nodes: row.get(9)? };
            if let Some(setting) = setting {
                let boundary = Boundary::try_from(boundary.to_owned()).unwrap_or_default();
                if !knob(setting, size, site.partition.get(partition)).shows_in(&boundary, row.get(21)?) {
                    continue;
                }
            }
            if real(10).is_some_and(|held| held >= 0.99 * f64::from(size.nodes) * seconds) {
                size.cores = 0;
            }
            let is_chosen = cell(20) == ValueRef::Integer(1) && filter.admits_account(&tree, account, start);
            let share = start.zip(end).map_or(1.0, |(start, end)| Interval::new(start, end).part_within(window));
            found.entry(row.get(1)?).or_default().push(MeteredRun {
                end,
                joules: row.get(3)?,
                seconds,
                work: real(5).unwrap_or(1.0),
                likeness: Likeness { boundary: name(boundary), size, ra },
                user: name(user),
                partition: name(partition),
                setting,
                moved_from: text(17).filter(|&home| home != partition).map(&mut name),
                array: row.get(18)?,
                is_below_ra: real(12).zip(ra).is_some_and(|(reached, required)| reached < required),
                share: if is_chosen { share } else { 0.0 },
            });
        }
        let histories = self.histories_where(&format!("id IN ({VARIED}) ORDER BY id"), [])?;
        let with_runs = |stored: StoredHistory| {
            let mut runs = found.remove(&stored.id)?;
            runs.sort_by_key(|run| run.end);
            Some((stored, runs))
        };
        Ok(ComparableRuns {
            histories: histories.into_iter().filter_map(with_runs).collect(),
            names: Vec::from_iter(names),
        })
    }

    /// Before this, retention has dropped the books of single nodes.
    pub(crate) fn first_node_period(&self) -> Result<Option<HalfHour>> {
        Ok(self.mark(PRUNED)?.map(Timestamp::half_hour))
    }

    /// The idle energy of the nodes that charged no job in all of a half-hour, for each one that touches `window`.
    pub(crate) fn unused_node_periods(&self, window: Interval) -> Result<Vec<(HalfHour, Microjoules)>> {
        let mut unused = self.db.prepare_cached(
            "SELECT half_hour, sum(idle_uj) FROM node_periods AS own WHERE half_hour BETWEEN ? AND ? AND jobs_uj = 0
                AND NOT EXISTS (SELECT 1 FROM node_periods WHERE half_hour = own.half_hour AND node = own.node AND jobs_uj != 0)
            GROUP BY half_hour",
        )?;
        let bounds = [window.start, window.end].map(|at| at.half_hour().0);
        let found = unused.query_map(bounds, |row| Ok((HalfHour(row.get(0)?), Microjoules(row.get(1)?))))?;
        Ok(found.collect::<rusqlite::Result<_>>()?)
    }
}

/// The site may no longer list the setting.
fn knob(setting: Setting, size: Size, listed: Option<&PartitionTuning>) -> Knob {
    match (setting, listed.map(|tuning| tuning.knob)) {
        (Setting::Watts(_), _) => Knob::GpuWatts,
        (_, Some(clock @ (Knob::GpuMhz | Knob::CpuMhz))) => clock,
        _ if size.gpus > 0 || size.cores == 0 => Knob::GpuMhz,
        _ => Knob::CpuMhz,
    }
}
