//! The requests behind `sratio budget`, and the submit hook's.

use std::collections::BTreeSet;

use anyhow::anyhow;
use serde::{Deserialize, Serialize};

use super::{Context, Query};
use crate::clock;
use crate::domain::budget::{Budget, Spending};
use crate::domain::departments::AccountTree;
use crate::domain::report::tidy;
use crate::domain::time::Interval;
use crate::store::{Store, StoreError};

/// The name of slurmctld's request for what to tell at submit.
pub const NOTICES: &str = "budget-notices";

#[derive(Debug, Serialize, Deserialize)]
pub struct ListBudgets {}

#[derive(Debug, Serialize, Deserialize)]
pub struct BudgetList {
    pub rows: Vec<BudgetRow>,
}

/// What is left is below zero once a budget is overspent.
#[derive(Debug, Serialize, Deserialize)]
pub struct BudgetRow {
    pub account: String,
    /// In UTC.
    pub since: String,
    pub until: String,
    pub limit_kwh: Option<f64>,
    pub used_kwh: f64,
    pub left_kwh: Option<f64>,
    pub limit_co2e_kg: Option<f64>,
    /// Of the energy that has a carbon factor.
    pub used_co2e_kg: Option<f64>,
    pub left_co2e_kg: Option<f64>,
    /// Of whichever limit is nearer.
    pub used_part: Option<f64>,
    pub contact: String,
    /// The tree of accounts is known, and this one is not in it.
    pub is_unknown_account: bool,
}

impl Query for ListBudgets {
    const NAME: &'static str = "budgets";
    type Answer = BudgetList;

    fn run(&self, Context { store, viewer, .. }: &Context<'_>) -> anyhow::Result<BudgetList> {
        let (mut budgets, tree) = (store.budgets()?, store.account_tree()?);
        if viewer.jobs_hidden {
            let own = [store.accounts_used_by(&viewer.user)?, viewer.coordinated.clone()].concat();
            let above: BTreeSet<_> = own.iter().flat_map(|it| tree.lineage(it, AccountTree::LATEST)).collect();
            budgets.retain(|budget| above.contains(budget.account.as_str()));
        }
        let left = |limit: Option<f64>, used: Option<f64>| Some(tidy(limit? - used?));
        let row = |spending: Spending| {
            let used_part = spending.nearest().map(|(part, _)| part);
            let Spending { budget, kwh, co2e_kg } = spending;
            BudgetRow {
                is_unknown_account: !tree.is_empty() && !tree.knows(&budget.account),
                account: budget.account,
                since: budget.since.utc(),
                until: budget.until.utc(),
                limit_kwh: budget.kwh,
                used_kwh: kwh,
                left_kwh: left(budget.kwh, Some(kwh)),
                limit_co2e_kg: budget.co2e_kg,
                used_co2e_kg: co2e_kg,
                left_co2e_kg: left(budget.co2e_kg, co2e_kg),
                used_part,
                contact: budget.contact,
            }
        };
        Ok(BudgetList { rows: store.spendings(budgets, &tree)?.into_iter().map(row).collect() })
    }
}

/// The one request that writes. The service takes it only from an operator.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BudgetChange {
    Set(Budget),
    /// The account's budgets that have not ended.
    Remove(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Changed {
    pub removed: usize,
}

impl BudgetChange {
    pub const NAME: &'static str = "change-budget";

    pub fn check(&self) -> anyhow::Result<()> {
        if let Self::Set(budget) = self { budget.check().map_err(|problem| anyhow!(problem)) } else { Ok(()) }
    }

    pub fn apply(&self, store: &Store) -> Result<Changed, StoreError> {
        let removed = match self {
            Self::Set(budget) => store.set_budget(budget)?,
            Self::Remove(account) => store.remove_budgets(account, Interval::between(Some(clock::now().wall), None))?,
        };
        Ok(Changed { removed })
    }
}
