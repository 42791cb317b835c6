//! Searches slurmdbd for jobs that no receipt has announced, and for history to take in.

use std::time::Duration;

use super::daemons::{Daemon, Listening};
use super::database::Database;
use super::schedule::now;
use super::settings::LiveSettings;
use super::worker::{Bell, Worker};
use crate::domain::settlement::Stage;
use crate::domain::time::Timestamp;
use crate::slurm::libslurm::Dbd;
use crate::store::{Queue, Store};

/// The marks of the two passes, and of the backfill, which runs backwards.
const SWEPT: &str = "swept";
const SWEPT_AGAIN: &str = "swept-again";
const BACKFILLED: &str = "backfilled";
/// Rows reach slurmdbd late while slurmctld works off a queue, so a second pass follows this many sweeps behind.
const SECOND_PASS_LAG: f64 = 10.0;
/// The span of one question grows and shrinks to fetch about this many rows.
const ROWS_AT_ONCE: usize = 2000;
const SPAN_SECONDS: (f64, f64) = (60.0, 86_400.0);
/// More is queued only when fewer than this are due, so that jobs that end now do not wait behind history.
const ROOM: usize = 200;

pub struct Sweeper {
    pub store: Store,
    pub dbd: Dbd,
    pub span: Span,
    pub settings: &'static LiveSettings,
    pub database: &'static Database,
    pub slurmdbd: &'static Daemon,
    pub listening: &'static Listening,
    pub to_score: &'static Bell,
}

/// The time that one question to slurmdbd covers.
pub struct Span {
    seconds: f64,
}

impl Default for Span {
    fn default() -> Self {
        Self { seconds: SPAN_SECONDS.0 }
    }
}

impl Sweeper {
    /// Moves a mark one span towards `goal`, queueing what was missed on the way. True if it is not there yet.
    fn advance(&mut self, mark: &str, goal: Timestamp) -> anyhow::Result<bool> {
        let stored = self.store.mark(mark)?;
        let from = stored.unwrap_or(self.database.began);
        let from = if mark == BACKFILLED { from } else { from.min(goal) };
        let reached = goal.clamp(from.plus_seconds(-self.span.seconds), from.plus_seconds(self.span.seconds));
        let rows = self.slurmdbd.heard(self.dbd.ended(from.min(reached), from.max(reached)))?;
        let growth = (ROWS_AT_ONCE as f64 / rows.len() as f64).min(2.0);
        if reached != goal || growth < 1.0 {
            self.span.seconds = (self.span.seconds * growth).clamp(SPAN_SECONDS.0, SPAN_SECONDS.1);
        }
        let mut missed = Vec::new();
        for row in &rows {
            let is_missed = match self.store.last_end(row.attempt.id)? {
                Some(end) => end < row.attempt.end,
                None => row.stage == Stage::Ended,
            };
            missed.extend(is_missed.then_some(row.attempt.id));
        }
        self.database.write(|store| {
            missed.iter().try_for_each(|&id| store.queue(Queue::Score, id.into(), now()))?;
            // A restore may have put the mark back meanwhile, and the jobs since the backup are found from there.
            if store.mark(mark)? == stored { store.set_mark(mark, reached) } else { Ok(()) }
        })?;
        if !missed.is_empty() {
            self.to_score.ring();
        }
        Ok(reached != goal)
    }
}

impl Worker for Sweeper {
    const NAME: &'static str = "sweeper";
    const DUTY: &'static str = "search slurmdbd for missed jobs";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        if self.store.due_tasks(Queue::Score, now(), ROOM)?.len() == ROOM {
            return Ok(Duration::from_millis(200));
        }
        let settings = self.settings.get();
        let interval = Duration::from_secs(settings.config.service.sweep_seconds.get().into());
        let mut behind = self.advance(SWEPT, now())?;
        let settled = now().plus_seconds(-SECOND_PASS_LAG * interval.as_secs_f64());
        if self.listening.since() <= settled {
            behind |= self.advance(SWEPT_AGAIN, settled)?;
        }
        let oldest = self.database.began.plus_seconds(-86_400.0 * f64::from(settings.config.service.backfill_days));
        let oldest = oldest.max(Timestamp::from_seconds(1));
        if oldest < self.store.mark(BACKFILLED)?.unwrap_or(self.database.began) {
            behind |= self.advance(BACKFILLED, oldest)?;
        }
        Ok(if behind { Duration::from_millis(50) } else { interval })
    }
}
