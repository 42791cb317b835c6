//! What a job held and used, by Slurm's account of it.

use super::Attempt;
use crate::domain::hostlist;
use crate::domain::model::{Alone, Load};
use crate::domain::utilisation::{Utilisation, idle_part};

/// Where a row does not count its nodes.
const USUAL_NODE_CPUS: u32 = 128;
const MAX_NODE_MEMORY_MB: f64 = 32.0 * 1024.0 * 1024.0;
/// Slurm's 32-bit mark for memory that was asked for by the CPU. Some databases still hold it.
const MEMORY_PER_CPU: f64 = 2_147_483_648.0;

impl Load {
    /// None where the row does not say what the job held.
    pub(crate) fn of(attempt: &Attempt) -> Option<Self> {
        let seconds = attempt.seconds();
        let reserved = f64::from(attempt.cores) * seconds;
        let used = attempt.used_cpu_seconds();
        let held_cpu_seconds = Some(reserved).filter(|&reserved| reserved > 0.0).or(used)?;
        let nodes = if attempt.nodes > 0 { attempt.nodes } else { attempt.cores.div_ceil(USUAL_NODE_CPUS).max(1) };
        Some(Self {
            node: hostlist::first(&attempt.node_list).unwrap_or_default(),
            hardware: attempt.hardware,
            seconds,
            node_seconds: f64::from(nodes) * seconds,
            held_cpu_seconds,
            used_cpu_seconds: used.map(|used| used.min(held_cpu_seconds)),
            gpu_seconds: f64::from(attempt.gpus) * seconds,
            gb_seconds: memory_mb(attempt.memory_mb, nodes.into(), attempt.cores.into()) / 1024.0 * seconds,
        })
    }
}

impl Alone {
    pub(crate) fn of(attempt: &Attempt) -> Self {
        let held = f64::from(attempt.cores) * attempt.seconds();
        let used = attempt.used_cpu_seconds().filter(|_| held > 0.0);
        Self { cpu_use: used.map(|used| (used / held).min(1.0)), presumed: false }
    }
}

impl Utilisation {
    /// From Slurm's accounting, which counts threads as CPUs and does not say what the GPUs drew.
    pub(super) fn of_attempts(attempts: &[Attempt]) -> Option<Self> {
        let mut sum = Self::default();
        for rows in attempts.split_inclusive(|attempt| !attempt.resized) {
            let cpu_seconds = rows.iter().filter_map(Attempt::used_cpu_seconds).reduce(|sum, used| sum + used);
            let Some(cpu_seconds) = cpu_seconds.filter(|_| rows.iter().all(|row| row.cores > 0)) else { continue };
            let cores = |row: &Attempt| row.cores.div_ceil(row.hardware.threads_per_core.unwrap_or(1).max(1));
            let core_seconds: f64 = rows.iter().map(|row| f64::from(cores(row)) * row.seconds()).sum();
            sum.core_seconds += core_seconds;
            // One attempt's second threads must not cover for another that did nothing.
            sum.busy_seconds += cpu_seconds.min(core_seconds);
        }
        let has_gpus = attempts.iter().any(|attempt| attempt.gpus > 0);
        (sum.core_seconds > 0.0).then(|| Self { idle_core_part: (!has_gpus).then(|| idle_part(sum.cpu_use())), ..sum })
    }
}

/// An amount that no node has is left out, unless it is one for each CPU that still bears Slurm's mark.
fn memory_mb(written: f64, nodes: f64, cpus: f64) -> f64 {
    let most = MAX_NODE_MEMORY_MB * nodes;
    let each_cpu = [1.0, nodes, cpus].map(|times| written / times - MEMORY_PER_CPU);
    let marked = each_cpu.into_iter().map(|each| each * cpus).find(|all| (1.0..=most).contains(all));
    marked.unwrap_or(if written <= most { written } else { 0.0 })
}
