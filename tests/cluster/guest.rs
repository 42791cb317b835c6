//! Sharing a node's devices with its admin, and finding those that come late.

use crate::harness::{Node, assert_near, wait_until};
use crate::shares::{assert_gpus_drew, sensor_process, share, wait_for_sensor, wait_for_successor, with_nvidia};

const RELEASE: &str = "sratio sensors --node n1 --release-gpus";

#[test]
fn an_idle_node_lets_go_of_its_gpus_until_a_job_needs_them() {
    let cluster = with_nvidia(Node::new("n1").gpus(1).rapl(100), "0 300 counter\n", "").start();
    let holders = || cluster.run("root", "grep -l '/nvml[.]so' /proc/[0-9]*/maps").stdout.lines().count();
    wait_for_sensor(&cluster, "nvml:0");
    assert_eq!(holders(), 1);
    assert!(cluster.run("alice", RELEASE).err().contains("as root"));
    assert!(cluster.run("root", RELEASE).ok().contains("60 minutes"));
    cluster.wait_drawn("n1", 400.0);
    assert_eq!(holders(), 0);

    let job = cluster.sbatch("--exclusive --gres=gpu:1", "hold");
    job.wait_held();
    let process = wait_for_successor(&cluster, "nvml", 0);
    cluster.wait_drawn("n1", 300.0);
    assert!(cluster.run("root", RELEASE).err().contains("a job is running"));
    job.release();
    assert_near(job.record().number("j"), 400.0 * job.node_seconds(), 0.05);
    assert_gpus_drew(&share(&job), 300.0);

    // What `fuser -k /dev/nvidia*` does.
    cluster.wait_drawn("n1", 200.0);
    cluster.run("root", &format!("kill -KILL {process}")).ok();
    wait_until("the end of the process", || holders() == 0);
    cluster.wait_drawn("n1", 400.0);
    assert_eq!(sensor_process(&cluster, "nvml"), None);
    cluster.run("root", &format!("{RELEASE} 0")).ok();
    wait_for_successor(&cluster, "nvml", process);
    cluster.assert_balanced("n1", &[&job]);
}

#[test]
fn cards_that_come_late_are_found() {
    let cluster = with_nvidia(Node::new("n1").rapl(100), "0 300 counter\n", "")
        .sys_file("n1", "class/hwmon/hwmon0/power1_input", "90000000")
        .sys_file("n1", "class/hwmon/hwmon0/name", "amdgpu")
        .without_service()
        .start();
    ["nvml:0", "amdgpu:128"].into_iter().for_each(|id| wait_for_sensor(&cluster, id));
    cluster.write("etc/cards", "0 300 counter\n1 200 counter\n");
    cluster.run("root", "cd ../nodes/n1/sys/class/hwmon && cp -r hwmon0 hwmon1").ok();
    ["nvml:1", "amdgpu:129"].into_iter().for_each(|id| wait_for_sensor(&cluster, id));
}
