//! Chooses jobs by their names.

use serde::{Deserialize, Serialize};

use super::{Result, StoreError};
use crate::domain::departments::AccountTree;
use crate::domain::time::Timestamp;

pub(super) const MAX_NAMES: usize = 1000;

/// Only jobs that match all that is given. Each field is one name, or several with commas between them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workflow: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Accounts, with all that were below them when a job started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under: Option<String>,
}

impl Filter {
    /// Each column that it names, with the value wanted.
    pub fn given(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Self { user, account, partition, app, workflow, project, under: _ } = self;
        let columns = ["user", "account", "partition", "app", "workflow", "project"];
        let all = columns.into_iter().zip([user, account, partition, app, workflow, project]);
        all.filter_map(|(column, value)| Some((column, value.as_deref()?)))
    }

    /// Such as `account astro,hep`, for each part of it.
    pub(crate) fn phrases(&self) -> Vec<String> {
        let under = self.under.as_deref().map(|names| ("accounts under", names));
        self.given().chain(under).map(|(column, names)| format!("{column} {names}")).collect()
    }

    /// The part of the filter that SQL does not apply.
    pub(crate) fn admits_account(&self, tree: &AccountTree, account: &str, start: Option<Timestamp>) -> bool {
        let lineage = tree.lineage(account, start.unwrap_or(AccountTree::LATEST));
        self.under.as_deref().is_none_or(|list| names(list).any(|name| lineage.clone().any(|above| above == name)))
    }

    /// For a job that is not in the database. `name_in` gives its name in a column.
    pub(crate) fn admits<'a>(&self, name_in: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.given().all(|(column, list)| names(list).any(|name| name_in(column) == Some(name)))
    }

    /// SQL conditions, and the values for their placeholders.
    pub(super) fn conditions(&self) -> Result<(Vec<String>, Vec<&str>)> {
        let (mut conditions, mut values) = (Vec::new(), Vec::new());
        if self.under.as_deref().is_some_and(|list| names(list).nth(MAX_NAMES + 1).is_some()) {
            return Err(StoreError::LongList("under"));
        }
        for (column, list) in self.given() {
            let names: Vec<_> = names(list).take(MAX_NAMES + 2).collect();
            if names.len() > MAX_NAMES + 1 {
                return Err(StoreError::LongList(column));
            }
            conditions.push(format!("{column} IN ({})", vec!["?"; names.len()].join(", ")));
            values.extend(names);
        }
        Ok((conditions, values))
    }
}

/// The whole text is one of them, since a job's name, and so its app, may hold a comma.
pub(super) fn names(list: &str) -> impl Iterator<Item = &str> {
    let parts = list.split(',').map(str::trim).filter(move |&name| !name.is_empty() && name != list);
    [list].into_iter().chain(parts)
}
