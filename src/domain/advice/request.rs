//! What a job asks for at submit, and what the advisor answers.

use super::{Cluster, Gres};
use crate::domain::metric::Size;
use crate::domain::tags::Tags;

/// Empty strings, zeroes and None stand for what the job left unsaid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub uid: u32,
    pub gid: u32,
    pub account: String,
    pub qos: String,
    /// As given with `-p`, so perhaps a list.
    pub partition: String,
    pub job_name: String,
    pub tags: Tags,
    /// `--gres`, `--gpus-per-node`.
    pub gres_per_node: Vec<Gres>,
    /// `--gpus`, and `--gpus-per-task` times the tasks.
    pub gres_per_job: Vec<Gres>,
    /// `--constraint`, as written.
    pub features: String,
    pub memory: Option<Memory>,
    /// CPUs over all nodes.
    pub cpus: u32,
    /// CPUs that each node must have.
    pub cpus_per_node: u32,
    pub nodes: u32,
    pub max_nodes: u32,
    /// `--exclusive`.
    pub exclusive: bool,
    pub time_limit_minutes: Option<u32>,
    /// Tied to its place by `--nodelist` or `--reservation`.
    pub pinned: bool,
    /// Needs of its nodes something that a [`super::NodeShape`] does not show.
    pub unchecked_needs: bool,
}

impl Request {
    /// Where the job would go unadvised: the first partition that it names, else the default one.
    pub fn current<'a>(&'a self, cluster: &'a Cluster) -> Option<&'a str> {
        self.partition.split(',').find(|name| !name.is_empty()).or_else(|| cluster.default_partition())
    }

    pub fn size(&self) -> Size {
        let gpus = |list: &[Gres]| {
            list.iter().filter(|gres| gres.is_gpu()).map(|gres| gres.count).fold(0, u64::saturating_add)
        };
        let gpus = gpus(&self.gres_per_node).saturating_mul(self.nodes.max(1).into()).max(gpus(&self.gres_per_job));
        Size { gpus: u32::try_from(gpus).unwrap_or(u32::MAX), cores: self.cpus, nodes: self.nodes }
    }

    /// A request that says nothing but its size, for questions asked away from a submit.
    pub fn of_size(size: Size) -> Self {
        let gpus = (size.gpus > 0).then(|| Gres { name: "gpu".into(), kind: String::new(), count: size.gpus.into() });
        Self {
            gres_per_job: gpus.into_iter().collect(),
            cpus: size.cores,
            nodes: size.nodes,
            max_nodes: size.nodes,
            ..Self::default()
        }
    }
}

/// In MB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    PerNode(u64),
    PerCpu(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    /// For the submitter: a line or two, safe to print, with no prefix.
    pub message: Option<String>,
    /// Where to put the job.
    pub partition: Option<String>,
}
