//! Keeps the tree of accounts, and what the submit hook is to tell of budgets.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::unistd::User;

use super::database::Database;
use super::schedule::now;
use super::settings::LiveSettings;
use super::threads::lock;
use super::worker::Worker;
use crate::domain::budget::{Budget, Notices, Spending};
use crate::domain::departments::AccountTree;
use crate::domain::time::Timestamp;
use crate::slurm::libslurm::Dbd;
use crate::store::Store;

const TURN: Duration = Duration::from_secs(1);
/// Each piece of work is followed by so many times its length of rest, so that a small site hears at once and a large one
/// is not loaded.
const REST_AFTER_READING: u32 = 200;
const REST_AFTER_ADDING: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(300);
/// A bookkeeper that fails or hangs for so long is no longer believed.
const NOTICES_LIFE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct LatestNotices(Mutex<Latest>);

#[derive(Default)]
struct Latest {
    notices: Option<(Instant, Arc<Notices>)>,
    withdrawals: u64,
}

impl LatestNotices {
    pub fn get(&self) -> Arc<Notices> {
        let fresh = lock(&self.0).notices.clone().filter(|(made, _)| made.elapsed() < NOTICES_LIFE);
        fresh.map(|(_, notices)| notices).unwrap_or_default()
    }

    /// Until they are worked out again, as after a budget has changed.
    pub fn withdraw(&self) {
        let mut latest = lock(&self.0);
        *latest = Latest { notices: None, withdrawals: latest.withdrawals + 1 };
    }

    fn withdrawals(&self) -> u64 {
        lock(&self.0).withdrawals
    }

    /// Unless a budget has changed while they were worked out.
    fn publish(&self, notices: Notices, withdrawals_before: u64) {
        let mut latest = lock(&self.0);
        if latest.withdrawals == withdrawals_before {
            latest.notices = Some((Instant::now(), Arc::new(notices)));
        }
    }
}

pub struct Bookkeeper {
    store: Store,
    dbd: Dbd,
    settings: &'static LiveSettings,
    database: &'static Database,
    notices: &'static LatestNotices,
    tree: AccountTree,
    /// Each user's default account.
    defaults: Vec<(String, String)>,
    read_again: Instant,
    last_read: Option<Timestamp>,
    spendings: Vec<Spending>,
    /// The database's version when they were added up, and the soonest time to do that again.
    added: Option<(i64, Instant)>,
    uids: BTreeMap<String, Option<u32>>,
}

impl Bookkeeper {
    pub fn new(
        dbd: Dbd,
        settings: &'static LiveSettings,
        database: &'static Database,
        notices: &'static LatestNotices,
    ) -> anyhow::Result<Self> {
        let (tree, defaults, last_read, spendings, added, uids) = Default::default();
        let (store, read_again) = (database.reader()?, Instant::now());
        Ok(Self {
            store,
            dbd,
            settings,
            database,
            notices,
            tree,
            defaults,
            read_again,
            last_read,
            spendings,
            added,
            uids,
        })
    }

    fn read_accounts(&mut self) -> anyhow::Result<()> {
        let (began, at) = (Instant::now(), now());
        let (defaults, accounts) = self.dbd.associations()?;
        self.read_again = Instant::now() + (began.elapsed() * REST_AFTER_READING).clamp(SHORTEST_REST, LONGEST_REST);
        self.defaults = defaults.into_iter().map(|(user, defaults)| (user, defaults.account)).collect();
        self.uids.retain(|_, uid| uid.is_some());

        // A move came some time after the last reading. No job that started after it may count as from before.
        let earliest = self.last_read.replace(at).unwrap_or(at).max(at.plus_seconds(-2.0 * LONGEST_REST.as_secs_f64()));
        let (mut parents, since) = (accounts.0, Timestamp::from_seconds(earliest.seconds()));
        self.tree = self.store.account_tree()?;
        parents.retain(|account, parent| !parent.is_empty() && self.tree.parent(account, at) != Some(parent));
        if !parents.is_empty() {
            self.database.write(|store| store.put_account_tree(&parents, since))?;
            self.tree = self.store.account_tree()?;
        }
        Ok(())
    }

    fn has_added(&self, budgets: &[Budget]) -> bool {
        self.spendings.iter().map(|spending| &spending.budget).eq(budgets)
    }

    fn add_up(&mut self, budgets: Vec<Budget>) -> anyhow::Result<()> {
        let (began, version) = (Instant::now(), self.store.data_version()?);
        if self.has_added(&budgets) && self.added.is_some_and(|(added, soonest)| added == version || began < soonest) {
            return Ok(());
        }
        self.spendings = self.store.read(|| self.store.spendings(budgets, &self.tree))?;
        self.added = Some((version, Instant::now() + (began.elapsed() * REST_AFTER_ADDING).min(LONGEST_REST)));
        Ok(())
    }
}

impl Worker for Bookkeeper {
    const NAME: &'static str = "bookkeeper";
    const DUTY: &'static str = "update the accounts and their budgets";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        let (withdrawals, mut budgets) = (self.notices.withdrawals(), self.store.budgets()?);
        budgets.retain(|budget| (budget.since..budget.until).contains(&now()));
        // A new budget may be of a new account.
        if Instant::now() >= self.read_again || !self.has_added(&budgets) {
            self.read_accounts().inspect_err(|_| self.notices.withdraw())?;
        }
        self.add_up(budgets)?;

        let settings = self.settings.get();
        let notices = match self.spendings.is_empty() {
            true => Notices::default(),
            false => Notices::of(&self.spendings, &self.tree, now(), settings.private_jobs || settings.private_usage),
        };
        let concerned = self.defaults.iter().filter(|(_, account)| notices.concerns(account));
        let by_uid = concerned.filter_map(|(user, account)| {
            let look_up = || Some(User::from_name(user).ok()??.uid.as_raw());
            Some(((*self.uids.entry(user.clone()).or_insert_with(look_up))?, account.clone()))
        });
        let by_uid = by_uid.collect();
        self.notices.publish(notices.with_defaults(by_uid), withdrawals);
        Ok(TURN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_that_is_raised_during_the_count_refuses_nothing() {
        let notices = || serde_json::from_str(r#"{"by_account":{"a":{"is_spent":true,"text":""}}}"#).unwrap();
        let latest = LatestNotices::default();
        let before = latest.withdrawals();
        latest.withdraw();
        latest.publish(notices(), before);
        assert!(latest.get().is_empty());
        latest.publish(notices(), latest.withdrawals());
        assert!(latest.get().concerns("a"));
    }
}
