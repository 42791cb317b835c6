//! What each job uses: CPU time from its cgroup, else from its steps' processes.

pub mod cgroup;
mod kernel_files;
mod network;
mod process;
mod steps;
mod suspension;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::cgroup::{Controller, Counter};
pub use self::kernel_files::KernelFiles;
pub(crate) use self::steps::{Steps, Testimony};
use self::suspension::Suspension;
use crate::config::slurm_conf::{self, SlurmConf};
use crate::domain::ledger::{Entry, JobUse, Ledger};

/// The kernel counts the node's CPU time in ticks, so the jobs' may run this far ahead of it.
const MAX_LEAD_MICROS: u64 = 1_000_000;
/// A kernel that keeps no peak shows only the memory of the moment, and a killed slurmstepd reads none at the end.
const MEMORY_EVERY: Duration = Duration::from_secs(30);

/// How Slurm tracks jobs on this node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracking {
    /// None where no plugin of Slurm's makes cgroups.
    cgroup_mount: Option<PathBuf>,
    /// Slurm suspends a job by freezing its cgroup, not by a signal.
    freezes: bool,
}

impl Tracking {
    pub fn of(slurm: &SlurmConf) -> Self {
        let freezes = slurm.get("ProctrackType").is_none() || slurm.has("ProctrackType", "cgroup");
        let has_cgroups = freezes || slurm.has("JobAcctGatherType", "cgroup") || slurm.has("TaskPlugin", "cgroup");
        let mount = || {
            let conf = SlurmConf::load(&slurm_conf::path().with_file_name("cgroup.conf")).unwrap_or_default();
            conf.get("CgroupMountpoint").unwrap_or("/sys/fs/cgroup").into()
        };
        Self { cgroup_mount: has_cgroups.then(mount), freezes }
    }
}

/// The counters as of the previous sample.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    node_busy_micros: Option<u64>,
    jobs_lead_micros: u64,
    jobs: BTreeMap<u32, Probe>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Probe {
    /// Once found, the cgroup's counter and its last value.
    cpu: Option<(Counter, u64)>,
    memory: Option<Counter>,
    /// Until then, the CPU time under each step's slurmstepd, and the sum of all that was counted so.
    trees: BTreeMap<u32, u64>,
    counted_from_trees: u64,
    suspension: Option<Suspension>,
    /// In uptime: when it last used a processor, and when it was last looked at for a suspension.
    ran_at: Duration,
    asked_at: Duration,
    suspended: bool,
    network_bytes: Option<u64>,
    memory_read_at: Duration,
    /// While it looks stopped, when Slurm last said whether that is its doing.
    confirmed_at: Option<Duration>,
}

impl Usage {
    /// Each charged job's use since the previous call, and the CPU time that was no job's.
    pub fn read(
        &mut self,
        ledger: &Ledger,
        tracking: &Tracking,
        focus: Option<u32>,
        files: &mut KernelFiles,
    ) -> (BTreeMap<u32, JobUse>, u64) {
        self.read_through(&steps::Silent, ledger, tracking, focus, files)
    }

    pub(super) fn read_through(
        &mut self,
        steps: &dyn Steps,
        ledger: &Ledger,
        tracking: &Tracking,
        focus: Option<u32>,
        files: &mut KernelFiles,
    ) -> (BTreeMap<u32, JobUse>, u64) {
        self.jobs.retain(|&job, _| ledger.job(job).is_some_and(Entry::is_charged));
        let now = ledger.now().uptime;
        let charged = ledger.jobs().filter(|(_, entry)| entry.is_charged());
        let uses: BTreeMap<u32, JobUse> = charged
            .map(|(job, entry)| {
                (job, self.jobs.entry(job).or_default().read(entry, now, tracking, focus == Some(job), files, steps))
            })
            .collect();

        let busy = process::node_busy_micros(files);
        files.sweep();
        let node = busy
            .zip(std::mem::replace(&mut self.node_busy_micros, busy))
            .map_or(0, |(now, then)| now.saturating_sub(then));
        let jobs = uses.values().filter_map(|used| used.cpu_micros).sum::<u64>() + self.jobs_lead_micros;
        self.jobs_lead_micros = jobs.saturating_sub(node).min(MAX_LEAD_MICROS);
        (uses, node.saturating_sub(jobs))
    }
}

impl Probe {
    fn read(
        &mut self,
        entry: &Entry,
        now: Duration,
        tracking: &Tracking,
        in_detail: bool,
        files: &mut KernelFiles,
        steps: &dyn Steps,
    ) -> JobUse {
        if let (None, Some(mount), true) = (&self.cpu, &tracking.cgroup_mount, steps.sees_processes()) {
            self.find_cgroups(entry, mount, steps);
        }
        let mut used = self.read_cgroup(files).unwrap_or_else(|| self.read_trees(entry, steps));
        if self.needs_a_look(used.cpu_micros, now, tracking, in_detail) && steps.sees_processes() {
            self.look(entry, now, tracking, files, steps);
        }
        used.suspended = self.suspended;
        if in_detail || now >= self.memory_read_at + MEMORY_EVERY {
            self.memory_read_at = now;
            used.memory_bytes = self.memory.as_ref().and_then(|memory| memory.read(files)).or(used.memory_bytes);
        }
        if in_detail && entry.share.held.cores >= entry.share.node_cores {
            let total = network::total_bytes();
            used.network_bytes = total
                .zip(std::mem::replace(&mut self.network_bytes, total))
                .and_then(|(now, then)| now.checked_sub(then));
        }
        used
    }

    /// A step's tasks are in the job's cgroup, whatever this release of Slurm calls it.
    fn find_cgroups(&mut self, entry: &Entry, mount: &Path, steps: &dyn Steps) {
        let stepds = entry.steps.iter().filter_map(|step| steps.pid(step.pid));
        let processes = stepds.flat_map(|stepd| process::children(stepd).into_iter().take(1).chain([stepd]));
        for membership in processes.filter_map(process::cgroups) {
            if let Some(cpu) = Counter::find(mount, &membership, Controller::Cpu) {
                self.cpu = Some((cpu, self.counted_from_trees));
                self.memory = Counter::find(mount, &membership, Controller::Memory);
                return;
            }
        }
    }

    fn read_cgroup(&mut self, files: &mut KernelFiles) -> Option<JobUse> {
        let (counter, last) = self.cpu.as_mut()?;
        // Without an extern step, Slurm removes the cgroup between steps and the next counts from zero.
        let now = counter.read(files);
        let cpu_micros = now.map_or(0, |now| now.saturating_sub(*last));
        *last = now.unwrap_or_else(|| if counter.is_gone() { 0 } else { *last });
        Some(JobUse { cpu_micros: Some(cpu_micros), ..JobUse::default() })
    }

    fn read_trees(&mut self, entry: &Entry, steps: &dyn Steps) -> JobUse {
        if !steps.sees_processes() {
            return JobUse { cpu_micros: Some(0), ..JobUse::default() };
        }
        self.trees.retain(|&pid, _| entry.step(pid).is_some());
        let (mut cpu_micros, mut memory_bytes) = (0, 0);
        for step in &entry.steps {
            let Some(stepd) = steps.pid(step.pid) else { continue };
            let Some(tree) = process::below(stepd) else { return JobUse::default() };
            // A process that is reaped during the walk is missed once, so only a new high counts.
            let high = self.trees.entry(step.pid).or_default();
            cpu_micros += tree.cpu_micros.saturating_sub(*high);
            *high = tree.cpu_micros.max(*high);
            memory_bytes += tree.resident_bytes;
        }
        self.counted_from_trees += cpu_micros;
        JobUse { cpu_micros: Some(cpu_micros), memory_bytes: Some(memory_bytes), ..JobUse::default() }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_cgroup_that_was_removed_counts_from_zero_again() {
        let mount = tempfile::tempdir().unwrap();
        let file = mount.path().join("job_7/cpu.stat");
        fs::create_dir(mount.path().join("job_7")).unwrap();
        fs::write(&file, "usage_usec 0").unwrap();
        let counter = Counter::find(mount.path(), "0::/job_7/step_0", Controller::Cpu).unwrap();
        let mut probe = Probe { cpu: Some((counter, 0)), ..Probe::default() };
        let readings = [Some("usage_usec 50"), Some(""), Some("usage_usec 70"), None, Some("usage_usec 90")];
        let used = readings.map(|text| {
            text.map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text)).unwrap();
            probe.read_cgroup(&mut KernelFiles::default()).unwrap().cpu_micros.unwrap()
        });
        assert_eq!(used, [50, 0, 20, 0, 90]);
    }
}
