//! `sratio serve`.

use std::io::Write;

use anyhow::ensure;
use clap::Args;

use super::Global;
use crate::service::{self, Scans};

#[derive(Debug, Args)]
pub struct Serve {}

impl Serve {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        ensure!(global.db.is_none(), "the service keeps its database in [service] state-dir, and takes no --db");
        let mut logger = env_logger::Builder::from_env(env_logger::Env::new().filter_or("SRATIO_LOG", "info"));
        // The journal adds the time itself.
        let stamps = std::env::var_os("JOURNAL_STREAM").is_none();
        logger.format(move |out, record| {
            if stamps {
                write!(out, "[{:.3}] ", jiff::Timestamp::now())?;
            }
            writeln!(out, "{}: {}", record.level().as_str().to_lowercase(), record.args())
        });
        logger.try_init()?;
        service::serve_with(Scans::InChildProcess)
    }
}
