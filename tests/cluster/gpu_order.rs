//! Which card Slurm means by the number that it gives a job.

use std::fs::{self, File};

use crate::harness::{Cluster, Job, Node};

#[test]
fn a_job_holds_the_card_of_the_type_that_it_asked_for_even_if_only_its_step_says_so() {
    let gres =
        "Name=gpu Type=a100 File={dir}/nodes/n1/dev/nvidia[1,0]\nName=gpu Type=t4 File={dir}/nodes/n1/dev/nvidia2";
    let cluster = Cluster::builder()
        .node(Node::new("n1").gpus(3).cray(400))
        .file("gres.conf", gres)
        .before_daemon("slurmctld", "sed -i s/Gres=gpu:3/Gres=gpu:t4:1,gpu:a100:2/ {dir}/etc/slurm.conf")
        .start();
    let cards = |job: &Job| {
        let shares = job.shares();
        let held = shares.last().unwrap()["held"]["gpus"].as_array().unwrap();
        held.iter().map(|claim| claim["card"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    let [t4, a100s] = ["t4:1", "a100:2"].map(|kind| cluster.sbatch(&format!("--gres=gpu:{kind}"), "sleep 0.2"));
    assert_eq!([cards(&t4), cards(&a100s)], [vec![2], vec![1, 0]]);

    // A node that has lost its ledger knows as little as one whose prolog was told of no GPUs.
    let late = cluster.sbatch("--gres=gpu:t4:1", "hold; srun sleep 0.2");
    late.wait_held();
    let ledger = cluster.path("nodes/n1/spool/ratio/ledger");
    let file = File::open(&ledger).unwrap();
    file.lock().unwrap();
    fs::write(&ledger, "").unwrap();
    drop(file);
    late.release();
    assert_eq!(cards(&late), [2]);
}
