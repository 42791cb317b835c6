//! What draws power now, and each job's curve. The right values are the simulated meters' watts.

mod inside;
mod prometheus;

use serde_json::Value;

use crate::harness::{Cluster, Job, RESERVED, assert_near, wait_for, wait_until};

fn top(cluster: &Cluster, user: &str) -> Value {
    cluster.run(user, "sratio top --json").json()
}

fn shown(cluster: &Cluster, job: &Job) -> Value {
    cluster.run("alice", &format!("sratio show --json {}", job.id)).json()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn is_near(value: &Value, watts: f64) -> bool {
    value.as_f64().is_some_and(|value| (value - watts).abs() <= 0.03 * watts + 1.0)
}

/// The job's row in `top`, once it has these watts.
#[track_caller]
fn wait_drawing(cluster: &Cluster, job: &Job, watts: f64, is_partial: bool) -> Value {
    wait_for(&format!("job {} to draw {watts} W", job.id), || {
        let is_it =
            |row: &&Value| row["job"] == job.id && is_near(&row["watts"], watts) && row["partial"] == is_partial;
        top(cluster, "alice")["jobs"].as_array().unwrap().iter().find(is_it).cloned()
    })
}

/// Checks that the curve has no gap and no fine point, and that it adds up to `joules`.
#[track_caller]
fn curve(shown: &Value, joules: f64) -> Vec<Value> {
    let (points, mut end, mut sum) = (shown["timeline"].as_array().unwrap(), 0.0, 0.0);
    for point in points {
        let seconds = number(&point["seconds"]);
        assert!(number(&point["start_s"]) == end && (seconds >= 10.0 || points.len() == 1), "{shown:#}");
        (end, sum) = (end + seconds, sum + seconds * number(&point["watts"]));
    }
    assert!((sum - joules).abs() <= 1.0, "{sum} J in the curve, of {joules}: {shown:#}");
    points.iter().map(|point| point["watts"].clone()).collect()
}

#[test]
fn a_job_is_followed_over_its_nodes_while_it_runs_and_keeps_its_curve() {
    let cluster = Cluster::builder().with_brief_hangs().file("ratio.toml", RESERVED).start();
    let job = cluster.sbatch(
        "-N2 --exclusive --job-name='<b>&'",
        "hold; scontrol update job=$SLURM_JOB_ID NodeList=n1; hold shrunk",
    );
    let row = wait_drawing(&cluster, &job, 500.0, false);
    assert_near(number(&row["joules"]), 500.0 * number(&row["seconds"]), 0.1);
    assert!(row["account"] == "physics" && row["nodes"] == 2 && row["box"] == "node", "{row}");
    wait_until("a whole point", || number(&shown(&cluster, &job)["running"]["seconds"]) > 11.0);
    let nodes = top(&cluster, "bob")["nodes"].clone();
    assert!(
        nodes[0]["node"] == "n1" && is_near(&nodes[0]["watts"], 400.0) && is_near(&nodes[1]["watts"], 100.0),
        "{nodes}"
    );

    cluster.set_watts("n1", 200);
    private_data_holds(&cluster, &job);
    wait_drawing(&cluster, &job, 300.0, false);
    let running = shown(&cluster, &job);
    assert!(running["is_running"] == true && running["job"].is_null() && running["cr"].is_null(), "{running}");
    assert!(is_near(&curve(&running, number(&running["joules"]))[0], 500.0), "{running}");

    job.release();
    cluster.wait_held("shrunk");
    cluster.restart("service");
    let row = wait_drawing(&cluster, &job, 200.0, false);
    assert!(number(&row["joules"]) > number(&running["joules"]), "{row}");
    assert!(shown(&cluster, &job)["running"]["by_node"][1]["age_s"].is_null());
    cluster.release("shrunk");

    let joules = job.record().number("j");
    let ended = shown(&cluster, &job);
    let watts = curve(&ended, joules);
    assert!(
        is_near(&watts[0], 500.0) && is_near(&ended["peak_watts"], 500.0) && ended["is_running"] == false,
        "{ended}"
    );
    assert!(watts.len() >= 3 && number(watts.last().unwrap()) < 310.0, "{watts:?}");
    assert_eq!(top(&cluster, "alice")["jobs"], Value::Array(Vec::new()));
    let text = cluster.run("alice", &format!("sratio show {} --svg .", job.id)).ok();
    assert!(text.contains("Power over time") && text.ends_with("Drew ./job-1.svg"), "{text}");
    assert!(cluster.read("work/job-1.svg").contains("<title>Job 1 (&lt;b&gt;&amp;)"));
}

fn private_data_holds(cluster: &Cluster, job: &Job) {
    cluster.run("root", "echo PrivateData=jobs >>../etc/slurmdbd.conf").ok();
    wait_until("the job to be hidden", || top(cluster, "bob")["restricted"] == true);
    let seen = top(cluster, "bob");
    assert!(seen["all_jobs"]["count"] == 0 && seen["jobs"][0].is_null(), "{seen}");
    assert!(seen["nodes"][0]["node"] == "n1" && seen["nodes"][0]["jobs"].is_null(), "{seen}");
    assert!(cluster.run("bob", &format!("sratio show {}", job.id)).err().contains("no job 1 is known"));
    let results = cluster.path("nodes/n1/spool/ratio/results/1");
    let as_if_inside = format!("SLURM_JOB_ID=1 SRATIO_RESULTS={} sratio show", results.display());
    assert_eq!(cluster.run("bob", &as_if_inside).ok(), "");
    assert!(cluster.run("alice", &as_if_inside).ok().contains("So far"));
    assert!(!prometheus::get(cluster, 6830, "/metrics").contains("sratio_job_watts"));

    cluster.run("root", "echo PrivateData=nodes >>../etc/slurm.conf").ok();
    wait_until("the nodes to be hidden", || top(cluster, "alice")["all_nodes"].is_null());
    assert!(top(cluster, "alice")["nodes"][0].is_null() && top(cluster, "root")["nodes"][0].is_object());
    assert!(!prometheus::get(cluster, 6830, "/metrics").contains("watts"));
}
