//! What a job asks for at submit, and what the advisor answers.

use serde::{Deserialize, Serialize};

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
    pub copies: Copies,
    /// `--cpu-freq` or `--gpu-freq`.
    pub sets_own_clock: bool,
    /// `--test-only`.
    pub is_test: bool,
}

/// How many runs a submit stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Copies {
    #[default]
    One,
    /// An array whose first task can be sent elsewhere.
    Array { first_task: u32 },
    /// Runs that all go to one partition, such as those of a line in scrontab.
    Inseparable,
}

impl Copies {
    /// From `--array`, such as `0-99:2%4` or `3,7`.
    pub fn of_array(tasks: &str) -> Self {
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let first_two = |item: &str| {
            let (range, step) = item.split_once(':').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (number(first)?, number(last)?);
            Some([first, first.checked_add(number(step)?).filter(|&second| second <= last).unwrap_or(first)])
        };
        let items = tasks.split('%').next().unwrap_or_default().split(',');
        let tasks = items.filter_map(first_two).flatten();
        match (tasks.clone().min(), tasks.max()) {
            (Some(first_task), Some(other)) if first_task < other => Self::Array { first_task },
            _ => Self::Inseparable,
        }
    }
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
    /// One task of the array, and where to put it for a trial.
    pub trial_task: Option<(u32, String)>,
    /// Where the job would have gone, if it or a task is put elsewhere.
    pub moved_from: Option<String>,
}

/// One task of an array that is being submitted, and where it is to run. A submit has one partition for all tasks and no
/// job id yet, so the array is told to wait, and the service finds it by that time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ArrayTrial {
    pub uid: u32,
    pub name: String,
    /// In seconds since the epoch.
    pub begin: i64,
    pub task: u32,
    pub partition: String,
}

impl ArrayTrial {
    /// The service ends the wait as soon as the task is moved.
    pub const WAIT_SECONDS: i64 = 15;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_has_a_task_to_spare_only_when_it_has_two() {
        for (tasks, first_task) in [("0-9", 0), ("5-99:2%4", 5), ("7,3", 3), ("2,4-4", 2)] {
            assert_eq!(Copies::of_array(tasks), Copies::Array { first_task }, "{tasks}");
        }
        for lone in ["5", "3-3", "0-1:2", "4,4", "1%2", "", "x-y"] {
            assert_eq!(Copies::of_array(lone), Copies::Inseparable, "{lone}");
        }
    }
}
