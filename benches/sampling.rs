//! What sampling costs a node with 64 jobs: CPU time beside prometheus-node-exporter, and memory
//! beside Slurm with its own energy plugin.

#[path = "../tests/cluster/harness/mod.rs"]
mod harness;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::{Builder, Cluster, Node, wait_for, wait_until};

const JOBS: usize = 64;
/// Slurm polls each step once in this time, by default.
const SECONDS: u32 = 30;
const EXPORTER: &str = "127.0.0.1:9100";
/// With the launcher's package-0, a two-socket server.
const ZONES: [(&str, &str); 3] = [("0:0", "dram"), ("1", "package-1"), ("1:0", "dram")];

fn main() {
    let cluster = start(Cluster::builder());
    let mut exporter = cluster.command("root");
    exporter.args(["prometheus-node-exporter", "--collector.disable-defaults", "--collector.rapl"]);
    exporter.arg("--web.disable-exporter-metrics").arg(format!("--web.listen-address={EXPORTER}"));
    exporter.arg(format!("--path.sysfs={}", cluster.path("nodes/n1/sys").display()));
    let mut exporter = exporter.stderr(Stdio::null()).spawn().expect("prometheus-node-exporter");

    let empty = cpu_costs(&cluster, SECONDS / 3);
    fill(&cluster);
    let (steps_before, started) = (steps_cpu_micros(&cluster), Instant::now());
    let full = cpu_costs(&cluster, SECONDS);
    let steps = (steps_cpu_micros(&cluster) - steps_before) / started.elapsed().as_secs_f64();
    let ours = memory(&cluster);
    assert!(cluster.run("root", "sratio ledger n1").ok().contains("cpu+dram"), "the node is not metered");
    drop(cluster);
    exporter.wait().expect("the exporter to end with the cluster");

    let cluster = start(Cluster::builder().stock_plugin());
    fill(&cluster);
    let (steps_before, started) = (steps_cpu_micros(&cluster), Instant::now());
    sleep(Duration::from_secs(SECONDS.into()));
    let stock_steps = (steps_cpu_micros(&cluster) - steps_before) / started.elapsed().as_secs_f64();
    let stock = memory(&cluster);
    drop(cluster);

    // Slurm's own buffers for a prolog's environment stay in slurmd, whoever's prolog it is.
    let cluster = start(Cluster::builder().stock_plugin().set("Prolog", "/bin/true"));
    fill(&cluster);
    let with_prolog = memory(&cluster);

    println!("CPU time, at one sample a second");
    for (jobs, [sample, scrape]) in [(0, empty), (JOBS, full)] {
        println!(
            "  {jobs:2} jobs: a sample {sample:.0} us, a scrape of the same zones {scrape:.0} us: {:.2} x (target 0.1 x)",
            sample / scrape
        );
    }
    println!("  {JOBS} jobs: {:.3}% of a core (target 0.1%)", full[0] / 1e4);
    println!("  all slurmstepds: {:.2}% of a core, and {:.2}% with Slurm's own plugin", steps / 1e4, stock_steps / 1e4);
    println!("Memory added, beside Slurm with its own plugin");
    for (site, peer) in [("no Prolog", stock[0]), ("a Prolog", with_prolog[0])] {
        println!(
            "  slurmd, resident, at a site with {site}: {:.2} MB on top of {peer:.2} MB (target 3 MB)",
            ours[0] - peer
        );
    }
    println!("  each slurmstepd, private: {:.2} MB on top of {:.2} MB (target 1.5 MB)", ours[1] - stock[1], stock[1]);
}

fn start(mut builder: Builder) -> Cluster {
    for (zone, name) in ZONES {
        for (file, text) in [("name", name), ("energy_uj", "1"), ("max_energy_range_uj", "262143328850")] {
            builder = builder.sys_file("n1", &format!("class/powercap/intel-rapl:{zone}/{file}"), text);
        }
    }
    builder.cgroups().node(Node::new("n1").cores(JOBS as u32).memory_mb(64_000).rapl(200)).start()
}

fn fill(cluster: &Cluster) {
    cluster.run("alice", &format!("sbatch --array=1-{JOBS} --mem=100 --wrap 'sleep 600'")).ok();
    wait_until("the jobs to start", || {
        turn_counters(cluster);
        pids(cluster, "^sleep 600").len() == JOBS
    });
}

fn pids(cluster: &Cluster, pattern: &str) -> Vec<String> {
    cluster.run("root", &format!("pgrep --full '{pattern}'")).stdout.lines().map(str::to_owned).collect()
}

/// At 50 W, and in one write, so that no reader finds the file empty.
fn turn_counters(cluster: &Cluster) {
    let microjoules = slurm_ratio::clock::now().uptime.as_micros() * 50 % 262_143_328_850;
    let text = format!("{microjoules:012}\n");
    for (zone, _) in ZONES {
        let path = cluster.path(&format!("nodes/n1/sys/class/powercap/intel-rapl:{zone}/energy_uj"));
        let written = File::options().write(true).open(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.expect("a counter");
    }
}

/// Microseconds a second for our threads in slurmd, and for the exporter.
fn cpu_costs(cluster: &Cluster, seconds: u32) -> [f64; 2] {
    let mut exporter = wait_for("the exporter", || cluster.in_network(|| TcpStream::connect(EXPORTER).ok()));
    let processes = [cluster.pid("n1").to_string(), pids(cluster, "^prometheus-node-exporter").remove(0)];
    let [slurmd, peer] = processes.map(|pid| cluster.inner_path(&format!("/proc/{pid}")));
    let mut turn = || {
        turn_counters(cluster);
        scrape(&mut exporter);
        sleep(Duration::from_secs(1));
    };
    turn();
    let used = || [cpu_micros(&slurmd, "ratio-"), cpu_micros(&peer, "")];
    let (before, started) = (used(), Instant::now());
    (0..seconds).for_each(|_| turn());
    let after = used();
    [(after[0] - before[0]) / started.elapsed().as_secs_f64(), (after[1] - before[1]) / f64::from(seconds)]
}

/// On a kept connection, as Prometheus does, but without the compression that it asks for.
fn scrape(exporter: &mut TcpStream) {
    exporter.write_all(b"GET /metrics HTTP/1.1\r\nHost: n1\r\n\r\n").expect("a request");
    let (mut reply, mut buffer) = (String::new(), [0; 1 << 16]);
    while !reply.contains("node_scrape_collector_success{collector=\"rapl\"} 1") {
        let length = exporter.read(&mut buffer).ok().filter(|&length| length > 0).expect("a reply");
        reply += &String::from_utf8_lossy(&buffer[..length]);
    }
    assert!(reply.contains("node_rapl_dram_joules_total"), "{reply}");
}

fn steps_cpu_micros(cluster: &Cluster) -> f64 {
    pids(cluster, "^slurmstepd").iter().map(|pid| cpu_micros(&cluster.inner_path(&format!("/proc/{pid}")), "")).sum()
}

/// Of the threads whose names start so.
fn cpu_micros(process: &Path, name: &str) -> f64 {
    let threads = fs::read_dir(process.join("task")).expect("a live process").flatten();
    let read = |thread: &fs::DirEntry, file| fs::read_to_string(thread.path().join(file)).unwrap_or_default();
    let named = threads.filter(|thread| read(thread, "comm").starts_with(name));
    named.filter_map(|thread| read(&thread, "schedstat").split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e3
}

/// In MB: slurmd's resident memory, and the mean private memory of a slurmstepd.
fn memory(cluster: &Cluster) -> [f64; 2] {
    let megabytes = |pid: &str, field: &str| {
        let text =
            fs::read_to_string(cluster.inner_path(&format!("/proc/{pid}/smaps_rollup"))).expect("a live process");
        let lines = text.lines().filter(|line| line.starts_with(field));
        lines.filter_map(|line| line.split_whitespace().nth(1)?.parse::<f64>().ok()).sum::<f64>() * 1024.0 / 1e6
    };
    let steps = pids(cluster, "^slurmstepd");
    let private = steps.iter().map(|pid| megabytes(pid, "Private_")).sum::<f64>() / steps.len() as f64;
    [megabytes(&cluster.pid("n1").to_string(), "Rss:"), private]
}
