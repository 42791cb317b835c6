//! The questions behind `sratio jobs`.

mod running;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

pub use self::running::RunningJobs;
use super::{Context, Query, window};
use crate::domain::energy::Source;
use crate::domain::factors::Factor;
use crate::domain::time::Timestamp;
use crate::domain::waste::Waste;
use crate::store::{Filter, Listing, Order};

pub const MAX_ROWS: usize = 100_000;
/// So few are read in a moment, and need not wait for other people's reports.
const MAX_LATEST: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Jobs {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub filter: Filter,
    pub order: Order,
    pub top: usize,
}

/// [`Jobs`], where an index gives the answer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LatestJobs(pub Jobs);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobList {
    pub rows: Vec<JobRow>,
    /// More jobs match than are listed.
    pub more: bool,
    /// PrivateData hid other users' jobs.
    pub restricted: bool,
    pub currency: Option<String>,
}

/// None is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRow {
    /// As sacct prints it. Empty for a row of a runs table.
    pub job: String,
    pub name: String,
    pub user: String,
    pub account: String,
    pub app: Option<String>,
    pub project: Option<String>,
    pub partition: String,
    pub state: Option<String>,
    /// In UTC, as in `2025-01-31T14:30:00Z`.
    pub start: Option<String>,
    pub end: Option<String>,
    pub seconds: Option<f64>,
    pub joules: Option<f64>,
    pub mean_watts: Option<f64>,
    /// From 0 to 1.
    pub cpu_use: Option<f64>,
    pub gpu_use: Option<f64>,
    pub memory_use: Option<f64>,
    pub wasted_j: Option<f64>,
    pub waste: Option<Waste>,
    pub cr: Option<f64>,
    pub co2e_g: Option<f64>,
    pub cost: Option<f64>,
    #[serde(rename = "box")]
    pub boundary: Option<String>,
    pub src: Option<Source>,
    pub partial: bool,
    pub maybe_shared: bool,
}

impl JobList {
    /// A list has one currency, so prices in several leave it without costs.
    fn priced(mut rows: Vec<JobRow>, used: &[Factor]) -> Self {
        let currencies = Vec::from_iter(Factor::currencies(used));
        if currencies.len() > 1 {
            rows.iter_mut().for_each(|row| row.cost = None);
        }
        let currency = if let [only] = currencies[..] { Some(only.into()) } else { None };
        Self { rows, currency, ..Self::default() }
    }
}

impl Jobs {
    pub fn is_quick(&self) -> bool {
        let Filter { user, .. } = &self.filter;
        let is_one_user = self.filter.phrases().len() == 1 && user.as_ref().is_some_and(|user| !user.contains(','));
        is_one_user && self.order == Order::End && self.top <= MAX_LATEST
    }
}

impl Query for Jobs {
    const NAME: &'static str = "jobs";
    type Answer = JobList;

    fn run(&self, Context { store, viewer, .. }: &Context<'_>) -> anyhow::Result<JobList> {
        ensure!(self.top <= MAX_ROWS, "--top is at most {MAX_ROWS}: list a shorter time, or use the SQL views");
        let window = window(self.since, self.until)?;
        let is_visible = |user: &str, account: &str| viewer.sees_job(user, account);
        let (mut keys, span) = store.listed(&Listing {
            window,
            filter: &self.filter,
            order: self.order,
            limit: self.top + 1,
            is_visible: viewer.jobs_hidden.then_some(&is_visible),
        })?;
        let more = keys.len() > self.top;
        keys.truncate(self.top);
        let Some(span) = span else { return Ok(JobList { restricted: viewer.jobs_hidden, ..JobList::default() }) };

        let factors = store.factors(span.with_margin())?;
        let row = |key| {
            store.with_figures(key, |usage, labels| {
                let (amount, waste) = (usage.amount(&factors), usage.waste());
                JobRow {
                    job: labels.job,
                    name: labels.name,
                    user: labels.user,
                    account: labels.account,
                    app: labels.app,
                    project: labels.project,
                    partition: usage.partition.into(),
                    state: labels.state,
                    start: usage.during.map(|during| during.start.utc()),
                    end: usage.during.map(|during| during.end.utc()),
                    seconds: labels.seconds,
                    joules: amount.joules,
                    mean_watts: amount.joules.zip(labels.seconds.filter(|&time| time > 0.0)).map(|(j, s)| j / s),
                    cpu_use: labels.cpu_use,
                    gpu_use: labels.gpu_use,
                    memory_use: labels.memory_use,
                    wasted_j: waste.map(|waste| waste.total()),
                    waste,
                    cr: labels.cr,
                    co2e_g: amount.co2e_g,
                    cost: amount.cost,
                    boundary: usage.joules.map(|_| usage.boundary.into()),
                    src: usage.joules.map(|joules| joules.source()),
                    partial: usage.partial,
                    maybe_shared: usage.maybe_shared,
                }
            })
        };
        let rows = keys.into_iter().map(row).collect::<Result<Vec<_>, _>>()?;
        Ok(JobList { more, restricted: viewer.jobs_hidden, ..JobList::priced(rows, &factors.used()) })
    }
}

impl Query for LatestJobs {
    const NAME: &'static str = "latest-jobs";
    type Answer = JobList;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<JobList> {
        ensure!(self.0.is_quick(), "this request is for one user's latest {MAX_LATEST} jobs at most");
        self.0.run(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::factors::Kind;

    #[test]
    fn no_cost_is_shown_under_another_currency() {
        let price = |name: &str| Factor { currency: Some(name.into()), ..Factor::new(Kind::Price, String::new(), &[]) };
        let listed = |used: &[Factor]| {
            let list = JobList::priced(vec![JobRow { cost: Some(2.0), ..JobRow::default() }], used);
            (list.rows[0].cost, list.currency)
        };
        assert_eq!(listed(&[price("USD"), price("USD")]), (Some(2.0), Some("USD".into())));
        assert_eq!(listed(&[price("USD"), price("EUR")]), (None, None));
    }
}
