//! What a study says of the site's settings: the best so far, and the one to try next. Costs are logarithms.

use super::{Fault, LogCost, SettingRuns, Study};
use crate::domain::advice::ENOUGH;
use crate::domain::tuning::{Knob, PartitionTuning, Setting};

/// Runs that scatter more than this are taken to have had unlike inputs.
const MAX_NOISE: f64 = 0.2;
/// A smaller saving is not worth changing the hardware for.
const LEAST_GAIN: f64 = 0.01;
/// In standard errors: how far within the bound on time a setting must be, and how clear a gain or a loss.
const SAFE: f64 = 1.3;
const CLEAR: f64 = 1.5;
/// In standard errors: how much better than it looks a setting is hoped to be.
const HOPE: f64 = 0.7;
/// A setting that may be too slow gets only so many runs to show that it is not.
const DOUBTFUL_TRIES: u32 = 3;
/// Where the list is fine, a step passes over settings, up to this far. Settings that are closer are not told apart.
const LONGEST_STEP: f64 = 0.1;
const SHORTEST_STEP: f64 = 0.02;
/// A trial needs at least this many times the usual run time.
const TRIAL_ROOM: f64 = 1.35;
/// Near the lowest power cap, time grows with about this power of the cut. Under a clock it grows at most in proportion.
const STEEPEST: f64 = 2.5;

/// What a job asks of a setting.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub ra: Option<f64>,
    pub work: Option<f64>,
    pub limit_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Plan {
    pub learned: Option<Learned>,
    pub trial: Option<Setting>,
    /// The time limit keeps out a trial, or a setting that would save energy.
    pub lacks_room: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Learned {
    pub setting: Setting,
    pub runs: u32,
    /// Against the hardware's own setting.
    pub change: LogCost,
}

/// Why a study allows no plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unready {
    TooFewControls,
    UnlikeRuns,
}

/// A listed setting that has been tried.
#[derive(Clone, Copy, Debug)]
struct Step {
    setting: Setting,
    runs: u32,
    tries: u32,
    /// Against the hardware's own setting, and the standard error of that.
    change: LogCost,
    error: LogCost,
    is_out: bool,
}

struct Learner<'a> {
    study: &'a Study,
    tuning: &'a PartitionTuning,
    /// Highest first.
    steps: Vec<Step>,
    bound: f64,
    /// How much longer the job can take, and still end within its time limit.
    room: f64,
}

impl Plan {
    pub fn of(study: &Study, tuning: &PartitionTuning, needs: Needs) -> Result<Self, Unready> {
        if study.own.runs < ENOUGH {
            return Err(Unready::TooFewControls);
        } else if study.noise.time.max(study.noise.energy) > MAX_NOISE {
            return Err(Unready::UnlikeRuns);
        }
        let longest = study.own.cost.time + needs.work.unwrap_or(study.most_work).ln() + study.overrun;
        let room = needs.limit_seconds.map_or(f64::INFINITY, |limit| limit.ln() - longest);
        let learner =
            Learner { study, tuning, steps: steps(study, tuning, needs.ra), bound: tuning.max_slowdown.ln(), room };
        let best = learner.best(room);
        let wanted = learner.step_down(best).or_else(|| learner.step_up(best?)).or_else(|| learner.repeat(best));
        let trial = wanted.filter(|&setting| learner.has_room_for(setting));
        Ok(Self {
            learned: best.map(|Step { setting, runs, change, .. }| Learned { setting, runs, change }),
            trial,
            lacks_room: trial != wanted || best.is_none() && learner.best(f64::INFINITY).is_some(),
        })
    }
}

fn steps(study: &Study, tuning: &PartitionTuning, ra: Option<f64>) -> Vec<Step> {
    let (own, noise) = (&study.own, study.noise);
    // What is below a setting that ran out of time is slower still.
    let timed_out = study.points.iter().find(|point| point.fault == Some(Fault::TimedOut)).and_then(|it| it.setting);
    let step = |point: &SettingRuns| {
        let setting = point.setting.filter(|&setting| tuning.allows(setting))?;
        let is_out = point.fault_at(ra).is_some() || point.setting < timed_out;
        let part = (f64::from(point.runs).recip() + f64::from(own.runs).recip()).sqrt();
        (point.runs > 0 || is_out).then_some(Step {
            setting,
            runs: point.runs,
            tries: point.tries,
            change: LogCost { time: point.cost.time - own.cost.time, energy: point.cost.energy - own.cost.energy },
            error: LogCost { time: noise.time * part, energy: noise.energy * part },
            is_out,
        })
    };
    study.points.iter().filter_map(step).collect()
}

/// How far `lower` is below `upper`.
fn distance(upper: Setting, lower: Setting) -> f64 {
    (f64::from(upper.value()) / f64::from(lower.value())).ln()
}

impl Step {
    fn most_time(&self) -> f64 {
        self.change.time + SAFE * self.error.time
    }

    fn most_energy(&self) -> f64 {
        self.change.energy + CLEAR * self.error.energy
    }
}

impl Learner<'_> {
    fn usable(&self) -> impl Iterator<Item = Step> {
        self.steps.iter().copied().filter(|step| !step.is_out)
    }

    fn best(&self, room: f64) -> Option<Step> {
        let pays = |step: &Step| step.most_energy() < 0.0 && step.change.energy < -LEAST_GAIN;
        let fits = |step: &Step| step.most_time() <= self.bound.min(room);
        self.usable().filter(pays).filter(fits).min_by(|one, other| one.change.energy.total_cmp(&other.change.energy))
    }

    /// An untried setting below those that still look worth going on from, and above the first that does not.
    fn step_down(&self, best: Option<Step>) -> Option<Setting> {
        let (mut last, mut least, mut wall) = (None, 0.0, None);
        for step in self.steps.iter().filter(|step| best.is_none_or(|best| step.setting <= best.setting)) {
            // Energy cannot rise while a setting costs no time, so there a rise is chance.
            let is_past_the_least =
                step.change.energy - least > CLEAR * step.error.energy && step.change.time > CLEAR * step.error.time;
            if step.is_out || step.change.time > self.bound || is_past_the_least {
                wall = Some(step.setting);
                break;
            }
            (last, least) = (Some(step), step.change.energy.min(least));
        }
        let mut open = self.tuning.settings.iter().copied().filter(|&setting| wall.is_none_or(|wall| setting > wall));
        let Some(last) = last else { return open.next() };
        let reach = (self.bound - last.change.time.max(0.0)).min(LONGEST_STEP);
        let reach = wall.map_or(reach, |wall| reach.min(distance(last.setting, wall) / 2.0));
        // A clock that is quicker and hungrier than the hardware's own lies above that by at least its gain in speed.
        let is_above_own = self.tuning.knob != Knob::GpuWatts && last.most_time() < 0.0 && last.change.energy > 0.0;
        let reach = if is_above_own { -last.change.time } else { reach };
        let is_apart = |&setting: &Setting| {
            distance(last.setting, setting) >= SHORTEST_STEP
                && wall.is_none_or(|wall| distance(setting, wall) >= SHORTEST_STEP)
        };
        let mut below = open.filter(is_apart);
        let nearest = below.next()?;
        let next = below.take_while(|&setting| distance(last.setting, setting) <= reach).last().unwrap_or(nearest);
        (!self.would_be_too_slow(last, next)).then_some(next)
    }

    /// Each step down costs at least as much time as the one before.
    fn would_be_too_slow(&self, last: &Step, next: Setting) -> bool {
        self.usable().filter(|above| above.setting > last.setting).any(|above| {
            let onward = distance(last.setting, next) / distance(above.setting, last.setting);
            let time = last.change.time + (last.change.time - above.change.time) * onward;
            time - CLEAR * (last.error.time * (1.0 + onward)).hypot(above.error.time * onward) > self.bound
        })
    }

    /// The best may have been found by hand, or be all that is left after a change.
    fn step_up(&self, best: Step) -> Option<Setting> {
        let mut above = self.tuning.settings.iter().copied().rev().filter(|&setting| setting > best.setting);
        let next = above.find(|&setting| distance(setting, best.setting) >= LONGEST_STEP / 2.0)?;
        let reach = distance(next, best.setting).max(LONGEST_STEP);
        let is_near = |step: &Step| step.setting > best.setting && distance(step.setting, best.setting) <= reach;
        (!self.steps.iter().any(is_near)).then_some(next)
    }

    /// A setting that may be better than the best, but has run too little to tell.
    fn repeat(&self, best: Option<Step>) -> Option<Setting> {
        let hope = |step: &Step| step.change.energy - HOPE * self.study.noise.energy / f64::from(step.tries).sqrt();
        let to_beat = best.map_or(-LEAST_GAIN, |best| hope(&best).min(best.change.energy - LEAST_GAIN));
        let may_fit = |step: &Step| {
            step.most_time() <= self.bound
                || step.tries < DOUBTFUL_TRIES && step.change.time - HOPE * step.error.time <= self.bound
        };
        let rivals = self.usable().filter(|step| best.is_none_or(|best| best.setting != step.setting));
        let hopeful = rivals.filter(may_fit).filter(|step| hope(step) < to_beat);
        hopeful.min_by(|one, other| hope(one).total_cmp(&hope(other))).map(|step| step.setting)
    }

    fn has_room_for(&self, trial: Setting) -> bool {
        let steepest = if self.tuning.knob == Knob::GpuWatts { STEEPEST } else { 1.0 };
        let worst = |known: Step| known.most_time().max(0.0) + steepest * distance(known.setting, trial).max(0.0);
        self.usable().map(worst).reduce(f64::min).unwrap_or(0.0).max(TRIAL_ROOM.ln()) <= self.room
    }
}
