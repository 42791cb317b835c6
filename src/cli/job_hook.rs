//! `sratio job-hook`. Under `PrologFlags=RunInJob`, Slurm runs the site's prolog and epilog but not SPANK's.

use std::env;

use anyhow::{Context, bail};

use super::output;
use crate::config::slurm_conf::{self, SlurmConf};
use crate::doctor::commands;
use crate::domain::hostlist;
use crate::node::{Folder, Node, NodeError, Site};
use crate::plugin::script;

const ONLY_IN_SCRIPTS: &str = "only a node's Prolog and Epilog run this, under PrologFlags=RunInJob";
/// Short enough that the wait still counts as Slurm's tidying, which no job pays for.
const SQUEUE_SECONDS: &str = "3";

type Edge = fn(Node, u32, u32) -> Result<(), NodeError>;

pub fn run() -> anyhow::Result<()> {
    let variable = |name: &str| env::var(name).with_context(|| format!("{ONLY_IN_SCRIPTS}; {name} is not set"));
    let edge: Edge = match variable("SLURM_SCRIPT_CONTEXT")?.as_str() {
        "prolog_slurmd" => script::prolog,
        "epilog_slurmd" => epilog,
        _ => bail!(ONLY_IN_SCRIPTS),
    };
    let (job, uid) = (variable("SLURM_JOB_ID")?.parse()?, variable("SLURM_JOB_UID")?.parse()?);
    env_logger::Builder::new().filter_level(log::LevelFilter::Info).init();
    // A script that fails drains its node.
    if let Err(error) = tell_node(&variable("SLURMD_NODENAME")?, |node| edge(node, job, uid)) {
        output::remark(&error.to_string());
    }
    Ok(())
}

/// The extern step runs the Epilog when it ends, and the job's owner can end it with a signal and keep the node.
fn epilog(mut node: Node, job: u32, uid: u32) -> Result<(), NodeError> {
    let question = ["--noheader", "--states=RUNNING,SUSPENDED,STOPPED", "--format=%A %N", "--jobs", &job.to_string()];
    let running = commands::output_within(SQUEUE_SECONDS, "squeue", &question)
        .inspect_err(|error| log::error!("{error}"))
        .unwrap_or_default();
    let mut nodes = running.lines().filter_map(|line| line.strip_prefix(&format!("{job} ")));
    if nodes.any(|nodes| hostlist::contains(nodes, &node.site().node)) {
        return node.job_goes_on(job);
    }
    script::epilog(node, job, uid)
}

fn tell_node(name: &str, tell: impl FnOnce(Node) -> Result<(), NodeError>) -> Result<(), NodeError> {
    let slurm = SlurmConf::load(&slurm_conf::path())?;
    // Otherwise the plugin has told it, and a second prolog would pass for another attempt.
    if !slurm.has("PrologFlags", "RunInJob") {
        return Ok(());
    }
    let folder = Folder::new(slurm.spool_dir(), name);
    let site = Site::load_named(&folder, name)?;
    tell(Node::open(folder, site)?)
}
