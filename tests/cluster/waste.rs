//! What a job is told of the cores and GPUs that it held and did not use.

use crate::harness::{Node, assert_near, wait_for};
use crate::shares::{wait_for_sensor, with_nvidia};

#[test]
fn unused_cores_and_gpus_are_priced_by_their_meters_and_get_a_hint() {
    let cards = "0 60 counter use 0 0\n1 300 counter use 90 1024\n";
    let cluster = with_nvidia(Node::new("n1").cores(32).gpus(2).rapl(100), cards, "").start();
    cluster.write("etc/ratio.toml", &cluster.read("etc/ratio.toml").replace("idle-watts = 0", "idle-watts = 100"));
    cluster.restart("n1");
    wait_for_sensor(&cluster, "nvml:1");
    let options = "--exclusive --gres=gpu:2 --comment='app:nap wrok:5GB project:Thesis'";
    let job = cluster.sbatch(options, "sratio tag accuracy:0.9; sleep 3; hold");
    assert!(job.message.contains("did you mean work:5GB?"), "{}", job.message);
    let rows = |options: &str| cluster.run("alice", &format!("sratio jobs --json {options}")).json()["rows"].take();
    let running = wait_for("the running job", || {
        rows("--project thesis -A physics").get(0).cloned().filter(|it| it["joules"].as_f64() > Some(0.0))
    });
    assert_eq!([&running["job"], &running["state"], &running["app"]], [job.id.as_str(), "RUNNING", "nap"]);
    assert_eq!(rows("--project other"), serde_json::json!([]));
    job.wait_held();
    job.release();
    let (joules, seconds) = (job.record().number("j"), job.node_seconds());
    assert!(job.output().contains("did you mean acc:0.9? Write key:value, where the key is one of work, acc, latency"));

    let [row]: [serde_json::Value; 1] = serde_json::from_value(rows("")).unwrap();
    let number = |value: &serde_json::Value| value.as_f64().unwrap();
    assert_eq!([&row["job"], &row["project"]], [job.id.as_str(), "thesis"]);
    assert_near(number(&row["joules"]), joules, 0.01);
    assert_near(number(&row["gpu_use"]), 0.45, 0.01);
    assert!(number(&row["cpu_use"]) < 1.0 / 32.0, "{row}");
    assert_near(number(&row["waste"]["idle_cores_j"]), 100.0 * seconds, 0.15);
    assert_near(number(&row["waste"]["idle_gpus_j"]), 60.0 * seconds, 0.35);
    let text = cluster.run("alice", &format!("sratio show {}", job.id)).ok();
    assert!(text.contains("used less than 1 of 32 cores: ask for fewer"), "{text}");
    assert!(cluster.run("bob", "sratio jobs").ok().contains("No jobs of user bob"));
}
