//! What slurmctld says of a partition.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The facts that advice needs beside the history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    /// None away from a cluster: then every partition in the history counts as open.
    pub partitions: Option<Vec<Partition>>,
    /// Grams of CO2e for a joule used on each partition now, PUE included.
    pub carbon: BTreeMap<String, f64>,
    /// What Slurm gives a job that names no account or QOS, by uid.
    pub defaults: BTreeMap<u32, Defaults>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defaults {
    pub account: String,
    pub qos: String,
}

impl Cluster {
    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.as_ref()?.iter().find(|partition| partition.name == name)
    }

    pub fn default_partition(&self) -> Option<&str> {
        Some(&self.partitions.as_ref()?.iter().find(|partition| partition.is_default)?.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    pub name: String,
    /// `State=UP`, and open to ordinary jobs: neither `RootOnly` nor `ReqResv`.
    pub up: bool,
    pub is_default: bool,
    /// Every job gets whole nodes.
    pub exclusive: bool,
    /// None is `ALL`, here and in the other allow lists.
    pub allow_groups: Option<Vec<Group>>,
    pub allow_accounts: Option<Vec<String>>,
    pub deny_accounts: Vec<String>,
    pub allow_qos: Option<Vec<String>>,
    pub deny_qos: Vec<String>,
    /// None is unlimited, here and in the other limits.
    pub max_minutes: Option<u32>,
    /// What a job with no `--time` gets; None is `max_minutes`.
    pub default_minutes: Option<u32>,
    pub min_nodes: u32,
    pub max_nodes: Option<u32>,
    pub max_cpus_per_node: Option<u32>,
    pub max_memory_mb_per_node: Option<u64>,
    /// The nodes that can take jobs (not down, drained or failed), like ones counted together.
    pub shapes: Vec<NodeShape>,
    /// A hash of its list of nodes, by which two partitions are seen to be the same hardware.
    pub node_list: Option<u32>,
    /// How long jobs have lately waited here.
    pub typical_wait_seconds: Option<f64>,
}

/// Resolved ahead of time, since the submit hook may not ask a directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub gid: u32,
    pub member_uids: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeShape {
    pub count: u32,
    pub cpus: u32,
    pub memory_mb: u64,
    pub gres: Vec<Gres>,
    pub features: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gres {
    pub name: String,
    /// The type, such as `a100`; empty for none or any.
    pub kind: String,
    pub count: u64,
}

impl Gres {
    pub fn is_gpu(&self) -> bool {
        self.name == "gpu"
    }

    /// Reads a node's `gpu:a100:4(S:0-1),nic:2` and a job's `gres:gpu:2` or `gres/gpu:a100=2` alike.
    pub fn parse_list(text: &str) -> Vec<Self> {
        // What is left of `(S:0,1)` after splitting at its comma ends in a parenthesis and has no opening one.
        let items = text.split(',').filter_map(|item| item.split('(').next()).filter(|item| !item.contains(')'));
        items.filter_map(Self::parse).collect()
    }

    fn parse(item: &str) -> Option<Self> {
        let item = item.trim();
        let item = item.strip_prefix("gres:").or_else(|| item.strip_prefix("gres/")).unwrap_or(item);
        let mut parts = item.split([':', '=']).filter(|&part| part != "no_consume");
        // Newer releases list a task's `cpu=4` and `license/x=1` beside its GRES.
        let is_gres = |name: &&str| !["", "none", "cpu"].contains(name) && !name.contains('/');
        let name = parts.next().filter(is_gres)?.to_ascii_lowercase();
        let (kind, count) = match (parts.next(), parts.next()) {
            (Some(kind), Some(count)) => (kind, scaled_count(count)?),
            (Some(only), None) => scaled_count(only).map_or((only, 1), |count| ("", count)),
            (None, _) => ("", 1),
        };
        (count > 0).then(|| Self { name, kind: kind.to_ascii_lowercase(), count })
    }
}

fn scaled_count(text: &str) -> Option<u64> {
    let power = "KMGTP".find(text.chars().last()?.to_ascii_uppercase()).map_or(0, |index| index as u32 + 1);
    let digits = if power == 0 { text } else { &text[..text.len() - 1] };
    Some(digits.parse::<u64>().ok()?.saturating_mul(1024_u64.pow(power)))
}
