//! What a node needs from slurm.conf and ratio.toml.
//!
//! slurmd works it out and leaves it in the node's folder, so that its steps and prologs agree with
//! it, parse neither file, and touch no network file system.

use std::path::PathBuf;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::usage::Tracking;
use super::{Folder, NodeError, name};
use crate::config::slurm_conf::{self, SlurmConf};
use crate::config::{Config, NodeSettings, TuningSettings};
use crate::domain::tags::SiteRule;
use crate::domain::tuning::Knob;
use crate::files;
use crate::wire::Client;

const MAX_BYTES: u64 = 4 << 20;

/// A copy that cannot be read is worked out anew, so this format needs no version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub node: String,
    /// Until a job tells the true name, the node keeps its books to itself.
    #[serde(default)]
    pub(super) is_name_guessed: bool,
    /// slurmd's, where it has left this.
    pub(super) pid_namespace: Option<u64>,
    pub cores: u32,
    /// Ours is an energy plugin here. If not, the node only passes on tags.
    pub measures: bool,
    /// Another energy plugin is listed beside ours, and Slurm would add the two.
    pub stacked: bool,
    pub settings: NodeSettings,
    pub rules: Vec<SiteRule>,
    pub tracking: Tracking,
    #[serde(default)]
    pub(crate) tuning: TuningSettings,
    /// Some partition sets CPU clocks, and Slurm keeps each job on its own cores.
    #[serde(default)]
    pub(crate) tunes_single_cores: bool,
    service: String,
    #[serde(default)]
    cluster: String,
    munge_socket: Option<PathBuf>,
    slurm_uid: u32,
}

impl Site {
    pub(super) fn resolve(node: &str, slurm: &SlurmConf, config: &Config) -> Self {
        let measures = slurm.has("AcctGatherEnergyType", "ratio");
        Self {
            node: node.into(),
            is_name_guessed: false,
            pid_namespace: None,
            cores: slurm.node_cores(node).unwrap_or_else(|| dynamic_cores(slurm)),
            measures,
            stacked: measures && slurm.list("AcctGatherEnergyType").count() > 1,
            settings: config.node(node),
            rules: config.tags.rules.clone(),
            tracking: Tracking::of(slurm),
            tuning: config.tuning.clone(),
            tunes_single_cores: config.tuning.partition.values().any(|it| it.knob == Knob::CpuMhz) && binds_jobs(slurm),
            service: config.service.address(slurm),
            cluster: slurm.cluster(),
            munge_socket: slurm.munge_socket(),
            slurm_uid: slurm.slurm_uid().as_raw(),
        }
    }

    pub(super) fn with_plugins_of(self, running: &Self) -> Self {
        Self { measures: running.measures, stacked: running.stacked, pid_namespace: running.pid_namespace, ..self }
    }

    /// What slurmd has left, else what the files say.
    pub fn load(folder: &Folder, node: &str) -> Result<Self, NodeError> {
        let left =
            files::read_limited(&folder.site(), MAX_BYTES).ok().and_then(|json| serde_json::from_slice(&json).ok());
        if let Some(site) = left {
            return Ok(site);
        }
        Self::from_files(folder, node)
    }

    /// Like [`Self::load`], with the name as Slurm has given it. slurmd learns it from here.
    pub(crate) fn load_named(folder: &Folder, node: &str) -> Result<Self, NodeError> {
        let site = Self::load(folder, node)?;
        if site.node == node && !site.is_name_guessed {
            return Ok(site);
        }
        name::teach(folder, node);
        Ok(Self::from_files(folder, node)?.with_plugins_of(&site))
    }

    fn from_files(folder: &Folder, node: &str) -> Result<Self, NodeError> {
        let config = Config::load_or_last_good(&Config::path(), &folder.last_good_config());
        Ok(Self::resolve(node, &SlurmConf::load(&slurm_conf::path())?, &config))
    }

    pub(super) fn save(&self, folder: &Folder) -> Result<(), NodeError> {
        let json = serde_json::to_vec(self).map_err(std::io::Error::from);
        json.and_then(|json| files::replace(&folder.site(), &json, 0o600)).map_err(NodeError::at(folder.site()))
    }

    pub(super) fn client(&self) -> Client {
        Client::new(self.service.clone(), self.munge_socket.clone(), self.slurm_uid).speaking_for(self.cluster.clone())
    }
}

fn binds_jobs(slurm: &SlurmConf) -> bool {
    let constrains_cores = || {
        let cgroup = SlurmConf::load(&slurm_conf::path().with_file_name("cgroup.conf")).unwrap_or_default();
        cgroup.is_on("ConstrainCores")
    };
    slurm.has("TaskPlugin", "affinity") || (slurm.has("TaskPlugin", "cgroup") && constrains_cores())
}

/// For a dynamic node, which slurm.conf does not list. The threads of a core name the same siblings.
fn dynamic_cores(slurm: &SlurmConf) -> u32 {
    let cpus = fs::read_dir("/sys/devices/system/cpu").into_iter().flatten().flatten();
    let cpus: Vec<_> = cpus.filter_map(|cpu| fs::read(cpu.path().join("topology/thread_siblings_list")).ok()).collect();
    let cores = cpus.iter().collect::<std::collections::BTreeSet<_>>().len().max(1);
    let arguments = env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    slurm.dynamic_node_cores(arguments, cores as u32, cpus.len() as u32)
}
