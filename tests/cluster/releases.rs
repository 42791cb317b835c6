//! Ways of running Slurm that change where a step's energy or a node's settings come from.

use std::process::Command;

use crate::harness::{Builder, Cluster, Node, RESERVED, Record, assert_near, wait_until};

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

#[test]
#[cfg_attr(not(slurm_24_11), ignore = "needs the RunInJob flag of a newer Slurm")]
fn a_prolog_that_runs_in_the_job_reaches_us_through_the_job_hook() {
    two_node_job(Cluster::builder().set("PrologFlags", "Contain,RunInJob").with_job_hook());
}

#[test]
#[cfg_attr(not(slurm_24_11), ignore = "needs the RunInJob flag of a newer Slurm")]
fn an_epilog_that_a_signal_sets_off_in_the_job_does_not_end_its_share() {
    let builder = Cluster::builder().set("PrologFlags", "Contain,RunInJob").with_job_hook();
    let cluster = builder.file("ratio.toml", RESERVED).start();
    let job = cluster.sbatch("--nodes=2 --exclusive", "hold");
    job.wait_held();
    cluster.run("alice", &format!("scancel --signal=USR1 {}", job.id)).ok();
    wait_until("the second node to go on charging", || {
        let shown = cluster.run("alice", &format!("sratio show --json {} || echo null", job.id)).json();
        let second = &shown["running"]["by_node"][1];
        second["age_s"].is_number() && second["joules"].as_f64() > Some(1500.0)
    });
}

#[test]
fn the_job_hook_does_no_harm_where_it_is_not_needed() {
    let cluster = Cluster::builder().node(Node::new("n1").cray(400)).with_job_hook().start();
    let job = cluster.sbatch("--exclusive --ra=0.9", "sleep 1");
    assert_near(job.record().number("j"), 400.0 * job.node_seconds(), 0.1);
    let shown = cluster.run("alice", &format!("sratio show --json {}", job.id)).json();
    assert_eq!(shown["attempts"][0]["nodes"].as_array().unwrap().len(), 1, "{shown:#}");
    assert!(cluster.run("alice", "sratio job-hook").err().contains("only a node's Prolog and Epilog"));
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
