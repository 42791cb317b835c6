//! Scores jobs against their references as they are saved.

use rusqlite::{OptionalExtension, params};

use super::{JobKey, Result, Store};
use crate::domain::job::Job;
use crate::domain::metric::{self, MetricSettings, Reference, References, Score};

/// Scores many jobs, oldest first, inside one [`Store::write`].
pub struct Scoring<'a> {
    store: &'a Store,
    site: &'a MetricSettings,
}

impl Store {
    /// Fills in `job.score` and saves the job, as [`Store::save_job`] does. Scoring a job again is harmless.
    pub fn score_job(&self, job: &mut Job, site: &MetricSettings) -> Result<JobKey> {
        self.write(|| {
            let mut scoring = self.scoring(site);
            let key = scoring.save(job)?;
            scoring.finish()?;
            Ok(key)
        })
    }

    pub fn scoring<'a>(&'a self, site: &'a MetricSettings) -> Scoring<'a> {
        Scoring { store: self, site }
    }
}

impl Scoring<'_> {
    pub fn save(&mut self, job: &mut Job) -> Result<JobKey> {
        let mut same = self.store.db.prepare_cached("SELECT key FROM jobs WHERE id = ?1 AND start = ?2")?;
        let key = same.query_row(params![job.id, job.start.map(|at| at.0)], |row| row.get(0)).optional()?;
        let _: Option<i64> = key;
        metric::assign_cryogenic(job, self.site);
        let references = References { app: Reference::of(job), partition: None };
        job.score = Some(Score::alone(job, self.site).against(job, references, self.site));
        self.store.save_job(job)
    }

    pub fn finish(self) -> Result<()> {
        Ok(())
    }
}
