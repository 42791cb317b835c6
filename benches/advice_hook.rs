//! The submit hook's advisor with 100,000 apps, each seen on 3 of 50 partitions: its latency, memory and freshness.
//!
//! First the apps belong to 1,000 users. Then all are the site's, so that each is a candidate neighbour of all others
//! and every partition is predicted: the most that a submit can cost.

use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use slurm_ratio::advisor::{Advisor, Publisher};
use slurm_ratio::config::Config;
use slurm_ratio::domain::advice::{NodeShape, Partition, Request};
use slurm_ratio::domain::energy::Sourced;
use slurm_ratio::domain::job::{Job, JobEnergy, Origin};
use slurm_ratio::domain::median::median;
use slurm_ratio::domain::tags::{Channel, Tags};
use slurm_ratio::store::Store;

const APPS: u64 = 100_000;
const PARTITIONS: u64 = 50;
const USERS: u64 = 1000;
const SUBMITS: u64 = 100_000;
const MEMORY_FLAG: &str = "--memory-of";

fn main() -> Result<()> {
    if let Some(state_dir) = env::args().skip_while(|argument| argument != MEMORY_FLAG).nth(1) {
        return memory(Path::new(&state_dir));
    }
    [Owners::Users, Owners::Site].into_iter().try_for_each(measure)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Owners {
    Users,
    Site,
}

fn measure(owners: Owners) -> Result<()> {
    println!("\n== Owners of the apps: {owners:?}");
    let (folder, config, store) = (tempfile::tempdir()?, Config::default(), Store::in_memory()?);
    let shapes = vec![NodeShape { count: 100, cpus: 64, memory_mb: 256_000, ..NodeShape::default() }];
    let partition =
        |number| Partition { name: format!("part{number}"), up: true, shapes: shapes.clone(), ..Partition::default() };
    let partitions: Vec<_> = (0..PARTITIONS).map(partition).collect();
    store.write(|| (0..APPS).try_for_each(|app| run_everywhere(&store, &config, owners, app, 0)))?;

    let (mut publisher, advisor) = (Publisher::new(folder.path()), Advisor::default());
    let start = Instant::now();
    publisher.publish(&store, &config, &partitions)?;
    let published = start.elapsed();
    advisor.refresh(folder.path());
    println!("{APPS} apps: first published in {published:.2?}, and loaded in {:.2?}", start.elapsed() - published);

    let requests: Vec<Request> = (0..SUBMITS).map(|submit| request(mix(submit) % APPS)).collect::<Result<_>>()?;
    println!("\n{:<48}{:>8}{:>8}{:>9}  target", "microseconds a submit", "p50", "p99", "p99.9");
    let review = |request: &Request| drop(black_box(advisor.review(request, &config)));
    // No trial has been asked for yet, so each settled app is searched for one.
    let p99 = latencies("advisor", &requests, "p99 20", review);
    let reloading = AtomicBool::new(true);
    let reloads = thread::scope(|scope| {
        let reloader = scope.spawn(|| {
            let mut reloads = 0;
            while reloading.load(Relaxed) {
                replace_journal(folder.path(), "advice")?;
                advisor.refresh(folder.path());
                reloads += 1;
            }
            anyhow::Ok(reloads)
        });
        latencies("advisor, during full reloads", &requests, "no wait", review);
        reloading.store(false, Relaxed);
        reloader.join().ok().context("the reloader panicked")?
    })?;
    let peer = latencies("SQLite in memory, the app's own runs only", &requests[..20_000], "", |request| {
        for stored in store
            .histories_of(request.tags.app.as_deref().unwrap_or_default(), &request.uid.to_string())
            .unwrap_or_default()
        {
            drop(black_box(store.evidence(&stored, &config.metric)));
        }
    });
    println!("p99 of the advisor over SQLite's: {:.2}; full reloads meanwhile: {reloads}\n", p99 / peer);

    let advised = requests.iter().filter(|request| advisor.review(request, &config).message.is_some()).count();
    println!("{}% of {SUBMITS} submits get a suggestion", advised as u64 * 100 / SUBMITS);

    // The journal was replaced behind the publisher's back, so it first writes its own again.
    publisher.publish(&store, &config, &partitions)?;
    advisor.refresh(folder.path());
    fs::copy(folder.path().join("advice"), folder.path().join("earlier"))?;
    let mut slowest = Duration::ZERO;
    for round in 1..=20 {
        store.write(|| {
            (0..100).try_for_each(|app| run_everywhere(&store, &config, owners, mix(app + 100 * round) % APPS, round))
        })?;
        let start = Instant::now();
        publisher.publish(&store, &config, &partitions)?;
        advisor.refresh(folder.path());
        slowest = slowest.max(start.elapsed());
    }
    println!("new runs of 100 apps are published and loaded in at most {slowest:.1?} (target 5 s, with the polling)");
    ensure!(Command::new(env::current_exe()?).arg(MEMORY_FLAG).arg(folder.path()).status()?.success());
    Ok(())
}

/// In a process of its own, so that nothing but the advisor has used the heap.
fn memory(state_dir: &Path) -> Result<()> {
    let megabytes = |key: &str| {
        let status = fs::read_to_string("/proc/self/status")?;
        let line =
            status.lines().find_map(|line| line.strip_prefix(key)).context("no such line in /proc/self/status")?;
        anyhow::Ok(line.trim().trim_end_matches(" kB").parse::<f64>()? * 1024e-6)
    };
    let (before, advisor) = (megabytes("VmRSS:")?, Advisor::default());
    let load = || {
        // The two journals differ in 2,000 apps, so each reload rebuilds the index of similar apps beside the old one.
        fs::copy(state_dir.join("advice"), state_dir.join("later"))?;
        for journal in ["earlier", "later"].repeat(5) {
            replace_journal(state_dir, journal)?;
            advisor.refresh(state_dir);
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| scope.spawn(load).join()).ok().context("the loader panicked")??;
    ensure!((0..100).any(|app| request(app).is_ok_and(|it| advisor.review(&it, &Config::default()).message.is_some())));
    let (held, peak) = (megabytes("VmRSS:")? - before, megabytes("VmHWM:")? - before);
    println!("memory over a load and nine full reloads: {held:.1} MB held, {peak:.1} MB at the peak (target 64)");
    Ok(())
}

/// What a restart of the service does: all entries, in a new file.
fn replace_journal(state_dir: &Path, source: &str) -> Result<()> {
    fs::copy(state_dir.join(source), state_dir.join("copy"))?;
    Ok(fs::rename(state_dir.join("copy"), state_dir.join("advice"))?)
}

fn latencies(name: &str, requests: &[Request], target: &str, submit: impl Fn(&Request)) -> f64 {
    let time = |request: &Request| {
        // Fresh in the cache, as a request that the hook has just built is.
        let request = request.clone();
        let start = Instant::now();
        submit(&request);
        start.elapsed().as_secs_f64() * 1e6
    };
    let mut micros: Vec<f64> = requests.iter().map(time).collect();
    micros.sort_by(f64::total_cmp);
    let [p99, p999] = [990, 999].map(|permille| micros[micros.len() * permille / 1000]);
    let p50 = median(micros).unwrap_or(f64::NAN);
    println!("{name:<48}{p50:>8.1}{p99:>8.1}{p999:>9.1}  {target}");
    p99
}

fn request(app: u64) -> Result<Request> {
    let tags = Tags::parse_strictly(&format!("app:application{app} ra:0.98"), Channel::Comment)?;
    Ok(Request {
        uid: uid(app),
        partition: format!("part{}", homes(app)[0]),
        cpus: 16,
        nodes: 1,
        tags,
        ..Request::default()
    })
}

fn uid(app: u64) -> u32 {
    (100_000 + app % USERS) as u32
}

/// Three different partitions.
fn homes(app: u64) -> [u64; 3] {
    let (second, third) = (1 + mix(app + APPS) % (PARTITIONS - 1), 1 + mix(app + 2 * APPS) % (PARTITIONS - 2));
    [0, second, third + u64::from(third >= second)].map(|step| (mix(app) + step) % PARTITIONS)
}

/// Every tenth app has three runs on each of its partitions, and the others one.
fn run_everywhere(store: &Store, config: &Config, owners: Owners, app: u64, round: u64) -> Result<()> {
    let factor = |seed: u64, width: f64| (width * ((mix(seed) % 1000) as f64 / 1000.0 - 0.5)).exp();
    for partition in homes(app) {
        for repeat in 0..if app.is_multiple_of(10) { 3 } else { 1 } {
            let seconds = 600.0 * factor(partition, 1.0) * factor(app * 999 + partition * 7 + repeat + round, 0.4);
            let joules = Sourced {
                metered: seconds * 200.0 * factor(app, 2.0) * factor(partition + 99, 0.6),
                ..Sourced::default()
            };
            let mut job = Job {
                origin: Origin::RunsTable,
                user: if owners == Owners::Users { uid(app).to_string() } else { String::new() },
                partition: format!("part{partition}"),
                seconds,
                nodes: 1,
                cores: 16,
                energy: Some(JobEnergy { joules, ..JobEnergy::default() }),
                tags: Tags::parse_strictly(&format!("app:application{app} work:5000MB"), Channel::Imported)?,
                ..Job::default()
            };
            store.score_job(&mut job, &config.metric)?;
        }
    }
    Ok(())
}

/// Scatters its input, the same way on every run.
fn mix(seed: u64) -> u64 {
    let round = |value: u64| (value ^ (value >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    round(round(round(seed + 1))) >> 16
}
