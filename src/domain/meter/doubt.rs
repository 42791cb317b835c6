//! A run of readings that are not believed yet.

use serde::{Deserialize, Serialize};

use super::history::Standing;
use crate::domain::energy::Microjoules;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Doubt {
    /// The first of them. It names the doubt, so that the admin's message stays the same.
    pub first: f64,
    /// The mildest of them, which is the level that has lasted.
    pub level: f64,
    pub is_fall: bool,
    /// Of the latest.
    pub standing: Standing,
    /// When the latest was read.
    pub at: f64,
    /// For how long readings have gone on saying so. Time without a reading does not count.
    pub seconds: f64,
    /// What was left out, and is due if they prove true.
    pub owed: Microjoules,
}

impl Doubt {
    /// Adds a reading to `earlier`, or begins anew. `seconds` is the time since the reading before.
    pub fn after(earlier: Option<Self>, watts: f64, is_fall: bool, standing: Standing, at: f64, seconds: f64) -> Self {
        match earlier.filter(|earlier| earlier.is_fall == is_fall) {
            Some(earlier) => {
                let level = if is_fall { earlier.level.max(watts) } else { earlier.level.min(watts) };
                Self { level, standing, at, seconds: earlier.seconds + seconds, ..earlier }
            }
            None => Self { first: watts, level: watts, is_fall, standing, at, seconds: 0.0, owed: Microjoules::ZERO },
        }
    }

    /// What is left at `now` of a doubt that has ended, when readings of the same `standing` come back. A job that
    /// works in turns never stays at its level for long, and has to prove it a turn at a time.
    pub fn resumed(self, standing: Standing, now: f64) -> Option<Self> {
        let fading = match standing {
            Standing::Unusual => 0.05,
            Standing::Unlikely => 1.0,
            Standing::Usual | Standing::Impossible => return None,
        };
        let seconds = self.seconds - fading * (now - self.at);
        (standing == self.standing && seconds > -1.0).then_some(Self { seconds: seconds.max(0.0), ..self })
    }

    /// Whether `watts`, which is believed, is much the level that was doubted.
    pub fn is_borne_out_by(&self, watts: f64) -> bool {
        if self.is_fall { 0.7 * watts <= self.level } else { watts >= 0.7 * self.level }
    }
}
