//! What goes wrong, kept for `status` and logged without filling the log.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::threads::lock;
use crate::domain::text::printable;

const INCIDENT_LOG_INTERVAL: Duration = Duration::from_secs(10);
const MAX_CAUSE_CHARS: usize = 300;
/// A stuck job is tried every five minutes, so one that has not failed for this long has left its queue.
const STUCK_LIFE: Duration = Duration::from_secs(1800);

/// How each duty last went.
#[derive(Default)]
pub struct Problems(Mutex<BTreeMap<&'static str, String>>);

impl Problems {
    /// `duty` completes "cannot ...". Only a change is logged.
    pub fn report(&self, duty: &'static str, problem: Option<String>) {
        let mut problems = lock(&self.0);
        match problem.map(|problem| printable(&format!("cannot {duty}: {problem}"))) {
            Some(problem) if problems.get(duty) != Some(&problem) => {
                log::error!("{problem}");
                problems.insert(duty, problem);
            }
            None if problems.remove(duty).is_some() => log::info!("can {duty} again"),
            _ => {}
        }
    }

    pub fn list(&self) -> Vec<String> {
        lock(&self.0).values().cloned().collect()
    }
}

/// Counts something that others can cause at will, and logs it now and then.
#[derive(Default)]
pub struct Incidents(Mutex<(u64, Option<Instant>)>);

impl Incidents {
    pub fn note(&self, times: u64, what: &str, cause: &str) {
        let (count, logged) = &mut *lock(&self.0);
        *count += times;
        if logged.is_none_or(|at| at.elapsed() >= INCIDENT_LOG_INTERVAL) {
            *logged = Some(Instant::now());
            log::warn!("{what} ({count} in all): {}", brief(cause));
        }
    }

    pub fn count(&self) -> u64 {
        lock(&self.0).0
    }
}

/// The jobs of one queue that fail for a cause of their own, while the others go on.
pub struct StuckJobs {
    duty: &'static str,
    problems: &'static Problems,
    /// By the subject of their task.
    failures: BTreeMap<i64, (Instant, String)>,
}

impl StuckJobs {
    pub fn new(duty: &'static str, problems: &'static Problems) -> Self {
        Self { duty, problems, failures: BTreeMap::new() }
    }

    /// Takes how a try went. `failure` names the job and the cause.
    pub fn note(&mut self, subject: i64, failure: Option<String>) {
        let Some(failure) = failure.as_deref().map(brief) else { return drop(self.failures.remove(&subject)) };
        if !self.failures.contains_key(&subject) {
            log::error!("set aside, to be tried again: {failure}");
        }
        self.failures.insert(subject, (Instant::now(), failure));
    }

    pub fn report(&mut self) {
        self.failures.retain(|_, (failed, _)| failed.elapsed() < STUCK_LIFE);
        let problem = self.failures.values().next().map(|(_, first)| match self.failures.len() - 1 {
            0 => first.clone(),
            more => format!("{first}; and {more} more, which the log names"),
        });
        self.problems.report(self.duty, problem);
    }
}

fn brief(cause: &str) -> String {
    printable(&cause.chars().take(MAX_CAUSE_CHARS).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::threads::forever;

    #[test]
    fn stuck_jobs_are_one_problem_until_the_last_is_through() {
        let problems = forever(Problems::default());
        let mut stuck = StuckJobs::new("score every job", problems);
        let mut after = |subject, failure: Option<&str>| {
            stuck.note(subject, failure.map(String::from));
            stuck.report();
            problems.list()
        };
        assert_eq!(after(9, Some("job 9: a\nb")), ["cannot score every job: job 9: a\\nb"]);
        assert_eq!(after(7, Some("job 7: c")), ["cannot score every job: job 7: c; and 1 more, which the log names"]);
        assert_eq!(after(9, None), ["cannot score every job: job 7: c"]);
        assert!(after(7, None).is_empty());
    }
}
