//! A report's tables, which the terminal and the page both show.

use super::scale::Scale;
use crate::domain::report::{Amount, Books, By, Embodied, Row, units};
use crate::domain::text::significant;
use crate::domain::waste::Waste;
use crate::query::report::Answer;

/// A heading that starts with `>` aligns its column right. The last row is a sum.
pub struct Grid {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

type Cell<'a> = &'a dyn Fn(&Row) -> String;

fn named(name: &str) -> String {
    if name.is_empty() { "(none)".into() } else { name.into() }
}

pub fn key(row: &Row) -> String {
    named(&row.key)
}

fn scales(total: &Amount) -> [Scale; 3] {
    let (grams, money) = (total.co2e_g.or(total.co2e_known_g), total.cost.or(total.cost_known));
    [Scale::for_joules(total.joules), Scale::for_grams(grams), Scale::for_money(money)]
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
    let keys: Vec<_> = by.iter().filter(|by| by.step().is_none()).collect();
    let heading = |by: Option<&By>| by.map_or("Key".into(), |by| format!("{by:?}"));
    let (is_spread, has_pue) =
        (answer.spread_by.is_some(), totals.rows.iter().any(|row| row.amount.facility_kwh > Some(0.0)));
    let [energy, grams, money] = scales(&totals.total.amount);
    let embodied = Scale::for_grams(totals.total.embodied_g);
    let in_unit = |name: &str, scale: Scale| format!(">{name} {}", scale.unit);
    let charged = |row: &Row| row.charged.unwrap_or(row.amount);
    let columns: [(bool, String, Cell<'_>); 19] = [
        (true, heading(by.first()), &key),
        (keys.len() > 1, heading(by.get(1)), &|row| row.subkey.as_deref().map(named).unwrap_or_default()),
        (!keys.is_empty() && by.len() > keys.len(), heading(by.last()), &|row| row.period.clone().unwrap_or_default()),
        (true, ">Jobs".into(), &|row| row.jobs.to_string()),
        (totals.total.unknown > 0, ">Unknown".into(), &|row| row.unknown.to_string()),
        (true, format!(">{}", energy.unit), &|row| energy.of(row.amount.joules)),
        (has_pue, ">With PUE".into(), &|row| energy.of_kwh(row.amount.facility_kwh)),
        (true, format!(">{}", grams.unit), &|row| grams.of_known(row.amount.co2e_g, row.amount.co2e_known_g)),
        (true, cost_heading(answer, "Cost"), &|row| money.of_known(row.amount.cost, row.amount.cost_known)),
        (totals.total.embodied_g.is_some(), in_unit("Embodied", embodied), &|row| embodied.of(row.embodied_g)),
        (true, in_unit("Wasted", energy), &|row| energy.of(row.wasted_j)),
        (true, ">Metered".into(), &|row| percent(row, row.sources.metered_j)),
        (true, ">Inferred".into(), &|row| percent(row, row.sources.inferred_j)),
        (true, ">Assigned".into(), &|row| percent(row, row.sources.assigned_j)),
        (by.contains(&By::App), ">Median CR".into(), &median_cr),
        (is_spread, in_unit("Spread", energy), &|row| energy.of(row.spread.map_or(Some(0.0), |spread| spread.joules))),
        (is_spread, in_unit("Charged", energy), &|row| energy.of(charged(row).joules)),
        (is_spread, in_unit("Charged", grams), &|row| grams.of_known(charged(row).co2e_g, charged(row).co2e_known_g)),
        (is_spread, cost_heading(answer, "Charged cost"), &|row| {
            money.of_known(charged(row).cost, charged(row).cost_known)
        }),
    ];
    let (headings, cells): (_, Vec<Cell<'_>>) =
        columns.into_iter().filter(|column| column.0).map(|(_, name, cell)| (name, cell)).unzip();
    let rows = totals.rows.iter().chain([&totals.total]).map(|row| cells.iter().map(|cell| cell(row)).collect());
    Grid { headings, rows: rows.collect() }
}

pub fn waste(total: &Row) -> Option<Grid> {
    let wasted = total.wasted_j.filter(|&joules| joules > 0.0)?;
    let energy = Scale::for_joules(total.amount.joules);
    let kinds = Waste::NAMES.iter().map(|(_, words)| *words).zip(total.waste().kinds()).chain([("total", wasted)]);
    let rows = kinds.map(|(kind, joules)| vec![kind.into(), energy.of(Some(joules)), percent(total, joules)]);
    Some(Grid { headings: vec!["Waste".into(), format!(">{}", energy.unit), ">Of all".into()], rows: rows.collect() })
}

pub fn boundaries(total: &Row) -> Option<Grid> {
    let energy = Scale::for_joules(total.amount.joules);
    let rows = total.boundaries.iter().map(|part| {
        let joules = [part.sources.metered_j, part.sources.inferred_j, part.sources.assigned_j];
        [part.boundary.clone()].into_iter().chain(joules.map(|joules| energy.of(Some(joules)))).collect()
    });
    let headings = ["Metered", "Inferred", "Assigned"].map(|source| format!(">{source} {}", energy.unit));
    let headings = ["Boundary".into()].into_iter().chain(headings).collect();
    (!total.boundaries.is_empty()).then(|| Grid { headings, rows: rows.collect() })
}

pub fn books(answer: &Answer) -> Option<Grid> {
    let Books { jobs_j, unsettled_j, meter, idle, system, .. } = answer.totals.cluster.as_ref()?;
    let [energy, grams, money] = scales(meter);
    let bare = |name: &str, joules| vec![name.into(), energy.of(Some(joules)), String::new(), String::new()];
    let priced = |name: &str, it: &Amount| {
        vec![
            name.into(),
            energy.of(it.joules),
            grams.of_known(it.co2e_g, it.co2e_known_g),
            money.of_known(it.cost, it.cost_known),
        ]
    };
    let rows = vec![
        bare("  finished jobs", *jobs_j),
        bare("+ jobs not yet scored", *unsettled_j),
        priced("+ idle", idle),
        priced("+ system", system),
        priced("= meters", meter),
    ];
    let headings =
        vec!["Cluster".into(), format!(">{}", energy.unit), format!(">{}", grams.unit), cost_heading(answer, "Cost")];
    Some(Grid { headings, rows })
}

/// Jobs, idle and system within the nodes, and the nodes within the facility.
pub fn facility(answer: &Answer) -> Option<Grid> {
    let (facility, books) = (answer.setting.facility?, answer.totals.cluster.as_ref());
    let energy = Scale::for_joules(facility.meter_j.or(Some(facility.nodes_j)));
    let rest = if books.is_some() { "+ the rest of the facility" } else { "+ idle nodes and the rest of the facility" };
    let parts = [
        ("  finished jobs", Some(answer.totals.total.amount.joules)),
        ("+ jobs not yet scored", books.map(|books| Some(books.unsettled_j))),
        ("+ idle", books.map(|books| Some(books.idle_j))),
        ("+ system", books.map(|books| Some(books.system_j))),
        ("= nodes", books.map(|_| Some(facility.nodes_j))),
        (rest, Some(facility.remainder_j)),
        ("= the facility's meter", Some(facility.meter_j)),
    ];
    let rows = parts.into_iter().filter_map(|(name, joules)| {
        let part =
            joules?.zip(facility.meter_j.filter(|&all| all > 0.0)).map(|(joules, all)| units::percent(joules / all));
        Some(vec![name.into(), energy.of(joules?), part.unwrap_or("-".into())])
    });
    Some(Grid {
        headings: vec!["Facility".into(), format!(">{}", energy.unit), ">Of all".into()],
        rows: rows.collect(),
    })
}

pub fn embodied(answer: &Answer) -> Option<Grid> {
    let Embodied { nodes, total_g, jobs_g, unused_g, .. } = answer.setting.embodied?;
    let grams = Scale::for_grams(Some(total_g));
    let parts = [
        ("  reserved by jobs".into(), Some(jobs_g)),
        ("+ unused".into(), unused_g),
        (format!("= {nodes} node(s)"), Some(total_g)),
    ];
    let rows = parts.into_iter().map(|(name, amount)| vec![name, grams.of(amount)]).collect();
    Some(Grid { headings: vec!["Embodied carbon".into(), format!(">{}", grams.unit)], rows })
}
