//! The prolog and the epilog, each a short-lived process of its own.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::courier::{Courier, News};
use super::folder::json_files;
use super::{Folder, Node, NodeError, doorbell};
use crate::domain::ledger::{Attempt, Ledger};
use crate::sensor::gpus::Shards;
use crate::stored::Form;
use crate::stored::ledger::Attempt as AttemptForm;
use crate::{clock, files, sensor};

const MAX_EVENT_BYTES: u64 = 1 << 20;
/// The job stays COMPLETING meanwhile.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(1);

/// Stored only while the ledger cannot be had. The variant names the version.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Event<A> {
    PrologV1(u32, A),
    EpilogV1(u32, A),
}

impl Node {
    /// `variable` looks a name up in the prolog's environment.
    pub fn prolog(
        &mut self,
        job: u32,
        mut attempt: Attempt,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(), NodeError> {
        attempt.gpus = sensor::gpus::claims(variable, &self.site.node, &self.folder.sensors());
        let asked = |_: &str| attempt.shards.map(|count| count.to_string());
        let shards = Shards::of_step(asked, &self.site.node, &self.folder.sensors());
        let outcome = self.settle(None, |ledger| {
            ledger.prolog(job, attempt.clone());
            if let Some(shards) = &shards {
                ledger.step_has_shards(job, |cards| shards.narrow(cards));
            }
            ledger.awaits_a_setting(job)
        });
        match outcome {
            // Under PrologFlags=RunInJob, the extern step has begun without knowing the job's setting.
            Ok(true) => self.tune_for(job, true),
            Ok(false) => {}
            Err(error) => self.defer(&Event::PrologV1(job, AttemptForm::of(&attempt)), &error)?,
        }
        Ok(())
    }

    pub fn epilog(&mut self, job: u32, attempt: Attempt) -> Result<(), NodeError> {
        let had_setting = self.untune(job);
        let outcome = self.settle(None, |ledger| {
            // A tuning process that cannot have the ledger puts everything back, and cannot say so there.
            if !had_setting {
                ledger.lift_job(job);
            }
            ledger.epilog(job, attempt.clone());
        });
        outcome.or_else(|error| self.defer(&Event::EpilogV1(job, AttemptForm::of(&attempt)), &error))?;
        if doorbell::is_heard(&self.folder) {
            return Ok(());
        }
        // A slurmd that forks at its start, and has another energy plugin, has no thread of ours.
        self.deliver(1)
    }

    /// In place of an epilog that has come too early. No other will come, so the service has to end the share.
    pub(crate) fn job_goes_on(&mut self, job: u32) -> Result<(), NodeError> {
        self.settle(None, |ledger| ledger.goes_on(job))
    }

    /// One try with up to `files` of the outbox, for a process that cannot leave that to slurmd's courier.
    pub(super) fn deliver(&mut self, files: usize) -> Result<(), NodeError> {
        let mut news = News::default();
        let max_waiting = self.site.settings.spool.max_messages.get() as usize;
        Courier::new(self.folder.clone()).round(
            &self.site.client().with_patience(DELIVERY_PATIENCE),
            max_waiting,
            files,
            &mut news,
        );
        self.sample(None, |ledger| news.enter_into(ledger))
    }

    fn defer(&self, event: &Event<impl Serialize>, why: &NodeError) -> Result<(), NodeError> {
        log::error!("{why}; this job's start or end will be recorded later");
        let path = self.folder.deferred().join(format!("{:020}.json", clock::now().wall.0));
        let json = serde_json::to_vec(event).map_err(io::Error::from);
        json.and_then(|json| files::replace(&path, &json, 0o600)).map_err(NodeError::at(path))
    }
}

/// Gives the files to remove once the ledger is saved.
pub(super) fn apply_deferred(folder: &Folder, ledger: &mut Ledger) -> Vec<PathBuf> {
    let files = json_files(&folder.deferred());
    for file in &files {
        match files::read_limited(file, MAX_EVENT_BYTES)
            .and_then(|json| Ok(serde_json::from_slice::<Event<AttemptForm>>(&json)?))
        {
            Ok(Event::PrologV1(job, attempt)) => ledger.prolog(job, attempt.live()),
            Ok(Event::EpilogV1(job, attempt)) => ledger.late_epilog(job, attempt.live()),
            Err(cause) => log::error!("dropped {}: {cause}", file.display()),
        }
    }
    files
}
