//! Keeps the tree of accounts, and what the submit hook is to tell of budgets.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::unistd::User;

use super::database::Database;
use super::schedule::now;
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
pub struct LatestNotices(Mutex<Option<(Instant, Arc<Notices>)>>);

impl LatestNotices {
    pub fn get(&self) -> Arc<Notices> {
        let fresh = lock(&self.0).clone().filter(|(made, _)| made.elapsed() < NOTICES_LIFE);
        fresh.map(|(_, notices)| notices).unwrap_or_default()
    }

    /// Until they are worked out again, as after a budget has changed.
    pub fn withdraw(&self) {
        *lock(&self.0) = None;
    }
}

pub struct Bookkeeper {
    store: Store,
    dbd: Dbd,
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
    pub fn new(dbd: Dbd, database: &'static Database, notices: &'static LatestNotices) -> anyhow::Result<Self> {
        let (tree, defaults, last_read, spendings, added, uids) = Default::default();
        let (store, read_again) = (database.reader()?, Instant::now());
        Ok(Self { store, dbd, database, notices, tree, defaults, read_again, last_read, spendings, added, uids })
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

    fn add_up(&mut self, budgets: Vec<Budget>) -> anyhow::Result<()> {
        let (began, version) = (Instant::now(), self.store.data_version()?);
        let has_same_budgets = self.spendings.iter().map(|spending| &spending.budget).eq(&budgets);
        if has_same_budgets && self.added.is_some_and(|(added, soonest)| added == version || began < soonest) {
            return Ok(());
        }
        self.spendings = self.store.read(|| self.store.spendings(budgets, &self.tree))?;
        self.added = Some((version, Instant::now() + (began.elapsed() * REST_AFTER_ADDING).min(LONGEST_REST)));
        Ok(())
    }
}

impl Worker for Bookkeeper {
    const NAME: &'static str = "bookkeeper";
    const DUTY: &'static str = "follow the accounts and their budgets";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        if Instant::now() >= self.read_again {
            self.read_accounts().inspect_err(|_| self.notices.withdraw())?;
        }
        let mut budgets = self.store.budgets()?;
        budgets.retain(|budget| (budget.since..budget.until).contains(&now()));
        self.add_up(budgets)?;

        let notices = match self.spendings.is_empty() {
            true => Notices::default(),
            false => Notices::of(&self.spendings, &self.tree, now()),
        };
        let concerned = self.defaults.iter().filter(|(_, account)| notices.concerns(account));
        let by_uid = concerned.filter_map(|(user, account)| {
            let look_up = || Some(User::from_name(user).ok()??.uid.as_raw());
            Some(((*self.uids.entry(user.clone()).or_insert_with(look_up))?, account.clone()))
        });
        let by_uid = by_uid.collect();
        *lock(&self.notices.0) = Some((Instant::now(), Arc::new(notices.with_defaults(by_uid))));
        Ok(TURN)
    }
}
