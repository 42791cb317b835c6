//! The mark of a job that others can be estimated from.

use serde::{Deserialize, Serialize};

/// Marks the energy of a job that had its nodes to itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Alone {
    /// CPU time over the time of the CPUs that it held.
    pub cpu_use: Option<f64>,
    /// It has no node list, but no job of its partition held more CPUs on a node.
    pub presumed: bool,
}
