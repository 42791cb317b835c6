//! Keeps the tables behind the SQL views, which say in columns what the detail says in blobs.

use rusqlite::{Row, params};

use super::{JobKey, Result, Store, StoreError};
use crate::domain::energy::{Rule, Source, Sourced};
use crate::domain::job::Job;
use crate::domain::settlement::Settlement;
use crate::stored::{self, database};

impl Store {
    /// `verb` is INSERT or REPLACE.
    pub(super) fn put_labels(&self, verb: &str, key: JobKey, job: &Job) -> Result<()> {
        let into = " INTO job_labels (key, job, name, state, seconds, tries, cr, ra, cf, src, rule, cpu_use, gpu_use,
            memory_use) VALUES (?, nullif(?, ''), nullif(?, ''), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let (energy, score) = (job.energy.as_ref(), job.score.as_ref());
        self.db.prepare_cached(&[verb, into].concat())?.execute(params![
            key.0,
            job.label,
            job.name,
            job.outcome.state(),
            job.seconds,
            job.tries,
            score.and_then(|score| score.cr),
            score.map(|score| score.ra.value),
            score.map(|score| score.cf.value),
            energy.map(|energy| source(energy.joules)),
            energy.map(|energy| rule(energy.rule)),
            job.utilisation.map(|used| used.cpu_use()),
            job.gpu_use(),
            job.utilisation.and_then(|used| Some(used.memory?.part())),
        ])?;
        Ok(())
    }

    /// A job that lacks any of its receipts gets no rows, since they would look whole.
    pub(super) fn put_parts(&self, key: JobKey, settlement: &Settlement) -> Result<()> {
        self.db.prepare_cached("DELETE FROM job_parts WHERE key = ?")?.execute([key.0])?;
        let receipts: Option<Vec<_>> = settlement.receipts().map(|key| self.receipt(key)).collect::<Result<_>>()?;
        let Some(receipts) = receipts else { return Ok(()) };
        let mut add = self.db.prepare_cached(
            "INSERT INTO job_parts (key, node, partial, start, end, seconds, meter, meter_j, job_j, boundary, src, rule)
                VALUES (?, ?, ?, ?, ?, ?, nullif(?, ''), ?, ?, ?, ?, ?)",
        )?;
        for part in settlement.by_node(&receipts) {
            let measured = part.measured.as_ref();
            let energy = measured.map(|measured| &measured.energy);
            add.execute(params![
                key.0,
                part.node,
                part.partial,
                measured.map(|measured| measured.start.0),
                measured.map(|measured| measured.end.0),
                measured.map(|measured| measured.seconds),
                measured.map(|measured| measured.meter),
                measured.map(|measured| measured.node_energy.joules()),
                energy.map(|energy| energy.joules.total()),
                energy.map(|energy| energy.boundary.as_str()),
                energy.map(|energy| source(energy.joules)),
                energy.map(|energy| rule(energy.rule)),
            ])?;
        }
        Ok(())
    }

    /// Fills both tables for the jobs that version 1 stored. `tell` hears how many of all are done.
    /// A damaged job must not keep the others out, so those are only counted.
    pub(super) fn fill_views(&self, mut tell: impl FnMut(u64, u64) -> Result<()>) -> Result<u64> {
        let all =
            self.db.query_row("SELECT ifnull(max(key), 0) FROM jobs", [], |row| row.get(0).map(i64::unsigned_abs))?;
        let mut jobs = self.db.prepare(
            "SELECT key, job, body, metered_j, inferred_j, assigned_j
                FROM jobs LEFT JOIN job_details USING (key) LEFT JOIN settlements USING (key) ORDER BY key",
        )?;
        let (mut rows, mut unreadable) = (jobs.query([])?, 0);
        while let Some(row) = rows.next()? {
            let key = JobKey(row.get(0)?);
            tell(key.0.unsigned_abs() - 1, all)?;
            let job = row.get::<_, Option<Vec<u8>>>(1)?.map(|bytes| stored::job::unpack(&bytes));
            match &job {
                Some(Ok(job)) => self.put_labels("INSERT", key, job)?,
                _ => self.put_labels_without_detail(key, row)?,
            }
            let parts = row
                .get::<_, Option<String>>(2)?
                .map_or(Ok(()), |body| self.put_parts(key, &stored::from_json::<database::Settlement, _>(&body)?));
            match parts {
                Ok(()) => unreadable += u64::from(matches!(job, Some(Err(_)))),
                Err(StoreError::Json(_)) => unreadable += 1,
                Err(other) => return Err(other),
            }
        }
        Ok(unreadable)
    }

    /// A heterogeneous component's offset is gone with its detail, so it goes by its raw id.
    fn put_labels_without_detail(&self, key: JobKey, row: &Row<'_>) -> Result<()> {
        let sources: [Option<f64>; 3] = [row.get(3)?, row.get(4)?, row.get(5)?];
        let joules = match sources {
            [Some(metered), Some(inferred), Some(assigned)] => Some(Sourced { metered, inferred, assigned }),
            _ => None,
        };
        let sql = "INSERT INTO job_labels (key, job, cr, src)
            SELECT key, coalesce(parent || '_' || task, id), cr, ?2 FROM jobs WHERE key = ?1";
        self.db.prepare_cached(sql)?.execute(params![key.0, joules.map(source)])?;
        Ok(())
    }
}

fn source(joules: Sourced<f64>) -> &'static str {
    match joules.source() {
        Source::Metered => "metered",
        Source::Inferred => "inferred",
        Source::Assigned => "assigned",
    }
}

fn rule(rule: Rule) -> &'static str {
    match rule {
        Rule::Activity => "activity",
        Rule::Reserved => "reserved",
        Rule::Time => "time",
        Rule::Model => "model",
        Rule::Slurm => "slurm",
        Rule::Mixed => "mixed",
        Rule::Unknown => "unknown",
    }
}
