//! Keeps one process running for each source that can hang or crash. Nothing here waits for one.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use super::process::Task;
use super::release::ReleaseRequest;
use super::source::{self, Host, Plan};
use super::worker::{Demand, Worker};
use super::{SEARCH_EVERY, now, nvml};
use crate::config::SensorSettings;

pub struct Supervisor {
    host: Host,
    program: PathBuf,
    feed_dir: PathBuf,
    workers: Vec<Worker>,
    searched: Option<Instant>,
}

impl Supervisor {
    /// Create it on the thread that calls [`tend`](Self::tend): the processes end with that thread.
    pub fn new(settings: &SensorSettings, feed_dir: &Path) -> Self {
        Self::on(Host::this_node(settings), sratio_program(), feed_dir)
    }

    pub(super) fn on(host: Host, program: PathBuf, feed_dir: &Path) -> Self {
        Self { host, program, feed_dir: feed_dir.into(), workers: Vec::new(), searched: None }
    }

    /// Starts what is missing, and ends what has hung.
    pub fn tend(&mut self) {
        self.tend_node(false);
    }

    /// A node with no job lets go of its GPUs when an admin wants that.
    pub(crate) fn tend_node(&mut self, is_idle: bool) {
        if self.searched.is_none_or(|at| at.elapsed() > SEARCH_EVERY) {
            self.searched = Some(Instant::now());
            for plan in source::isolated(&self.host) {
                if self.workers.iter().all(|worker| worker.plan.name != plan.name) {
                    self.workers.push(Worker::new(plan, &self.feed_dir));
                }
            }
        }
        let Self { host, program, feed_dir, workers, .. } = self;
        let task = |plan: &Plan| Task {
            host: host.clone(),
            plan: plan.clone(),
            feed_dir: feed_dir.clone(),
            parent: process::id(),
        };
        let now = now().uptime;
        for worker in workers {
            let demand = if worker.plan.name == nvml::FAMILY { gpu_demand(feed_dir, is_idle) } else { Demand::Needed };
            worker.tend(demand, program, feed_dir, task, now);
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

fn gpu_demand(feed_dir: &Path, is_idle: bool) -> Demand {
    let request = ReleaseRequest::among(feed_dir);
    match (is_idle, request.stands()) {
        (true, Some(true)) => Demand::Unwanted,
        (true, None) => Demand::Dispensable,
        (false, None) => Demand::Needed,
        (_, Some(_)) => {
            request.withdraw();
            Demand::Needed
        }
    }
}

pub(crate) fn sratio_program() -> PathBuf {
    sratio_beside_library().unwrap_or_else(|| "sratio".into())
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
