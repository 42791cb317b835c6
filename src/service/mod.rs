//! `sratio serve`: takes receipts, scores jobs, writes their records and answers questions.
//!
//! ```text
//! listener --> intake (verify, one commit for many, acknowledge) --> scorer --> recorder --> slurmdbd
//!       \-> queries (queries, /metrics)                    sweeper --^     \-> feeder --> advice snapshot
//! ```
//!
//! All work that is left to do is in the database, so the process may end at any moment.

mod directory;
mod feeder;
mod intake;
mod listener;
mod pruner;
mod queries;
mod recorder;
mod scorer;
mod settings;
mod shared;
mod sweeper;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use nix::sys::stat::{Mode, umask};
use nix::unistd::Uid;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::listener::Listener;
use self::queries::QueryQueue;
use self::settings::Settings;
use self::shared::Shared;
use crate::config::Watch;
use crate::slurm::libslurm::Libslurm;
use crate::slurm::release::Release;

const TICK: Duration = Duration::from_millis(250);
/// A call to a daemon that hangs cannot be interrupted, and nothing is lost by leaving it.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

/// Runs until SIGTERM or SIGINT.
pub fn serve() -> anyhow::Result<()> {
    let [stop, reload] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    for (signal, flag) in [(SIGTERM, &stop), (SIGINT, &stop), (SIGHUP, &reload)] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    let mut files = Settings::files().map(Watch::new);
    let mut files_changed = || files.each_mut().map(Watch::changed).contains(&true);
    files_changed();
    let settings = Settings::first()?;
    let uid = Uid::effective();
    ensure!(settings.seal.trusts(uid.as_raw()), "run the service as SlurmUser: nodes would not believe uid {uid}");
    let slurm = Libslurm::get()?;
    // The database holds every user's jobs.
    umask(Mode::from_bits_truncate(0o077));

    let shared = Arc::new(Shared::open(settings, slurm)?);
    let listener = Listener::bind(&shared.settings())?;
    let address = listener.address()?;
    let mut threads = Threads::default();
    let queries = QueryQueue::start(&shared, &mut threads)?;
    let router = intake::start(&shared, queries, &mut threads)?;
    threads.spawn("listener", &shared, |shared| listener.run(shared, router))?;
    let mut workers = Threads::default();
    worker::start(scorer::Scorer::new(&shared)?, &shared, &mut workers)?;
    worker::start(recorder::Recorder::new(&shared)?, &shared, &mut workers)?;
    worker::start(sweeper::Sweeper::new(&shared)?, &shared, &mut workers)?;
    worker::start(pruner::Pruner::new(&shared)?, &shared, &mut workers)?;
    worker::start(feeder::Surveyor::default(), &shared, &mut workers)?;
    worker::start(feeder::Registrar(shared.dbd()), &shared, &mut workers)?;
    worker::start(feeder::Feeder::new(&shared)?, &shared, &mut workers)?;
    log::info!("sratio {} for Slurm {} listens on {address}", env!("CARGO_PKG_VERSION"), Release::BUILT_FOR);
    notify(NotifyState::Ready);

    while !stop.load(Ordering::Relaxed) {
        if let Some(name) = threads.ended().or(workers.ended()) {
            bail!("the service's {name} thread has ended");
        }
        shared.check_database()?;
        if reload.swap(false, Ordering::Relaxed) | files_changed() {
            shared.reload();
        }
        notify(NotifyState::Watchdog);
        thread::sleep(TICK);
    }
    notify(NotifyState::Stopping);
    shared.stop();
    workers.wait(STOP_PATIENCE);
    log::info!("stopped");
    Ok(())
}

fn notify(state: NotifyState<'_>) {
    if let Err(cause) = sd_notify::notify(&[state]) {
        log::debug!("cannot notify systemd: {cause}");
    }
}

#[derive(Default)]
struct Threads(Vec<(&'static str, JoinHandle<()>)>);

impl Threads {
    fn spawn(
        &mut self,
        name: &'static str,
        shared: &Arc<Shared>,
        work: impl FnOnce(&Shared) + Send + 'static,
    ) -> std::io::Result<()> {
        let shared = shared.clone();
        self.0.push((name, thread::Builder::new().name(name.into()).spawn(move || work(&shared))?));
        Ok(())
    }

    fn ended(&self) -> Option<&'static str> {
        self.0.iter().find(|(_, thread)| thread.is_finished()).map(|&(name, _)| name)
    }

    fn wait(&self, patience: Duration) {
        let start = Instant::now();
        while start.elapsed() < patience && !self.0.iter().all(|(_, thread)| thread.is_finished()) {
            thread::sleep(Duration::from_millis(10));
        }
    }
}
