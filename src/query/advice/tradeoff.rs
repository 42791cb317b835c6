//! One app's trade-offs.

use anyhow::{Context as _, bail};
use serde::{Deserialize, Serialize};

use super::advise::{known_apps, no_run};
use super::{Preferences, recorded_cluster, subject};
use crate::domain::advice::study::SettingCurve;
use crate::domain::advice::{Catalogue, Entry, Owner, Question, Request, tradeoff};
use crate::domain::tags::{Channel, Key, Tags};
use crate::query::{Context, Query};
use crate::store::StoredHistory;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tradeoff {
    pub app: String,
    pub tags: String,
    pub preferences: Preferences,
    pub user: Option<String>,
}

impl Query for Tradeoff {
    const NAME: &'static str = "tradeoff";
    type Answer = tradeoff::Tradeoff;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Self::Answer> {
        let (store, metric) = (context.store, &context.config.metric);
        let (user, advice) = (subject(self.user.as_deref(), context)?, self.preferences.settings(context)?);
        let mut tags = Tags::parse_strictly(&self.tags, Channel::Option)?;
        tags.set(Key::App, &self.app, Channel::Option)?;
        let app = tags.app.clone().unwrap_or_default();
        let request = Request { tags, ..Request::default() };

        let stored = store.histories_of(&app, user)?;
        let entries: Vec<Entry> = stored
            .iter()
            .map(|stored| store.catalogue_entry(stored, owner(stored), context.config))
            .collect::<Result<_, _>>()?;
        let mut update = Catalogue::default().update();
        entries.iter().for_each(|entry| update.put_entry(entry));
        let cluster = recorded_cluster(store.partitions_with_history()?.iter().map(String::as_str), context)?;
        let question =
            Question { request: &request, catalogue: &update.finish(), cluster: &cluster, metric, advice: &advice };
        let histories = question.histories();
        let Some(entry) = question.assess(&histories).map(|assessment| assessment.entry) else {
            bail!(known_apps(&no_run(user, &app, "", context)?, user, context)?);
        };
        let stored = stored.iter().find(|stored| stored.id == entry.id).context("the history is gone")?;
        let evidence = store.evidence(stored, metric)?;
        let mut tradeoff = tradeoff::Tradeoff::of(question, entry, &evidence).context("the history has no runs")?;
        for point in tradeoff.each_point() {
            let part = store.part_above_idle(stored.id, &point.partition, &point.boundary)?;
            (point.above_idle_j, point.out) =
                (part.map(|part| part * point.joules), self.preferences.readable(point.out));
        }
        for partition in store.tuned_partitions(stored.id)? {
            let knob = context.config.tuning.partition.get(&partition).map(|tuning| tuning.knob);
            let (studies, work, ra) = (store.studies(stored, &partition, knob)?, tradeoff.work, tradeoff.ra);
            tradeoff.settings.extend(studies.into_iter().filter_map(|study| SettingCurve::of(study, work, ra)));
        }
        Ok(tradeoff)
    }
}

/// The catalogue holds only one user's histories and the site's, so any uid will do.
fn owner(stored: &StoredHistory) -> Owner {
    if stored.history.owner.is_empty() { Owner::Site } else { Owner::User(0) }
}
