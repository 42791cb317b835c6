//! Slurm's tree of accounts, as it was at each time.

use std::collections::BTreeMap;
use std::iter::successors;

use foldhash::HashMap;

use super::time::{Interval, Timestamp};

const ROOT: &str = "root";
/// Far beyond any site's, and the end of a circle that moves at different times may have left.
pub const MAX_DEPTH: usize = 64;

/// Each account's parents, oldest first. The first also holds for all the time before it was known.
#[derive(Debug, Default)]
pub struct AccountTree(HashMap<String, Vec<(Timestamp, String)>>);

impl AccountTree {
    /// For a job with no date, and for what is submitted now.
    pub const LATEST: Timestamp = Interval::ALWAYS.end;

    /// An account's moves come oldest first.
    pub fn add(&mut self, account: String, since: Timestamp, parent: String) {
        self.0.entry(account).or_default().push((since, parent));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn knows(&self, account: &str) -> bool {
        account == ROOT || self.0.contains_key(account)
    }

    pub fn accounts(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).chain([ROOT])
    }

    pub fn has_children(&self, account: &str) -> bool {
        self.0.values().flatten().any(|(_, parent)| parent == account)
    }

    pub fn parent(&self, account: &str, at: Timestamp) -> Option<&str> {
        let moves = self.0.get(account)?;
        Some(&moves.iter().rfind(|(since, _)| *since <= at).or(moves.first())?.1)
    }

    /// From the account itself up to root. One that is not in the tree stands just below root.
    pub fn lineage<'a>(&'a self, account: &'a str, at: Timestamp) -> impl Iterator<Item = &'a str> + Clone {
        let above = move |&name: &&'a str| (name != ROOT).then(|| self.parent(name, at).unwrap_or(ROOT));
        successors(Some(account), above).take(MAX_DEPTH + 1)
    }

    /// Its ancestor at that level, where 1 is just below root; or itself, if it stands no lower.
    pub fn at_depth<'a>(&'a self, account: &'a str, depth: usize, at: Timestamp) -> &'a str {
        let mut lineage = self.lineage(account, at);
        let level = lineage.clone().count() - 1;
        lineage.nth(level.saturating_sub(depth)).unwrap_or(account)
    }
}

/// An account that is not within [`MAX_DEPTH`] of the top, as in a circle.
pub fn rootless(parents: &BTreeMap<String, String>) -> Option<&String> {
    let height = |account| successors(Some(account), |&name| parents.get(name)).take(MAX_DEPTH + 2).count();
    parents.keys().find(|&account| height(account) > MAX_DEPTH + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_is_where_it_was_at_the_time() {
        let mut tree = AccountTree::default();
        for (account, since, parent) in [("science", 5, "root"), ("astro", 5, "science"), ("astro", 9, "space")] {
            tree.add(account.into(), Timestamp(since), parent.into());
        }
        let at = |account, depth, time| tree.at_depth(account, depth, Timestamp(time));
        assert_eq!([at("astro", 1, 0), at("astro", 1, 8), at("astro", 1, 9)], ["science", "science", "space"]);
        assert_eq!(
            [at("astro", 2, 0), at("astro", 7, 0), at("new", 1, 0), at("root", 1, 0)],
            ["astro", "astro", "new", "root"]
        );
    }
}
