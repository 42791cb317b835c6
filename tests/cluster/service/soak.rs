//! Mixed jobs while daemons are killed at random. `make test-soak` runs it with 5,000 jobs.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use slurm_ratio::domain::record;
use slurm_ratio::store::Store;

use super::{kill, status};
use crate::harness::{Cluster, Node, Record, assert_near, setting, wait_until};

const JOBS_IN_A_WAVE: usize = 12;
const DAEMONS: [&str; 3] = ["service", "slurmdbd", "service"];
/// Only in a long run. Killed at a bad moment, these make Slurm itself lose jobs and rows, and take minutes over it.
const LOSSY_DAEMONS: [&str; 4] = ["slurmctld", "n1", "mariadb", "n2"];
const LONG_RUN: usize = 500;
const STUCK: Duration = Duration::from_secs(10);
/// Longer than the service waits for a receipt and then takes to sweep.
const SETTLED: Duration = Duration::from_secs(150);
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
    let victims = [&DAEMONS[..], if wanted >= LONG_RUN { &LOSSY_DAEMONS } else { &[] }].concat();
    let first_victim = below(victims.len());
    while jobs < wanted {
        let (mut wave, goal) = (String::new(), jobs + JOBS_IN_A_WAVE.max(wanted / 50));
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
        // It ends itself if MariaDB goes away while it stores a job's start.
        if victim == "mariadb" && !cluster.is_running("slurmdbd") {
            cluster.start_daemon("slurmdbd");
        }
        println!("{jobs} jobs; killed {victim}");
    }
    drain(&cluster, 0);
    cluster.run("root", "scancel --state=PENDING --partition=all").ok();
    println!("{jobs} jobs, {kills} kills, seed {seed}");
    check(&cluster, jobs);
}

/// Waits until at most `left` jobs are unfinished.
fn drain(cluster: &Cluster, left: usize) {
    let queue = || cluster.run("root", "squeue --noheader --array --format '%j %i %T %r' | grep -v ^marker").stdout;
    loop {
        let (before, mut since) = (queue(), Instant::now());
        if before.lines().count() <= left {
            return;
        }
        wait_until(&format!("the queue to move:\n{before}"), || {
            thread::sleep(Duration::from_millis(200));
            if since.elapsed() > STUCK {
                unstick(cluster, &before);
                since = Instant::now();
            }
            queue() != before
        });
    }
}

/// Where Slurm has lost track of jobs, does what an admin would.
fn unstick(cluster: &Cluster, queue: &str) {
    let stuck: Vec<_> = queue.lines().filter(|job| !job.ends_with("Priority")).collect();
    println!("stuck: {stuck:?}");
    // It then sends again what a killed slurmd had taken and not done.
    cluster.restart("slurmctld");
    cluster.run("root", "for node in n1 n2; do scontrol update NodeName=$node State=resume; done");
    for job in stuck {
        let id = job.split(' ').nth(1).unwrap();
        // slurmctld waits for ever for a prolog or a launch that died with its slurmd.
        let action = if job.contains("RUNNING") { "requeue" } else { "release" };
        cluster.run("root", &format!("scontrol {action} {id}; scontrol update JobId={id} StartTime=now"));
    }
}

/// sacct's rows once every job has a record, or once nothing changes any more.
fn final_rows(cluster: &Cluster, jobs: usize) -> String {
    let fields = "JobIDRaw,JobID,JobName,State,NNodes,ConsumedEnergyRaw,Comment,SystemComment";
    let (mut last, mut since) = (String::new(), Instant::now());
    loop {
        let health = status(cluster);
        let table = cluster.run("root", &format!("sacct -aXnP -S 2000-01-01 -o {fields}")).stdout;
        let is_idle = health["jobs_to_score"] == 0 && health["records_to_write"] == 0;
        if table != last {
            since = Instant::now();
        }
        if (is_idle && table == last && table.matches("cr=").count() == jobs) || since.elapsed() > SETTLED {
            return table;
        }
        last = table;
        thread::sleep(Duration::from_millis(jobs as u64));
    }
}

#[derive(Debug, Default)]
struct Sums {
    records: usize,
    joules: f64,
    agree_with_slurm: usize,
    notes: BTreeMap<String, usize>,
}

fn check(cluster: &Cluster, jobs: usize) {
    let (table, mut sums) = (final_rows(cluster, jobs), Sums::default());
    let store = Store::open(&cluster.path("state/ratio.db")).unwrap();
    let all_ids = cluster.run("root", "sacct -aDXnP -S 2000-01-01 -o JobIDRaw").ok();
    let wrong = |row| Some(format!("{}: {row}", check_row(&store, row, &all_ids, &mut sums).err()?));
    let faults: Vec<_> = table.lines().filter_map(wrong).collect();
    let books = cluster.run("root", "sratio ledger --json").json();
    let rows = books["rows"].as_array().unwrap();
    let booked: f64 = rows.iter().map(|row| row["jobs_j"].as_f64().unwrap()).sum();
    println!("{sums:?}; the ledgers hold {booked} J of jobs");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    // Slurm also loses whole rows with slurmctld's or MariaDB's last seconds. Their receipts must still be there.
    println!("Slurm lost or spoilt the rows of {} jobs", jobs.saturating_sub(sums.records));
    assert!(sums.records >= if jobs < LONG_RUN { jobs } else { jobs * 95 / 100 });
    let receipts = (1..=2 * jobs as u32).flat_map(|id| store.receipts(id).unwrap());
    let received = receipts.filter_map(|filed| Some(filed.receipt.share?.tally.energy.total().joules())).sum();
    assert_near(received, booked, 1e-9);
    assert!(rows.len() == 2 && rows.iter().all(|row| row["balanced"] == true), "{books}");
    assert!(sums.joules <= booked * (1.0 + 1e-9));
    // In a long run, a killed slurmctld forgets a start and runs the job again elsewhere. The first run has no row.
    if jobs < LONG_RUN {
        assert_near(sums.joules, booked, 1e-9);
    }
    assert!(sums.agree_with_slurm * 2 > jobs);
    let rowless = check_report(cluster, &store, jobs, booked);
    println!("{rowless} J are under jobs not yet scored");
    assert!(rowless == 0.0 || jobs >= LONG_RUN, "{rowless} J are in no job");
}

/// Each receipt is in one job of the report, or else under "jobs not yet scored", and the report has nothing besides.
/// Gives the joules of the latter, whose rows Slurm has lost.
fn check_report(cluster: &Cluster, store: &Store, jobs: usize, booked: f64) -> f64 {
    let (mut stored, mut settled, mut rowless) = (0, 0.0, 0.0);
    for id in 1..=2 * jobs as u32 {
        let settlement = |(key, _)| store.settlement(key).unwrap().unwrap();
        let settlements: Vec<_> = store.jobs_with_id(id).unwrap().into_iter().map(settlement).collect();
        stored += settlements.len();
        for filed in store.receipts(id).unwrap() {
            let joules = filed.receipt.share.map_or(0.0, |share| share.tally.energy.total().joules());
            match settlements.iter().flat_map(|it| it.receipts()).filter(|&key| key == filed.key).count() {
                0 => rowless += joules,
                1 => settled += joules,
                times => panic!("a receipt of job {id} counts {times} times"),
            }
        }
    }
    let report = cluster.run("root", "sratio report --json").json();
    let (total, books) = (&report["total"], &report["cluster"]);
    assert_eq!(total["jobs"], stored, "{report:#}");
    for (figure, joules) in [(&total["joules"], settled), (&books["unsettled_j"], rowless), (&books["outside_j"], 0.0)]
    {
        assert!((figure.as_f64().unwrap() - joules).abs() <= booked * 1e-9, "{figure} J for {joules} in {report:#}");
    }
    rowless
}

/// Names the fault, so that one long run shows all that there are.
fn check_row(store: &Store, row: &str, all_ids: &str, sums: &mut Sums) -> anyhow::Result<()> {
    let [id, label, name, state, nodes, slurm_joules, comment, field] = row.split('|').collect::<Vec<_>>()[..] else {
        bail!("not eight fields");
    };
    let Some(record) = Record::parse(field) else {
        // After a kill Slurm may never close a row, or leave a task's without the index that singles it out.
        let is_spoilt = ["RUNNING", "PENDING"].contains(&state) || label.contains('[');
        ensure!(name.starts_with("marker") || is_spoilt, "no record");
        return Ok(());
    };
    let stored = store.jobs_with_id(id.parse()?)?;
    // A killed slurmctld gives away the ids that it had not saved, and sacct shows only the later job.
    let rows = all_ids.lines().filter(|other| *other == id).count();
    let Some((key, job)) = stored.last().filter(|_| stored.len() <= rows) else {
        bail!("stored {} times for {rows} rows", stored.len());
    };
    let (settled, receipts) = (store.settlement(*key)?.unwrap_or_default(), store.receipts(job.id)?);
    let used = receipts.iter().filter(|filed| settled.receipts().any(|key| key == filed.key));
    let shares: Vec<_> = used.filter_map(|filed| filed.receipt.share.as_ref()).collect();
    let note = record.get("note").unwrap_or("none");
    sums.records += 1;
    sums.joules += shares.iter().map(|share| share.tally.energy.total().joules()).sum::<f64>();
    *sums.notes.entry(note.into()).or_default() += 1;

    ensure!(record::line(job).as_deref() == Some(field), "the service has {:?}", record::line(job));
    ensure!(format!("ra:{}", record.text("ra")) == comment, "another job's RA");
    ensure!(note.contains("failed") == (state != "COMPLETED"), "the wrong outcome");
    if note == "none" {
        let [cr, a, eerc, ra] = ["cr", "a", "eerc", "ra"].map(|key| record.text(key).parse::<f64>());
        ensure!((a? * eerc? / ra? / cr? - 1.0).abs() <= 0.002, "CR does not follow from the line");
    }
    // Slurm loses its own figure when a node's slurmd is away as the step ends, and a killed slurmctld
    // may forget that a job has run, and run it again.
    let ran_once = record.get("tries").is_none() && shares.len() <= nodes.parse()?;
    if let Some(slurm) = slurm_joules.parse::<f64>().ok().filter(|&it| it > 0.0 && ran_once) {
        ensure!((record.text("j").parse::<f64>()? - slurm).abs() <= nodes.parse()?, "not Slurm's figure");
        sums.agree_with_slurm += 1;
    }
    Ok(())
}
