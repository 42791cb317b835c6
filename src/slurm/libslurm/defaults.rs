//! The account and QOS that Slurm gives a job that names none. The submit hook runs before they are filled in.

use std::collections::HashMap;

use super::list::{self, List};
use super::{Dbd, SlurmError, text};
use crate::domain::advice::{AccountParents, Defaults};
use crate::slurm::sys;

/// What Slurm falls back on where an association has several QOS and no default.
const USUAL_QOS: &str = "normal";

impl Dbd {
    /// Each user's name and defaults on this cluster.
    pub fn defaults(&mut self) -> Result<Vec<(String, Defaults)>, SlurmError> {
        Ok(self.associations()?.0)
    }

    /// The same, with the tree of accounts.
    pub(crate) fn associations(&mut self) -> Result<(Vec<(String, Defaults)>, AccountParents), SlurmError> {
        let (slurm, cluster) = (self.slurm, self.cluster.clone());
        let clusters = List::lend(slurm, [cluster.as_bytes_with_nul()]);
        let mut here = sys::slurmdb_assoc_cond_t { cluster_list: clusters.raw(), ..Default::default() };
        let mut any = sys::slurmdb_qos_cond_t::default();
        // SAFETY: the condition and its list outlive the call, which gives a new list.
        let associations = unsafe { self.call(|slurm, handle| (slurm.slurmdb_associations_get)(handle, &mut here)) }?;
        // SAFETY: the condition outlives the call, which gives a new list.
        let all_qos = unsafe { self.call(|slurm, handle| (slurm.slurmdb_qos_get)(handle, &mut any)) }?;
        self.end_transaction(false)?;
        // SAFETY: these are QOS and association records. An association's `qos_list` is null or holds C strings.
        unsafe {
            let named = |qos: &sys::slurmdb_qos_rec_t| (qos.id, text(qos.name));
            let names: HashMap<u32, String> = all_qos.items().into_iter().map(named).collect();
            let defaults = |association: &sys::slurmdb_assoc_rec_t| {
                let only = match list::items::<std::ffi::c_char>(slurm, association.qos_list.cast())[..] {
                    [only] => text(only).parse().ok(),
                    _ => None,
                };
                let qos =
                    names.get(&association.def_qos_id).or_else(|| names.get(&only?)).map_or(USUAL_QOS, String::as_str);
                (text(association.user), Defaults { account: text(association.acct), qos: qos.into() })
            };
            let is_default = |association: &&sys::slurmdb_assoc_rec_t| association.is_def == 1;
            let associations = associations.items::<sys::slurmdb_assoc_rec_t>();
            let accounts = associations.iter().filter(|association| text(association.user).is_empty());
            let accounts =
                AccountParents(accounts.map(|account| (text(account.acct), text(account.parent_acct))).collect());
            Ok((associations.into_iter().filter(is_default).map(defaults).collect(), accounts))
        }
    }
}
