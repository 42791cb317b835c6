//! A report for the terminal.

use super::grids::{self, Grid};
use super::notes::notes;
use crate::cli::output;
use crate::domain::report::By;
use crate::domain::text::printable;
use crate::query::report::Answer;
use crate::store::Filter;

pub fn plain(grid: Grid) -> String {
    output::table(&grid.headings.iter().map(String::as_str).collect::<Vec<_>>(), grid.rows)
}

pub fn report(answer: &Answer) -> String {
    let total = &answer.totals.total;
    let of_jobs = [Some(grids::rows(answer)), grids::waste(total), grids::boundaries(total)];
    let of_site = [grids::books(answer), grids::facility(answer), grids::embodied(answer)];
    let mut parts = vec![printable(&title(answer))];
    parts.extend(of_jobs.into_iter().chain(of_site).flatten().map(plain));
    // Whoever narrows a report to some jobs is likely to write about them.
    let methods = answer.methods.iter().filter(|_| answer.filter != Filter::default());
    let notes = notes(answer).into_iter().chain(methods.map(|methods| format!("Methods: {methods}")));
    parts.push(notes.map(|note| printable(&note)).collect::<Vec<_>>().join("\n"));
    parts.join("\n\n")
}

pub fn title(answer: &Answer) -> String {
    let by: Vec<_> = answer.by.iter().map(By::to_string).collect();
    let cluster = answer.setting.cluster_name.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
    let mut title = format!("Energy{cluster} by {}", by.join(" and "));
    title.extend(answer.setting.depth.map(|depth| format!(", to level {depth}")));
    title + &scope(&answer.filter, [&answer.since, &answer.until], &answer.time_zone)
}

/// The end of a title.
pub fn scope(filter: &Filter, [since, until]: [&Option<String>; 2], time_zone: &str) -> String {
    let mut title: String = filter.phrases().iter().map(|phrase| format!(", {phrase}")).collect();
    for (word, time) in [("since", since), ("until", until)] {
        title.extend(time.iter().map(|time| format!(", {word} {}", time.split("T00:00:00").next().unwrap_or(time))));
    }
    title + &format!(" ({time_zone})")
}
