//! Daemons and nodes that die: nothing is lost, and nothing is counted twice.

use super::{assert_joules, draw, kill, metered_job, reconfigure, status, wait_shown, with_nodes};
use crate::harness::{Cluster, Record, assert_near, wait_until};

/// Kills a daemon before one job, during a second, and as a third ends.
fn survive(cluster: &Cluster, daemon: &str) {
    cluster.kill(daemon);
    if daemon == "slurmctld" {
        cluster.start_daemon(daemon);
    }
    let (before, before_joules) = metered_job(cluster, "--comment=ra:0.9");
    let during = cluster.sbatch("--exclusive --nodelist=n1 --comment=ra:0.9", "hold; sratio tag acc:0.95");
    during.wait_held();
    if daemon != "slurmctld" {
        cluster.start_daemon(daemon);
    }

    // Slurm loses a row whose commit meets the end of MariaDB, so there it gets to finish its own writes.
    if daemon == "mariadb" {
        before.wait_ended();
        during.wait_state("RUNNING");
    }
    let mut during_joules = draw(cluster, "n1");
    kill(cluster, daemon);
    during_joules += draw(cluster, "n1");
    during.release();
    wait_until("the script to end", || cluster.run("root", "pgrep -u alice").stdout.is_empty());
    cluster.start_daemon(daemon);

    let (after, after_joules) = metered_job(cluster, "--comment=ra:0.9");
    if ["slurmctld", "mariadb"].contains(&daemon) {
        after.wait_ended();
    }
    kill(cluster, daemon);
    cluster.start_daemon(daemon);
    for (job, joules) in [(&before, before_joules), (&during, during_joules), (&after, after_joules)] {
        let record = job.record_where(|record| record.get("note").is_none());
        assert_joules(cluster, job, &record, joules);
        assert_eq!((record.text("ra"), record.text("src")), ("0.9", "metered"), "{daemon}");
    }
    assert_eq!(during.record().text("acc"), "0.95");
}

fn survive_each(daemons: &[&str]) {
    let cluster = with_nodes(&["n1"]).start();
    daemons.iter().for_each(|daemon| survive(&cluster, daemon));

    let records = || cluster.run("root", "sacct -aXnP -o SystemComment | grep cr=").stdout;
    let written = records();
    assert_eq!(written.lines().count(), 3 * daemons.len());
    for daemon in daemons {
        kill(&cluster, daemon);
        cluster.start_daemon(daemon);
    }
    wait_until("the same records", || records() == written);
    let books = cluster.run("root", "sratio ledger --json").json()["rows"][0].clone();
    assert_eq!(books["balanced"], true);
    let recorded = written.lines().map(|line| Record::parse(line).unwrap().number("j")).sum();
    assert_near(books["jobs_j"].as_f64().unwrap(), recorded, 0.005);
}

#[test]
fn killing_the_service_or_slurmctld_before_during_or_after_a_job_loses_nothing() {
    survive_each(&["slurmctld", "service"]);
}

#[test]
fn killing_slurmdbd_or_mariadb_before_during_or_after_a_job_loses_nothing() {
    survive_each(&["slurmdbd", "mariadb"]);
}

#[test]
fn a_node_that_never_returns_is_left_out_and_then_estimated() {
    let cluster = with_nodes(&["n1", "n2"]).file("ratio.toml", "[service]\npartial-after-seconds = 1").start();
    let job = cluster.sbatch("--exclusive --nodes=2 --no-requeue", "hold");
    job.wait_held();
    let joules = draw(&cluster, "n1");
    cluster.kill("n2");
    cluster.run("root", "scontrol update NodeName=n2 State=down Reason=gone").ok();

    let partial = job.record_where(|record| record.get("note") == Some("failed,partial"));
    assert_joules(&cluster, &job, &partial, joules);
    assert_eq!(partial.text("src"), "metered");
    assert_eq!(status(&cluster)["jobs_to_score"], 1);

    reconfigure(&cluster, "[service]\npartial-after-seconds = 1\nestimate-after-seconds = 2");
    let best = job.record_where(|record| record.text("src") == "inferred");
    assert_near(best.number("j"), 2.0 * partial.number("j"), 0.01);
    assert_eq!(best.text("note"), "failed,partial");
    assert!(cluster.run("alice", &format!("sratio show {}", job.id)).ok().contains("No receipt from n2"));
}

#[test]
fn a_reused_id_is_another_job_and_a_requeued_one_is_the_same() {
    let cluster = with_nodes(&["n1"]).start();
    let (first, first_joules) = metered_job(&cluster, "--comment=ra:0.5");
    let first_record = first.record();
    assert_joules(&cluster, &first, &first_record, first_joules);
    first.wait_ended();

    // A controller that has lost its state counts from 1 again.
    cluster.stop("slurmctld");
    cluster.run("root", "rm ../slurmctld/job_state* ../run/1.*").ok();
    cluster.stop("n1");
    cluster.run("root", "rm -f ../nodes/n1/spool/cred_state*").ok();
    cluster.start_daemon("slurmctld");
    cluster.start_daemon("n1");
    let second = cluster.sbatch("--exclusive --comment=ra:0.7", "hold");
    assert_eq!(second.id, first.id);
    second.wait_held();
    let second_joules = draw(&cluster, "n1");

    // Requeued, and cancelled before it runs again: the record goes on the row that sacct shows.
    cluster.run("root", "scontrol requeuehold 1").ok();
    wait_until("the new row", || cluster.run("root", "sacct -DXnP -j 1 -o State").stdout.contains("PENDING"));
    second.cancel();
    let record = second.record_where(|record| record.text("ra") == "0.7");
    assert_joules(&cluster, &second, &record, second_joules);
    assert_eq!((record.get("tries"), record.text("note")), (None, "failed"));
    let fields = cluster.sql("SELECT system_comment FROM trial_job_table ORDER BY time_submit");
    assert_eq!(fields.lines().next(), Some(first_record.line.as_str()));
    assert_eq!(wait_shown(&cluster, "1")["job"]["outcome"], "cancelled");
}

#[test]
fn a_frozen_service_or_a_step_of_its_clock_holds_up_no_job_and_loses_none() {
    let preload = "cc -shared -fPIC -o {dir}/lib/step.so -DOFFSET_FILE='\"{dir}/etc/offset\"' {dir}/etc/clock_step.c\n\
                   wrapper=(env LD_PRELOAD={dir}/lib/step.so)";
    let cluster = with_nodes(&["n1"])
        .file("clock_step.c", include_str!("../fixtures/clock_step.c"))
        .before_daemon("service", preload)
        .start();
    let signal = |name: &str| cluster.run("root", &format!("kill -{name} {}", cluster.pid("service"))).ok();
    let silence = || status(&cluster)["nodes"][0]["silent_seconds"].as_f64().unwrap_or(0.0);

    // Each job's receipt waits while the service is frozen, and its record is due across a step.
    for offset in ["7200", "-86400", "0"] {
        signal("STOP");
        let (job, joules) = metered_job(&cluster, "--comment=ra:0.9");
        assert_eq!(job.wait_ended(), "COMPLETED");
        cluster.write("etc/offset", offset);
        signal("CONT");
        assert_joules(&cluster, &job, &job.record_where(|record| record.get("note").is_none()), joules);
    }
    cluster.write("etc/offset", "7200");
    assert!(silence() > 7000.0, "the service never saw a step");
    assert!(cluster.run("alice", "sratio status").ok().contains("n1: silent for 2 h"));
}
