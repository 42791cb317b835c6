//! The tree of accounts. From Slurm 23.02, a partition's lists cover the accounts below those that they name.

use std::collections::BTreeMap;
use std::iter::successors;

use super::Partition;

/// Each account with its parent, which is empty for the root.
#[derive(Debug, Default)]
pub(crate) struct AccountParents(pub BTreeMap<String, String>);

impl AccountParents {
    /// Lists every account that may enter, so that the submit hook needs no tree. One that is not known yet may be
    /// below a denied one, and so stays out.
    pub fn spell_out(&self, partition: &mut Partition) {
        let denied = std::mem::take(&mut partition.deny_accounts);
        let known = || self.0.keys();
        match &mut partition.allow_accounts {
            Some(allowed) => {
                let below: Vec<_> = known().filter(|name| self.is_within(&self.0[*name], allowed)).cloned().collect();
                allowed.extend(below);
            }
            None if denied.is_empty() => {}
            unlisted => *unlisted = Some(known().filter(|name| !self.is_within(name, &denied)).cloned().collect()),
        }
    }

    fn is_within(&self, account: &str, list: &[String]) -> bool {
        let lineage = successors(Some(account), |&name| self.0.get(name).map(String::as_str));
        // A damaged tree may hold a circle.
        lineage.take(self.0.len() + 1).any(|name| list.iter().any(|listed| listed.eq_ignore_ascii_case(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::advice::{Bar, Request};

    const TREE: [(&str, &str); 5] =
        [("root", ""), ("science", "root"), ("physics", "science"), ("astro", "physics"), ("arts", "root")];

    fn admitted(tree: &[(&str, &str)], allow: Option<&str>, deny: Option<&str>) -> Vec<&'static str> {
        let mut partition = Partition {
            up: true,
            allow_accounts: allow.map(|name| vec![name.into()]),
            deny_accounts: deny.into_iter().map(String::from).collect(),
            ..Partition::default()
        };
        AccountParents(tree.iter().map(|&(name, parent)| (name.into(), parent.into())).collect())
            .spell_out(&mut partition);
        let enters = |account: &&str| {
            partition.bar(&Request { account: (*account).into(), ..Request::default() }, None, 0, 1.0)
                != Some(Bar::Access)
        };
        ["science", "physics", "astro", "arts", "new"].into_iter().filter(enters).collect()
    }

    #[test]
    fn a_list_covers_all_accounts_below_those_that_it_names() {
        assert_eq!(admitted(&TREE, Some("Physics"), None), ["physics", "astro"]);
        assert_eq!(admitted(&TREE, None, Some("science")), ["arts"]);
        assert_eq!(admitted(&TREE, Some("science"), Some("astro")), ["science", "physics", "astro"]);
        assert_eq!(admitted(&TREE, None, None).len(), 5);
    }

    #[test]
    fn until_the_tree_is_read_only_an_account_that_is_allowed_by_name_enters() {
        assert_eq!(admitted(&[], Some("physics"), None), ["physics"]);
        assert!(admitted(&[], None, Some("science")).is_empty());
    }
}
