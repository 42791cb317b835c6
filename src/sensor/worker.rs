//! One source's process, as its supervisor sees it.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::LONGEST_PAUSE;
use super::feed::{FeedReader, FeedWriter};
use super::process::{COMMAND, TASK_VARIABLE, Task};
use super::release::RELEASED;
use super::source::Plan;
use super::stderr::Stderr;
use crate::domain::meter::Observation;

/// An admin who ends the clients of a driver needs a moment before they come back.
const AWAY_AFTER_KILL: Duration = Duration::from_secs(300);

/// What the node wants of a source.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demand {
    Needed,
    /// It holds a driver that no job is using.
    Dispensable,
    Unwanted,
}

pub(super) struct Worker {
    pub plan: Plan,
    pub feed: FeedReader,
    child: Option<Child>,
    /// None until a process is first started.
    stderr: Option<Stderr>,
    /// It has been sent SIGKILL, but a process that hangs in a driver may take its time.
    killed: bool,
    /// It is away so that an admin can work on the driver.
    released: bool,
    /// In uptime.
    started: Duration,
    /// When to look for signs of life or, without a child, when to start one.
    due: Duration,
    pause: Duration,
}

impl Worker {
    pub fn new(plan: Plan, feed_dir: &Path) -> Self {
        let (feed, zero) = (FeedReader::open(feed_dir, &plan.name), Duration::ZERO);
        let (killed, released) = (false, false);
        Self { plan, feed, child: None, stderr: None, killed, released, started: zero, due: zero, pause: zero }
    }

    /// Ends the process if it has hung or is unwanted, and starts one when that is due.
    pub fn tend(
        &mut self,
        demand: Demand,
        program: &Path,
        feed_dir: &Path,
        task: impl Fn(&Plan) -> Task,
        now: Duration,
    ) {
        let mut fault = if demand == Demand::Unwanted { self.release(now) } else { self.check(demand, now) };
        for line in self.stderr.iter_mut().flat_map(|stderr| stderr.lines(now)) {
            log::warn!("sensor {} prints: {line}", self.plan.name);
        }
        let is_due = now >= self.due || (self.released && demand == Demand::Needed);
        if self.child.is_none() && is_due && demand != Demand::Unwanted {
            fault = self.start(program, &task(&self.plan), now).or(fault);
        }
        if let Some(fault) = fault {
            self.report(feed_dir, fault, now);
        }
    }

    /// Says so once, when the process is gone.
    fn release(&mut self, now: Duration) -> Option<String> {
        self.kill();
        self.due = now;
        (self.reap() && !std::mem::replace(&mut self.released, true)).then(|| RELEASED.into())
    }

    fn start(&mut self, program: &Path, task: &Task, now: Duration) -> Option<String> {
        let spawn = |task| {
            let stderr = self.stderr.take().map_or_else(Stderr::new, Ok)?;
            let stderr = self.stderr.insert(stderr).for_process()?;
            let mut command = Command::new(program);
            command.args([COMMAND, &self.plan.name]).env(TASK_VARIABLE, task);
            // A group of its own, so that a site's command ends with it.
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr).process_group(0).spawn()
        };
        (self.started, self.due, self.killed, self.released) = (now, now + self.plan.patience, false, false);
        match serde_json::to_string(task).map_err(io::Error::from).and_then(spawn) {
            Ok(child) => self.child = Some(child),
            Err(cause) => {
                self.rest(now);
                return Some(format!("cannot start {}: {cause}; install sratio on this node", program.display()));
            }
        }
        None
    }

    /// Gives the cause when it finds the process dead or hung.
    fn check(&mut self, demand: Demand, now: Duration) -> Option<String> {
        let fault = if self.killed { None } else { self.fault(demand, now) };
        if fault.is_some() {
            self.kill();
            self.rest(now);
        }
        if self.killed {
            self.reap();
        }
        fault
    }

    fn fault(&mut self, demand: Demand, now: Duration) -> Option<String> {
        // It is not reaped yet, so that its id cannot be another's by the time its group is ended.
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        match waitid(Id::Pid(self.pid()?), flags) {
            Ok(WaitStatus::StillAlive) if now < self.due => None,
            Ok(WaitStatus::StillAlive) => {
                let written = self.feed.latest().map(|feed| feed.written).filter(|&at| at <= super::now().uptime);
                self.due = written.unwrap_or_default() + self.plan.period + self.plan.patience;
                let seconds = self.plan.patience.as_secs_f64();
                (now >= self.due).then(|| format!("it gave no answer within {seconds} s, and its process was ended"))
            }
            Ok(WaitStatus::Signaled(_, Signal::SIGTERM | Signal::SIGKILL, _)) if demand == Demand::Dispensable => {
                self.released = true;
                Some(RELEASED.into())
            }
            Ok(WaitStatus::Signaled(_, signal, _)) => Some(format!("its process died of {signal}")),
            Ok(WaitStatus::Exited(_, status)) => Some(format!("its process ended with status {status}")),
            _ => {
                self.child = None;
                Some("its process has vanished".into())
            }
        }
    }

    /// No pause after a first failure, and a growing one for a process that keeps failing.
    fn rest(&mut self, now: Duration) {
        if now > self.started + self.plan.patience + LONGEST_PAUSE {
            self.pause = Duration::ZERO;
        }
        self.due = now + if self.released { AWAY_AFTER_KILL } else { self.pause };
        self.pause = (2 * self.pause).clamp(Duration::from_secs(1), LONGEST_PAUSE);
    }

    /// Puts the fault into the feed. The last readings stay, to grow stale in their own time.
    fn report(&mut self, feed_dir: &Path, fault: String, now: Duration) {
        log::warn!("sensor {}: {fault}", self.plan.name);
        let mut feed = self.feed.latest().unwrap_or_default();
        feed.observations.retain(|seen| seen.sensor.id != self.plan.name);
        if self.released {
            feed.observations.iter_mut().for_each(|seen| (seen.at, seen.reading) = (now, Err(fault.clone())));
        }
        feed.observations.push(Observation { at: now, ..Observation::failure(&self.plan.name, fault) });
        if let Err(cause) = FeedWriter::open(feed_dir, &self.plan.name).and_then(|writer| writer.write(&feed)) {
            log::warn!("cannot write to {}: {cause}", feed_dir.display());
        }
    }

    fn pid(&self) -> Option<Pid> {
        self.child.as_ref().map(|child| Pid::from_raw(child.id().cast_signed()))
    }

    pub fn kill(&mut self) {
        if let Some(group) = self.pid() {
            // It fails only where nobody is left.
            let _ = killpg(group, Signal::SIGKILL);
        }
        self.killed = true;
    }

    pub fn reap(&mut self) -> bool {
        self.child.take_if(|child| !matches!(child.try_wait(), Ok(None)));
        self.child.is_none()
    }
}
