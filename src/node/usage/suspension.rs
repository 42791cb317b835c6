//! Whether Slurm has suspended a job, at as little cost as can be for the many that it has not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cgroup::{Controller, Counter};
use super::{KernelFiles, Probe, Steps, Testimony, Tracking, process};
use crate::domain::ledger::Entry;

/// A suspended job may still show some CPU time, that of its slurmstepds.
const AT_WORK_MICROS: u64 = 20_000;
/// Slurm signals a job before it suspends it, which costs the job a little CPU time. So one that has
/// used none for this long is only asleep, and is looked at once in this time.
const DOZE: Duration = Duration::from_secs(5);

/// Where to see that a job's tasks are stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Suspension {
    Freezer(Counter),
    /// The first task of one of its steps.
    Process(u32),
}

impl Probe {
    pub(super) fn needs_a_look(
        &mut self,
        cpu_micros: Option<u64>,
        now: Duration,
        tracking: &Tracking,
        in_detail: bool,
    ) -> bool {
        if cpu_micros != Some(0) {
            self.ran_at = now;
        }
        // Many steps, or sstat, can make that any amount. The freezer then says whether a task is at work.
        let freezer_decides = tracking.freezes && self.cpu.as_ref().is_some_and(|(cpu, _)| cpu.counts_stepds());
        if cpu_micros.is_none_or(|micros| micros > AT_WORK_MICROS && !freezer_decides) {
            (self.suspended, self.confirmed_at) = (false, None);
            return false;
        }
        // Without a cgroup, CPU time comes in ticks that are too coarse to show a signal. With no task, none gets one.
        let shows_no_signal = self.cpu.is_none() || self.suspension.is_none();
        let may_have_changed = self.suspended || shows_no_signal || now < self.ran_at + DOZE;
        in_detail || may_have_changed || now >= self.asked_at + DOZE
    }

    pub(super) fn look(
        &mut self,
        entry: &Entry,
        now: Duration,
        tracking: &Tracking,
        files: &mut KernelFiles,
        steps: &dyn Steps,
    ) {
        self.asked_at = now;
        let is_stopped = self.is_stopped(entry, tracking, files, steps);
        if self.suspension.is_none() {
            // There is no task to watch, as in an extern step from Slurm 25.05.
            match steps.ask(entry) {
                Testimony::Unheard => {}
                heard => (self.suspended, self.confirmed_at) = (heard == Testimony::Suspended, None),
            }
        } else if !is_stopped {
            (self.suspended, self.confirmed_at) = (false, None);
        } else if self.confirmed_at.is_none_or(|at| now >= at + DOZE) {
            match steps.ask(entry) {
                Testimony::Unheard => {}
                heard => (self.suspended, self.confirmed_at) = (heard != Testimony::NotSuspended, Some(now)),
            }
        }
    }

    /// The task that was watched may have ended, and then another is.
    fn is_stopped(&mut self, entry: &Entry, tracking: &Tracking, files: &mut KernelFiles, steps: &dyn Steps) -> bool {
        let mut read = |place: Suspension| {
            let is_stopped = match &place {
                Suspension::Freezer(freezer) => freezer.read(files)? == 1 && !freezer.job_has_a_thawed_task(),
                Suspension::Process(pid) => process::is_stopped(*pid)?,
            };
            Some((place, is_stopped))
        };
        let seen = self.suspension.take().and_then(&mut read).or_else(|| read(find(entry, tracking, steps)?));
        let is_stopped = seen.as_ref().is_some_and(|(_, is_stopped)| *is_stopped);
        self.suspension = seen.map(|(place, _)| place);
        is_stopped
    }
}

fn find(entry: &Entry, tracking: &Tracking, steps: &dyn Steps) -> Option<Suspension> {
    let task = entry.steps.iter().find_map(|step| process::children(steps.pid(step.pid)?).first().copied())?;
    match tracking.cgroup_mount.as_ref().filter(|_| tracking.freezes) {
        Some(mount) => Counter::find(mount, &process::cgroups(task)?, Controller::Freezer).map(Suspension::Freezer),
        None => Some(Suspension::Process(task)),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::domain::ledger::{Attempt, Ledger};

    impl Steps for Testimony {
        fn ask(&self, _: &Entry) -> Testimony {
            *self
        }
    }

    /// Job 7 in a made-up v2 tree, first seen as its batch step's task was forked.
    struct Job {
        mount: tempfile::TempDir,
        probe: Probe,
        second: u64,
        micros: u64,
    }

    impl Job {
        fn new() -> Self {
            let mut job = Self { mount: tempfile::tempdir().unwrap(), probe: Probe::default(), second: 100, micros: 0 };
            job.show("step_batch/slurm", 1, 0);
            job.show("step_batch/user", 0, 0);
            fs::write(job.mount.path().join("job_7/cpu.stat"), "usage_usec 0").unwrap();
            let counter = |kind| Counter::find(job.mount.path(), "0::/job_7/step_batch/slurm", kind).unwrap();
            job.probe.cpu = Some((counter(Controller::Cpu), 0));
            job.probe.suspension = Some(Suspension::Freezer(counter(Controller::Freezer)));
            job
        }

        fn show(&self, cgroup: &str, populated: u8, frozen: u8) {
            let folder = self.mount.path().join("job_7").join(cgroup);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("cgroup.events"), format!("populated {populated}\nfrozen {frozen}")).unwrap();
        }

        fn is_suspended_after_a_second(&mut self, micros: u64, testimony: Testimony) -> bool {
            (self.second, self.micros) = (self.second + 1, self.micros + micros);
            fs::write(self.mount.path().join("job_7/cpu.stat"), format!("usage_usec {}", self.micros)).unwrap();
            let tracking = Tracking { cgroup_mount: Some(self.mount.path().into()), freezes: true };
            let mut ledger = Ledger::default();
            ledger.prolog(7, Attempt::default());
            let (now, files) = (Duration::from_secs(self.second), &mut KernelFiles::default());
            self.probe.read(ledger.job(7).unwrap(), now, &tracking, false, files, &testimony).suspended
        }
    }

    #[test]
    fn under_cgroup_v2_a_frozen_job_is_suspended_if_slurm_says_so_however_much_its_slurmstepds_run() {
        let seconds = [
            (0, Testimony::Suspended, false),
            (1, Testimony::Suspended, true),
            (1, Testimony::Unheard, true),
            (0, Testimony::Suspended, false),
            (1, Testimony::NotSuspended, false),
        ];
        for micros in [150, 300_000] {
            let mut job = Job::new();
            for (frozen, testimony, is_suspended) in seconds {
                job.show("step_batch/user", 1, frozen);
                assert_eq!(job.is_suspended_after_a_second(micros, testimony), is_suspended, "at {} s", job.second);
            }
        }
    }

    #[test]
    fn under_cgroup_v2_a_job_pays_while_any_of_its_steps_has_a_task_that_is_not_frozen() {
        let mut job = Job::new();
        job.show("step_batch/user", 1, 1);
        for (populated, frozen, is_suspended) in [(1, 0, false), (1, 1, true), (0, 0, true), (1, 0, false)] {
            job.show("step_0/user", populated, frozen);
            assert_eq!(job.is_suspended_after_a_second(300_000, Testimony::Suspended), is_suspended);
        }
    }

    #[test]
    fn a_job_with_no_task_here_is_suspended_only_while_one_of_its_steps_says_so() {
        let tracking = Tracking { cgroup_mount: None, freezes: false };
        let (mut probe, mut ledger) = (Probe::default(), Ledger::default());
        ledger.prolog(7, Attempt::default());
        let seconds = [
            (Testimony::NotSuspended, false),
            (Testimony::Suspended, true),
            (Testimony::Unheard, true),
            (Testimony::NotSuspended, false),
            (Testimony::Suspended, true),
            (Testimony::Nobody, false),
        ];
        for (second, (testimony, is_suspended)) in (100..).zip(seconds) {
            let (now, files) = (Duration::from_secs(second), &mut KernelFiles::default());
            let used = probe.read(ledger.job(7).unwrap(), now, &tracking, false, files, &testimony);
            assert_eq!(used.suspended, is_suspended, "at {second} s");
        }
    }
}
