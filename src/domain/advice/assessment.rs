//! Predicts a job on every partition that there is evidence for, and picks the best that it can use.

use super::digest::Pace;
use super::forecast::Goal;
use super::neighbours::Neighbours;
use super::noise::Gap;
use super::place::{Demand, Place};
use super::similar::{Cut, Link, Traits, Venue};
use super::{
    AdviceSettings, Bar, Catalogue, Cluster, ENOUGH, Entry, Failures, Forecast, Objective, Overkill, Owner, Request,
};
use crate::domain::energy::Boundary;
use crate::domain::metric::{Input, MetricSettings, quantum};

/// A lone run with no `work` tag that is this many times quicker may only have had a smaller input.
const SUSPECT_SPEEDUP: f64 = 5.0;

#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    pub request: &'a Request,
    pub catalogue: &'a Catalogue,
    pub cluster: &'a Cluster,
    pub metric: &'a MetricSettings,
    pub advice: &'a AdviceSettings,
}

#[derive(Debug)]
pub struct Assessment<'a> {
    pub(super) question: Question<'a>,
    pub entry: &'a Entry,
    pub(super) goal: Goal,
    failures: Option<&'a Failures>,
    traits: Traits,
    /// Other apps' routes from where the job would go, by the venue that they lead to.
    cuts: Vec<Cut<'a>>,
    /// The first is the one that the others are compared with: where the job would go, if the app has run there.
    pub forecasts: Vec<Forecast<'a>>,
}

impl<'a> Question<'a> {
    pub fn current(&self) -> Option<&'a str> {
        self.request.current(self.cluster)
    }

    /// The histories that may speak for the job: its owner's, then the site's. Never another user's.
    pub fn histories(&self) -> Vec<Entry> {
        let Request { tags, job_name, uid, .. } = self.request;
        let Some(app) = self.metric.app_of(tags, job_name) else { return Vec::new() };
        let unit = tags.work.as_ref().map(|work| work.unit.as_str());
        let mut owners = [Owner::User(*uid), Owner::Site];
        if self.metric.is_shared(&app) {
            owners.reverse();
        }
        owners.into_iter().flat_map(|owner| self.catalogue.find(owner, &app, unit)).collect()
    }

    /// By the first of `histories` whose own runs allow a comparison, else by the first that allows any.
    pub fn assess(self, histories: &'a [Entry]) -> Option<Assessment<'a>> {
        let failures = histories.iter().find_map(|entry| entry.digest.failures.as_deref());
        let assessments = histories.iter().filter_map(|entry| Assessment::new(self, entry, failures));
        let rank = |assessment: &Assessment<'_>| {
            let compares =
                |other: &Forecast<'_>| matches!(other.doubt, None | Some(Bar::Noise)) && other.venue.is_none();
            let runs_suffice = assessment.forecasts.iter().skip(1).any(compares);
            (assessment.here().is_none(), !runs_suffice, assessment.firm().next().is_none())
        };
        assessments.min_by(|left, right| rank(left).cmp(&rank(right)))
    }

    /// With no factor anywhere, all partitions are taken to share one grid.
    pub(super) fn carbon(&self, partition: &str) -> Option<f64> {
        if self.advice.objective != Objective::Carbon || self.cluster.carbon.is_empty() {
            return Some(1.0);
        }
        self.cluster.carbon.get(partition).copied()
    }

    pub(super) fn lacks_accuracy(&self, partition: &str) -> bool {
        let (tags, module) = (&self.request.tags, self.metric.module(partition));
        let declared = module.accuracy.zip(Input::ra(tags, module).declared());
        declared.is_some_and(|(offered, required)| offered < required) || quantum::falls_short(tags, module)
    }

    pub(super) fn has_whole_nodes_on(&self, partition: &str) -> bool {
        self.request.exclusive || self.cluster.partition(partition).is_some_and(|live| live.exclusive)
    }

    /// `goal` as Slurm would fill it on `partition`.
    pub(super) fn goal_on(&self, partition: &str, goal: Goal) -> Goal {
        let whole_nodes = self.has_whole_nodes_on(partition);
        Goal { demand: Demand { whole_nodes, ..goal.demand }, ..goal }
    }

    /// The place that the others are compared with.
    fn anchor(&self, places: &[Place]) -> Option<usize> {
        let (current, wants_gpus) = (self.current(), self.request.size().gpus > 0);
        let fitness = |&(_, place): &(usize, &Place)| {
            let is_current = current == Some(&place.partition);
            let is_peer = |other: &Place| other.partition != place.partition && other.boundary == place.boundary;
            let compares = place.is_enough() && places.iter().any(|other| other.is_enough() && is_peer(other));
            let suits = !is_current || (place.size.gpus > 0) == wants_gpus;
            // A place that the job cannot use would keep out the others by its boundary or its spread.
            let stands_in = (!is_current && place.is_enough()).then(|| {
                let reached = place.accuracy.zip(self.request.tags.ra).is_some_and(|(seen, ra)| seen.best >= ra);
                (!self.lacks_accuracy(&place.partition), reached)
            });
            let runs = if is_current { 0 } else { place.runs };
            (is_current, place.boundary != Boundary::MIXED, suits, stands_in, compares, runs)
        };
        places.iter().enumerate().rev().max_by_key(fitness).map(|(index, _)| index)
    }

    fn goal(&self, entry: &Entry, anchor: &Place) -> Goal {
        let (tags, places) = (&self.request.tags, &entry.digest.places);
        let typical = anchor.typical(tags.ra);
        let mut size = self.request.size();
        if size.cores == 1 && size.gpus <= 1 {
            size.nodes = 1;
        }
        // Slurm fills in one CPU a node for a job that names none, and may then give it whole nodes.
        let ran_that_small = places.iter().filter_map(Place::least_cores).any(|least| least <= size.cores);
        if size.cores <= size.nodes.max(1) && !ran_that_small {
            size.cores = 0;
        }
        let demand = Demand { work: tags.work.as_ref().map_or(typical.work, |work| work.amount), size, ..typical };
        let (reference, slowest) = (entry.digest.reference, Pace::slowest(places, &demand));
        Goal {
            objective: self.advice.objective,
            demand,
            accuracy_given: tags.ra.is_some(),
            work_given: tags.work.is_some(),
            reference: reference.unwrap_or(slowest),
            yardstick: reference.filter(|_| entry.digest.is_named).unwrap_or(slowest),
            weights: self.metric.weights(&entry.app),
            edge_beta: tags.edge_beta.or_else(|| self.metric.app(&entry.app)?.edge_beta).unwrap_or(0.0),
            cf: Input::cf(tags).value,
            ra: Input::ra(tags, self.metric.module(&anchor.partition)).value,
        }
    }
}

impl<'a> Assessment<'a> {
    fn new(question: Question<'a>, entry: &'a Entry, failures: Option<&'a Failures>) -> Option<Self> {
        let index = question.anchor(&entry.digest.places)?;
        let anchor = &entry.digest.places[index];
        let goal = question.goal(entry, anchor);
        let carbon = question.carbon(&anchor.partition);
        let mut first =
            question.goal_on(&anchor.partition, goal).forecast(&anchor.partition, index, anchor, carbon.unwrap_or(1.0));
        first.doubt =
            if carbon.is_none() { Some(Bar::NoCarbonFactor) } else { (!anchor.is_enough()).then_some(Bar::TooFewRuns) };
        let mut assessment = Self {
            question,
            entry,
            goal,
            failures,
            traits: Traits::default(),
            cuts: Vec::new(),
            forecasts: vec![first],
        };
        assessment.add_own_runs(anchor);
        if carbon.is_some() && (assessment.here().is_some() || question.current().is_none()) {
            assessment.add_similar_apps(anchor);
        }
        Some(assessment)
    }

    fn add_own_runs(&mut self, anchor: &Place) {
        let (here, wants_gpus) = (self.forecasts[0], self.goal.demand.size.gpus > 0);
        let places = || self.entry.digest.places.iter().enumerate();
        let fitness =
            |place: &Place| (place.boundary == anchor.boundary, place.is_enough(), (place.size.gpus > 0) == wants_gpus);
        for (index, place) in places().filter(|(_, place)| place.partition != anchor.partition) {
            let rivals = places().filter(|(_, other)| other.partition == place.partition);
            if rivals.rev().max_by_key(|(_, rival)| fitness(rival)).is_some_and(|(best, _)| best != index) {
                continue;
            }
            let carbon = self.question.carbon(&place.partition);
            let goal = self.question.goal_on(&place.partition, self.goal);
            let mut there = goal.forecast(&place.partition, index, place, carbon.unwrap_or(1.0));
            there.doubt = if place.boundary != anchor.boundary || place.boundary == Boundary::MIXED {
                Some(Bar::Boundary)
            } else if carbon.is_none() || here.doubt == Some(Bar::NoCarbonFactor) {
                Some(Bar::NoCarbonFactor)
            } else {
                let doubt = self.doubt_of(&there, place, self.goal.gap(&here, &there));
                // With nowhere to stay, the thriftiest sets the bound on energy, also where it ties by the objective.
                let is_bound = self.question.current().is_none()
                    && self.question.advice.is_too_hungry(here.joules() / there.joules());
                if is_bound { doubt.and(self.doubt_of(&there, place, here.energy.gap_to(there.energy))) } else { doubt }
            };
            self.forecasts.push(there);
        }
    }

    /// Why the app's own runs do not show that `there` differs by `gap` from the first forecast.
    fn doubt_of(&self, there: &Forecast<'_>, place: &Place, gap: Gap) -> Option<Bar> {
        let here = &self.forecasts[0];
        let unlike = place.unlike || self.place(here).is_some_and(|anchor| anchor.unlike);
        let is_suspect = unlike && there.runs == 1 && here.seconds() > there.seconds() * SUSPECT_SPEEDUP;
        if here.runs.min(there.runs) < ENOUGH && (is_suspect || !gap.is_measured || !gap.is_clear()) {
            Some(Bar::TooFewRuns)
        } else if unlike && gap.spread > gap.gain.abs() {
            Some(Bar::Spread)
        } else {
            // Means decide, and medians are shown. The two must point the same way.
            (!gap.is_clear() || gap.error > 0.0 && gap.gain < 0.0 && there.cost < here.cost).then_some(Bar::Noise)
        }
    }

    /// Predicts the partitions where the app has not run, and confirms those where it has run too little.
    fn add_similar_apps(&mut self, anchor: &Place) {
        let Question { catalogue, request, .. } = self.question;
        let Some(venue) = catalogue.venue(anchor) else { return };
        let own = self.forecasts.len();
        self.traits = Traits::of(anchor);
        let pools = [Owner::Site, Owner::User(request.uid)].into_iter().filter_map(|owner| catalogue.pool(owner));
        pools.for_each(|pool| pool.cut(venue, self.traits, &mut self.cuts));
        self.cuts.sort_by_key(|cut| cut.to);
        self.forecasts.reserve(self.cuts.iter().filter(|cut| cut.links.len() >= ENOUGH as usize).count());
        let mut neighbours = Neighbours::default();
        for route in self.cuts.chunk_by(|left, right| left.to == right.to) {
            if route.iter().map(|cut| cut.links.len()).sum::<usize>() < ENOUGH as usize {
                continue;
            }
            let partition = catalogue.partition(route[0].to);
            let known = self.forecasts[..own].iter().position(|forecast| forecast.partition == partition);
            let needed = known.is_none_or(|index| self.forecasts[index].doubt == Some(Bar::TooFewRuns));
            let voices = if needed { neighbours.gather(route, self.traits, self.entry.id) } else { 0 };
            if voices < ENOUGH {
                continue;
            }
            let index = known.unwrap_or(self.forecasts.len());
            if known.is_none() {
                self.forecasts.push(self.carried(&neighbours, partition));
            }
            let there = &mut self.forecasts[index];
            (there.similar_apps, there.venue) = (voices, Some(route[0].to));
            there.doubt = self.question.carbon(partition).is_none().then_some(Bar::NoCarbonFactor);
        }
    }

    fn carried(&self, neighbours: &Neighbours<'_>, partition: &'a str) -> Forecast<'a> {
        let here = &self.forecasts[0];
        let (energy, time) =
            (neighbours.carry(here.energy, |link| link.energy), neighbours.carry(here.time, |link| link.time));
        Forecast { partition, ..self.goal.moved(here, energy, time, self.question.carbon(partition).unwrap_or(1.0)) }
    }

    /// The partitions on which too few similar apps have run for a forecast, each with the cost by those few.
    pub(super) fn hints(&self) -> impl Iterator<Item = (&'a str, f64)> {
        let mut neighbours = Neighbours::default();
        self.cuts.chunk_by(|left, right| left.to == right.to).filter_map(move |route| {
            let partition = self.question.catalogue.partition(route[0].to);
            let is_heard =
                self.forecast_for(partition).is_none() && neighbours.gather(route, self.traits, self.entry.id) > 0;
            is_heard.then(|| (partition, self.carried(&neighbours, partition).cost))
        })
    }

    pub(super) fn forecast_for(&self, partition: &str) -> Option<&Forecast<'a>> {
        self.forecasts.iter().find(|forecast| forecast.partition == partition)
    }

    pub(super) fn has_failed_on(&self, partition: &str) -> bool {
        self.failures.is_some_and(|failures| failures.partitions.iter().any(|name| name == partition))
    }

    pub(super) fn keeps_failing_on(&self, partition: &str) -> bool {
        self.has_failed_on(partition) && self.failures.is_some_and(|failures| failures.running >= ENOUGH)
    }

    /// Why the evidence does not support a move. Similar apps vote only now, since a submit asks about few partitions.
    pub(super) fn weakness(&self, there: &Forecast<'_>) -> Option<Bar> {
        let (None, Some(venue)) = (there.doubt, there.venue) else { return there.doubt };
        let here = &self.forecasts[0];
        let is_better = there.cost < here.cost;
        // They would have sent the app here. Its own runs outrank them, and take that back as soon as they can.
        let takes_back = || {
            let gap = self.goal.gap(here, there);
            there.runs > 0 && gap.gain > 0.0 && gap.is_clear() && self.others_agree(there, venue, false)
        };
        (!self.others_agree(there, venue, is_better) && !takes_back()).then_some(Bar::Disagreement)
    }

    /// Whether similar apps agree that `there` is better, or else that it is worse.
    fn others_agree(&self, there: &Forecast<'_>, venue: Venue, is_better: bool) -> bool {
        let route = self.cuts.partition_point(|cut| cut.to < venue)..self.cuts.partition_point(|cut| cut.to <= venue);
        let mut neighbours = Neighbours::default();
        neighbours.gather(&self.cuts[route], self.traits, self.entry.id);
        let (here, carbon) = (&self.forecasts[0], self.question.carbon(there.partition).unwrap_or(1.0));
        let gain = |link: &Link| {
            let cost = self.goal.cost_scaled(here, link.energy.exp().into(), link.time.exp().into(), carbon);
            ((here.cost / cost) as f32).ln() * if is_better { 1.0 } else { -1.0 }
        };
        let error = |link: &Link| match (self.goal.objective, link.errors()) {
            (Objective::Cr, [energy, time]) => energy + time,
            (Objective::Energy | Objective::Carbon, [energy, _]) => energy,
            (Objective::Time, [_, time]) => time,
        };
        neighbours.agree(gain, error)
    }

    /// The forecasts that can be compared with the first.
    pub(super) fn firm(&self) -> impl Iterator<Item = &Forecast<'a>> {
        self.forecasts.iter().skip(1).filter(|forecast| self.weakness(forecast).is_none())
    }

    /// The forecast for where the job would go, if the app has run there.
    pub fn here(&self) -> Option<&Forecast<'a>> {
        self.forecasts.first().filter(|first| Some(first.partition) == self.question.current())
    }

    pub fn boundary(&self, forecast: &Forecast<'_>) -> &Boundary {
        &self.entry.digest.places[forecast.place.or(self.forecasts[0].place).unwrap_or(0)].boundary
    }

    /// The amount of work that the forecasts are for.
    pub fn work(&self) -> f64 {
        self.goal.demand.work
    }

    /// What the app's usual overshoot would cost this job.
    pub fn overkill(&self) -> Option<Overkill> {
        self.place(&self.forecasts[0])?.usual_overkill(self.question.request.tags.ra?)
    }

    pub(super) fn place(&self, forecast: &Forecast<'_>) -> Option<&'a Place> {
        self.entry.digest.places.get(forecast.place?)
    }
}
