//! A job's power over time, from the curves of its nodes and attempts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Curve, FINEST_SECONDS, MAX_BINS, Reached};
use crate::domain::time::{HalfHour, Interval, Timestamp};

const FINEST: f64 = FINEST_SECONDS as f64;
/// Only a job with many attempts comes to this.
const MAX_POINTS: usize = 512;
/// A node that puts a job's start further outside Slurm's times has a wrong clock.
const CLOCK_SLACK_SECONDS: f64 = 5.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    /// The highest of the points.
    pub peak_watts: Option<f64>,
    /// When the first node began to charge the job.
    #[serde(rename = "timeline_start")]
    pub start: Option<Timestamp>,
    /// Empty where no node has kept a curve.
    #[serde(rename = "timeline")]
    pub points: Vec<Point>,
    /// The part of the energy that has no curve, and is spread evenly.
    #[serde(rename = "timeline_even_joules")]
    pub even_joules: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub start_s: f64,
    pub seconds: f64,
    pub watts: f64,
}

/// One node's part of an attempt.
#[derive(Clone, Copy)]
pub(crate) struct Trace<'a> {
    pub start: Timestamp,
    pub reached: Reached,
    pub curve: &'a Curve,
    /// The job is still there, and the trace ends only because the node has not told more yet.
    pub goes_on: bool,
}

impl Trace<'_> {
    fn end(&self) -> Timestamp {
        self.start.plus_seconds(self.curve.span(self.reached))
    }

    fn joules_after(&self, time: Timestamp) -> f64 {
        let cut = time.seconds_since(self.start);
        self.curve.pieces(self.reached).map(|(from, to, joules)| joules * part_after(from, to, cut)).sum()
    }

    /// Since `time`, or over its last ten seconds if that is longer.
    fn last_watts(&self, time: Timestamp) -> f64 {
        let since = time.min(self.end().plus_seconds(-FINEST)).max(self.start);
        self.joules_after(since) / self.end().seconds_since(since)
    }
}

/// One attempt.
pub(crate) struct AttemptStretch<'a> {
    during: Interval,
    traces: Vec<Trace<'a>>,
    /// Beyond the traces.
    even_joules: f64,
    /// Where the first of the traces that go on ends.
    all_known_until: Option<Timestamp>,
}

impl<'a> AttemptStretch<'a> {
    /// `start` and `end` are Slurm's, and `joules` include the nodes that have no curve.
    pub fn new(start: Timestamp, end: Timestamp, joules: f64, traces: impl Iterator<Item = Trace<'a>>) -> Self {
        let believable = start.plus_seconds(-CLOCK_SLACK_SECONDS)..=end.plus_seconds(CLOCK_SLACK_SECONDS);
        let place = |trace: Trace<'a>| if believable.contains(&trace.start) { trace } else { Trace { start, ..trace } };
        let traces: Vec<_> = traces.map(place).collect();
        let first = traces.iter().map(|trace| trace.start).min();
        let going_on = || traces.iter().filter(|trace| trace.goes_on);
        let all_known_until = going_on().map(Trace::end).min();
        // Nodes report at different moments, which would look like a drop in power at the end. So what some have
        // told beyond the others lasts for as long as all of them together take to draw it.
        let level_end = all_known_until.map(|cut| {
            let beyond: f64 = going_on().map(|trace| trace.joules_after(cut)).sum();
            let watts: f64 = going_on().map(|trace| trace.last_watts(cut)).sum();
            cut.plus_seconds(if watts > 0.0 { beyond / watts } else { 0.0 })
        });
        let last = traces.iter().filter(|trace| !trace.goes_on).map(Trace::end).chain(level_end).max();
        let rest = joules - traces.iter().map(|trace| trace.reached.energy.joules()).sum::<f64>();
        Self {
            during: Interval::new(first.unwrap_or(start), last.unwrap_or(end)),
            even_joules: if rest > joules * 1e-9 { rest } else { 0.0 },
            all_known_until,
            traces,
        }
    }

    fn step(&self) -> f64 {
        let span = self.during.end.seconds_since(self.during.start);
        let coarsest = self.traces.iter().map(|trace| trace.curve.step()).reduce(f64::max).unwrap_or(span);
        coarsest.max(FINEST).max((span / (2 * MAX_BINS) as f64).ceil())
    }
}

impl Timeline {
    /// `stretches` come oldest first. `even_joules` were used throughout them, and `joules` is what all adds up to:
    /// a calibration may have replaced the figures that the nodes modelled.
    pub(crate) fn of(stretches: &[AttemptStretch<'_>], even_joules: f64, joules: f64) -> Self {
        let has_curve = stretches.iter().any(|stretch| !stretch.traces.is_empty());
        let Some(start) = stretches.iter().map(|stretch| stretch.during.start).min().filter(|_| has_curve) else {
            return Self::default();
        };
        let span =
            |stretch: &AttemptStretch<'_>| [stretch.during.start, stretch.during.end].map(|at| at.seconds_since(start));
        let mut grid = Grid::over(stretches.iter().map(|stretch| (span(stretch), stretch.step())));
        let all_seconds: f64 = stretches.iter().map(span).map(|[from, to]| to - from).sum();
        for stretch in stretches {
            let [from, to] = span(stretch);
            grid.add(from, to, stretch.even_joules + even_joules * (to - from) / all_seconds);
            for Trace { start: own_start, reached, curve, goes_on } in &stretch.traces {
                let offset = own_start.seconds_since(start);
                let cut = stretch.all_known_until.filter(|_| *goes_on).map(|cut| cut.seconds_since(start));
                for (from, until, joules) in curve.pieces(*reached) {
                    let (from, until, cut) = (offset + from, offset + until, cut.unwrap_or(f64::MAX));
                    let beyond = joules * part_after(from, until, cut);
                    grid.add(from.min(cut), until.min(cut), joules - beyond);
                    if beyond > 0.0 {
                        grid.add(cut, to, beyond);
                    }
                }
            }
        }
        let found: f64 = grid.joules.iter().sum();
        if found <= 0.0 && joules > 0.0 {
            return Self::default();
        }
        let scale = if found > 0.0 { joules / found } else { 0.0 };
        let point = |(edges, joules): (&[f64], &f64)| {
            let seconds = edges[1] - edges[0];
            Point { start_s: edges[0], seconds, watts: joules * scale / seconds }
        };
        let points: Vec<_> = grid.edges.windows(2).zip(&grid.joules).map(point).collect();
        Self {
            peak_watts: points.iter().map(|point| point.watts).reduce(f64::max),
            start: Some(start),
            points,
            even_joules: scale * (even_joules + stretches.iter().map(|stretch| stretch.even_joules).sum::<f64>()),
        }
    }

    /// To the end of the last point.
    pub fn seconds(&self) -> f64 {
        self.points.last().map_or(0.0, |last| last.start_s + last.seconds)
    }

    pub(crate) fn by_half_hour(&self) -> BTreeMap<HalfHour, f64> {
        let mut joules = BTreeMap::new();
        let Some(start) = self.start else { return joules };
        for Point { start_s, seconds, watts } in &self.points {
            let during = Interval::new(start.plus_seconds(*start_s), start.plus_seconds(start_s + seconds));
            during.half_hours().for_each(|(when, part)| *joules.entry(when).or_default() += part * watts * seconds);
        }
        joules
    }
}

fn part_after(from: f64, to: f64, cut: f64) -> f64 {
    if to <= cut { 0.0 } else { ((to - cut) / (to - from)).min(1.0) }
}

/// Joules between edges, which are seconds from the start.
struct Grid {
    edges: Vec<f64>,
    joules: Vec<f64>,
}

impl Grid {
    /// Each attempt has its own step, and the wait for the next is one point.
    fn over(attempts: impl Iterator<Item = ([f64; 2], f64)>) -> Self {
        let (mut edges, mut end) = (vec![0.0], 0.0_f64);
        for ([from, to], step) in attempts {
            let steps = (0..).map(|index| from.floor() + f64::from(index) * step);
            for edge in steps.take_while(|edge| edge + FINEST <= to || *edge <= from) {
                edges.extend(edges.last().is_some_and(|last| edge >= last + FINEST).then_some(edge));
            }
            edges.extend(edges.last().map(|last| to.ceil().max(last + FINEST)));
            end = end.max(to);
        }
        edges.retain(|&edge| edge == 0.0 || edge + FINEST <= end);
        let stride = edges.len().div_ceil(MAX_POINTS);
        let edges: Vec<_> = edges.into_iter().step_by(stride).chain([end]).collect();
        Self { joules: vec![0.0; edges.len() - 1], edges }
    }

    fn add(&mut self, from: f64, to: f64, joules: f64) {
        let last = self.joules.len() - 1;
        let first = self.edges.partition_point(|&edge| edge <= from).saturating_sub(1).min(last);
        let mut given = 0.0;
        for index in first..=last {
            let edge = self.edges[index + 1];
            if index == last || edge >= to {
                return self.joules[index] += joules - given;
            }
            let due = joules * (edge - from) / (to - from);
            self.joules[index] += due - given;
            given = due;
        }
    }
}
