//! Questions to slurmdbd that a request raises. However slurmdbd hangs, it holds up one request at most.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use super::scorer::rows_of;
use super::settings::Settings;
use super::shared::lock;
use crate::domain::hostlist;
use crate::domain::job::Outcome;
use crate::domain::receipt::Balance;
use crate::domain::settlement::{Row, Stage};
use crate::query::Viewer;
use crate::slurm::libslurm::{Dbd, Standing, user_name};

const STANDING_LIFE: Duration = Duration::from_secs(10);
const STANDING_PATIENCE: Duration = Duration::from_secs(2);
const MAX_STEPLESS: usize = 1000;

pub struct Directory {
    dbd: Mutex<Dbd>,
    standings: Mutex<HashMap<u32, (Instant, Standing)>>,
}

impl Directory {
    pub fn new(dbd: Dbd) -> Self {
        Self { dbd: Mutex::new(dbd), standings: Mutex::default() }
    }

    /// `caller` is None for /metrics, which anybody can read.
    pub fn viewer(&self, caller: Option<u32>, settings: &Settings) -> Viewer {
        let user = caller.map(user_name).unwrap_or_default();
        let jobs_hidden = settings.private_jobs;
        let nodes_hidden = settings.slurm.has("PrivateData", "nodes") || settings.slurm.has("PrivateData", "all");
        let standing = match caller {
            None if settings.config.metrics.ignore_private_data => return Viewer::unrestricted(user),
            None if settings.private_usage => {
                return Viewer { user, jobs_hidden: true, nodes_hidden, coordinated: Vec::new() };
            }
            Some(uid) if settings.seal.trusts(uid) => return Viewer::unrestricted(user),
            Some(uid) if jobs_hidden || nodes_hidden => self.standing(uid, &user).unwrap_or_default(),
            _ => Standing::default(),
        };
        if standing.is_operator {
            return Viewer::unrestricted(user);
        }
        Viewer { user, jobs_hidden, nodes_hidden, coordinated: standing.coordinated }
    }

    /// Those of a balance's stepless jobs that are known to be over on its node. The node will ask again.
    pub fn ended(&self, balance: &Balance) -> Vec<u32> {
        let ids = &balance.stepless[..balance.stepless.len().min(MAX_STEPLESS)];
        let dbd = if ids.is_empty() { None } else { self.connection(Duration::ZERO) };
        let rows = dbd.and_then(|mut dbd| dbd.rows(ids, false).ok()).unwrap_or_default();
        let is_over = |row: &Row| match row.stage {
            Stage::Running => !hostlist::contains(&row.attempt.node_list, &balance.node),
            // A row from before the ledger is an earlier job's, and the next attempt's row may be on its way.
            Stage::Ended | Stage::NeverRan => {
                row.attempt.end.seconds() >= balance.ledger.seconds() && row.attempt.outcome != Outcome::Requeued
            }
            Stage::Waiting => false,
        };
        ids.iter().copied().filter(|&id| rows_of(&rows, id).last().is_some_and(is_over)).collect()
    }

    /// None while slurmdbd does not say, and then the caller sees only their own jobs.
    fn standing(&self, uid: u32, user: &str) -> Option<Standing> {
        let known = {
            let mut standings = lock(&self.standings);
            standings.retain(|_, (found, _)| found.elapsed() < STANDING_LIFE);
            standings.get(&uid).map(|(_, standing)| standing.clone())
        };
        known.or_else(|| {
            let standing = self.connection(STANDING_PATIENCE)?.standing(user).ok()?;
            lock(&self.standings).insert(uid, (Instant::now(), standing.clone()));
            Some(standing)
        })
    }

    fn connection(&self, patience: Duration) -> Option<MutexGuard<'_, Dbd>> {
        let start = Instant::now();
        loop {
            match self.dbd.try_lock() {
                Ok(dbd) => return Some(dbd),
                Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return None,
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(5)),
            }
        }
    }
}
