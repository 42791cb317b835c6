//! Why a partition is not advised, and whether Slurm would let a job run there.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Defaults, Gres, Memory, NodeShape, Partition, Request, features};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bar {
    Excluded,
    Down,
    Access,
    Resources,
    TimeLimit,
    Gpus,
    DeclaredAccuracy,
    AccuracyNotSeen,
    Boundary,
    NoCarbonFactor,
    TooFewRuns,
    Spread,
    Disagreement,
    Slowdown,
    Noise,
    ExtraEnergy,
    Failed,
}

impl Bar {
    /// The nearest that the first release's `sratio` can read.
    pub(crate) fn of_first_release(self) -> Self {
        match self {
            Self::Noise => Self::Spread,
            Self::ExtraEnergy => Self::Excluded,
            Self::Failed => Self::TooFewRuns,
            known => known,
        }
    }
}

impl fmt::Display for Bar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Excluded => "excluded by the site",
            Self::Down => "not taking jobs",
            Self::Access => "not known to be open to this user, account and QOS",
            Self::Resources => "lacks the resources asked for",
            Self::TimeLimit => "the run would not fit the time limit",
            Self::Gpus => "has GPUs, which this app is not known to use",
            Self::DeclaredAccuracy => "cannot deliver the required accuracy",
            Self::AccuracyNotSeen => "not seen to reach the required accuracy",
            Self::Boundary => "measured at another boundary",
            Self::NoCarbonFactor => "has no carbon factor",
            Self::TooFewRuns => "too few runs to compare",
            Self::Spread => "runs differ more than the partitions do",
            Self::Disagreement => "similar apps do not agree",
            Self::Slowdown => "over the slowdown limit",
            Self::Noise => "the difference may be chance",
            Self::ExtraEnergy => "over the energy limit",
            Self::Failed => "the app's last run there failed",
        })
    }
}

impl Partition {
    /// What keeps out `request`, which would need `gpus` in all and run for `seconds`.
    pub(super) fn bar(&self, request: &Request, defaults: Option<&Defaults>, gpus: u32, seconds: f64) -> Option<Bar> {
        if !self.up {
            Some(Bar::Down)
        } else if !self.admits(request, defaults) {
            Some(Bar::Access)
        } else if !self.holds(request, gpus) {
            Some(Bar::Resources)
        } else {
            (!self.has_time_for(request, seconds)).then_some(Bar::TimeLimit)
        }
    }

    /// Whether access depends on a job's account or QOS.
    pub fn has_access_lists(&self) -> bool {
        self.allow_accounts.is_some()
            || self.allow_qos.is_some()
            || !self.deny_accounts.is_empty()
            || !self.deny_qos.is_empty()
    }

    pub(super) fn has_only_gpu_nodes(&self) -> bool {
        !self.shapes.is_empty() && self.shapes.iter().all(NodeShape::has_gpus)
    }

    pub(super) fn has_time_for(&self, request: &Request, seconds: f64) -> bool {
        let Some(limit) = request.time_limit_minutes.or(self.default_minutes).or(self.max_minutes) else { return true };
        self.max_minutes.is_none_or(|most| limit <= most) && seconds <= f64::from(limit) * 60.0
    }

    fn admits(&self, request: &Request, defaults: Option<&Defaults>) -> bool {
        let account = match defaults {
            Some(defaults) if request.account.is_empty() => &defaults.account,
            _ => &request.account,
        };
        // A default QOS belongs to the default account.
        let qos = match defaults {
            Some(defaults) if request.qos.is_empty() && *account == defaults.account => &defaults.qos,
            _ => &request.qos,
        };
        let is_member = |group: &super::Group| group.gid == request.gid || group.member_uids.contains(&request.uid);
        self.allow_groups.as_ref().is_none_or(|groups| groups.iter().any(is_member))
            && listed(account, self.allow_accounts.as_deref(), &self.deny_accounts)
            && listed(qos, self.allow_qos.as_deref(), &self.deny_qos)
    }

    fn holds(&self, request: &Request, gpus: u32) -> bool {
        let mut fitting: Vec<&NodeShape> = self.shapes.iter().filter(|shape| self.fits(shape, request)).collect();
        let wanted = request.nodes.max(1);
        let most =
            if request.max_nodes > 0 { request.max_nodes } else { u32::MAX }.min(self.max_nodes.unwrap_or(u32::MAX));
        if wanted > most || wanted < self.min_nodes || fitting.iter().map(|shape| shape.count).sum::<u32>() < wanted {
            return false;
        }
        // What the best `most` nodes have between them.
        let mut supply = |of: &dyn Fn(&NodeShape) -> u64| {
            fitting.sort_by_key(|shape| std::cmp::Reverse(of(shape)));
            let (mut left, mut sum) = (most, 0_u64);
            for shape in &fitting {
                let taken = shape.count.min(left);
                left -= taken;
                sum = sum.saturating_add(of(shape).saturating_mul(taken.into()));
            }
            sum
        };
        let any_gpu = Gres { name: "gpu".into(), ..Gres::default() };
        supply(&|shape| self.usable_cpus(shape, request)) >= request.cpus.into()
            && supply(&|shape| shape.count_of(&any_gpu)) >= gpus.into()
            && request.gres_per_job.iter().all(|gres| supply(&|shape| shape.count_of(gres)) >= gres.count)
    }

    fn fits(&self, shape: &NodeShape, request: &Request) -> bool {
        let memory = match request.memory {
            Some(Memory::PerNode(megabytes)) => megabytes,
            _ => 0,
        };
        memory <= self.usable_memory(shape)
            && self.usable_cpus(shape, request) >= request.cpus_per_node.max(1).into()
            && request.gres_per_node.iter().all(|gres| shape.count_of(gres) >= gres.count)
            && features::satisfies(&request.features, &shape.features)
    }

    fn usable_memory(&self, shape: &NodeShape) -> u64 {
        shape.memory_mb.min(self.max_memory_mb_per_node.unwrap_or(u64::MAX))
    }

    fn usable_cpus(&self, shape: &NodeShape, request: &Request) -> u64 {
        let fed = match request.memory {
            Some(Memory::PerCpu(megabytes)) => self.usable_memory(shape).checked_div(megabytes),
            _ => None,
        };
        u64::from(shape.cpus.min(self.max_cpus_per_node.unwrap_or(u32::MAX))).min(fed.unwrap_or(u64::MAX))
    }
}

/// A name that is not known passes only where there is no list at all.
fn listed(name: &str, allow: Option<&[String]>, deny: &[String]) -> bool {
    let has = |list: &[String]| list.iter().any(|listed| listed.eq_ignore_ascii_case(name));
    match allow {
        Some(allow) => has(allow),
        None => deny.is_empty() || !name.is_empty() && !has(deny),
    }
}

impl NodeShape {
    fn has_gpus(&self) -> bool {
        self.gres.iter().any(Gres::is_gpu)
    }

    fn count_of(&self, wanted: &Gres) -> u64 {
        let serves = |gres: &&Gres| gres.name == wanted.name && (wanted.kind.is_empty() || gres.kind == wanted.kind);
        self.gres.iter().filter(serves).map(|gres| gres.count).fold(0, u64::saturating_add)
    }
}
