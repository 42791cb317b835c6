//! `sratio jobs`.

mod csv;
mod text;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use nix::unistd::Uid;

use super::options::{FilterOptions, PeriodOptions};
use super::{Global, output};
use crate::query::jobs::{self, JobList, LatestJobs, MAX_ROWS, RunningJobs};
use crate::slurm::libslurm::user_name;
use crate::store::{Filter, Order};

/// What fits on a screen.
const LATEST: usize = 20;

#[derive(Debug, Args)]
pub struct Jobs {
    /// The order of the list
    #[arg(long, default_value = "end", ignore_case = true)]
    sort: Order,
    /// Only the first N [default: 20, or all up to 100000 with --since, --until or --csv]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    top: Option<usize>,
    /// List all users' jobs; a filter such as --account does this too
    #[arg(long, short = 'a', alias = "allusers")]
    all_users: bool,
    #[command(flatten)]
    period: PeriodOptions,
    #[command(flatten)]
    filter: FilterOptions,
    /// Print CSV instead of a table
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

impl Jobs {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let [since, until] = self.period.bounds();
        let wants_all = self.csv || since.or(until).is_some();
        let top = self.top.unwrap_or(if wants_all { MAX_ROWS } else { LATEST });
        let mut query = jobs::Jobs { since, until, filter: self.filter.into(), order: self.sort, top };
        if !self.all_users && query.filter == Filter::default() {
            query.filter = own_jobs(global)?;
        }
        let list = output::spinner("Looking", || ask(&query, global))?;
        if !self.csv {
            return global.report(&list, |list| text::list(list, &query, &self.period.zone()));
        }
        if list.more && self.top.is_none() {
            output::remark(&format!("only the first {MAX_ROWS} jobs are listed: list a shorter time"));
        }
        output::print(&csv::rows(&list)?)
    }
}

/// Root, and whoever reads a file of others' jobs, gets everyone's unless they have some of their own.
fn own_jobs(global: &Global) -> anyhow::Result<Filter> {
    let filter = Filter { user: Some(user_name(Uid::current().as_raw())), ..Filter::default() };
    let oversees = global.db.is_some() || Uid::current().is_root();
    let any = jobs::Jobs { filter: filter.clone(), top: 1, ..jobs::Jobs::default() };
    Ok(if oversees && ask(&any, global)?.rows.is_empty() { Filter::default() } else { filter })
}

fn ask(query: &jobs::Jobs, global: &Global) -> anyhow::Result<JobList> {
    // In this order, so that a job that ends in between is in both answers, and not in neither.
    let running = global.db.is_none().then(|| global.ask(&RunningJobs(query.clone()))).transpose()?;
    let mut list = if query.is_quick() { global.ask(&LatestJobs(query.clone())) } else { global.ask(query) }?;
    running.into_iter().for_each(|running| list.add(running, query));
    Ok(list)
}
