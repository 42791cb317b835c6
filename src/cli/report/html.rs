//! A report as one page that needs no other file, no network and no script.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;

use super::charts::{self, CARBON, ENERGY, Series, Stack};
use super::grids::{self, Grid};
use super::notes::notes;
use super::{headline, savings, text};
use crate::cli::Global;
use crate::domain::factors::Kind;
use crate::domain::report::{Amount, By, Row, Sources};
use crate::domain::text::markup;
use crate::domain::waste::Waste;
use crate::query::jobs::{JobRow, Jobs};
use crate::query::report::{Answer, Report};
use crate::query::savings::{LeverTotals, Levers, Saving, Savings};
use crate::store::Order;
use crate::wire::WireError;

const BARS: usize = 10;
const DEPARTMENTS: usize = 30;
/// So many figures fit beside their names on a printed page.
const FIGURES_IN_A_TABLE: usize = 7;
/// Up to this many, the chart over time is by day.
const FEW_MONTHS: usize = 3;
const SOURCES: [Series; 3] = [("metered", "blue"), ("inferred", "sky"), ("assigned", "orange")];
const ACCOUNTS: [Series; 4] =
    [("finished jobs", "blue"), ("jobs not yet scored", "green"), ("idle", "grey"), ("system", "purple")];
const SAVINGS: [Series; 5] = [
    ("on another partition", "green"),
    ("at another power cap or clock", "blue"),
    ("accuracy overkill", "orange"),
    ("cores and GPUs not used", "purple"),
    ("failed jobs", "red"),
];
const WASTE_COLOURS: [&str; 4] = ["red", "purple", "sky", "orange"];
/// Waste is looked for among this many of the largest users of energy.
const WASTERS: usize = 1000;
const ONCE: &str = "Energy is that of the nodes, unless it says \"with PUE\". PUE enters carbon and cost once.";
const ESTIMATE: &str = "The move is only an estimate, and is in no total";
const NO_WASTE: &str = "No waste is known for this time.";
const NO_ENERGY: &str = "No energy is known for this time.";

/// `answer` is that to `query`. The charts take a few more questions of the same scope.
pub fn page(answer: &Answer, query: &Report, global: &Global) -> anyhow::Result<String> {
    let scope = Report { spread: None, depth: None, top: Some(BARS), ..query.clone() };
    let by = |by| global.ask(&Report { by: vec![by], ..scope.clone() });
    let months = by(By::Month)?;
    let is_short = stacks_over_time(energy_by_period(&months), &months).len() <= FEW_MONTHS;
    let over_time = if is_short { by(By::Day)? } else { months };
    let bars = |answer: &Answer| {
        let stacks: Vec<_> = answer.totals.rows.iter().map(|row| by_source(grids::key(row), row.sources)).collect();
        charts::bars(&SOURCES, &stacks, NO_ENERGY)
    };
    let departments = Report { by: vec![By::Account], depth: Some(1), top: Some(DEPARTMENTS), ..query.clone() };
    let departments = answer.setting.has_account_tree.then(|| global.ask(&departments)).transpose()?;
    let waste_by = |by| {
        let answer = global.ask(&Report { by: vec![by], top: Some(WASTERS), ..scope.clone() })?;
        anyhow::Ok(waste_chart(answer.totals.rows))
    };
    let (levers, largest) = levers(&scope, global)?;
    // The period before may have prices in two currencies, or no books to spread.
    let before = headline::period_before(query).and_then(|before| global.ask(&before).ok());

    let total = &answer.totals.total;
    let boundaries: Vec<_> =
        total.boundaries.iter().map(|part| by_source(part.boundary.clone(), part.sources)).collect();
    let notes = items(&notes(answer));
    let sources = charts::bars(&SOURCES, &boundaries, NO_ENERGY)
        + &grids::boundaries(total).map(|grid| table(&grid, "")).unwrap_or_default();
    let summed = |grid: Option<Grid>| grid.map(|grid| table(&grid, "summed"));
    let sections = [
        ("summary", "wide", "Summary", Some(headline::figures(answer, before.as_ref()))),
        ("over-time", "wide", "Energy over time", Some(time_chart(&over_time))),
        ("carbon", "wide", "Carbon over time", carbon_chart(&over_time)),
        ("achieved", "wide", "Savings achieved", levers.as_ref().map(achieved)),
        ("on-offer", "wide", "Savings on offer", levers.as_ref().map(on_offer)),
        ("savings", "wide", "The largest possible savings", Some(savings_chart(&largest))),
        ("departments", "wide", "By department", departments.map(|it| bars(&it) + &table(&grids::rows(&it), "summed"))),
        ("by-account", "", "By account", Some(bars(&by(By::Account)?))),
        ("balance", "", "The nodes' meters", balance(answer)),
        ("facility", "", "The nodes within the facility", summed(grids::facility(answer))),
        ("embodied", "", "The carbon of making the nodes", summed(grids::embodied(answer))),
        ("by-source", "", "What was measured, and how", Some(sources)),
        ("waste", "", "Waste by kind", summed(grids::waste(total))),
        ("waste-by-account", "", "Waste by account", Some(waste_by(By::Account)?)),
        ("waste-by-user", "", "Waste by user", Some(waste_by(By::User)?)),
        ("waste-by-job", "", "The jobs that wasted most", Some(wasteful_jobs(query, global)?)),
        ("rows", "wide long", "Totals", summed(Some(grids::rows(answer)))),
        ("methods", "wide", "Methods", Some(headline::methods(answer))),
        ("notes", "wide long", "Notes", Some(format!("<ul>\n{notes}<li>{ONCE}</li></ul>"))),
    ];
    let sections = sections.map(|(id, class, heading, body)| {
        body.map(|body| format!("<section id=\"{id}\" class=\"{class}\">\n<h2>{heading}</h2>\n{body}\n</section>\n"))
    });
    let title = markup(&text::title(answer));
    Ok(format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{}</style>\n<h1>{title}</h1>\n<main>\n{}</main>\n</html>\n",
        include_str!("style.css"),
        sections.into_iter().flatten().collect::<String>()
    ))
}

fn by_source(name: String, sources: Sources) -> Stack {
    Stack { name, amounts: vec![sources.metered_j, sources.inferred_j, sources.assigned_j] }
}

fn time_chart(answer: &Answer) -> String {
    let series: Vec<_> = SOURCES.iter().chain(&ACCOUNTS[1..]).copied().collect();
    charts::columns(&series, &stacks_over_time(energy_by_period(answer), answer), ENERGY, NO_ENERGY)
}

fn energy_by_period(answer: &Answer) -> BTreeMap<String, [f64; 6]> {
    let mut periods = BTreeMap::<String, [f64; 6]>::new();
    for row in &answer.totals.rows {
        periods.entry(row.key.clone()).or_default()[..3]
            .copy_from_slice(&by_source(String::new(), row.sources).amounts);
    }
    for books in &answer.totals.cluster_periods {
        let rest = [books.unsettled_j, books.idle_j, books.system_j];
        periods.entry(books.period.clone().unwrap_or_default()).or_default()[3..].copy_from_slice(&rest);
    }
    periods
}

/// The known part, where a factor is missing.
fn carbon_chart(answer: &Answer) -> Option<String> {
    let mut periods = BTreeMap::<String, [f64; 4]>::new();
    let grams = |amount: Amount| amount.co2e_known_g.unwrap_or(0.0);
    for row in &answer.totals.rows {
        periods.entry(row.key.clone()).or_default()[0] = grams(row.amount);
    }
    for books in &answer.totals.cluster_periods {
        let rest = [books.unsettled, books.idle, books.system].map(grams);
        periods.entry(books.period.clone().unwrap_or_default()).or_default()[1..].copy_from_slice(&rest);
    }
    let lacks_some = answer.setting.gaps.iter().any(|gap| gap.kind == Kind::Carbon);
    let note = if lacks_some { "<p class=\"empty\">Times with no carbon factor are left out.</p>" } else { "" };
    let has_any = periods.values().flatten().any(|&grams| grams > 0.0);
    has_any.then(|| charts::columns(&ACCOUNTS, &stacks_over_time(periods, answer), CARBON, NO_ENERGY) + note)
}

fn stacks_over_time<const SERIES: usize>(mut periods: BTreeMap<String, [f64; SERIES]>, answer: &Answer) -> Vec<Stack> {
    // A period in which nothing ran keeps its place on the axis.
    let (first_day, step, format) =
        if answer.by == [By::Day] { ("", 1.day(), "%F") } else { ("-01", 1.month(), "%Y-%m") };
    let dates: Vec<Date> = periods.keys().filter_map(|name| format!("{name}{first_day}").parse().ok()).collect();
    for date in
        dates.first().into_iter().flat_map(|first| first.series(step)).take_while(|date| Some(date) < dates.last())
    {
        periods.entry(date.strftime(format).to_string()).or_insert([0.0; SERIES]);
    }
    periods.into_iter().map(|(name, amounts)| Stack { name, amounts: amounts.into() }).collect()
}

fn balance(answer: &Answer) -> Option<String> {
    let (books, grid) = answer.totals.cluster.as_ref().zip(grids::books(answer))?;
    let stack =
        Stack { name: "meters".into(), amounts: vec![books.jobs_j, books.unsettled_j, books.idle_j, books.system_j] };
    Some(charts::bars(&ACCOUNTS, &[stack], NO_ENERGY) + &table(&grid, "summed"))
}

fn waste_chart(mut rows: Vec<Row>) -> String {
    rows.sort_by(|one, other| other.waste().total().total_cmp(&one.waste().total()));
    waste_bars(rows.iter().map(|row| (grids::key(row), row.waste())))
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
    let stacks: Vec<_> = wasters.map(|(name, waste)| Stack { name, amounts: waste.kinds().into() }).collect();
    charts::bars(&series, &stacks, NO_WASTE)
}

/// A service of the first release knows only the largest savings on offer.
fn levers(scope: &Report, global: &Global) -> anyhow::Result<(Option<LeverTotals>, Vec<Saving>)> {
    match global.ask(&Levers { scope: scope.clone(), with_estimates: true }) {
        Err(error) if error.downcast_ref().is_some_and(WireError::is_unknown_request) => {
            Ok((None, global.ask(&Savings { since: scope.since, until: scope.until, filter: scope.filter.clone() })?))
        }
        answer => answer.map(|answer| (Some(answer.clone()), answer.largest)),
    }
}

fn items(notes: &[String]) -> String {
    notes.iter().map(|note| format!("<li>{}</li>\n", markup(note))).collect()
}

fn explained(lead: &str, tables: &str, notes: &[String]) -> String {
    format!("<p class=\"lead\">{}</p>\n{tables}<ul class=\"terms\">\n{}</ul>", markup(lead), items(notes))
}

fn on_offer(answer: &LeverTotals) -> String {
    let levers = table(&savings::offers(answer), "summed");
    explained(&savings::offer_in_words(answer), &levers, &savings::offer_notes(answer))
}

fn achieved(answer: &LeverTotals) -> String {
    let grids = [(savings::achieved(answer), "summed"), (savings::apps(answer), "")];
    let tables: String = grids.iter().filter_map(|(grid, class)| Some(table(grid.as_ref()?, class))).collect();
    explained(&savings::achieved_in_words(answer), &tables, &savings::achieved_notes(answer))
}

fn savings_chart(largest: &[Saving]) -> String {
    let stacks = largest.iter().take(BARS).map(|saving| {
        let better: String = saving.better.iter().chain(&saving.setting).map(|better| format!(" → {better}")).collect();
        Stack {
            name: savings::app_name(&saving.app, &saving.owner, &saving.partition) + &better,
            amounts: vec![saving.moving_j, saving.tuning_j, saving.overkill_j, saving.unused_j, saving.failed_j],
        }
    });
    let chart = charts::bars(
        &SAVINGS,
        &stacks.collect::<Vec<_>>(),
        "No waste, and no evidence of a better partition or setting.",
    );
    let guessed = largest.iter().take(BARS).filter(|saving| saving.is_estimate);
    let guessed = guessed.map(|saving| savings::app_name(&saving.app, &saving.owner, &saving.partition));
    let note = |names: String| format!("<p class=\"empty\">{ESTIMATE}: {}.</p>", markup(&names));
    chart + &guessed.reduce(|all, next| format!("{all}; {next}")).map(note).unwrap_or_default()
}

/// A wide table goes on below, under the same names, so that no column is out of sight.
fn table(grid: &Grid, class: &str) -> String {
    let (figures, names): (Vec<_>, Vec<_>) =
        (0..grid.headings.len()).partition(|&at| grid.headings[at].starts_with('>'));
    let in_each = figures.len().div_ceil(figures.len().div_ceil(FIGURES_IN_A_TABLE).max(1)).max(1);
    let part = |figures: &[usize]| {
        let line = |tag: &str, cells: &[String]| {
            let cell = |&at: &usize| {
                let align = if grid.headings[at].starts_with('>') { " class=\"number\"" } else { "" };
                let text = if tag == "th" { cells[at].trim_start_matches('>') } else { &cells[at] };
                format!("<{tag}{align}>{}</{tag}>", markup(text))
            };
            format!("<tr>{}</tr>\n", names.iter().chain(figures).map(cell).collect::<String>())
        };
        let body: String = grid.rows.iter().map(|row| line("td", row)).collect();
        format!("<table class=\"{class}\">\n<thead>{}</thead>\n{body}</table>\n", line("th", &grid.headings))
    };
    figures.chunks(in_each).map(part).collect()
}
