//! Groups of options that fill in one part of a query.

use clap::Args;
use jiff::tz::TimeZone;

use super::when::When;
use crate::domain::advice::{ExtraEnergy, Objective};
use crate::domain::tags::app_name;
use crate::domain::time::Timestamp;
use crate::query::advice::Preferences;
use crate::store::Filter;

#[derive(Debug, Args)]
pub struct PeriodOptions {
    /// From the start of this date, or from this time: 2025, 2025-03, 2025-03-01T12:00, today, 7d, now-7days
    #[arg(long, short = 'S', value_name = "DATE")]
    since: Option<When>,
    /// Until this date begins, as in sacct: March is --since 2025-03 --until 2025-04
    #[arg(long, short = 'E', value_name = "DATE")]
    until: Option<When>,
    /// The zone of dates, days and months, such as Europe/Oslo [default: this machine's]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
}

impl PeriodOptions {
    /// The service must be able to find it by its name.
    pub fn zone(&self) -> TimeZone {
        let zone = self.time_zone.clone().unwrap_or_else(TimeZone::system);
        if zone.iana_name().is_some() { zone } else { TimeZone::UTC }
    }

    pub fn bounds(&self) -> [Option<Timestamp>; 2] {
        [self.since, self.until].map(|when| Some(when?.instant(&self.zone())))
    }
}

#[derive(Debug, Args)]
pub struct FilterOptions {
    /// Only these users' jobs. Each filter takes a list, as in ann,bob
    #[arg(long, short = 'u', value_name = "USERS")]
    user: Vec<String>,
    /// Only these accounts' jobs
    #[arg(long, short = 'A', value_name = "ACCOUNTS")]
    account: Vec<String>,
    /// Only the jobs of these accounts and of all accounts below them
    #[arg(long, value_name = "ACCOUNTS")]
    under: Vec<String>,
    /// Only these partitions' jobs
    #[arg(long, short = 'p', value_name = "PARTITIONS")]
    partition: Vec<String>,
    /// Only these apps' jobs
    #[arg(long, value_name = "APPS")]
    app: Vec<String>,
    /// Only the jobs of these runs of Snakemake
    #[arg(long, value_name = "NAMES")]
    workflow: Vec<String>,
    /// Only the jobs with one of these project tags
    #[arg(long, value_name = "NAMES")]
    project: Vec<String>,
}

impl From<FilterOptions> for Filter {
    fn from(FilterOptions { user, account, partition, app, workflow, project, under }: FilterOptions) -> Self {
        let list = |names: Vec<String>| (!names.is_empty()).then(|| names.join(","));
        let [user, account, partition, workflow] = [user, account, partition, workflow].map(list);
        let [app, project, under] = [app, project, under].map(|names| list(names).as_deref().map(app_name));
        Self { user, account, partition, app, workflow, project, under }
    }
}

#[derive(Debug, Args)]
pub struct PreferenceOptions {
    /// What to optimise [default: the site's, else cr]
    #[arg(long)]
    objective: Option<Objective>,
    /// Advise nothing that takes more than this many times as long
    #[arg(long, value_name = "FACTOR")]
    max_slowdown: Option<f64>,
    /// Advise nothing that takes more than this many times the energy, or `none` [default: the site's, else 1.1]
    #[arg(long, value_name = "FACTOR")]
    max_extra_energy: Option<ExtraEnergy>,
}

impl From<PreferenceOptions> for Preferences {
    fn from(PreferenceOptions { objective, max_slowdown, max_extra_energy }: PreferenceOptions) -> Self {
        Self { objective, max_slowdown, max_extra_energy, reads_every_bar: true }
    }
}
