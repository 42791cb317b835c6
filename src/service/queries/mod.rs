//! Answers queries and /metrics. Each class of them has its own threads, so none waits behind a slower class.

mod budgets;
mod scan;
mod turns;

use std::io::{BufWriter, Write};

use tempfile::SpooledTempFile;

pub(crate) use self::scan::scan_process;
use self::turns::{Asker, Turns};
use super::database::Database;
use super::directory::Directory;
use super::listener::Caller;
use super::settings::LiveSettings;
use super::threads::{Threads, contained, forever};
use super::vitals::Vitals;
use crate::advisor::Ask;
use crate::query::status::{Health, Status};
use crate::query::{self, Context, Query, Viewer};
use crate::store::Store;
use crate::wire::Frame;

/// In each class. All three together leave a quarter of the listener's connections to the nodes.
const WAITING: usize = 512;
const WAITING_PER_USER: usize = 64;
/// A longer answer goes to a nameless file in the state-dir, where it can wait for a slow reader.
const ANSWER_BYTES_IN_MEMORY: usize = 4 << 20;

pub enum Question {
    Metrics,
    Status {
        uid: u32,
    },
    /// A slurmctld's, for its advice.
    Snapshot {
        uid: u32,
        frame: Frame,
    },
    /// It stays in its frame until its turn, since parsed JSON can take a hundred times the room.
    Query {
        uid: u32,
        frame: Frame,
        is_scan: bool,
    },
}

impl Question {
    pub fn new(name: &str, uid: u32, frame: Frame) -> Self {
        match name {
            Status::NAME => Self::Status { uid },
            Ask::NAME => Self::Snapshot { uid, frame },
            name => Self::Query { uid, frame, is_scan: query::is_scan(name) },
        }
    }
}

/// Where the queries that read every job are answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scans {
    /// This program is `sratio`, so it can start itself.
    InChildProcess,
    InThisProcess,
}

type Class = Turns<(Question, Caller)>;

pub struct Queries {
    health: Class,
    lookups: Class,
    scans: Class,
}

impl Queries {
    pub fn submit(&self, question: Question, caller: Caller) {
        let (class, asker): (_, Asker) = match question {
            Question::Metrics => (&self.health, None),
            Question::Status { uid } | Question::Snapshot { uid, .. } => (&self.health, Some(uid)),
            Question::Query { uid, is_scan, .. } => (if is_scan { &self.scans } else { &self.lookups }, Some(uid)),
        };
        class.discard(|(_, caller)| caller.has_hung_up());
        if let Some((_, caller)) = class.push(asker, (question, caller)) {
            caller.fail("the service is busy, and too many of your requests are waiting already: ask for less at once");
        }
    }
}

pub fn start(answerer: Answerer, threads: &mut Threads) -> anyhow::Result<&'static Queries> {
    let answerer = forever(answerer);
    let queries = forever(Queries {
        health: Turns::new(WAITING, WAITING),
        lookups: Turns::new(WAITING_PER_USER, WAITING),
        scans: Turns::new(WAITING_PER_USER, WAITING),
    });
    // One scan at a time, since each can take much of the controller's memory, and a whole core.
    for (name, class, count) in
        [("health", &queries.health, 2), ("lookups", &queries.lookups, 2), ("scans", &queries.scans, 1)]
    {
        for _ in 0..count {
            let store = answerer.database.reader()?;
            threads.spawn(name, move || {
                loop {
                    class.serve(|(question, caller)| answerer.answer(question, caller, &store));
                }
            })?;
        }
    }
    Ok(queries)
}

pub struct Answerer {
    pub database: &'static Database,
    pub settings: &'static LiveSettings,
    pub directory: &'static Directory,
    pub vitals: &'static Vitals,
    pub scans: Scans,
}

impl Answerer {
    fn answer(&self, question: Question, caller: Caller, store: &Store) {
        if caller.has_hung_up() {
            return;
        }
        let settings = self.settings.get();
        let viewer = match question {
            Question::Metrics => self.directory.viewer(None, &settings),
            Question::Status { uid } => self.directory.viewer_of_nodes(uid, &settings),
            Question::Snapshot { .. } => Viewer::default(),
            Question::Query { uid, .. } => self.directory.viewer(Some(uid), &settings),
        };
        let context = Context { store, config: &settings.config, viewer: &viewer };
        match question {
            Question::Metrics => match contained(|| query::metrics::page(&context, &self.health(&context)?)) {
                Ok(text) => caller.send_page(&text),
                Err(error) => caller.fail(&format!("{error:#}")),
            },
            Question::Status { .. } => match contained(|| self.health(&context)) {
                Ok(health) => caller.answer(&health, &settings.seal),
                Err(error) => caller.fail(&format!("{error:#}")),
            },
            Question::Snapshot { uid, frame } => {
                match contained(|| self.vitals.controllers.answer(uid, frame.body(), &settings)) {
                    Ok(piece) => caller.answer_bytes(&piece, &settings.seal),
                    Err(error) => caller.fail(&format!("{error:#}")),
                }
            }
            Question::Query { uid, frame, is_scan } => {
                match contained(|| self.run(uid, &frame, is_scan, &context, &caller)) {
                    Ok(json) => caller.answer_spooled(json, &settings.seal),
                    Err(error) => caller.fail(&format!("{error:#}")),
                }
            }
        }
    }

    fn health(&self, context: &Context<'_>) -> anyhow::Result<Health> {
        let mut health = context.store.read(|| Status {}.run(context))?;
        if let Some(survey) = self.vitals.survey.get() {
            let slurm = &self.settings.get().slurm;
            health.nodes.iter_mut().for_each(|node| node.powered_down = survey.is_powered_down(&node.node, slurm));
        }
        Ok(Health { service: Some(self.vitals.health()), ..health })
    }

    fn run(
        &self,
        uid: u32,
        frame: &Frame,
        is_scan: bool,
        context: &Context<'_>,
        caller: &Caller,
    ) -> anyhow::Result<SpooledTempFile> {
        let (request, state_dir) = (serde_json::from_slice(frame.body())?, &context.config.service.state_dir);
        let mut json = tempfile::spooled_tempfile_in(ANSWER_BYTES_IN_MEMORY, state_dir);
        if let Some(answer) = self.about_budgets(uid, &request)? {
            json.write_all(&answer)?;
        } else if is_scan && self.scans == Scans::InChildProcess {
            let scan = scan::Scan { request, viewer: context.viewer.clone(), state_dir: state_dir.clone() };
            scan.run_in_child(&mut json, || caller.has_hung_up())?;
        } else {
            let mut buffered = BufWriter::new(&mut json);
            query::write_answer(request, context, &mut buffered)?;
            buffered.flush()?;
        }
        Ok(json)
    }
}
