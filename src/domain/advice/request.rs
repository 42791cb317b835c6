//! What a job asks for at submit, and what the advisor answers.

use super::Gres;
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
    pub time_limit_minutes: Option<u32>,
    /// Tied to its place by `--nodelist` or `--reservation`.
    pub pinned: bool,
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
