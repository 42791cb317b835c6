//! The nodes within the facility's meter, and the times that lack a factor.

use serde::{Deserialize, Serialize};

use super::tidy;
use crate::domain::factors::{Factors, Kind};
use crate::domain::time::Interval;

/// `nodes_j + remainder_j = meter_j`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Facility {
    /// None, as is the remainder, unless its readings cover all of the report's time.
    pub meter_j: Option<f64>,
    pub nodes_j: f64,
    /// Cooling, storage, network, losses, and whatever of a node is outside its meter.
    pub remainder_j: Option<f64>,
}

impl Facility {
    pub(crate) fn of(factors: &Factors, during: Interval, nodes_j: f64) -> Self {
        let watts = factors.facility.mean("", during);
        let meter_j = watts.map(|watts| tidy(watts * during.end.seconds_since(during.start)));
        Self { meter_j, nodes_j, remainder_j: meter_j.map(|meter| tidy(meter - nodes_j)) }
    }
}

/// In UTC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: Kind,
    pub from: String,
    pub until: String,
}

impl Gap {
    pub(crate) fn new(kind: Kind, during: Interval) -> Self {
        Self { kind, from: during.start.utc(), until: during.end.utc() }
    }
}
