//! The questions behind `sratio report` and `sratio factor list`.

use std::collections::BTreeSet;

use anyhow::{Context as _, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Context, Query};
use crate::domain::factors::{Factor, Factors, Kind, Span};
use crate::domain::report::{By, Calendar, Row, Rows, Spread, Tally, Totals, sentence};
use crate::domain::time::{Interval, Timestamp};
use crate::store::{Filter, Key, Selection};

/// More than anyone reads. The rest of a longer list is summed in one row.
pub const MAX_KEYS: usize = 20_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// One grouping, or one and a month or day.
    pub by: Vec<By>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Its name in the IANA database. None is UTC.
    pub time_zone: Option<String>,
    pub filter: Filter,
    pub spread: Option<Spread>,
    pub top: Option<usize>,
    /// Leaves out the factors that were added after this one.
    pub last_factor: Option<u32>,
    /// For this report alone, over the stored factors.
    pub constants: Vec<(Kind, f64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", bound(deserialize = "R: Deserialize<'de> + Default"))]
pub struct Answer<R = Vec<Row>> {
    pub by: Vec<By>,
    pub since: Option<String>,
    pub until: Option<String>,
    pub time_zone: String,
    pub filter: Filter,
    pub spread_by: Option<Spread>,
    /// PrivateData hid other users' jobs.
    pub restricted: bool,
    /// The number of the latest factor used: `--factors` with it makes this report again.
    pub last_factor: u32,
    /// A sentence on the total, for a paper.
    pub methods: Option<String>,
    #[serde(flatten)]
    pub totals: Totals<R>,
}

impl<R: Serialize> Serialize for Answer<R> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, to)
    }
}

/// serde holds all that is flattened in a tree of its own first, which for the rows takes four times their size.
impl<'de> Deserialize<'de> for Answer {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct RowsApart {
            rows: Vec<Row>,
            #[serde(flatten, deserialize_with = "Answer::deserialize")]
            rest: Answer,
        }
        let RowsApart { rows, mut rest } = RowsApart::deserialize(from)?;
        rest.totals.rows = rows;
        Ok(rest)
    }
}

impl Query for Report {
    const NAME: &'static str = "report";
    type Answer = Answer;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Answer> {
        self.add_up(context)
    }
}

impl Report {
    /// With [`Rows`] for `R`, the answer can be written out without ever holding more than one row.
    pub(super) fn add_up<R: From<Rows>>(
        &self,
        Context { store, viewer, .. }: &Context<'_>,
    ) -> anyhow::Result<Answer<R>> {
        let (steps, keys): (Vec<_>, Vec<_>) = self.by.iter().copied().partition(|by| by.step().is_some());
        ensure!(
            steps.len() < 2 && keys.len() < 2,
            "--by takes one grouping, or one with month or day, such as account,month"
        );
        ensure!(
            self.since.zip(self.until).is_none_or(|(since, until)| since < until),
            "--since must be before --until"
        );
        let (key, window) = (keys.first().copied(), Interval::between(self.since, self.until));
        let time_zone = self.time_zone.clone().unwrap_or("UTC".into());
        let zone = TimeZone::get(&time_zone).context("the time zone is not known here")?;

        let mut factors = store.factor_values(self.last_factor, window)?;
        for &(kind, value) in self.constants.iter().take(Kind::ALL.len()) {
            let value = kind.check(value).map_err(|problem| anyhow!("--{kind} {problem}"))?;
            let spans = vec![Span { during: Interval::ALWAYS, value }];
            factors.push((Factor::new(kind, "the command line".into(), &spans), spans));
        }
        let factors = Factors::new(factors);

        let mut tally =
            Tally::new(&factors, Calendar::new(window, steps.first().and_then(|by| by.step()), zone.clone()));
        let is_visible = |user: &str, account: &str| viewer.sees_job(user, account);
        let selection = Selection {
            window,
            filter: &self.filter,
            key: key.map_or(Key::Nothing, Key::By),
            with_partition: factors.differ_by_partition(),
            with_core_hours: self.spread == Some(Spread::CoreHours),
            is_visible: viewer.jobs_hidden.then_some(&is_visible),
        };
        store.each_usage(&selection, |usage| tally.add_job(usage))?;
        let has_all_jobs =
            self.filter == Filter::default() && !matches!(key, Some(By::Array | By::Rule | By::Workflow | By::Project));
        if has_all_jobs && !viewer.jobs_hidden && !viewer.nodes_hidden {
            store
                .cluster_periods(window)?
                .iter()
                .for_each(|(half_hour, accounts)| tally.add_books(*half_hour, accounts));
        }
        let totals = tally.finish_with(self.spread, self.top.unwrap_or(MAX_KEYS).clamp(1, MAX_KEYS), |mut rows| {
            rows.has_only_periods = key.is_none();
            R::from(rows)
        });
        if let [one, other, ..] = Vec::from_iter(Factor::currencies(&totals.factors))[..] {
            bail!("this time has prices in {one:?} and in {other:?}: report each part on its own, or give --price");
        }
        if self.spread.is_some() && totals.cluster.is_none() {
            bail!(
                "--spread-idle needs the nodes' books: they come from the service, in a report on all of the cluster's jobs"
            );
        }
        let local = |at: Timestamp| at.in_zone(&zone).strftime("%FT%T%:z").to_string();
        Ok(Answer {
            by: keys.into_iter().chain(steps).collect(),
            since: self.since.map(local),
            until: self.until.map(local),
            time_zone,
            filter: self.filter.clone(),
            spread_by: self.spread,
            restricted: viewer.jobs_hidden,
            last_factor: totals.factors.iter().filter_map(|factor| factor.number).max().unwrap_or(0),
            methods: sentence(&totals.total, &BTreeSet::new(), &totals.factors),
            totals,
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListFactors {}

#[derive(Debug, Serialize, Deserialize)]
pub struct FactorList {
    pub factors: Vec<Factor>,
}

impl Query for ListFactors {
    const NAME: &'static str = "factors";
    type Answer = FactorList;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<FactorList> {
        Ok(FactorList { factors: context.store.listed_factors()? })
    }
}
