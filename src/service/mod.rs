//! `sratio serve`: takes receipts, scores jobs, writes their records and answers questions.
//!
//! ```text
//! listener --> intake --> scorer --> recorder --> slurmdbd
//!              |   |       ^   \---> snapshot --> controllers --> each slurmctld
//!        queries   |    sweeper         ^-- surveyor, user_defaults
//!              ^   v
//!              board <-- namer
//! ```
//!
//! This file makes what threads share, and hands each what it names in its fields. All work that is left to do is in
//! the database, so the process may end at any moment.

mod array_trials;
mod bookkeeper;
mod controllers;
mod daemons;
mod database;
mod directory;
mod errands;
mod intake;
mod listener;
mod namer;
mod problems;
mod pruner;
mod queries;
mod recorder;
mod schedule;
mod scorer;
mod settings;
mod snapshot;
mod surveyor;
mod sweeper;
mod threads;
mod upgrade;
mod user_defaults;
mod vitals;
mod waits;
mod whole_nodes;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use nix::sys::stat::{Mode, umask};
use nix::unistd::Uid;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::array_trials::TaskMover;
use self::bookkeeper::Bookkeeper;
use self::daemons::{Daemon, Listening};
use self::database::Database;
use self::directory::Directory;
use self::intake::Intake;
use self::listener::Listener;
use self::namer::Namer;
use self::problems::StuckJobs;
use self::pruner::Pruner;
use self::queries::Answerer;
pub(crate) use self::queries::{Scans, scan_process};
use self::recorder::Recorder;
use self::scorer::Scorer;
use self::settings::{LiveSettings, Settings};
use self::snapshot::SnapshotWriter;
use self::surveyor::Surveyor;
use self::sweeper::Sweeper;
use self::threads::{Threads, forever};
use self::user_defaults::DefaultsReader;
use self::vitals::Vitals;
use self::worker::{Bell, Workers};
use crate::advisor::Publisher;
use crate::config::Watch;
use crate::slurm::heap;
use crate::slurm::libslurm::Libslurm;
use crate::slurm::release::Release;
use crate::store::Queue;

const TICK: Duration = Duration::from_millis(250);

/// Runs until SIGTERM or SIGINT.
pub fn serve() -> anyhow::Result<()> {
    serve_with(Scans::InThisProcess)
}

pub(crate) fn serve_with(scans: Scans) -> anyhow::Result<()> {
    heap::return_large_blocks();
    let [stop, reload] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    for (signal, flag) in [(SIGTERM, &stop), (SIGINT, &stop), (SIGHUP, &reload)] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    let mut files = Settings::files().map(Watch::new);
    let mut files_changed = || files.each_mut().map(Watch::changed).contains(&true);
    files_changed();
    let service = match Service::start(Settings::first()?, scans, &stop) {
        Err(error) if stop.load(Ordering::Relaxed) => {
            log::info!("stopped while starting: {error:#}");
            return Ok(());
        }
        started => started?,
    };
    notify(NotifyState::Ready);

    while !stop.load(Ordering::Relaxed) {
        service.check()?;
        if reload.swap(false, Ordering::Relaxed) | files_changed() {
            service.reload();
        }
        notify(NotifyState::Watchdog);
        thread::sleep(TICK);
    }
    notify(NotifyState::Stopping);
    service.workers.stop();
    log::info!("stopped");
    Ok(())
}

fn notify(state: NotifyState<'_>) {
    if let Err(cause) = sd_notify::notify(&[state]) {
        log::debug!("cannot notify systemd: {cause}");
    }
}

struct Service {
    database: &'static Database,
    vitals: &'static Vitals,
    threads: Threads,
    workers: Workers,
}

impl Service {
    fn start(first: Settings, scans: Scans, stop: &AtomicBool) -> anyhow::Result<Self> {
        let uid = Uid::effective();
        ensure!(first.seal.trusts(uid.as_raw()), "run the service as SlurmUser: nodes would not trust uid {uid}");
        let slurm = Libslurm::get()?;
        // The database holds every user's jobs.
        umask(Mode::from_bits_truncate(0o077));
        // Before the port opens, so that nodes keep their receipts for as long as a migration takes.
        upgrade::upgrade_database(&first.config.service.state_dir, stop)?;
        let database = forever(Database::open(&first.config.service.state_dir, first.slurm.cluster())?);
        first.keep_last_good();
        let vitals = forever(Vitals {
            started: Instant::now(),
            settings: forever(LiveSettings::new(first)),
            problems: forever(Default::default()),
            slurmdbd: forever(Daemon::new("slurmdbd")),
            slurmctld: forever(Daemon::new("slurmctld")),
            survey: forever(Default::default()),
            budget_notices: forever(Default::default()),
            controllers: forever(Default::default()),
            messages: forever(Default::default()),
            records: forever(Default::default()),
            refusals: forever(Default::default()),
        });
        let listener = Listener::bind(&vitals.settings.get(), vitals.refusals)?;
        let address = listener.address()?;

        let mut service =
            Self { database, vitals, threads: Threads::default(), workers: Workers::new(vitals.problems) };
        let (listening, to_score) = (forever(Listening::new(vitals.slurmdbd)), forever(Bell::default()));
        service.start_answering(listener, scans, slurm, listening, to_score)?;
        service.start_workers(slurm, listening, to_score)?;
        service.start_probes(slurm)?;
        log::info!("sratio {} for Slurm {} listens on {address}", env!("CARGO_PKG_VERSION"), Release::BUILT_FOR);
        Ok(service)
    }

    fn start_answering(
        &mut self,
        listener: Listener,
        scans: Scans,
        slurm: &'static Libslurm,
        listening: &'static Listening,
        to_score: &'static Bell,
    ) -> anyhow::Result<()> {
        let Self { database, vitals, ref mut threads, .. } = *self;
        let Vitals { settings, problems, messages, .. } = *vitals;
        let directory = forever(Directory::start(settings.get().dbd(slurm), threads)?);
        let queries = queries::start(Answerer { database, settings, directory, vitals, scans }, threads)?;
        let intake = Intake { settings, database, directory, queries, listening, problems, messages, to_score };
        let route = intake.start(threads)?;
        Ok(threads.spawn("listener", || listener.run(route))?)
    }

    fn start_workers(
        &mut self,
        slurm: &'static Libslurm,
        listening: &'static Listening,
        to_score: &'static Bell,
    ) -> anyhow::Result<()> {
        let Self { database, vitals, ref mut workers, .. } = *self;
        let Vitals { settings, problems, slurmdbd, slurmctld, survey, records, .. } = *vitals;
        let [to_record, to_publish] = [(); 2].map(|()| forever(Bell::default()));
        let waits = forever(Default::default());
        let (to_snapshot, defaults) = mpsc::channel();
        let dbd = || settings.get().dbd(slurm);

        let scorer = Scorer {
            store: database.reader()?,
            dbd: dbd(),
            stuck: StuckJobs::new("score every job", problems),
            awaits_first_survey: false,
            calibrations: Default::default(),
            settings,
            database,
            slurmdbd,
            listening,
            survey,
            waits,
            to_record,
            to_publish,
        };
        workers.start_with_bell(to_score, scorer)?;
        let (store, stuck) = (database.reader()?, StuckJobs::new("write every record", problems));
        let recorder = Recorder { store, dbd: dbd(), stuck, settings, database, slurmdbd, listening, counts: records };
        workers.start_with_bell(to_record, recorder)?;
        let (store, span) = (database.reader()?, Default::default());
        workers.start(Sweeper { store, dbd: dbd(), span, settings, database, slurmdbd, listening, to_score })?;
        workers.start(Bookkeeper::new(dbd(), settings, database, vitals.budget_notices)?)?;
        workers.start(Pruner::new(settings, database)?)?;
        let board = database.board;
        workers.start(Namer { dbd: dbd(), slurmdbd, board, asked: Default::default() })?;
        workers.start(Surveyor { slurm, slurmctld, survey, board, to_publish, groups: Default::default() })?;
        workers.start(DefaultsReader { dbd: dbd(), settings, survey, to_snapshot })?;
        let orders = &vitals.controllers.orders;
        workers.start_with_bell(&orders.bell, TaskMover { slurm, orders })?;
        let (store, publisher) = (database.reader()?, Publisher::new(&settings.get().config.service.state_dir));
        Ok(workers.start_with_bell(
            to_publish,
            SnapshotWriter { store, publisher, settings, survey, waits, defaults, accounts: Default::default() },
        )?)
    }

    fn start_probes(&mut self, slurm: &'static Libslurm) -> anyhow::Result<()> {
        let Vitals { settings, slurmdbd, slurmctld, .. } = *self.vitals;
        let mut dbd = settings.get().dbd(slurm);
        self.threads.spawn("slurmdbd probe", move || slurmdbd.keep_probing(|| dbd.ping()))?;
        Ok(self.threads.spawn("slurmctld probe", move || slurmctld.keep_probing(|| slurm.ping_controller()))?)
    }

    /// Fails where it is better to start afresh.
    fn check(&self) -> anyhow::Result<()> {
        if let Some(name) = self.threads.ended().or(self.workers.ended()) {
            bail!("the service's {name} thread has ended");
        }
        self.vitals.check_daemons();
        self.database.check_in_place()
    }

    fn reload(&self) {
        self.vitals.settings.reread();
        if let Err(error) = self.database.write(|store| store.hasten(Queue::Score, schedule::now())) {
            log::warn!("jobs that wait for a node go on under the old settings: {error}");
        }
        log::info!("read the settings again");
    }
}
