//! An account's allowance of energy or carbon, and what its users are told of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::departments::AccountTree;
use super::factors::JOULES_PER_KWH;
use super::report::units;
use super::text::printable;
use super::time::{Interval, Timestamp};

const TOLD_FROM: f64 = 0.8;
const MAX_TEXT_BYTES: usize = 255;
const MOST: f64 = 1e12;

/// For the account and all below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub account: String,
    pub since: Timestamp,
    pub until: Timestamp,
    /// In the nodes, without PUE.
    pub kwh: Option<f64>,
    pub co2e_kg: Option<f64>,
    /// Whom to ask for more.
    pub contact: String,
}

impl Budget {
    pub fn during(&self) -> Interval {
        Interval::new(self.since, self.until)
    }

    pub fn check(&self) -> Result<(), String> {
        let limits = || self.kwh.into_iter().chain(self.co2e_kg);
        if self.account.is_empty() || self.account.len().max(self.contact.len()) > MAX_TEXT_BYTES {
            Err(format!("an account or a contact takes 1 to {MAX_TEXT_BYTES} bytes"))
        } else if self.since >= self.until {
            Err("--since must be before --until".into())
        } else if limits().count() == 0 || !limits().all(|limit| (0.0..=MOST).contains(&limit)) {
            Err(format!("a budget needs --kwh or --co2e-kg, from 0 to {MOST:e}"))
        } else {
            Ok(())
        }
    }
}

/// A budget with what its finished jobs have used.
#[derive(Clone, Debug, PartialEq)]
pub struct Spending {
    pub budget: Budget,
    pub kwh: f64,
    /// Of the energy that has a carbon factor. None if none of it has.
    pub co2e_kg: Option<f64>,
}

impl Spending {
    /// The part used of whichever limit is nearer, and the same in words.
    pub fn nearest(&self) -> Option<(f64, String)> {
        let of = |used: Option<f64>, limit: Option<f64>, text: fn(f64) -> String| {
            let (used, limit) = used.zip(limit)?;
            Some((if limit > 0.0 { used / limit } else { 1.0 }, format!("{} of {}", text(used), text(limit))))
        };
        let energy = of(Some(self.kwh), self.budget.kwh, |kwh| units::energy(kwh * JOULES_PER_KWH));
        let carbon = of(self.co2e_kg, self.budget.co2e_kg, |kg| units::carbon(kg * 1000.0));
        energy.into_iter().chain(carbon).max_by(|one, other| one.0.total_cmp(&other.0))
    }
}

/// What the submit hook knows: only the accounts that are near or past a budget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notices {
    by_account: BTreeMap<String, Notice>,
    /// The users who have one of those accounts as their default.
    defaults: BTreeMap<u32, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub is_spent: bool,
    pub text: String,
}

impl Notices {
    /// Each account gets the notice of the most used budget at or above it. The hook runs before Slurm checks who
    /// may use an account, so where usage `is_private` a notice gives no amounts.
    pub fn of(spendings: &[Spending], tree: &AccountTree, now: Timestamp, is_private: bool) -> Self {
        let current = spendings.iter().filter(|it| (it.budget.since..it.budget.until).contains(&now));
        let near = current.filter_map(|it| Some((it.budget.account.as_str(), (it.nearest()?, &it.budget))));
        let near: BTreeMap<_, _> = near.filter(|(_, ((part, _), _))| *part >= TOLD_FROM).collect();
        let notice = |account: &str| {
            let above = tree.lineage(account, now).filter_map(|name| near.get(name));
            let ((part, amounts), budget) = above.max_by(|one, other| one.0.0.total_cmp(&other.0.0))?;
            let (name, until) = (&budget.account, budget.until.utc());
            let (part_used, details) = match is_private {
                true => (format!("over {}", units::percent(TOLD_FROM)), "see `sratio budget list`".into()),
                false => (units::percent(*part), format!("{amounts}, until {until}")),
            };
            let text = match *part >= 1.0 {
                true => format!("the budget of account {name} is spent ({details}); for more, ask {}", budget.contact),
                false => format!("account {name} has used {part_used} of its budget ({details})"),
            };
            Some((account.to_owned(), Notice { is_spent: *part >= 1.0, text: printable(&text) }))
        };
        Self { by_account: tree.accounts().chain(near.keys().copied()).filter_map(notice).collect(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.by_account.is_empty()
    }

    pub fn concerns(&self, account: &str) -> bool {
        self.by_account.contains_key(account)
    }

    pub fn with_defaults(self, defaults: BTreeMap<u32, String>) -> Self {
        Self { defaults, ..self }
    }

    /// `account` is empty where the job names none.
    pub fn for_job(&self, account: &str, uid: u32) -> Option<&Notice> {
        match account.trim() {
            "" => self.by_account.get(self.defaults.get(&uid)?),
            named => self.by_account.get(&named.to_lowercase()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_hears_of_the_tightest_budget_above_it_from_four_fifths_on() {
        let mut tree = AccountTree::default();
        tree.add("astro".into(), Timestamp(0), "science".into());
        let spending = |account: &str, kwh| {
            let (account, contact) = (account.into(), "the office".into());
            let budget =
                Budget { account, since: Timestamp(0), until: Timestamp(9), kwh: Some(10.0), co2e_kg: None, contact };
            Spending { budget, kwh, co2e_kg: None }
        };
        let told = |science, astro, now| {
            let notices =
                Notices::of(&[spending("science", science), spending("astro", astro)], &tree, Timestamp(now), false);
            notices.for_job("Astro", 1).map(|notice| (notice.is_spent, notice.text.contains("science")))
        };
        assert_eq!(
            [told(7.9, 7.9, 5), told(8.0, 1.0, 5), told(9.0, 10.0, 5)],
            [None, Some((false, true)), Some((true, false))]
        );
        assert_eq!(told(20.0, 20.0, 9), None);

        let private = Notices::of(&[spending("astro", 9.5)], &tree, Timestamp(5), true);
        let text = "account astro has used over 80% of its budget (see `sratio budget list`)";
        assert_eq!(private.for_job("astro", 1).unwrap().text, text);
    }
}
