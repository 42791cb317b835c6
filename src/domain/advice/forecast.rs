//! What one job would cost on one partition, and how that is judged.

use serde::{Deserialize, Serialize};

use super::digest::Pace;
use super::noise::Gap;
use super::place::{Demand, Estimate, Place};
use super::similar::Venue;
use super::stats::compact;
use super::{Bar, Objective};
use crate::domain::metric::{self, Size, Weights};

/// Keeps a range finite, however wild the runs.
pub const MAX_MARGIN: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    OwnRuns,
    SimilarApps,
}

#[derive(Clone, Copy, Debug)]
pub struct Forecast<'a> {
    pub partition: &'a str,
    pub(super) energy: Estimate,
    pub(super) time: Estimate,
    pub cr: f64,
    /// The app's own runs there, and the similar apps that were heard.
    pub runs: u32,
    pub similar_apps: u32,
    pub size: Size,
    /// Against the app's first run there, as the record will have it; and against the least size, for the ranking.
    pub(super) scalability: [f64; 2],
    pub(super) latency_seconds: Option<f64>,
    /// By the objective; lower is better.
    pub cost: f64,
    /// Why the evidence does not support a move there, short of what similar apps say.
    pub(super) doubt: Option<Bar>,
    /// Where the similar apps went.
    pub(super) venue: Option<Venue>,
    /// The index of the app's place there.
    pub(super) place: Option<usize>,
}

impl Forecast<'_> {
    pub fn joules(&self) -> f64 {
        self.energy.value
    }

    pub fn seconds(&self) -> f64 {
        self.time.value
    }

    /// Nine runs in ten should fall within the ranges.
    pub fn joules_range(&self) -> [f64; 2] {
        range(self.energy.value, self.energy.margin)
    }

    pub fn seconds_range(&self) -> [f64; 2] {
        range(self.time.value, self.time.margin)
    }

    /// Energy and time err together, so their margins add.
    pub fn cr_range(&self) -> [f64; 2] {
        range(self.cr, self.energy.margin + self.time.margin)
    }

    pub fn basis(&self) -> Basis {
        if self.runs > 0 { Basis::OwnRuns } else { Basis::SimilarApps }
    }
}

impl Estimate {
    pub(super) fn gap_to(self, there: Self) -> Gap {
        Gap::between((self.value, self.noise), (there.value, there.noise))
    }
}

impl Pace {
    /// That of the slowest of `places`, each at its least size.
    pub(super) fn slowest(places: &[Place], demand: &Demand) -> Self {
        let seconds = places.iter().map(|place| place.seconds(&place.smallest(demand)).value).fold(0.0, f64::max);
        let latency_seconds = places.iter().filter_map(|place| place.latency_seconds).reduce(f32::max);
        Self { throughput: compact(demand.work / seconds), latency_seconds, size: Size::default() }
    }
}

fn range(value: f64, margin: f64) -> [f64; 2] {
    let margin = margin.min(MAX_MARGIN);
    [value * (-margin).exp(), value * margin.exp()]
}

/// A job's demand, and all that turns its energy and time into a CR and a cost.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub objective: Objective,
    pub demand: Demand,
    /// Whether the job's tags gave the demand's accuracy, and its work. Else they are the typical ones.
    pub accuracy_given: bool,
    pub work_given: bool,
    pub reference: Pace,
    /// Stands for the reference in the ranking, which must not depend on where the app happened to run first.
    pub yardstick: Pace,
    pub weights: Weights,
    pub edge_beta: f64,
    pub cf: f64,
    pub ra: f64,
}

impl Goal {
    /// From the app's own runs at `place`, which is its `index`th.
    pub fn forecast<'a>(&self, partition: &'a str, index: usize, place: &Place, carbon: f64) -> Forecast<'a> {
        let predict = |estimate: fn(&Place, &Demand) -> Estimate| {
            if self.accuracy_given {
                return estimate(place, &self.demand);
            }
            place.at_any_accuracy(&self.demand, self.work_given.then_some(self.demand.work), estimate)
        };
        let (time, size) = (predict(Place::seconds), place.size_for(&self.demand));
        let throughput = self.demand.work / time.value;
        let efficiency = |first: Pace| metric::scalability(throughput / f64::from(first.throughput), size, first.size);
        let from_smallest = || {
            let smallest = place.smallest(&self.demand);
            metric::scalability(place.seconds(&smallest).value / time.value, size, smallest.size)
        };
        let has_sizes = place.sizes.as_ref().is_some_and(|sizes| sizes.least < sizes.most);
        let unjudged = Forecast {
            partition,
            energy: predict(Place::joules),
            time,
            cr: 0.0,
            runs: place.runs,
            similar_apps: 0,
            size,
            scalability: [place.first.map_or(1.0, efficiency), if has_sizes { from_smallest() } else { 1.0 }],
            latency_seconds: place.latency_seconds.map(f64::from),
            cost: 0.0,
            doubt: None,
            venue: None,
            place: Some(index),
        };
        self.judge(unjudged, carbon)
    }

    /// `here` with another energy and time. Latency goes with time, and scalability is taken to stay.
    pub fn moved<'a>(&self, here: &Forecast<'a>, energy: Estimate, time: Estimate, carbon: f64) -> Forecast<'a> {
        let latency_seconds = here.latency_seconds.map(|latency| latency * time.value / here.time.value);
        self.judge(Forecast { energy, time, latency_seconds, runs: 0, doubt: None, place: None, ..*here }, carbon)
    }

    /// The cost of `here` if its energy and time were multiplied by these factors.
    pub fn cost_scaled(&self, here: &Forecast<'_>, energy: f64, time: f64, carbon: f64) -> f64 {
        let (joules, seconds) = (here.joules() * energy, here.seconds() * time);
        match self.objective {
            Objective::Cr => {
                let latency = here.latency_seconds.map(|own| own * time);
                self.cr(self.yardstick, joules, seconds, latency, here.scalability[1]).recip()
            }
            Objective::Energy => joules,
            Objective::Time => seconds,
            Objective::Carbon => joules * carbon,
        }
    }

    /// By the objective, between two forecasts from the app's own runs.
    pub fn gap(&self, here: &Forecast<'_>, there: &Forecast<'_>) -> Gap {
        let side = |Forecast { energy, time, cost, .. }: &Forecast<'_>| match self.objective {
            Objective::Cr => (*cost, energy.noise.times(time.noise, self.weights.throughput + self.weights.latency)),
            Objective::Energy | Objective::Carbon => (*cost, energy.noise),
            Objective::Time => (*cost, time.noise),
        };
        Gap::between(side(here), side(there))
    }

    fn judge<'a>(&self, forecast: Forecast<'a>, carbon: f64) -> Forecast<'a> {
        let Forecast { energy, time, latency_seconds, scalability: [scalability, _], .. } = forecast;
        let cr = self.cr(self.reference, energy.value, time.value, latency_seconds, scalability);
        Forecast { cr, cost: self.cost_scaled(&forecast, 1.0, 1.0, carbon), ..forecast }
    }

    fn cr(&self, reference: Pace, joules: f64, seconds: f64, latency: Option<f64>, scalability: f64) -> f64 {
        let throughput = self.demand.work / (seconds * f64::from(reference.throughput));
        let tagged = reference.latency_seconds.zip(latency).map(|(reference, own)| f64::from(reference) / own);
        let a = self.weights.a(throughput, tagged.unwrap_or(throughput), scalability);
        let eerc = metric::eerc(self.demand.work, joules, seconds, self.edge_beta * latency.unwrap_or(0.0));
        metric::ratio(a, eerc, self.cf, self.ra)
    }
}
