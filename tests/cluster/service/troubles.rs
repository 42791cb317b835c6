//! Troubles that end nothing, and that somebody has to be told of.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use rusqlite::Connection;
use serde_json::json;
use slurm_ratio::wire::{Ack, Frame, Kind};

use super::{metered_job, status, wait_for_problem, wait_shown, with_nodes};
use crate::harness::{Cluster, SERVICE_ADDRESS, receipt, wait_until};

fn exchange(cluster: &Cluster, request: &[u8]) -> Vec<u8> {
    let (mut stream, mut reply) = (cluster.in_network(|| TcpStream::connect(SERVICE_ADDRESS).unwrap()), Vec::new());
    stream.write_all(request).and_then(|()| stream.read_to_end(&mut reply)).unwrap();
    reply
}

#[track_caller]
fn assert_metrics(cluster: &Cluster, lines: &[&str]) {
    let page = String::from_utf8(exchange(cluster, b"GET /metrics HTTP/1.0\r\n\r\n")).unwrap();
    assert!(lines.iter().all(|wanted| page.lines().any(|line| line == *wanted)), "{lines:?} in {page}");
}

#[track_caller]
fn wait_until_untroubled(cluster: &Cluster) {
    wait_until("the problems to pass", || status(cluster)["service"]["problems"] == json!([]));
}

#[test]
fn frozen_daemons_show_in_status_though_no_job_ends_and_hold_up_no_caller() {
    // With this, a user's `status` makes the service ask slurmdbd whether they are an operator.
    let cluster = with_nodes(&["n1"]).set("PrivateData", "nodes").start();
    let daemons = format!("{} {}", cluster.pid("slurmdbd"), cluster.pid("slurmctld"));
    wait_until_untroubled(&cluster);
    assert_metrics(&cluster, &["sratio_slurmdbd_up 1", "sratio_slurmctld_up 1"]);

    cluster.run("root", &format!("kill -STOP {daemons}")).ok();
    assert_eq!(cluster.run("alice", "sratio status --json").json()["nodes"], json!([]));
    cluster.wait_for_log("service", "cannot reach slurmdbd");
    wait_for_problem(&cluster, "slurmdbd does not answer");
    wait_for_problem(&cluster, "cannot reach slurmctld");
    assert!(cluster.run("bob", "sratio status").ok().contains("slurmdbd  does not answer\nslurmctld does not answer"));
    assert_metrics(&cluster, &["sratio_slurmdbd_up 0", "sratio_slurmctld_up 0"]);

    cluster.run("root", &format!("kill -CONT {daemons}")).ok();
    wait_until_untroubled(&cluster);
    assert_metrics(&cluster, &["sratio_slurmdbd_up 1", "sratio_slurmctld_up 1"]);
}

#[test]
fn in_shadow_mode_a_job_waits_for_slurmctld_to_say_that_it_had_whole_nodes() {
    let cluster = with_nodes(&["n1"]).set("AcctGatherEnergyType", "acct_gather_energy/pm_counters").start();
    cluster.stop("service");
    let (job, _) = metered_job(&cluster, "");
    let joules = job.consumed_joules();
    cluster.stop("slurmctld");
    cluster.start_daemon("service");
    cluster.wait_for_log("service", "job 1 and others like it wait for slurmctld");
    assert_eq!(status(&cluster)["jobs_to_score"], 1);

    cluster.start_daemon("slurmctld");
    let shown = wait_shown(&cluster, &job.id);
    assert_eq!((&shown["joules"], &shown["job"]["energy"]["maybe_shared"]), (&json!(joules), &json!(false)));
}

#[test]
fn a_job_that_cannot_be_scored_shows_in_status_and_holds_up_no_other() {
    let cluster = with_nodes(&["n1", "n2"]).without_plugstack().start();
    cluster.deliver(&[receipt(1, "n1", 100.0), receipt(2, "n1", 200.0), receipt(3, "n1", 300.0)]);
    let db = Connection::open(cluster.path("state/ratio.db")).unwrap();
    let change = |sql| assert_eq!(db.execute(sql, []).unwrap(), 1);
    change("UPDATE receipts SET body = '?' || body WHERE job = 1");
    let jobs = [(); 3].map(|()| cluster.sbatch("--nodelist=n1", "true"));
    assert_eq!([jobs[1].record().number("j"), jobs[2].record().number("j")], [200.0, 300.0]);
    wait_for_problem(&cluster, "cannot score every job: job 1: a stored value cannot be read");

    // This one fails only as it is saved.
    change("UPDATE settlements SET body = '?' || body WHERE key = (SELECT key FROM jobs WHERE id = 2)");
    change("REPLACE INTO tasks VALUES ('score', 2, 0, 0, 0, 0)");
    wait_for_problem(&cluster, "and 1 more");
    db.execute("UPDATE tasks SET due = 0, revision = revision + 1 WHERE queue = 'record'", []).unwrap();
    wait_for_problem(&cluster, "cannot write every record");

    change("UPDATE receipts SET body = substr(body, 2) WHERE job = 1");
    change("UPDATE settlements SET body = substr(body, 2) WHERE body LIKE '?%'");
    change("UPDATE tasks SET due = 0 WHERE queue = 'score' AND subject = 2");
    assert_eq!(jobs[0].record().number("j"), 100.0);
    wait_until_untroubled(&cluster);

    let later = cluster.seal().sign(Kind::Delivery, br#"[{"curve": {}}]"#, &[]).unwrap();
    let ack: Ack = serde_json::from_slice(Frame::parse(exchange(&cluster, later.bytes())).unwrap().body()).unwrap();
    assert_eq!(ack.passed_over, [0]);
    assert_metrics(&cluster, &["sratio_messages_passed_over_total 1"]);
    assert!(cluster.run("alice", "sratio status").ok().contains("Messages  1 unreadable"));
    cluster.wait_for_log("service", "skipped messages from 127.0.0.1");
}

#[test]
fn a_sensors_complaints_reach_slurmds_log_and_a_silent_service_is_not_called_absent() {
    let settings = "[[sensors.site]]\nname = \"pdu\"\nboundary = \"node\"\nunit = \"W\"\ncommand = [\"{dir}/bin/pdu\"]";
    let script = "#!/bin/sh\nprintf 'no route \\033[2J 100%%s\\n' >&2\nseq 50000 >&2\necho 250";
    let cluster = with_nodes(&["n1"]).without_service().file("ratio.toml", settings).program("pdu", script).start();
    cluster.wait_for_log("n1", "sensor site:pdu prints: no route \\u{1b}[2J 100%s");
    cluster.wait_for_log("n1", "sensor site:pdu prints: more, which is left out");
    assert_eq!(cluster.log("n1").matches("sensor site:pdu prints").count(), 21);

    let ask =
        || cluster.in_network(|| cluster.client().with_patience(Duration::from_secs(1)).ask::<()>(&())).unwrap_err();
    assert!(ask().to_string().contains("start `sratio serve`"));
    let _silent = cluster.in_network(|| TcpListener::bind(SERVICE_ADDRESS).unwrap());
    let busy = ask().to_string();
    assert!(busy.contains("it is busy") && !busy.contains("sratio serve"), "{busy}");
}
