//! What the service makes of rows that are not the usual one for each job.

use crate::harness::{Cluster, Job, Node};

fn shown(cluster: &Cluster, job: &Job) -> serde_json::Value {
    job.record();
    cluster.run("root", &format!("sratio show --json {}", job.id)).json()
}

#[test]
fn a_suspended_job_has_the_run_time_of_its_own_clock() {
    let cluster = Cluster::builder().node(Node::new("n1").cray(400)).start();
    let job = cluster.sbatch("--exclusive", "while echo $EPOCHREALTIME; do sleep 0.1; done & hold; kill $!");
    job.wait_held();
    cluster.wait_drawn("n1", 400.0 * 6.0);
    cluster.run("root", &format!("scontrol suspend {}", job.id)).ok();
    cluster.wait_drawn("n1", 400.0 * 8.0);
    cluster.run("root", &format!("scontrol resume {}", job.id)).ok();
    cluster.wait_drawn("n1", 400.0 * 2.0);
    job.release();

    let seconds = shown(&cluster, &job)["job"]["seconds"].as_f64().unwrap();
    let ticks: Vec<f64> = job.output().lines().filter_map(|line| line.parse().ok()).collect();
    let gaps = || ticks.windows(2).map(|pair| pair[1] - pair[0]);
    let stopped = gaps().fold(0.0, f64::max);
    let ran = gaps().sum::<f64>() - stopped;
    // The node is held a little longer than the script runs.
    assert!(stopped > 4.0 && (ran - 3.0..ran + stopped * 0.75).contains(&seconds), "{seconds} s for {ran} s");
}
