//! Groups of options that fill in one part of a query.

use clap::Args;

use crate::domain::advice::Objective;
use crate::domain::tags::app_name;
use crate::query::advice::Preferences;
use crate::store::Filter;

#[derive(Debug, Args)]
pub struct FilterOptions {
    /// Only this user's jobs
    #[arg(long, short = 'u')]
    user: Option<String>,
    /// Only this account's jobs
    #[arg(long, short = 'A')]
    account: Option<String>,
    /// Only this partition's jobs
    #[arg(long, short = 'p')]
    partition: Option<String>,
    /// Only this app's jobs
    #[arg(long)]
    app: Option<String>,
    /// Only the jobs of this run of Snakemake
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
}

impl From<FilterOptions> for Filter {
    fn from(FilterOptions { user, account, partition, app, workflow }: FilterOptions) -> Self {
        Self { user, account, partition, app: app.as_deref().map(app_name), workflow }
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
}

impl From<PreferenceOptions> for Preferences {
    fn from(PreferenceOptions { objective, max_slowdown }: PreferenceOptions) -> Self {
        Self { objective, max_slowdown }
    }
}
