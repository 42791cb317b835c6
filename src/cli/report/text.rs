//! A report in words and plain tables. The HTML page shows the same ones.

use std::collections::BTreeSet;

use crate::cli::output;
use crate::domain::energy::Boundary;
use crate::domain::factors::JOULES_PER_KWH;
use crate::domain::report::{Amount, Books, By, Row, units};
use crate::domain::text::{printable, significant};
use crate::domain::waste::Waste;
use crate::query::report::Answer;
use crate::store::Filter;

/// A heading that starts with `>` aligns its column right.
pub struct Grid {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

type Cell<'a> = &'a dyn Fn(&Row) -> String;

pub fn report(answer: &Answer) -> String {
    let plain = |grid: Grid| output::table(&grid.headings.iter().map(String::as_str).collect::<Vec<_>>(), grid.rows);
    let mut parts = vec![printable(&title(answer))];
    let total = &answer.totals.total;
    parts.extend([Some(rows(answer)), waste(total), boundaries(total), books(answer)].into_iter().flatten().map(plain));
    parts.push(notes(answer).iter().map(|note| printable(note)).collect::<Vec<_>>().join("\n"));
    parts.join("\n\n")
}

pub fn title(answer: &Answer) -> String {
    let by: Vec<_> = answer.by.iter().map(By::to_string).collect();
    let mut title = format!("Energy by {}", by.join(" and "));
    title.extend(answer.filter.given().map(|(column, value)| format!(", {column} {value}")));
    for (word, time) in [("since", &answer.since), ("until", &answer.until)] {
        title.extend(time.iter().map(|time| format!(", {word} {}", time.split("T00:00:00").next().unwrap_or(time))));
    }
    title + &format!(" ({})", answer.time_zone)
}

pub fn key(row: &Row) -> String {
    if row.key.is_empty() { "(none)".into() } else { row.key.clone() }
}

pub fn money(cost: f64) -> String {
    Scale::for_money(Some(cost)).of(Some(cost))
}

/// The decimals of one column, so that its points line up.
#[derive(Clone, Copy)]
struct Scale(usize);

impl Scale {
    /// Shows four digits of `total`, and has at least `least` decimals.
    fn new(total: Option<f64>, least: usize) -> Self {
        let needed = total.filter(|total| total.is_normal()).map_or(0.0, |total| 3.0 - total.abs().log10().floor());
        Self((needed as usize).clamp(least, 9))
    }

    fn for_kwh(total: Option<f64>) -> Self {
        Self::new(total, 1)
    }

    fn for_grams(total: Option<f64>) -> Self {
        Self::new(total, 0)
    }

    fn for_money(total: Option<f64>) -> Self {
        Self::new(total.filter(|total| total.abs() < 1.0), 2)
    }

    /// A little never reads as nothing.
    fn of(self, value: Option<f64>) -> String {
        let (Self(decimals), Some(value)) = (self, value) else { return "unknown".into() };
        let last_digit = 0.1f64.powi(decimals as i32);
        match value > 0.0 && value <= last_digit / 2.0 {
            true => format!("<{last_digit:.decimals$}"),
            false => format!("{value:.decimals$}"),
        }
    }

    fn of_joules(self, joules: f64) -> String {
        self.of(Some(joules / JOULES_PER_KWH))
    }
}

fn scales(total: &Amount) -> [Scale; 3] {
    [Scale::for_kwh(total.kwh), Scale::for_grams(total.co2e_g), Scale::for_money(total.cost)]
}

fn percent(row: &Row, joules: f64) -> String {
    row.amount.joules.filter(|&all| all > 0.0).map_or("-".into(), |all| units::percent(joules / all))
}

/// CR compares within one owner's runs in one unit and boundary, so an app with several sets has no one figure.
fn median_cr(row: &Row) -> String {
    match row.cr.as_slice() {
        [] => "-".into(),
        [only] => significant(only.median),
        sets => format!("{} sets", sets.len()),
    }
}

fn cost_heading(answer: &Answer, name: &str) -> String {
    format!(">{name} {}", answer.totals.currency.as_deref().unwrap_or_default()).trim_end().into()
}

pub fn rows(answer: &Answer) -> Grid {
    let (totals, by) = (&answer.totals, &answer.by);
    let heading = |index: usize| by.get(index).map_or("Key".into(), |by| format!("{by:?}"));
    let (is_spread, has_pue) =
        (answer.spread_by.is_some(), totals.rows.iter().any(|row| row.amount.facility_kwh > Some(0.0)));
    let [kwh, grams, money] = scales(&totals.total.amount);
    let columns: [(bool, String, Cell<'_>); 16] = [
        (true, heading(0), &key),
        (by.len() > 1, heading(1), &|row| row.period.clone().unwrap_or_default()),
        (true, ">Jobs".into(), &|row| row.jobs.to_string()),
        (true, ">Unknown".into(), &|row| row.unknown.to_string()),
        (true, ">kWh".into(), &|row| kwh.of(row.amount.kwh)),
        (has_pue, ">With PUE".into(), &|row| kwh.of(row.amount.facility_kwh)),
        (true, ">gCO2e".into(), &|row| grams.of(row.amount.co2e_g)),
        (true, cost_heading(answer, "Cost"), &|row| money.of(row.amount.cost)),
        (true, ">Wasted kWh".into(), &|row| kwh.of(row.wasted_j.map(|joules| joules / JOULES_PER_KWH))),
        (true, ">Metered".into(), &|row| percent(row, row.sources.metered_j)),
        (true, ">Inferred".into(), &|row| percent(row, row.sources.inferred_j)),
        (true, ">Assigned".into(), &|row| percent(row, row.sources.assigned_j)),
        (by.contains(&By::App), ">Median CR".into(), &median_cr),
        (is_spread, ">Spread kWh".into(), &|row| kwh.of(row.spread.and_then(|spread| spread.kwh))),
        (is_spread, ">Charged kWh".into(), &|row| kwh.of(row.charged.and_then(|charged| charged.kwh))),
        (is_spread, cost_heading(answer, "Charged cost"), &|row| {
            money.of(row.charged.and_then(|charged| charged.cost))
        }),
    ];
    let (headings, cells): (_, Vec<Cell<'_>>) =
        columns.into_iter().filter(|column| column.0).map(|(_, name, cell)| (name, cell)).unzip();
    let rows = totals.rows.iter().chain([&totals.total]).map(|row| cells.iter().map(|cell| cell(row)).collect());
    Grid { headings, rows: rows.collect() }
}

pub fn waste(total: &Row) -> Option<Grid> {
    let wasted = total.wasted_j.filter(|&joules| joules > 0.0)?;
    let kwh = Scale::for_kwh(total.amount.kwh);
    let kinds = Waste::NAMES.iter().map(|(_, words)| *words).zip(total.waste().kinds()).chain([("total", wasted)]);
    let rows = kinds.map(|(kind, joules)| vec![kind.into(), kwh.of_joules(joules), percent(total, joules)]);
    Some(Grid { headings: ["Waste", ">kWh", ">Of all"].map(String::from).into(), rows: rows.collect() })
}

pub fn boundaries(total: &Row) -> Option<Grid> {
    let kwh = |joules| Scale::for_kwh(total.amount.kwh).of_joules(joules);
    let rows = total.boundaries.iter().map(|part| {
        let sources = part.sources;
        vec![part.boundary.clone(), kwh(sources.metered_j), kwh(sources.inferred_j), kwh(sources.assigned_j)]
    });
    let headings = ["Boundary", ">Metered kWh", ">Inferred kWh", ">Assigned kWh"].map(String::from).into();
    (!total.boundaries.is_empty()).then(|| Grid { headings, rows: rows.collect() })
}

pub fn books(answer: &Answer) -> Option<Grid> {
    let Books { jobs_j, unsettled_j, meter, idle, system, .. } = answer.totals.cluster.as_ref()?;
    let [kwh, grams, money] = scales(meter);
    let bare = |name: &str, joules| vec![name.into(), kwh.of_joules(joules), String::new(), String::new()];
    let priced = |name: &str, amount: &Amount| {
        vec![name.into(), kwh.of(amount.kwh), grams.of(amount.co2e_g), money.of(amount.cost)]
    };
    let rows = vec![
        bare("  finished jobs", *jobs_j),
        bare("+ jobs not yet scored", *unsettled_j),
        priced("+ idle", idle),
        priced("+ system", system),
        priced("= meters", meter),
    ];
    Some(Grid { headings: vec!["Cluster".into(), ">kWh".into(), ">gCO2e".into(), cost_heading(answer, "Cost")], rows })
}

/// What a reader must know before citing the figures.
pub fn notes(answer: &Answer) -> Vec<String> {
    let (totals, total) = (&answer.totals, &answer.totals.total);
    let cluster = totals.cluster.as_ref();
    let (outside_j, estimated_j) =
        cluster.map_or((0.0, 0.0), |books| (books.outside_j, books.sources.inferred_j + books.sources.assigned_j));
    let of_boundary = |name: &str| {
        let sources = total.boundaries.iter().find(|part| part.boundary == name).map(|part| part.sources);
        sources.map_or(0.0, |sources| sources.metered_j + sources.inferred_j + sources.assigned_j)
    };
    let periods = totals.cluster_periods.iter().chain(cluster.filter(|_| totals.cluster_periods.is_empty()));
    let charged: BTreeSet<_> = totals.rows.iter().filter(|row| row.spread.is_some()).map(|row| &row.period).collect();
    let uncharged = periods.filter(|books| answer.spread_by.is_some() && !charged.contains(&books.period));
    let with_model = total.boundaries.iter().filter(|part| part.boundary.ends_with(Boundary::WITH_MODEL));
    let energies = [
        (with_model.map(|part| part.sources.inferred_j).sum(), "are an estimate, for jobs whose GPUs had no meter"),
        (of_boundary("model"), "are a model's estimate, for jobs that no meter saw"),
        (of_boundary("unknown"), "have no stated boundary: their meter may cover the whole node, or only parts"),
        (
            total.maybe_shared_j,
            "are Slurm's whole-node figures for jobs that may have shared a node, so they may be too high",
        ),
        (
            outside_j,
            "of the jobs are on no node's books, and so not in the meters: imported, from Slurm's accounting, or estimated",
        ),
        (estimated_j, "of the meters were inferred or assigned, not read"),
        (
            uncharged.map(|books| books.idle_j + books.system_j).sum(),
            "of idle and system are from times with no job to charge",
        ),
        (total.no_carbon_j, "have no carbon factor: give --carbon, or see `sratio factor add`"),
        (total.no_price_j, "have no price: give --price, or see `sratio factor add`"),
        (total.no_pue_j, "have no PUE, so their carbon and cost are those of the nodes alone"),
    ];
    let counts = [(total.unknown, "have unknown energy"), (total.partial, "lack the energy of a node or an attempt")];
    let mut notes: Vec<String> = Vec::new();
    let is_of_workflows =
        answer.filter.workflow.is_some() || answer.by.iter().any(|by| matches!(by, By::Rule | By::Workflow));
    notes.extend((is_of_workflows && total.jobs == 0).then(|| {
        "Snakemake's jobs are known by their comments. Slurm keeps those with AccountingStoreFlags=job_comment, \
         and a dump needs the columns JobName and Comment."
            .into()
    }));
    notes.extend(answer.restricted.then(|| "Only the jobs that PrivateData lets you see are counted.".into()));
    notes.extend(
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} of {} jobs {what}.", total.jobs)),
    );
    notes.extend(
        energies
            .iter()
            .filter(|(joules, _)| *joules > 0.0)
            .map(|(joules, what)| format!("{} {what}.", units::energy(*joules))),
    );
    notes.extend((total.boundaries.len() > 1).then(|| "The total adds figures of unlike boundaries.".into()));
    notes.extend(totals.rows.iter().any(|row| row.cr.len() > 1).then(|| {
        "CR compares only one owner's runs in one unit and boundary: --json lists each such set, and --user picks an owner.".into()
    }));
    notes.extend(answer.spread_by.map(|by| format!("Idle and system are spread by {by}.")));
    notes.extend(totals.factors.iter().map(|factor| format!("Uses {factor}.")));
    let again = format!(
        "To make this report again later, add --factors {} --time-zone {}.",
        answer.last_factor, answer.time_zone
    );
    notes.extend((answer.last_factor > 0).then_some(again));
    // Whoever narrows a report to some jobs is likely to write about them.
    let methods = answer.methods.iter().filter(|_| answer.filter != Filter::default());
    notes.extend(methods.map(|methods| format!("Methods: {methods}")));
    notes
}
