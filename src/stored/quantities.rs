//! Forms of energy, time and their labels.

use serde::{Deserialize, Serializer};

use super::sparse::sparse_record;
use super::{Form, choice, record};
use crate::domain::energy::{self, Microjoules};
use crate::domain::time::{HalfHour, Timestamp};
use crate::domain::{metric, tags};

macro_rules! as_integers {
    ($($live:ident),+) => {$(
        impl Form<$live> for i64 {
            fn write<S: Serializer>(live: &$live, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_i64(live.0)
            }

            fn live(self) -> $live {
                $live(self)
            }
        }
    )+};
}

// Microjoules, and microseconds and half-hours since 1970.
as_integers!(Microjoules, Timestamp, HalfHour);

pub(super) type LiveJoules = energy::Sourced<f64>;
pub(super) type LiveWorkInput = metric::Input<tags::Work>;

sparse_record! {
    Joules = LiveJoules {
        "a" => metered: f64,
        "b" => inferred: f64,
        "c" => assigned: f64,
    }
}

record! {
    Sourced = energy::Sourced {
        "metered" => metered: i64,
        "inferred" => inferred: i64,
        "assigned" => assigned: i64,
    }
}

choice! {
    Rule = energy::Rule {
        "unknown" => Unknown,
        "activity" => Activity,
        "reserved" => Reserved,
        "time" => Time,
        "model" => Model,
        "slurm" => Slurm,
        "mixed" => Mixed,
    }
}

/// Its name, which is checked as it is read.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Boundary(energy::Boundary);

impl TryFrom<String> for Boundary {
    type Error = energy::BadBoundary;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.try_into().map(Self)
    }
}

impl Form<energy::Boundary> for Boundary {
    fn write<S: Serializer>(live: &energy::Boundary, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(live.as_str())
    }

    fn live(self) -> energy::Boundary {
        self.0
    }
}
