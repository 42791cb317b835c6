//! What slurmctld says of its partitions and nodes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::c_char;
use std::{ptr, slice};

use super::{Libslurm, SlurmError, text};
use crate::domain::advice::{Gres, Group, NodeShape, Partition};
use crate::domain::hostlist;
use crate::slurm::sys;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub partitions: Vec<Partition>,
    /// Each partition's name and host list.
    pub node_lists: Vec<(String, String)>,
    /// The CPUs that jobs can have on each node.
    pub node_cpus: HashMap<String, u32>,
    /// How many of those CPUs are one core.
    pub node_threads: HashMap<String, u32>,
    /// The nodes that Slurm has switched off, or is switching off or on.
    pub powered_down: HashSet<String>,
}

impl Libslurm {
    /// `group` resolves a name in `AllowGroups`.
    pub fn layout(&self, mut group: impl FnMut(&str) -> Option<Group>) -> Result<Layout, SlurmError> {
        let (mut nodes, mut partitions) = (ptr::null_mut(), ptr::null_mut());
        let all = sys::RATIO_SHOW_ALL as u16;
        // SAFETY: each pointer is writable. After success it leads to a message with `record_count` records,
        // which is read before it is freed. Both functions that free take null too.
        unsafe {
            let loaded = (self.slurm_load_node)(0, &mut nodes, all) == 0
                && (self.slurm_load_partitions)(0, &mut partitions, all) == 0;
            let layout = match (loaded, nodes.as_ref(), partitions.as_ref()) {
                (true, Some(nodes), Some(partitions)) => {
                    let nodes = records(nodes.node_array, nodes.record_count);
                    let usable = nodes.iter().filter(|node| is_usable(node));
                    let shapes = usable.map(|node| (text(node.name), shape(node))).collect();
                    let off =
                        nodes.iter().filter(|node| u64::from(node.node_state) & sys::RATIO_POWER_SAVING_NODE != 0);
                    let partitions = records(partitions.partition_array, partitions.record_count);
                    Ok(Layout {
                        powered_down: off.map(|node| text(node.name)).collect(),
                        partitions: partitions.iter().map(|each| partition(each, &shapes, &mut group)).collect(),
                        node_lists: partitions.iter().map(|each| (text(each.name), text(each.nodes))).collect(),
                        node_cpus: nodes.iter().map(|node| (text(node.name), node.cpus_efctv.into())).collect(),
                        node_threads: nodes.iter().map(|node| (text(node.name), cpus_a_core(node))).collect(),
                    })
                }
                _ => Err(self.failure("slurmctld")),
            };
            (self.slurm_free_node_info_msg)(nodes);
            (self.slurm_free_partition_info_msg)(partitions);
            layout
        }
    }

    /// Unlike `slurm_ping`, this question goes to whichever controller is in charge.
    pub(crate) fn ping_controller(&self) -> Result<(), SlurmError> {
        let mut partitions = ptr::null_mut();
        // SAFETY: the pointer is writable, and afterwards it is null or leads to a message for us to free.
        unsafe {
            let loaded = (self.slurm_load_partitions)(0, &mut partitions, 0) == 0;
            let outcome = if loaded { Ok(()) } else { Err(self.failure("slurmctld")) };
            (self.slurm_free_partition_info_msg)(partitions);
            outcome
        }
    }
}

/// # Safety
/// `first` is null, or leads to `count` records that live for `'a`.
pub(super) unsafe fn records<'a, T>(first: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { slice::from_raw_parts(first, count as usize) } }
}

/// # Safety
/// `list` is null or NUL-terminated.
unsafe fn names(list: *const c_char) -> Vec<String> {
    // SAFETY: the caller's promise.
    unsafe { text(list) }.split(',').filter(|name| !name.is_empty()).map(String::from).collect()
}

/// A site may count each core as one CPU, whatever its threads.
fn cpus_a_core(node: &sys::node_info_t) -> u32 {
    (u32::from(node.cpus) / (u32::from(node.sockets) * u32::from(node.cores)).max(1))
        .clamp(1, node.threads.max(1).into())
}

fn is_usable(node: &sys::node_info_t) -> bool {
    ![sys::NODE_STATE_DOWN, sys::NODE_STATE_FUTURE].contains(&(node.node_state & sys::NODE_STATE_BASE))
        && u64::from(node.node_state) & sys::RATIO_UNUSABLE_NODE == 0
}

/// # Safety
/// `node` is as libslurm returned it.
unsafe fn shape(node: &sys::node_info_t) -> NodeShape {
    // SAFETY: its strings are null or NUL-terminated.
    let (gres, features) = unsafe { (Gres::parse_list(&text(node.gres)), names(node.features)) };
    let memory_mb = node.real_memory.saturating_sub(node.mem_spec_limit);
    NodeShape { count: 0, cpus: node.cpus_efctv.into(), memory_mb, gres, features }
}

/// # Safety
/// `info` is as libslurm returned it.
unsafe fn partition(
    info: &sys::partition_info_t,
    shapes: &HashMap<String, NodeShape>,
    group: &mut impl FnMut(&str) -> Option<Group>,
) -> Partition {
    // SAFETY: its strings are null or NUL-terminated.
    let ([name, nodes], [groups, accounts, deny_accounts, qos, deny_qos]) = unsafe {
        let lists = [info.allow_groups, info.allow_accounts, info.deny_accounts, info.allow_qos, info.deny_qos];
        ([info.name, info.nodes].map(|it| text(it)), lists.map(|it| names(it)))
    };
    let unless_all = |list: Vec<String>| list.first().is_some_and(|it| !it.eq_ignore_ascii_case("ALL")).then_some(list);
    let limit = |value: u32| (value < sys::NO_VAL).then_some(value);
    let mut counts = BTreeMap::new();
    for shape in hostlist::expand(&nodes).unwrap_or_default().iter().filter_map(|node| shapes.get(node)) {
        *counts.entry(shape).or_default() += 1;
    }
    let flags = info.flags as u64;
    Partition {
        name,
        up: u32::from(info.state_up) == sys::PARTITION_UP && flags & sys::RATIO_CLOSED_PARTITION == 0,
        is_default: flags & sys::RATIO_DEFAULT_PARTITION != 0,
        exclusive: info.max_share == 0,
        allow_groups: unless_all(groups).map(|names| names.iter().filter_map(|name| group(name)).collect()),
        allow_accounts: unless_all(accounts),
        deny_accounts,
        allow_qos: unless_all(qos),
        deny_qos,
        max_minutes: limit(info.max_time),
        default_minutes: limit(info.default_time),
        min_nodes: info.min_nodes,
        max_nodes: limit(info.max_nodes),
        max_cpus_per_node: limit(info.max_cpus_per_node),
        // With its top bit set, this is a limit for each CPU instead.
        max_memory_mb_per_node: Some(info.max_mem_per_cpu).filter(|mb| (1..sys::RATIO_MEM_PER_CPU).contains(mb)),
        shapes: counts.into_iter().map(|(shape, count)| NodeShape { count, ..shape.clone() }).collect(),
        node_list: Some(crc32fast::hash(nodes.as_bytes())),
        typical_wait_seconds: None,
    }
}
