//! Predicts a job on every partition that there is evidence for, and picks the best that it can use.

use super::digest::Pace;
use super::forecast::Goal;
use super::place::{Demand, Place};
use super::similar::{Cut, Link, Neighbours};
use super::stats::compact;
use super::{AdviceSettings, Bar, Catalogue, Cluster, Entry, Forecast, Objective, Overkill, Owner, Request};
use crate::domain::energy::Boundary;
use crate::domain::metric::{Input, MetricSettings, Size, quantum};

/// A smaller gain than this part of the cost is rounding.
const LEAST_GAIN: f64 = 1e-4;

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
    goal: Goal,
    /// The app's mean power, and the routes of other apps cut at it, by the venue that they lead to.
    watts: f32,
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
        let assessments = histories.iter().filter_map(|entry| Assessment::new(self, entry));
        let rank = |assessment: &Assessment<'_>| {
            let runs_suffice =
                assessment.forecasts.iter().skip(1).any(|other| other.doubt.is_none() && other.venue.is_none());
            (assessment.here().is_none(), !runs_suffice, assessment.firm().next().is_none())
        };
        assessments.min_by(|left, right| rank(left).cmp(&rank(right)))
    }

    /// With no factor anywhere, all partitions are taken to share one grid.
    fn carbon(&self, partition: &str) -> Option<f64> {
        if self.advice.objective != Objective::Carbon || self.cluster.carbon.is_empty() {
            return Some(1.0);
        }
        self.cluster.carbon.get(partition).copied()
    }

    fn lacks_accuracy(&self, partition: &str) -> bool {
        let (tags, module) = (&self.request.tags, self.metric.module(partition));
        let declared = module.accuracy.zip(Input::ra(tags, module).declared());
        declared.is_some_and(|(offered, required)| offered < required) || quantum::falls_short(tags, module)
    }

    /// `goal` as Slurm would fill it on `partition`.
    fn goal_on(&self, partition: &str, goal: Goal) -> Goal {
        let whole_nodes =
            self.request.exclusive || self.cluster.partition(partition).is_some_and(|live| live.exclusive);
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
        let stand_in = || {
            let throughput = compact(demand.work / anchor.seconds(&demand).value);
            Pace { throughput, latency_seconds: None, size: Size::default() }
        };
        Goal {
            objective: self.advice.objective,
            demand,
            accuracy_given: tags.ra.is_some(),
            work_given: tags.work.is_some(),
            reference: entry.digest.reference.unwrap_or_else(stand_in),
            weights: self.metric.weights(&entry.app),
            edge_beta: tags.edge_beta.or_else(|| self.metric.app(&entry.app)?.edge_beta).unwrap_or(0.0),
            cf: Input::cf(tags).value,
            ra: Input::ra(tags, self.metric.module(&anchor.partition)).value,
        }
    }
}

impl<'a> Assessment<'a> {
    fn new(question: Question<'a>, entry: &'a Entry) -> Option<Self> {
        let index = question.anchor(&entry.digest.places)?;
        let anchor = &entry.digest.places[index];
        let goal = question.goal(entry, anchor);
        let carbon = question.carbon(&anchor.partition);
        let mut first =
            question.goal_on(&anchor.partition, goal).forecast(&anchor.partition, index, anchor, carbon.unwrap_or(1.0));
        first.doubt =
            if carbon.is_none() { Some(Bar::NoCarbonFactor) } else { (!anchor.is_enough()).then_some(Bar::TooFewRuns) };
        let mut assessment = Self { question, entry, goal, watts: 0.0, cuts: Vec::new(), forecasts: vec![first] };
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
            let blurred =
                || self.goal.spread(anchor).max(self.goal.spread(place)) > (there.cost / here.cost).ln().abs();
            there.doubt = if place.boundary != anchor.boundary || place.boundary == Boundary::MIXED {
                Some(Bar::Boundary)
            } else if carbon.is_none() || here.doubt == Some(Bar::NoCarbonFactor) {
                Some(Bar::NoCarbonFactor)
            } else if !(anchor.is_enough() && place.is_enough()) {
                Some(Bar::TooFewRuns)
            } else {
                ((anchor.unlike || place.unlike) && blurred()).then_some(Bar::Spread)
            };
            self.forecasts.push(there);
        }
    }

    /// Predicts the partitions where the app has not run, and confirms those where it has run too little.
    fn add_similar_apps(&mut self, anchor: &Place) {
        let Question { catalogue, request, .. } = self.question;
        let Some(venue) = catalogue.venue(anchor) else { return };
        let (here, own) = (self.forecasts[0], self.forecasts.len());
        self.watts = anchor.watts() as f32;
        let pools = [Owner::Site, Owner::User(request.uid)].into_iter().filter_map(|owner| catalogue.pool(owner));
        pools.for_each(|pool| pool.cut(venue, self.watts, &mut self.cuts));
        self.cuts.sort_by_key(|cut| cut.to);
        self.forecasts.reserve(self.cuts.len());
        let mut neighbours = Neighbours::default();
        for route in self.cuts.chunk_by(|left, right| left.to == right.to) {
            let partition = catalogue.partition(route[0].to);
            let known = self.forecasts[..own].iter().position(|forecast| forecast.partition == partition);
            let needed = known.is_none_or(|index| self.forecasts[index].doubt == Some(Bar::TooFewRuns));
            if !needed || !neighbours.gather(route, self.watts, self.entry.id) {
                continue;
            }
            let carbon = self.question.carbon(partition);
            let index = known.unwrap_or_else(|| {
                let energy = neighbours.carry(here.energy, |link| link.energy);
                let time = neighbours.carry(here.time, |link| link.time);
                let moved = self.goal.moved(&here, energy, time, carbon.unwrap_or(1.0));
                self.forecasts.push(Forecast { partition, ..moved });
                self.forecasts.len() - 1
            });
            let there = &mut self.forecasts[index];
            (there.similar_apps, there.venue) = (neighbours.count(), Some(route[0].to));
            there.doubt = carbon.is_none().then_some(Bar::NoCarbonFactor);
        }
    }

    /// Why the evidence does not support a move. Similar apps vote only now, since a submit asks about few partitions.
    fn weakness(&self, there: &Forecast<'_>) -> Option<Bar> {
        let (None, Some(venue)) = (there.doubt, there.venue) else { return there.doubt };
        let route = self.cuts.partition_point(|cut| cut.to < venue)..self.cuts.partition_point(|cut| cut.to <= venue);
        let mut neighbours = Neighbours::default();
        neighbours.gather(&self.cuts[route], self.watts, self.entry.id);
        let (here, carbon) = (&self.forecasts[0], self.question.carbon(there.partition)?);
        let same_way = |link: &Link| {
            let cost = self.goal.cost_scaled(here, link.energy.exp().into(), link.time.exp().into(), carbon);
            (cost < here.cost) == (there.cost < here.cost)
        };
        (!neighbours.agree(same_way)).then_some(Bar::Disagreement)
    }

    /// The forecasts that can be compared with the first.
    fn firm(&self) -> impl Iterator<Item = &Forecast<'a>> {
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

    /// Why the job cannot reach its RA where it would go.
    pub fn unfit_here(&self) -> Option<Bar> {
        match self.here() {
            Some(here) => self.accuracy_bar(here),
            None => self.question.lacks_accuracy(self.question.current()?).then_some(Bar::DeclaredAccuracy),
        }
    }

    /// Why the job should not be sent to the partition of `forecast`.
    pub fn bar(&self, forecast: &Forecast<'_>) -> Option<Bar> {
        if self.here().is_some_and(|here| here.partition == forecast.partition) {
            return self.accuracy_bar(forecast);
        }
        self.site_bar(forecast).or_else(|| self.accuracy_bar(forecast)).or_else(|| self.doubt(forecast))
    }

    /// Whether the job could run there and reach its RA, however little evidence there is.
    pub(super) fn is_open(&self, forecast: &Forecast<'_>) -> bool {
        let is_current = self.question.current() == Some(forecast.partition);
        (is_current || self.site_bar(forecast).is_none()) && self.accuracy_bar(forecast).is_none()
    }

    /// The partition to move to, among those `allowed`. None means stay.
    pub fn best(&self, allowed: impl Fn(&Forecast<'_>) -> bool) -> Option<&Forecast<'a>> {
        let to_beat = match (self.here(), self.unfit_here(), self.question.current()) {
            (_, Some(_), _) => f64::INFINITY,
            (Some(here), None, _) => here.cost * (1.0 - LEAST_GAIN),
            (None, None, Some(_)) => return None,
            // With nowhere to stay, the best is named if anything could be compared with it, or was ruled out.
            (None, None, None) if self.firm().next().is_some() => f64::INFINITY,
            (None, None, None) if self.forecasts.iter().any(|other| self.accuracy_bar(other).is_some()) => {
                f64::INFINITY
            }
            (None, None, None) => return None,
        };
        let mut candidates: Vec<&Forecast<'a>> = Vec::with_capacity(self.forecasts.len());
        candidates.extend(self.forecasts.iter().filter(|forecast| forecast.cost < to_beat));
        // The first is nearly always taken, so they are not sorted.
        loop {
            let cheapest =
                (0..candidates.len()).min_by(|&left, &right| candidates[left].cost.total_cmp(&candidates[right].cost));
            let forecast = candidates.remove(cheapest?);
            if allowed(forecast) && self.bar(forecast).is_none() {
                return Some(forecast);
            }
        }
    }

    /// What the app's usual overshoot would cost this job.
    pub fn overkill(&self) -> Option<Overkill> {
        self.entry.digest.places[self.forecasts[0].place?].usual_overkill(self.question.request.tags.ra?)
    }

    /// The GPUs that `forecast` counts on, where the job asks for none.
    pub fn missing_gpus(&self, forecast: &Forecast<'_>) -> Option<u32> {
        (self.goal.demand.size.gpus == 0 && forecast.size.gpus > 0).then_some(forecast.size.gpus)
    }

    /// Whether `forecast` takes a job that asks for no GPU to GPU nodes from elsewhere.
    pub(super) fn newly_on_gpus(&self, forecast: &Forecast<'_>) -> bool {
        let only_gpus = |name| self.question.cluster.partition(name).is_some_and(|live| live.has_only_gpu_nodes());
        self.goal.demand.size.gpus == 0
            && only_gpus(forecast.partition)
            && !self.question.current().is_some_and(only_gpus)
    }

    fn doubt(&self, forecast: &Forecast<'_>) -> Option<Bar> {
        let usable_here = self.here().filter(|here| self.accuracy_bar(here).is_none());
        match (self.weakness(forecast), usable_here) {
            // A job that has to leave needs no comparison with the partition that it leaves.
            (Some(Bar::TooFewRuns | Bar::Spread), None)
                if forecast.runs >= super::ENOUGH && self.unfit_here().is_some() =>
            {
                None
            }
            (None, Some(here)) => {
                let cap = self.question.advice.max_slowdown?;
                (forecast.seconds() > here.seconds() * cap).then_some(Bar::Slowdown)
            }
            (None, None) if self.question.current().is_none() => {
                let cap = self.question.advice.max_slowdown?;
                let mut usable =
                    self.forecasts.iter().filter(|other| self.is_open(other) && self.weakness(other).is_none());
                usable.any(|other| forecast.seconds() > other.seconds() * cap).then_some(Bar::Slowdown)
            }
            (doubt, _) => doubt,
        }
    }

    fn site_bar(&self, forecast: &Forecast<'_>) -> Option<Bar> {
        let Question { request, cluster, advice, .. } = self.question;
        if advice.exclude.iter().any(|name| name == forecast.partition) {
            return Some(Bar::Excluded);
        }
        cluster.partitions.as_ref()?;
        let Some(live) = cluster.partition(forecast.partition) else { return Some(Bar::Down) };
        // An imported run does not say what it held. That the site ran it on GPU nodes is taken as a sign.
        let uses_gpus = forecast.size.gpus > 0
            || forecast.place.is_some_and(|index| self.entry.digest.places[index].size.cores == 0);
        let gpus = self.missing_gpus(forecast).unwrap_or(0);
        live.bar(request, cluster.defaults.get(&request.uid), gpus, forecast.seconds())
            .or_else(|| (!uses_gpus && self.newly_on_gpus(forecast)).then_some(Bar::Gpus))
    }

    fn accuracy_bar(&self, forecast: &Forecast<'_>) -> Option<Bar> {
        if self.question.lacks_accuracy(forecast.partition) {
            return Some(Bar::DeclaredAccuracy);
        }
        let (required, places) = (self.question.request.tags.ra?, &self.entry.digest.places);
        let mut reported = places.iter().filter_map(|place| Some((&place.partition, place.accuracy?.best))).peekable();
        reported.peek()?;
        (!reported.any(|(partition, best)| partition == forecast.partition && best >= required))
            .then_some(Bar::AccuracyNotSeen)
    }
}
