//! A job's counters in cgroup v1 and v2.
//!
//! The job's folder is the one above `step_*` in the cgroup of any of its processes. That holds for
//! every release and setting, whether Slurm names it `job_42` or by its SLUID.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::KernelFiles;

/// In v2, the part of a step's cgroup that holds its tasks, and not its slurmstepd.
const TASKS: &str = "user";
const EVENTS: &str = "cgroup.events";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controller {
    /// Microseconds, finished steps included.
    Cpu,
    /// Bytes at the peak; where the kernel keeps none, bytes now.
    Memory,
    /// 1 while the tasks of the process's step are frozen.
    Freezer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    path: PathBuf,
    format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Format {
    Number,
    Nanoseconds,
    CpuStat,
    Events,
    FreezerState,
}

impl Counter {
    /// `membership` is the text of a process's `/proc/PID/cgroup`.
    pub fn find(mount: &Path, membership: &str, controller: Controller) -> Option<Self> {
        let (v1_name, v1, v2): (_, &[_], &[_]) = match controller {
            Controller::Cpu => ("cpuacct", &[("cpuacct.usage", Format::Nanoseconds)], &[("cpu.stat", Format::CpuStat)]),
            Controller::Memory => (
                "memory",
                &[("memory.max_usage_in_bytes", Format::Number)],
                &[("memory.peak", Format::Number), ("memory.current", Format::Number)],
            ),
            Controller::Freezer => ("freezer", &[("freezer.state", Format::FreezerState)], &[(EVENTS, Format::Events)]),
        };
        membership.lines().find_map(|line| {
            let (controllers, own) = line.split_once(':')?.1.split_once(':')?;
            let files = match controllers {
                "" => v2,
                _ if controllers.split(',').any(|name| name == v1_name) => v1,
                _ => return None,
            };
            let (job, step) = own.split_once("/step_")?;
            let cgroup = match (controller, controllers) {
                // A new task starts beside its slurmstepd, in a cgroup that is never frozen.
                (Controller::Freezer, "") => &format!("{job}/step_{}/{TASKS}", step.split('/').next()?),
                (Controller::Freezer, _) => own,
                _ => job,
            };
            let folder = mount.join(controllers).join(cgroup.trim_start_matches('/'));
            let mut counters = files.iter().map(|&(file, format)| Self { path: folder.join(file), format });
            counters.find(|counter| counter.read(&mut KernelFiles::default()).is_some())
        })
    }

    /// In v2 a job's CPU time holds that of its slurmstepds, which work on while the job is suspended.
    pub(super) fn counts_stepds(&self) -> bool {
        self.format == Format::CpuStat
    }

    /// For a step's freezer in v2: whether any step of its job has a task that is not frozen.
    pub(super) fn job_has_a_thawed_task(&self) -> bool {
        let job = self.path.ancestors().nth(3).filter(|_| self.format == Format::Events);
        job.and_then(|job| job.read_dir().ok()).into_iter().flatten().flatten().any(|step| {
            let events = fs::read_to_string(step.path().join(TASKS).join(EVENTS)).unwrap_or_default();
            events.contains("populated 1") && events.contains("frozen 0")
        })
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.path.try_exists(), Ok(false))
    }

    pub fn read(&self, files: &mut KernelFiles) -> Option<u64> {
        let mut buffer = [0; 128];
        let text = files.read_head(&self.path, &mut buffer)?;
        let keyed = |key| text.lines().find_map(|line| line.strip_prefix(key))?.parse().ok();
        match self.format {
            Format::Number => text.trim().parse().ok(),
            Format::Nanoseconds => text.trim().parse().ok().map(|nanos: u64| nanos / 1000),
            Format::CpuStat => keyed("usage_usec "),
            Format::Events => keyed("frozen "),
            Format::FreezerState => Some((text.trim() != "THAWED").into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jobs_cgroup_is_found_under_every_name_that_slurm_gives_it() {
        let scope = "system.slice/n1_slurmstepd.scope";
        let cases = [
            (
                "4:cpu,cpuacct:/slurm/uid_9/job_7/step_0/task_0",
                "cpu,cpuacct/slurm/uid_9/job_7/cpuacct.usage".into(),
                "5000999\n",
            ),
            (
                "0::/\n2:cpuacct:/slurm_n1/uid_9/job_7/step_extern",
                "cpuacct/slurm_n1/uid_9/job_7/cpuacct.usage".into(),
                "5000000\n",
            ),
            (
                &format!("0::/{scope}/job_7/step_batch/slurm"),
                format!("{scope}/job_7/cpu.stat"),
                "usage_usec 5000\nuser_usec 1\n",
            ),
            (
                &format!("0::/{scope}/s5K1KKYAYG5D00/step_0/user/task_1"),
                format!("{scope}/s5K1KKYAYG5D00/cpu.stat"),
                "usage_usec 5000\n",
            ),
        ];
        for (membership, file, text) in cases {
            let mount = tempfile::tempdir().unwrap();
            let file = mount.path().join::<String>(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
            assert_eq!(
                Counter::find(mount.path(), membership, Controller::Cpu).unwrap().read(&mut KernelFiles::default()),
                Some(5000),
                "{membership}"
            );
            assert_eq!(Counter::find(mount.path(), &format!("0::/{scope}/system"), Controller::Cpu), None);
        }
    }

    #[test]
    fn captured_trees_give_their_published_cpu_time() {
        let Some(data) = std::env::var_os("RATIO_TEST_DATA") else {
            return eprintln!("skipped: RATIO_TEST_DATA is not set");
        };
        let cases = [
            ("ceems-v2", "0::/system.slice/slurmstepd.scope/job_1009248/step_3/user/task_0", 60_491_070_351),
            ("ceems-v1", "3:cpu,cpuacct:/slurm/uid_1000/job_1009248/step_0", 1_012_410),
            ("ceems-v1", "3:cpu,cpuacct:/slurm_host0/uid_1000/job_2009248/step_0", 1_012_410),
        ];
        for (capture, membership, micros) in cases {
            let mount = Path::new(&data).join("captures/cgroup").join(capture).join("sys/fs/cgroup");
            assert_eq!(
                Counter::find(&mount, membership, Controller::Cpu).unwrap().read(&mut KernelFiles::default()),
                Some(micros)
            );
        }
    }
}
