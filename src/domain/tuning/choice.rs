//! The setting that a job gets at submit.

use super::{Setting, TuningSettings, Wish};
use crate::domain::advice::Request;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// For each partition that the job may start on. One that is absent leaves the hardware as it is.
    pub settings: Vec<(String, Setting)>,
    /// For the submitter: safe to print, with no prefix.
    pub lines: Vec<String>,
}

impl Choice {
    /// `partitions` are those that the job may start on.
    pub fn of(request: &Request, partitions: &[&str], site: &TuningSettings) -> Self {
        let mut choice = Self::default();
        for &name in partitions.iter().filter(|_| !request.sets_own_clock) {
            let Some(tuning) = site.partition.get(name) else { continue };
            match request.tags.tune.unwrap_or(tuning.default) {
                Wish::Fixed(setting) if tuning.allows(setting) => choice.settings.push((name.into(), setting)),
                _ => {}
            }
        }
        choice
    }
}
