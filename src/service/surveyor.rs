//! Keeps what slurmctld says of its partitions and nodes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::unistd::{self, User};

use super::daemons::Daemon;
use super::schedule::now;
use super::threads::lock;
use super::worker::{Bell, Worker};
use crate::config::slurm_conf::SlurmConf;
use crate::domain::advice::Group;
use crate::domain::time::Timestamp;
use crate::slurm::libslurm::{Layout, Libslurm};
use crate::store::{Board, ClusterNodes};

const INTERVAL: Duration = Duration::from_secs(3);
/// slurmctld holds a lock while it lists its nodes, so a large cluster is asked less often.
const INTERVAL_PER_NODE: Duration = Duration::from_millis(5);
const GROUP_LIFE: Duration = Duration::from_secs(300);

pub struct Survey {
    pub asked: Timestamp,
    pub layout: Layout,
}

impl Survey {
    /// Slurm 22.05 lists no cloud node while it is powered down.
    pub fn is_powered_down(&self, node: &str, slurm: &SlurmConf) -> bool {
        let is_cloud = || slurm.node_value(node, "State").is_some_and(|state| state.eq_ignore_ascii_case("CLOUD"));
        self.layout.powered_down.contains(node) || (!self.layout.node_cpus.contains_key(node) && is_cloud())
    }
}

#[derive(Default)]
pub struct LatestSurvey(Mutex<Option<Arc<Survey>>>);

impl LatestSurvey {
    /// None until slurmctld has answered.
    pub fn get(&self) -> Option<Arc<Survey>> {
        lock(&self.0).clone()
    }
}

pub struct Surveyor {
    pub slurm: &'static Libslurm,
    pub slurmctld: &'static Daemon,
    pub survey: &'static LatestSurvey,
    pub board: &'static Board,
    pub to_publish: &'static Bell,
    pub groups: Groups,
}

impl Worker for Surveyor {
    const NAME: &'static str = "surveyor";
    const DUTY: &'static str = "list the partitions";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        let asked = now();
        self.groups.0.retain(|_, (found, _)| found.elapsed() < GROUP_LIFE);
        let mut layout = self.slurmctld.heard(self.slurm.layout(|name| self.groups.named(name)))?;
        let rest = INTERVAL.max(INTERVAL_PER_NODE * layout.node_cpus.len() as u32);
        let nodes_on = layout.node_cpus.keys().filter(|node| !layout.powered_down.contains(*node)).count();
        self.board.set_cluster(ClusterNodes { nodes_on, partitions: std::mem::take(&mut layout.node_lists) });
        *lock(&self.survey.0) = Some(Arc::new(Survey { asked, layout }));
        self.to_publish.ring();
        Ok(rest)
    }
}

/// What the site's directory said lately of the groups in `AllowGroups`.
#[derive(Default)]
pub struct Groups(HashMap<String, (Instant, Option<Group>)>);

impl Groups {
    fn named(&mut self, name: &str) -> Option<Group> {
        self.0.entry(name.into()).or_insert_with(|| (Instant::now(), look_up(name))).1.clone()
    }
}

fn look_up(name: &str) -> Option<Group> {
    let found = unistd::Group::from_name(name).ok()??;
    let members = found.mem.iter().filter_map(|member| User::from_name(member).ok()?);
    Some(Group { gid: found.gid.as_raw(), member_uids: members.map(|user| user.uid.as_raw()).collect() })
}
