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
    let Outcome { objective, jobs, moved, moved_for_worse, unverified, ran, .. } = outcome;
    if *jobs == 0 {
        return "Nothing to replay: no completed job has an app and a known energy.".into();
    }
    let row = |(name, totals): (&str, &Totals)| {
        let is_base = std::ptr::eq(totals, ran);
        let change = |value: f64, base: f64| {
            if is_base { String::new() } else { format!("{:+.1}%", (value / base - 1.0) * 100.0) }
        };
        [
            name.into(),
            significant(totals.joules / JOULES_PER_WATT_HOUR / 1000.0),
            change(totals.joules, ran.joules),
            significant(totals.seconds / 3600.0),
            change(totals.seconds, ran.seconds),
        ]
    };
    let rows = [("as they ran", ran), ("as advised", &outcome.advised), ("best in hindsight", &outcome.best)].map(row);
    let mut text =
        format!("{jobs} jobs replayed with objective {objective}, each knowing only those that had ended.\n\n");
    text += &table(&["JOBS", ">ENERGY (kWh)", ">CHANGE", ">TIME (h)", ">CHANGE"], rows);
    let _ = write!(
        text,
        "\n\nAdvised to move: {moved}. For the worse: {moved_for_worse}. \
         To where the app never ran, and so counted as staying: {unverified}."
    );
    if let Some(held) = outcome.range_held {
        let _ = write!(
            text,
            "\nThe 90% range held the energy of {:.0}% of {} predicted jobs.",
            held * 100.0,
            outcome.predicted
        );
    }
    let boundaries: Vec<_> = outcome.boundaries.iter().map(|boundary| boundary.as_str()).collect();
    text + "\nBoundaries in these totals: " + &boundaries.join(", ") + "."
}
