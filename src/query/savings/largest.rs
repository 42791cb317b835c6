//! The apps in which most energy could be saved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Levers;
use super::spending::{Breakdown, Place, Spent};
use crate::domain::advice::Objective;
use crate::domain::time::Timestamp;
use crate::query::advice::{Advise, Preferences, Shelf};
use crate::query::report::Report;
use crate::query::{Context, Query};
use crate::store::Filter;

/// The advisor is asked for an estimate for this many of the largest users of energy.
const ESTIMATED: usize = 30;
const LISTED: usize = 20;

/// For one owner's app on one partition. The amounts that it could save do not overlap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Saving {
    pub owner: String,
    pub app: String,
    pub partition: String,
    pub joules: f64,
    pub failed_j: f64,
    pub overkill_j: f64,
    /// On cores and GPUs that were held and not used.
    pub unused_j: f64,
    /// What the rest would have saved on `better`.
    pub moving_j: f64,
    pub better: Option<String>,
    /// No comparison of the app's own runs proves that, so it is in no lever and no total.
    pub is_estimate: bool,
    /// Or at `setting`.
    pub tuning_j: f64,
    pub setting: Option<String>,
}

impl Saving {
    pub fn total(&self) -> f64 {
        self.failed_j + self.overkill_j + self.unused_j + self.moving_j + self.tuning_j
    }

    /// Largest first.
    pub(super) fn list(spending: &Breakdown, size: fn(&Self) -> f64, advisor: Option<&Context<'_>>) -> Vec<Self> {
        // Each comes with its joules that no lever has taken or judged.
        let mut found = BTreeMap::<_, (Self, f64)>::new();
        for (Place { owner, app, partition, tune, .. }, spent) in spending.places() {
            let (sum, open) = found.entry([owner, app, partition]).or_default();
            sum.add(spent);
            *open +=
                if tune.is_empty() && !spent.knows_others && spent.tuning.is_none() { spent.rest.joules } else { 0.0 };
        }
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_by(|(_, (one, _)), (_, (other, _))| other.joules.total_cmp(&one.joules));
        let mut shelf = Shelf::for_users(found.iter().take(ESTIMATED).map(|([owner, ..], _)| (*owner).into()).zip(0..));
        for (names, (saving, open)) in found.iter_mut().take(ESTIMATED) {
            let is_open = *open > 0.0 && saving.better.is_none();
            if let Some((better, gain)) = advisor.filter(|_| is_open).and_then(|it| estimate(*names, &mut shelf, it)) {
                (saving.better, saving.moving_j, saving.is_estimate) = (Some(better), gain * *open, true);
            }
        }
        found.retain(|(_, (saving, _))| size(saving) > 0.0);
        found.sort_by(|(_, (one, _)), (_, (other, _))| size(other).total_cmp(&size(one)));
        let named = found.into_iter().take(LISTED).map(|(names, (saving, _))| {
            let [owner, app, partition] = names.map(String::from);
            Self { owner, app, partition, ..saving }
        });
        named.collect()
    }

    fn add(&mut self, Spent { waste, rest, moving, tuning, .. }: &Spent) {
        self.joules += waste.total() + rest.joules;
        self.failed_j += waste.failed_j;
        self.overkill_j += waste.overkill_j;
        self.unused_j += waste.idle_cores_j + waste.idle_gpus_j;
        if let Some((better, joules)) = moving {
            (self.better, self.moving_j) = (Some(better.clone()), self.moving_j + joules);
        }
        if let Some((setting, joules)) = tuning {
            (self.setting, self.tuning_j) = (Some(setting.to_string()), self.tuning_j + joules);
        }
    }
}

/// The partition that the advisor names, which may go by similar apps, and the part of the energy that it would save.
fn estimate([owner, app, partition]: [&str; 3], shelf: &mut Shelf, context: &Context<'_>) -> Option<(String, f64)> {
    let advise = Advise {
        tags: format!("app:{app}"),
        partition: partition.into(),
        preferences: Preferences { objective: Some(Objective::Energy), ..Preferences::default() },
        user: Some(owner.into()),
        ..Advise::default()
    };
    // It is refused for a history that the viewer may not read, and for a name that no tag can spell.
    let advice = advise.answer_from(shelf, context).ok().filter(|advice| advice.app.as_deref() == Some(app))?;
    let joules = |name: &str| advice.partitions.iter().find(|found| found.name == name).map(|found| found.joules);
    let gain = 1.0 - joules(advice.best.as_ref()?)? / joules(partition)?;
    Some((advice.best?, gain))
}

/// The first release's question. It knows three of the amounts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Savings {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub filter: Filter,
}

impl Query for Savings {
    const NAME: &'static str = "savings";
    type Answer = Vec<Saving>;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Vec<Saving>> {
        let scope = Report { since: self.since, until: self.until, filter: self.filter.clone(), ..Report::default() };
        let survey = Levers { scope, with_estimates: true }.survey(context)?;
        Ok(Saving::list(
            &survey.spending,
            |saving| saving.failed_j + saving.overkill_j + saving.moving_j,
            Some(context),
        ))
    }
}
