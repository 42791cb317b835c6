//! A safe view of a job that is being submitted.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};
use std::slice;

use super::host::{self, c_string};
use super::sys;
use crate::domain::advice::{Copies, Gres, Memory, Request};
use crate::domain::tags::{JobNames, Tags};

pub struct Submission<'a> {
    job: &'a mut sys::job_desc_msg_t,
    message: Option<&'a mut *mut c_char>,
}

/// One of a job's two lists of `NAME=value` strings.
#[derive(Clone, Copy, Debug)]
pub enum Variables {
    /// What a batch script will find. Other jobs have none.
    Environment,
    /// What SPANK carries from the client to the prolog.
    Spank,
}

/// One of a job's strings.
#[derive(Clone, Copy)]
enum JobString {
    Account,
    Array,
    Comment,
    CpusPerTres,
    Features,
    MemoryPerTres,
    Name,
    Partition,
    Qos,
    TresPerJob,
    TresPerNode,
    TresPerSocket,
    TresPerTask,
}

impl<'a> Submission<'a> {
    /// # Safety
    /// Both pointers are null or as slurmctld passed them to `job_submit`, and `'a` ends with that call.
    pub unsafe fn new(job: *mut sys::job_desc_msg_t, message: *mut *mut c_char) -> Option<Self> {
        // SAFETY: the caller's promise; during the call they are the plugin's alone.
        unsafe { Some(Self { job: job.as_mut()?, message: message.as_mut() }) }
    }

    pub fn comment(&self) -> Cow<'_, str> {
        self.text(JobString::Comment)
    }

    /// Empty for a job that names none.
    pub(crate) fn partition(&self) -> Cow<'_, str> {
        self.text(JobString::Partition)
    }

    /// Defaults are not filled in yet, so the account and the partition may be empty.
    pub fn with_names<T>(&self, read: impl FnOnce(JobNames<'_>) -> T) -> T {
        let [account, partition, job_name] =
            [JobString::Account, JobString::Partition, JobString::Name].map(|field| self.text(field));
        read(JobNames { account: &account, partition: &partition, job_name: &job_name })
    }

    pub fn request(&self, submit_uid: u32, tags: Tags) -> Request {
        let job = &*self.job;
        let given = |value: u32| (value < sys::NO_VAL).then_some(value);
        let given16 = |value: u16| (u32::from(value) < sys::NO_VAL16).then_some(u32::from(value));
        let gres = |fields: [(JobString, u32); 2]| {
            let mut all = Vec::new();
            for (field, times) in fields {
                let each = Gres::parse_list(&self.text(field)).into_iter();
                all.extend(each.map(|gres| Gres { count: gres.count.saturating_mul(times.into()), ..gres }));
            }
            all
        };
        let (nodes, sockets) = (given(job.min_nodes).unwrap_or(0), given16(job.sockets_per_node).unwrap_or(1));
        let task_cpus = given16(job.cpus_per_task).unwrap_or(1);
        let node_tasks = given16(job.ntasks_per_node).unwrap_or(1).max(1).min(given(job.num_tasks).unwrap_or(u32::MAX));
        let tasks = given(job.num_tasks).unwrap_or(node_tasks.saturating_mul(nodes.max(1)));
        let gres_per_node = gres([(JobString::TresPerNode, 1), (JobString::TresPerSocket, sockets)]);
        let node_gpus = gres_per_node.iter().find(|gres| gres.is_gpu()).map_or(1, |gpus| gpus.count);
        let for_node_gpus = |field| {
            Some(Gres::parse_list(&self.text(field)).iter().find(|gres| gres.is_gpu())?.count.saturating_mul(node_gpus))
        };
        let cpus_for_gpus = for_node_gpus(JobString::CpusPerTres).map(|cpus| u32::try_from(cpus).unwrap_or(u32::MAX));
        Request {
            uid: self.uid(submit_uid),
            gid: job.group_id,
            account: self.text(JobString::Account).into(),
            qos: self.text(JobString::Qos).into(),
            partition: self.text(JobString::Partition).into(),
            job_name: self.text(JobString::Name).into(),
            tags,
            gres_per_node,
            gres_per_job: gres([(JobString::TresPerJob, 1), (JobString::TresPerTask, tasks)]),
            features: self.text(JobString::Features).into(),
            memory: match job.pn_min_memory {
                sys::RATIO_NO_VAL64 => for_node_gpus(JobString::MemoryPerTres).map(Memory::PerNode),
                per_cpu if per_cpu & sys::RATIO_MEM_PER_CPU != 0 => {
                    Some(Memory::PerCpu(per_cpu & !sys::RATIO_MEM_PER_CPU))
                }
                per_node => Some(Memory::PerNode(per_node)),
            },
            cpus: given(job.min_cpus).unwrap_or(0).max(tasks.saturating_mul(task_cpus)),
            cpus_per_node: given16(job.pn_min_cpus).max(Some(node_tasks * task_cpus)).max(cpus_for_gpus).unwrap_or(0),
            nodes,
            max_nodes: given(job.max_nodes).unwrap_or(0),
            exclusive: u32::from(job.shared) == sys::JOB_SHARED_NONE,
            // `--time=UNLIMITED` is the greatest number, and fits no partition that has a limit.
            time_limit_minutes: (job.time_limit != sys::NO_VAL).then_some(job.time_limit),
            pinned: !job.req_nodes.is_null() || !job.reservation.is_null(),
            unchecked_needs: !job.exc_nodes.is_null()
                || given(job.pn_min_tmp_disk) > Some(0)
                // How many of these GPUs a node gets, and so how much else it needs, is the scheduler's choice.
                || (!job.tres_per_job.is_null() && [job.mem_per_tres, job.cpus_per_tres].iter().any(|it| !it.is_null()))
                || [job.sockets_per_node, job.cores_per_socket, job.threads_per_core]
                    .map(given16)
                    .iter()
                    .any(|&count| count > Some(1)),
            copies: match (job.array_inx.is_null(), job.crontab_entry.is_null()) {
                (true, true) => Copies::One,
                // The wait for a trial would overwrite the array's own.
                (false, true) if job.begin_time == 0 && job.deadline == 0 => {
                    Copies::of_array(&self.text(JobString::Array))
                }
                _ => Copies::Inseparable,
            },
            sets_own_clock: [job.cpu_freq_min, job.cpu_freq_max, job.cpu_freq_gov]
                .iter()
                .any(|asked| ![0, sys::NO_VAL].contains(asked))
                || !job.tres_freq.is_null(),
            is_test: self.is_test(),
        }
    }

    /// Whose job it is. Root may submit for others.
    pub(crate) fn uid(&self, submit_uid: u32) -> u32 {
        if self.job.user_id < sys::NO_VAL { self.job.user_id } else { submit_uid }
    }

    /// libslurm fills in the submitter's session for every request but that of `--test-only`.
    pub(crate) fn is_test(&self) -> bool {
        self.job.alloc_sid == sys::NO_VAL
    }

    pub(crate) fn set_begin(&mut self, seconds: i64) {
        self.job.begin_time = seconds;
    }

    pub(crate) fn has_core_spec(&self) -> bool {
        u32::from(self.job.core_spec) != sys::NO_VAL16
    }

    /// What it asks for on each node, and what in other ways. None for a job that asks for none.
    pub(crate) fn gres(&self) -> Option<(Vec<Gres>, Vec<Gres>)> {
        let job = &*self.job;
        if [job.tres_per_node, job.tres_per_job, job.tres_per_socket, job.tres_per_task].iter().all(|it| it.is_null()) {
            return None;
        }
        let read = |field| Gres::parse_list(&self.text(field));
        let others =
            [JobString::TresPerJob, JobString::TresPerSocket, JobString::TresPerTask].into_iter().flat_map(read);
        Some((read(JobString::TresPerNode), others.collect()))
    }

    pub fn variable(&self, list: Variables, name: &str) -> Option<String> {
        let entry = self.entries(list).get(self.position(list, name)?)?;
        // SAFETY: the entries are null or NUL-terminated, and change only through `&mut self`.
        unsafe { host::text(*entry) }?.split_once('=').map(|(_, value)| value.to_owned())
    }

    /// Sets or removes a variable. A job with no environment is given none.
    pub fn set_variable(&mut self, list: Variables, name: &str, value: Option<&str>) {
        let position = self.position(list, name);
        let entry = value.map(|value| c_string(&[name, "=", value].concat()));
        let (array, count) = match list {
            Variables::Environment if self.job.env_size == 0 => return,
            Variables::Environment => (&mut self.job.environment, &mut self.job.env_size),
            Variables::Spank => (&mut self.job.spank_job_env, &mut self.job.spank_job_env_size),
        };
        let length = *count as usize;
        // SAFETY: the array and its strings come from Slurm's allocator and belong to this job alone.
        // It has `length` entries, and after a resize two more: the new one, and the null that ends it.
        unsafe {
            match (position, entry) {
                (Some(at), Some(entry)) => host::replace_string(&mut *array.add(at), Some(&entry)),
                (None, Some(entry)) if host::resize_strings(array, length + 2) => {
                    array.add(length).write(std::ptr::null_mut());
                    array.add(length + 1).write(std::ptr::null_mut());
                    host::replace_string(&mut *array.add(length), Some(&entry));
                    *count += 1;
                }
                // Slurm refuses a batch job whose environment is empty.
                (Some(at), None) if length > 1 => {
                    host::replace_string(&mut *array.add(at), None);
                    slice::from_raw_parts_mut(array.add(at), length - at).rotate_left(1);
                    *count -= 1;
                }
                _ => {}
            }
        }
    }

    pub fn set_partition(&mut self, name: &str) {
        // SAFETY: the field is null or from Slurm's allocator, and belongs to this job alone.
        unsafe { host::replace_string(&mut self.job.partition, Some(&c_string(name))) };
    }

    /// Adds a line to what the submitter is told, behind whatever an earlier plugin has said.
    pub fn tell(&mut self, line: &str) {
        let Some(slot) = self.message.as_deref_mut() else { return };
        let mut message = Vec::with_capacity(2 * line.len());
        if !slot.is_null() {
            // SAFETY: not null, so a NUL-terminated string that an earlier plugin has left.
            message.extend(unsafe { CStr::from_ptr(*slot) }.to_bytes());
        }
        if !message.is_empty() && !message.ends_with(b"\n") {
            message.push(b'\n');
        }
        message.extend(b"ratio: ");
        message.extend(c_string(line).as_bytes());
        // SAFETY: plugins leave null or a string from Slurm's allocator in this slot.
        unsafe { host::replace_string(slot, Some(&CString::new(message).unwrap_or_default())) };
    }

    fn entries(&self, list: Variables) -> &[*mut c_char] {
        let (array, count) = match list {
            Variables::Environment => (self.job.environment, self.job.env_size),
            Variables::Spank => (self.job.spank_job_env, self.job.spank_job_env_size),
        };
        // SAFETY: an array that is not null has as many entries as the descriptor says.
        if array.is_null() { &[] } else { unsafe { slice::from_raw_parts(array, count as usize) } }
    }

    /// An environment can hold megabytes, so this looks at no more of an entry than the name's length.
    fn position(&self, list: Variables, name: &str) -> Option<usize> {
        self.entries(list).iter().position(|&entry| {
            // SAFETY: the entry is NUL-terminated, and the walk goes on only past a byte that is not NUL.
            !entry.is_null()
                && name
                    .bytes()
                    .chain([b'='])
                    .enumerate()
                    .all(|(at, byte)| byte != 0 && unsafe { *entry.add(at).cast::<u8>() } == byte)
        })
    }

    /// Empty where the job has none.
    fn text(&self, field: JobString) -> Cow<'_, str> {
        let string = match field {
            JobString::Account => self.job.account,
            JobString::Array => self.job.array_inx,
            JobString::Comment => self.job.comment,
            JobString::CpusPerTres => self.job.cpus_per_tres,
            JobString::Features => self.job.features,
            JobString::MemoryPerTres => self.job.mem_per_tres,
            JobString::Name => self.job.name,
            JobString::Partition => self.job.partition,
            JobString::Qos => self.job.qos,
            JobString::TresPerJob => self.job.tres_per_job,
            JobString::TresPerNode => self.job.tres_per_node,
            JobString::TresPerSocket => self.job.tres_per_socket,
            JobString::TresPerTask => self.job.tres_per_task,
        };
        // SAFETY: the descriptor's strings are null or NUL-terminated, and change only through `&mut self`.
        unsafe { host::text(string) }.unwrap_or_default()
    }
}
