//! The part of a job's energy that is an estimate, kept with what is needed to make it anew.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Figure, Load, Model};
use crate::domain::time::HalfHour;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimated {
    pub load: Load,
    /// As it counts in the job's joules.
    pub figure: Figure,
    /// What the nodes or an earlier release made of it, from more than `load` holds. Only a calibration replaces it.
    pub original: Option<Figure>,
    /// When it was used, in any unit. Empty means as the job's other joules were.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub by_half_hour: BTreeMap<HalfHour, f64>,
}

impl Estimated {
    pub(crate) fn new(load: Load, model: &Model) -> Self {
        Self { figure: load.figure(model), load, ..Self::default() }
    }

    /// Adds a later attempt.
    pub(crate) fn add(mut self, later: Self) -> Self {
        self.load.add(&later.load);
        let has_original = self.original.is_some() || later.original.is_some();
        let (sum, part) = (&mut self.figure, later.figure);
        sum.joules += part.joules;
        sum.range = sum.range.zip(part.range).map(|(one, other)| (one.0 + other.0, one.1 + other.1));
        sum.threads_unknown |= part.threads_unknown;
        self.original = has_original.then(|| sum.clone());
        for (half_hour, joules) in later.by_half_hour {
            *self.by_half_hour.entry(half_hour).or_default() += joules;
        }
        self
    }
}
