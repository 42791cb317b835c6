//! Ways of running Slurm that change where a step's energy or a node's settings come from.

use std::process::Command;

use crate::harness::{Builder, Cluster, Node, Record, assert_near};

/// Runs a job on two whole nodes that draw power only while it runs, and checks it against their meters.
fn two_node_job(builder: Builder) -> Record {
    let cluster = builder.node(Node::new("n1").cray(0)).node(Node::new("n2").cray(0)).start();
    let job = cluster.sbatch("--nodes=2 --exclusive --ra=0.98 --comment=cf:n2", "srun true; hold; sratio tag acc:0.99");
    job.wait_held();
    for (node, watts) in [("n1", 400), ("n2", 100)] {
        cluster.set_watts(node, watts);
    }
    cluster.wait_drawn("n1", 500.0);
    for node in ["n1", "n2"] {
        cluster.set_watts(node, 0);
    }
    job.release();

    let record = job.record();
    let meters = cluster.meter_joules("n1") + cluster.meter_joules("n2");
    assert_near(record.number("j"), meters, 0.02);
    assert_near(job.consumed_joules(), meters, 0.02);
    assert_eq!(["ra", "cf", "acc"].map(|key| record.text(key)), ["0.98", "1.5", "0.99"]);
    record
}

#[test]
fn configless_nodes_measure_and_find_their_settings_in_etc_or_through_the_variable() {
    let builder = Cluster::builder()
        .configless()
        .file("nodes.toml", "[attribution]\nrule = \"time\"\n")
        .before_daemon("n1", "export SRATIO_CONF={dir}/etc/nodes.toml")
        // The cluster has an /etc/slurm of its own.
        .before_daemon("n2", "mountpoint -q /etc/slurm && cp {dir}/etc/nodes.toml /etc/slurm/ratio.toml");
    assert_eq!(two_node_job(builder).text("rule"), "time");
}

#[test]
#[cfg_attr(not(slurm_24_11), ignore = "needs the step manager of a newer Slurm")]
fn a_step_manager_on_the_node_changes_nothing() {
    two_node_job(Cluster::builder().set("SlurmctldParameters", "enable_stepmgr"));
}

/// A stand-in under the name of a plugin of Slurm's gives the release; Slurm itself goes on with the real one.
#[test]
fn under_other_structures_jobs_run_and_slurm_is_told_no_figure() {
    let builder = Cluster::builder().file("other.c", "const unsigned plugin_version = 0x170b06;");
    let mut compiler = Command::new("cc");
    compiler.current_dir(builder.dir().join("etc")).args([
        "-shared",
        "-Wl,-soname,auth_munge.so",
        "-o",
        "other.so",
        "other.c",
    ]);
    assert!(compiler.status().unwrap().success());
    let cluster =
        builder.node(Node::new("n1").cray(400)).before_daemon("n1", "export LD_PRELOAD={dir}/etc/other.so").start();
    cluster.wait_for_log("n1", "whose structures differ from 23.11.6's");
    let job = cluster.sbatch("--exclusive", "srun sleep 1");
    assert_eq!(job.wait_ended(), "COMPLETED");
    assert_near(job.record().number("j"), 400.0 * job.node_seconds(), 0.1);
    let refusal = cluster.run("slurm", "LD_PRELOAD=$PWD/../etc/other.so sratio serve").err();
    assert!(refusal.contains("this is 23.11.6, whose structures differ"), "{refusal}");
    assert!(["", "0"].contains(&job.field("ConsumedEnergyRaw").as_str()), "{}", job.field("ConsumedEnergyRaw"));
}
