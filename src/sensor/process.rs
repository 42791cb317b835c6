//! The body of a sensor process: polls one source for as long as its parent lives.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd;
use serde::{Deserialize, Serialize};

use super::feed::FeedWriter;
use super::feed_forms::Feed;
use super::source::{self, Failure, Host, Plan, Source};
use super::{LONGEST_PAUSE, now};
use crate::domain::meter::Observation;

/// The hidden `sratio` command, and the variable that holds its [`Task`].
pub const COMMAND: &str = "sensor-process";
pub(super) const TASK_VARIABLE: &str = "SRATIO_SENSOR_TASK";
/// How often a source is asked whether its hardware has changed.
const REVIEW_EVERY: Duration = Duration::from_secs(15);

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Task {
    pub host: Host,
    pub plan: Plan,
    pub feed_dir: PathBuf,
    pub parent: u32,
}

pub fn run() -> io::Result<()> {
    let task = env::var(TASK_VARIABLE).map_err(|_| io::Error::other("only slurmd and `sratio sensors` start this"))?;
    let Task { host, plan, feed_dir, parent } = serde_json::from_str(&task)?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if std::os::unix::process::parent_id() != parent {
        return Ok(());
    }
    shed_inheritance()?;
    let writer = FeedWriter::open(&feed_dir, &plan.name)?;
    let mut poller =
        Poller { host, plan, source: None, failure: None, feed: Feed::default(), reviewed: Instant::now() };
    loop {
        let started = Instant::now();
        poller.poll();
        poller.feed.written = now().uptime;
        writer.write(&poller.feed)?;
        thread::sleep(poller.plan.period.saturating_sub(started.elapsed()).max(poller.plan.period / 10));
    }
}

/// slurmd's sockets and blocked signals are not for us, nor for a site's command.
pub(crate) fn shed_inheritance() -> io::Result<()> {
    SigSet::empty().thread_set_mask()?;
    let open = fs::read_dir("/proc/self/fd")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for descriptor in open.filter(|&descriptor| descriptor > 2).collect::<Vec<i32>>() {
        // One of them was the listing's own, which is closed already.
        let _ = unistd::close(descriptor);
    }
    Ok(())
}

struct Poller {
    host: Host,
    plan: Plan,
    source: Option<Box<dyn Source>>,
    /// When the source last failed, and how long it is left alone.
    failure: Option<(Instant, Duration)>,
    feed: Feed,
    reviewed: Instant,
}

impl Poller {
    fn poll(&mut self) {
        if self.failure.is_some_and(|(at, pause)| at.elapsed() < pause) {
            return;
        }
        match self.read() {
            Ok(observations) => (self.feed.observations, self.failure) = (observations, None),
            Err(Failure { cause, pause }) => {
                // No pause after a first failure, so that a stray answer costs one reading.
                let doubled = self.failure.map_or(Duration::ZERO, |(_, pause)| (2 * pause).max(self.plan.period));
                self.failure = Some((Instant::now(), pause.max(doubled.min(LONGEST_PAUSE))));
                self.feed.observations = vec![Observation::failure(&self.plan.name, cause)];
            }
        }
        self.feed.loads = self.source.as_ref().map(|source| source.loads()).unwrap_or_default();
        let at = now().uptime;
        for observation in &mut self.feed.observations {
            observation.at = at;
            observation.sensor.period = self.plan.period.as_secs_f64();
        }
    }

    fn read(&mut self) -> Result<Vec<Observation>, Failure> {
        let is_due = self.source.is_none() || self.reviewed.elapsed() >= REVIEW_EVERY;
        let kept = self.source.take().filter(|source| !(is_due && source.is_outdated()));
        let mut source = kept.map_or_else(|| source::open(&self.host, &self.plan.name), Ok)?;
        if is_due {
            (self.feed.devices, self.reviewed) = (source.devices(), Instant::now());
        }
        let observations = source.read()?;
        self.source = Some(source);
        Ok(observations)
    }
}
