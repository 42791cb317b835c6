//! `sratio report`.

mod charts;
mod csv;
mod grids;
mod headline;
mod html;
mod notes;
pub(super) mod savings;
mod scale;
mod text;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;

use super::options::{FilterOptions, PeriodOptions};
use super::{Global, output};
use crate::domain::factors::Kind;
use crate::domain::report::{By, Spread};
use crate::query::report;

#[derive(Debug, Args)]
pub struct Report {
    /// One row for each of these, or for each pair, as in account,month or account,user
    #[arg(long, value_delimiter = ',', default_value = "account", ignore_case = true)]
    by: Vec<By>,
    #[command(flatten)]
    period: PeriodOptions,
    #[command(flatten)]
    filter: FilterOptions,
    /// Sum accounts at this level of Slurm's tree, where 1 is just below root
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Only the N largest, and one row for the rest [default and most: 20000]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Also divide the cluster's idle and system energy between the rows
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
    /// The name for the title [default: the service's ClusterName]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
}

impl Report {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let (zone, [since, until]) = (self.period.zone(), self.period.bounds());
        let constants = Kind::ALL.into_iter().zip([self.carbon, self.price, self.pue]);
        let query = report::Report {
            by: self.by,
            since,
            until,
            time_zone: zone.iana_name().map(String::from),
            filter: self.filter.into(),
            spread: self.spread_idle,
            top: self.top,
            depth: self.depth,
            last_factor: self.factors,
            constants: constants.filter_map(|(kind, value)| Some((kind, value?))).collect(),
        };
        let mut answer = output::spinner("Adding up", || global.ask(&query))?;
        // The first release would pass over a project, and take a list for one name.
        let is_of_first_release = answer.totals.total.amount.joules.is_some() && answer.totals.total.wasted_j.is_none();
        let has_list = query.filter.given().any(|(_, names)| names.contains(','));
        ensure!(
            answer.filter == query.filter && answer.setting.depth == query.depth && !(is_of_first_release && has_list),
            "the service is older than this sratio, and knows no lists, --project, --under or --depth"
        );
        answer.setting.cluster_name = self.cluster_name.or(answer.setting.cluster_name);
        output::warn(&answer.setting.warnings);
        if let Some(path) = &self.html {
            let page = output::spinner("Drawing", || html::page(&answer, &query, global))?;
            std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
        }
        if self.csv { output::print(&csv::rows(&answer)?) } else { global.report(&answer, text::report) }
    }
}
