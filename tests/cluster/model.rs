//! Estimates on a live cluster. The meter of `n1` is simulated.

use serde_json::Value;

use crate::harness::{Cluster, Job, Node, assert_near, wait_for};

fn shown(cluster: &Cluster, job: &Job) -> Value {
    job.record();
    cluster.run("root", &format!("sratio show --json {}", job.id)).json()
}

#[test]
fn a_node_with_no_meter_is_estimated_from_its_partition_and_the_books_still_add_up() {
    let cluster = Cluster::builder().node(Node::new("n1").cray(400)).node(Node::new("n2")).start();
    let early = cluster.sbatch("-w n2 --exclusive", "sleep 1");
    let modelled = early.record().number("j");
    let metered: Vec<_> = (0..10).map(|_| cluster.sbatch("-w n1 --exclusive", "sleep 1")).collect();
    metered.iter().for_each(|job| drop(job.record()));
    let late = cluster.sbatch("-w n2 --exclusive", "sleep 1");
    let watts = |job| {
        let shown = shown(&cluster, job);
        shown["joules"].as_f64().unwrap() / shown["job"]["seconds"].as_f64().unwrap()
    };
    assert_near(watts(&late), 400.0, 0.2);
    assert_eq!(["box", "src"].map(|key| late.record().text(key).to_owned()), ["model", "inferred"]);
    let text = cluster.run("root", &format!("sratio show {}", late.id)).ok();
    assert!(text.contains("fitted on 10 whole-node jobs") && text.contains("replaces the model's figure"), "{text}");

    assert_eq!(early.record().number("j"), modelled);
    assert_eq!(cluster.run("root", "sratio rescore --json").json()["estimates_changed"], 1);
    assert_near(watts(&early), 400.0, 0.2);
    early.record_where(|record| record.number("j") != modelled);

    let report = wait_for("books that hold every job", || {
        let report = cluster.run("root", "sratio report --json").json();
        (report["cluster"]["unsettled_j"].as_f64()?.abs() < 0.01).then_some(report)
    });
    let books = |key: &str| report["cluster"][key].as_f64().unwrap();
    assert_near(books("jobs_j") + books("idle_j") + books("system_j"), books("meter_j"), 1e-5);
    assert_near(books("jobs_j") + books("outside_j"), report["total"]["joules"].as_f64().unwrap(), 1e-9);
    assert!(books("outside_j") > 400.0, "{report}");
}

#[test]
fn history_is_modelled_on_the_cores_that_slurmctld_reports() {
    let settings = "[service]\nbackfill-days = 1\npartial-after-seconds = 1\nestimate-after-seconds = 1\n\
        [model]\nmemory-watts-per-gb = 0";
    let builder = Cluster::builder().node(Node::new("n1").cores(4).threads(2)).file("ratio.toml", settings);
    let cluster = builder.set("JobAcctGatherType", "jobacct_gather/none").without_plugstack().without_service().start();
    let job = cluster.sbatch("-w n1 -c 4", "sleep 2");
    job.wait_ended();
    cluster.start_daemon("service");
    let shown = wait_for("the job", || {
        let shown = cluster.run("root", &format!("sratio show --json {}", job.id));
        shown.succeeded().then(|| shown.json())
    });
    let estimated = &shown["job"]["energy"]["estimated"];
    assert_eq!(estimated["load"]["hardware"]["threads_per_core"], 2, "{shown}");
    // Four of the eight threads: half of the node's 40 W, and at most two cores.
    let watts = shown["joules"].as_f64().unwrap() / shown["job"]["seconds"].as_f64().unwrap();
    assert!((20.0..=27.61).contains(&watts) && estimated["figure"]["threads_unknown"] == false, "{shown}");
}
