//! slurmd's watch for settings that no epilog has put back.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Occasion, TRIES, journal, launch};
use crate::domain::ledger::Ledger;
use crate::domain::tuning::Change;
use crate::node::{Folder, Site};

const EVERY: Duration = Duration::from_secs(3);
/// Hardware that refuses is asked this often.
const AFTER_A_FAULT: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(30);
const FAULTS_TOLD: usize = 8;

#[derive(Default)]
pub(in crate::node) struct Sweeper {
    looked: Option<Instant>,
    /// The latest sweep: when it began, what it was for, and its thread, which spares the sampler the wait.
    latest: Option<(Instant, Vec<Change>, JoinHandle<bool>)>,
    /// What a sweep has failed to put back.
    pub faults: Vec<String>,
}

impl Sweeper {
    pub fn look(&mut self, ledger: &Ledger, folder: &Folder, site: impl FnOnce() -> Site) {
        let is_sweeping = self.latest.as_ref().is_some_and(|(_, _, thread)| !thread.is_finished());
        if is_sweeping || self.looked.is_some_and(|at| at.elapsed() < EVERY) {
            return;
        }
        self.looked = Some(Instant::now());
        let changes = match journal::load(folder) {
            Ok(changes) if changes.is_empty() => return (self.latest, self.faults) = (None, Vec::new()),
            Ok(changes) => changes,
            Err(error) => return self.faults = vec![error.to_string()],
        };
        let site = site();
        let overdue: Vec<Change> = ledger.overdue(&changes, &site.tuning).into_iter().cloned().collect();
        let was_tried = |change: &&Change| {
            let mut tried = self.latest.iter().flat_map(|(_, tried, _)| tried);
            tried.any(|old| (old.dial(), old.opened) == (change.dial(), change.opened))
        };
        let stuck: Vec<&Change> = overdue.iter().filter(was_tried).collect();
        self.faults = stuck.iter().take(FAULTS_TOLD).map(|change| change.stuck()).collect();
        let is_resting = self.latest.as_ref().is_some_and(|(began, ..)| began.elapsed() < AFTER_A_FAULT);
        if overdue.is_empty() {
            return self.latest = None;
        }
        if is_resting && stuck.len() == overdue.len() {
            return;
        }
        let (folder, node, began) = (folder.clone(), site.node, Instant::now());
        let sweep = move || (0..TRIES).any(|_| launch::run(&folder, &node, Occasion::Sweep, began + PATIENCE));
        self.latest =
            thread::Builder::new().name("ratio-tuning".into()).spawn(sweep).ok().map(|it| (began, overdue, it));
    }
}
