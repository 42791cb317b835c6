//! The one step that a slurmstepd runs. SPANK says whose it is, and the energy role reports on it.

use std::env;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once};

use super::slurmd::PLUGSTACK_FIX;
use super::{guard, lock, tuning};
use crate::config::slurm_conf::{self, SlurmConf};
use crate::domain::ledger::StepKind;
use crate::domain::tags::JobNames;
use crate::node::step::{Clocks, RunningStep, StepEnergy};
use crate::node::{Folder, Node, NodeError, Site, own_node_name, results};
use crate::slurm::host;
use crate::slurm::spank::Spank;

/// Slurm's thread that polls at `JobAcctGatherFrequency`. The polls for a step's edges and for sstat come from others.
const ROUTINE_POLLER: &CStr = c"acctg";

static STEP: Mutex<Option<RunningStep>> = Mutex::new(None);
static HAS_SPANK: AtomicBool = AtomicBool::new(false);

/// For a slurmstepd in any of its parts: step, prolog or epilog.
pub fn open_node() -> Result<Node, NodeError> {
    let named = env::var("SLURMD_NODENAME").ok();
    let (spool_dir, name) = match (host::spool_dir(), named.clone()) {
        (Some(spool_dir), Some(name)) => (spool_dir, name),
        (_, name) => {
            let slurm = SlurmConf::load(&slurm_conf::path())?;
            (slurm.spool_dir().to_owned(), name.unwrap_or_else(|| own_node_name(&slurm)))
        }
    };
    let folder = Folder::new(&spool_dir, &name);
    let site = if named.is_some() { Site::load_named(&folder, &name)? } else { Site::load(&folder, &name)? };
    Node::open(folder, site)
}

pub fn begin(spank: &Spank) -> Result<(), NodeError> {
    HAS_SPANK.store(true, Ordering::Relaxed);
    let Some((mut start, id)) = spank.step().zip(spank.step_id()) else { return Ok(()) };
    let node = open_node()?;
    match node.announce(&mut start, id) {
        Ok(witness) => guard::spawn("ratio-witness", move || witness.answer(host::is_suspended)),
        Err(error) => log::error!("{error}"),
    }
    let variable = |name: &str| (start.kind != StepKind::Extern).then(|| spank.variable(name)).flatten();
    let clocks = Clocks {
        cpus: node.site().tunes_single_cores.then(|| spank.job_cpus()).flatten(),
        are_set_by_user: !node.site().tuning.partition.is_empty() && tuning::sets_own_clock(variable),
    };
    let mut running = lock(&STEP);
    let step = running.insert(RunningStep::begin_with(node, start, clocks, variable));
    if start.kind == StepKind::Extern {
        return Ok(());
    }
    let [account, partition, job_name] = ["SLURM_JOB_ACCOUNT", "SLURM_JOB_PARTITION", "SLURM_JOB_NAME"]
        .map(|name| spank.variable(name).unwrap_or_default());
    if let Some(tags) = step.tags(JobNames { account: &account, partition: &partition, job_name: &job_name }) {
        tags.environment().iter().for_each(|(name, value)| spank.set_variable(name, value.as_deref()));
    }
    // A job that was submitted from inside another must not report to that one.
    spank.set_variable(results::VARIABLE, None);
    spank.set_variable(results::VARIABLE, Some(&step.create_results_file()?.to_string_lossy()));
    Ok(())
}

pub fn poll() -> Option<StepEnergy> {
    static COMPLAINED: Once = Once::new();
    if !HAS_SPANK.load(Ordering::Relaxed) {
        COMPLAINED.call_once(|| log::error!("{PLUGSTACK_FIX}"));
    }
    let is_routine = nix::sys::prctl::get_name().is_ok_and(|thread| thread.as_c_str() == ROUTINE_POLLER);
    lock(&STEP).as_mut().and_then(if is_routine { RunningStep::routine_poll } else { RunningStep::poll })
}

pub fn end() -> Result<(), NodeError> {
    let step = lock(&STEP).take();
    step.map_or(Ok(()), RunningStep::end)
}
