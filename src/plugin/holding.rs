//! What a job holds, where its steps would tell too little. The submit hook sends it to the prolog.

use crate::config::slurm_conf::{self, SlurmConf};
use crate::domain::advice::Gres;
use crate::slurm::submission::{Submission, Variables};

const CORE_SPEC: &str = "SRATIO_CORE_SPEC";
const SHARDS: &str = "SRATIO_SHARDS";

pub fn send(job: &mut Submission<'_>) {
    if job.has_core_spec() {
        job.set_variable(Variables::Spank, CORE_SPEC, Some("1"));
    }
    if let Some((per_node, others)) = job.gres() {
        // Sent even where it is unknown, or the client's own word would stand.
        let count = shards_asked(&per_node, &others).map(|count| count.to_string());
        job.set_variable(Variables::Spank, SHARDS, Some(&count.unwrap_or_default()));
    }
}

/// On each node. None where that is the scheduler's choice.
fn shards_asked(per_node: &[Gres], others: &[Gres]) -> Option<u64> {
    let is_shard = |gres: &&Gres| gres.name == "shard";
    let count = per_node.iter().filter(is_shard).map(|gres| gres.count).fold(0, u64::saturating_add);
    (!others.iter().any(|gres| is_shard(&gres))).then_some(count)
}

/// `variable` looks in the prolog's environment.
pub fn shards(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    variable(&format!("SPANK_{SHARDS}"))?.parse().ok()
}

/// `--core-spec` and `--thread-spec` give a job its nodes whole, but its steps are told only of the cores that are left.
pub fn is_whole_node(variable: impl Fn(&str) -> Option<String>) -> bool {
    let is_allowed = || SlurmConf::load(&slurm_conf::path()).unwrap_or_default().is_on("AllowSpecResourcesUsage");
    // Slurm tells the prolog itself from 23.02.
    variable("SLURM_JOB_CORE_SPEC_COUNT").is_some_and(|count| count != "0")
        || (variable(&format!("SPANK_{CORE_SPEC}")).is_some() && is_allowed())
}
