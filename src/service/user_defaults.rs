//! Reads the users' default accounts and QOS, and the tree of accounts, but only while some partition's access or
//! one of the site's rules depends on them.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::time::Duration;

use nix::unistd::User;

use super::settings::LiveSettings;
use super::surveyor::LatestSurvey;
use super::worker::Worker;
use crate::domain::advice::{AccountParents, Defaults, Partition};
use crate::slurm::libslurm::Dbd;

const INTERVAL: Duration = Duration::from_secs(300);
const WHILE_NOT_NEEDED: Duration = Duration::from_secs(3);

pub type DefaultsByUid = BTreeMap<u32, Defaults>;

pub struct DefaultsReader {
    pub dbd: Dbd,
    pub settings: &'static LiveSettings,
    pub survey: &'static LatestSurvey,
    pub to_snapshot: Sender<(DefaultsByUid, AccountParents)>,
}

impl Worker for DefaultsReader {
    const NAME: &'static str = "defaults";
    const DUTY: &'static str = "read the users' default accounts";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        let has_lists =
            self.survey.get().is_some_and(|survey| survey.layout.partitions.iter().any(Partition::has_access_lists));
        if !has_lists && self.settings.get().config.tags.rules.iter().all(|rule| rule.account.is_none()) {
            return Ok(WHILE_NOT_NEEDED);
        }
        let by_uid = |(name, defaults): (String, _)| Some((User::from_name(&name).ok()??.uid.as_raw(), defaults));
        let (defaults, accounts) = self.dbd.associations()?;
        drop(self.to_snapshot.send((defaults.into_iter().filter_map(by_uid).collect(), accounts)));
        Ok(INTERVAL)
    }
}
