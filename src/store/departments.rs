//! The tree of accounts. Moves are added with their dates, so that a closed year stays as it was.

use std::collections::BTreeMap;

use rusqlite::params;
use serde::Serialize;

use super::{Result, Store};
use crate::domain::departments::AccountTree;
use crate::domain::time::{Interval, Timestamp};

#[derive(Debug, Default, Serialize)]
pub struct TreeChanges {
    pub accounts: usize,
    pub added: usize,
    pub moved: usize,
}

impl Store {
    pub(crate) fn account_tree(&self) -> Result<AccountTree> {
        let mut tree = AccountTree::default();
        let mut all =
            self.db.prepare_cached("SELECT account, since, parent FROM account_parents ORDER BY account, since")?;
        for row in all.query_map([], |row| row.try_into())? {
            let (account, since, parent) = row?;
            tree.add(account, Timestamp(since), parent);
        }
        Ok(tree)
    }

    /// An account that `parents` lacks stays where it last was.
    pub(crate) fn put_account_tree(&self, parents: &BTreeMap<String, String>, since: Timestamp) -> Result<TreeChanges> {
        self.write(|| {
            let (tree, mut changes) =
                (self.account_tree()?, TreeChanges { accounts: parents.len(), ..Default::default() });
            let mut put = self.db.prepare_cached("REPLACE INTO account_parents VALUES (?, ?, ?)")?;
            for (account, parent) in parents {
                let (count, since) = match tree.parent(account, since) {
                    Some(known) if known == parent => continue,
                    Some(_) => (&mut changes.moved, since),
                    None => (&mut changes.added, Interval::ALWAYS.start),
                };
                *count += 1;
                put.execute(params![account, since.0, parent])?;
            }
            Ok(changes)
        })
    }
}
