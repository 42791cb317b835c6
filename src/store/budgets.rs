//! Budgets, and what has been spent of them.

use std::collections::HashMap;

use rusqlite::params;

use super::{Filter, Key, Result, Selection, Store};
use crate::domain::budget::{Budget, Spending};
use crate::domain::departments::AccountTree;
use crate::domain::factors::{Footprint, JOULES_PER_KWH, Kind};
use crate::domain::report::{By, tidy};
use crate::domain::time::{Interval, Timestamp};

impl Store {
    /// By account, and then oldest first.
    pub(crate) fn budgets(&self) -> Result<Vec<Budget>> {
        let mut all =
            self.db.prepare_cached("SELECT account, since, until, kwh, co2e_kg, contact FROM budgets ORDER BY 1, 2")?;
        let budgets = all.query_map([], |row| {
            let (account, since, until, kwh, co2e_kg, contact) = row.try_into()?;
            Ok(Budget { account, since: Timestamp(since), until: Timestamp(until), kwh, co2e_kg, contact })
        })?;
        Ok(budgets.collect::<rusqlite::Result<_>>()?)
    }

    /// Gives the number of the account's budgets that overlapped it, which it replaces.
    pub(crate) fn set_budget(&self, budget: &Budget) -> Result<usize> {
        let Budget { account, since, until, kwh, co2e_kg, contact } = budget;
        self.write(|| {
            let replaced = self.remove_budgets(account, budget.during())?;
            let values = params![account, since.0, until.0, kwh, co2e_kg, contact];
            self.db.execute("INSERT INTO budgets VALUES (?, ?, ?, ?, ?, ?)", values)?;
            Ok(replaced)
        })
    }

    pub(crate) fn remove_budgets(&self, account: &str, during: Interval) -> Result<usize> {
        let sql = "DELETE FROM budgets WHERE account = ? AND until > ? AND since < ?";
        Ok(self.db.execute(sql, params![account, during.start.0, during.end.0])?)
    }

    /// In one pass over the jobs, as `report --under` would count them.
    pub(crate) fn spendings(&self, budgets: Vec<Budget>, tree: &AccountTree) -> Result<Vec<Spending>> {
        let Some(window) = budgets.iter().map(Budget::during).reduce(Interval::with) else { return Ok(Vec::new()) };
        let (factors, mut sums) = (self.factors(window)?, vec![Footprint::default(); budgets.len()]);
        let mut by_account = HashMap::<&str, Vec<usize>>::new();
        budgets.iter().enumerate().for_each(|(index, it)| by_account.entry(&it.account).or_default().push(index));
        let selection = Selection {
            window,
            filter: &Filter::default(),
            key: Key::By(By::Account),
            with_partition: factors.differ_by_partition(),
            with_core_hours: false,
            is_visible: None,
        };
        self.each_usage(&selection, |job| {
            let Some((during, joules)) = job.during.zip(job.joules) else { return };
            for &index in tree.lineage(job.key, during.start).filter_map(|account| by_account.get(account)).flatten() {
                for (stretch, part) in job.stretches(during) {
                    let Some(inside) = stretch.overlap(budgets[index].during()) else { continue };
                    let joules = joules.total() * part * stretch.part_within(inside);
                    factors.of(job.partition).charge(joules, inside, &mut sums[index]);
                }
            }
        })?;
        let spending = |(budget, sum): (Budget, Footprint)| Spending {
            budget,
            kwh: tidy(sum.joules / JOULES_PER_KWH),
            co2e_kg: sum.known(Kind::Carbon).map(|grams| tidy(grams / 1000.0)),
        };
        Ok(budgets.into_iter().zip(sums).map(spending).collect())
    }

    pub(crate) fn accounts_used_by(&self, user: &str) -> Result<Vec<String>> {
        self.names("SELECT DISTINCT account FROM jobs WHERE user = ?", [user])
    }
}
