//! Offers each app's energy to a better partition or to a better setting, but never to both.

use std::collections::HashMap;

use super::spending::{Breakdown, Place};
use crate::domain::advice::{AdviceSettings, Catalogue, Cluster, Entry, Move, Objective, Owner, Question, Request};
use crate::domain::factors::{Factors, Footprint};
use crate::domain::savings::{Gain, Judge, MeteredRun, Name, Points, Potential};
use crate::domain::tags::Tags;
use crate::domain::time::Interval;
use crate::domain::tuning::PartitionTuning;
use crate::query::Context;
use crate::store::{ComparableRuns, StoredHistory};

/// The advisor is asked about this many of the largest users of energy.
const ADVISED: usize = 100;

/// What other partitions offer, and what operating points do.
pub fn offer(
    spending: &mut Breakdown,
    comparable: &ComparableRuns,
    judge: &Judge<'_>,
    context: &Context<'_>,
) -> anyhow::Result<[Potential; 2]> {
    let histories = comparable.histories.iter().map(|found @ (StoredHistory { history, .. }, _)| {
        ((history.owner.as_str(), history.app.as_str(), history.unit.as_str()), found)
    });
    let histories: HashMap<_, _> = histories.collect();
    let names: HashMap<_, Name> = comparable.names.iter().map(String::as_str).zip(0..).collect();
    let places = spending.places_mut().filter(|(_, spent)| spent.rest.joules > 0.0).filter_map(|(place, spent)| {
        let (stored, runs) = histories.get(&(place.owner, place.app, place.unit))?;
        Some((place, spent, stored, runs, *names.get(place.partition)?))
    });
    let mut places: Vec<_> = places.collect();
    places.sort_by(|one, other| other.1.rest.joules.total_cmp(&one.1.rest.joules));

    let mut points = HashMap::new();
    for &(_, _, stored, runs, partition) in &places {
        if runs.iter().any(|run| run.partition == partition && run.setting.is_some()) {
            points.entry((stored.id, partition)).or_insert_with(|| Points::of(runs, partition, judge));
        }
    }
    let mut advisor = Advisor { entries: HashMap::new(), tries: places.len().min(ADVISED), context };
    let [mut partitions, mut settings] = [Potential::default(); 2];
    for (place, spent, stored, runs, partition) in places {
        let cap = context.config.tuning.partition.get(place.partition);
        let cap = cap.map_or(PartitionTuning::USUAL_SLOWDOWN, |tuning| tuning.max_slowdown);
        // A setting that held only in part is none of those that were measured.
        let now = Some(place.tune).filter(|tune| !tune.is_empty()).map(str::parse).transpose().ok();
        let tuning = now.and_then(|now| points.get(&(stored.id, partition))?.best(now, cap, points.len()));
        let moving = if now == Some(None) { advisor.best(place, stored, runs, partition)? } else { None };
        let moving = moving.map(|(better, gain)| match better.as_deref().and_then(|name| names.get(name)) {
            Some(&other) => {
                let gain = judge.confirm(gain, runs, [partition, other], advisor.tries);
                (gain.and(better), gain.unwrap_or_default())
            }
            None => (better, gain),
        });
        spent.knows_others = moving.is_some();
        let prefers_moving = moving.as_ref().map_or(0.0, |it| it.1[1]) > tuning.map_or(0.0, |it| it.1[1]);
        let (rest, nothing) = (spent.rest, Footprint::default());
        match moving {
            Some((Some(better), gain)) if prefers_moving => {
                let saved = moved(&rest, gain[1], [place.partition, &better], runs, judge.factors, judge.window);
                partitions.add_compared(rest.joules, gain, &saved);
                spent.moving = Some((better, saved.joules));
            }
            Some(_) => partitions.add_compared(rest.joules, Gain::default(), &nothing),
            None => {}
        }
        match tuning {
            Some((Some(setting), gain)) if !prefers_moving => {
                settings.add_compared(rest.joules, gain, &rest.times(gain[1]));
                spent.tuning = Some((setting, rest.joules * gain[1]));
            }
            Some(_) => settings.add_compared(rest.joules, Gain::default(), &nothing),
            None => {}
        }
    }
    Ok([partitions, settings])
}

/// What is left to use is priced on the other partition, which may have factors of its own.
fn moved(
    rest: &Footprint,
    gain: f64,
    route: [&str; 2],
    runs: &[MeteredRun],
    factors: &Factors,
    window: Interval,
) -> Footprint {
    let mut saved = rest.times(gain);
    let [here, there] = route.map(|partition| factors.of(partition));
    if !std::ptr::eq(here, there) {
        let counted = || runs.iter().filter(|run| run.share > 0.0);
        let part = rest.joules * (1.0 - gain) / counted().map(|run| run.joules * run.share).sum::<f64>();
        for run in counted() {
            run.charge(part * run.joules * run.share, here, window, &mut saved);
            run.charge(-part * run.joules * run.share, there, window, &mut saved);
        }
    }
    saved
}

struct Advisor<'a> {
    entries: HashMap<u32, [Entry; 1]>,
    tries: usize,
    context: &'a Context<'a>,
}

impl Advisor<'_> {
    /// None where nothing is known, and no partition where none is clearly better.
    fn best(
        &mut self,
        place: Place<'_>,
        stored: &StoredHistory,
        runs: &[MeteredRun],
        partition: Name,
    ) -> anyhow::Result<Option<(Option<String>, Gain)>> {
        let Context { store, config, viewer } = self.context;
        let latest = runs.iter().rfind(|run| run.partition == partition);
        let Some(latest) = latest.filter(|_| runs.iter().any(|run| run.partition != partition)) else {
            return Ok(None);
        };
        if !self.entries.contains_key(&stored.id) {
            if self.entries.len() == ADVISED || !viewer.sees_job(place.owner, "") {
                return Ok(None);
            }
            self.entries.insert(stored.id, [store.catalogue_entry(stored, Owner::Site, config)?]);
        }
        let tags = Tags { app: Some(place.app.into()), ra: latest.likeness.ra, ..Tags::default() };
        let question = Question {
            request: &Request { partition: place.partition.into(), tags, ..Request::of_size(Default::default()) },
            catalogue: &Catalogue::default(),
            cluster: &Cluster::default(),
            metric: &config.metric,
            advice: &AdviceSettings { objective: Objective::Energy, ..config.advice.clone() },
        };
        let Some(assessment) = question.assess(&self.entries[&stored.id]).filter(Move::can_be_judged) else {
            return Ok(None);
        };
        let best = assessment.best(|_| true).and_then(|best| {
            let [least, energy, most] = Move::between(&assessment, best.partition, self.tries)?.energy;
            (energy < 1.0).then(|| (Some(best.partition.into()), [most, energy, least].map(|factor| 1.0 - factor)))
        });
        Ok(Some(best.unwrap_or_default()))
    }
}
