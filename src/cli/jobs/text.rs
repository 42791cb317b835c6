//! Jobs as a table.

use jiff::tz::TimeZone;

use crate::cli::output::table;
use crate::domain::energy::Source;
use crate::domain::report::units;
use crate::domain::text::{figure, printable, significant};
use crate::query::jobs::{JobList, JobRow, Jobs};

const NAME_WIDTH: usize = 20;

type Cell<'a> = &'a dyn Fn(&JobRow) -> Option<String>;

/// Each sign that a figure of energy can bear, when it does, and what it means.
type Sign = (&'static str, fn(&JobRow) -> bool, &'static str);
const SIGNS: [Sign; 3] = [
    ("~", |row| row.src.is_some_and(|source| source != Source::Metered), "is estimated in part or in whole"),
    (">", |row| row.partial, "lacks a node or an attempt"),
    ("<", |row| row.maybe_shared, "is Slurm's figure for whole nodes, which other jobs may have shared"),
];

pub fn list(list: &JobList, query: &Jobs, zone: &TimeZone) -> String {
    let scope = query.filter.phrases();
    let scope = if scope.is_empty() { "all users".into() } else { printable(&scope.join(", ")) };
    let mut lines = match list.rows.is_empty() {
        true if query.since.or(query.until).is_some() => vec![format!("No jobs of {scope} are known in this time.")],
        true => vec![format!("No jobs of {scope} are known.")],
        false => vec![format!("Jobs of {scope}\n\n{}\n", grid(&list.rows, zone))],
    };
    let signs = SIGNS.iter().filter(|(_, applies, _)| list.rows.iter().any(applies));
    lines.extend(signs.map(|(sign, _, meaning)| format!("Energy with {sign} {meaning}.")));
    lines.extend(list.more.then(|| "There are more: give --top N or --since DATE.".into()));
    let asks_for_others = list.restricted && query.filter.user.is_none();
    lines.extend(asks_for_others.then(|| "Only the jobs that PrivateData lets you see are listed.".into()));
    lines.join("\n")
}

/// A column of which nothing is known is left out, as is one that would be the same user in every row.
fn grid(rows: &[JobRow], zone: &TimeZone) -> String {
    let has_several_users = rows.iter().any(|row| row.user != rows[0].user);
    let ended = |row: &JobRow| {
        let end: jiff::Timestamp = row.end.as_ref()?.parse().ok()?;
        Some(zone.to_datetime(end).strftime("%F %R").to_string())
    };
    let columns: [(&str, Cell<'_>); 15] = [
        ("Job", &|row| Some(row.job.clone()).filter(|job| !job.is_empty())),
        ("User", &|row| has_several_users.then(|| row.user.clone())),
        ("App", &|row| Some(shortened(row.app.as_ref().unwrap_or(&row.name)))),
        ("Partition", &|row| Some(row.partition.clone())),
        ("State", &|row| row.state.clone()),
        ("End", &ended),
        (">Time", &|row| row.seconds.map(units::duration)),
        (">Energy", &|row| Some(row.joules.map_or("unknown".into(), |joules| signs(row) + &units::energy(joules)))),
        (">Mean W", &|row| row.mean_watts.map(figure)),
        (">CPU", &|row| row.cpu_use.map(units::percent)),
        (">GPU", &|row| row.gpu_use.map(units::percent)),
        (">Memory", &|row| row.memory_use.map(units::percent)),
        (">Wasted", &|row| row.wasted_j.map(units::energy)),
        (">Carbon", &|row| row.co2e_g.map(units::carbon)),
        (">CR", &|row| row.cr.map(significant)),
    ];
    let (headings, cells): (Vec<_>, Vec<Cell<'_>>) =
        columns.into_iter().filter(|(_, cell)| rows.iter().any(|row| cell(row).is_some())).unzip();
    table(&headings, rows.iter().map(|row| cells.iter().map(move |cell| cell(row).unwrap_or("-".into()))))
}

fn signs(row: &JobRow) -> String {
    SIGNS.iter().filter(|(_, applies, _)| applies(row)).map(|(sign, ..)| *sign).collect()
}

fn shortened(name: &str) -> String {
    match name.chars().count() > NAME_WIDTH {
        true => name.chars().take(NAME_WIDTH - 1).chain(['+']).collect(),
        false => name.into(),
    }
}
