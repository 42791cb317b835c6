//! An app on one partition: what a run costs there, by accuracy, work and size.

use serde::{Deserialize, Serialize};

use super::cost::{Cost, Point};
use super::curve::{Curve, log_odds};
use super::digest::Pace;
use super::noise::Noise;
use super::sizes::Sizes;
use super::stats::{self, RECENT, median_or_zero};
use super::{ENOUGH, Run};
use crate::domain::energy::Boundary;
use crate::domain::median::{median, middles};
use crate::domain::metric::{Measure, Size};

/// A smaller saving is not called overkill, nor is a smaller overshoot in log-odds: no job stops exactly at its RA.
const LEAST_OVERKILL: f64 = 0.05;
const LEAST_OVERSHOOT: f64 = 0.05;
/// Sizes further than this factor from any seen are predicted as if they were at it.
const MAX_RESIZE: f64 = 8.0;

/// Runs of one boundary, all with GPUs or all without.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub partition: String,
    pub boundary: Boundary,
    pub runs: u32,
    /// The runs may be of unlike sizes: they have no `work` tag, or come from several users.
    pub unlike: bool,
    /// The typical size, for which the curves hold.
    pub size: Size,
    pub sizes: Option<Sizes>,
    /// The typical amount of work, for which `energy` and `time` hold. It may itself grow with accuracy.
    work: Curve,
    pub energy: Cost,
    pub time: Cost,
    pub accuracy: Option<Accuracy>,
    /// The curves have the shape of another place's.
    borrowed: bool,
    pub latency_seconds: Option<f32>,
    /// The app's first good run on the partition.
    pub first: Option<Pace>,
    /// How many of the app's places it ran on before this one, and after its last run here.
    pub earlier: u8,
    pub later: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    pub best: f64,
    pub typical: f64,
    /// Nine runs in ten reached an accuracy between these.
    usual: [f32; 2],
    /// What the latest runs required (0 for nothing) and what they reached, unless they stopped at their own RA.
    unchecked: Option<(f64, f64)>,
}

/// What a job asks of a place. Zeroes in `size` stand for the typical.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    pub accuracy: Option<f64>,
    pub work: f64,
    pub size: Size,
    /// The job gets every core of its nodes, however few it asks for.
    pub whole_nodes: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    /// Half the width of the 90% range, as a logarithm.
    pub margin: f64,
    pub noise: Noise,
    /// How far the size is from any that has been run, as a logarithm.
    pub unseen_size: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overkill {
    pub required: f64,
    pub reached: f64,
    /// The part of the energy that stopping at `required` would have saved.
    pub saving: f64,
}

impl Place {
    /// `runs` are not empty, and newest first.
    pub fn fit(partition: &str, runs: &[&Run], first: Option<Pace>) -> Self {
        let typical =
            |measure| middles(runs.iter().map(|run| run.size.get(measure)), u32::cmp).map_or(0, |[_, upper]| upper);
        let size =
            Size { gpus: typical(Measure::Gpus), cores: typical(Measure::Cores), nodes: typical(Measure::Nodes) };
        let sizes = Sizes::of(runs);
        let amount = |size: Size| sizes.as_ref().map_or(1.0, |sizes| f64::from(size.get(sizes.measure)));
        let odds: Vec<_> = runs.iter().map(|run| run.accuracy.map(log_odds)).collect();
        let work = Curve::fit(runs.iter().zip(&odds).map(|(run, &x)| (x, run.amount().ln())));
        // Without dates, or with one date for all, the order of the runs says nothing about drift.
        let dated = runs[0].end.is_some() && runs[0].end != runs[runs.len() - 1].end;
        let cost = |of: fn(&Run) -> f64| {
            let point = |(run, &log_odds): (&&Run, _)| Point {
                log_odds,
                size: amount(run.size),
                resize: (amount(run.size) / amount(size)).ln(),
                cost: (of(run) / run.amount() * work.at(log_odds)).ln(),
            };
            Cost::fit(&runs.iter().zip(&odds).map(point).collect::<Vec<_>>(), sizes.as_ref(), dated)
        };
        let present = if dated { &runs[..runs.len().min(RECENT)] } else { runs };
        Self {
            partition: partition.into(),
            boundary: runs[0].boundary.clone(),
            runs: runs.len() as u32,
            unlike: runs.iter().any(|run| run.work.is_none() || run.user != runs[0].user),
            size,
            energy: cost(|run| run.joules),
            time: cost(|run| run.seconds),
            sizes,
            work,
            accuracy: Accuracy::of(runs, present),
            borrowed: false,
            latency_seconds: median(present.iter().filter_map(|run| run.latency_seconds)).map(stats::compact),
            first,
            earlier: 0,
            later: 0,
        }
    }

    pub fn is_enough(&self) -> bool {
        self.runs >= ENOUGH
    }

    pub fn shows_cost_of_accuracy(&self) -> bool {
        self.energy.curve.parameters() > 1
    }

    /// Runs that all reached about one accuracy do not show that accuracy is free, so its price is taken from `lender`.
    pub fn borrow_curves(&mut self, lender: &Self) {
        let Some((own, lent)) = self.accuracy.zip(lender.accuracy) else { return };
        let rise_would_show = lender.overkill(own.usual[0].into(), own.usual[1].into()).is_some();
        if self.shows_cost_of_accuracy() || rise_would_show || overshoots(lent.best, own.typical) {
            return;
        }
        let x = log_odds(own.typical);
        self.work = lender.work.through(&self.work, x);
        self.energy.curve = lender.energy.curve.through(&self.energy.curve, x);
        self.time.curve = lender.time.curve.through(&self.time.curve, x);
        self.borrowed = true;
    }

    /// The least size seen, in cores, where cores are the measure.
    pub fn least_cores(&self) -> Option<u32> {
        self.sizes.as_ref().filter(|sizes| sizes.measure == Measure::Cores).map(|sizes| sizes.least)
    }

    /// The demand that a typical run makes at `accuracy`.
    pub fn typical(&self, accuracy: Option<f64>) -> Demand {
        let accuracy = accuracy.or(self.accuracy.map(|accuracy| accuracy.typical));
        Demand { accuracy, work: self.work.at(accuracy.map(log_odds)), ..Demand::default() }
    }

    /// The size at which `demand` would run here.
    pub fn size_for(&self, demand: &Demand) -> Size {
        let (&Some(Sizes { measure, .. }), asked) = (&self.sizes, demand.size) else { return self.size };
        let cores_a_node = self.size.cores.checked_div(self.size.nodes).unwrap_or(0);
        if measure == Measure::Cores && cores_a_node > 0 && (demand.whole_nodes || asked.cores == 0) {
            let nodes = asked.nodes.max(asked.cores.div_ceil(cores_a_node));
            return if nodes > 0 {
                Size { cores: nodes.saturating_mul(cores_a_node), nodes, ..asked }
            } else {
                self.size
            };
        }
        if asked.get(measure) > 0 { asked } else { self.size }
    }

    /// `demand` at the least size seen.
    pub fn smallest(&self, demand: &Demand) -> Demand {
        let size = self.sizes.as_ref().map_or(self.size, |sizes| sizes.at(sizes.least, self.size));
        Demand { size, whole_nodes: false, ..*demand }
    }

    pub fn joules(&self, demand: &Demand) -> Estimate {
        self.estimate(&self.energy, 0.0, demand)
    }

    pub fn seconds(&self, demand: &Demand) -> Estimate {
        self.estimate(&self.time, -1.0, demand)
    }

    /// `estimate` of `demand`, for a job that may stop at any accuracy that is usual here. Its `work` may be known.
    pub fn at_any_accuracy(
        &self,
        demand: &Demand,
        work: Option<f64>,
        estimate: fn(&Self, &Demand) -> Estimate,
    ) -> Estimate {
        let middle = estimate(self, demand);
        let distance = |accuracy: f32| {
            let typical = self.typical(Some(accuracy.into()));
            let edge = Demand { work: work.unwrap_or(typical.work), accuracy: typical.accuracy, ..*demand };
            (estimate(self, &edge).value / middle.value).ln().abs()
        };
        let Some(Accuracy { usual: [low, high], .. }) = self.accuracy else { return middle };
        Estimate { margin: middle.margin.hypot(distance(low).max(distance(high))), ..middle }
    }

    /// Mean power a node, and run time: by these, apps are found to be alike.
    pub fn watts_and_seconds(&self) -> (f64, f64) {
        let typical = self.typical(None);
        let seconds = self.seconds(&typical).value;
        (self.joules(&typical).value / seconds / f64::from(self.size.nodes.max(1)), seconds)
    }

    pub fn overkill(&self, required: f64, reached: f64) -> Option<Overkill> {
        let joules = |accuracy| self.energy.curve.at(Some(log_odds(accuracy)));
        let saving = 1.0 - joules(required) / joules(reached);
        (overshoots(required, reached) && saving >= LEAST_OVERKILL).then_some(Overkill { required, reached, saving })
    }

    /// What the app's habit of running on would waste for a job that needs only `required`.
    pub fn usual_overkill(&self, required: f64) -> Option<Overkill> {
        // Runs that were asked for more than this job needs do not show that it would run on.
        let (_, reached) = self.accuracy?.unchecked.filter(|&(asked, _)| asked <= required)?;
        self.overkill(required, reached)
    }

    /// Where only one size was seen, the `ideal` exponent holds, and the range widens.
    fn estimate(&self, cost: &Cost, ideal: f64, demand: &Demand) -> Estimate {
        let seen = self.accuracy.map(|accuracy| accuracy.typical);
        let x = demand.accuracy.or(seen).map(log_odds);
        let mut value = cost.curve.at(x) * demand.work / self.work.at(x);
        let mut guessed = cost.curve.guessed(x);
        if self.borrowed {
            guessed += (cost.curve.at(x) / cost.curve.at(seen.map(log_odds))).ln().abs() / 2.0;
        }
        let (mut noise, mut unseen_size) = (cost.noise, 0.0);
        let is_only_size =
            |sizes: &&Sizes| sizes.least == sizes.most && self.size_for(demand).get(sizes.measure) == sizes.least;
        if let Some(sizes) = self.sizes.as_ref().filter(|sizes| !is_only_size(sizes)) {
            let (least, most) = (f64::from(sizes.least), f64::from(sizes.most));
            let asked =
                f64::from(self.size_for(demand).get(sizes.measure)).clamp(least / MAX_RESIZE, most * MAX_RESIZE);
            value *= (asked / f64::from(self.size.get(sizes.measure))).powf(cost.exponent.map_or(ideal, f64::from));
            unseen_size = (asked / asked.clamp(least, most)).ln().abs();
            if let Some(&(_, runs)) = sizes.measured.get(sizes.nearest(asked)) {
                value *= sizes.between(&cost.bends, asked).exp();
                noise = noise.among(runs);
            }
        }
        guessed += unseen_size / 2.0;
        Estimate { value, margin: (noise.margin().powi(2) + guessed * guessed).sqrt(), noise, unseen_size }
    }
}

pub fn overshoots(required: f64, reached: f64) -> bool {
    log_odds(reached) - log_odds(required) >= LEAST_OVERSHOOT
}

impl Accuracy {
    fn of(runs: &[&Run], present: &[&Run]) -> Option<Self> {
        let mut reached: Vec<f64> = runs.iter().filter_map(|run| run.accuracy).collect();
        reached.sort_by(f64::total_cmp);
        let (best, tail) = (*reached.last()?, reached.len() / 20);
        let ran_on =
            |run: &&Run| Some((run.ra.unwrap_or(0.0), run.accuracy.filter(|_| run.ra.is_none() || run.overshot())?));
        let (asked, unchecked): (Vec<f64>, Vec<f64>) = present.iter().filter_map(ran_on).unzip();
        Some(Self {
            best,
            usual: [reached[tail], reached[reached.len() - 1 - tail]].map(|accuracy| accuracy as f32),
            typical: median_or_zero(reached),
            unchecked: (unchecked.len() * 2 >= present.len())
                .then(|| (median_or_zero(asked), median_or_zero(unchecked))),
        })
    }
}
