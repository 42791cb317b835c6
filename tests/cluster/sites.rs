//! What larger sites have: a second cluster, a backup controller, power saving.

use std::fs;

use slurm_ratio::domain::receipt::{Balance, Message};

use crate::harness::{Cluster, Node, wait_until};

/// slurm.conf as a second cluster with the same controller host and MUNGE key would have it.
const AS_OTHER: &str = "SLURM_CONF=$PWD/../etc/other.conf";

#[test]
fn a_second_cluster_is_refused_by_name_and_its_nodes_keep_their_receipts() {
    let cluster = Cluster::builder().node(Node::new("n1").cray(400)).start();
    cluster.sbatch("", "sleep 0.2").record();
    cluster.write("etc/other.conf", &cluster.read("etc/slurm.conf").replace("ClusterName=trial", "ClusterName=Other"));
    for query in ["show 1", "status", "report"] {
        let refusal = cluster.run("root", &format!("{AS_OTHER} sratio {query}")).err();
        assert!(refusal.contains(r#"of the cluster "trial", not of "other""#), "{refusal}");
    }

    // The other cluster's service finds the first one's database, and takes its port once it has its own.
    cluster.stop("service");
    cluster.write("other.toml", "service.sweep-seconds = 7");
    let refusal = cluster.run("slurm", &format!("{AS_OTHER} SRATIO_CONF=$PWD/../other.toml sratio serve")).err();
    assert_eq!(fs::read_to_string(cluster.path("state/last-good.toml")).unwrap(), "");
    assert!(refusal.contains(r#"the cluster "trial", and this is "other""#), "{refusal}");
    cluster.write("other.toml", &format!("service.state-dir = {:?}", cluster.path("work/other")));
    cluster.write("etc/service.env", &format!("export {AS_OTHER} SRATIO_CONF=$PWD/../other.toml"));
    cluster.start_daemon("service");
    let job = cluster.sbatch("", "sleep 0.2");
    cluster.wait_for_log("n1", r#"of the cluster "other", not of "trial""#);
    let spooled = || fs::read_dir(cluster.path("nodes/n1/spool/ratio/outbox")).unwrap().flatten();
    let is_receipt = |file: fs::DirEntry| fs::read_to_string(file.path()).is_ok_and(|it| it.contains("\"receipt\""));
    wait_until("the receipt to be spooled", || spooled().any(is_receipt));
    let others = cluster.run("root", &format!("{AS_OTHER} sratio status --json")).json();
    assert_eq!(others["service"]["messages_taken"], 0);

    cluster.write("etc/service.env", "");
    cluster.restart("service");
    assert_eq!(job.record().text("src"), "metered");
}

/// Runs a command on a third host, which shares no disk with either controller.
const ON_DBD: &str = r#"#!/bin/sh
exec unshare --uts --mount sh -c 'echo dbd >/proc/sys/kernel/hostname
    mount --bind {dir}/work/disk-of-dbd /var/lib/slurm-ratio && mount -t tmpfs tmpfs {dir}/slurmctld && exec "$@"' - "$@"
"#;

#[test]
fn advice_and_records_go_on_after_a_backup_controller_takes_over() {
    let cluster = Cluster::builder()
        .backup_controller()
        // A client that meets a controller in standby sleeps for half of this.
        .set("SlurmctldTimeout", "10")
        .file("ratio.toml", "[service]\naddress = '127.0.0.3:6830'\nlisten = '127.0.0.3:6830'")
        .program("on-dbd", ON_DBD)
        .before_daemon(
            "service",
            "install -d -o slurm {dir}/work/disk-of-dbd\nexec on-dbd cluster as slurm sratio serve",
        )
        .start();
    let import = |app: &str| {
        let runs = format!("{app},fast,100,40000\n{app},lean,110,11000\n").repeat(5);
        cluster.write("work/runs.csv", &format!("app,partition,elapsed_s,energy_j\n{runs}"));
        cluster.run("root", "on-dbd sratio import runs.csv").ok();
    };
    let wait_advised = |app: &str| {
        let submit = format!("sbatch --test-only -p fast --comment=app:{app} --wrap true");
        wait_until(&format!("advice for {app}"), || cluster.run("alice", &submit).stderr.contains("-p lean"));
    };
    import("early");
    assert!(cluster.run("root", "sratio import runs.csv").err().contains("where `sratio serve` runs"));
    wait_advised("early");
    wait_until("both controllers to take advice", || {
        cluster.run("root", "sratio status").ok().contains("Advice    goes to ctl, spare")
    });
    let doctor_says = |text: &str| {
        wait_until(&format!("doctor to say {text}"), || cluster.run("root", "sratio doctor").stdout.contains(text));
    };
    let warns = |line| cluster.run("root", line).stdout.contains("the service is on the primary controller, ctl");
    assert!(warns("SRATIO_CONF=/dev/null sratio doctor --offline") && !warns("sratio doctor --offline"));
    doctor_says("the slurmctld on spare gets advice");
    let across = cluster.sbatch("--exclusive -p fast", "hold");
    across.wait_held();

    cluster.run("root", "scontrol takeover").ok();
    wait_until("the primary to end", || !cluster.is_running("slurmctld"));
    wait_advised("early");
    doctor_says("the slurmctld on ctl is down");
    if cluster.slurm_release() == (26, 5) {
        // Its backup starts its queue to slurmdbd only at a reconfigure.
        cluster.run("root", "scontrol reconfigure").ok();
    }
    import("late");
    wait_advised("late");
    let after = cluster.sbatch("--exclusive -p lean", "sleep 1");
    across.release();
    for (job, watts) in [(across, 400.0), (after, 100.0)] {
        assert_eq!(job.record().text("src"), "metered");
        job.assert_drew(watts);
    }
}

#[test]
fn a_node_that_slurm_has_powered_down_is_not_silent() {
    let cluster = Cluster::builder()
        .set("SuspendProgram", "/bin/true")
        .set("ResumeProgram", "/bin/true")
        .set("SuspendTime", "3600")
        .set("SuspendTimeout", "1")
        // Slurm 22.05 does not list it.
        .set("NodeName", "cloud NodeHostname=ctl Port=17099 State=CLOUD")
        .partition("all", "Nodes=n1,n2 Default=YES")
        .start();
    cluster.sbatch("--nodes=2", "true").record();
    let status = || cluster.run("root", "sratio status").ok();
    wait_until("both nodes to report", || status().contains("2 known"));
    cluster.stop("n1");
    cluster.stop("n2");
    cluster.deliver(&[Message::Balance(Box::new(Balance { node: "cloud".into(), ..Balance::default() }))]);
    cluster.run("root", "scontrol update NodeName=n1 State=POWER_DOWN_FORCE Reason=night").ok();
    cluster.stop("service");
    let database = rusqlite::Connection::open(cluster.path("state/ratio.db")).unwrap();
    assert_eq!(database.execute("UPDATE nodes SET contact = contact - 7200000000", []), Ok(3));
    drop(database);
    cluster.start_daemon("service");

    wait_until("n1 and the cloud node to be off", || status().contains("2 of them powered down"));
    let text = status();
    assert!(text.contains("3 known, 1 silent") && text.contains("n2: silent for 2 h"), "{text}");
    let metrics = cluster.run("root", r"exec 3<>/dev/tcp/ctl/6830; printf 'GET /metrics\n\n' >&3; cat <&3").ok();
    let silent: Vec<_> = metrics.lines().filter(|line| line.starts_with("sratio_node_silent_seconds")).collect();
    assert!(matches!(silent[..], [only] if only.contains("n2")), "{metrics}");
}

/// Not in `lives`, whose tests start together: a third cluster of that size delays each job's start by seconds.
#[test]
#[cfg_attr(not(slurm_24_11), ignore = "needs the RunInJob flag of a newer Slurm")]
fn where_the_prolog_runs_in_the_job_each_life_is_billed_rightly() {
    crate::lives::each_is_billed_rightly_through_the_job_hook();
}
