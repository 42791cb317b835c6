//! One pass over the jobs of a report, which reads only the columns that it needs.

use std::collections::HashSet;

use rusqlite::params_from_iter;
use rusqlite::types::ValueRef;

use super::filter::names;
use super::usage::{FIGURES, figures};
use super::{Filter, JobKey, Key, Result, Selection, Store};
use crate::domain::departments::AccountTree;
use crate::domain::report::{By, Usage};
use crate::domain::time::HalfHour;

/// What to read beyond a [`Selection`].
#[derive(Default)]
pub struct Extras {
    pub second_key: Option<By>,
    pub with_nodes: bool,
    pub with_treatment: bool,
    /// Also visits the jobs that the filter leaves out.
    pub with_others: bool,
}

pub struct Beside<'a> {
    pub second_key: &'a str,
    pub is_chosen: bool,
    /// These three come `with_nodes`.
    pub key: JobKey,
    pub node_list: &'a str,
    pub node_seconds: Option<f64>,
    pub treatment: Treatment<'a>,
}

/// A job's history, and what was done to the job. Each text is empty where there is none.
#[derive(Clone, Copy, Default)]
pub struct Treatment<'a> {
    pub owner: &'a str,
    pub app: &'a str,
    pub unit: &'a str,
    pub tune: &'a str,
    pub moved_from: &'a str,
    pub timed_out: bool,
}

const TREATMENT: [&str; 6] = [
    "ifnull(owner, user)",
    "app",
    "unit",
    "tune",
    "moved_from",
    "CASE WHEN marks & 1 THEN (SELECT state = 'TIMEOUT' FROM job_labels WHERE key = jobs.key) END",
];

/// A key's column, and the condition for a job to have such a key at all.
fn column(key: Key) -> (&'static str, Option<&'static str>) {
    match key {
        Key::By(By::Array) => ("CAST(parent AS TEXT)", Some("task IS NOT NULL")),
        Key::By(By::Rule) => ("rule", Some("rule IS NOT NULL")),
        Key::By(By::Workflow) => ("workflow", Some("workflow IS NOT NULL")),
        Key::By(By::Project) => ("project", Some("project IS NOT NULL")),
        Key::By(By::Account) => ("account", None),
        Key::By(By::User) => ("user", None),
        Key::By(By::App) => ("app", None),
        Key::By(By::Partition) => ("partition", None),
        Key::By(By::Node | By::Year | By::Quarter | By::Month | By::Day) | Key::Nothing => ("NULL", None),
    }
}

impl Store {
    /// Visits at least the jobs that ran within the window.
    pub fn each_usage(&self, selection: &Selection<'_>, mut visit: impl FnMut(&Usage<'_>)) -> Result<()> {
        self.scan(selection, &Extras::default(), |usage, _| {
            visit(usage);
            Ok(())
        })
        .map(drop)
    }

    /// Gives each column and name of the filter that no job had.
    pub(crate) fn scan<'a>(
        &self,
        selection: &Selection<'a>,
        extras: &Extras,
        mut visit: impl FnMut(&Usage<'_>, &Beside<'_>) -> Result<()>,
    ) -> Result<Vec<(&'static str, &'a str)>> {
        let (filter, keys) = (selection.filter, [selection.key, extras.second_key.map_or(Key::Nothing, Key::By)]);
        let (mut chosen, values) = filter.conditions()?;
        chosen.extend(keys.iter().filter_map(|&key| column(key).1).chain(["true"]).map(String::from));
        let chosen = chosen.join(" AND ");

        let mut columns: Vec<&str> = FIGURES.into_iter().chain([column(selection.key).0]).collect();
        let mut also =
            |is_wanted: bool, names: &[_]| is_wanted.then_some(columns.len()).inspect(|_| columns.extend(names));
        let second_key = also(extras.second_key.is_some(), &[column(keys[1]).0]);
        let partition = also(selection.with_partition, &["partition"]);
        let core_hours = also(selection.with_core_hours, &["core_hours"]);
        let ratio = also(keys.contains(&Key::By(By::App)), &["cr", "owner", "unit"]);
        let viewed = also(selection.is_visible.is_some(), &["user", "account"]).zip(selection.is_visible);
        let account = also(filter.under.is_some(), &["account"]);
        let nodes = also(extras.with_nodes, &["key", "node_list", "node_seconds"]);
        let treatment = also(extras.with_treatment, &TREATMENT);
        let verdict = also(extras.with_others, &[&chosen]);
        let mut seen: Vec<_> =
            filter.given().filter_map(|(name, _)| Some((also(true, &[name])?, HashSet::<String>::new()))).collect();

        let (tree, within) = (self.tree_for(filter)?, self.within(selection.window)?);
        let only = if extras.with_others { "true" } else { &chosen };
        let mut jobs =
            self.db.prepare(&format!("SELECT {} FROM jobs WHERE {only} AND {within}", columns.join(", ")))?;
        let mut rows = jobs.query(params_from_iter(values))?;
        let mut by_half_hour = Vec::new();
        while let Some(row) = rows.next()? {
            let cell = |column| row.get_ref(column).unwrap_or(ValueRef::Null);
            let text = |column| cell(column).as_str().unwrap_or_default();
            let real = |column| cell(column).as_f64().ok();
            if viewed.is_some_and(|(first, is_visible)| !is_visible(text(first), text(first + 1))) {
                continue;
            }
            let usage = Usage {
                key: text(FIGURES.len()),
                partition: partition.map_or("", text),
                core_hours: core_hours.and_then(real).unwrap_or(0.0),
                cr: ratio.and_then(|first| Some((real(first)?, text(first + 1), text(first + 2)))),
                ..figures(row, &mut by_half_hour)
            };
            let start = usage.during.map(|during| during.start);
            let is_chosen = verdict.is_none_or(|column| cell(column) == ValueRef::Integer(1))
                && account.is_none_or(|column| filter.admits_account(&tree, text(column), start));
            for (column, names) in seen.iter_mut().filter(|_| is_chosen) {
                if !names.contains(text(*column)) {
                    names.insert(text(*column).into());
                }
            }
            if is_chosen || extras.with_others {
                let beside = Beside {
                    second_key: second_key.map_or("", text),
                    is_chosen,
                    key: JobKey(nodes.and_then(|first| cell(first).as_i64().ok()).unwrap_or(0)),
                    node_list: nodes.map_or("", |first| text(first + 1)),
                    node_seconds: nodes.and_then(|first| real(first + 2)),
                    treatment: treatment.map_or_else(Treatment::default, |first| {
                        let [owner, app, unit, tune, moved_from] = std::array::from_fn(|index| text(first + index));
                        let timed_out = cell(first + 5) == ValueRef::Integer(1);
                        Treatment { owner, app, unit, tune, moved_from, timed_out }
                    }),
                };
                visit(&usage, &beside)?;
            }
        }
        let unmatched = filter.given().zip(&seen).filter(|((_, list), (_, seen))| !seen.contains(*list));
        let unmatched = unmatched.flat_map(|((column, list), (_, seen))| {
            let parts = names(list).skip(usize::from(list.contains(',')));
            parts.filter(|name| !seen.contains(*name)).map(move |name| (column, name))
        });
        Ok(unmatched.collect())
    }

    /// Empty unless the filter needs it.
    pub(crate) fn tree_for(&self, filter: &Filter) -> Result<AccountTree> {
        if filter.under.is_some() { self.account_tree() } else { Ok(AccountTree::default()) }
    }

    /// What each node measured for a job, for as long as retention keeps it.
    pub(crate) fn joules_by_node(&self, key: JobKey) -> Result<Vec<(String, f64)>> {
        let mut parts = self.db.prepare_cached("SELECT node, job_j FROM job_parts WHERE key = ? AND job_j > 0")?;
        Ok(parts.query_map([key.0], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?)
    }

    /// The nodes that kept books in a half-hour.
    pub(crate) fn nodes_booked_in(&self, half_hour: HalfHour) -> Result<Vec<String>> {
        self.names("SELECT DISTINCT node FROM node_periods WHERE half_hour = ?", [half_hour.0])
    }
}
