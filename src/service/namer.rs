//! Asks slurmdbd, once for each attempt, what a running job is called and how many nodes it has.

use std::collections::HashMap;
use std::time::Duration;

use super::daemons::Daemon;
use super::worker::Worker;
use crate::clock;
use crate::domain::live::Identity;
use crate::slurm::libslurm::{Dbd, rows_of};
use crate::store::{Board, Headcount, Sighting};

const INTERVAL: Duration = Duration::from_secs(1);
/// A look at the board takes longer with more jobs.
const INTERVAL_PER_JOB: Duration = Duration::from_micros(80);
const IDS_AT_ONCE: usize = 200;
/// slurmctld may take 5 s to fill in a row. One that takes much longer is asked for less and less often.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// For the rows that were closed when a job shrank, by a clock that may differ from its nodes'.
const LOOK_BACK_SECONDS: f64 = 3600.0;

pub struct Namer {
    pub dbd: Dbd,
    pub slurmdbd: &'static Daemon,
    pub board: &'static Board,
    /// For each job that has no name yet, the uptime of the first question and of the next.
    pub asked: HashMap<u32, (Duration, Duration)>,
}

impl Worker for Namer {
    const NAME: &'static str = "namer";
    const DUTY: &'static str = "look up the running jobs";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        let now = clock::now().uptime;
        let Headcount { jobs, unnamed } = self.board.tidy(now);
        let sightings = if unnamed.is_empty() { Vec::new() } else { self.board.jobs(now, |id| unnamed.contains(&id)) };
        let rest = INTERVAL.max(INTERVAL_PER_JOB * jobs as u32);
        let (mut due, before) = (Vec::new(), std::mem::take(&mut self.asked));
        for Sighting { id, restart, parts, .. } in sightings.into_iter().filter(|job| job.identity.is_none()) {
            let (first, mut next) = before.get(&id).copied().unwrap_or((now, now));
            if next <= now {
                next = now + ((now - first) / 4).min(LONGEST_PAUSE);
                due.push((parts[0].progress.opened, id, restart));
            }
            self.asked.insert(id, (first, next));
        }
        due.sort_unstable();
        for batch in due.chunks(IDS_AT_ONCE) {
            let ids: Vec<_> = batch.iter().map(|&(_, id, _)| id).collect();
            let since = batch[0].0.plus_seconds(-LOOK_BACK_SECONDS);
            // That slurmdbd does not answer is a problem of its own already.
            let Ok(rows) = self.slurmdbd.heard(self.dbd.rows_since(&ids, since, false)) else { break };
            for &(_, id, restart) in batch {
                Identity::of_rows(rows_of(&rows, id)).into_iter().for_each(|it| self.board.name(id, restart, it));
            }
        }
        Ok(rest)
    }
}
