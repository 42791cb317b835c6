//! 1,000 empty jobs through the cluster, against Slurm's pm_counters plugin; and how soon their records come.

#![allow(clippy::unwrap_used)]

#[path = "../tests/cluster/harness/mod.rs"]
mod harness;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};
use std::{fs, thread};

use harness::{Builder, Cluster, Node, quantile, wait_until};

const SBATCH: &str = "sbatch -Q -o /dev/null --comment=ra:0.98 --wrap true";
const JOBS: u32 = 1000;
/// The two clusters take turns, so that both see the same machine.
const ROUNDS: u32 = 4;
const IDLE_JOBS: u32 = 20;
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Default)]
struct Cost {
    wall_seconds: f64,
    statements: f64,
    cpu_seconds: BTreeMap<String, f64>,
}

fn main() {
    let nodes =
        || Cluster::builder().node(Node::new("n1").cray(400).cores(16)).node(Node::new("n2").cray(100).cores(16));
    let clusters = [nodes(), nodes().stock_plugin()].map(Builder::start);
    let mut costs = [Cost::default(), Cost::default()];
    clusters.iter().for_each(Cluster::time_records);
    for round in 1..=ROUNDS {
        for (index, (cluster, cost)) in clusters.iter().zip(&mut costs).enumerate() {
            run(cluster, if index == 0 { JOBS / ROUNDS * round } else { 0 }, cost);
        }
    }

    let per_job = |seconds: f64| seconds * 1e3 / f64::from(JOBS);
    for (name, cost) in ["ratio", "pm_counters"].into_iter().zip(&costs) {
        let parts = cost.cpu_seconds.iter().filter(|(_, seconds)| per_job(**seconds) >= 0.05);
        let parts: Vec<_> = parts.map(|(process, seconds)| format!("{process} {:.1}", per_job(*seconds))).collect();
        println!("{name}, ms of CPU a job, each process with its children: {}", parts.join(", "));
    }
    let [ours, stock] = costs.each_ref().map(|cost| per_job(cost.cpu_seconds.values().sum()));
    println!("CPU a job: {ours:.1} ms against {stock:.1} ms, {:.1} ms more (target: at most 40)", ours - stock);
    let [ours, stock] = costs.each_ref().map(|cost| cost.statements / f64::from(JOBS));
    println!("SQL statements a job: {ours:.1} against {stock:.1}");
    let [ours, stock] = costs.map(|cost| cost.wall_seconds);
    println!("wall time of {JOBS} jobs: {ours:.1} s against {stock:.1} s, {:.2} x", ours / stock);
    print_sizes(&clusters[0]);

    for id in JOBS + 1..=JOBS + IDLE_JOBS {
        clusters[0].run("alice", &format!("{SBATCH}; sleep 1")).ok();
        wait_until("the record", || clusters[0].record_times(id..id + 1).len() == 1);
    }
    for (when, ids) in [("under that load", 1..JOBS + 1), ("on an idle cluster", JOBS + 1..JOBS + 1 + IDLE_JOBS)] {
        let delays = record_delays(&clusters[0], ids);
        let [p50, p95, most] = [0.5, 0.95, 1.0].map(|q| quantile(delays.clone(), q));
        println!("job end to record {when}: median {p50:.2} s, p95 {p95:.2} s (target: at most 3), most {most:.2} s");
    }
}

/// Runs one round to its end: an empty queue, and `records` in all.
fn run(cluster: &Cluster, records: u32, cost: &mut Cost) {
    cost.statements -= statements(cluster);
    let (before, start) = (cpu_seconds(cluster), Instant::now());
    let submit = format!("TIMEFORMAT='%U %S'; time for ((i = 0; i < {}; i++)); do {SBATCH}; done", JOBS / ROUNDS);
    let clients = cluster.run("alice", &submit).stderr;
    wait_until("an empty queue", || {
        thread::sleep(Duration::from_millis(100));
        cluster.run("root", "squeue --noheader").ok().is_empty()
    });
    cost.wall_seconds += start.elapsed().as_secs_f64();
    wait_until("every record", || cluster.record_times(0..u32::MAX).len() as u32 >= records);
    let clients = clients.split_whitespace().map(|seconds| seconds.parse::<f64>().unwrap()).sum();
    for (process, seconds) in cpu_seconds(cluster).into_iter().chain([("sbatch".into(), clients)]) {
        let spent = seconds - before.get(&process).unwrap_or(&0.0);
        *cost.cpu_seconds.entry(process).or_default() += spent;
    }
    cost.statements += statements(cluster);
}

fn print_sizes(cluster: &Cluster) {
    cluster.run("root", "sratio backup copy").ok();
    let db = rusqlite::Connection::open(cluster.path("work/copy")).unwrap();
    let bytes_a_job = |tables: &str| {
        let sql =
            format!("SELECT sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name) WHERE tbl_name IN ({tables})");
        db.query_row(&sql, [], |row| row.get::<_, u32>(0)).unwrap() / JOBS
    };
    let [kept, detail, receipt] =
        ["'jobs', 'job_labels', 'evidence'", "'job_details', 'job_parts', 'settlements'", "'receipts'"]
            .map(bytes_a_job);
    println!("stored bytes a job: {kept} for good, {detail} of detail, and {receipt} for each node's receipt");
}

fn statements(cluster: &Cluster) -> f64 {
    cluster.sql("SHOW GLOBAL STATUS LIKE 'Questions'").split('\t').nth(1).unwrap().parse().unwrap()
}

/// Of every process in the cluster and the children that it has reaped, the simulated meters apart.
fn cpu_seconds(cluster: &Cluster) -> BTreeMap<String, f64> {
    let mut seconds = BTreeMap::new();
    for process in fs::read_dir(cluster.inner_path("/proc")).unwrap().flatten().map(|entry| entry.path()) {
        let read = |name| fs::read_to_string(process.join(name)).unwrap_or_default();
        let stat = read("stat");
        let Some((name, fields)) = stat.split_once('(').and_then(|(_, rest)| rest.rsplit_once(") ")) else { continue };
        if !read("cmdline").contains("libexec/meter") {
            let ticks: f64 = fields.split(' ').skip(11).take(4).map(|ticks| ticks.parse::<f64>().unwrap()).sum();
            // Each slurmstepd leaves its parent, and is reaped by the namespace's first process.
            let name = if process.ends_with("1") { "slurmstepd" } else { name };
            *seconds.entry(name.to_owned()).or_default() += ticks / TICKS_PER_SECOND;
        }
    }
    seconds
}

/// From slurmd's log of the script's end to MariaDB's storing the record.
fn record_delays(cluster: &Cluster, ids: Range<u32>) -> Vec<f64> {
    let recorded = cluster.record_times(ids.clone());
    let logs = cluster.log("n1") + &cluster.log("n2");
    let delay = |line: &str| {
        let (time, id) = line.strip_prefix('[')?.strip_suffix(".batch] done with job")?.split_once("] [")?;
        let ended = jiff::tz::TimeZone::system().to_timestamp(time.parse().ok()?).ok()?;
        Some(recorded.get(&id.parse().ok()?)? - ended.as_microsecond() as f64 / 1e6)
    };
    let delays: Vec<_> = logs.lines().filter_map(delay).collect();
    assert_eq!(delays.len(), ids.len());
    delays
}
