//! Reads slurmdbd's job records.

use super::{Libslurm, bytes, list, text, user_name};
use crate::domain::accounting::Attempt;
use crate::domain::job::Outcome;
use crate::domain::settlement::{Row, Stage};
use crate::domain::time::Timestamp;
use crate::slurm::{release, sys};

/// The ids that slurmdbd gives these resources at every site.
const TRES_CPU: u32 = 1;
const TRES_MEMORY: u32 = 2;
const TRES_ENERGY: u32 = 3;
const TRES_NODE: u32 = 4;

/// Each with its name in sacct.
const ENDS: [(u32, &str); 10] = [
    (sys::JOB_COMPLETE, "COMPLETED"),
    (sys::JOB_CANCELLED, "CANCELLED"),
    (sys::JOB_FAILED, "FAILED"),
    (sys::JOB_TIMEOUT, "TIMEOUT"),
    (sys::JOB_NODE_FAIL, "NODE_FAIL"),
    (sys::JOB_PREEMPTED, "PREEMPTED"),
    (sys::JOB_BOOT_FAIL, "BOOT_FAIL"),
    (sys::JOB_DEADLINE, "DEADLINE"),
    (sys::JOB_OOM, "OUT_OF_MEMORY"),
    (sys::RATIO_JOB_REQUEUE, "REQUEUED"),
];

pub(super) fn ended_states() -> [u32; 10] {
    ENDS.map(|(state, _)| state)
}

/// # Safety
/// `record` is as libslurm returned it.
pub(super) unsafe fn read(slurm: &Libslurm, record: &sys::slurmdb_job_rec_t, gpu_tres: Option<u32>) -> Row {
    // SAFETY: the record's strings are null or NUL-terminated, and `steps` is null or a list of steps.
    let ([name, user, account, partition, comment, node_list, tres], [system_comment, admin_comment], steps) = unsafe {
        let r = record;
        (
            [r.jobname, r.user, r.account, r.partition, r.derived_es, r.nodes, r.tres_alloc_str].map(|it| text(it)),
            [r.system_comment, r.admin_comment].map(|it| bytes(it)),
            list::items::<sys::slurmdb_step_rec_t>(slurm, r.steps.cast()),
        )
    };
    let amount = |id: u32| {
        let pairs = tres.split(',').filter_map(|pair| pair.split_once('='));
        pairs.filter(|(key, _)| key.parse() == Ok(id)).find_map(|(_, amount)| amount.parse::<f64>().ok())
    };
    let array = (record.array_job_id != 0 && record.array_task_id != sys::NO_VAL)
        .then_some((record.array_job_id, record.array_task_id));
    let label = match array {
        Some((array, task)) => format!("{array}_{task}"),
        None if record.het_job_id != 0 && record.het_job_offset != sys::NO_VAL => {
            format!("{}+{}", record.het_job_id, record.het_job_offset)
        }
        None => record.jobid.to_string(),
    };
    let nodes = match record.alloc_nodes {
        0 => amount(TRES_NODE).unwrap_or_default() as u32,
        count => count,
    };
    // A job that is cancelled while it waits gets its end as its start, and "None assigned" as its nodes.
    let started = ![0, sys::NO_VAL.into()].contains(&record.start)
        && !["", "None assigned", "(unknown)"].contains(&node_list.as_str());
    let extern_step = steps.iter().find(|step| step.step_id.step_id == sys::SLURM_EXTERN_CONT);
    let cpu_seconds = steps.iter().map(|step| step.tot_cpu_sec as f64 + step.tot_cpu_usec as f64 / 1e6);
    let attempt = Attempt {
        id: record.jobid,
        label,
        name,
        // A row that was made from a job's end alone has uid 0, and no partition or count of nodes.
        user: if user.is_empty() && (record.uid != 0 || !partition.is_empty()) { user_name(record.uid) } else { user },
        account,
        partition,
        comment,
        outcome: outcome(record.state),
        resized: record.state == sys::RATIO_JOB_RESIZING,
        submit: Some(Timestamp::from_seconds(record.submit)),
        start: Timestamp::from_seconds(record.start),
        end: Timestamp::from_seconds(record.end),
        suspended_seconds: record.suspended.into(),
        node_list,
        nodes,
        cores: amount(TRES_CPU).unwrap_or_default() as u32,
        gpus: gpu_tres.and_then(amount).unwrap_or_default() as u32,
        memory_mb: amount(TRES_MEMORY).unwrap_or_default(),
        cpu_seconds: (!steps.is_empty()).then(|| cpu_seconds.sum()),
        joules: amount(TRES_ENERGY),
        extern_joules: extern_step.map(|step| step.stats.consumed_energy as f64),
        ..Attempt::default()
    };
    // SAFETY: the string is null or NUL-terminated, so it has a first byte.
    let has_command_line = unsafe { record.submit_line.as_ref() }.is_some_and(|&first| first != 0);
    let script_outcome = match record.exitcode {
        _ if record.timelimit > 0 && attempt.seconds() >= f64::from(record.timelimit) * 60.0 => Outcome::TimedOut,
        0 => Outcome::Completed,
        _ => Outcome::Failed,
    };
    let stage = match (started, record.end != 0) {
        (false, false) => Stage::Waiting,
        (false, true) => Stage::NeverRan,
        (true, false) => Stage::Running,
        (true, true) => Stage::Ended,
    };
    Row {
        attempt,
        stage,
        uid: record.uid,
        restart: release::restart_count(record),
        state: record.state,
        node_failed: record.state == sys::JOB_NODE_FAIL,
        eligible: Timestamp::from_seconds(record.eligible),
        has_command_line,
        script_outcome,
        is_requeued_on_success: false,
        array,
        system_comment,
        admin_comment,
    }
}

fn outcome(state: u32) -> Outcome {
    let named = ENDS.into_iter().chain([(sys::RATIO_JOB_RESIZING, "RESIZING")]).find(|&(code, _)| code == state);
    named.and_then(|(_, name)| Outcome::of_state(name)).unwrap_or(Outcome::Failed)
}

/// `rows` are sorted by id, as slurmdbd's are given.
pub(crate) fn rows_of(rows: &[Row], id: u32) -> &[Row] {
    &rows[rows.partition_point(|row| row.attempt.id < id)..rows.partition_point(|row| row.attempt.id <= id)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_end_has_the_outcome_that_an_import_gives_its_name() {
        assert!(ENDS.iter().all(|&(state, name)| Outcome::of_state(name) == Some(outcome(state))));
        assert_eq!([sys::JOB_PREEMPTED, sys::RATIO_JOB_RESIZING].map(outcome), [Outcome::Cancelled, Outcome::Requeued]);
    }
}
