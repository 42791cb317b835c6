//! Learns what a node draws with no job on it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::domain::energy::Microjoules;
use crate::domain::median::middles;

const WINDOW_SECONDS: f64 = 5.0;
/// Five minutes of quiet: the median outlasts an epilog or a health check, yet follows a new BIOS setting.
const WINDOWS_KEPT: usize = 61;
/// A counter that ticks ten times a second hands one interval a little of its neighbour's energy.
const JITTER_SECONDS: f64 = 0.25;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IdleLevel {
    pub(crate) window: Window,
    /// The watts of the latest quiet windows: without the metered GPUs, and theirs.
    pub(crate) seen: VecDeque<(f32, f32)>,
    pub(crate) learned: Option<(f64, f64)>,
    /// The configured level, else the learned one.
    pub in_use: Option<f64>,
    /// Idle energy that earlier intervals fell short of.
    pub(crate) owed: Microjoules,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Window {
    pub(crate) seconds: f64,
    pub(crate) rest: Microjoules,
    pub(crate) gpus: Microjoules,
}

impl IdleLevel {
    /// `rest` is the interval's energy without that of the metered GPUs.
    pub fn observe(&mut self, is_quiet: bool, seconds: f64, rest: Microjoules, gpus: Microjoules) {
        if !is_quiet {
            return self.interrupt();
        }
        let window = &mut self.window;
        *window = Window { seconds: window.seconds + seconds, rest: window.rest + rest, gpus: window.gpus + gpus };
        if window.seconds < WINDOW_SECONDS {
            return;
        }
        let Window { seconds, rest, gpus } = std::mem::take(window);
        // Where only GPUs are metered, the rest is truly zero.
        if rest >= Microjoules::ZERO && rest + gpus > Microjoules::ZERO {
            if self.seen.len() == WINDOWS_KEPT {
                self.seen.pop_front();
            }
            self.seen.push_back(((rest.joules() / seconds) as f32, (gpus.joules() / seconds) as f32));
            // A level that the node was seen at, and never one between two.
            let level = |watts: fn(&(f32, f32)) -> f32| {
                middles(self.seen.iter().map(watts).map(f64::from), f64::total_cmp).map(|[lower, _]| lower)
            };
            self.learned = level(|seen| seen.0).zip(level(|seen| seen.1));
        }
    }

    pub fn learned_watts(&self) -> Option<f64> {
        self.learned.map(|(rest, _)| rest)
    }

    pub fn interrupt(&mut self) {
        self.window = Window::default();
    }

    /// The idle energy of an interval in which `drawn` was measured, metered GPUs apart.
    ///
    /// What one interval falls short of, the next may make up. Otherwise the meter's jitter alone
    /// would read as activity and be taken from jobs that sleep.
    pub fn allowance(&mut self, configured: Option<f64>, seconds: f64, drawn: Microjoules) -> Option<Microjoules> {
        self.in_use = configured.or(self.learned_watts());
        let watts = self.in_use?;
        let allowance = Microjoules::from_joules(watts * seconds) + self.owed;
        self.owed = (allowance - drawn).clamp(Microjoules::ZERO, Microjoules::from_joules(watts * JITTER_SECONDS));
        Some(allowance)
    }

    pub fn gpus_at_idle(&self, seconds: f64) -> Microjoules {
        Microjoules::from_joules(self.learned.map_or(0.0, |(_, gpus)| gpus * seconds))
    }
}
