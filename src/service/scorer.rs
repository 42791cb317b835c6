//! Scores the jobs in the queue, as soon as their rows and receipts allow.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;
use std::{slice, thread};

use super::daemons::{Daemon, Listening};
use super::database::Database;
use super::problems::StuckJobs;
use super::schedule::{insist_at, now, rest_until_due, retry_at};
use super::settings::LiveSettings;
use super::surveyor::LatestSurvey;
use super::threads::contained;
use super::waits::Waits;
use super::whole_nodes::{awaits_survey, describe_nodes};
use super::worker::{Bell, Worker};
use crate::config::Models;
use crate::domain::accounting::Attempt;
use crate::domain::job::{Job, Origin};
use crate::domain::settlement::{Decision, Row, Settlement, Terms, settle};
use crate::domain::time::Timestamp;
use crate::slurm::libslurm::{Dbd, rows_of, user_name};
use crate::store::{Calibrations, Queue, Store, StoreError, Task};

const BATCH: usize = 200;
/// Between small batches, so that a stream of receipts makes few questions to slurmdbd.
const GATHER: Duration = Duration::from_millis(50);

pub struct Scorer {
    pub store: Store,
    pub dbd: Dbd,
    pub stuck: StuckJobs,
    /// Some job sleeps until slurmctld has first answered.
    pub awaits_first_survey: bool,
    pub calibrations: Calibrations,
    pub settings: &'static LiveSettings,
    pub database: &'static Database,
    pub slurmdbd: &'static Daemon,
    pub listening: &'static Listening,
    pub survey: &'static LatestSurvey,
    pub waits: &'static Waits,
    pub to_record: &'static Bell,
    pub to_publish: &'static Bell,
}

/// A task with what has come of it. A job that fails is kept in the queue, and holds up no other.
struct Case {
    task: Task,
    decision: Decision,
    failure: Option<anyhow::Error>,
}

impl Case {
    fn postponed(task: Task, failure: Option<anyhow::Error>) -> Self {
        Self { task, decision: Decision { deadline: Some(insist_at(&task, now())), ..Decision::default() }, failure }
    }
}

impl Worker for Scorer {
    const NAME: &'static str = "scorer";
    const DUTY: &'static str = "score jobs";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        if self.awaits_first_survey && self.survey.get().is_some() {
            self.database.write(|store| store.hasten(Queue::Score, now()))?;
            self.awaits_first_survey = false;
        }
        self.stuck.report();
        let tasks = self.store.due_tasks(Queue::Score, now(), BATCH)?;
        if tasks.is_empty() {
            return Ok(rest_until_due(&self.store, Queue::Score)?);
        }
        let mut cases = self.decide(&tasks, false)?;
        let (again, wanting): (Vec<Task>, Vec<_>) =
            cases.iter_mut().filter(|case| case.decision.wants_steps).map(|case| (case.task, case)).unzip();
        if !again.is_empty() {
            wanting.into_iter().zip(self.decide(&again, true)?).for_each(|(old, new)| *old = new);
        }

        if self.try_to_save(&cases)?.is_some() {
            for case in &mut cases {
                if let Some(failure) = self.try_to_save(slice::from_ref(case))? {
                    *case = Case::postponed(case.task, Some(failure));
                    self.save(slice::from_ref(case))?;
                }
            }
        }
        for Case { task, failure, .. } in cases {
            self.stuck.note(task.subject, failure.map(|cause| format!("job {}: {cause:#}", task.subject)));
        }
        if tasks.len() < BATCH {
            thread::sleep(GATHER);
        }
        Ok(Duration::ZERO)
    }
}

impl Scorer {
    /// A case for each task, in order.
    fn decide(&mut self, tasks: &[Task], with_steps: bool) -> anyhow::Result<Vec<Case>> {
        let ids: Vec<_> = tasks.iter().map(|task| task.subject as u32).collect();
        let horizons = ids.iter().map(|&id| self.store.horizon(id)).collect::<Result<Vec<_>, _>>()?;
        let mut rows = self.fetch(&ids, &horizons, with_steps)?;
        let survey = self.survey.get();
        if let Some(survey) = &survey {
            describe_nodes(&mut rows, survey);
        }
        let settings = self.settings.get();
        rows.iter_mut().for_each(|row| row.is_requeued_on_success = settings.requeues_on_success);
        let models = RefCell::new(Models::new(&settings.config));
        rows.iter_mut().for_each(|row| models.borrow_mut().describe(&mut row.attempt));
        let model_for = |attempt: &Attempt| models.borrow_mut().of(attempt);
        self.calibrations.forget_if_old(&self.store)?;
        let terms = Terms {
            now: now(),
            listening_since: self.listening.since(),
            began: self.database.began,
            partial_after_seconds: settings.config.service.partial_after_seconds.into(),
            estimate_after_seconds: settings.config.service.estimate_after_seconds.into(),
            figure: settings.figure,
            rules: &settings.config.tags.rules,
            model_for: &model_for,
        };
        let decide = |((&task, id), horizon): ((&Task, u32), _)| {
            let rows = rows_of(&rows, id);
            match contained(|| self.decide_one(id, horizon, rows, &terms, &models)) {
                Ok(decision) if awaits_survey(&decision, rows, survey.as_deref(), task.since) => {
                    if survey.is_none() && !std::mem::replace(&mut self.awaits_first_survey, true) {
                        log::info!("job {id} and others like it wait for slurmctld to say if they had whole nodes");
                    }
                    Case::postponed(task, None)
                }
                Ok(decision) => Case { task, decision, failure: None },
                Err(failure) => Case::postponed(task, Some(failure)),
            }
        };
        Ok(tasks.iter().zip(ids).zip(horizons).map(decide).collect())
    }

    /// The rows of each id from its horizon, sorted by id. One question serves all that have none.
    fn fetch(&mut self, ids: &[u32], horizons: &[Option<Timestamp>], with_steps: bool) -> anyhow::Result<Vec<Row>> {
        let mut by_horizon = BTreeMap::<_, Vec<_>>::new();
        for (&id, &horizon) in ids.iter().zip(horizons) {
            by_horizon.entry(horizon).or_default().push(id);
        }
        let mut rows = Vec::new();
        for (horizon, ids) in by_horizon {
            let found = self.slurmdbd.heard(self.dbd.rows_since(&ids, horizon.unwrap_or_default(), with_steps))?;
            rows.extend(found.into_iter().filter(|row| row.attempt.submit >= horizon));
        }
        rows.sort_by_key(|row| row.attempt.id);
        Ok(rows)
    }

    fn decide_one(
        &mut self,
        id: u32,
        horizon: Option<Timestamp>,
        rows: &[Row],
        terms: &Terms<'_>,
        models: &RefCell<Models<'_>>,
    ) -> anyhow::Result<Decision> {
        let Some(newest) = rows.last() else {
            return Ok(Decision { awaits_slurm: true, ..Decision::default() });
        };
        let count = if horizon.is_some() { 0 } else { self.store.receipt_count(id)? };
        Ok(match terms.awaits_nodes(newest, count) {
            Some(deadline) => Decision { deadline: Some(deadline), ..Decision::default() },
            None => {
                let receipts = self.store.receipts_since(id, horizon)?;
                let mut decision = with_user_names(settle(rows, &receipts, terms), rows);
                for (job, _) in decision.jobs.iter_mut().filter(|(job, _)| job.tags.incomplete) {
                    job.tags.incomplete = self.expects_receipts()?;
                }
                for (job, _) in &mut decision.jobs {
                    self.calibrations.estimate(job, &mut models.borrow_mut(), &self.store)?;
                }
                decision
            }
        })
    }

    /// A site that runs the service with no plugin of ours has no tags that could be lost.
    fn expects_receipts(&self) -> Result<bool, StoreError> {
        let slurm = &self.settings.get().slurm;
        let is_loaded = ["AcctGatherEnergyType", "JobSubmitPlugins"].iter().any(|key| slurm.has(key, "ratio"));
        Ok(is_loaded || self.store.has_any_receipt()?)
    }

    /// Gives a failure that is some job's own. One of the database's, such as a full disk, is an error.
    fn try_to_save(&self, cases: &[Case]) -> anyhow::Result<Option<anyhow::Error>> {
        match contained(|| Ok(self.save(cases)?)) {
            Err(error) if matches!(error.downcast_ref(), Some(StoreError::Sqlite(_))) => Err(error),
            outcome => Ok(outcome.err()),
        }
    }

    /// All or nothing.
    fn save(&self, cases: &[Case]) -> Result<(), StoreError> {
        let (settings, listening_since) = (self.settings.get(), self.listening.since());
        let saved = self.database.write(|store| {
            let (mut scoring, mut saved) = (store.scoring(&settings.config.metric), Vec::new());
            for Case { task, decision, .. } in cases {
                for (job, settlement) in &decision.jobs {
                    if is_news(store, job, settlement)? {
                        let key = scoring.save(&mut job.clone())?;
                        store.save_settlement(key, settlement)?;
                        store.queue_record(key)?;
                        saved.push(job);
                    }
                }
                decision.horizon.map_or(Ok(()), |horizon| store.set_horizon(task, horizon))?;
                let retry = retry_at(task, listening_since, now()).filter(|_| decision.awaits_slurm);
                store.conclude(task, [retry, decision.deadline].into_iter().flatten().min(), now())?;
            }
            scoring.finish()?;
            Ok(saved)
        })?;
        saved.iter().for_each(|job| self.waits.note(job));
        if !saved.is_empty() {
            self.to_record.ring();
            self.to_publish.ring();
        }
        Ok(())
    }
}

/// Where only a receipt knew the owner, it gave a uid.
fn with_user_names(mut decision: Decision, rows: &[Row]) -> Decision {
    for (job, _) in &mut decision.jobs {
        if let Ok(uid) = job.user.parse()
            && rows.iter().all(|row| row.attempt.user != job.user)
        {
            job.user = user_name(uid);
        }
    }
    decision
}

/// A stored job stands unless there is more to it now. Retention and imports leave jobs without receipts.
fn is_news(store: &Store, job: &Job, settlement: &Settlement) -> Result<bool, StoreError> {
    Ok(match store.stored_as(job)? {
        Some(stored) if Some(stored.end) == job.end => match store.settlement(stored.key)? {
            Some(old) => old != *settlement && store.has_receipts(&old)?,
            None => {
                settlement.receipts().next().is_some()
                    && (stored.origin != Origin::Service || store.job(stored.key)?.is_some())
            }
        },
        _ => true,
    })
}
