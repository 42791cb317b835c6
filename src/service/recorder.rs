//! Writes records into slurmdbd, and looks at them again in case a neighbour has overwritten the field.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::daemons::{Daemon, Listening};
use super::database::Database;
use super::problems::StuckJobs;
use super::schedule::{insist_at, now, rest_until_due, retry_at};
use super::settings::LiveSettings;
use super::vitals::RecordCounts;
use super::worker::Worker;
use crate::domain::record::{self, Record};
use crate::domain::settlement::{Row, Settlement};
use crate::domain::time::Timestamp;
use crate::slurm::libslurm::{Dbd, Field, SlurmError, rows_of};
use crate::store::{JobKey, Queue, Store, StoreError, Task};

/// Small, since what a neighbour writes between our reading a field and our writing it is lost.
const BATCH: usize = 50;
/// The pauses before each look. Jobstats writes 5 s after a job's end, and a restarted slurmctld sends
/// its own copy of the field again until `MinJobAge`, 300 s by default, has passed.
const CHECK_AFTER_SECONDS: [f64; 3] = [10.0, 50.0, 300.0];

pub struct Recorder {
    pub store: Store,
    pub dbd: Dbd,
    pub stuck: StuckJobs,
    pub settings: &'static LiveSettings,
    pub database: &'static Database,
    pub slurmdbd: &'static Daemon,
    pub listening: &'static Listening,
    pub counts: &'static RecordCounts,
}

struct Wanted {
    id: u32,
    line: String,
    settlement: Settlement,
}

impl Wanted {
    /// Its row did not end before this, even if the clock has stepped back.
    fn since(&self) -> Timestamp {
        let ends = self.settlement.attempts.iter().map(|attempt| attempt.end);
        ends.chain(self.settlement.recorded_on).min().unwrap_or_default()
    }
}

impl Recorder {
    fn wanted(&self, task: &Task) -> Result<Option<Wanted>, StoreError> {
        let key = JobKey(task.subject);
        let Some((job, settlement)) = self.store.job(key)?.zip(self.store.settlement(key)?) else { return Ok(None) };
        let line = record::line(&job).filter(|_| settlement.recorded_on.is_some());
        Ok(line.map(|line| Wanted { id: job.id, line, settlement }))
    }

    /// Whether the row now holds its record. An error is one that would meet every other row too.
    fn put(&mut self, wanted: &Wanted, rows: &[Row], field: Field) -> Result<bool, SlurmError> {
        let Some(row) = rows_of(rows, wanted.id).iter().find(|row| row.attempt.submit == wanted.settlement.recorded_on)
        else {
            return Ok(false);
        };
        let Some(merged) = merged(field.of(row), wanted) else { return Ok(true) };
        let outcome = self.dbd.write(row, field, &merged);
        self.counts.denied.store(matches!(outcome, Err(SlurmError::Denied)), Relaxed);
        match outcome {
            Ok(()) => {
                self.counts.written.fetch_add(1, Relaxed);
                Ok(true)
            }
            Err(SlurmError::Denied) => Err(SlurmError::Denied),
            Err(error) => {
                self.slurmdbd.heard(self.dbd.rows_since(&[wanted.id], wanted.since(), false))?;
                log::warn!("job {}: {error}; its record will be tried again", row.attempt.label);
                Ok(false)
            }
        }
    }
}

impl Worker for Recorder {
    const NAME: &'static str = "recorder";
    const DUTY: &'static str = "write records";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        self.stuck.report();
        let tasks = self.store.due_tasks(Queue::Record, now(), BATCH)?;
        if tasks.is_empty() {
            return Ok(rest_until_due(&self.store, Queue::Record)?);
        }
        let read = || Ok::<Vec<_>, StoreError>(tasks.iter().map(|task| self.wanted(task)).collect());
        let wanted = self.store.read(read)?;
        let ids: Vec<_> = wanted.iter().flatten().flatten().map(|wanted| wanted.id).collect();
        let since = wanted.iter().flatten().flatten().map(Wanted::since).min().unwrap_or_default();
        let rows = self.slurmdbd.heard(self.dbd.rows_since(&ids, since, false))?;
        let field = self.settings.get().field();
        let mut outcomes = Vec::new();
        for (mut task, wanted) in tasks.into_iter().zip(wanted) {
            let failure =
                wanted.as_ref().err().map(|cause| format!("the job stored under key {}: {cause}", task.subject));
            self.stuck.note(task.subject, failure);
            let again = match wanted {
                // One job that cannot be read must not hold up the others.
                Err(_) => Some(insist_at(&task, now())),
                Ok(None) => None,
                Ok(Some(wanted)) if self.put(&wanted, &rows, field)? => {
                    task.round += 1;
                    CHECK_AFTER_SECONDS.get(task.round as usize - 1).map(|&pause| next_look(pause))
                }
                Ok(Some(_)) => retry_at(&task, self.listening.since(), now()).map(|soon| soon.max(next_look(1.0))),
            };
            outcomes.push((task, again));
        }
        self.database
            .write(|store| outcomes.iter().try_for_each(|(task, again)| store.conclude(task, *again, now())))?;
        Ok(Duration::ZERO)
    }
}

/// On a whole second, so that looks at many records make one question to slurmdbd.
fn next_look(pause_seconds: f64) -> Timestamp {
    Timestamp::from_seconds(now().plus_seconds(pause_seconds).seconds())
}

/// The field with the record in it; None if it is to stay as it is.
fn merged(field: &[u8], wanted: &Wanted) -> Option<Vec<u8>> {
    // One character for each byte, so that text in any encoding comes back as it was. A record is ASCII.
    let text: String = field.iter().copied().map(char::from).collect();
    // After a lost or restored database, sacct may still have a record made from receipts that are now gone.
    let is_better = |old: Record<'_>| {
        old.number("j").is_some()
            && old.get("rule") != Some("slurm")
            && !old.get("note").unwrap_or("").contains("partial")
    };
    if wanted.settlement.receipts().next().is_none() && Record::find(&text).is_some_and(is_better) {
        return None;
    }
    let line: String = wanted.line.bytes().map(char::from).collect();
    let merged = record::merge(&text, &line);
    (merged != text).then(|| merged.chars().map(|c| c as u8).collect())
}
