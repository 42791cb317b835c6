//! Tells the service what draws power now. A pulse that is lost is not sent again, and is no fault.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::clock;
use crate::domain::ledger::Ledger;
use crate::domain::live::{Gauge, PULSE_SECONDS, Progress, Pulse};
use crate::domain::time::Timestamp;
use crate::wire::{Client, Named, WireError};

const PATIENCE: Duration = Duration::from_secs(3);
/// A job that has run for this long is told of at once. Shorter ones need not be seen running.
const NEW_JOB_SECONDS: f64 = 1.0;
/// A pulse costs more with more jobs, so a full node sends fewer.
const SECONDS_PER_JOB: f64 = 0.125;
const LEAST_PAUSE: Duration = Duration::from_secs(2);
/// For a service that does not know pulses, and may be upgraded.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(60);
/// Most nodes' jobs fit into one query. Else they go in halves.
const JOBS_AT_ONCE: usize = 64;

/// Between the sampler, which makes pulses, and the courier.
#[derive(Default)]
pub struct Tray(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// With the uptime of its sample.
    waiting: Option<(Duration, Pulse)>,
    pause: Duration,
    is_refused: bool,
}

#[derive(Default)]
pub struct Pacer {
    pub gauge: Gauge,
    /// Uptimes.
    sampled: Duration,
    pulsed: Option<Duration>,
    /// Of the newest job that the service was told of.
    newest_start: Timestamp,
}

impl Pacer {
    /// After each turn at the ledger. True if it has left a pulse in the tray.
    pub fn note(&mut self, node: &str, ledger: &Ledger, tray: &Tray) -> bool {
        let now = ledger.now().uptime;
        let between_samples = now.saturating_sub(std::mem::replace(&mut self.sampled, now));
        if between_samples.is_zero() {
            return false;
        }
        self.gauge.note(ledger);
        let shares = ledger.jobs().map(|(_, entry)| &entry.share);
        let newest_start = shares.filter(|share| share.seconds >= NEW_JOB_SECONDS).map(|share| share.start.at).max();
        let own_pause = PULSE_SECONDS.start() + SECONDS_PER_JOB * ledger.jobs.len() as f64;
        let own_pause = Duration::from_secs_f64(own_pause.min(*PULSE_SECONDS.end()));
        let mut tray = tray.lock();
        let is_due = |silence: Duration| match tray.is_refused {
            true => silence >= PAUSE_AFTER_REFUSAL,
            false if newest_start > Some(self.newest_start) && silence >= LEAST_PAUSE => true,
            // The next sample would come too late.
            false => silence + between_samples > tray.pause.max(own_pause),
        };
        let is_due = self.pulsed.is_none_or(|then| is_due(now.saturating_sub(then)));
        let Some(pulse) = is_due.then(|| self.gauge.pulse(node, ledger)).flatten() else { return false };
        (self.pulsed, self.newest_start) = (Some(now), newest_start.unwrap_or_default());
        tray.waiting = Some((now, pulse));
        true
    }
}

impl Tray {
    pub fn send(&self, client: &Client) {
        let Some((sampled, mut pulse)) = self.lock().waiting.take() else { return };
        let (jobs, client) = (std::mem::take(&mut pulse.jobs), client.clone().with_patience(PATIENCE));
        let tell = |body: &Pulse| client.tell::<f64>(&Named { name: Pulse::NAME, body });
        let outcome = Sending { tell, sampled, pulse }.send(jobs, 0, u32::MAX);
        let mut contents = self.lock();
        contents.is_refused = outcome.as_ref().is_err_and(WireError::is_unknown_request);
        // The reply is not signed, so it is believed only within these bounds.
        let pause = outcome.map(|seconds| seconds.clamp(*PULSE_SECONDS.start(), *PULSE_SECONDS.end()));
        contents.pause = pause.map_or(contents.pause, Duration::from_secs_f64);
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Sending<T> {
    tell: T,
    sampled: Duration,
    pulse: Pulse,
}

impl<T: FnMut(&Pulse) -> Result<f64, WireError>> Sending<T> {
    /// `jobs` are all whose ids are from `lowest` to `highest`. Gives the pause that the service asks for.
    fn send(&mut self, mut jobs: Vec<Progress>, lowest: u32, highest: u32) -> Result<f64, WireError> {
        if jobs.len() <= JOBS_AT_ONCE {
            self.pulse.age_seconds = clock::now().uptime.saturating_sub(self.sampled).as_secs_f64();
            self.pulse.covers = Some((lowest, highest)).filter(|&ids| ids != (0, u32::MAX));
            self.pulse.jobs = jobs;
            let outcome = (self.tell)(&self.pulse);
            jobs = std::mem::take(&mut self.pulse.jobs);
            if jobs.len() < 2 || !matches!(outcome, Err(WireError::TooLarge { .. })) {
                return outcome;
            }
        }
        let later = jobs.split_off(jobs.len() / 2);
        let middle = later[0].job;
        self.send(jobs, lowest, middle - 1)?;
        self.send(later, middle, highest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Board;

    #[test]
    fn a_full_node_replaces_all_its_jobs_in_several_pulses() {
        let (board, now) = (Board::default(), Duration::from_secs(1000));
        for (count, id_step, most_at_once) in [(300, 3, 64), (65, 7, 64), (100, 2, 5), (0, 1, 64)] {
            let tell = |pulse: &Pulse| {
                assert!(pulse.jobs.len() <= JOBS_AT_ONCE);
                match pulse.jobs.len() > most_at_once {
                    true => Err(WireError::TooLarge { bytes: 2, limit: 1 }),
                    false => Ok(board.take(pulse.clone(), now)),
                }
            };
            let ids: Vec<u32> = (1..=count).map(|index| index * id_step).collect();
            let jobs = ids.iter().map(|&job| Progress { job, ..Progress::default() }).collect();
            Sending { tell, sampled: Duration::MAX, pulse: Pulse::default() }.send(jobs, 0, u32::MAX).unwrap();
            assert_eq!(Vec::from_iter(board.jobs(now, |_| true).iter().map(|job| job.id)), ids);
            assert_eq!(board.nodes(now)[0].jobs, ids.len());
        }
    }
}
