//! What sampling costs a node with 64 jobs, beside Slurm with its own energy plugin.

#[path = "../tests/cluster/harness/mod.rs"]
mod harness;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::{Builder, Cluster, Node, wait_until};

const JOBS: usize = 64;
/// Slurm polls each step twice in this time, by default.
const SECONDS: u32 = 60;
/// Until then, jobs are still starting.
const SETTLING_SECONDS: u32 = 10;
/// With the launcher's package-0, a two-socket server.
const ZONES: [(&str, &str); 3] = [("0:0", "dram"), ("1", "package-1"), ("1:0", "dram")];

fn main() {
    let ours = start(Cluster::builder());
    let empty = cpu_costs(&[&ours], SECONDS / 3)[0];
    // Side by side, so that both see the same machine.
    let stock = start(Cluster::builder().stock_plugin());
    [&ours, &stock].into_iter().for_each(fill);
    let [full, stock_cost] = cpu_costs(&[&ours, &stock], SECONDS)[..] else { unreachable!() };
    assert!(ours.run("root", "sratio ledger n1").ok().contains("cpu+dram"), "the node is not metered");
    let [ours, stock] = [ours, stock].map(|cluster| memory(&cluster));

    // Slurm's own buffers for a prolog's environment stay in slurmd, whoever's prolog it is.
    let cluster = start(Cluster::builder().stock_plugin().set("Prolog", "/bin/true"));
    fill(&cluster);
    let with_prolog = memory(&cluster);

    println!("CPU time, at one sample a second");
    println!("  slurmd's sampling with no job: {:.3}% of a core", empty.sampling / 1e4);
    println!("  with {JOBS} jobs: {:.3}% of a core (target 0.1%)", full.sampling / 1e4);
    println!(
        "  their slurmstepds: {:.2}% of a core, and {:.2}% with Slurm's own plugin: {:.2} x (target 1.2 x)",
        full.steps / 1e4,
        stock_cost.steps / 1e4,
        full.steps / stock_cost.steps
    );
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

/// Microseconds of CPU time a second.
#[derive(Clone, Copy)]
struct Cost {
    /// Our threads in slurmd.
    sampling: f64,
    steps: f64,
}

fn cpu_costs(clusters: &[&Cluster], seconds: u32) -> Vec<Cost> {
    let wait = |seconds| {
        for _ in 0..seconds {
            clusters.iter().copied().for_each(turn_counters);
            sleep(Duration::from_secs(1));
        }
    };
    let used = |cluster: &&Cluster| {
        let process = |pid: &dyn Display| cluster.inner_path(&format!("/proc/{pid}"));
        let steps = pids(cluster, "^slurmstepd").iter().map(|pid| cpu_micros(&process(pid), "")).sum();
        (Instant::now(), Cost { sampling: cpu_micros(&process(&cluster.pid("n1")), "ratio-"), steps })
    };
    wait(SETTLING_SECONDS);
    let before: Vec<_> = clusters.iter().map(used).collect();
    wait(seconds);
    let per_second = |((end, last), (start, first)): ((Instant, Cost), (Instant, Cost))| {
        let seconds = (end - start).as_secs_f64();
        Cost { sampling: (last.sampling - first.sampling) / seconds, steps: (last.steps - first.steps) / seconds }
    };
    clusters.iter().map(used).zip(before).map(per_second).collect()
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
