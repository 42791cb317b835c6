//! A report as CSV. It has no total, so that each column can be summed; an unknown value is an empty cell.

use crate::cli::output::inert;
use crate::domain::report::{Amount, Books, Row};
use crate::query::report::Answer;

type Number = fn(&Row) -> Option<f64>;

const NUMBERS: [(&str, Number); 22] = [
    ("jobs", |row| Some(row.jobs as f64)),
    ("joules", |row| row.amount.joules),
    ("metered_j", |row| Some(row.sources.metered_j)),
    ("kwh", |row| row.amount.kwh),
    ("co2e_g", |row| row.amount.co2e_g),
    ("cost", |row| row.amount.cost),
    ("facility_kwh", |row| row.amount.facility_kwh),
    ("inferred_j", |row| Some(row.sources.inferred_j)),
    ("assigned_j", |row| Some(row.sources.assigned_j)),
    ("failed_j", |row| Some(row.failed_j)),
    ("overkill_j", |row| Some(row.overkill_j)),
    ("maybe_shared_j", |row| Some(row.maybe_shared_j)),
    ("no_carbon_j", |row| Some(row.no_carbon_j)),
    ("no_price_j", |row| Some(row.no_price_j)),
    ("no_pue_j", |row| Some(row.no_pue_j)),
    ("unknown", |row| Some(row.unknown as f64)),
    ("partial", |row| Some(row.partial as f64)),
    ("median_cr", |row| row.cr.first().filter(|_| row.cr.len() == 1).map(|only| only.median)),
    ("spread_j", |row| row.spread?.joules),
    ("charged_j", |row| row.charged?.joules),
    ("charged_co2e_g", |row| row.charged?.co2e_g),
    ("charged_cost", |row| row.charged?.cost),
];
/// These follow the texts, since the columns before them keep their places.
const LATER_NUMBERS: [(&str, Number); 6] = [
    ("idle_cores_j", |row| Some(row.idle_cores_j)),
    ("idle_gpus_j", |row| Some(row.idle_gpus_j)),
    ("wasted_j", |row| row.wasted_j),
    ("co2e_known_g", |row| row.amount.co2e_known_g),
    ("cost_known", |row| row.amount.cost_known),
    ("embodied_g", |row| row.embodied_g),
];
/// What a row of the cluster's books has.
const OF_BOOKS: [&str; 7] = ["co2e_known_g", "cost_known", "joules", "kwh", "co2e_g", "cost", "facility_kwh"];

pub fn rows(answer: &Answer) -> anyhow::Result<String> {
    let totals = &answer.totals;
    let mut csv = csv::Writer::from_writer(Vec::new());
    let [names, later] = [&NUMBERS[..], &LATER_NUMBERS].map(|columns| columns.iter().map(|(name, _)| *name));
    csv.write_record(
        ["key"].into_iter().chain(names).chain(["currency", "box", "period", "kind"]).chain(later).chain(["subkey"]),
    )?;
    let mut write = |row: &Row, kind: &str| {
        let number = |(name, cell): &(&str, Number)| {
            let number = cell(row).filter(|_| kind == "jobs" || OF_BOOKS.contains(name));
            number.map(|number| number.to_string()).unwrap_or_default()
        };
        let [numbers, later] = [&NUMBERS[..], &LATER_NUMBERS].map(|columns| columns.iter().map(number));
        let boundaries = row.boundaries.iter().map(|part| part.boundary.as_str()).collect::<Vec<_>>().join(" ");
        let texts = [totals.currency.as_deref(), Some(&boundaries), row.period.as_deref(), Some(kind)];
        let texts = texts.map(|text| inert(text.unwrap_or_default()));
        let subkey = inert(row.subkey.as_deref().unwrap_or_default());
        csv.write_record([inert(&row.key)].into_iter().chain(numbers).chain(texts).chain(later).chain([subkey]))
    };
    totals.rows.iter().try_for_each(|row| write(row, "jobs"))?;
    let periods = if totals.cluster_periods.is_empty() { totals.cluster.as_slice() } else { &totals.cluster_periods };
    for Books { period, unsettled_j, idle, system, .. } in periods {
        for (kind, amount) in [("unsettled", Amount::unpriced(*unsettled_j)), ("idle", *idle), ("system", *system)] {
            write(&Row { key: format!("({kind})"), period: period.clone(), amount, ..Row::default() }, kind)?;
        }
    }
    Ok(String::from_utf8(csv.into_inner()?)?)
}
