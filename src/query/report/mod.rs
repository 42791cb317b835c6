//! The questions behind `sratio report` and `sratio factor list`.

mod grouping;

use std::collections::BTreeSet;

use anyhow::{Context as _, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use self::grouping::Grouping;
use super::{Context, Query};
use crate::clock;
use crate::domain::factors::{Factor, Factors, Kind, Span};
use crate::domain::report::{
    By, Calendar, Census, Embodied, Facility, Gap, Row, Rows, Spread, Tally, Totals, Usage, sentence,
};
use crate::domain::time::{Interval, Timestamp};
use crate::store::{Extras, Filter, Key, Selection, Store};

/// More than anyone reads. The rest of a longer list is summed in one row.
pub const MAX_KEYS: usize = 20_000;
const MAX_GAPS: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Up to two groupings, and a period.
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
    /// Rolls accounts up to this level, where 1 is just below root.
    pub depth: Option<usize>,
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
    #[serde(flatten)]
    pub setting: Surroundings,
}

/// What stands around a report's totals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Surroundings {
    pub cluster_name: Option<String>,
    pub depth: Option<usize>,
    pub has_account_tree: bool,
    /// These two are only in a report on all jobs.
    pub facility: Option<Facility>,
    pub embodied: Option<Embodied>,
    /// The first few of each kind, and how many there are in all.
    pub gaps: Vec<Gap>,
    pub gap_count: usize,
    /// Of names that matched nothing.
    pub warnings: Vec<String>,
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
    pub(super) fn window(&self) -> anyhow::Result<Interval> {
        super::window(self.since, self.until)
    }

    pub(super) fn zone_name(&self) -> &str {
        self.time_zone.as_deref().unwrap_or("UTC")
    }

    pub(super) fn zone(&self) -> anyhow::Result<TimeZone> {
        TimeZone::get(self.zone_name()).context("the time zone is not known here")
    }

    /// The stored ones, and over them its own.
    pub(super) fn factors(&self, store: &Store) -> anyhow::Result<Vec<(Factor, Vec<Span>)>> {
        let mut factors = store.factor_values(self.last_factor, self.window()?)?;
        for &(kind, value) in self.constants.iter().filter(|(kind, _)| Kind::ALL.contains(kind)).take(Kind::ALL.len()) {
            let value = kind.check(value).map_err(|problem| anyhow!("--{kind} {problem}"))?;
            let spans = vec![Span { during: Interval::ALWAYS, value }];
            factors.push((Factor::new(kind, "the command line".into(), &spans), spans));
        }
        Ok(factors)
    }

    /// Of the names in the filter that matched nothing.
    pub(super) fn warnings(&self, store: &Store, unmatched: &[(&str, &str)], jobs: u64) -> anyhow::Result<Vec<String>> {
        let by_account = Self { by: vec![By::Account], filter: self.filter.clone(), ..Self::default() };
        Ok(Grouping::new(&by_account, store)?.warnings(&self.filter, unmatched, jobs))
    }

    /// With [`Rows`] for `R`, the answer can be written out without ever holding more than one row.
    pub(super) fn add_up<R: From<Rows>>(
        &self,
        Context { store, viewer, .. }: &Context<'_>,
    ) -> anyhow::Result<Answer<R>> {
        let mut grouping = Grouping::new(self, store)?;
        let (window, zone, factors) = (self.window()?, self.zone()?, self.factors(store)?);
        // The spreader prices other jobs too, whose factors and gaps are not this report's.
        let for_spreading = self.spread.map(|_| Factors::new(factors.clone()));
        let factors = Factors::new(factors);

        let mut tally = Tally::new(&factors, Calendar::new(window, grouping.period.and_then(By::step), zone.clone()));
        for_spreading.iter().for_each(|factors| tally.spread_apart(factors));
        let sees_all = !viewer.jobs_hidden && !viewer.nodes_hidden;
        let has_all_jobs = sees_all && self.filter == Filter::default() && grouping.has_every_job();
        let is_visible = |user: &str, account: &str| viewer.sees_job(user, account);
        let has_embodied = factors.embodied.extent().is_some();
        let selection = Selection {
            window,
            filter: &self.filter,
            key: grouping.keys.first().copied().map_or(Key::Nothing, Key::By),
            with_partition: factors.differ_by_partition() || has_embodied,
            with_core_hours: self.spread == Some(Spread::CoreHours),
            is_visible: viewer.jobs_hidden.then_some(&is_visible),
        };
        let extras = Extras {
            second_key: grouping.keys.get(1).copied(),
            with_nodes: has_embodied || grouping.keys.contains(&By::Node),
            with_others: self.spread.is_some() && !has_all_jobs,
            with_treatment: false,
        };
        let (mut census, mut span) = (Census::default(), None::<Interval>);
        let mut include = |during: Interval| span = Some(span.map_or(during, |span| span.with(during)));
        let unmatched = store.scan(&selection, &extras, |usage, beside| {
            if !beside.is_chosen {
                return grouping.with_keys(usage, beside, store, |keys| tally.add_other(usage, keys));
            }
            let during = usage.during.map_or(Some(Interval::ALWAYS), |during| during.overlap(window));
            during.filter(|_| usage.during.is_some()).map(&mut include);
            if has_embodied && has_all_jobs && during.is_some() {
                census.add(beside.node_list, usage.partition, &factors);
            }
            let rate = beside.node_seconds.and_then(|_| factors.embodied.mean(usage.partition, during?));
            let usage = Usage { embodied_g: rate.zip(beside.node_seconds).map(|(rate, held)| rate * held), ..*usage };
            grouping.with_keys(&usage, beside, store, |keys| tally.add_split(&usage, keys))
        })?;
        let wants_books = has_all_jobs || (sees_all && self.spread.is_some());
        let books = if wants_books { store.cluster_periods(window)? } else { Vec::new() };
        ensure!(
            self.spread.is_none() || !books.is_empty(),
            "--spread-idle needs the nodes' ledgers for this period, from the service, and the right to see all jobs"
        );
        for (half_hour, accounts) in &books {
            if has_all_jobs {
                tally.add_books(*half_hour, accounts)
            } else {
                tally.add_books_to_spread(*half_hour, accounts)
            }
            half_hour.interval().overlap(window).map(&mut include);
        }
        let top = self.top.unwrap_or(MAX_KEYS).clamp(1, MAX_KEYS);
        let mut totals = tally.finish_with(self.spread, top, |mut rows| {
            rows.has_only_periods = grouping.keys.is_empty();
            R::from(rows)
        });

        let mut setting = Surroundings {
            cluster_name: store.cluster()?.map(|(name, _)| name),
            depth: self.depth,
            has_account_tree: !grouping.tree.is_empty(),
            warnings: grouping.warnings(&self.filter, &unmatched, totals.total.jobs),
            ..Surroundings::default()
        };
        let used = factors.used();
        for kind in Kind::ALL.into_iter().filter(|&kind| used.iter().any(|factor| factor.kind == kind)) {
            setting.add_gaps(kind, factors.gaps(kind));
        }
        if let Some(span) = span.filter(|_| has_all_jobs) {
            let or_else =
                |open: Interval| Interval::new(self.since.unwrap_or(open.start), self.until.unwrap_or(open.end));
            let total = &totals.total;
            if let Some(readings) = factors.facility.extent() {
                let during = or_else(span.with(readings));
                let nodes_j = totals.cluster.as_ref().map_or(total.amount.joules, |books| books.all.joules);
                setting.facility = Some(Facility::of(&factors, during, nodes_j.unwrap_or(0.0)));
                setting.add_gaps(Kind::Facility, factors.facility.gaps(during));
            }
            for (half_hour, _) in [books.first(), books.last()].into_iter().flatten().filter(|_| has_embodied) {
                store.nodes_booked_in(*half_hour)?.iter().for_each(|node| census.add(node, "", &factors));
            }
            let so_far = Interval::new(or_else(span).start, or_else(span).end.min(clock::now().wall));
            setting.embodied =
                census.embodied(so_far, total.embodied_g.unwrap_or(0.0), total.no_embodied == 0, &factors);
            totals.factors = factors.used();
        }
        one_currency(&totals.factors)?;
        let local = |at: Timestamp| at.local(&zone);
        Ok(Answer {
            by: grouping.keys.into_iter().chain(grouping.period).collect(),
            since: self.since.map(local),
            until: self.until.map(local),
            time_zone: self.zone_name().into(),
            filter: self.filter.clone(),
            spread_by: self.spread,
            restricted: viewer.jobs_hidden,
            last_factor: totals.factors.iter().filter_map(|factor| factor.number).max().unwrap_or(0),
            methods: sentence(&totals.total, &BTreeSet::new(), &totals.factors),
            totals,
            setting,
        })
    }
}

/// Costs in two currencies do not add up.
pub(super) fn one_currency(used: &[Factor]) -> anyhow::Result<Option<String>> {
    match Vec::from_iter(Factor::currencies(used))[..] {
        [one, other, ..] => {
            bail!(
                "this time has prices in {one:?} and in {other:?}: ask for each part on its own, or use `sratio report --price`"
            )
        }
        ref only => Ok(only.first().map(|&currency| currency.into())),
    }
}

impl Surroundings {
    fn add_gaps(&mut self, kind: Kind, gaps: Vec<Interval>) {
        self.gap_count += gaps.len();
        self.gaps.extend(gaps.into_iter().take(MAX_GAPS).map(|during| Gap::new(kind, during)));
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
