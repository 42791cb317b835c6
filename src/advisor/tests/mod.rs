//! From scored jobs, through the snapshot, to what a submitter is told.

mod evidence;
mod failures;
mod partitions;
mod snapshot;
mod trials;
mod tuning;

use std::path::Path;

use tempfile::TempDir;

use super::{Advisor, Publisher};
use crate::config::Config;
use crate::domain::advice::{NodeShape, Partition, Request, Verdict};
use crate::domain::energy::{Boundary, Sourced};
use crate::domain::job::{Job, JobEnergy, Origin};
use crate::domain::tags::{Channel, Tags};
use crate::store::Store;

/// Users are named by their uid, which needs no directory.
const ALICE: u32 = 2001;
const BOB: u32 = 2002;

struct Site {
    folder: TempDir,
    store: Store,
    config: Config,
    partitions: Vec<Partition>,
    publisher: Publisher,
    advisor: Advisor,
}

impl Site {
    /// With the partitions `old`, the default, `new` and `spare`, all of the same two nodes of 8 CPUs.
    fn new(settings: &str) -> Self {
        let shapes = vec![NodeShape { count: 2, cpus: 8, memory_mb: 8000, ..NodeShape::default() }];
        let partition = |name: &str| Partition {
            name: name.into(),
            up: true,
            is_default: name == "old",
            shapes: shapes.clone(),
            node_list: Some(0),
            ..Partition::default()
        };
        let folder = tempfile::tempdir().unwrap();
        Self {
            store: Store::in_memory().unwrap(),
            config: Config::parse(settings, Path::new("ratio.toml")).unwrap(),
            partitions: ["old", "new", "spare"].map(partition).into(),
            publisher: Publisher::new(folder.path()),
            advisor: Advisor::default(),
            folder,
        }
    }

    /// Alice's `lstm` takes 100 s everywhere, and half the energy on `new`.
    fn with_history(settings: &str) -> Self {
        let site = Self::new(settings);
        site.add(3, job(ALICE, "old", "app:lstm", 100.0, 1000.0));
        site.add(3, job(ALICE, "new", "app:lstm", 100.0, 500.0));
        site
    }

    fn add(&self, copies: usize, job: Job) {
        for _ in 0..copies {
            self.store.score_job(&mut job.clone(), &self.config.metric).unwrap();
        }
    }

    fn review(&mut self, request: &Request) -> Verdict {
        self.publisher.publish(&self.store, &self.config, &self.partitions).unwrap();
        self.advisor.refresh(self.folder.path());
        self.advisor.review(request, &self.config)
    }

    /// What Alice is told; empty for nothing.
    fn says(&mut self, tags: &str) -> String {
        self.review(&request(tags)).message.unwrap_or_default()
    }
}

fn job(uid: u32, partition: &str, tags: &str, seconds: f64, joules: f64) -> Job {
    let joules = Sourced { metered: joules, ..Sourced::default() };
    Job {
        origin: Origin::RunsTable,
        user: uid.to_string(),
        partition: partition.into(),
        seconds,
        nodes: 1,
        cores: 1,
        energy: Some(JobEnergy { joules, boundary: Boundary::NODE, ..JobEnergy::default() }),
        tags: Tags::parse_strictly(tags, Channel::Comment).unwrap(),
        ..Job::default()
    }
}

fn request(tags: &str) -> Request {
    Request {
        uid: ALICE,
        gid: ALICE,
        cpus: 1,
        tags: Tags::parse_strictly(tags, Channel::Comment).unwrap(),
        ..Request::default()
    }
}
