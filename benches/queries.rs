//! The service's memory, and the time that `status` takes, while users ask for large reports on 100,000 jobs.
//! Beside them stand the idle service and the same report with `--db`.

#![allow(clippy::unwrap_used)]

#[path = "../tests/cluster/harness/mod.rs"]
mod harness;

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{fs, thread};

use harness::{Cluster, Node, quantile, wait_until};
use slurm_ratio::domain::time::Timestamp;
use slurm_ratio::query::Request;
use slurm_ratio::query::status::{Health, Status};

const JOBS: i64 = 100_000;
const APPS: i64 = 2000;
const NEW_YEAR: i64 = 1_735_689_600;
const LARGE: &str = "report --by app,day --csv";
const USERS: [&str; 2] = ["alice", "bob"];
const SAMPLE_INTERVAL: Duration = Duration::from_millis(25);

fn main() {
    let cluster = Cluster::builder().node(Node::new("n1").cray(400)).without_service().start();
    fs::write(cluster.path("work/dump"), dump()).unwrap();
    let with_db = "sratio --db /var/lib/slurm-ratio/ratio.db";
    cluster.run("slurm", &format!("{with_db} import dump")).ok();
    let alone = cluster.run("slurm", &format!("command time --format='%e %M' {with_db} {LARGE} | wc -l"));
    let (seconds, kilobytes) = alone.stderr.trim().split_once(' ').unwrap();
    let (rows, megabytes) = (alone.stdout.trim(), kilobytes.parse::<f64>().unwrap() / 1024.0);
    println!("{JOBS} jobs; one `{LARGE}` with --db: {rows} lines in {seconds} s, {megabytes:.0} MB");

    cluster.start_daemon("service");
    wait_until("the first advice", || cluster.path("state/advice").exists());
    watch(&cluster, "idle", || thread::sleep(Duration::from_secs(2)));

    let ends = watch(&cluster, "12 large reports", || crowd(&cluster, 6, LARGE));
    print_outcomes(&ends);
    println!("  they ended in the order {}", ends.iter().map(|(user, _)| &user[..1]).collect::<String>());

    for line in ["report --csv", "status"] {
        print_outcomes(&watch(&cluster, &format!("300 clients of `{line}`"), || crowd(&cluster, 150, line)));
    }
    watch(&cluster, "idle again", || thread::sleep(Duration::from_secs(2)));
    println!("targets: under 256 MB, and status within 1000 ms");
}

/// Each user runs `sratio` so many times at once. Gives, as they ended, the user and the count of lines or the error.
fn crowd(cluster: &Cluster, each: usize, line: &str) -> Vec<(String, String)> {
    cluster.run("root", "install --mode=666 /dev/null ends").ok();
    let one = format!("{{ sratio {line} | wc -l; }} 2>&1 | sed -n \"1s/^/$USER /p\" >>ends");
    let all = format!("for _ in $(seq {each}); do {one} & done; wait");
    let start = |user| cluster.command(user).args(["bash", "-c", &all]).spawn().unwrap();
    USERS.map(start).iter_mut().for_each(|clients| assert!(clients.wait().unwrap().success()));
    let ends = cluster.read("work/ends");
    ends.lines().filter_map(|end| end.split_once(' ')).map(|(user, said)| (user.into(), said.into())).collect()
}

fn print_outcomes(ends: &[(String, String)]) {
    let errors = ends.iter().map(|(_, said)| said).filter(|said| said.parse::<u32>().is_err());
    let (busy, failed): (Vec<_>, Vec<_>) = errors.partition(|error| error.contains("too many of your requests"));
    let answered = ends.len() - busy.len() - failed.len();
    println!("  {answered} were answered, {} told that it is busy, {} failed", busy.len(), failed.len());
    failed.first().inspect(|error| println!("  such as: {error}"));
}

/// Asks for `status` as root and samples the memory for as long as `load` runs, and prints both.
fn watch<T: Send>(cluster: &Cluster, what: &str, load: impl FnOnce() -> T + Send) -> T {
    let (client, request, begun) = (cluster.client(), Request::new(&Status {}).unwrap(), Instant::now());
    let mut status_millis = || {
        let asked = Instant::now();
        client.ask::<Health>(&request).map_or(f64::INFINITY, |_| asked.elapsed().as_secs_f64() * 1e3)
    };
    thread::scope(|scope| {
        let load = scope.spawn(load);
        let sample = |measure: &mut dyn FnMut() -> f64| {
            let next = || (!load.is_finished()).then(&mut *measure).inspect(|_| thread::sleep(SAMPLE_INTERVAL));
            std::iter::from_fn(next).collect::<Vec<_>>()
        };
        let (megabytes, millis) = thread::scope(|scope| {
            let memory = scope.spawn(|| sample(&mut memory_gauge(cluster)));
            let millis = cluster.in_network(|| sample(&mut status_millis));
            (memory.join().unwrap(), millis)
        });
        println!(
            "{what:<32} {:5.1} s; at most {:4.0} MB; status in {:.1} ms, at worst {:.1}",
            begun.elapsed().as_secs_f64(),
            quantile(megabytes, 1.0),
            quantile(millis.clone(), 0.5),
            quantile(millis, 1.0)
        );
        load.join().unwrap()
    })
}

/// Gives in MB the service's resident memory now, plus the peak so far of each process that it has running.
fn memory_gauge(cluster: &Cluster) -> impl FnMut() -> f64 {
    let (processes, service) = (cluster.inner_path("/proc"), cluster.pid("service"));
    let mut parents = HashMap::new();
    move || {
        let number = |pid: u32, field: &str| {
            let status = fs::read_to_string(processes.join(format!("{pid}/status"))).ok()?;
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<u32>().ok())
        };
        let pids = fs::read_dir(&processes).unwrap().flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
        let children = pids.filter(|&pid| *parents.entry(pid).or_insert_with(|| number(pid, "PPid:")) == Some(service));
        let of_children: u32 = children.filter_map(|child| number(child, "VmHWM:")).sum();
        f64::from(number(service, "VmRSS:").unwrap() + of_children) / 1024.0
    }
}

/// A year of jobs of an hour each. No app runs twice in a day, so the report has a row for every job.
fn dump() -> String {
    let row = |id| {
        let start = NEW_YEAR + id * 364 * 86_400 / JOBS;
        let [start, end] = [start, start + 3600].map(|at| Timestamp::from_seconds(at).utc().replace('Z', ""));
        let (user, app, joules) = (USERS[id as usize % 2], id % APPS, 1_000_000 + id);
        format!("{id}|solver-{app}x|{user}|project{}|all|COMPLETED|{start}|{end}|32|n1|{joules}\n", app % 60)
    };
    let header = "JobID|JobName|User|Account|Partition|State|Start|End|NCPUS|NodeList|ConsumedEnergyRaw\n";
    header.to_owned() + &(1..=JOBS).map(row).collect::<String>()
}
