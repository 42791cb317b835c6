//! The nodes' books: their half-hours, and running sums by node and for the cluster.

use rusqlite::{OptionalExtension, Row, params};

use super::retention::PRUNED;
use super::{Result, Store};
use crate::domain::energy::{Microjoules, Sourced};
use crate::domain::receipt::{Accounts, Balance};
use crate::domain::time::{HalfHour, Interval, Timestamp};
use crate::stored::{self, message};

const AMOUNTS: &str = "metered_uj, inferred_uj, assigned_uj, jobs_uj, idle_uj, system_uj";
const ADD_AMOUNTS: &str =
    "metered_uj = metered_uj + ?2, inferred_uj = inferred_uj + ?3, assigned_uj = assigned_uj + ?4,
    jobs_uj = jobs_uj + ?5, idle_uj = idle_uj + ?6, system_uj = system_uj + ?7";

#[derive(Clone, Debug, PartialEq)]
pub struct NodeBooks {
    /// When the service last heard from the node.
    pub contact: Timestamp,
    /// Without its periods.
    pub latest: Balance,
    /// Over every ledger that the node has had.
    pub accounts: Accounts,
}

impl Store {
    /// By node name.
    pub fn node_books(&self) -> Result<Vec<NodeBooks>> {
        let mut all = self.db.prepare_cached(&format!("SELECT {AMOUNTS}, contact, latest FROM nodes ORDER BY node"))?;
        let read = |row: &Row<'_>| {
            let latest = stored::from_json::<message::Balance, _>(&row.get::<_, String>(7)?)?;
            Ok(NodeBooks { contact: Timestamp(row.get(6)?), latest, accounts: accounts(row)? })
        };
        all.query_and_then([], read)?.collect()
    }

    /// A node's half-hours from `first` to `last`, oldest first. One in which it began a new ledger comes twice.
    pub fn node_periods(&self, node: &str, first: HalfHour, last: HalfHour) -> Result<Vec<(HalfHour, Accounts)>> {
        let sql = format!("SELECT {AMOUNTS} FROM node_periods WHERE half_hour = ?1 AND node = ?2 ORDER BY ledger");
        let mut period = self.db.prepare_cached(&sql)?;
        let mut periods = Vec::new();
        for half_hour in first.0..=last.0 {
            for found in period.query_map(params![half_hour, node], accounts)? {
                periods.push((HalfHour(half_hour), found?));
            }
        }
        Ok(periods)
    }

    /// The books of all nodes together, for each half-hour that touches `window`.
    pub fn cluster_periods(&self, window: Interval) -> Result<Vec<(HalfHour, Accounts)>> {
        let sql = format!("SELECT {AMOUNTS}, half_hour FROM cluster_periods WHERE half_hour BETWEEN ? AND ?");
        let read = |row: &Row<'_>| Ok((HalfHour(row.get(6)?), accounts(row)?));
        self.db
            .prepare_cached(&sql)?
            .query_and_then([window.start, window.end].map(|at| at.half_hour().0), read)?
            .collect()
    }

    pub(super) fn take_balance(&self, balance: &Balance, now: Timestamp) -> Result<()> {
        let Balance { node, ledger, sequence, at, .. } = balance;
        let sequence = i64::try_from(*sequence).unwrap_or(i64::MAX);
        let latest =
            stored::to_json::<message::Balance, _>(&Balance { periods: Default::default(), ..balance.clone() })?;
        let sql =
            "INSERT INTO nodes (node, contact, latest) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET contact = ?2,
            latest = iif(iif(latest ->> 'ledger' = ?4, latest ->> 'sequence' < ?5, latest ->> 'at' <= ?6), ?3, latest)";
        self.db.prepare_cached(sql)?.execute(params![node, now.0, latest, ledger.0, sequence, at.0])?;
        for (half_hour, new) in &balance.periods {
            self.take_period(node, *ledger, sequence, *half_hour, new)?;
        }
        Ok(())
    }

    fn take_period(&self, node: &str, ledger: Timestamp, sequence: i64, when: HalfHour, new: &Accounts) -> Result<()> {
        let sql =
            format!("SELECT {AMOUNTS}, sequence FROM node_periods WHERE half_hour = ? AND node = ? AND ledger = ?");
        let read = |row: &Row<'_>| Ok((accounts(row)?, row.get::<_, i64>(6)?));
        let stored = self.db.prepare_cached(&sql)?.query_row(params![when.0, node, ledger.0], read).optional()?;
        let old = match stored {
            Some((_, newer)) if newer >= sequence => return Ok(()),
            Some((old, _)) => amounts(&old),
            // Retention may have dropped the period, and then the sums have it already.
            None if self.mark(PRUNED)?.is_some_and(|pruned| when < pruned.half_hour()) => return Ok(()),
            None => [0; 6],
        };
        let new @ [a, b, c, d, e, f] = amounts(new);
        let mut replace = self.db.prepare_cached("REPLACE INTO node_periods VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        replace.execute(params![when.0, node, ledger.0, sequence, a, b, c, d, e, f])?;

        let [a, b, c, d, e, f] = std::array::from_fn(|index| new[index].saturating_sub(old[index]));
        let sql = format!("UPDATE nodes SET {ADD_AMOUNTS} WHERE node = ?1");
        self.db.prepare_cached(&sql)?.execute(params![node, a, b, c, d, e, f])?;
        let sql = format!(
            "INSERT INTO cluster_periods VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET {ADD_AMOUNTS}"
        );
        self.db.prepare_cached(&sql)?.execute(params![when.0, a, b, c, d, e, f])?;
        Ok(())
    }
}

fn amounts(accounts: &Accounts) -> [i64; 6] {
    let Accounts { meter, jobs, idle, system } = *accounts;
    [meter.metered, meter.inferred, meter.assigned, jobs, idle, system].map(|amount| amount.0)
}

/// From a row that begins with [`AMOUNTS`].
fn accounts(row: &Row<'_>) -> rusqlite::Result<Accounts> {
    let amount = |column: usize| row.get(column).map(Microjoules);
    let meter = Sourced { metered: amount(0)?, inferred: amount(1)?, assigned: amount(2)? };
    Ok(Accounts { meter, jobs: amount(3)?, idle: amount(4)?, system: amount(5)? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::receipt::Message;

    fn idle(microjoules: i64) -> Accounts {
        let idle = Microjoules(microjoules);
        Accounts { meter: Sourced { metered: idle, ..Sourced::default() }, idle, ..Accounts::default() }
    }

    fn balance(ledger: i64, sequence: u64, periods: &[(i64, i64)]) -> Message {
        Message::Balance(Box::new(Balance {
            node: "n1".into(),
            ledger: Timestamp(ledger),
            sequence,
            at: Timestamp(ledger + sequence as i64),
            periods: periods.iter().map(|&(when, amount)| (HalfHour(when), idle(amount))).collect(),
            ..Balance::default()
        }))
    }

    #[test]
    fn balances_in_any_order_and_number_give_the_same_books() {
        let messages = [balance(0, 1, &[(5, 10)]), balance(0, 2, &[(5, 30), (6, 4)]), balance(100, 1, &[(6, 7)])];
        for order in [&[0, 1, 2][..], &[2, 1, 0], &[1, 1, 0, 2, 0, 2], &[2, 0, 1, 0]] {
            let store = Store::in_memory().unwrap();
            order.iter().for_each(|&index| store.take(&messages[index], Timestamp(0)).unwrap());
            let books = store.node_books().unwrap().remove(0);
            assert_eq!((books.accounts, books.latest.ledger), (idle(41), Timestamp(100)), "{order:?}");
            let cluster: i64 =
                store.db.query_row("SELECT sum(idle_uj) FROM cluster_periods", [], |row| row.get(0)).unwrap();
            assert_eq!(cluster, 41);
            assert_eq!(store.node_periods("n1", HalfHour(6), HalfHour(9)).unwrap().len(), 2);
        }
    }
}
