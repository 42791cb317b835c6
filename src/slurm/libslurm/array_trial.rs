//! Moves one task of a waiting array to another partition.

use std::ptr;

use super::controller::records;
use super::{Libslurm, SlurmError, text};
use crate::domain::advice::ArrayTrial;
use crate::slurm::host::c_string;
use crate::slurm::sys;

impl Libslurm {
    /// The id of the array that waits for `trial`. None if Slurm has not taken it, or not yet.
    pub(crate) fn waiting_array(&self, trial: &ArrayTrial) -> Result<Option<u32>, SlurmError> {
        let mut jobs = ptr::null_mut();
        // SAFETY: the pointer is writable. After success it leads to a message with `record_count` records, whose
        // strings are null or NUL-terminated, and which is read before it is freed.
        unsafe {
            if (self.slurm_load_job_user)(&mut jobs, trial.uid, sys::RATIO_SHOW_ALL as u16) != 0 {
                return Err(self.failure("slurmctld"));
            }
            let all = jobs.as_ref().map_or(&[][..], |jobs| records(jobs.job_array, jobs.record_count));
            let waits = |job: &&sys::slurm_job_info_t| {
                job.eligible_time == trial.begin && !job.array_task_str.is_null() && text(job.name) == trial.name
            };
            let found = all.iter().filter(waits).map(|job| job.array_job_id).max();
            (self.slurm_free_job_info_msg)(jobs);
            Ok(found)
        }
    }

    pub(crate) fn move_task(&self, array: u32, task: u32, partition: &str) -> Result<(), SlurmError> {
        let partition = c_string(partition);
        self.update_job(&format!("{array}_{task}"), |job| job.partition = partition.as_ptr().cast_mut())
    }

    /// Lets all its tasks begin.
    pub(crate) fn end_wait(&self, array: u32, now: i64) -> Result<(), SlurmError> {
        self.update_job(&array.to_string(), |job| job.begin_time = now)
    }

    fn update_job(&self, id: &str, change: impl FnOnce(&mut sys::job_desc_msg_t)) -> Result<(), SlurmError> {
        let (id, mut job, mut answers) = (c_string(id), sys::job_desc_msg_t::default(), ptr::null_mut());
        // SAFETY: the descriptor and its strings outlive the call, which only reads them. `answers` is then null, or
        // leads to `job_array_count` codes, which are read before it is freed.
        unsafe {
            (self.slurm_init_job_desc_msg)(&mut job);
            job.job_id_str = id.as_ptr().cast_mut();
            change(&mut job);
            if (self.slurm_update_job2)(&mut job, &mut answers) != 0 {
                return Err(self.failure("slurmctld"));
            }
            let Some(found) = answers.as_ref() else { return Ok(()) };
            let refusal = records(found.error_code, found.job_array_count).iter().find(|&&code| code != 0);
            let cause = refusal.map(|&code| text((self.slurm_strerror)(code as i32)));
            (self.slurm_free_job_array_resp)(answers);
            cause.map_or(Ok(()), |cause| Err(SlurmError::Failed { daemon: "slurmctld", cause }))
        }
    }
}
