//! Our threads in slurmd.

use std::env;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::{guard, lock};
use crate::config::slurm_conf::{self, SlurmConf};
use crate::node::after_flag;
use crate::node::agent::{Agent, NodeEnergy};

pub const PLUGSTACK_FIX: &str = "jobs' shares are unknown, because SPANK has not loaded this library: \
     add `optional /path/to/libslurm_ratio.so` to plugstack.conf, naming the file that acct_gather_energy_ratio.so links to";

const SIGN_OFF_PATIENCE: Duration = Duration::from_secs(3);

static AGENT: Mutex<Option<Arc<Agent>>> = Mutex::new(None);
static HAS_SPANK: AtomicBool = AtomicBool::new(false);

/// SPANK loads before slurmd forks into the background, which no thread survives. So the threads
/// start with the energy role, or here if there is to be none and slurmd will not fork.
pub fn spank_loaded() {
    HAS_SPANK.store(true, Ordering::Relaxed);
    if SlurmConf::load(&slurm_conf::path()).is_ok_and(|slurm| slurm.has("AcctGatherEnergyType", "ratio")) {
        return;
    }
    if env::args_os().any(|word| word == "--systemd" || after_flag(&word.to_string_lossy(), 'D').is_some()) {
        start();
    } else if let Err(error) = Agent::prepare() {
        log::error!("{error}");
    }
}

pub fn start() {
    let mut running = lock(&AGENT);
    if running.is_some() {
        return;
    }
    let (agent, mut sampler, mut deliverer) = match Agent::prepare() {
        Ok(prepared) => prepared,
        Err(error) => return log::error!("{error}; this node is not sampled"),
    };
    let (sampling, delivering) = (Arc::clone(&agent), Arc::clone(&agent));
    let mut turns = 0_u64;
    guard::spawn("ratio-sampler", move || {
        sampler.turn();
        turns += 1;
        // By now slurmd has loaded all its plugins, in whichever order.
        if turns == 3 && !HAS_SPANK.load(Ordering::Relaxed) {
            log::error!("{PLUGSTACK_FIX}");
        }
        !sampling.is_stopped()
    });
    guard::spawn("ratio-courier", move || {
        deliverer.turn();
        !delivering.is_stopped()
    });
    match Arc::clone(&agent).inquiries() {
        Ok(turn) => guard::spawn("ratio-inquiry", turn),
        Err(error) => log::error!("{error}; `sratio show` inside a job has only the service's figure"),
    }
    *running = Some(agent);
}

/// Waits only for a last balance: the library is never unmapped, and the ledger survives an exit at any point.
pub fn stop() {
    let Some(agent) = lock(&AGENT).take() else { return };
    agent.stop();
    let (done, finished) = mpsc::channel();
    guard::spawn("ratio-last", move || {
        agent.sign_off().unwrap_or_else(|error| log::error!("{error}"));
        let _ = done.send(());
        false
    });
    let _ = finished.recv_timeout(SIGN_OFF_PATIENCE);
}

pub fn latest() -> Option<NodeEnergy> {
    lock(&AGENT).as_ref()?.latest()
}
