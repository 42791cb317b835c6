//! CPU time and memory from /proc, for the node and for jobs that have no cgroup.

use std::fs;
use std::path::Path;

use nix::unistd::{SysconfVar, sysconf};

use super::KernelFiles;

/// The kernel reports CPU time in hundredths of a second on every architecture that Slurm runs on.
const MICROS_PER_TICK: u64 = 10_000;
/// The walk holds the ledger's lock, so a fork bomb must not prolong it.
const MAX_PROCESSES: usize = 2048;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tree {
    pub cpu_micros: u64,
    pub resident_bytes: u64,
}

struct Stat {
    is_stopped: bool,
    own_ticks: u64,
    reaped_ticks: u64,
    resident_pages: u64,
}

/// The time that the node's processors were at work since boot.
pub fn node_busy_micros(files: &mut KernelFiles) -> Option<u64> {
    let mut buffer = [0; 256];
    let line = files.read_head("/proc/stat".as_ref(), &mut buffer)?.lines().next()?.strip_prefix("cpu ")?;
    let ticks: Vec<u64> = line.split_whitespace().map_while(|field| field.parse().ok()).collect();
    let [user, nice, system, _idle, _iowait, irq, soft_irq, ..] = ticks[..] else { return None };
    Some((user + nice + system + irq + soft_irq) * MICROS_PER_TICK)
}

/// All that a process's descendants use and have used, without its own. None where that cannot be told.
pub fn below(root: u32) -> Option<Tree> {
    if !Path::new("/proc/thread-self/children").exists() {
        return None;
    }
    let (mut ticks, mut pages) = (stat(root).map_or(0, |root| root.reaped_ticks), 0);
    let mut waiting = children(root);
    for _ in 0..MAX_PROCESSES {
        let Some(pid) = waiting.pop() else {
            let page_bytes = sysconf(SysconfVar::PAGE_SIZE).ok()??.unsigned_abs();
            return Some(Tree { cpu_micros: ticks * MICROS_PER_TICK, resident_bytes: pages * page_bytes });
        };
        if let Some(stat) = stat(pid) {
            ticks += stat.own_ticks + stat.reaped_ticks;
            pages += stat.resident_pages;
            waiting.append(&mut children(pid));
        }
    }
    None
}

pub fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().take(MAX_PROCESSES);
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

pub fn cgroups(pid: u32) -> Option<String> {
    fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()
}

pub fn is_stopped(pid: u32) -> Option<bool> {
    stat(pid).map(|stat| stat.is_stopped)
}

fn stat(pid: u32) -> Option<Stat> {
    let mut buffer = [0; 1024];
    let text = KernelFiles::default().read_head(format!("/proc/{pid}/stat").as_ref(), &mut buffer)?;
    // The name before the last bracket is the process's own choice. proc(5) numbers the state 3.
    let fields: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    Some(Stat {
        is_stopped: fields.first() == Some(&"T"),
        own_ticks: number(14)? + number(15)?,
        reaped_ticks: number(16)? + number(17)?,
        resident_pages: number(24)?,
    })
}
