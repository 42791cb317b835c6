//! The service on a real cluster: under faults, beside other tools, and with clients that misbehave.

mod disk;
mod neighbours;
mod outages;
mod queries;
mod receipts;
mod soak;
mod strangers;
mod troubles;
mod upgrade;
mod upkeep;

use serde_json::Value;

use crate::harness::{Builder, Cluster, Job, Node, Record, wait_for, wait_until};

const WATTS: u32 = 400;

fn with_nodes(names: &[&str]) -> Builder {
    names.iter().fold(Cluster::builder(), |builder, name| builder.node(Node::new(name).cray(WATTS)))
}

/// Waits until a node has drawn some more energy, and says how much.
fn draw(cluster: &Cluster, node: &str) -> f64 {
    let before = cluster.meter_joules(node);
    wait_until("200 J", || cluster.meter_joules(node) > before + 200.0);
    cluster.meter_joules(node) - before
}

/// Runs a job that has `n1` to itself to its script's end, and gives what the meter counted while it was held.
fn metered_job<'a>(cluster: &'a Cluster, options: &str) -> (Job<'a>, f64) {
    // Slurm's own times are whole seconds, and a job of none has no score.
    let job = cluster.sbatch(&format!("--exclusive --nodelist=n1 {options}"), "sleep 1 & hold; wait");
    job.wait_held();
    let joules = draw(cluster, "n1");
    job.release();
    (job, joules)
}

/// The job's one record has all that was drawn while the job was held, and one node's draw over its run time.
#[track_caller]
fn assert_joules(cluster: &Cluster, job: &Job, record: &Record, held_joules: f64) {
    let (joules, line) = (record.number("j"), &record.line);
    assert_eq!(line.matches("cr=").count(), 1, "{line}");
    assert!(joules >= held_joules, "{held_joules} J were drawn: {line}");
    if record.text("rule") == "slurm" {
        return assert_eq!(joules, job.consumed_joules());
    }
    let shown = wait_shown(cluster, &job.id);
    let expected = f64::from(WATTS) * shown["attempts"][0]["nodes"][0]["share"]["seconds"].as_f64().unwrap();
    assert!((joules - expected).abs() <= 0.1 * expected + 20.0, "{expected} J were expected: {line}");
}

fn status(cluster: &Cluster) -> Value {
    cluster.run("root", "sratio status --json").json()
}

#[track_caller]
fn wait_for_problem(cluster: &Cluster, text: &str) {
    wait_until(&format!("status to say {text:?}"), || {
        status(cluster)["service"]["problems"].to_string().contains(text)
    });
}

#[track_caller]
fn wait_shown(cluster: &Cluster, id: &str) -> Value {
    let show = || Some(cluster.run("root", &format!("sratio show --json {id}"))).filter(|output| output.succeeded());
    wait_for(&format!("job {id} to be scored"), || Some(show()?.json()).filter(|shown| shown["is_running"] == false))
}

/// Changes ratio.toml, and waits until the service has read it.
#[track_caller]
fn reconfigure(cluster: &Cluster, settings: &str) {
    let reloads = || cluster.log("service").matches("read the settings again").count();
    let before = reloads();
    cluster.write("etc/ratio.toml", settings);
    wait_until("the service to read its settings", || reloads() > before);
}

/// Sends SIGKILL. slurmctld first gets to save its state, since it would forget or repeat the last seconds' jobs.
fn kill(cluster: &Cluster, daemon: &str) {
    if daemon == "slurmctld" {
        let name = format!("marker-{}", slurm_ratio::clock::now().wall.0);
        let marker = cluster.sbatch(&format!("--hold --job-name={name}"), "true");
        wait_until("slurmctld to save its state", || cluster.read("slurmctld/job_state").contains(&name));
        marker.cancel();
    }
    cluster.kill(daemon);
}
