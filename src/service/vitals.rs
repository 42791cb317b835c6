//! What `status` and /metrics say of the service itself.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::bookkeeper::LatestNotices;
use super::controllers::Controllers;
use super::daemons::Daemon;
use super::problems::{Incidents, Problems};
use super::settings::LiveSettings;
use super::surveyor::LatestSurvey;
use crate::query::status::ServiceHealth;
use crate::slurm::release::Release;

#[derive(Default)]
pub struct MessageCounts {
    pub taken: AtomicU64,
    pub passed_over: Incidents,
}

#[derive(Default)]
pub struct RecordCounts {
    pub written: AtomicU64,
    /// slurmdbd refused the last one for want of rights.
    pub denied: AtomicBool,
}

pub struct Vitals {
    pub started: Instant,
    pub settings: &'static LiveSettings,
    pub problems: &'static Problems,
    pub slurmdbd: &'static Daemon,
    pub slurmctld: &'static Daemon,
    pub survey: &'static LatestSurvey,
    pub budget_notices: &'static LatestNotices,
    pub controllers: &'static Controllers,
    pub messages: &'static MessageCounts,
    pub records: &'static RecordCounts,
    pub refusals: &'static Incidents,
}

impl Vitals {
    /// A thread that hangs on a daemon cannot say so itself. Gives whether slurmdbd and slurmctld answer.
    pub fn check_daemons(&self) -> [bool; 2] {
        [("reach slurmdbd", self.slurmdbd), ("reach slurmctld", self.slurmctld)].map(|(duty, daemon)| {
            let trouble = daemon.trouble();
            let answers = trouble.is_none();
            self.problems.report(duty, trouble);
            answers
        })
    }

    pub fn health(&self) -> ServiceHealth {
        let [slurmdbd_reachable, slurmctld_reachable] = self.check_daemons();
        ServiceHealth {
            version: env!("CARGO_PKG_VERSION").into(),
            slurm_release: Release::BUILT_FOR.to_string(),
            uptime_seconds: self.started.elapsed().as_secs_f64(),
            slurmdbd_reachable,
            slurmctld_reachable: Some(slurmctld_reachable),
            controllers_advised: Some(self.controllers.advised()),
            may_write_records: !self.records.denied.load(Relaxed),
            problems: [self.settings.get().problems.clone(), self.problems.list()].concat(),
            messages_taken: self.messages.taken.load(Relaxed),
            messages_passed_over: self.messages.passed_over.count(),
            records_written: self.records.written.load(Relaxed),
            requests_refused: self.refusals.count(),
        }
    }
}
