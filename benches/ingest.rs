//! 10,000 simulated nodes end one job at once: on an empty database, and on one with ten million jobs.

#![allow(clippy::unwrap_used)]

#[path = "../tests/cluster/harness/mod.rs"]
mod harness;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{fs, thread};

use harness::{Cluster, SERVICE_ADDRESS, quantile, receipt};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use slurm_ratio::clock;
use slurm_ratio::domain::energy::{Microjoules, Sourced};
use slurm_ratio::domain::receipt::{Accounts, Balance, Message};
use slurm_ratio::query::Request;
use slurm_ratio::query::show::{Show, Shown};
use slurm_ratio::wire::{Frame, Kind};

const NODES: usize = 10_000;
const STORED: u32 = 10_000_000;
const USERS: u32 = 1000;
const BURSTS: u32 = 3;
const SHOWS: usize = 1000;

struct Times {
    start: f64,
    ingest: f64,
    show: f64,
}

fn main() {
    let (_, files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, files, files).unwrap();
    let cluster = Cluster::builder().without_plugstack().start();
    let template = cluster.sbatch("--nodelist=n1 --comment=app:solver", "true");
    cluster.deliver(&[receipt(1, "n1", 2000.0)]);
    template.record();

    cluster.stop("service");
    let empty = measure(&cluster, 2 * STORED);
    cluster.stop("service");
    fill(&cluster);
    let full = measure(&cluster, 3 * STORED);
    println!(
        "with ten million jobs: ingest {:.2} x its time when empty (target: at most 1.5)",
        full.ingest / empty.ingest
    );
    println!(
        "with ten million jobs: show {:.2} ms against {:.2} ms, {:.2} x (target: at most 1.5)",
        full.show * 1e3,
        empty.show * 1e3,
        full.show / empty.show
    );
    println!("with ten million jobs: start in {:.2} s (target: at most 5), against {:.2} s", full.start, empty.start);
    list_jobs(&cluster);
}

/// The whole command, from its start. Each run asks for another user.
fn list_jobs(cluster: &Cluster) {
    let median_ms = |line: &str| {
        let timed = format!("for i in {{1..51}}; do a=$EPOCHREALTIME; {line} >listed; echo $a $EPOCHREALTIME; done");
        let times = cluster.run("alice", &timed).ok();
        let pairs = times.lines().filter_map(|line| line.split_once(' '));
        quantile(pairs.map(|(from, to)| to.parse::<f64>().unwrap() - from.parse::<f64>().unwrap()).collect(), 0.5) * 1e3
    };
    let (sacct, ours) = (median_ms("sacct -X -j 1"), median_ms("sratio jobs --user user$i"));
    assert_eq!(cluster.read("work/listed").matches("COMPLETED").count(), 20);
    println!("with ten million jobs: one user's latest in {ours:.1} ms, against {sacct:.1} ms for sacct on one job");
}

fn measure(cluster: &Cluster, first_id: u32) -> Times {
    let begun = Instant::now();
    cluster.start_daemon("service");
    cluster.run("root", "sratio status").ok();
    let start = begun.elapsed().as_secs_f64();

    let (stored, recorded): (Vec<_>, Vec<_>) = (first_id..first_id + BURSTS).map(|id| burst(cluster, id)).unzip();
    let status = fs::read_to_string(cluster.inner_path(&format!("/proc/{}/status", cluster.pid("service")))).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    let (ingest, slowest) = (quantile(stored.clone(), 0.5), quantile(stored, 1.0));
    println!(
        "{NODES} nodes stored in {ingest:.2} s, at worst {slowest:.2} (target: at most 10), the record in sacct after {:.2} s; \
         the service's peak {:.0} MB (target: under 256)",
        quantile(recorded, 0.5),
        peak.parse::<f64>().unwrap() / 1024.0
    );

    let (client, request) = (cluster.client(), Request::new(&Show { job: "1".into() }).unwrap());
    let show = |_| {
        let begun = Instant::now();
        assert_eq!(client.ask::<Shown>(&request).unwrap().summary.joules, Some(2000.0));
        begun.elapsed().as_secs_f64()
    };
    Times { start, ingest, show: quantile(cluster.in_network(|| (0..SHOWS).map(show).collect()), 0.5) }
}

/// The seconds until every node has its acknowledgement, and until sacct has the job's record.
///
/// The nodes sign beforehand, as each real one has a munged of its own.
fn burst(cluster: &Cluster, id: u32) -> (f64, f64) {
    let (list, count) = (format!("'sim[1-{NODES}]'"), NODES.to_string());
    cluster.add_rows(id..id + 1, &[("nodelist", &list), ("nodes_alloc", &count)]);
    let seal = cluster.seal();
    let sign = |node| {
        let body = serde_json::to_vec(&messages(id, &format!("sim{node}"))).unwrap();
        seal.sign(Kind::Delivery, &body, &[]).unwrap()
    };
    let frames: Vec<_> = (1..=NODES).map(sign).collect();
    let together = Barrier::new(NODES + 1);
    let (begun, acknowledged) = cluster.in_network(|| {
        thread::scope(|scope| {
            let node = |frame| {
                let together = &together;
                let deliver = move || {
                    together.wait();
                    deliver(frame);
                    Instant::now()
                };
                thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, deliver).unwrap()
            };
            let nodes: Vec<_> = frames.iter().map(node).collect();
            thread::sleep(Duration::from_millis(200));
            let begun = Instant::now();
            together.wait();
            (begun, nodes.into_iter().map(|node| node.join().unwrap()).max().unwrap())
        })
    });
    let record = cluster.job(&id.to_string()).record();
    assert_eq!((record.number("j"), record.get("note")), (2000.0 * NODES as f64, None));
    ((acknowledged - begun).as_secs_f64(), begun.elapsed().as_secs_f64())
}

fn messages(id: u32, node: &str) -> [Message; 2] {
    let (at, jobs) = (clock::now().wall, Microjoules::from_joules(2000.0));
    let accounts = Accounts { meter: Sourced { metered: jobs, ..Sourced::default() }, jobs, ..Accounts::default() };
    let periods = [(at.half_hour(), accounts)].into();
    let balance = Balance { node: node.into(), sequence: id.into(), at, periods, ..Balance::default() };
    [receipt(id, node, 2000.0), Message::Balance(Box::new(balance))]
}

/// Tries again after a failure, as a node does.
fn deliver(frame: &Frame) {
    let exchange = || {
        let (mut stream, mut reply) = (TcpStream::connect(SERVICE_ADDRESS).ok()?, Vec::new());
        stream.write_all(frame.bytes()).ok()?;
        stream.read_to_end(&mut reply).ok()?;
        Frame::parse(reply).ok()
    };
    let after = |seconds| {
        thread::sleep(Duration::from_secs(seconds));
        exchange()
    };
    let reply = (0..10).find_map(after).unwrap();
    assert_eq!(reply.kind(), Kind::Answer, "{}", String::from_utf8_lossy(reply.body()));
}

/// Copies job 1 in every table that grows with jobs. The copies' detail is left empty, which spares tens of GB
/// and leaves each table and index with its true number of rows.
fn fill(cluster: &Cluster) {
    let db = rusqlite::Connection::open(cluster.path("state/ratio.db")).unwrap();
    db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -262144").unwrap();
    let numbers = format!("WITH RECURSIVE n(i) AS (SELECT 1000000 UNION ALL SELECT i + 1 FROM n LIMIT {STORED})");
    for table in ["jobs", "job_labels", "job_details", "job_parts", "settlements", "receipts", "evidence"] {
        let value = |column: String| match column.as_str() {
            "key" | "id" => "i".into(),
            "job" if table != "job_details" => "i".into(),
            "job" => "x''".into(),
            "user" => format!("'user' || (i % {USERS})"),
            "body" => "''".into(),
            "start" | "end" | "opened" | "received" => format!("{column} - (11000000 - i) * 86400"),
            _ => format!("\"{column}\""),
        };
        let mut columns = db.prepare("SELECT name FROM pragma_table_info(?)").unwrap();
        let values: Vec<String> = columns.query_map([table], |row| row.get(0).map(value)).unwrap().flatten().collect();
        let copy = format!("{numbers} INSERT INTO {table} SELECT {} FROM copied CROSS JOIN n", values.join(","));
        db.execute_batch(&format!("CREATE TEMP TABLE copied AS SELECT * FROM {table} ORDER BY key LIMIT 1")).unwrap();
        assert_eq!(db.execute(&copy, []).unwrap(), STORED as usize, "{table}");
        db.execute_batch("DROP TABLE copied").unwrap();
    }
    db.execute_batch("PRAGMA journal_mode = WAL").unwrap();
    // Or the kernel would still be writing it out during the measurement.
    fs::File::open(cluster.path("state/ratio.db")).unwrap().sync_all().unwrap();
}
