//! Keeps the references and evidence that scoring needs, and saves jobs with their scores.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use rusqlite::{OptionalExtension, params};

use super::failures::Endings;
use super::histories::StoredHistory;
use super::{Calibrations, JobKey, Result, Store, StoreError};
use crate::config::{Config, Models};
use crate::domain::advice::{Digest, Run};
use crate::domain::job::{Job, JobEnergy};
use crate::domain::metric::{History, MetricSettings, Reference};
use crate::domain::model::Estimated;
use crate::domain::record;
use crate::domain::scoring::{self, Incumbent, Updated};
use crate::stored::{self, database};

/// Few enough that the service never waits long for the database.
const RESCORED_AT_ONCE: usize = 2000;
/// How many histories one scoring keeps in memory, at about 2 kB each.
const MAX_MET: usize = 10_000;

type Revise<'a> = &'a mut dyn FnMut(&mut Job) -> Result<()>;

/// Scores many jobs, oldest first, inside one [`Store::write`]. Not all is stored until [`Scoring::finish`].
pub struct Scoring<'a> {
    store: &'a Store,
    site: &'a MetricSettings,
    /// The jobs that went beyond their RA, by history. They are judged last, when the whole curve is known.
    overshot: BTreeMap<u32, (History, Vec<JobKey>)>,
    /// Each history is read, and marked as changed, only once.
    met: HashMap<History, Met>,
    endings: Endings,
}

struct Met {
    id: u32,
    app: Fixed,
    partitions: BTreeMap<String, Fixed>,
}

/// A reference as it is stored, with the job that it was taken from.
struct Fixed(Option<Reference>, Option<i64>);

impl Store {
    /// Fills in `job.score` and saves the job, as [`Store::save_job`] does. Scoring a job again is harmless.
    pub fn score_job(&self, job: &mut Job, site: &MetricSettings) -> Result<JobKey> {
        self.write(|| {
            let mut scoring = self.scoring(site);
            let key = scoring.save(job)?;
            let may_be_overkill = !scoring.overshot.is_empty();
            scoring.finish()?;
            if may_be_overkill {
                job.score = self.job(key)?.and_then(|saved| saved.score);
            }
            Ok(key)
        })
    }

    pub fn scoring<'a>(&'a self, site: &'a MetricSettings) -> Scoring<'a> {
        Scoring { store: self, site, overshot: BTreeMap::new(), met: HashMap::default(), endings: Endings::default() }
    }

    /// Scores the stored jobs of `app`, or all, under today's settings. Counts them, and those whose score changed.
    pub fn rescore(&self, app: Option<&str>, site: &MetricSettings) -> Result<(usize, usize)> {
        self.rescore_after(app, site, &mut |_| Ok(()))
    }

    /// [`Store::rescore`], with each estimate made anew first. Also counts the jobs whose energy changed.
    pub(crate) fn estimate_and_rescore(&self, app: Option<&str>, config: &Config) -> Result<(usize, usize, usize)> {
        let (mut calibrations, mut models, mut revised) = (Calibrations::default(), Models::new(config), 0);
        let (jobs, changed) = self.rescore_after(app, &config.metric, &mut |job| {
            let Some(before) = job.energy.clone() else { return Ok(()) };
            // The first release did not keep a job's node, so the site may have set that node's watts.
            if before.estimated.is_none() && !config.models_differ_by_node() {
                job.energy = Some(JobEnergy { estimated: Estimated::recovered(job), ..before.clone() });
            }
            calibrations.estimate(job, &mut models, self)?;
            if before.estimated.is_none() && job.energy.as_ref().and_then(JobEnergy::fitted).is_none() {
                job.energy = Some(before);
            } else {
                revised += usize::from(job.energy.as_ref().is_some_and(|now| now.joules != before.joules));
            }
            Ok(())
        })?;
        Ok((jobs, changed, revised))
    }

    fn rescore_after(&self, app: Option<&str>, site: &MetricSettings, revise: Revise<'_>) -> Result<(usize, usize)> {
        let mut keys = Vec::new();
        self.each_job(|key, job| {
            if app.is_none_or(|app| scoring::belongs_to(&job, app, site)) {
                keys.push(key);
            }
            Ok::<_, StoreError>(())
        })?;
        let mut changed = 0;
        for batch in keys.chunks(RESCORED_AT_ONCE) {
            changed += self.write(|| self.rescore_batch(batch, site, revise))?;
        }
        Ok((keys.len(), changed))
    }

    fn rescore_batch(&self, keys: &[JobKey], site: &MetricSettings, revise: Revise<'_>) -> Result<usize> {
        let (mut scoring, mut before) = (self.scoring(site), Vec::new());
        for &key in keys {
            if let Some(mut job) = self.job(key)? {
                before.push((key, record::line(&job)));
                revise(&mut job)?;
                scoring.put(Some(key), &mut job)?;
            }
        }
        scoring.finish()?;
        let mut changed = 0;
        for (key, line) in before {
            if self.job(key)?.is_some_and(|job| record::line(&job) != line) {
                changed += 1;
                self.queue_record(key)?;
            }
        }
        Ok(changed)
    }

    /// Makes a stored job the reference of `history`, for the jobs that are scored from now on.
    pub fn name_reference(&self, history: &History, key: JobKey, job: &Job) -> Result<()> {
        let reference = Reference { named: true, ..Reference::of(job) };
        self.write(|| self.fix_app_reference(self.touch_history(history)?, Some(&reference), key))
    }

    fn fix_app_reference(&self, history: u32, reference: Option<&Reference>, key: JobKey) -> Result<()> {
        let sql = "UPDATE histories SET reference = ?2, reference_key = ?3 WHERE id = ?1";
        self.db.prepare_cached(sql)?.execute(params![history, encode(reference)?, key.0])?;
        Ok(())
    }

    fn fixed(&self, sql: &str, values: impl rusqlite::Params) -> Result<Fixed> {
        let row = self.db.prepare_cached(sql)?.query_row(values, |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
        let (reference, key) = row.unwrap_or_default();
        Ok(Fixed(decode(reference)?, key))
    }
}

impl Fixed {
    fn follow(&mut self, updated: &Updated, key: JobKey) {
        if updated.has_changed {
            *self = Self(updated.reference.clone(), Some(key.0));
        }
    }

    fn for_job(&self, key: Option<JobKey>) -> Incumbent {
        Incumbent { reference: self.0.clone(), is_own: key.is_some_and(|key| self.1 == Some(key.0)) }
    }
}

impl Scoring<'_> {
    /// Scores `job` and stores it, over the one with the same `id` and `start`.
    pub fn save(&mut self, job: &mut Job) -> Result<JobKey> {
        self.put(self.store.stored_as(job)?.map(|stored| stored.key), job)
    }

    /// Scores and stores a job that is known not to be in the database.
    pub fn add(&mut self, job: &mut Job) -> Result<JobKey> {
        self.put(None, job)
    }

    /// Stores how the saved jobs ended, and marks overkill among them.
    pub fn finish(mut self) -> Result<()> {
        self.endings.write(self.store)?;
        for (id, (history, keys)) in self.overshot {
            let limit = scoring::runs_to_judge(keys.len());
            let digest = Digest::of(&self.store.newest_evidence(&StoredHistory { id, history }, self.site, limit)?);
            for key in keys {
                let Some(mut job) = self.store.job(key)? else { continue };
                if scoring::mark_overkill(&mut job, &digest) {
                    self.store.replace_job(key, &job)?;
                }
            }
        }
        Ok(())
    }

    /// The history's number, with its reference and that of the partition.
    fn references(&mut self, history: &History, partition: &str) -> Result<(u32, [&Fixed; 2])> {
        if self.met.len() == MAX_MET {
            self.met.clear();
        }
        let met = match self.met.entry(history.clone()) {
            Entry::Occupied(met) => met.into_mut(),
            Entry::Vacant(place) => {
                let id = self.store.touch_history(history)?;
                let app = self.store.fixed("SELECT reference, reference_key FROM histories WHERE id = ?1", [id])?;
                place.insert(Met { id, app, partitions: BTreeMap::new() })
            }
        };
        if !met.partitions.contains_key(partition) {
            let sql = "SELECT reference, reference_key FROM places WHERE history = ?1 AND partition = ?2";
            met.partitions.insert(partition.into(), self.store.fixed(sql, params![met.id, partition])?);
        }
        Ok((met.id, [&met.app, &met.partitions[partition]]))
    }

    fn put(&mut self, earlier: Option<JobKey>, job: &mut Job) -> Result<JobKey> {
        let store = self.store;
        if let Some(key) = earlier {
            // Its own earlier ending may be among them.
            self.endings.write(store)?;
            store.forget_evidence(key)?;
        }
        let Some(history) = scoring::score_alone(job, self.site) else {
            return store.put_job(earlier, job);
        };
        let (id, fixed) = self.references(&history, &job.partition)?;
        let standing = fixed.map(|fixed| fixed.for_job(earlier));
        let [app, first] = scoring::compare(job, &history, standing, self.site);

        let key = store.put_job(earlier, job)?;
        self.endings.note(key, job, &history.app, store)?;
        if job.tuned.is_some() && job.outcome.is_unfinished() {
            store.touch_app(&history)?;
        }
        if (app.has_changed || first.has_changed)
            && let Some(met) = self.met.get_mut(&history)
        {
            met.app.follow(&app, key);
            met.partitions.get_mut(&job.partition).into_iter().for_each(|fixed| fixed.follow(&first, key));
        }
        if app.has_changed {
            store.fix_app_reference(id, app.reference.as_ref(), key)?;
        }
        if first.has_changed {
            let mut fix = store.db.prepare_cached("REPLACE INTO places VALUES (?, ?, ?, ?)")?;
            fix.execute(params![id, job.partition, encode(first.reference.as_ref())?, key.0])?;
        }
        if let Some(run) = Run::of(job) {
            match job.tuned {
                None => {
                    // A place that has a reference is there already.
                    if first.reference.is_none() {
                        let sql = "INSERT OR IGNORE INTO places (history, partition) VALUES (?, ?)";
                        store.db.prepare_cached(sql)?.execute(params![id, job.partition])?;
                    }
                    store.add_evidence("evidence", key, id, &job.partition, &run)?;
                }
                Some(tuned) if tuned.in_force.is_some() => {
                    store.add_evidence("tuned_evidence", key, id, &job.partition, &run)?;
                }
                Some(_) => {}
            }
            if run.overshot() {
                self.overshot.entry(id).or_insert_with(|| (history, Vec::new())).1.push(key);
            }
        }
        Ok(key)
    }
}

fn encode(reference: Option<&Reference>) -> Result<Option<String>> {
    Ok(reference.map(stored::to_json::<database::Reference, _>).transpose()?)
}

pub(super) fn decode(json: Option<String>) -> Result<Option<Reference>> {
    Ok(json.as_deref().map(stored::from_json::<database::Reference, _>).transpose()?)
}
