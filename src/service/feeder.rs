//! Keeps the advisor's snapshot fresh, with the history and with what slurmctld says of its partitions.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd::{self, User};

use super::shared::{Shared, lock};
use super::worker::{Bell, Worker};
use crate::advisor::Publisher;
use crate::domain::advice::{Group, Partition};
use crate::domain::job::Job;
use crate::domain::median::median;
use crate::slurm::libslurm::Dbd;
use crate::store::Store;

const SURVEY_INTERVAL: Duration = Duration::from_secs(3);
/// slurmctld holds a lock while it lists its nodes, so a large cluster is asked less often.
const SURVEY_INTERVAL_PER_NODE: Duration = Duration::from_millis(5);
const GROUP_LIFE: Duration = Duration::from_secs(300);
const PUBLISH_INTERVAL: Duration = Duration::from_millis(500);
const WAITS_KEPT: usize = 101;

#[derive(Default)]
pub struct Surveyor {
    groups: HashMap<String, (Instant, Option<Group>)>,
}

impl Worker for Surveyor {
    const NAME: &'static str = "surveyor";
    const DUTY: &'static str = "list the partitions";

    fn turn(&mut self, shared: &Shared) -> anyhow::Result<Duration> {
        self.groups.retain(|_, (found, _)| found.elapsed() < GROUP_LIFE);
        let group =
            |name: &str| self.groups.entry(name.into()).or_insert_with(|| (Instant::now(), group(name))).1.clone();
        let layout = shared.slurm.layout(group)?;
        let rest = SURVEY_INTERVAL.max(SURVEY_INTERVAL_PER_NODE * layout.node_cpus.len() as u32);
        *lock(&shared.layout) = Some(Arc::new(layout));
        shared.to_publish.ring();
        Ok(rest)
    }
}

fn group(name: &str) -> Option<Group> {
    let found = unistd::Group::from_name(name).ok()??;
    let members = found.mem.iter().filter_map(|member| User::from_name(member).ok()?);
    Some(Group { gid: found.gid.as_raw(), member_uids: members.map(|user| user.uid.as_raw()).collect() })
}

/// Reads the users' default accounts and QOS, but only while some partition's access depends on them.
pub struct Registrar(pub Dbd);

impl Worker for Registrar {
    const NAME: &'static str = "registrar";
    const DUTY: &'static str = "read the users' default accounts";

    fn turn(&mut self, shared: &Shared) -> anyhow::Result<Duration> {
        if !lock(&shared.layout)
            .as_ref()
            .is_some_and(|layout| layout.partitions.iter().any(Partition::has_access_lists))
        {
            return Ok(SURVEY_INTERVAL);
        }
        let by_uid = |(name, defaults): (String, _)| Some((User::from_name(&name).ok()??.uid.as_raw(), defaults));
        let defaults = self.0.defaults()?.into_iter().filter_map(by_uid).collect();
        *lock(&shared.defaults) = Some(defaults);
        Ok(GROUP_LIFE)
    }
}

/// How long the latest jobs of each partition waited to start.
#[derive(Default)]
pub struct Waits(HashMap<String, VecDeque<f64>>);

impl Waits {
    pub fn note(&mut self, job: &Job) {
        let latest = self.0.entry(job.partition.clone()).or_default();
        latest.extend(job.queued_seconds);
        if latest.len() > WAITS_KEPT {
            latest.pop_front();
        }
    }

    fn median(&self, partition: &str) -> Option<f64> {
        median(self.0.get(partition)?.iter().copied())
    }
}

/// None until slurmctld has answered.
pub fn partitions(shared: &Shared) -> Option<Vec<Partition>> {
    let mut partitions = lock(&shared.layout).as_ref()?.partitions.clone();
    let is_linear = shared.settings().slurm.has("SelectType", "linear");
    let waits = lock(&shared.waits);
    for partition in &mut partitions {
        partition.exclusive |= is_linear;
        partition.typical_wait_seconds = waits.median(&partition.name);
    }
    Some(partitions)
}

pub struct Feeder {
    store: Store,
    publisher: Publisher,
}

impl Feeder {
    pub fn new(shared: &Shared) -> anyhow::Result<Self> {
        Ok(Self { store: shared.reader()?, publisher: Publisher::new(&shared.settings().config.service.state_dir) })
    }
}

impl Worker for Feeder {
    const NAME: &'static str = "feeder";
    const DUTY: &'static str = "publish advice";

    fn turn(&mut self, shared: &Shared) -> anyhow::Result<Duration> {
        if let Some(defaults) = lock(&shared.defaults).take() {
            self.publisher.set_defaults(defaults);
        }
        if let Some(partitions) = partitions(shared) {
            self.publisher.publish(&self.store, &shared.settings().config, &partitions)?;
            thread::sleep(PUBLISH_INTERVAL);
        }
        Ok(PUBLISH_INTERVAL)
    }

    fn bell(shared: &Shared) -> &Bell {
        &shared.to_publish
    }
}
