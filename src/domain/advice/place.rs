//! An app on one partition: what a run costs there, by accuracy, work and size.

use serde::{Deserialize, Serialize};

use super::curve::{Curve, log_odds};
use super::digest::Pace;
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
    sizes: Option<Sizes>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Sizes {
    measure: Measure,
    least: u32,
    most: u32,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    curve: Curve,
    /// The cost goes as size to this power. None where one size was seen.
    exponent: Option<f32>,
    /// The standard deviation of the logarithm from run to run.
    pub spread: f32,
    margin: f32,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overkill {
    pub required: f64,
    pub reached: f64,
    /// The part of the energy that stopping at `required` would have saved.
    pub saving: f64,
}

/// One run as a fit sees it: log-odds, the logarithm of its size over the typical, and the logarithm of a cost.
type Point = (Option<f64>, f64, f64);

impl Place {
    /// `runs` are not empty, and newest first.
    pub fn fit(partition: &str, runs: &[&Run], first: Option<Pace>) -> Self {
        let typical =
            |measure| middles(runs.iter().map(|run| run.size.get(measure)), u32::cmp).map_or(0, |[_, upper]| upper);
        let size =
            Size { gpus: typical(Measure::Gpus), cores: typical(Measure::Cores), nodes: typical(Measure::Nodes) };
        let sizes = Measure::common(runs.iter().map(|run| run.size)).map(|measure| {
            let all = runs.iter().map(|run| run.size.get(measure));
            Sizes { measure, least: all.clone().min().unwrap_or(1), most: all.max().unwrap_or(1) }
        });
        let resize = |run: &Run| sizes.map_or(0.0, |sizes| ratio(run.size, size, sizes.measure).ln());
        let odds: Vec<_> = runs.iter().map(|run| run.accuracy.map(log_odds)).collect();
        let work = Curve::fit(runs.iter().zip(&odds).map(|(run, &x)| (x, run.amount().ln())));
        // Without dates, or with one date for all, the order of the runs says nothing about drift.
        let dated = runs[0].end.is_some() && runs[0].end != runs[runs.len() - 1].end;
        let cost = |of: fn(&Run) -> f64| {
            let point = |(run, &x): (&&Run, _)| (x, resize(run), (of(run) / run.amount() * work.at(x)).ln());
            Cost::fit(&runs.iter().zip(&odds).map(point).collect::<Vec<_>>(), dated)
        };
        let present = if dated { &runs[..runs.len().min(RECENT)] } else { runs };
        Self {
            partition: partition.into(),
            boundary: runs[0].boundary.clone(),
            runs: runs.len() as u32,
            unlike: runs.iter().any(|run| run.work.is_none() || run.user != runs[0].user),
            size,
            sizes,
            energy: cost(|run| run.joules),
            time: cost(|run| run.seconds),
            work,
            accuracy: Accuracy::of(runs, present),
            borrowed: false,
            latency_seconds: median(present.iter().filter_map(|run| run.latency_seconds)).map(stats::compact),
            first,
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
        self.sizes.filter(|sizes| sizes.measure == Measure::Cores).map(|sizes| sizes.least)
    }

    /// The demand that a typical run makes at `accuracy`.
    pub fn typical(&self, accuracy: Option<f64>) -> Demand {
        let accuracy = accuracy.or(self.accuracy.map(|accuracy| accuracy.typical));
        Demand { accuracy, work: self.work.at(accuracy.map(log_odds)), ..Demand::default() }
    }

    /// The size at which `demand` would run here.
    pub fn size_for(&self, demand: &Demand) -> Size {
        let (Some(Sizes { measure, .. }), asked) = (self.sizes, demand.size) else { return self.size };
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

    /// Mean power a node, by which apps are found to be alike.
    pub fn watts(&self) -> f64 {
        let typical = self.typical(None);
        self.joules(&typical).value / self.seconds(&typical).value / f64::from(self.size.nodes.max(1))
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
        if let Some(Sizes { measure, least, most }) = self.sizes {
            let (least, most) = (f64::from(least), f64::from(most));
            let asked = f64::from(self.size_for(demand).get(measure)).clamp(least / MAX_RESIZE, most * MAX_RESIZE);
            value *= (asked / f64::from(self.size.get(measure))).powf(cost.exponent.map_or(ideal, f64::from));
            guessed += (asked / asked.clamp(least, most)).ln().abs() / 2.0;
        }
        Estimate { value, margin: f64::from(cost.margin).hypot(guessed) }
    }
}

fn ratio(size: Size, typical: Size, measure: Measure) -> f64 {
    f64::from(size.get(measure)) / f64::from(typical.get(measure))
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

impl Cost {
    /// Fits size and accuracy in turn, then moves the result to the level of the recent runs.
    fn fit(points: &[Point], dated: bool) -> Self {
        let exponent_beside = |curve: Option<&Curve>| {
            let rest = |&(x, size, y): &Point| (size, y - curve.map_or(0.0, |curve| curve.at(x).ln()));
            stats::slope(points.iter().map(rest).collect()).map(|exponent| exponent.clamp(-1.5, 2.0))
        };
        let curve_beside = |exponent: Option<f64>| {
            Curve::fit(points.iter().map(|&(x, size, y)| (x, y - exponent.unwrap_or(0.0) * size)))
        };
        let mut exponent = exponent_beside(None);
        let mut curve = curve_beside(exponent);
        if exponent.is_some() && curve.parameters() > 1 {
            exponent = exponent_beside(Some(&curve));
            curve = curve_beside(exponent);
        }
        let residual = |&(x, size, y): &Point| y - exponent.unwrap_or(0.0) * size - curve.at(x).ln();
        let mut residuals: Vec<f64> = points.iter().map(residual).collect();
        let steady = if dated { stats::steady(&residuals) } else { points.len() };
        let mut parameters = curve.parameters() + usize::from(exponent.is_some());
        if steady < points.len() {
            residuals.truncate(steady);
            let drift = median_or_zero(residuals.iter().copied());
            residuals.iter_mut().for_each(|residual| *residual -= drift);
            curve.shift(drift);
            parameters = 1;
        }
        let (spread, margin) = stats::spread_and_margin(&residuals, steady.saturating_sub(parameters));
        Self { curve, exponent: exponent.map(|exponent| exponent as f32), spread: spread as f32, margin: margin as f32 }
    }
}
