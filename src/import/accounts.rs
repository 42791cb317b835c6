//! The tree of accounts, from `sacctmgr -P show assoc format=Account,ParentName`.

use std::collections::BTreeMap;

use crate::domain::departments::{self, MAX_DEPTH};
use crate::table::{self, Column, Input, InputError, MAX_TITLE_LINES, Table};

const MAX_ACCOUNTS: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 255;
/// sacctmgr's own heading is `Par Name` in older releases.
const COLUMNS: [Column; 2] = [Column::required("Account"), Column::required("ParentName").or(&["Par Name", "Parent"])];

pub fn is_tree(input: &Input) -> bool {
    let is_parent = |key: &str| ["parentname", "parname", "parent"].contains(&key);
    input.head_lines().into_iter().take(MAX_TITLE_LINES as usize).any(|line| {
        let (known, _, keys) = table::as_header(line, |key| key == "account" || is_parent(key));
        let is_of_jobs = keys.iter().any(|key| ["jobid", "jobidraw", "energyj"].contains(&key.as_str()));
        known == 2 && !is_of_jobs
    })
}

/// Says what is wrong with other output of `sacctmgr show assoc`.
pub(super) fn misprint(input: &Input) -> Option<&'static str> {
    let header = input.head().lines().next()?;
    let has = |name: &str| header.split(['|', ' ']).any(|word| word == name);
    (has("Account") && (has("ParentName") || has("Par") || has("GrpTRES")) && !has("JobID"))
        .then_some("for the tree of accounts, give the output of `sacctmgr -P show assoc format=Account,ParentName`")
}

/// Each account's parent. The rows of users, and that of root, have none.
pub fn read(input: Input) -> Result<BTreeMap<String, String>, InputError> {
    let (mut table, mut parents) = (Table::new(input, &COLUMNS)?, BTreeMap::new());
    while let Some(row) = table.next_row()? {
        // Slurm keeps accounts in lower case.
        let [account, parent] = ["Account", "ParentName"].map(|column| row.text(column).to_lowercase());
        if parent.is_empty() || account == "root" {
            continue;
        } else if account.is_empty() {
            return Err(row.bad("Account", ""));
        } else if account.len().max(parent.len()) > MAX_NAME_BYTES {
            return Err(row.error(format!("a name is longer than {MAX_NAME_BYTES} bytes")));
        } else if parents.insert(account, parent.clone()).is_some_and(|other| other != parent) {
            return Err(row.bad("Account", "has two parents: list one cluster, with cluster=NAME"));
        } else if parents.len() > MAX_ACCOUNTS {
            return Err(row.error(format!("a tree holds at most {MAX_ACCOUNTS} accounts")));
        }
    }
    if let Some(account) = departments::rootless(&parents) {
        let problem = format!("is its own ancestor, or has more than {MAX_DEPTH} of them");
        return Err(table.input().error(table::complaint("Account", account, problem)));
    }
    if parents.is_empty() { Err(table.input().error("no account in it has a parent")) } else { Ok(parents) }
}
