//! What a job's owner could do better next time, in plain words.

use super::job::{Job, Outcome};
use super::report::units;

/// Under a half, since Slurm's accounting shows one thread on each of a node's cores as half of its CPUs.
const FEW_CORES: f64 = 0.4;
const SLACK_GPUS: f64 = 0.15;
/// Samples miss short peaks, and a job that runs out of memory is lost.
const LITTLE_MEMORY: f64 = 0.1;
const MUCH_MEMORY_MB: f64 = 16.0 * 1024.0;
/// A shorter job's peak is not to be trusted.
const MEMORY_SECONDS: f64 = 60.0;

pub fn hints(job: &Job) -> Vec<String> {
    let Some(energy) = &job.energy else { return Vec::new() };
    let all = match job.outcome {
        Outcome::TimedOut => {
            let spent = units::energy(energy.joules.total());
            vec![Some(format!("reached its time limit after {spent}: ask for more time, or save checkpoints"))]
        }
        // One that ended early may not have reached its real work.
        Outcome::Failed | Outcome::Cancelled | Outcome::Requeued => Vec::new(),
        Outcome::Completed => vec![cores(job), gpus(job), memory(job), overkill(job)],
    };
    all.into_iter().flatten().collect()
}

fn cores(job: &Job) -> Option<String> {
    let (used, held) = job.utilisation?.cores(job);
    let used_text = if used < 0.5 { "less than 1".into() } else { format!("{used:.0}") };
    (held >= 2.0 && used <= FEW_CORES * held).then(|| format!("used {used_text} of {held} cores: ask for fewer"))
}

fn gpus(job: &Job) -> Option<String> {
    let gpus = job.energy.as_ref()?.gpus.filter(|gpus| gpus.seen_seconds >= gpus.held_seconds / 2.0)?;
    match gpus.mean()? {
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
