//! The two requests about budgets that not everyone may make.

use anyhow::{Context as _, ensure};
use serde::Deserialize;

use super::Answerer;
use crate::query::Request;
use crate::query::budgets::{BudgetChange, NOTICES};

impl Answerer {
    /// The answer as JSON. None for any other request.
    pub(super) fn about_budgets(&self, uid: u32, request: &Request) -> anyhow::Result<Option<Vec<u8>>> {
        let is_trusted = self.settings.get().seal.trusts(uid);
        Ok(Some(match request.name.as_str() {
            NOTICES => {
                ensure!(is_trusted, "this request is only for slurmctld");
                // The bookkeeper may not ask slurmdbd again for minutes.
                let is_current = self.vitals.slurmdbd.trouble().is_none();
                serde_json::to_vec(&*if is_current { self.vitals.budget_notices.get() } else { Default::default() })?
            }
            BudgetChange::NAME => {
                ensure!(
                    is_trusted || self.directory.standing(uid).is_operator,
                    "only root, SlurmUser and Slurm's operators and admins can change a budget"
                );
                let change =
                    BudgetChange::deserialize(&request.body).context("the service cannot read this request")?;
                change.check()?;
                let changed = self.database.write(|store| change.apply(store))?;
                self.vitals.budget_notices.withdraw();
                log::info!("uid {uid} has changed a budget: {change:?}");
                serde_json::to_vec(&changed)?
            }
            _ => return Ok(None),
        }))
    }
}
