//! `sratio show` as the last line of a script.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use slurm_ratio::wire::Kind;

use super::{curve, number, shown, top, wait_drawing};
use crate::harness::{Cluster, Job, Node, RESERVED, SERVICE_ADDRESS, wait_until};

/// The first line is the seconds from the script's start to just before `show`.
const SCRIPT: &str = "start=$EPOCHREALTIME; sleep 1.5; awk \"BEGIN { print $EPOCHREALTIME - $start }\"\n\
    set -e; sratio show --json 2>remarks-$SLURM_JOB_ID";

/// The figure is no older than the script's own clock, and no more than the job's in the end.
#[track_caller]
fn last_words(job: &Job, watts: f64) -> Value {
    assert_eq!(job.wait_ended(), "COMPLETED");
    let output = job.output();
    let (seconds, json) = output.split_once('\n').unwrap();
    let said: Value = serde_json::from_str(json).unwrap_or_else(|_| panic!("{output}"));
    let least = watts * (seconds.parse::<f64>().unwrap() - 0.1);
    assert!((least..=job.consumed_joules() + 1.0).contains(&number(&said["joules"])), "{output}");
    said
}

#[test]
fn a_job_hears_its_own_fresh_figure_whatever_the_service_does() {
    let builder = Cluster::builder().node(Node::new("n1").cray(400)).file("ratio.toml", RESERVED);
    let cluster = builder.set("AuthInfo", "cred_expire=5").start();
    cluster.run("root", "sratio factor add carbon 3600 --source trial").ok();
    assert!(cluster.run("alice", "sratio show").err().contains("not inside a job"));
    let array = cluster.sbatch("-c2 --array=7-8", SCRIPT);
    let said = last_words(&array.task(7), 200.0);
    assert!(said["id"] == array.task(7).id && said["running"]["partial"] == false, "{said}");
    assert!((number(&said["co2e_g"]) * 1e3 / number(&said["joules"]) - 1.0).abs() < 1e-6, "{said}");

    let again = cluster.sbatch("-c1 --array=3", "hold");
    let task = again.task(3);
    let first = number(&wait_drawing(&cluster, &task, 100.0, false)["joules"]);
    assert!(cluster.run("alice", &format!("sratio show {}", again.id)).ok().contains("J so far"));
    cluster.run("root", &format!("scontrol requeue {}", task.id)).ok();
    wait_until("the next attempt", || {
        let shown = cluster.run("alice", &format!("sratio show --json {}", task.id));
        shown.succeeded() && shown.json()["running"]["tries"] == 2
    });
    let both = shown(&cluster, &task);
    assert!(number(&both["attempts"][0]["joules"]) >= first && number(&both["joules"]) > first + 50.0, "{both}");
    curve(&both, number(&both["joules"]));
    again.release();
    let joules = task.record_where(|record| record.get("tries") == Some("2")).number("j");
    curve(&shown(&cluster, &task), joules);

    let signal = |name| cluster.run("root", &format!("kill -{name} {}", cluster.pid("service"))).ok();
    signal("STOP");
    let frozen = cluster.sbatch("-c4", SCRIPT);
    assert!(last_words(&frozen, 400.0)["co2e_g"].is_null());
    assert!(cluster.read(&format!("work/remarks-{}", frozen.id)).contains("did not answer within 3 s"));
    let late = cluster.seal().sign(Kind::Query, &pulse("late"), &[]).unwrap();
    cluster.in_network(|| TcpStream::connect(SERVICE_ADDRESS).unwrap().write_all(late.bytes()).unwrap());
    signal("CONT");
    only_a_prompt_pulse_counts(&cluster);
    cluster.stop("service");
    let broken = "sratio show >/dev/full; sratio show --svg /nowhere/a.svg; SRATIO_RESULTS= sratio show";
    last_words(&cluster.sbatch("-c4", &format!("{SCRIPT}\n{{ {broken}; }} &>/dev/null")), 400.0);
    let by_raw_id = cluster.sbatch("-c2 --array=1-2", &SCRIPT.replace("--json", "--json $SLURM_JOB_ID"));
    last_words(&by_raw_id.task(1), 200.0);
}

fn pulse(node: &str) -> Vec<u8> {
    let body = json!({"node": node, "draw": {"watts": 5, "box": "node", "src": "metered"}});
    serde_json::to_vec(&json!({"name": "pulse", "body": body})).unwrap()
}

/// One that has waited for a frozen service, until its node gave up, is of unknown age.
fn only_a_prompt_pulse_counts(cluster: &Cluster) {
    let prompt = cluster.seal().sign(Kind::Query, &pulse("prompt"), &[]).unwrap();
    let mut open = cluster.in_network(|| TcpStream::connect(SERVICE_ADDRESS).unwrap());
    open.write_all(prompt.bytes()).and_then(|()| open.read_to_end(&mut Vec::new())).unwrap();
    let nodes = top(cluster, "root")["nodes"].to_string();
    assert!(nodes.contains("prompt") && !nodes.contains("late"), "{nodes}");
}
