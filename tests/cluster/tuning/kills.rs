use std::fs;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::harness::setting;

const HELPER: &str = "sratio tuning-proces[s]";
const STEPS: &str = "^slurmstepd";

#[test]
fn a_cap_comes_off_after_a_kill_of_each_process_and_after_a_reboot() {
    let start_up =
        "export NVML_STAND_IN={dir}/etc/cards\nmount --bind {dir}/etc/boot_id /proc/sys/kernel/random/boot_id";
    let cluster =
        with_two_cards(Node::new("n1"), CAPS).file("boot_id", "first\n").before_daemon("n1", start_up).start();
    let options = "--comment=tune:250W --gres=gpu:2 --no-requeue";

    // The tuning process dies between the first card and the second.
    cluster.write("etc/cards.stall0", "");
    let job = cluster.sbatch(options, "limits");
    wait_until("the first write", || limits(&cluster)[0] == "250000");
    cluster
        .run("root", &format!("pid=$(pgrep --full '{HELPER}'); kill -STOP $pid; rm ../etc/cards.stall0; kill -9 $pid"));
    job.wait_ended();
    assert!(!job.output().contains("250000"), "{}", job.output());
    wait_put_back(&cluster);

    let job = held(&cluster, options, "");
    kill_all(&cluster, STEPS);
    job.cancel();
    wait_put_back(&cluster);
    job.release();
    job.wait_ended();

    let job = held(&cluster, options, "");
    cluster.kill("n1");
    job.release();
    cluster.start_daemon("n1");
    job.wait_ended();
    wait_put_back(&cluster);

    let job = held(&cluster, options, "");
    cluster.kill("n1");
    kill_all(&cluster, &format!("{STEPS}|bin/hol[d]"));
    fs::write(cluster.path("etc/boot_id"), "second\n").unwrap();
    assert_eq!(limits(&cluster), ["250000"; 2]);
    cluster.start_daemon("n1");
    wait_put_back(&cluster);
    job.cancel();
}

/// `make test-soak` draws more.
#[test]
fn under_random_kills_no_job_sees_anothers_cap_and_every_card_ends_as_it_began() {
    let (rounds, seed) = (setting("RATIO_LIFE_ROUNDS", 1), setting("RATIO_SOAK_SEED", 1));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let cluster = with_two_cards(Node::new("n1"), CAPS).start();
    let mut jobs = Vec::new();
    for _ in 0..12 * rounds {
        let (tag, milliwatts) = [("250W", "250000"), ("200W", "200000"), ("off", "")][random.next_u32() as usize % 3];
        let options = format!("--comment=tune:{tag} --gres=gpu:{} --no-requeue", 1 + random.next_u32() % 2);
        let job = cluster.sbatch(&options, "limits; limits");
        // The draw decides how far the job has come.
        let pause = format!("sleep 0.{:03}", random.next_u32() % 400);
        match random.next_u32() % 4 {
            0 => {
                drop(cluster.run(
                    "root",
                    &format!("timeout 1 bash -c 'until kill -9 $(pgrep --full \"{HELPER}\"); do :; done'"),
                ))
            }
            1 => drop(cluster.run("root", &format!("{pause}; kill -9 $(pgrep --full '{STEPS}: .{}[.]')", job.id))),
            2 => drop(cluster.run("root", &format!("{pause}; cluster stop n1 KILL; cluster start n1"))),
            _ => drop(cluster.run("root", &pause)),
        }
        // A kill can leave the node drained, or the job held or without an end.
        cluster.run("root", "scontrol update node=n1 state=resume");
        jobs.push((job, milliwatts));
        if jobs.len() % 3 == 0 {
            cluster.run("root", "scancel --user alice");
        }
    }
    wait_put_back_with_no_job(&cluster);
    let seen =
        |job: &Job<'_>| job.output().lines().filter(|line| line.parse::<u32>().is_ok()).map(String::from).collect();
    let seen: Vec<(Vec<String>, &str)> = jobs.iter().map(|(job, own)| (seen(job), *own)).collect();
    for (limits, own) in &seen {
        assert!(limits.iter().all(|limit| limit == own || FOUND_MILLIWATTS.contains(&limit.as_str())), "{seen:?}");
    }
    assert!(seen.iter().any(|(limits, own)| limits.contains(&own.to_string())), "no job was capped: {seen:?}");
}

fn wait_put_back_with_no_job(cluster: &Cluster) {
    wait_until("the jobs to end", || cluster.run("root", "squeue --noheader").stdout.is_empty());
    wait_put_back(cluster);
}
