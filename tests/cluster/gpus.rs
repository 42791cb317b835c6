//! What a job is told of the GPUs that it held.

use serde_json::json;

use crate::harness::{Cluster, Node, assert_near, wait_for};
use crate::shares::{wait_for_sensor, with_nvidia};

#[test]
fn a_card_with_no_meter_is_modelled_and_labelled_and_each_cards_use_is_kept() {
    let cards = "0 300 counter use 80 2048\n1 0 none use 0 512\n";
    let builder = with_nvidia(Node::new("n1").gpus(2).rapl(100), cards, "model.gpu-watts = 250");
    // No driver answers there, and no job has to run there for doctor to see it.
    let cluster = builder.node(Node::new("n2").gpus(2).rapl(100)).start();
    wait_for_sensor(&cluster, "nvml:0");
    let job = cluster.sbatch("-w n1 --exclusive --gres=gpu:2", "hold");
    job.wait_held();
    cluster.wait_drawn("n1", 400.0);
    job.release();

    let (record, seconds) = (job.record(), job.node_seconds());
    assert_eq!(["box", "src"].map(|key| record.text(key)), ["cpu+gpu+model", "inferred"]);
    assert_near(record.number("gpu-model"), 250.0 * seconds, 0.01);
    assert_near(job.consumed_joules(), record.number("j") - record.number("gpu-model"), 0.01);
    assert_near(job.consumed_joules(), 400.0 * seconds, 0.15);
    cluster.assert_balanced("n1", &[&job]);

    let shown = cluster.run("alice", &format!("sratio show --json {}", job.id)).json();
    assert_near(shown["gpu_use"].as_f64().unwrap(), 0.4, 1e-6);
    assert_eq!(shown["job"]["energy"]["gpus"]["peak_memory_bytes"], json!(2048_u64 << 20));
    let text = cluster.run("alice", &format!("sratio show {}; sratio report --user alice", job.id)).ok();
    let says = ["card 0: 80% busy", "estimated for card 1", "jobs whose GPUs had no sensor", "a model for GPUs"];
    assert!(says.iter().all(|words| text.contains(words)), "{text}");
    let doctor = || Some(cluster.run("root", "sratio doctor").stdout);
    wait_for("doctor's warning", || doctor().filter(|text| text.contains("GPUs on n1,n2 have no sensor")));
}

#[test]
fn a_partition_of_an_mi300_pays_an_eighth_of_its_card() {
    let mut builder =
        Cluster::builder().node(Node::new("n1").gpus(10).rapl(100)).file("ratio.toml", "attribution.idle-watts = 100");
    for (card, microwatts) in [(128, "640000000"), (136, "80000000")] {
        let (chip, render) = (format!("class/hwmon/hwmon{card}"), format!("device/drm/renderD{card}/dev"));
        for (file, text) in [("name", "amdgpu"), ("power1_input", microwatts), (&render, "")] {
            builder = builder.sys_file("n1", &format!("{chip}/{file}"), text);
        }
        for part in 0..8 {
            let text = format!("location_id {}\ndrm_render_minor {}\n", card << 8 | part, card + part);
            builder =
                builder.sys_file("n1", &format!("class/kfd/kfd/topology/nodes/{}/properties", card + part), &text);
        }
    }
    let cluster = builder.start();
    wait_for_sensor(&cluster, "amdgpu:136");
    // Debian's Slurm cannot detect GPUs, so only we are shown the file that such a site has.
    cluster.write("etc/gres.conf", "AutoDetect=rsmi\n");
    let job = cluster.sbatch("--gres=gpu:9", "sleep 1");
    let share = job.shares().remove(0);
    let held = json!([{"card": 128, "parts": 8, "of": 8}, {"card": 136, "parts": 1, "of": 8}]);
    assert_eq!(share["held"]["gpus"], held);
    assert_near(share["tally"]["gpus"]["136"].as_f64().unwrap() / 1e6, 10.0 * job.node_seconds(), 0.05);
}
