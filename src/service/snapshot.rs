//! Keeps the submit hook's snapshot fresh, with the history and with the partitions.

use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

use super::settings::LiveSettings;
use super::surveyor::LatestSurvey;
use super::user_defaults::DefaultsByUid;
use super::waits::Waits;
use super::worker::Worker;
use crate::advisor::Publisher;
use crate::domain::advice::AccountParents;
use crate::slurm::release::ACCOUNT_LISTS_COVER_CHILDREN;
use crate::store::Store;

const INTERVAL: Duration = Duration::from_millis(500);

pub struct SnapshotWriter {
    pub store: Store,
    pub publisher: Publisher,
    pub settings: &'static LiveSettings,
    pub survey: &'static LatestSurvey,
    pub waits: &'static Waits,
    pub defaults: Receiver<(DefaultsByUid, AccountParents)>,
    pub accounts: AccountParents,
}

impl Worker for SnapshotWriter {
    const NAME: &'static str = "snapshot";
    const DUTY: &'static str = "publish advice";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        if let Some((defaults, accounts)) = self.defaults.try_iter().last() {
            self.publisher.set_defaults(defaults);
            self.accounts = accounts;
        }
        let Some(survey) = self.survey.get() else { return Ok(INTERVAL) };
        let settings = self.settings.get();
        let mut partitions = survey.layout.partitions.clone();
        for partition in &mut partitions {
            partition.exclusive |= settings.slurm.has("SelectType", "linear");
            partition.typical_wait_seconds = self.waits.typical_seconds(&partition.name);
            if ACCOUNT_LISTS_COVER_CHILDREN {
                self.accounts.spell_out(partition);
            }
        }
        self.publisher.publish(&self.store, &settings.config, &partitions)?;
        // However often the bell rings.
        thread::sleep(INTERVAL);
        Ok(INTERVAL)
    }
}
