//! One user's failed runs of an app, which no completed run has made good yet.

use serde::{Deserialize, Serialize};

use super::ENOUGH;
use crate::domain::report::units;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failures {
    /// Those since the last completed run, and what they took.
    pub(crate) running: u32,
    pub(crate) seconds: f64,
    pub(crate) joules: f64,
    /// How many of those have all of their energy in `joules`.
    pub(crate) measured: u32,
    /// Where the app has failed, and not completed since.
    pub(crate) partitions: Vec<String>,
}

impl Failures {
    pub(super) fn warning(&self, app: &str) -> Option<String> {
        let Self { running, seconds, joules, measured, .. } = *self;
        (running >= ENOUGH).then(|| {
            let (energy, time) = (units::energy(joules), units::rough_duration(seconds));
            let cost = match (joules > 0.0, measured == running) {
                (true, true) => format!("used {energy} in {time}"),
                (true, false) => format!("used at least {energy} in {time}"),
                (false, _) => format!("took {time}, and their energy is unknown"),
            };
            format!("your last {running} runs of {app} failed: they {cost}. Try a short run first")
        })
    }
}
