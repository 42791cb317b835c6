//! The private cluster itself, shown with Slurm's own plugin so that nothing of ours is involved.

use std::net::TcpStream;
use std::process::Command;

use crate::harness::{Cluster, Node, assert_near};

#[test]
fn each_node_has_a_meter_of_its_own_that_slurm_can_read() {
    let cluster = Cluster::builder()
        .node(Node::new("n1").cray(0))
        .node(Node::new("n2").rapl(0).counter(999_000_000, 1_000_000_000))
        .node(Node::new("n3"))
        .stock_plugin()
        .start();
    let job = cluster.sbatch_as("bob", "--nodelist=n1", "id -un; hold");
    job.wait_held();
    for node in ["n1", "n2"] {
        cluster.set_watts(node, 400);
        cluster.wait_drawn(node, 200.0);
        cluster.set_watts(node, 0);
    }
    job.release();

    assert_near(job.consumed_joules(), cluster.meter_joules("n1"), 0.01);
    assert_eq!(job.output(), "bob\n");
    assert_eq!(job.field("Account"), "chemistry");
    let wrapped = cluster.run_on("n2", "cat /sys/class/powercap/*/energy_uj").ok();
    assert_near(wrapped.parse::<f64>().unwrap() / 1e6, (999.0 + cluster.meter_joules("n2")) % 1000.0, 1e-6);
    cluster.run_on("n3", "ls -d /sys/cray || ls -d /sys/class/powercap").err();
}

#[test]
fn every_daemon_comes_back_from_a_kill_and_ends_with_the_cluster() {
    let cluster = Cluster::builder().stock_plugin().start();
    for daemon in ["munged", "mariadb", "slurmdbd", "slurmctld", "n1"] {
        cluster.kill(daemon);
        assert!(!cluster.is_running(daemon));
        cluster.start_daemon(daemon);
        assert!(cluster.is_running(daemon));
    }
    assert_eq!(cluster.sbatch("--nodelist=n1", "true").wait_ended(), "COMPLETED");

    cluster.in_network(|| TcpStream::connect("127.0.0.1:6817")).unwrap();
    let folder = cluster.path("");
    let processes = || Command::new("pgrep").arg("--full").arg(&folder).output().unwrap().stdout;
    assert!(!processes().is_empty());
    drop(cluster);
    assert!(processes().is_empty());
}
