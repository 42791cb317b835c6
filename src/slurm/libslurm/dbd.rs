//! One connection to slurmdbd.

use std::ffi::CString;
use std::ptr;

use nix::unistd::{Uid, User};

use super::list::{self, List};
use super::quick_ack::with_quick_acks;
use super::{Libslurm, Pointer, SlurmError, last_error, rows, text};
use crate::domain::settlement::Row;
use crate::domain::time::Timestamp;
use crate::slurm::sys;

const DAEMON: &str = "slurmdbd";

/// A comment field that only admins can write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    System,
    Admin,
}

impl Field {
    pub fn of(self, row: &Row) -> &[u8] {
        match self {
            Self::System => &row.system_comment,
            Self::Admin => &row.admin_comment,
        }
    }
}

/// What slurmdbd lets a user see beyond their own jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// An operator or an admin.
    pub is_operator: bool,
    pub coordinated: Vec<String>,
}

/// Which of this cluster's rows a call is about. What is left empty does not narrow it.
#[derive(Default)]
struct Selection<'a> {
    /// Each a job's id, and a task of its array or `NO_VAL`.
    jobs: &'a [(u32, u32)],
    states: &'a [u32],
    since: i64,
    until: i64,
    without_steps: bool,
}

/// It connects at first use, and libslurm reconnects it after a failure.
pub struct Dbd {
    pub(super) slurm: &'static Libslurm,
    handle: Pointer,
    pub(super) cluster: CString,
    port: u16,
    /// None until it has been asked for.
    gpu_tres: Option<Option<u32>>,
}

// SAFETY: the handle belongs to no thread, and `&mut self` keeps two from using it at once.
unsafe impl Send for Dbd {}

impl Dbd {
    pub fn new(slurm: &'static Libslurm, cluster: &str, port: u16) -> Self {
        let cluster = CString::new(cluster).unwrap_or_default();
        Self { slurm, handle: ptr::null_mut(), cluster, port, gpu_tres: None }
    }

    /// Every row of these raw ids, by id and then oldest first. Steps cost slurmdbd a query for each row.
    pub fn rows(&mut self, ids: &[u32], with_steps: bool) -> Result<Vec<Row>, SlurmError> {
        self.rows_since(ids, Timestamp::default(), with_steps)
    }

    /// Without the rows that ended before `since`, of which a scrontab entry has thousands.
    pub(crate) fn rows_since(
        &mut self,
        ids: &[u32],
        since: Timestamp,
        with_steps: bool,
    ) -> Result<Vec<Row>, SlurmError> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let jobs: Vec<_> = ids.iter().map(|&id| (id, sys::NO_VAL)).collect();
        // The default is slurmdbd's present, and the controller's clock may be ahead of that.
        let (since, until) = (since.seconds(), i32::MAX.into());
        let mut rows =
            self.select(&Selection { jobs: &jobs, states: &[], since, until, without_steps: !with_steps })?;
        // An array's own id also selects all of its tasks.
        rows.retain(|row| ids.contains(&row.attempt.id));
        Ok(rows)
    }

    /// The rows that ended from `since` to `until`, both included.
    pub fn ended(&mut self, since: Timestamp, until: Timestamp) -> Result<Vec<Row>, SlurmError> {
        let (since, until) = (since.seconds(), until.seconds());
        self.select(&Selection { jobs: &[], states: &rows::ended_states(), since, until, without_steps: true })
    }

    /// Replaces a field of exactly this row, which has ended.
    ///
    /// Each row has a transaction of its own. One that held several could deadlock with slurmctld's,
    /// and slurmdbd answers a deadlock by repeating only the last statement of the loser.
    pub fn write(&mut self, row: &Row, field: Field, value: &[u8]) -> Result<(), SlurmError> {
        let literal = sql_literal(value);
        let mut outcome = self.modify(row, field, &literal);
        if outcome.is_ok() && literal != value {
            outcome = self.confirm(row, field, value, &literal);
        }
        let ended = self.end_transaction(outcome.is_ok());
        outcome.and(ended)
    }

    /// A question that goes all the way to slurmdbd's database, and costs the same at any site.
    pub(crate) fn ping(&mut self) -> Result<(), SlurmError> {
        self.gpu_tres = None;
        self.gpu_tres()?;
        self.end_transaction(false)
    }

    pub fn standing(&mut self, user: &str) -> Result<Standing, SlurmError> {
        let name = CString::new(sql_literal(user.as_bytes())).unwrap_or_default();
        let names = List::lend(self.slurm, [name.as_bytes_with_nul()]);
        let mut association = sys::slurmdb_assoc_cond_t { user_list: names.raw(), ..Default::default() };
        let mut condition =
            sys::slurmdb_user_cond_t { assoc_cond: &mut association, with_coords: 1, ..Default::default() };
        // SAFETY: the condition and its lists outlive the call, which gives a new list.
        let users = unsafe { self.call(|slurm, handle| (slurm.slurmdb_users_get)(handle, &mut condition)) }?;
        self.end_transaction(false)?;
        // SAFETY: these are user records, each with a null list or one of coordinator records.
        unsafe {
            let standing = |found: &&sys::slurmdb_user_rec_t| {
                let accounts = list::items::<sys::slurmdb_coord_rec_t>(self.slurm, found.coord_accts.cast());
                Standing {
                    is_operator: u32::from(found.admin_level) >= sys::SLURMDB_ADMIN_OPERATOR,
                    coordinated: accounts.iter().map(|account| text(account.name)).collect(),
                }
            };
            Ok(users.items().first().map(standing).unwrap_or_default())
        }
    }

    fn select(&mut self, selection: &Selection<'_>) -> Result<Vec<Row>, SlurmError> {
        let rows = self.select_within_transaction(selection)?;
        // Otherwise the connection would go on seeing the database as it is now.
        self.end_transaction(false)?;
        Ok(rows)
    }

    fn select_within_transaction(&mut self, selection: &Selection<'_>) -> Result<Vec<Row>, SlurmError> {
        let gpu_tres = self.gpu_tres()?;
        // SAFETY: the condition and its lists outlive the call, which gives a new list.
        let records = self.with_condition(selection, |dbd, condition| unsafe {
            dbd.call(|slurm, handle| (slurm.slurmdb_jobs_get)(handle, condition))
        })?;
        // SAFETY: these are job records, fresh from libslurm.
        let mut rows: Vec<_> =
            unsafe { records.items().into_iter().map(|record| rows::read(self.slurm, record, gpu_tres)).collect() };
        rows.sort_by_key(|row| (row.attempt.id, row.attempt.submit));
        Ok(rows)
    }

    /// Leaves the transaction open.
    fn modify(&mut self, row: &Row, field: Field, literal: &[u8]) -> Result<(), SlurmError> {
        let literal = CString::new(literal).map_err(|_| SlurmError::NotStored("it holds a NUL"))?;
        let mut change = sys::slurmdb_job_rec_t { derived_ec: sys::NO_VAL, ..Default::default() };
        match field {
            Field::System => change.system_comment = literal.as_ptr().cast_mut(),
            Field::Admin => change.admin_comment = literal.as_ptr().cast_mut(),
        }
        // One task of an array has the array's id, which would select them all.
        let job = row.array.filter(|&(array, _)| array == row.attempt.id).unwrap_or((row.attempt.id, sys::NO_VAL));
        // A modify heeds the times only together with a state. They single out one of the id's rows.
        let end = row.attempt.end.seconds();
        let selection = Selection { jobs: &[job], states: &[row.state], since: end, until: end, without_steps: false };
        // SAFETY: the condition, the change and all that they point to outlive the call, which gives a new list.
        let changed = self.with_condition(&selection, |dbd, condition| unsafe {
            dbd.call(|slurm, handle| (slurm.slurmdb_job_modify)(handle, condition, &mut change))
        })?;
        // SAFETY: the items are strings, of which none is read.
        match unsafe { changed.items::<u8>() }.len() {
            1 => Ok(()),
            0 => Err(SlurmError::NotStored("the job's row has changed")),
            _ => Err(SlurmError::NotStored("the job's row cannot be told from another")),
        }
    }

    /// Reads back text that needed escaping. A release that escapes by itself has to be given the bare text.
    fn confirm(&mut self, row: &Row, field: Field, value: &[u8], literal: &[u8]) -> Result<(), SlurmError> {
        let jobs = &[(row.attempt.id, sys::NO_VAL)];
        let since = row.attempt.end.seconds();
        let selection = Selection { jobs, since, until: i32::MAX.into(), without_steps: true, ..Default::default() };
        let rows = self.select_within_transaction(&selection)?;
        let same = |now: &&Row| (now.attempt.id, now.attempt.submit) == (row.attempt.id, row.attempt.submit);
        match rows.iter().find(same).map(|now| field.of(now)) {
            Some(stored) if stored == value => Ok(()),
            Some(stored) if stored == literal => self.modify(row, field, value),
            _ => Err(SlurmError::NotStored("the text that the field already holds would change")),
        }
    }

    fn gpu_tres(&mut self) -> Result<Option<u32>, SlurmError> {
        if let Some(known) = self.gpu_tres {
            return Ok(known);
        }
        let mut condition = sys::slurmdb_tres_cond_t::default();
        // SAFETY: the condition outlives the call, which gives a new list.
        let kinds = unsafe { self.call(|slurm, handle| (slurm.slurmdb_tres_get)(handle, &mut condition)) }?;
        // SAFETY: these are TRES records, whose strings are null or NUL-terminated.
        let gpu = unsafe {
            let kinds = kinds.items::<sys::slurmdb_tres_rec_t>();
            kinds.iter().find(|kind| text(kind.type_) == "gres" && text(kind.name) == "gpu").map(|kind| kind.id)
        };
        Ok(*self.gpu_tres.insert(gpu))
    }

    /// Lends `work` the selection in Slurm's form.
    fn with_condition<T>(
        &mut self,
        selection: &Selection<'_>,
        work: impl FnOnce(&mut Self, &mut sys::slurmdb_job_cond_t) -> T,
    ) -> T {
        let cluster = self.cluster.clone();
        let selectors: Vec<_> = selection.jobs.iter().map(|&(job, task)| selector(job, task)).collect();
        let states: Vec<_> = selection.states.iter().copied().map(digits).collect();
        let clusters = List::lend(self.slurm, [cluster.as_bytes_with_nul()]);
        let job_list = List::lend(self.slurm, &selectors);
        let state_list = List::lend(self.slurm, states.iter().map(CString::as_bytes_with_nul));
        let mut condition = sys::slurmdb_job_cond_t {
            cluster_list: clusters.raw(),
            step_list: if selectors.is_empty() { ptr::null_mut() } else { job_list.raw() },
            state_list: if states.is_empty() { ptr::null_mut() } else { state_list.raw() },
            usage_start: selection.since,
            usage_end: selection.until,
            db_flags: sys::RATIO_ANY_SCHEDULER,
            flags: sys::RATIO_EVERY_ROW_AS_STORED | if selection.without_steps { sys::RATIO_NO_STEPS } else { 0 },
            ..Default::default()
        };
        work(self, &mut condition)
    }

    /// Makes a call on the connection.
    ///
    /// # Safety
    /// `call` gives a list that is the caller's to destroy, or null for a failure.
    pub(super) unsafe fn call(
        &mut self,
        call: impl FnOnce(&Libslurm, Pointer) -> Pointer,
    ) -> Result<List<'static>, SlurmError> {
        let slurm = self.slurm;
        if self.handle.is_null() {
            // SAFETY: the flags are optional.
            self.handle = with_quick_acks(self.port, || unsafe { (slurm.slurmdb_connection_get)(ptr::null_mut()) });
        }
        if self.handle.is_null() {
            let cause = "AccountingStorageType in slurm.conf must be accounting_storage/slurmdbd".into();
            return Err(SlurmError::Failed { daemon: DAEMON, cause });
        }
        let handle = self.handle;
        // SAFETY: the caller's promise.
        match unsafe { List::adopt(slurm, with_quick_acks(self.port, || call(slurm, handle))) } {
            Some(list) => Ok(list),
            None if last_error() == sys::SLURM_NO_CHANGE_IN_DATA => Ok(List::lend::<u8>(slurm, [])),
            None => Err(slurm.failure(DAEMON)),
        }
    }

    pub(super) fn end_transaction(&mut self, commit: bool) -> Result<(), SlurmError> {
        let (slurm, handle) = (self.slurm, self.handle);
        // SAFETY: the handle is not null here, and is live.
        let done = handle.is_null()
            || with_quick_acks(self.port, || unsafe { (slurm.slurmdb_connection_commit)(handle, commit) }) == 0;
        if done { Ok(()) } else { Err(slurm.failure(DAEMON)) }
    }
}

impl Drop for Dbd {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is live, and is not used again.
            unsafe { (self.slurm.slurmdb_connection_close)(&mut self.handle) };
        }
    }
}

/// A user's name; their uid in digits where it has none.
pub fn user_name(uid: u32) -> String {
    User::from_uid(Uid::from_raw(uid)).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

fn selector(job_id: u32, array_task_id: u32) -> sys::slurm_selected_step_t {
    let mut selector = sys::slurm_selected_step_t::default();
    (selector.array_task_id, selector.het_job_offset) = (array_task_id, sys::NO_VAL);
    (selector.step_id.job_id, selector.step_id.step_id) = (job_id, sys::NO_VAL);
    selector.step_id.step_het_comp = sys::NO_VAL;
    selector
}

fn digits(state: u32) -> CString {
    CString::new(state.to_string()).unwrap_or_default()
}

/// slurmdbd puts text between single quotes in its SQL as it is, and a field may hold anybody's text.
fn sql_literal(text: &[u8]) -> Vec<u8> {
    text.iter().flat_map(|&byte| std::iter::repeat_n(byte, if b"'\\".contains(&byte) { 2 } else { 1 })).collect()
}
