//! One app's measured trade-offs: accuracy against energy, size against throughput, and the best operating point.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::curve::{levels, log_odds};
use super::place::{Demand, Estimate, Place};
use super::stats::median_or_zero;
use super::study::SettingCurve;
use super::{Assessment, Bar, Entry, Evidence, Forecast, Objective, Overkill, Question, Request, Run};
use crate::domain::energy::Boundary;
use crate::domain::metric::{self, Measure, Size};

/// Forecasts keep seven digits, so a smaller difference is none.
const ROUNDING: f64 = 1e-5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tradeoff {
    pub app: String,
    pub unit: String,
    pub objective: Objective,
    pub ra: Option<f64>,
    /// The amount of work that `partitions` and `best` are for.
    pub work: f64,
    pub accuracy: Vec<AccuracyPoint>,
    pub scaling: Vec<ScalingPoint>,
    /// Each at its typical size.
    pub partitions: Vec<OperatingPoint>,
    /// None where no partition has enough runs and has reached `ra`.
    pub best: Option<OperatingPoint>,
    /// A better one by the objective, which is over the energy limit.
    #[serde(default)]
    pub beyond_bound: Option<OperatingPoint>,
    pub overkill: Option<Overkill>,
    /// Power caps and clocks, also for `work`.
    #[serde(default)]
    pub settings: Vec<SettingCurve>,
}

/// The median of the runs that reached about one accuracy, each scaled to the typical work and size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccuracyPoint {
    pub partition: String,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    pub accuracy: f64,
    pub joules: f64,
    pub seconds: f64,
    pub runs: usize,
}

/// The median of the runs of one size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScalingPoint {
    pub partition: String,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    pub measure: Measure,
    pub size: u32,
    /// Work a second.
    pub throughput: f64,
    /// Parallel efficiency against the smallest size.
    pub scalability: f64,
    pub eerc: f64,
    pub runs: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OperatingPoint {
    pub partition: String,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    pub size: Size,
    pub cr: f64,
    pub eerc: f64,
    pub edp: f64,
    pub joules: f64,
    /// None where the nodes' idle power is not known.
    #[serde(default)]
    pub above_idle_j: Option<f64>,
    pub seconds: f64,
    pub runs: u32,
    pub out: Option<Bar>,
}

impl Tradeoff {
    /// `question` names no partition, and `entry` is the digest of `evidence`. None if that holds no run.
    pub fn of(question: Question<'_>, entry: &Entry, evidence: &Evidence) -> Option<Self> {
        let entries = std::slice::from_ref(entry);
        let typical = question.assess(entries)?;
        let sets = evidence.partitions.values().flat_map(|runs| runs.comparable());
        let (mut accuracy, mut scaling, mut sizes) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (place, runs) in entry.digest.places.iter().zip(sets) {
            accuracy.extend(by_accuracy(place, &runs, &entry.digest.places[typical.forecasts[0].place?]));
            scaling.extend(by_size(place, &runs));
            sizes.extend(runs.iter().map(|run| (run.size, &place.partition)));
        }
        let candidates = sizes.into_iter().filter_map(|(size, partition)| {
            let request = Request { tags: question.request.tags.clone(), ..Request::of_size(size) };
            let assessment = Question { request: &request, ..question }.assess(entries)?;
            let there = assessment.forecasts.iter().find(|there| there.partition == partition)?;
            let point = OperatingPoint::of(&assessment, there);
            matches!(point.out, None | Some(Bar::Slowdown | Bar::ExtraEnergy | Bar::Noise))
                .then_some((there.cost, OperatingPoint { out: None, ..point }))
        });
        let [best, beyond_bound] = choose(question, candidates.collect());
        let mut forecasts = typical.forecasts.clone();
        forecasts.sort_by(|left, right| left.cost.total_cmp(&right.cost));
        let listed = |forecast: &Forecast<'_>| {
            let point = OperatingPoint::of(&typical, forecast);
            // Its own size may be within the bound among the partitions, and beyond it among all sizes.
            let beyond = beyond_bound.as_ref().filter(|beyond| beyond.is_at(&point));
            OperatingPoint { out: point.out.or(beyond.and_then(|beyond| beyond.out)), ..point }
        };
        let partitions = forecasts.iter().map(listed).collect();
        Some(Self {
            app: entry.app.clone(),
            unit: entry.unit.clone(),
            objective: question.advice.objective,
            ra: question.request.tags.ra,
            work: typical.work(),
            accuracy,
            scaling,
            partitions,
            best,
            beyond_bound,
            overkill: typical.overkill(),
            settings: Vec::new(),
        })
    }

    /// `partitions`, led by the best point and that beyond the bound, where those are of other sizes.
    pub fn operating_points(&self) -> impl Iterator<Item = &OperatingPoint> {
        let is_listed = |best: &OperatingPoint| self.partitions.iter().any(|point| point.is_at(best));
        self.best.iter().chain(&self.beyond_bound).filter(move |best| !is_listed(best)).chain(&self.partitions)
    }

    pub(crate) fn each_point(&mut self) -> impl Iterator<Item = &mut OperatingPoint> {
        self.best.iter_mut().chain(&mut self.beyond_bound).chain(&mut self.partitions)
    }
}

/// The best of the `points`, each with its cost; and a better one beyond the bound on energy.
fn choose(question: Question<'_>, mut points: Vec<(f64, OperatingPoint)>) -> [Option<OperatingPoint>; 2] {
    let advice = question.advice;
    let fastest = points.iter().map(|(_, point)| point.seconds).fold(f64::INFINITY, f64::min);
    points.retain(|(_, point)| !advice.is_too_slow(point.seconds / fastest));
    points.sort_by(|left, right| left.0.total_cmp(&right.0));
    let thriftiest = points.iter().map(|(_, point)| point.joules).fold(f64::INFINITY, f64::min);
    // On another grid, more joules may still be less carbon.
    let beats = |one: &OperatingPoint, other: &OperatingPoint| {
        let margins = [other.joules / one.joules - 1.0, other.seconds / one.seconds - 1.0];
        margins.iter().all(|&margin| margin > -ROUNDING)
            && margins.iter().any(|&margin| margin > 2.0 * ROUNDING)
            && question.carbon(&one.partition) <= question.carbon(&other.partition)
    };
    let all = || points.iter().map(|(_, point)| point);
    let mut unbeaten = all().filter(|point| !all().any(|other| beats(other, point))).peekable();
    let is_within = |point: &&OperatingPoint| !advice.is_too_hungry(point.joules / thriftiest);
    let beyond = unbeaten.next_if(|point| !is_within(point));
    [
        unbeaten.find(is_within).cloned(),
        beyond.map(|point| OperatingPoint { out: Some(Bar::ExtraEnergy), ..point.clone() }),
    ]
}

impl AccuracyPoint {
    pub fn same_curve(&self, next: &Self) -> bool {
        self.partition == next.partition && self.boundary == next.boundary && self.accuracy < next.accuracy
    }
}

impl ScalingPoint {
    pub fn same_curve(&self, next: &Self) -> bool {
        (&self.partition, &self.boundary, self.measure) == (&next.partition, &next.boundary, next.measure)
    }
}

impl OperatingPoint {
    pub fn is_at(&self, other: &Self) -> bool {
        self.partition == other.partition && self.size == other.size
    }

    fn of(assessment: &Assessment<'_>, forecast: &Forecast<'_>) -> Self {
        let (joules, seconds) = (forecast.joules(), forecast.seconds());
        Self {
            partition: forecast.partition.into(),
            boundary: assessment.boundary(forecast).clone(),
            size: forecast.size,
            cr: forecast.cr,
            eerc: metric::eerc(assessment.work(), joules, seconds, 0.0),
            edp: joules * seconds,
            joules,
            above_idle_j: None,
            seconds,
            runs: forecast.runs,
            out: assessment.bar(forecast),
        }
    }
}

/// Work is that of the `anchor`, so that the partitions' curves compare.
fn by_accuracy(place: &Place, runs: &[&Run], anchor: &Place) -> Vec<AccuracyPoint> {
    let mut reported: Vec<(f64, &Run)> = runs.iter().filter_map(|&run| Some((log_odds(run.accuracy?), run))).collect();
    reported.sort_by(|left, right| left.0.total_cmp(&right.0));
    let point = |level: &[(f64, &Run)]| {
        let accuracy = median_or_zero(level.iter().filter_map(|(_, run)| run.accuracy));
        let typical = anchor.typical(Some(accuracy));
        let scaled = |cost: fn(&Run) -> f64, estimate: fn(&Place, &Demand) -> Estimate| {
            let like = |run: &Run| estimate(place, &Demand { work: run.amount(), size: run.size, ..typical }).value;
            estimate(place, &typical).value * median_or_zero(level.iter().map(|(_, run)| cost(run) / like(run)))
        };
        AccuracyPoint {
            partition: place.partition.clone(),
            boundary: place.boundary.clone(),
            accuracy,
            joules: scaled(|run| run.joules, Place::joules),
            seconds: scaled(|run| run.seconds, Place::seconds),
            runs: level.len(),
        }
    };
    levels(&reported).into_iter().map(point).collect()
}

fn by_size(place: &Place, runs: &[&Run]) -> Vec<ScalingPoint> {
    let Some(measure) = Measure::common(runs.iter().map(|run| run.size)) else { return Vec::new() };
    let mut sizes: BTreeMap<u32, Vec<&Run>> = BTreeMap::new();
    runs.iter().for_each(|&run| sizes.entry(run.size.get(measure)).or_default().push(run));
    let mut smallest = None;
    let point = |(size, runs): (u32, Vec<&Run>)| {
        let throughput = median_or_zero(runs.iter().map(|run| run.amount() / run.seconds));
        let (first_throughput, first_size) = *smallest.get_or_insert((throughput, runs[0].size));
        ScalingPoint {
            partition: place.partition.clone(),
            boundary: place.boundary.clone(),
            measure,
            size,
            throughput,
            scalability: metric::scalability(throughput / first_throughput, runs[0].size, first_size),
            eerc: median_or_zero(runs.iter().map(|run| metric::eerc(run.amount(), run.joules, run.seconds, 0.0))),
            runs: runs.len(),
        }
    };
    sizes.into_iter().map(point).collect()
}
