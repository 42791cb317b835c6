//! `sratio show` from inside a job. Whatever goes wrong, it ends within seconds and does not fail the job.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, anyhow};

use crate::cli::{Global, output};
use crate::domain::live::{Identity, Progress};
use crate::domain::text::printable;
use crate::node::{inquiry, results};
use crate::query::show::Shown;
use crate::query::show_now::{Inside, ShowNow};

/// For the node, and then for the service.
const PATIENCE: Duration = Duration::from_secs(3);

pub fn own_job() -> Option<u32> {
    env::var("SLURM_JOB_ID").ok()?.parse().ok()
}

/// Whether an id that was typed means this very job, and not the array or heterogeneous job that it is a part of.
pub fn is_own_job(typed: &str) -> bool {
    let is_set = |name| env::var_os(name).is_some();
    let is_array = env::var("SLURM_ARRAY_JOB_ID").is_ok_and(|array| array == typed);
    let is_named = |id: u32| identity(id).label == typed || (id.to_string() == typed && !is_array);
    own_job().is_some_and(is_named) && is_set(results::VARIABLE) && !is_set("SLURM_HET_SIZE")
}

pub fn ask(id: u32, global: &Global) -> anyhow::Result<Shown> {
    let inside = Inside { id, identity: identity(id), here: in_time(move || Ok(ask_node(id))).ok().flatten() };
    let query = ShowNow { job: id.to_string(), inside: Some(inside.clone()) };
    let global = Global { db: global.db.clone(), json: global.json };
    in_time(move || global.ask(&query)).or_else(|error| {
        let Some(shown) = inside.alone() else { return Err(error.context("this job's node has no figure for it")) };
        let missing = "only this node's figure for this attempt is known, without carbon and cost";
        output::remark(&printable(&format!("{missing}: {error:#}")));
        Ok(shown)
    })
}

fn ask_node(id: u32) -> Option<(String, Progress)> {
    let mut pulse = inquiry::ask(Path::new(&env::var_os(results::VARIABLE)?), id).ok()?;
    Some((pulse.node, pulse.jobs.pop()?))
}

fn identity(id: u32) -> Identity {
    let variable = |name| env::var(name).unwrap_or_default();
    let (array, task) = (variable("SLURM_ARRAY_JOB_ID"), variable("SLURM_ARRAY_TASK_ID"));
    Identity {
        label: if task.is_empty() { id.to_string() } else { format!("{array}_{task}") },
        name: variable("SLURM_JOB_NAME"),
        user: variable("SLURM_JOB_USER"),
        account: variable("SLURM_JOB_ACCOUNT"),
        partition: variable("SLURM_JOB_PARTITION"),
        nodes: variable("SLURM_JOB_NUM_NODES").parse().unwrap_or(0),
        ..Identity::default()
    }
}

/// The name service, MUNGE and a network file system can each hang, and have no time-out that we could set.
fn in_time<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> anyhow::Result<T> {
    let (done, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || done.send(work())).context("cannot start a thread")?;
    outcome.recv_timeout(PATIENCE).map_err(|_| anyhow!("the service did not answer within {} s", PATIENCE.as_secs()))?
}
