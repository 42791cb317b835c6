//! Questions to slurmdbd that a request raises. However slurmdbd hangs, no request waits for long.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::errands::Errands;
use super::settings::Settings;
use super::threads::{Threads, lock};
use crate::clock;
use crate::domain::hostlist;
use crate::domain::job::Outcome;
use crate::domain::receipt::Balance;
use crate::domain::settlement::{Row, Stage};
use crate::domain::time::Timestamp;
use crate::query::Viewer;
use crate::slurm::libslurm::{Dbd, Standing, rows_of, user_name};

const STANDING_LIFE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_STEPLESS: usize = 1000;
/// Until then, a requeued job may be running again with its next row still on the way.
const NEXT_ROW_SECONDS: f64 = 120.0;

pub struct Directory {
    dbd: Errands<Dbd>,
    standings: Mutex<HashMap<u32, (Instant, Standing)>>,
}

impl Directory {
    pub fn start(dbd: Dbd, threads: &mut Threads) -> io::Result<Self> {
        Ok(Self { dbd: Errands::start("directory", dbd, PATIENCE, threads)?, standings: Mutex::default() })
    }

    /// `caller` is None for /metrics, which anybody can read.
    pub fn viewer(&self, caller: Option<u32>, settings: &Settings) -> Viewer {
        let user = caller.map(user_name).unwrap_or_default();
        let (jobs_hidden, nodes_hidden) = (settings.private_jobs, settings.private_nodes());
        let standing = match caller {
            None if settings.config.metrics.ignore_private_data => return Viewer::unrestricted(user),
            None if settings.private_usage => {
                return Viewer { user, jobs_hidden: true, nodes_hidden, coordinated: Vec::new() };
            }
            Some(uid) if settings.seal.trusts(uid) => return Viewer::unrestricted(user),
            Some(uid) if jobs_hidden || nodes_hidden => self.standing(uid),
            _ => Standing::default(),
        };
        if standing.is_operator {
            return Viewer::unrestricted(user);
        }
        Viewer { user, jobs_hidden, nodes_hidden, coordinated: standing.coordinated }
    }

    /// For `status`, which shows no jobs and has to answer when all else hangs. Most callers need nothing looked up.
    pub fn viewer_of_nodes(&self, uid: u32, settings: &Settings) -> Viewer {
        let nodes_hidden = settings.private_nodes() && !settings.seal.trusts(uid) && !self.standing(uid).is_operator;
        Viewer { nodes_hidden, jobs_hidden: true, ..Viewer::default() }
    }

    /// Those of a balance's stepless jobs that are known to be over on its node. The node will ask again.
    pub fn ended(&self, balance: &Balance) -> Vec<u32> {
        let ids = &balance.stepless[..balance.stepless.len().min(MAX_STEPLESS)];
        if ids.is_empty() {
            return Vec::new();
        }
        let wanted = ids.to_vec();
        let rows = self.dbd.run_if_free(move |dbd| dbd.rows(&wanted, false)).and_then(Result::ok).unwrap_or_default();
        let now = clock::now().wall;
        ids.iter().copied().filter(|&id| is_over(rows_of(&rows, id), balance, now)).collect()
    }

    /// While slurmdbd does not say, the caller has none and sees only their own jobs.
    pub fn standing(&self, uid: u32) -> Standing {
        let known = {
            let mut standings = lock(&self.standings);
            standings.retain(|_, (found, _)| found.elapsed() < STANDING_LIFE);
            standings.get(&uid).map(|(_, standing)| standing.clone())
        };
        let ask = || {
            let standing = self.dbd.run(move |dbd| dbd.standing(&user_name(uid)))?.ok()?;
            lock(&self.standings).insert(uid, (Instant::now(), standing.clone()));
            Some(standing)
        };
        known.or_else(ask).unwrap_or_default()
    }
}

/// `rows` are one id's, oldest first.
fn is_over(rows: &[Row], balance: &Balance, now: Timestamp) -> bool {
    // A row from before the ledger is an earlier job's.
    let has_ended = |row: &Row| row.attempt.end.seconds() >= balance.ledger.seconds();
    let is_requeued = |row: &Row| row.stage == Stage::Ended && row.attempt.outcome == Outcome::Requeued;
    match rows {
        [.., row] if row.stage == Stage::Running => !hostlist::contains(&row.attempt.node_list, &balance.node),
        [.., row] | [.., row, Row { stage: Stage::Waiting, .. }] if is_requeued(row) => {
            has_ended(row) && now.seconds_since(row.attempt.end) > NEXT_ROW_SECONDS
        }
        [.., row] => row.stage != Stage::Waiting && has_ended(row),
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::accounting::Attempt;

    #[test]
    fn a_job_that_waits_after_a_requeue_has_left_its_node() {
        let row = |stage, outcome| {
            let attempt =
                Attempt { outcome, end: Timestamp::from_seconds(500), node_list: "n1".into(), ..Attempt::default() };
            Row { stage, attempt, ..Row::default() }
        };
        let balance = Balance { node: "n1".into(), ledger: Timestamp::from_seconds(100), ..Balance::default() };
        let over = |rows: &[Row]| [510, 900].map(|now| is_over(rows, &balance, Timestamp::from_seconds(now)));
        let [requeued, waiting, running, done] = [
            row(Stage::Ended, Outcome::Requeued),
            row(Stage::Waiting, Outcome::Completed),
            row(Stage::Running, Outcome::Completed),
            row(Stage::Ended, Outcome::Completed),
        ];
        assert_eq!(over(&[requeued.clone(), waiting.clone()]), [false, true]);
        assert_eq!(over(std::slice::from_ref(&requeued)), [false, true]);
        assert_eq!(over(&[requeued.clone(), running]), [false, false]);
        assert_eq!(over(&[done.clone(), waiting]), [false, false]);
        assert_eq!(over(&[requeued, done]), [true, true]);
    }
}
