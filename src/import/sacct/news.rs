//! What a dump's jobs add to those that the database already has.

use super::fuller;
use crate::config::{Config, Models};
use crate::domain::accounting::{self, Attempt};
use crate::domain::job::{Job, Origin};
use crate::domain::tags::{Channels, JobNames, Tags, site_tags};
use crate::domain::time::Interval;
use crate::store::{Store, Stored};

pub struct News {
    pub job: Job,
    pub is_update: bool,
    /// The dump gives a stored job only its names.
    pub keeps_figure: bool,
}

/// What a job's attempts add to its `stored` parts. What the service measured always stands.
pub fn news(
    whole: Job,
    attempts: &[Attempt],
    stored: &[Stored],
    store: &Store,
    models: &mut Models<'_>,
) -> anyhow::Result<Vec<News>> {
    let added = |job| News { job, is_update: false, keeps_figure: false };
    let covers = |stored: &Stored| whole.start <= Some(stored.start) && whole.end >= Some(stored.end);
    Ok(match stored {
        [] => vec![added(whole)],
        parts if parts.iter().any(|stored| stored.origin == Origin::Service) => Vec::new(),
        [stored] if stored.is_shifted(&whole) || covers(stored) => {
            let has_more_attempts = !stored.is_shifted(&whole);
            let old = store.job(stored.key)?;
            let keeps_figure = old.as_ref().is_some_and(|old| !has_more_attempts && !fuller::is_stronger(&whole, old));
            let job = match old {
                Some(mut old) => {
                    if !has_more_attempts && fuller::add_holdings(&mut old, &whole) {
                        store.replace_job(stored.key, &old)?;
                    }
                    fuller::of(old, whole, has_more_attempts)
                }
                None => has_more_attempts.then_some(whole),
            };
            job.map(|job| News { job: tagged(job, models.config), is_update: true, keeps_figure }).into_iter().collect()
        }
        // Dumps that begin or end within a requeued job: the attempts outside the stored ones count on their own.
        parts => {
            let is_stored = |attempt: &Attempt| {
                parts.iter().any(|stored| stored.overlaps(Interval::new(attempt.start, attempt.end)))
            };
            attempts.split(is_stored).filter_map(|outside| job(outside, models)).map(added).collect()
        }
    })
}

pub fn job(attempts: &[Attempt], models: &mut Models<'_>) -> Option<Job> {
    let mut job = accounting::fold(attempts, |attempt| models.of(attempt))?;
    job.origin = Origin::Sacct;
    Some(tagged(job, models.config))
}

fn tagged(mut job: Job, config: &Config) -> Job {
    let names = JobNames { account: &job.account, partition: &job.partition, job_name: &job.name };
    let channels = Channels { comment: Some(job.comment.clone()), ..Channels::default() };
    job.tags = Tags::resolve(&channels, &site_tags(&config.tags.rules, names));
    job
}
