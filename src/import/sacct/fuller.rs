//! Two dumps of one job, with other columns or steps: the job keeps the best of both.

use crate::domain::energy::Rule;
use crate::domain::job::{Job, JobEnergy};

/// None where `new` tells nothing that `old` lacks. The tags are left to the caller.
pub fn of(old: Job, new: Job, has_more_attempts: bool) -> Option<Job> {
    let is_stronger = has_more_attempts || is_stronger(&new, &old);
    let (mut job, other) = if is_stronger { (new, old) } else { (old, new) };
    let mut tells_more = job.tuned.is_none() && other.tuned.is_some();
    job.tuned = job.tuned.or(other.tuned);
    if !has_more_attempts {
        add_holdings(&mut job, &other);
    }
    for (name, other) in [
        (&mut job.name, other.name),
        (&mut job.user, other.user),
        (&mut job.account, other.account),
        (&mut job.partition, other.partition),
        (&mut job.comment, other.comment),
    ] {
        if name.is_empty() && !other.is_empty() {
            (*name, tells_more) = (other, true);
        }
    }
    (is_stronger || tells_more).then_some(job)
}

/// Gives `job` what `other` knows of its nodes and its use of them, which no score rests on. False if that is nothing.
pub fn add_holdings(job: &mut Job, other: &Job) -> bool {
    let known = |job: &Job| [job.utilisation.is_some(), job.node_seconds.is_some(), !job.node_list.is_empty()];
    let before = known(job);
    (job.utilisation, job.node_seconds) =
        (job.utilisation.or(other.utilisation), job.node_seconds.or(other.node_seconds));
    if job.node_list.is_empty() {
        job.node_list.clone_from(&other.node_list);
    }
    known(job) != before
}

pub fn is_stronger(new: &Job, old: &Job) -> bool {
    new.energy.as_ref().map(strength) > old.energy.as_ref().map(strength)
}

/// The weightiest sign first: our own record, Slurm's figure, every attempt, CPU time, and no estimate at all.
/// A calibration is none, since only `rescore` changes a stored figure for its sake.
fn strength(energy: &JobEnergy) -> [bool; 5] {
    let has_cpu_time = energy.estimated.as_ref().map(|estimated| estimated.load.used_cpu_seconds.is_some());
    [
        !matches!(energy.rule, Rule::Slurm | Rule::Model | Rule::Mixed),
        energy.joules.metered > 0.0,
        !energy.partial,
        has_cpu_time.unwrap_or(energy.joules.assigned <= energy.cryogenic_joules),
        energy.joules.inferred == 0.0 && energy.estimated.is_none(),
    ]
}
