//! Which part of which card a job holds.

use std::path::Path;

use crate::domain::receipt::GpuClaim;

/// `variable` looks a name up in the prolog's environment; `state_dir` is that of [`Sensors`](super::Sensors).
pub fn claims(variable: impl Fn(&str) -> Option<String>, _node: &str, _state_dir: &Path) -> Vec<GpuClaim> {
    let listed = variable("SLURM_JOB_GPUS").unwrap_or_default();
    listed.split(',').filter_map(|index| Some(GpuClaim { card: index.parse().ok()?, parts: 1, of: 1 })).collect()
}
