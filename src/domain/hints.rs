//! What a job's owner could do better next time, in plain words.

use super::gpu_use::GpuUse;
use super::job::{Job, Outcome};
use super::live::RunningJob;
use super::report::units;

/// Under a half, since Slurm's accounting shows one thread on each of a node's cores as half of its CPUs.
const FEW_CORES: f64 = 0.4;
const SLACK_GPUS: f64 = 0.15;
/// Samples miss short peaks, and a job that runs out of memory is lost.
const LITTLE_MEMORY: f64 = 0.1;
const MUCH_MEMORY_MB: f64 = 16.0 * 1024.0;
/// A shorter job's peak is not to be trusted.
const MEMORY_SECONDS: f64 = 60.0;
/// Until then a running job may only be starting up.
const START_SECONDS: f64 = 60.0;

pub fn hints(job: &Job) -> Vec<String> {
    let Some(energy) = &job.energy else { return Vec::new() };
    let all = match job.outcome {
        Outcome::TimedOut => {
            let spent = units::energy(energy.joules.total());
            vec![Some(format!("reached its time limit after {spent}: ask for more time, or save checkpoints"))]
        }
        // One that ended early may not have reached its real work.
        Outcome::Failed | Outcome::Cancelled | Outcome::Requeued => Vec::new(),
        Outcome::Completed => {
            let cores = job.utilisation.and_then(|used| cores(used.cores(job.seconds, job.cores)));
            vec![cores, energy.gpus.and_then(gpus), memory(job), overkill(job)]
        }
    };
    all.into_iter().flatten().collect()
}

/// None on memory, whose peak may still come.
pub(crate) fn hints_so_far(job: &RunningJob) -> Vec<String> {
    let each = || job.parts.iter().map(|part| &part.progress);
    if job.lacks_nodes() || each().any(|it| it.seconds < START_SECONDS) {
        return Vec::new();
    }
    let is_known = job.parts.iter().all(|part| part.age.is_some() && part.progress.cpu_seconds.is_some());
    let held = each().map(|it| f64::from(it.cores)).sum::<f64>();
    let cores = job.cpu_use().filter(|_| is_known).and_then(|used| cores((used * held, held)));
    cores.into_iter().chain(job.gpus().and_then(gpus)).collect()
}

fn cores((used, held): (f64, f64)) -> Option<String> {
    let used_text = if used < 0.5 { "less than 1".into() } else { format!("{used:.0}") };
    (held >= 2.0 && used <= FEW_CORES * held).then(|| format!("used {used_text} of {held} cores: ask for fewer"))
}

fn gpus<T>(gpus: GpuUse<T>) -> Option<String> {
    match gpus.mean().filter(|_| gpus.seen_seconds >= gpus.held_seconds / 2.0)? {
        0.0 => Some("did not use its GPUs: check that the program finds them, or ask for none".into()),
        busy @ ..SLACK_GPUS => {
            Some(format!("kept its GPUs {} busy: ask for fewer, or give them work faster", units::percent(busy)))
        }
        _ => None,
    }
}

fn memory(job: &Job) -> Option<String> {
    let memory = job.utilisation?.memory.filter(|_| job.seconds >= MEMORY_SECONDS)?;
    (memory.held_mb >= MUCH_MEMORY_MB && memory.part() < LITTLE_MEMORY).then(|| {
        let [peak, held] = [memory.peak_mb, memory.held_mb].map(units::memory);
        format!("used {peak} of {held} of memory on a node: ask for less, and more jobs fit there")
    })
}

fn overkill(job: &Job) -> Option<String> {
    let joules = job.score.as_ref()?.overkill_joules?;
    Some(format!("went past its required accuracy: stop at $SRATIO_RA, and save about {}", units::energy(joules)))
}
