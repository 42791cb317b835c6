//! The cluster that a database belongs to. Job ids and node names mean something only within one.

use anyhow::ensure;
use rusqlite::OptionalExtension;

use super::{Result, Store};
use crate::domain::time::Timestamp;

/// The mark's name goes on with the cluster's.
const MARK: &str = "cluster:";

impl Store {
    /// Its name, and since when. None until a service that names its cluster has run on the database.
    pub(crate) fn cluster(&self) -> Result<Option<(String, Timestamp)>> {
        let sql = "SELECT substr(name, length(?1) + 1), at FROM marks WHERE name GLOB ?1 || '*'";
        Ok(self.db.query_row(sql, [MARK], |row| Ok((row.get(0)?, Timestamp(row.get(1)?)))).optional()?)
    }

    /// Fails, and changes nothing, if the database is another cluster's.
    pub(crate) fn claim_for(&self, cluster: &str, now: Timestamp) -> anyhow::Result<()> {
        self.write(|| {
            let Some((owner, _)) = self.cluster()? else { return Ok(self.set_mark(&format!("{MARK}{cluster}"), now)?) };
            ensure!(owner == cluster, "it holds the jobs of the cluster {owner:?}, and this is {cluster:?}");
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restore_takes_no_other_clusters_backup_and_keeps_the_name() {
        let folder = tempfile::tempdir().unwrap();
        let [live, foreign, nameless, aside] =
            ["live", "foreign", "nameless", "aside"].map(|it| folder.path().join(it));
        Store::open(&live).unwrap().claim_for("big", Timestamp(1)).unwrap();
        Store::open(&foreign).unwrap().claim_for("small", Timestamp(2)).unwrap();
        drop(Store::open(&nameless).unwrap());
        let refusal = format!("{:#}", Store::restore(&live, &foreign, &aside).unwrap_err());
        assert!(refusal.contains(r#"the cluster "small", and this is "big""#), "{refusal}");
        Store::restore(&live, &nameless, &aside).unwrap();
        assert_eq!(Store::open(&live).unwrap().cluster().unwrap(), Some(("big".into(), Timestamp(1))));
    }
}
