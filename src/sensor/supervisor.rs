//! Keeps one process running for each source that can hang or crash. Nothing here waits for one.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, process, thread};

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::feed::{Feed, FeedReader, FeedWriter};
use super::process::{COMMAND, TASK_VARIABLE, Task};
use super::source::{self, Host, Plan};
use super::stderr::Stderr;
use super::{SEARCH_EVERY, now};
use crate::config::SensorSettings;
use crate::domain::meter::Observation;

pub struct Supervisor {
    host: Host,
    program: PathBuf,
    feed_dir: PathBuf,
    workers: Vec<Worker>,
    searched: Option<Instant>,
}

struct Worker {
    plan: Plan,
    feed: FeedReader,
    child: Option<Child>,
    /// None until a process is first started.
    stderr: Option<Stderr>,
    /// It has been sent SIGKILL, but a process that hangs in a driver may take its time.
    killed: bool,
    /// In uptime.
    started: Duration,
    /// When to look for signs of life or, without a child, when to start one.
    due: Duration,
    pause: Duration,
}

impl Supervisor {
    /// Create it on the thread that calls [`tend`](Self::tend): the processes end with that thread.
    pub fn new(settings: &SensorSettings, feed_dir: &Path) -> Self {
        Self::on(Host::this_node(settings), sratio_beside_library().unwrap_or_else(|| "sratio".into()), feed_dir)
    }

    pub(super) fn on(host: Host, program: PathBuf, feed_dir: &Path) -> Self {
        Self { host, program, feed_dir: feed_dir.into(), workers: Vec::new(), searched: None }
    }

    /// Starts what is missing, and ends what has hung.
    pub fn tend(&mut self) {
        if self.searched.is_none_or(|at| at.elapsed() > SEARCH_EVERY) {
            self.searched = Some(Instant::now());
            for plan in source::isolated(&self.host) {
                if self.workers.iter().all(|worker| worker.plan.name != plan.name) {
                    let (feed, zero) = (FeedReader::open(&self.feed_dir, &plan.name), Duration::ZERO);
                    self.workers.push(Worker {
                        plan,
                        feed,
                        child: None,
                        stderr: None,
                        killed: false,
                        started: zero,
                        due: zero,
                        pause: zero,
                    });
                }
            }
        }
        let now = now().uptime;
        for worker in &mut self.workers {
            let mut fault = worker.check(now);
            for line in worker.stderr.iter_mut().flat_map(|stderr| stderr.lines(now)) {
                log::warn!("sensor {} prints: {line}", worker.plan.name);
            }
            if worker.child.is_none() && now >= worker.due {
                let task = Task {
                    host: self.host.clone(),
                    plan: worker.plan.clone(),
                    feed_dir: self.feed_dir.clone(),
                    parent: process::id(),
                };
                fault = worker.start(&self.program, &task, now).or(fault);
            }
            if let Some(fault) = fault {
                worker.report(&self.feed_dir, fault, now);
            }
        }
    }

    /// Whether every source has given a reading or a failure.
    pub(super) fn all_have_spoken(&mut self) -> bool {
        self.workers.iter_mut().all(|worker| worker.feed.latest().is_some())
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.workers.iter_mut().for_each(Worker::kill);
        let deadline = Instant::now() + Duration::from_millis(500);
        for worker in &mut self.workers {
            while !worker.reap() && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(1));
            }
        }
    }
}

impl Worker {
    fn start(&mut self, program: &Path, task: &Task, now: Duration) -> Option<String> {
        let spawn = |task| {
            let stderr = self.stderr.take().map_or_else(Stderr::new, Ok)?;
            let stderr = self.stderr.insert(stderr).for_process()?;
            let mut command = Command::new(program);
            command.args([COMMAND, &self.plan.name]).env(TASK_VARIABLE, task);
            // A group of its own, so that a site's command ends with it.
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr).process_group(0).spawn()
        };
        (self.started, self.due, self.killed) = (now, now + self.plan.patience, false);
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
    fn check(&mut self, now: Duration) -> Option<String> {
        let fault = if self.killed { None } else { self.fault(now) };
        if fault.is_some() {
            self.kill();
            self.rest(now);
        }
        if self.killed {
            self.reap();
        }
        fault
    }

    fn fault(&mut self, now: Duration) -> Option<String> {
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
        if now > self.started + self.plan.patience + SEARCH_EVERY {
            self.pause = Duration::ZERO;
        }
        self.due = now + self.pause;
        self.pause = (2 * self.pause).clamp(Duration::from_secs(1), SEARCH_EVERY);
    }

    /// Puts the fault into the feed. The last readings stay, to grow stale in their own time.
    fn report(&mut self, feed_dir: &Path, fault: String, now: Duration) {
        log::warn!("sensor {}: {fault}", self.plan.name);
        let mut feed: Feed = self.feed.latest().unwrap_or_default();
        feed.observations.retain(|seen| seen.sensor.id != self.plan.name);
        feed.observations.push(Observation { at: now, ..Observation::failure(&self.plan.name, fault) });
        if let Err(cause) = FeedWriter::open(feed_dir, &self.plan.name).and_then(|writer| writer.write(&feed)) {
            log::warn!("cannot write to {}: {cause}", feed_dir.display());
        }
    }

    fn pid(&self) -> Option<Pid> {
        self.child.as_ref().map(|child| Pid::from_raw(child.id().cast_signed()))
    }

    fn kill(&mut self) {
        if let Some(group) = self.pid() {
            // It fails only where nobody is left.
            let _ = killpg(group, Signal::SIGKILL);
        }
        self.killed = true;
    }

    fn reap(&mut self) -> bool {
        self.child.take_if(|child| !matches!(child.try_wait(), Ok(None)));
        self.child.is_none()
    }
}

/// Looks beside the file that this code was loaded from, and in a `bin` up to three folders above it.
fn sratio_beside_library() -> Option<PathBuf> {
    let here = sratio_beside_library as *const () as usize;
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let holds_this_code = |line: &&str| {
        let mut ends = line.split([' ', '-']).map(|end| usize::from_str_radix(end, 16).unwrap_or(0));
        ends.next().zip(ends.next()).is_some_and(|(start, end)| (start..end).contains(&here))
    };
    let line = maps.lines().find(holds_this_code)?;
    let folder = Path::new(&line[line.find('/')?..]).parent()?;
    let places = ["sratio", "../bin/sratio", "../../bin/sratio", "../../../bin/sratio"];
    places.into_iter().map(|place| folder.join(place)).find(|program| program.is_file())
}
