//! Which submit is the trial and which the control, while earlier ones have not ended yet.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::domain::advice::study::{Learned, Plan, Study};
use crate::domain::metric::Size;
use crate::domain::tuning::Setting;

/// One run in so many is a control.
const CONTROL_EVERY: u32 = 12;
/// A trial that brought no run, as when it was cancelled, is given up after news of so many others.
const PATIENCE: u32 = 10;
/// With more, all are forgotten.
const MAX_STUDIES: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Turn {
    Trial(Setting),
    Learned(Learned),
    Control,
    /// Nothing is learned, and this job is no trial.
    Own,
}

#[derive(Clone, Copy, Debug, Default)]
struct Handed {
    /// The study's `latest`, and the submits since it became that.
    latest: i64,
    submits: u32,
    trial: Option<Awaited>,
}

#[derive(Clone, Copy, Debug)]
struct Awaited {
    setting: Setting,
    tries: u32,
    news: u32,
}

/// By history, partition and size.
#[derive(Debug, Default)]
pub struct Turns(Mutex<HashMap<(u32, String, Size), Handed>>);

impl Turns {
    /// For a job that runs once. A test takes nobody's turn.
    pub(super) fn next(&self, history: u32, study: &Study, plan: Plan, is_test: bool) -> Turn {
        // Held throughout, since submits come side by side and only one of them may be the trial.
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() >= MAX_STUDIES {
            all.clear();
        }
        let handed = all.entry((history, study.partition.clone(), study.size)).or_default();
        if is_test { handed.clone().take(study, plan) } else { handed.take(study, plan) }
    }
}

impl Handed {
    fn take(&mut self, study: &Study, plan: Plan) -> Turn {
        let tries = |setting| study.point(setting).map_or(0, |point| point.tries);
        if self.latest != study.latest {
            let awaited = self.trial.filter(|trial| trial.tries == tries(trial.setting) && trial.news < PATIENCE);
            let trial = awaited.map(|trial| Awaited { news: trial.news + 1, ..trial });
            *self = Self { latest: study.latest, submits: 0, trial };
        }
        self.submits = self.submits.saturating_add(1);
        let is_control = study.since_control.wrapping_add(self.submits).is_multiple_of(CONTROL_EVERY)
            || study.needs_control && self.submits == 1;
        match (plan.trial.filter(|_| self.trial.is_none()), plan.learned) {
            (None, None) => Turn::Own,
            _ if is_control => Turn::Control,
            (Some(setting), _) => {
                self.trial = Some(Awaited { setting, tries: tries(setting), news: 0 });
                Turn::Trial(setting)
            }
            (None, Some(learned)) => Turn::Learned(learned),
        }
    }
}
