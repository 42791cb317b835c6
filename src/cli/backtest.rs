//! `sratio backtest`.

use std::fmt::Write;

use super::Global;
use super::options::PreferenceOptions;
use super::output::table;
use crate::domain::advice::backtest::{Outcome, Totals};
use crate::domain::energy::JOULES_PER_WATT_HOUR;
use crate::domain::text::significant;
use crate::query::advice::Backtest;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    preferences: PreferenceOptions,
}

impl Args {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        global.report(&global.ask(&Backtest { preferences: self.preferences.into() })?, readable)
    }
}

fn readable(outcome: &Outcome) -> String {
    let Outcome { objective, jobs, moved, moved_for_worse, unverified, unproven, ran, .. } = outcome;
    if *jobs == 0 {
        return "Nothing to replay: no completed job has an app and a known energy.".into();
    }
    let row = |(name, totals, range): (&str, &Totals, Option<[Totals; 2]>)| {
        let change = |of: fn(&Totals) -> f64, totals: &Totals| format!("{:+.1}%", (of(totals) / of(ran) - 1.0) * 100.0);
        let figures = |of: fn(&Totals) -> f64, unit: f64| {
            let middle = if std::ptr::eq(totals, ran) { String::new() } else { change(of, totals) };
            let range = range.map(|ends| ends.map(|end| change(of, &end)).join(" to "));
            [significant(of(totals) / unit), middle, range.unwrap_or_default()]
        };
        let energy = figures(|totals| totals.joules, JOULES_PER_WATT_HOUR * 1000.0);
        [name.to_owned()].into_iter().chain(energy).chain(figures(|totals| totals.seconds, 3600.0))
    };
    let rows = [
        ("as they ran", ran, None),
        ("as advised", &outcome.advised, outcome.advised_range),
        ("best in hindsight", &outcome.best, outcome.best_range),
    ];
    let mut text = format!("{jobs} jobs replayed with objective {objective}, each advised from earlier jobs only.\n\n");
    text +=
        &table(&["JOBS", ">ENERGY (kWh)", ">CHANGE", "90% RANGE", ">TIME (h)", ">CHANGE", "90% RANGE"], rows.map(row));
    let _ = write!(
        text,
        "\n\nAdvised to move: {moved}. For the worse: {moved_for_worse}.\n\
         Counted as staying: {unverified} to where the app never ran, and {unproven} whose difference may be chance."
    );
    if let Some(held) = outcome.range_held {
        let _ = write!(
            text,
            "\nThe 90% range contained the energy of {:.0}% of {} predicted jobs.",
            held * 100.0,
            outcome.predicted
        );
    }
    let boundaries: Vec<_> = outcome.boundaries.iter().map(|boundary| boundary.as_str()).collect();
    text + "\nBoundaries in these totals: " + &boundaries.join(", ") + "."
}
