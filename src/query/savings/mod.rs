//! The question behind `sratio savings`: what each lever could have saved, and what has been saved.

mod choices;
mod largest;
mod spending;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::largest::{Saving, Savings};
use self::spending::Breakdown;
use super::report::{Report, one_currency};
use super::{Context, Query};
use crate::domain::factors::{Factors, Footprint};
use crate::domain::report::{Amount, tidy};
use crate::domain::savings::{Achieved, Judge, OnOffer, Potential};
use crate::domain::time::{HalfHour, Interval};
use crate::domain::waste::Waste;
use crate::store::{ComparableRuns, Extras, Filter, Key, Selection};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Levers {
    /// Its dates, filter and factors count.
    pub scope: Report,
    /// Also asks the advisor about the largest apps that have not tried another partition.
    pub with_estimates: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeverTotals {
    pub since: Option<String>,
    pub until: Option<String>,
    pub time_zone: String,
    pub filter: Filter,
    /// PrivateData hid other users' jobs.
    pub restricted: bool,
    pub currency: Option<String>,
    pub jobs: u64,
    /// Those whose energy is not known.
    pub unknown: u64,
    /// The jobs, and the nodes' idle time and system where `has_books`.
    pub used: Amount,
    /// Slurm's whole-node figures for jobs that may have shared a node.
    #[serde(default)]
    pub maybe_shared_j: f64,
    pub has_books: bool,
    pub boundaries: BTreeSet<String>,
    /// Set where retention has dropped the earlier books of single nodes.
    pub idle_known_since: Option<String>,
    pub(crate) on_offer: OnOffer,
    pub largest: Vec<Saving>,
    pub(crate) achieved: Achieved,
    pub warnings: Vec<String>,
}

struct Survey {
    factors: Factors,
    spending: Breakdown,
    comparable: ComparableRuns,
    /// What other partitions offer, and what operating points do.
    choices: [Potential; 2],
    boundaries: BTreeSet<String>,
    warnings: Vec<String>,
}

impl Levers {
    fn survey(&self, context: &Context<'_>) -> anyhow::Result<Survey> {
        let (Context { store, viewer, .. }, window) = (context, self.scope.window()?);
        let factors = Factors::new(self.scope.factors(store)?);
        let is_visible = |user: &str, account: &str| viewer.sees_job(user, account);
        let selection = Selection {
            window,
            filter: &self.scope.filter,
            key: Key::Nothing,
            with_partition: true,
            with_core_hours: false,
            is_visible: viewer.jobs_hidden.then_some(&is_visible),
        };
        let (mut spending, mut boundaries) = (Breakdown::default(), BTreeSet::new());
        let unmatched =
            store.scan(&selection, &Extras { with_treatment: true, ..Extras::default() }, |job, beside| {
                let before = spending.jobs;
                spending.add(job, &beside.treatment, &factors, window);
                if spending.jobs > before && job.joules.is_some() && !boundaries.contains(job.boundary) {
                    boundaries.insert(job.boundary.into());
                }
                Ok(())
            })?;
        let warnings = self.scope.warnings(store, &unmatched, spending.jobs)?;
        let comparable = store.comparable_runs(&selection, &context.config.tuning)?;
        let judge = Judge { factors: &factors, names: &comparable.names, window };
        let choices = choices::offer(&mut spending, &comparable, &judge, context)?;
        Ok(Survey { factors, spending, comparable, choices, boundaries, warnings })
    }
}

impl Query for Levers {
    const NAME: &'static str = "levers";
    type Answer = LeverTotals;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<LeverTotals> {
        let (scope, viewer, window, zone) = (&self.scope, context.viewer, self.scope.window()?, self.scope.zone()?);
        let Survey { factors, spending, comparable, choices, boundaries, warnings } = self.survey(context)?;
        let has_all_jobs = !viewer.jobs_hidden && !viewer.nodes_hidden && scope.filter == Filter::default();
        let nodes = if has_all_jobs { Nodes::of(window, &factors, context)? } else { Nodes::default() };
        let mut used = spending.all;
        nodes.beside_jobs.iter().for_each(|nodes| used.add(nodes, 1.0));
        let names = Waste::NAMES.map(|(name, _)| name).into_iter();
        let names = names.chain([OnOffer::PARTITIONS, OnOffer::POINTS, OnOffer::IDLE]);
        let judge = Judge { factors: &factors, names: &comparable.names, window };
        let cases = comparable.histories.iter().flat_map(|(stored, runs)| judge.cases(&stored.history, runs));
        let achieved = Achieved::of(cases.chain(spending.forfeits()).collect(), spending.tuned, spending.placed);
        let is_known = spending.jobs == 0 || spending.unknown < spending.jobs || nodes.beside_jobs.is_some();
        Ok(LeverTotals {
            since: scope.since.map(|at| at.local(&zone)),
            until: scope.until.map(|at| at.local(&zone)),
            time_zone: scope.zone_name().into(),
            filter: scope.filter.clone(),
            restricted: viewer.jobs_hidden,
            currency: one_currency(&factors.used())?,
            jobs: spending.jobs,
            unknown: spending.unknown,
            used: if is_known { Amount::from(&used) } else { Amount::default() },
            maybe_shared_j: tidy(spending.maybe_shared_j),
            has_books: nodes.beside_jobs.is_some(),
            boundaries,
            idle_known_since: nodes.known_since.map(|first| first.start().local(&zone)),
            on_offer: OnOffer::of(names.zip(spending.waste.into_iter().chain(choices).chain([nodes.unused]))),
            largest: Saving::list(&spending, Saving::total, self.with_estimates.then_some(context)),
            achieved,
            warnings,
        })
    }
}

/// What the nodes' books add.
#[derive(Default)]
struct Nodes {
    /// Idle and system.
    beside_jobs: Option<Footprint>,
    unused: Potential,
    known_since: Option<HalfHour>,
}

impl Nodes {
    fn of(window: Interval, factors: &Factors, Context { store, .. }: &Context<'_>) -> anyhow::Result<Self> {
        let one_joule = |half_hour: HalfHour| {
            let (inside, mut share) = (half_hour.interval().overlap(window)?, Footprint::default());
            factors.site().charge(half_hour.interval().part_within(inside), inside, &mut share);
            Some(share)
        };
        let (mut nodes, first_kept) = (Self::default(), store.first_node_period()?);
        for (half_hour, accounts) in store.cluster_periods(window)? {
            let Some(share) = one_joule(half_hour) else { continue };
            nodes.beside_jobs.get_or_insert_default().add(&share, (accounts.idle + accounts.system).joules());
            if Some(half_hour) < first_kept {
                nodes.known_since = first_kept;
            } else if accounts.meter.metered.joules() > 0.0 {
                // A node with no meter books nothing while it is idle.
                nodes.unused.add(&share, 0.0);
            }
        }
        for (half_hour, idle) in store.unused_node_periods(window)? {
            let share = one_joule(half_hour).filter(|_| Some(half_hour) >= first_kept && idle.joules() > 0.0);
            share.iter().for_each(|share| nodes.unused.add(share, idle.joules()));
        }
        Ok(nodes)
    }
}
