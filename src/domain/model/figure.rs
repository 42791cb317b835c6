//! An estimate, with its range and what it was made from.

use serde::{Deserialize, Serialize};

use crate::domain::energy::{Boundary, Sourced};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub joules: Sourced<f64>,
    /// The low and the high end, in joules.
    pub range: Option<(f64, f64)>,
    /// The range is wider because Slurm's CPUs may be cores or threads.
    pub threads_unknown: bool,
    pub fitted: Option<Fitted>,
}

/// The metered jobs of the partition that a figure was made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fitted {
    pub jobs: u32,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    /// Their median for one node.
    pub node_watts: f64,
    /// Their draw rose with their CPU time, and so does this figure.
    pub by_cpu_time: bool,
    /// They had no node list, and only their size says that they had whole nodes.
    pub presumed_whole: bool,
    /// They had no metered GPU, so the job's GPUs come from the model.
    pub gpus_added: bool,
}
