//! A report in words and plain tables. The HTML page shows the same ones.

use crate::cli::output;
use crate::domain::factors::JOULES_PER_KWH;
use crate::domain::report::{Amount, Books, By, Row};
use crate::domain::text::{figure, printable, significant};
use crate::query::report::Answer;

/// A heading that starts with `>` aligns its column right.
pub struct Grid {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

type Cell = fn(&Row) -> String;

pub fn report(answer: &Answer) -> String {
    let plain = |grid: Grid| output::table(&grid.headings.iter().map(String::as_str).collect::<Vec<_>>(), grid.rows);
    let mut parts = vec![printable(&title(answer))];
    parts
        .extend([Some(rows(answer)), boundaries(&answer.totals.total), books(answer)].into_iter().flatten().map(plain));
    parts.push(notes(answer).iter().map(|note| printable(note)).collect::<Vec<_>>().join("\n"));
    parts.join("\n\n")
}

pub fn title(answer: &Answer) -> String {
    let by: Vec<_> = answer.by.iter().map(By::to_string).collect();
    let mut title = format!("Energy by {}", by.join(" and "));
    title.extend(answer.filter.given().map(|(column, value)| format!(", {column} {value}")));
    title.extend(answer.since.iter().map(|since| format!(", since {since}")));
    title.extend(answer.until.iter().map(|until| format!(", until {until}")));
    title + &format!(" ({})", answer.time_zone)
}

pub fn key(row: &Row) -> String {
    if row.key.is_empty() { "(none)".into() } else { row.key.clone() }
}

pub fn kwh(joules: f64) -> String {
    figure(joules / JOULES_PER_KWH)
}

pub fn known(value: Option<f64>) -> String {
    value.map_or("unknown".into(), figure)
}

pub fn money(cost: Option<f64>) -> String {
    cost.filter(|cost| cost.abs() >= 1.0).map_or_else(|| known(cost), |cost| format!("{cost:.2}"))
}

fn percent(row: &Row, joules: f64) -> String {
    let share = row.amount.joules.filter(|&all| all > 0.0).map(|all| 100.0 * joules / all);
    match share {
        None => "-".into(),
        // Neither a little of something reads as none, nor nearly all as all.
        Some(share) if share > 0.0 && share < 0.5 => "<1%".into(),
        Some(share) if (99.5..99.999_999).contains(&share) => ">99%".into(),
        Some(share) => format!("{share:.0}%"),
    }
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
    let columns: [(bool, String, Cell); 17] = [
        (true, heading(0), key),
        (by.len() > 1, heading(1), |row| row.period.clone().unwrap_or_default()),
        (true, ">Jobs".into(), |row| row.jobs.to_string()),
        (true, ">Unknown".into(), |row| row.unknown.to_string()),
        (true, ">kWh".into(), |row| known(row.amount.kwh)),
        (has_pue, ">With PUE".into(), |row| known(row.amount.facility_kwh)),
        (true, ">gCO2e".into(), |row| known(row.amount.co2e_g)),
        (true, cost_heading(answer, "Cost"), |row| money(row.amount.cost)),
        (true, ">Failed kWh".into(), |row| kwh(row.failed_j)),
        (true, ">Overkill kWh".into(), |row| kwh(row.overkill_j)),
        (true, ">Metered".into(), |row| percent(row, row.sources.metered_j)),
        (true, ">Inferred".into(), |row| percent(row, row.sources.inferred_j)),
        (true, ">Assigned".into(), |row| percent(row, row.sources.assigned_j)),
        (by.contains(&By::App), ">Median CR".into(), median_cr),
        (is_spread, ">Spread kWh".into(), |row| known(row.spread.and_then(|spread| spread.kwh))),
        (is_spread, ">Charged kWh".into(), |row| known(row.charged.and_then(|charged| charged.kwh))),
        (is_spread, cost_heading(answer, "Charged"), |row| money(row.charged.and_then(|charged| charged.cost))),
    ];
    let (headings, cells): (_, Vec<Cell>) =
        columns.into_iter().filter(|column| column.0).map(|(_, name, cell)| (name, cell)).unzip();
    let rows = totals.rows.iter().chain([&totals.total]).map(|row| cells.iter().map(|cell| cell(row)).collect());
    Grid { headings, rows: rows.collect() }
}

pub fn boundaries(total: &Row) -> Option<Grid> {
    let rows = total.boundaries.iter().map(|part| {
        let sources = part.sources;
        vec![part.boundary.clone(), kwh(sources.metered_j), kwh(sources.inferred_j), kwh(sources.assigned_j)]
    });
    let headings = ["Boundary", ">Metered kWh", ">Inferred kWh", ">Assigned kWh"].map(String::from).into();
    (!total.boundaries.is_empty()).then(|| Grid { headings, rows: rows.collect() })
}

pub fn books(answer: &Answer) -> Option<Grid> {
    let Books { jobs_j, unsettled_j, meter, idle, system, .. } = answer.totals.cluster.as_ref()?;
    let bare = |name: &str, joules| vec![name.into(), kwh(joules), String::new(), String::new()];
    let priced =
        |name: &str, amount: &Amount| vec![name.into(), known(amount.kwh), known(amount.co2e_g), money(amount.cost)];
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
    let energies = [
        (
            total.maybe_shared_j,
            "are Slurm's whole-node figures for jobs that may have shared a node, so they may be too high",
        ),
        (
            outside_j,
            "of the jobs are on no node's books, and so not in the meters: imported, from Slurm's accounting, or estimated",
        ),
        (estimated_j, "of the meters were inferred or assigned, not read"),
        (total.no_carbon_j, "have no carbon factor: give --carbon, or see `sratio factor add`"),
        (total.no_price_j, "have no price: give --price, or see `sratio factor add`"),
        (total.no_pue_j, "have no PUE, so their carbon and cost are those of the nodes alone"),
    ];
    let counts = [(total.unknown, "have unknown energy"), (total.partial, "lack the energy of a node or an attempt")];
    let mut notes: Vec<String> = Vec::new();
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
            .map(|(joules, what)| format!("{} kWh {what}.", kwh(*joules))),
    );
    notes.extend((total.boundaries.len() > 1).then(|| "The total adds figures of unlike boundaries.".into()));
    notes.extend(totals.rows.iter().any(|row| row.cr.len() > 1).then(|| {
        "CR compares only one owner's runs in one unit and boundary: --json lists each such set, and --user picks an owner.".into()
    }));
    notes.extend(answer.spread_by.map(|by| format!("Idle and system are spread by {by}.")));
    notes.extend(totals.factors.iter().map(|factor| format!("Uses {factor}.")));
    let again =
        format!("Make this report again with --factors {} --time-zone {}.", answer.last_factor, answer.time_zone);
    notes.extend((answer.last_factor > 0).then_some(again));
    notes
}
