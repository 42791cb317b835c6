//! What can go wrong with a sensor, in the words that an admin reads.

use serde::{Deserialize, Serialize};

/// Lasts until the sensor gives a good reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(super) enum Trouble {
    #[error("{0}")]
    Unreadable(String),
    #[error("its readings have stopped coming")]
    Silent,
    #[error("it reads zero, which is not a real measurement")]
    Zero,
    #[error("it reads an impossible value")]
    Absurd,
    #[error("it is stuck at one value")]
    Stuck,
}

/// Happens once, and costs one interval its `metered` label.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(super) enum Incident {
    #[error("its counter was reset")]
    Reset,
    #[error("its counter jumped by an impossible {joules:.0} J")]
    Leap { joules: f64 },
    #[error("it was not read for {seconds:.0} s, in which it may have wrapped more than once")]
    Unwatched { seconds: f64 },
}
