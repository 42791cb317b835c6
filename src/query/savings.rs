//! Where most energy could be saved: in failed jobs, in accuracy that nobody asked for, and on a better partition.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::advice::{Advise, Preferences, Shelf};
use super::{Context, Query};
use crate::domain::advice::Objective;
use crate::domain::time::{Interval, Timestamp};
use crate::store::{Filter, Key, Selection};

/// The advisor is asked about this many of the largest users of energy.
const ADVISED: usize = 30;
const LISTED: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Savings {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub filter: Filter,
}

/// For one owner's app on one partition. The three amounts do not overlap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Saving {
    pub owner: String,
    pub app: String,
    pub partition: String,
    pub joules: f64,
    pub failed_j: f64,
    pub overkill_j: f64,
    /// What the rest would have saved on `better`.
    pub moving_j: f64,
    pub better: Option<String>,
}

impl Saving {
    fn total(&self) -> f64 {
        self.failed_j + self.overkill_j + self.moving_j
    }

    fn advise(&mut self, shelf: &mut Shelf, context: &Context<'_>) -> Option<()> {
        let advise = Advise {
            tags: format!("app:{}", self.app),
            partition: self.partition.clone(),
            preferences: Preferences { objective: Some(Objective::Energy), ..Preferences::default() },
            user: Some(self.owner.clone()),
            ..Advise::default()
        };
        // It is refused for a history that the viewer may not read, and for a name that no tag can spell.
        let advice = advise.answer_from(shelf, context).ok().filter(|advice| advice.app.as_ref() == Some(&self.app))?;
        let joules = |name: &String| {
            advice.partitions.iter().find(|partition| partition.name == *name).map(|found| found.joules)
        };
        let gain = 1.0 - joules(advice.best.as_ref()?)? / joules(&self.partition)?;
        (self.moving_j, self.better) = (gain * (self.joules - self.failed_j - self.overkill_j), advice.best);
        Some(())
    }
}

impl Query for Savings {
    const NAME: &'static str = "savings";
    /// Largest first.
    type Answer = Vec<Saving>;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Vec<Saving>> {
        let window = Interval::between(self.since, self.until);
        let is_visible = |user: &str, account: &str| context.viewer.sees_job(user, account);
        let selection = Selection {
            window,
            filter: &self.filter,
            key: Key::History,
            with_partition: true,
            with_core_hours: false,
            is_visible: Some(&is_visible),
        };
        let mut found = HashMap::<_, Saving>::new();
        context.store.each_usage(&selection, |job| {
            let inside = |during| job.stretches(during).map(|(stretch, part)| part * stretch.part_within(window)).sum();
            let share: f64 = job.during.map_or(1.0, inside);
            let joules = job.joules.map_or(0.0, |joules| joules.total()) * share;
            let saving = found.entry((job.key.to_owned(), job.partition.to_owned())).or_default();
            saving.joules += joules;
            if job.failed { saving.failed_j += joules } else { saving.overkill_j += job.overkill_joules * share }
        })?;
        let named = found.into_iter().map(|((history, partition), saving)| {
            let (owner, app) = history.split_once('\n').unwrap_or_default();
            Saving { owner: owner.into(), app: app.into(), partition, ..saving }
        });
        let mut savings: Vec<_> = named.collect();
        savings.sort_by(|one, other| {
            let names = (&one.owner, &one.app, &one.partition).cmp(&(&other.owner, &other.app, &other.partition));
            other.joules.total_cmp(&one.joules).then(names)
        });
        let mut shelf = Shelf::for_users(savings.iter().take(ADVISED).map(|saving| saving.owner.clone()).zip(0..));
        for saving in savings.iter_mut().take(ADVISED) {
            saving.advise(&mut shelf, context);
        }
        savings.retain(|saving| saving.total() > 0.0);
        savings.sort_by(|one, other| other.total().total_cmp(&one.total()));
        savings.truncate(LISTED);
        Ok(savings)
    }
}
