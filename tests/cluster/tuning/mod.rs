//! Power caps and clocks, on stand-ins for NVML, amdgpu and cpufreq. Each job reads the hardware for itself.

mod cpus;
mod gpus;
mod kills;

use crate::harness::{Builder, Cluster, Job, Node, wait_until};
use crate::shares::with_nvidia;

/// Neither is a round number that could be put back by chance.
const FOUND_MILLIWATTS: [&str; 2] = ["301000", "287500"];
const CAPS: &str = "tuning.partition.gpu.gpu-watts = [250, 200]\n";
/// Prints the limit of each card that the job holds.
const LIMITS: &str = "#!/bin/bash\nfor card in ${SLURM_JOB_GPUS//,/ }; do echo $(<{dir}/etc/cards.limit$card); done\n";

/// The node `n1`, with two NVIDIA cards, in the partitions `gpu`, which has power caps, and `plain`.
fn with_two_cards(node: Node, settings: &str) -> Builder {
    with_nvidia(node.gpus(2).rapl(100), "0 100 counter\n1 100 counter\n", settings)
        .file("cards.limit0", FOUND_MILLIWATTS[0])
        .file("cards.limit1", FOUND_MILLIWATTS[1])
        .program("limits", LIMITS)
        .partition("gpu", "Nodes=n1 Default=YES")
        .partition("plain", "Nodes=n1")
}

fn limits(cluster: &Cluster) -> [String; 2] {
    [0, 1].map(|card| cluster.read(&format!("etc/cards.limit{card}")).trim().to_owned())
}

#[track_caller]
fn wait_put_back(cluster: &Cluster) {
    let is_journal_gone = || !cluster.path("nodes/n1/spool/ratio/tuning/journal.json").exists();
    wait_until("the cards' own limits", || limits(cluster) == FOUND_MILLIWATTS && is_journal_gone());
}

#[track_caller]
fn held<'a>(cluster: &'a Cluster, options: &str, script: &str) -> Job<'a> {
    let job = cluster.sbatch(options, &format!("{script}\nhold"));
    job.wait_held();
    job
}

#[track_caller]
fn word(job: &Job<'_>) -> Option<String> {
    job.record().get("tune").map(String::from)
}

/// Only this cluster's processes are in its pid namespace.
fn kill_all(cluster: &Cluster, pattern: &str) {
    cluster.run("root", &format!("kill -9 $(pgrep --full '{pattern}')"));
}
