//! Who is asking, and what Slurm's `PrivateData` lets them see.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Viewer {
    /// The caller's user name; their uid in digits where it has no name.
    pub user: String,
    /// Other users' jobs are hidden, except in the `coordinated` accounts.
    pub jobs_hidden: bool,
    /// The nodes' books are hidden, and with them the cluster's idle and system energy.
    pub nodes_hidden: bool,
    /// The accounts that the caller coordinates, sub-accounts included.
    pub coordinated: Vec<String>,
}

impl Viewer {
    /// Root, SlurmUser, an operator or an admin; and whoever can open the database file.
    pub fn unrestricted(user: String) -> Self {
        Self { user, ..Self::default() }
    }

    /// A run that was imported with no user and no account is the site's own, and is open to all.
    pub fn sees_job(&self, user: &str, account: &str) -> bool {
        !self.jobs_hidden
            || user == self.user
            || (user.is_empty() && account.is_empty())
            || self.coordinated.iter().any(|coordinated| coordinated == account)
    }
}
