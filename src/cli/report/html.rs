//! A report as one page that needs no other file, no network and no script.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;

use super::charts::{self, Series, Stack};
use super::text::{self, Grid};
use crate::cli::Global;
use crate::domain::report::{By, Row, Sources, units};
use crate::domain::text::markup;
use crate::domain::waste::Waste;
use crate::query::jobs::{JobRow, Jobs};
use crate::query::report::{Answer, Report};
use crate::query::savings::{Saving, Savings};
use crate::store::Order;

const BARS: usize = 10;
/// Up to this many, the chart over time is by day.
const FEW_MONTHS: usize = 3;
const SOURCES: [Series; 3] = [("metered", "blue"), ("inferred", "sky"), ("assigned", "orange")];
const ACCOUNTS: [Series; 4] =
    [("finished jobs", "blue"), ("jobs not yet scored", "green"), ("idle", "grey"), ("system", "purple")];
const SAVINGS: [Series; 3] =
    [("on another partition", "green"), ("accuracy overkill", "orange"), ("failed jobs", "red")];
const WASTE_COLOURS: [&str; 4] = ["red", "purple", "sky", "orange"];
/// Waste is looked for among this many of the largest users of energy.
const WASTERS: usize = 1000;
const NO_WASTE: &str = "No waste is known for this time.";
const NO_ENERGY: &str = "No energy is known for this time.";

/// `answer` is that to `query`. The charts take a few more questions of the same scope.
pub fn page(answer: &Answer, query: &Report, global: &Global) -> anyhow::Result<String> {
    let by = |by| global.ask(&Report { by: vec![by], top: Some(BARS), spread: None, ..query.clone() });
    let months = by(By::Month)?;
    let is_short = months.totals.rows.len().max(months.totals.cluster_periods.len()) <= FEW_MONTHS;
    let over_time = if is_short { by(By::Day)? } else { months };
    let accounts = by(By::Account)?.totals.rows;
    let waste_by = |by| {
        let answer = global.ask(&Report { by: vec![by], top: Some(WASTERS), spread: None, ..query.clone() })?;
        anyhow::Ok(waste_chart(answer.totals.rows))
    };
    let savings = global.ask(&Savings { since: query.since, until: query.until, filter: query.filter.clone() })?;

    let total = &answer.totals.total;
    let accounts: Vec<_> = accounts.iter().map(|row| by_source(text::key(row), row.sources)).collect();
    let boundaries: Vec<_> =
        total.boundaries.iter().map(|part| by_source(part.boundary.clone(), part.sources)).collect();
    let notes: String = text::notes(answer).iter().map(|note| format!("<li>{}</li>\n", markup(note))).collect();
    let sources = charts::bars(&SOURCES, &boundaries, NO_ENERGY)
        + &text::boundaries(total).map(|grid| table(grid, "")).unwrap_or_default();
    let sections = [
        section("summary", "wide", "Jobs", &headline(answer)),
        section("over-time", "wide", "Energy over time", &time_chart(&over_time)),
        section("by-account", "", "By account", &charts::bars(&SOURCES, &accounts, NO_ENERGY)),
        section("savings", "", "The largest savings on offer", &savings_chart(&savings)),
        section("waste-by-account", "", "Waste by account", &waste_by(By::Account)?),
        section("waste-by-user", "", "Waste by user", &waste_by(By::User)?),
        section(
            "waste",
            "",
            "Waste by kind",
            &text::waste(total).map_or(NO_WASTE.into(), |grid| table(grid, "summed")),
        ),
        section("waste-by-job", "", "The jobs that wasted most", &wasteful_jobs(query, global)?),
        section("by-source", "", "By boundary and source", &sources),
        section("balance", "", "The ledger's balance", &balance(answer)),
        section("rows", "wide", "Totals", &table(text::rows(answer), "summed")),
        section(
            "notes",
            "wide",
            "Notes",
            &format!("<ul>\n{notes}<li>kWh are those of the nodes. PUE enters carbon and cost once.</li></ul>"),
        ),
    ];
    let title = markup(&text::title(answer));
    Ok(format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{}</style>\n<h1>{title}</h1>\n<main>\n{}</main>\n</html>\n",
        include_str!("style.css"),
        sections.concat()
    ))
}

fn section(id: &str, class: &str, heading: &str, body: &str) -> String {
    format!("<section id=\"{id}\" class=\"{class}\">\n<h2>{heading}</h2>\n{body}\n</section>\n")
}

fn headline(answer: &Answer) -> String {
    let (total, currency) = (&answer.totals.total, answer.totals.currency.as_deref().unwrap_or_default());
    let figures = [
        ("Count", Some(total.jobs.to_string())),
        ("Energy in the nodes", total.amount.joules.map(units::energy)),
        ("Carbon", total.amount.co2e_g.map(units::carbon)),
        ("Cost", total.amount.cost.map(|cost| format!("{} {currency}", text::money(cost)))),
        ("Wasted", total.wasted_j.map(units::energy)),
    ];
    let figures = figures.map(|(name, value)| {
        format!("<div><dt>{name}</dt><dd>{}</dd></div>", markup(value.as_deref().unwrap_or("unknown")))
    });
    format!("<dl>{}</dl>", figures.concat())
}

fn by_source(name: String, sources: Sources) -> Stack {
    Stack { name, joules: vec![sources.metered_j, sources.inferred_j, sources.assigned_j] }
}

fn time_chart(answer: &Answer) -> String {
    let series: Vec<_> = SOURCES.iter().chain(&ACCOUNTS[1..]).copied().collect();
    let mut periods = BTreeMap::<String, [f64; 6]>::new();
    for row in &answer.totals.rows {
        periods.entry(row.key.clone()).or_default()[..3].copy_from_slice(&by_source(String::new(), row.sources).joules);
    }
    for books in &answer.totals.cluster_periods {
        let rest = [books.unsettled_j, books.idle_j, books.system_j];
        periods.entry(books.period.clone().unwrap_or_default()).or_default()[3..].copy_from_slice(&rest);
    }
    // A period in which nothing ran keeps its place on the axis.
    let (first_day, step, format) =
        if answer.by == [By::Day] { ("", 1.day(), "%F") } else { ("-01", 1.month(), "%Y-%m") };
    let dates: Vec<Date> = periods.keys().filter_map(|name| format!("{name}{first_day}").parse().ok()).collect();
    for date in
        dates.first().into_iter().flat_map(|first| first.series(step)).take_while(|date| Some(date) < dates.last())
    {
        periods.entry(date.strftime(format).to_string()).or_default();
    }
    let stacks: Vec<_> = periods.into_iter().map(|(name, joules)| Stack { name, joules: joules.into() }).collect();
    charts::columns(&series, &stacks, NO_ENERGY)
}

fn balance(answer: &Answer) -> String {
    let Some((books, grid)) = answer.totals.cluster.as_ref().zip(text::books(answer)) else {
        return "<p class=\"empty\">Idle and system energy come from the nodes' ledgers. A report has them when it covers \
                all jobs of a cluster that runs the plugin.</p>"
            .into();
    };
    let stack =
        Stack { name: "meters".into(), joules: vec![books.jobs_j, books.unsettled_j, books.idle_j, books.system_j] };
    charts::bars(&ACCOUNTS, &[stack], NO_ENERGY) + &table(grid, "summed")
}

fn waste_chart(mut rows: Vec<Row>) -> String {
    rows.sort_by(|one, other| other.waste().total().total_cmp(&one.waste().total()));
    waste_bars(rows.iter().map(|row| (text::key(row), row.waste())))
}

fn wasteful_jobs(Report { since, until, filter, .. }: &Report, global: &Global) -> anyhow::Result<String> {
    let (since, until, filter) = (*since, *until, filter.clone());
    let rows = global.ask(&Jobs { since, until, filter, order: Order::Waste, top: BARS })?.rows;
    let name = |row: &JobRow| format!("{} {} {}", row.job, row.name, row.user);
    Ok(waste_bars(rows.iter().map(|row| (name(row), row.waste.unwrap_or_default()))))
}

/// The largest come first.
fn waste_bars(wasters: impl Iterator<Item = (String, Waste)>) -> String {
    let series: Vec<Series> = Waste::NAMES.iter().map(|(_, words)| *words).zip(WASTE_COLOURS).collect();
    let wasters = wasters.filter(|(_, waste)| waste.total() > 0.0).take(BARS);
    let stacks: Vec<_> = wasters.map(|(name, waste)| Stack { name, joules: waste.kinds().into() }).collect();
    charts::bars(&series, &stacks, NO_WASTE)
}

fn savings_chart(savings: &[Saving]) -> String {
    let stacks = savings.iter().take(BARS).map(|saving| {
        let owner = if saving.owner.is_empty() { String::new() } else { format!(" ({})", saving.owner) };
        let better = saving.better.as_ref().map(|better| format!(" → {better}")).unwrap_or_default();
        let app = if saving.app.is_empty() { "no app" } else { &saving.app };
        Stack {
            name: format!("{app}{owner}, {}{better}", saving.partition),
            joules: vec![saving.moving_j, saving.overkill_j, saving.failed_j],
        }
    });
    charts::bars(
        &SAVINGS,
        &stacks.collect::<Vec<_>>(),
        "No failed jobs, no overkill, and no evidence of a better partition.",
    )
}

fn table(grid: Grid, class: &str) -> String {
    let line = |tag: &str, cells: &mut dyn Iterator<Item = &str>| {
        let align = |heading: &String| if heading.starts_with('>') { " class=\"number\"" } else { "" };
        let cells = grid
            .headings
            .iter()
            .zip(cells)
            .map(|(heading, cell)| format!("<{tag}{}>{}</{tag}>", align(heading), markup(cell)));
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    };
    let head = line("th", &mut grid.headings.iter().map(|heading| heading.trim_start_matches('>')));
    let body: String = grid.rows.iter().map(|row| line("td", &mut row.iter().map(String::as_str))).collect();
    format!("<div class=\"scroll\"><table class=\"{class}\">\n{head}{body}</table></div>")
}
