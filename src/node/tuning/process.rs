//! The body of the tuning process, which alone changes the hardware and the journal, under one lock.
//!
//! It may be killed at any point. A value enters the journal before it is changed, and its job counts as tuned only
//! once all are in force, so the next process finds whatever is left and puts it back.

use std::fs::File;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::{Occasion, journal};
use crate::domain::ledger::{Ledger, OwnHardware};
use crate::domain::tuning::{Change, Dial, Knob, Setting, TuningSettings};
use crate::node::{Folder, Node, NodeError, Site, boot_id, lock};
use crate::sensor::dials::{Dials, Hardware};

const LOCK_PATIENCE: Duration = Duration::from_secs(20);
/// Linux shows a new clock limit only once a worker of its own has applied it.
const READ_BACK_PATIENCE: Duration = Duration::from_millis(300);

/// Runs `work` on the node's ledger, under its lock.
pub(super) trait LedgerAccess {
    fn with<T>(&mut self, work: impl FnOnce(&mut Ledger) -> T) -> Result<T, NodeError>;
}

impl LedgerAccess for Option<Node> {
    fn with<T>(&mut self, work: impl FnOnce(&mut Ledger) -> T) -> Result<T, NodeError> {
        match self {
            Some(node) => node.sample(None, work),
            None => Ok(work(&mut Ledger::default())),
        }
    }
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Done {
    pub changed: Vec<String>,
    pub faults: Vec<String>,
}

pub(super) struct Tuner<'a, B, D> {
    pub folder: &'a Folder,
    pub site: &'a TuningSettings,
    pub boot_id: &'a str,
    pub books: &'a mut B,
    pub dials: &'a mut D,
    pub done: Done,
}

pub fn run(folder: &Folder, name: &str, occasion: Occasion) -> Result<Done, NodeError> {
    folder.create()?;
    let path = folder.tuning();
    let locked = File::open(&path).map_err(NodeError::at(&path))?;
    lock::take(&locked, &path, |waited| waited > LOCK_PATIENCE)?;
    let site = Site::load(folder, name)?;
    // With no ledger nothing is upheld, and so everything is put back.
    let books = &mut Node::open(folder.clone(), site.clone()).ok();
    let dials = &mut Hardware::of_this_node(&site.settings.sensors);
    Tuner { folder, site: &site.tuning, boot_id: &boot_id(), books, dials, done: Done::default() }.work(occasion)
}

impl<B: LedgerAccess, D: Dials> Tuner<'_, B, D> {
    pub fn work(mut self, occasion: Occasion) -> Result<Done, NodeError> {
        let mut changes = journal::load(self.folder)?;
        let site = self.site;
        let lifted = self.books.with(|ledger| {
            let all = || changes.iter().collect();
            let overdue = if occasion == Occasion::ByHand { all() } else { ledger.overdue(&changes, site) };
            let overdue: Vec<Change> = overdue.into_iter().cloned().collect();
            ledger.lift(&overdue);
            overdue
        });
        let overdue = lifted.unwrap_or_else(|error| {
            self.done.faults.push(format!("{error}; every setting is put back"));
            changes.clone()
        });
        if let Occasion::End(job) = occasion {
            self.check_still_in_force(changes.iter().filter(|change| change.job == job));
        }
        let is_due = |change: &Change| overdue.contains(change) || occasion == Occasion::End(change.job);
        // The CPUs come first, since a card's driver that hangs would keep them slow too.
        let cpus = self.put_back(&mut changes, |change| is_due(change) && change.order.knob == Knob::CpuMhz);
        self.put_back(&mut changes, |change| is_due(change) && change.order.knob != Knob::CpuMhz).and(cpus)?;
        if let Occasion::Start(job) = occasion {
            match self.books.with(|ledger| ledger.begin_tuning(job, site))? {
                Some(Ok(own)) => self.tune(job, &own, &mut changes)?,
                Some(Err(why)) => self.done.changed.push(format!("job {job} gets no setting: {why}")),
                None => {}
            }
        }
        Ok(self.done)
    }

    /// An admin, a driver's reload or Slurm's own `GpuFreqDef` may have changed a value meanwhile.
    fn check_still_in_force<'a>(&mut self, of_job: impl Iterator<Item = &'a Change>) {
        let changed = |change: &&Change| self.dials.read(change.dial()) != Ok(change.level);
        if let Some(change) = of_job.into_iter().find(changed) {
            self.done.changed.push(format!("{} did not stay as it was set for job {}", change.dial(), change.job));
            let _ = self.books.with(|ledger| ledger.lift(std::slice::from_ref(change)));
        }
    }

    fn tune(&mut self, job: u32, own: &OwnHardware, changes: &mut Vec<Change>) -> Result<(), NodeError> {
        let is_own = |change: &Change| (change.job, change.opened) == (job, own.opened);
        let in_force = match self.turn(job, own, changes) {
            Ok(setting) => {
                self.done.changed.push(format!("job {job} runs with a {} of {setting}", own.order.knob.in_words()));
                Some(setting)
            }
            Err(cause) => {
                self.done.faults.push(format!("job {job} runs without {}: {cause}", own.order.setting()));
                self.put_back(changes, is_own)?;
                None
            }
        };
        self.books.with(|ledger| {
            if in_force.is_none() && changes.iter().any(is_own) {
                ledger.give_up_tuning(job, changes);
            }
            ledger.tuning_ended(job, in_force);
        })
    }

    /// All of the job's hardware or none: a job that is slowed in part waits for that part, at full power in the rest.
    fn turn(&mut self, job: u32, own: &OwnHardware, changes: &mut Vec<Change>) -> Result<Setting, String> {
        let level = u64::from(own.order.value) * Dial::LEVELS_TO_A_UNIT;
        let mut own_changes = Vec::new();
        for dial in self.dials.of(own.order.knob, &own.devices, own.is_whole_node)? {
            if changes.iter().any(|change| change.dial() == dial) {
                return Err(format!("{dial} is not yet back from an earlier job"));
            }
            let found = self.dials.read(dial)?;
            // A limit that is lower already may be an admin's, for the hardware's sake.
            if found > level {
                let (boot_id, order) = (self.boot_id.into(), own.order.clone());
                let (opened, device) = (own.opened, dial.device);
                own_changes.push(Change { boot_id, job, opened, order, device, found, level, fault: None });
            }
        }
        let first = changes.len();
        let save = |changes: &Vec<Change>| journal::save(self.folder, changes).map_err(|error| error.to_string());
        save(&[changes.as_slice(), &own_changes].concat())?;
        changes.append(&mut own_changes);
        changes[first..].iter().try_for_each(|change| self.dials.write(change.dial(), level))?;
        let deadline = Instant::now() + READ_BACK_PATIENCE;
        for change in &mut changes[first..] {
            let read = read_back(self.dials, change.dial(), deadline, |now| now < change.found);
            change.level =
                read?.map_err(|now| format!("{} stayed at {}", change.dial(), change.dial().setting(now)))?;
        }
        save(changes)?;
        let highest = changes[first..].iter().map(|change| change.dial().setting(change.level)).max();
        highest.ok_or_else(|| "the hardware is at or below that already".into())
    }

    /// What cannot be put back stays in the journal, with its cause.
    fn put_back(&mut self, changes: &mut Vec<Change>, is_due: impl Fn(&Change) -> bool) -> Result<(), NodeError> {
        let before = changes.clone();
        changes.retain_mut(|change| {
            if !is_due(change) {
                return true;
            }
            change.fault = self.restore(change).err();
            self.done.faults.extend(change.fault.is_some().then(|| change.stuck()));
            change.fault.is_some()
        });
        let is_back = |old: &&Change| changes.iter().all(|change| change.dial() != old.dial());
        let back: Vec<&Change> = before.iter().filter(is_back).collect();
        for of_job in back.chunk_by(|one, next| (one.job, one.found) == (next.job, next.found)) {
            let (first, others) = (of_job[0], of_job.len() - 1);
            let others = if others > 0 { format!(" and of {others} more") } else { String::new() };
            let (dial, job) = (first.dial(), first.job);
            self.done
                .changed
                .push(format!("put {dial}{others} back to {}, after job {job}", dial.setting(first.found)));
        }
        if *changes == before { Ok(()) } else { journal::save(self.folder, changes) }
    }

    fn restore(&mut self, change: &Change) -> Result<(), String> {
        let dial = change.dial();
        // A boot resets most hardware, and what the site has set since then is not ours to undo.
        if change.boot_id != self.boot_id && self.dials.read(dial) != Ok(change.level) {
            return Ok(());
        }
        if let Err(cause) = self.dials.write(dial, change.found) {
            return if self.dials.read(dial) == Ok(change.found) { Ok(()) } else { Err(cause) };
        }
        // cpufreq shows the lowest of all limits, the firmware's too.
        let is_back = |now| now == change.found || (dial.knob == Knob::CpuMhz && now > change.level);
        let read = read_back(self.dials, dial, Instant::now() + READ_BACK_PATIENCE, is_back)?;
        read.map(drop).map_err(|now| format!("it reads {}", dial.setting(now)))
    }
}

/// The inner error is the level at which the dial stayed.
fn read_back(
    dials: &mut impl Dials,
    dial: Dial,
    deadline: Instant,
    is_right: impl Fn(u64) -> bool,
) -> Result<Result<u64, u64>, String> {
    loop {
        match dials.read(dial)? {
            now if is_right(now) => return Ok(Ok(now)),
            now if Instant::now() > deadline => return Ok(Err(now)),
            _ => sleep(Duration::from_millis(2)),
        }
    }
}
