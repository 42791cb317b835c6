//! Makes indexes afresh after a large import, by one sort, which costs less than putting each row in its place.

use super::{Result, Store, StoreError};

/// Jobs arrive in another order than theirs, and adding a job looks into none of them.
const SCATTERED: [&str; 2] = ["jobs_by_user", "evidence_by_place"];
/// SQLite sorts in as much memory again as its cache has, and beyond that in temporary files.
const SORTING_CACHE_KIB: i32 = 16 << 10;

impl Store {
    /// Runs `add`, which stores about so many `jobs`. The caller holds the transaction, so nobody sees an index missing.
    pub(crate) fn indexing_afterwards<E: From<StoreError>>(
        &self,
        jobs: usize,
        add: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        // The sort takes in the jobs that were there before, too.
        if jobs as i64 <= self.last_key()? {
            return add();
        }
        let definitions = SCATTERED.into_iter().map(|name| self.drop_index(name)).collect::<Result<Vec<_>>>()?;
        add()?;
        Ok(self.make_indexes(&definitions)?)
    }

    fn make_indexes(&self, definitions: &[String]) -> Result<()> {
        let cache_size: i32 = self.db.pragma_query_value(None, "cache_size", |row| row.get(0))?;
        self.db.pragma_update(None, "cache_size", -SORTING_CACHE_KIB)?;
        definitions.iter().try_for_each(|sql| self.db.execute_batch(sql))?;
        Ok(self.db.pragma_update(None, "cache_size", cache_size)?)
    }

    /// Gives the SQL that makes it again.
    fn drop_index(&self, name: &str) -> Result<String> {
        let definition = self.names("SELECT sql FROM sqlite_schema WHERE name = ?", [name])?.concat();
        self.db.execute_batch(&format!("DROP INDEX IF EXISTS {name}"))?;
        Ok(definition)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_indexes_are_back_whether_the_import_ends_well_or_not() {
        let store = Store::in_memory().unwrap();
        let schema = || store.names("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name", []).unwrap();
        let whole = schema();
        for outcome in [Ok(()), Err(anyhow::anyhow!("stop"))] {
            let add = || {
                assert_eq!(schema().len(), whole.len() - SCATTERED.len());
                outcome
            };
            let _ = store.write_many(|| store.indexing_afterwards(1, add));
            assert_eq!(schema(), whole);
        }
    }
}
