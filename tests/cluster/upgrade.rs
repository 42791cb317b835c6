//! From the released build to this one, under running jobs. `make test-upgrade` builds the former and runs these.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::harness::{Builder, Cluster, Job, Node, RESERVED, wait_until};

const STATE: &str = "nodes/n1/spool/ratio";
/// Prints the job's start and end by its own clock, and starts a step before and after the gate `between`.
const SCRIPT: &str = "echo $EPOCHREALTIME; srun hold between; srun hold; echo $EPOCHREALTIME";

fn released() -> Builder {
    let build = env::var_os("RATIO_RELEASED").expect("RATIO_RELEASED, which `make test-upgrade` sets");
    let node = Node::new("n1").cray(400);
    Cluster::builder().build(build).node(node).file("ratio.toml", RESERVED).set("JobAcctGatherFrequency", "1")
}

/// As a package does: by rename, so that running processes keep the old file.
fn install(cluster: &Cluster, built: PathBuf, name: &str) {
    fs::copy(built, cluster.path("new")).unwrap();
    fs::rename(cluster.path("new"), cluster.path(name)).unwrap();
}

fn install_library(cluster: &Cluster) {
    let built = Path::new(env!("CARGO_BIN_EXE_sratio")).with_file_name("deps/libslurm_ratio.so");
    install(cluster, built, "lib/libslurm_ratio.so");
}

fn upgrade_service(cluster: &Cluster) {
    install(cluster, env!("CARGO_BIN_EXE_sratio").into(), "bin/sratio");
    cluster.restart("service");
}

fn ledger_version(cluster: &Cluster) -> u8 {
    fs::read(cluster.path(&format!("{STATE}/ledger"))).unwrap()[8]
}

fn old_slurmstepds(cluster: &Cluster) -> usize {
    let line = "for pid in $(pgrep slurmstepd); do grep -l 'libslurm_ratio.so (deleted)' /proc/$pid/maps; done";
    cluster.run("root", line).stdout.lines().count()
}

/// The record and `ConsumedEnergy` both hold `watts` for the time that the script saw, and little more.
#[track_caller]
fn assert_right(job: &Job<'_>, watts: f64) {
    job.assert_drew(watts);
    let times: Vec<f64> = job.output().lines().filter_map(|line| line.parse().ok()).collect();
    let (record, seconds) = (job.record(), times[1] - times[0]);
    let beyond_script = record.number("j") / watts - seconds;
    assert!((-0.1..3.0).contains(&beyond_script), "{record:?} for {seconds} s");
    assert_eq!((record.text("src"), record.get("note")), ("metered", None));
}

fn timed<'a>(cluster: &'a Cluster, options: &str) -> Job<'a> {
    let job = cluster.sbatch(options, "echo $EPOCHREALTIME; srun hold; echo $EPOCHREALTIME");
    job.wait_held();
    job
}

fn run_whole<'a>(cluster: &'a Cluster, options: &str) -> Job<'a> {
    let job = timed(cluster, options);
    cluster.wait_drawn("n1", 1200.0);
    job.release();
    assert_right(&job, 100.0);
    job
}

#[test]
#[ignore = "needs the released build"]
fn a_job_that_began_under_the_release_ends_right_under_this_build() {
    let cluster = released().cgroups().start();
    let before = run_whole(&cluster, "-c1 --comment=ra:0.7");
    let first_record = before.record();
    let spanning = cluster.sbatch("-c2 --comment=ra:0.9,cf:2", SCRIPT);
    cluster.wait_held("between");

    upgrade_service(&cluster);
    let on_old_node = run_whole(&cluster, "-c1");
    install_library(&cluster);
    let under_old_slurmd = run_whole(&cluster, "-c1");
    cluster.restart("slurmctld");
    cluster.restart("n1");
    assert_eq!(old_slurmstepds(&cluster), 3);
    let under_new_slurmd = run_whole(&cluster, "-c1");
    let outlasting = timed(&cluster, "-c1");
    cluster.release("between");
    spanning.wait_held();
    cluster.wait_drawn("n1", 1200.0);
    assert_eq!(ledger_version(&cluster), 1);

    spanning.release();
    assert_right(&spanning, 200.0);
    assert_eq!([spanning.record().text("ra"), spanning.record().text("cf")], ["0.9", "2"]);
    let steps = ["0", "1"].map(|step| spanning.step(step).consumed_joules());
    let outside_steps = spanning.record().number("j") - steps[0] - steps[1];
    assert!((-2.0..800.0).contains(&outside_steps), "{steps:?} of {:?}", spanning.record());

    wait_until("the ledger to take the new format", || ledger_version(&cluster) == 2);
    cluster.wait_drawn("n1", 1200.0);
    outlasting.release();
    assert_right(&outlasting, 100.0);
    let jobs = [&before, &spanning, &on_old_node, &under_old_slurmd, &under_new_slurmd, &outlasting];
    cluster.assert_balanced("n1", &jobs);
    assert_eq!((before.record(), before.shares().len()), (first_record, 1));
    let peak =
        |job: &Job| cluster.run("alice", &format!("sratio show --json {}", job.id)).json()["peak_watts"].as_f64();
    assert_eq!([&before, &spanning, &on_old_node].map(peak), [None; 3]);
    assert!([&under_new_slurmd, &outlasting].map(peak).iter().all(|watts| (watts.unwrap() - 100.0).abs() < 5.0));
    assert!(!cluster.path(&format!("{STATE}/ledger.companion")).exists());
    assert!(!cluster.log("n1").contains("error: ratio"), "{}", cluster.log("n1"));
}

#[test]
#[ignore = "needs the released build"]
fn receipts_that_wait_on_an_old_node_reach_the_migrated_database() {
    let cluster = released().start();
    let stored = run_whole(&cluster, "-c1");
    cluster.stop("service");
    let waiting = timed(&cluster, "-c1");
    waiting.release();
    waiting.wait_ended();
    install(&cluster, env!("CARGO_BIN_EXE_sratio").into(), "bin/sratio");
    cluster.start_daemon("service");
    assert_right(&waiting, 100.0);
    cluster.assert_balanced("n1", &[&stored, &waiting]);
}

#[test]
#[ignore = "needs the released build"]
fn a_new_node_keeps_what_the_old_service_cannot_take() {
    let cluster = released().start();
    install_library(&cluster);
    cluster.restart("n1");
    cluster.assert_holds_only_the_unknown_message();
    let job = run_whole(&cluster, "-c1 --ra=0.8");
    assert_eq!((job.record().text("ra"), ledger_version(&cluster)), ("0.8", 2));

    // Its pulses leave no trace, and a new `sratio` still shows a job.
    assert_eq!(fs::read_dir(cluster.path(&format!("{STATE}/held"))).unwrap().count(), 1);
    assert!(!cluster.log("n1").contains("know this request") && !cluster.log("service").contains("know this request"));
    install(&cluster, env!("CARGO_BIN_EXE_sratio").into(), "bin/sratio");
    assert!(cluster.run("alice", &format!("sratio show --json {}", job.id)).json()["peak_watts"].is_null());
    assert!(cluster.run("alice", "sratio top").err().contains("older than this sratio"));
}
