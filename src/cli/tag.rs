//! `sratio tag`: a running job reports its results.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, anyhow, bail};

use crate::domain::tags::{Channel, Tags};
use crate::node::results;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Results such as acc:0.991, work:4e6samples or latency:12ms; a later value replaces an earlier one
    #[arg(required = true, value_name = "TAGS")]
    tags: Vec<String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let text = self.tags.join(" ");
        let tags = Tags::parse_strictly(&text, Channel::Reported).map_err(|error| anyhow!(error.for_results()))?;
        if let Some(key) = tags.channels.keys().find(|key| !key.is_result()) {
            bail!(
                "{key} cannot change after a job starts, so give it at submit; a job can report acc, work and latency"
            );
        }
        if let Some(file) = env::var_os(results::VARIABLE).map(PathBuf::from) {
            return results::add(&file, &text)
                .with_context(|| format!("cannot write the job's results to {}", file.display()));
        }
        if env::var_os("SLURM_JOB_ID").is_none() {
            bail!("this is not inside a job: call `sratio tag` from a job's script");
        }
        if env::var_os("SLURMD_NODENAME").is_some() {
            bail!(
                "this node takes no results: its plugstack.conf needs the line `optional /path/to/libslurm_ratio.so`"
            );
        }
        // salloc's shell is not on the job's nodes, so a step has to carry the results there.
        let options = ["--overlap", "--nodes=1", "--ntasks=1", "--quiet", "--job-name=sratio-tag"];
        let failure = Command::new("srun").args(options).arg(env::current_exe()?).args(["tag", &text]).exec();
        Err(failure).context("cannot run srun, which takes the results to the job's node")
    }
}
