//! A job's prolog and epilog on a node, from the environment that Slurm gives to both SPANK's and the site's own.

use std::env;

use super::{holding, tuning};
use crate::domain::ledger::Attempt;
use crate::domain::tags::{self, Channels};
use crate::node::{Node, NodeError};
use crate::slurm::spank::option_variable;

pub fn prolog(mut node: Node, job: u32, uid: u32) -> Result<(), NodeError> {
    let mut attempt = attempt(uid);
    attempt.order = tuning::order(job, variable, &attempt.tags, &node.site().tuning);
    node.prolog(job, attempt, variable)
}

pub fn epilog(mut node: Node, job: u32, uid: u32) -> Result<(), NodeError> {
    // The comment may have been changed since the start, and a requeued job has its next attempt's count.
    let mut attempt = attempt(uid);
    (attempt.tags.comment, attempt.restart) = (None, None);
    node.epilog(job, attempt)
}

fn attempt(uid: u32) -> Attempt {
    let sent_with_job = |name: &str| variable(&format!("SPANK_{name}"));
    // Slurm sets the count and the comment from the same credential, the latter only if there is one.
    let restart = variable("SLURM_JOB_RESTART_COUNT").and_then(|count| count.parse().ok());
    let tags = Channels {
        options: Channels::options(|key| sent_with_job(option_variable(key))).unwrap_or_default(),
        comment: variable("SLURM_JOB_COMMENT").or(restart.map(|_| String::new())),
        variable: tags::latest(&sent_with_job(Channels::VARIABLE).unwrap_or_default()),
        ..Channels::default()
    };
    let (is_whole_node, shards) = (holding::is_whole_node(variable), holding::shards(variable));
    Attempt { uid, restart, tags, is_whole_node, shards, placement: tuning::placement(variable), ..Attempt::default() }
}

pub(super) fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}
