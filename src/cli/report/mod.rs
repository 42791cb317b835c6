//! `sratio report`.

mod charts;
mod csv;
mod html;
mod text;

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use jiff::tz::TimeZone;

use super::factor::date;
use super::options::FilterOptions;
use super::{Global, output};
use crate::domain::factors::Kind;
use crate::domain::report::{By, Spread};
use crate::query::report;
use crate::table::date::Written;

#[derive(Debug, Args)]
pub struct Report {
    /// One row for each of these. Month or day can be added to another, as in account,month
    #[arg(long, value_delimiter = ',', default_value = "account", ignore_case = true)]
    by: Vec<By>,
    /// From the start of this date, or from this time: 2025, 2025-03, 2025-03-01, 2025-03-01T12:00
    #[arg(long, short = 'S', value_name = "DATE", value_parser = date)]
    since: Option<Written>,
    /// Until this date begins, as in sacct: March is --since 2025-03 --until 2025-04
    #[arg(long, short = 'E', value_name = "DATE", value_parser = date)]
    until: Option<Written>,
    /// The zone of dates, days and months, such as Europe/Oslo [default: this machine's]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
    #[command(flatten)]
    filter: FilterOptions,
    /// Only the N largest, and one row for the rest [default and most: 20000]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Charge the rows with the cluster's idle and system energy too
    #[arg(long, value_name = "BY", num_args = 0..=1, default_missing_value = "energy")]
    spread_idle: Option<Spread>,
    /// Use only the factors up to this number, to make an earlier report again
    #[arg(long, value_name = "NUMBER")]
    factors: Option<u32>,
    /// Grams of CO2e per kWh, in place of the stored factors
    #[arg(long, value_name = "GRAMS")]
    carbon: Option<f64>,
    /// The price of a kWh, in place of the stored factors
    #[arg(long, allow_negative_numbers = true)]
    price: Option<f64>,
    /// The PUE, in place of the stored factors
    #[arg(long)]
    pue: Option<f64>,
    /// Print CSV instead of a table
    #[arg(long, conflicts_with_all = ["json", "html"])]
    csv: bool,
    /// Write one self-contained page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Report {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        // The service must be able to find the zone by its name.
        let zone = self
            .time_zone
            .or(Some(TimeZone::system()))
            .filter(|zone| zone.iana_name().is_some())
            .unwrap_or(TimeZone::UTC);
        let [since, until] = [self.since, self.until].map(|written| Some(written?.instant(&zone)));
        let constants = Kind::ALL.into_iter().zip([self.carbon, self.price, self.pue]);
        let query = report::Report {
            by: self.by,
            since,
            until,
            time_zone: zone.iana_name().map(String::from),
            filter: self.filter.into(),
            spread: self.spread_idle,
            top: self.top,
            last_factor: self.factors,
            constants: constants.filter_map(|(kind, value)| Some((kind, value?))).collect(),
        };
        let answer = output::spinner("Adding up", || global.ask(&query))?;
        if let Some(path) = &self.html {
            let page = output::spinner("Drawing", || html::page(&answer, &query, global))?;
            std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
        }
        if self.csv { output::print(&csv::rows(&answer)?) } else { global.report(&answer, text::report) }
    }
}
