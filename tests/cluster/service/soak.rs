//! Mixed jobs while daemons are killed at random. `make test-soak` runs it with 5,000 jobs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, thread};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{kill, status};
use crate::harness::{Cluster, Node, Record, assert_near, wait_until};

const JOBS_IN_A_WAVE: usize = 12;
const DAEMONS: [&str; 5] = ["service", "slurmdbd", "slurmctld", "service", "mariadb"];
/// Only in a long run: Slurm may take minutes to get over a slurmd that died during a launch.
const NODES: [&str; 2] = ["n1", "n2"];
const LONG_RUN: usize = 500;
const STUCK: Duration = Duration::from_secs(20);
/// sbatch's arguments, and how many jobs they make. Each job is tagged with an RA of its own.
const KINDS: [(&str, usize); 8] = [
    ("--wrap true", 1),
    ("--wrap 'sleep 0.3; sratio tag acc:1'", 1),
    ("--nodes=2 --wrap 'srun true'", 1),
    ("--cpus-per-task=3 --wrap 'srun --overlap sleep 0.2 & srun --overlap true; wait'", 1),
    ("--array=0-3 --wrap true", 4),
    ("--wrap 'exit 3'", 1),
    ("--wrap 'scancel $SLURM_JOB_ID; sleep 60'", 1),
    ("--hold --job-name=marker --wrap true", 0),
];

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

#[test]
fn every_job_that_ran_has_one_right_record_and_every_ledger_balances() {
    let (wanted, seed) = (setting("RATIO_SOAK_JOBS", 60) as usize, setting("RATIO_SOAK_SEED", 1));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut below = |limit: usize| random.next_u32() as usize % limit;
    let nodes = [Node::new("n1").cray(400).cores(8), Node::new("n2").rapl(100).cores(8)];
    let builder = nodes.into_iter().fold(Cluster::builder(), |builder, node| builder.node(node));
    // A launch that a kill interrupts makes Slurm requeue the job, which then waits for its credential to expire.
    let cluster = builder.set("AuthInfo", "cred_expire=5").set("BatchStartTimeout", "5").set("MinJobAge", "30").start();

    let (mut jobs, mut kills) = (0, 0);
    let victims = [&DAEMONS[..], if wanted >= LONG_RUN { &NODES } else { &[] }].concat();
    let first_victim = below(victims.len());
    while jobs < wanted {
        let (mut wave, goal) = (String::new(), jobs + JOBS_IN_A_WAVE.max(wanted / 100));
        while jobs < goal {
            let ((arguments, count), ra) = (KINDS[below(KINDS.len())], 1 + below(99));
            wave += &format!("sbatch -Q -o /dev/null --comment=ra:{} {arguments} || exit\n", ra as f64 / 100.0);
            jobs += count;
        }
        cluster.run("alice", &wave).ok();
        let victim = victims[(first_victim + kills) % victims.len()];
        thread::sleep(Duration::from_millis(below(500) as u64));
        kill(&cluster, victim);
        thread::sleep(Duration::from_millis(below(1500) as u64));
        cluster.start_daemon(victim);
        kills += 1;
        drain(&cluster, JOBS_IN_A_WAVE);
    }
    drain(&cluster, 0);
    cluster.run("root", "scancel --state=PENDING --partition=all").ok();
    println!("{jobs} jobs, {kills} kills, seed {seed}");
    check(&cluster, jobs);
}

/// Waits until at most `left` jobs are unfinished. Where Slurm has lost track of one, it does what an admin would.
fn drain(cluster: &Cluster, left: usize) {
    loop {
        let queue = || cluster.run("root", "squeue --noheader --array --format '%j %i %T %r' | grep -v ^marker").stdout;
        let (before, mut since) = (queue(), Instant::now());
        if before.lines().count() <= left {
            return;
        }
        wait_until(
            &format!(
                "the queue to move:
{before}"
            ),
            || {
                if since.elapsed() > STUCK {
                    println!(
                        "stuck:
{before}"
                    );
                    NODES.iter().for_each(|node| cluster.restart(node));
                    cluster.run("root", "for node in n1 n2; do scontrol update NodeName=$node State=resume; done");
                    for id in before.lines().filter_map(|job| job.split(' ').nth(1)) {
                        cluster
                            .run("root", &format!("scontrol release {id}; scontrol update JobId={id} StartTime=now"));
                    }
                    since = Instant::now();
                }
                queue() != before
            },
        );
    }
}

fn check(cluster: &Cluster, jobs: usize) {
    let fields = "JobID,JobName,State,NNodes,ConsumedEnergyRaw,Comment,SystemComment";
    let (mut table, mut last) = (String::new(), String::new());
    wait_until("every record", || {
        table = cluster.run("root", &format!("sacct -aXnP -S 2000-01-01 -o {fields}")).stdout;
        let health = status(cluster);
        let recorded = table.lines().filter(|row| row.contains("cr=")).count();
        let waiting = format!("{recorded} records; {} to score", health["jobs_to_score"]);
        if std::mem::replace(&mut last, waiting) != last {
            println!("{last}");
        }
        recorded == jobs && health["jobs_to_score"] == 0 && health["records_to_write"] == 0
    });
    let (mut joules, mut notes, mut compared) = (0.0, BTreeMap::new(), 0);
    for row in table.lines() {
        let [id, name, state, nodes, slurm_joules, comment, field] = row.split('|').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let Some(record) = Record::parse(field) else {
            assert!(name.starts_with("marker"), "{row}");
            continue;
        };
        let shown = cluster.run("root", &format!("sratio show --json {id}")).json();
        assert_eq!(shown["record"], field, "{row}");
        assert_eq!(format!("ra:{}", record.text("ra")), comment, "{row}");
        let note = record.get("note").unwrap_or("none");
        assert_eq!(note.contains("failed"), state != "COMPLETED", "{row}");
        *notes.entry(note.to_owned()).or_insert(0) += 1;
        let shares = shown["attempts"].as_array().unwrap().iter().flat_map(|it| it["nodes"].as_array().unwrap());
        joules += shares.filter_map(|node| node["joules"].as_f64()).sum::<f64>();
        if note == "none" {
            let [a, eerc, ra] = ["a", "eerc", "ra"].map(|key| record.number(key));
            assert_near(record.number("cr"), a * eerc / ra, 0.002);
        }
        // Slurm loses its own figure when a node's slurmd is away as the step ends.
        if let Some(slurm) = slurm_joules.parse::<f64>().ok().filter(|&it| it > 0.0 && record.get("tries").is_none()) {
            assert!((record.number("j") - slurm).abs() <= nodes.parse::<f64>().unwrap(), "{row}");
            compared += 1;
        }
    }
    let books = cluster.run("root", "sratio ledger --json").json();
    let rows = books["rows"].as_array().unwrap();
    assert!(rows.len() == 2 && rows.iter().all(|row| row["balanced"] == true), "{books}");
    assert_near(joules, rows.iter().map(|row| row["jobs_j"].as_f64().unwrap()).sum(), 1e-9);
    assert!(compared * 2 > jobs, "only {compared} jobs have Slurm's figure");
    println!("{joules:.0} J in the jobs and in the ledgers; {compared} agree with Slurm's figure; notes: {notes:?}");
}
