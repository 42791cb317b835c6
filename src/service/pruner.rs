//! Drops the detail that is older than `[retention]` keeps.

use std::time::{Duration, Instant};

use super::database::Database;
use super::schedule::now;
use super::settings::LiveSettings;
use super::worker::Worker;
use crate::store::{Pruning, Store};

const BETWEEN_PASSES: Duration = Duration::from_secs(86_400);
const BETWEEN_BATCHES: Duration = Duration::from_millis(100);
/// How soon a change of the settings is noticed.
const WHILE_IDLE: Duration = Duration::from_secs(60);

pub struct Pruner {
    settings: &'static LiveSettings,
    database: &'static Database,
    store: Store,
    pass: Option<Pruning>,
    last_began: Option<Instant>,
}

impl Pruner {
    pub fn new(settings: &'static LiveSettings, database: &'static Database) -> anyhow::Result<Self> {
        Ok(Self { settings, database, store: database.reader()?, pass: None, last_began: None })
    }
}

impl Worker for Pruner {
    const NAME: &'static str = "pruner";
    const DUTY: &'static str = "drop old detail";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        match self.settings.get().config.retention.horizon(now()) {
            None => self.pass = None,
            Some(horizon) if self.last_began.is_none_or(|began| began.elapsed() >= BETWEEN_PASSES) => {
                (self.pass, self.last_began) = (Some(Pruning::before(horizon)), Some(Instant::now()));
            }
            Some(_) => {}
        }
        let Some(pass) = &mut self.pass else { return Ok(WHILE_IDLE) };
        let batch = pass.next_batch(&self.store)?;
        if self.database.write(|store| pass.drop_batch(&batch, store))? {
            return Ok(BETWEEN_BATCHES);
        }
        log::info!("dropped the detail of {} jobs and {} half-hours of nodes", pass.jobs, pass.node_periods);
        self.pass = None;
        Ok(WHILE_IDLE)
    }
}
