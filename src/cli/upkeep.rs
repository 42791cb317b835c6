//! `sratio backup`, `restore` and `prune`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use jiff::tz::TimeZone;
use nix::unistd::AccessFlags;
use serde_json::json;

use super::Global;
use super::output::spinner;
use super::when::When;
use crate::clock;
use crate::config::MIN_DETAIL_DAYS;
use crate::store::{self, Pruning, Store};

#[derive(Debug, Args)]
pub struct Backup {
    /// A file that does not exist yet
    file: PathBuf,
}

impl Backup {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        ensure!(
            global.db.as_ref().is_none_or(|db| db.exists()),
            "the --db file does not exist, so there is nothing to back up"
        );
        let path = global.database(&global.config()?, AccessFlags::R_OK)?;
        spinner("Copying", || Store::back_up_file(&path, &self.file))?;
        let file = self.file.to_string_lossy();
        global.report(&json!({ "backup": file }), |_| format!("Wrote {file}."))
    }
}

#[derive(Debug, Args)]
pub struct Restore {
    /// A file that `sratio backup` wrote
    file: PathBuf,
}

impl Restore {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let path = match &global.db {
            Some(path) => path.clone(),
            None => global.config()?.service.state_dir.join(store::FILE_NAME),
        };
        let mut aside = path.clone().into_os_string();
        aside.push(clock::now().wall.in_zone(&TimeZone::UTC).strftime(".replaced-%Y%m%dT%H%M%S%.3fZ").to_string());
        let aside = PathBuf::from(aside);
        let was_damaged = spinner("Restoring", || Store::restore(&path, &self.file, &aside))?;
        let kept = aside.exists().then(|| aside.to_string_lossy());
        global.report(
            &json!({ "restored": path.to_string_lossy(), "replaced": kept, "was_damaged": was_damaged }),
            |_| {
                let kept = kept.as_ref().map(|kept| format!(" The old database is in {kept}.")).unwrap_or_default();
                let restart = if was_damaged { " It was damaged: restart a service that has it open." } else { "" };
                format!("Restored {}.{kept}{restart}", path.display())
            },
        )
    }
}

#[derive(Debug, Args)]
pub struct Prune {
    /// Drop the detail of jobs that ended before this date
    #[arg(long, value_name = "DATE")]
    before: When,
}

impl Prune {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let before = self.before.instant(&TimeZone::system());
        let days = clock::now().wall.seconds_since(before) / 86_400.0;
        ensure!(
            days >= MIN_DETAIL_DAYS.into(),
            "the last {MIN_DETAIL_DAYS} days are always kept: give an earlier date"
        );
        let store = global.open_existing_store(&global.config()?)?;
        let mut pass = Pruning::before(before);
        spinner("Dropping old detail", || {
            while pass.drop_batch(&pass.next_batch(&store)?, &store)? {}
            anyhow::Ok(())
        })?;
        let Pruning { jobs, node_periods, .. } = pass;
        global.report(&json!({ "jobs": jobs, "node_periods": node_periods }), |_| {
            format!("Dropped the detail of {jobs} jobs and {node_periods} half-hours of nodes. Reports are unchanged.")
        })
    }
}
