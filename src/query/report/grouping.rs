//! The rows of a report that a job belongs in.

use anyhow::ensure;

use super::Report;
use crate::domain::departments::AccountTree;
use crate::domain::hostlist;
use crate::domain::report::{BETWEEN_KEYS, By, Usage};
use crate::store::{Beside, Filter, Store, StoreError};

pub struct Grouping {
    /// Up to two, of which none is a time.
    pub keys: Vec<By>,
    pub period: Option<By>,
    pub tree: AccountTree,
    depth: Option<usize>,
    /// Kept between jobs to spare allocations.
    joined: String,
}

impl Grouping {
    pub fn new(report: &Report, store: &Store) -> anyhow::Result<Self> {
        let mut keys: Vec<_> = report.by.iter().copied().filter(|by| by.step().is_none()).collect();
        keys.dedup();
        ensure!(keys.len() <= 2, "--by takes up to two groupings and a period, such as account,user,month");
        let tree = store.account_tree()?;
        if let Some(depth) = report.depth {
            ensure!(depth > 0 && keys.contains(&By::Account), "--depth is 1 or more, in a report --by account");
        }
        ensure!(
            !tree.is_empty() || (report.depth.is_none() && report.filter.under.is_none()),
            "--depth and --under need the tree of accounts: import the output of \
             `sacctmgr -P show assoc format=Account,ParentName`"
        );
        // A finer period's name holds the coarser one's.
        let period = [By::Day, By::Month, By::Quarter, By::Year].into_iter().find(|period| report.by.contains(period));
        Ok(Self { keys, period, tree, depth: report.depth, joined: String::new() })
    }

    pub fn has_every_job(&self) -> bool {
        !self.keys.iter().any(|key| matches!(key, By::Array | By::Rule | By::Workflow | By::Project))
    }

    /// Calls `add` with the key of each of the job's rows, and that row's part of the job.
    pub fn with_keys(
        &mut self,
        usage: &Usage<'_>,
        beside: &Beside<'_>,
        store: &Store,
        add: impl FnOnce(&[(&str, f64)]),
    ) -> Result<(), StoreError> {
        let mut texts = [usage.key, beside.second_key];
        if let Some((depth, place)) = self.depth.zip(self.keys.iter().position(|&key| key == By::Account)) {
            let start = usage.during.map_or(AccountTree::LATEST, |during| during.start);
            texts[place] = self.tree.at_depth(texts[place], depth, start);
        }
        let has_two = self.keys.len() == 2;
        let join = |[first, second]: [&str; 2], key: &mut String| {
            key.clear();
            key.extend(first.split(BETWEEN_KEYS));
            if has_two {
                key.push(BETWEEN_KEYS);
                key.push_str(second);
            }
        };
        let Some(place) = self.keys.iter().position(|&key| key == By::Node) else {
            join(texts, &mut self.joined);
            add(&[(&self.joined, 1.0)]);
            return Ok(());
        };
        let mut nodes = nodes_of(usage, beside, store)?;
        for (node, _) in &mut nodes {
            let (mut texts, mut key) = (texts, String::new());
            texts[place] = node;
            join(texts, &mut key);
            *node = key;
        }
        add(&Vec::from_iter(nodes.iter().map(|(key, part)| (key.as_str(), *part))));
        Ok(())
    }

    pub fn warnings(&self, filter: &Filter, unmatched: &[(&str, &str)], jobs: u64) -> Vec<String> {
        let of_name = |&(column, name): &(&str, &str)| match column == "account" && self.tree.has_children(name) {
            true => format!("No job matches the account {name} itself: --under {name} includes the accounts below it."),
            false => format!("No job matches the {column} {name}."),
        };
        let phrases = filter.phrases();
        let mut warnings: Vec<_> = unmatched.iter().map(of_name).collect();
        // Where several filters together leave nothing, none of them alone is to blame.
        if jobs == 0 && (phrases.len() > 1 || (warnings.is_empty() && !phrases.is_empty())) {
            warnings = vec![format!("No job matches: {}.", phrases.join(", and "))];
        }
        let under = filter.under.iter().flat_map(|list| list.split(',')).map(str::trim);
        warnings
            .extend(under.filter(|name| !self.tree.knows(name)).map(|name| format!("The tree has no account {name}.")));
        warnings
    }
}

/// By what the nodes measured, with the rest under no node. Where that is not kept, in equal parts.
fn nodes_of(usage: &Usage<'_>, beside: &Beside<'_>, store: &Store) -> Result<Vec<(String, f64)>, StoreError> {
    let mut parts = store.joules_by_node(beside.key)?;
    let measured: f64 = parts.iter().map(|(_, joules)| joules).sum();
    let rest = usage.joules.map_or(0.0, |joules| joules.total()) - measured;
    if parts.is_empty() {
        parts.extend(hostlist::expand(beside.node_list).unwrap_or_default().into_iter().map(|node| (node, 1.0)));
    } else if rest > measured * 1e-9 {
        parts.push((String::new(), rest));
    }
    if parts.is_empty() {
        parts.push((String::new(), 1.0));
    }
    parts.sort_unstable_by(|one, other| one.0.cmp(&other.0));
    parts.dedup_by(|next, first| {
        first.1 += if next.0 == first.0 { next.1 } else { 0.0 };
        next.0 == first.0
    });
    let whole: f64 = parts.iter().map(|(_, weight)| weight).sum();
    parts.iter_mut().for_each(|(_, weight)| *weight /= whole);
    Ok(parts)
}
