//! 10,000 simulated nodes tell the service of 50,000 running jobs, beside the same service while no node speaks.

#![allow(clippy::unwrap_used)]

#[path = "../tests/cluster/harness/mod.rs"]
mod harness;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};
use std::{fs, thread};

use harness::{Cluster, SERVICE_ADDRESS, quantile, receipt};
use serde_json::json;
use slurm_ratio::clock;
use slurm_ratio::domain::energy::{Boundary, Microjoules, Rule, Source, Sourced};
use slurm_ratio::domain::live::{Draw, Progress, Pulse};
use slurm_ratio::domain::tags::Channels;
use slurm_ratio::wire::{Frame, Kind};

const NODES: u32 = 10_000;
const JOBS_A_NODE: u32 = 5;
const JOBS: u32 = NODES * JOBS_A_NODE;
const FIRST_JOB: u32 = 1000;
/// What the service asks of a cluster of this size.
const PAUSE: Duration = Duration::from_secs(22);
/// Two fill the service and let it name the jobs, two are measured, and one has questions.
const ROUNDS: usize = 5;
const SENDERS: usize = 16;
const QUESTIONS: usize = 9;

#[derive(Clone, Copy)]
struct Used {
    at: Instant,
    cpu_seconds: [f64; 2],
    written_bytes: f64,
}

fn main() {
    let cluster = Cluster::builder().without_plugstack().start();
    let template = cluster.sbatch("--nodelist=n1", "true");
    cluster.deliver(&[receipt(1, "n1", 2000.0)]);
    template.record();
    cluster.add_rows(FIRST_JOB..FIRST_JOB + JOBS, &[("time_end", "0"), ("state", "1")]);
    let (start, empty_mb) = (used(&cluster), megabytes(&cluster, "VmRSS:"));
    thread::sleep(PAUSE / 2);
    report("With no pulses", start, used(&cluster));

    // Beforehand, as each real node has a munged of its own.
    let seal = cluster.seal();
    let sign = |node| seal.sign(Kind::Query, &pulse(node), &[]).unwrap();
    let frames: Vec<_> = (0..ROUNDS).flat_map(|_| (0..NODES).map(sign)).collect();
    let begun = Instant::now();
    let after_round = |count: u32| thread::sleep((begun + PAUSE * count).saturating_duration_since(Instant::now()));
    thread::scope(|scope| {
        for first in 0..SENDERS {
            let (cluster, frames) = (&cluster, &frames);
            let due = frames.iter().zip(0..).skip(first).step_by(SENDERS);
            let send_all = move || due.for_each(|(frame, index)| send(frame, begun + PAUSE * index / NODES));
            scope.spawn(move || cluster.in_network(send_all));
        }
        after_round(2);
        let start = used(&cluster);
        after_round(4);
        report(
            &format!("With {NODES} nodes and {JOBS} jobs (target: 10%, and no write for a pulse)"),
            start,
            used(&cluster),
        );
        println!(
            "  resident: {:.0} MB on top of {empty_mb:.0} MB (target: 100 more)",
            megabytes(&cluster, "VmRSS:") - empty_mb
        );
        ask(&cluster);
        println!("  at the peak, with those questions: {:.0} MB on top", megabytes(&cluster, "VmHWM:") - empty_mb);
    });
}

fn ask(cluster: &Cluster) {
    let all = cluster.run("root", "sratio top --json").json();
    // The cluster has two real nodes as well.
    assert_eq!((&all["all_jobs"]["count"], &all["all_nodes"]["count"]), (&json!(JOBS), &json!(NODES + 2)));
    assert!(all["jobs"].as_array().unwrap().iter().all(|job| job["account"] == "physics" && job["partial"] == false));
    for command in ["top", "top --json --top 20", "top --json", &format!("show {FIRST_JOB}")] {
        let line = format!(
            "TIMEFORMAT=%R; for _ in {{1..{QUESTIONS}}}; do time sratio {command} >/dev/null || exit; done 2>&1"
        );
        let seconds = cluster.run("root", &line).ok().lines().map(|line| line.parse().unwrap()).collect();
        println!("  sratio {command}: {:.3} s", quantile(seconds, 0.5));
    }
    let begun = Instant::now();
    let page = cluster.in_network(|| exchange(b"GET /metrics HTTP/1.0\r\n\r\n"));
    println!("  /metrics: {:.3} s for {} kB", begun.elapsed().as_secs_f64(), page.len() / 1000);
}

/// Each job has tags, and a curve of the greatest length.
fn pulse(node: u32) -> Vec<u8> {
    let (seconds, watts) = (1275.5, 80.0 + f64::from(node) / 1e3);
    let start = clock::now().wall.plus_seconds(-seconds);
    let curve =
        json!({"step_seconds": 10, "bins": "TTT".repeat(127), "binned": 1270 * 80_000_000_i64, "paused_seconds": 0});
    let job = |index| Progress {
        job: FIRST_JOB + node * JOBS_A_NODE + index,
        opened: start,
        restart: Some(0),
        uid: 2001,
        tags: Channels { comment: Some("ra:0.98 app:solver project:paper".into()), ..Channels::default() },
        start,
        seconds,
        energy: Sourced { metered: Microjoules::from_joules(watts * seconds), ..Sourced::default() },
        boundary: Boundary::NODE,
        rule: Rule::Activity,
        watts: Some(watts),
        cores: 16,
        memory_mb: 32_000,
        cpu_seconds: Some(12_345.678),
        peak_memory_bytes: Some(9 << 30),
        curve: serde_json::from_value(curve.clone()).unwrap(),
        ..Progress::default()
    };
    let draw = Some(Draw { watts: 6.0 * watts, boundary: Boundary::NODE, src: Source::Metered });
    let pulse =
        Pulse { node: format!("sim{node}"), draw, jobs: (0..JOBS_A_NODE).map(job).collect(), ..Pulse::default() };
    serde_json::to_vec(&json!({"name": Pulse::NAME, "body": pulse})).unwrap()
}

fn send(frame: &Frame, due: Instant) {
    thread::sleep(due.saturating_duration_since(Instant::now()));
    let reply = Frame::parse(exchange(frame.bytes())).unwrap();
    let pause: f64 = serde_json::from_slice(reply.body()).unwrap();
    assert!(pause <= PAUSE.as_secs_f64());
}

fn exchange(request: &[u8]) -> Vec<u8> {
    let (mut stream, mut reply) = (TcpStream::connect(SERVICE_ADDRESS).unwrap(), Vec::new());
    stream.write_all(request).and_then(|()| stream.read_to_end(&mut reply)).unwrap();
    reply
}

fn report(case: &str, start: Used, end: Used) {
    let seconds = (end.at - start.at).as_secs_f64();
    let [service, munged] = [0, 1].map(|index| 100.0 * (end.cpu_seconds[index] - start.cpu_seconds[index]) / seconds);
    println!("{case}\n  the service: {service:.1}% of a core; munged: {munged:.1}%");
    println!("  written to disk: {:.0} bytes in {seconds:.0} s", end.written_bytes - start.written_bytes);
}

fn used(cluster: &Cluster) -> Used {
    let cpu_seconds = ["service", "munged"].map(|daemon| {
        let threads = fs::read_dir(cluster.inner_path(&format!("/proc/{}/task", cluster.pid(daemon)))).unwrap();
        let times = threads.flatten().filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        times.map(|times| times.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
    });
    Used { at: Instant::now(), cpu_seconds, written_bytes: figure(cluster, "io", "write_bytes:") }
}

fn megabytes(cluster: &Cluster, name: &str) -> f64 {
    figure(cluster, "status", name) * 1024.0 / 1e6
}

/// From one of the service's files in /proc.
fn figure(cluster: &Cluster, file: &str, name: &str) -> f64 {
    let text = fs::read_to_string(cluster.inner_path(&format!("/proc/{}/{file}", cluster.pid("service")))).unwrap();
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
}
