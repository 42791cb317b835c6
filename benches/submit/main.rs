//! What a submit costs: the whole sbatch against a cluster with no plugin, and the hook against Lua.

#![allow(clippy::unwrap_used)]

#[path = "../../tests/cluster/harness/mod.rs"]
mod harness;

use harness::{Cluster, quantile, wait_until};

const SBATCH: &str = "sbatch --hold -p fast --comment=ra:0.98,cf:n2,app:solver,work:5000MB --wrap true";
const TUNING: &str = "[tuning.partition.lean]\ncpu-mhz = [2000]\ndefault = \"auto\"\n";
/// No two clusters are quite alike in speed.
const PAIRS_OF_CLUSTERS: usize = 4;
const ROUNDS: usize = 50;
const SUBMITS_A_ROUND: usize = 10;

fn main() {
    let rounds: Vec<(f64, f64)> = (0..PAIRS_OF_CLUSTERS).flat_map(|_| with_and_without()).collect();
    let typical = |figure: fn(&(f64, f64)) -> f64| quantile(rounds.iter().map(figure).collect(), 0.5);
    println!(
        "tagged sbatch with advice {:.2} ms, with no plugin {:.2} ms; within a round {:.3} x (target: at most 1.04)",
        typical(|round| round.0),
        typical(|round| round.1),
        typical(|round| round.0 / round.1)
    );

    time_hooks("with no tuning", "");
    time_hooks("with tuning on another partition", TUNING);
}

fn time_hooks(site: &str, ratio_toml: &str) {
    // Each goes first in one cluster, since the second finds the job's text in the cache.
    let mut cases = [("that only reads the tags", "app:unseen"), ("that also advises", "app:solver")]
        .map(|(case, app)| (case, SBATCH.replace("app:solver", app), Vec::new(), Vec::new()));
    for (order, ours_first) in [("t0,lua,t1,ratio,t2", false), ("t0,ratio,t1,lua,t2", true)] {
        let cluster = with_history(timed_cluster(order, ratio_toml));
        for _ in 0..ROUNDS / 2 {
            for (_, sbatch, hook, lua) in &mut cases {
                submit_seconds(&cluster, sbatch);
                for line in cluster.read("log/times").lines().rev().take(SUBMITS_A_ROUND) {
                    let micros = |at: bool| line.split(' ').nth(at.into()).unwrap().parse::<f64>().unwrap() / 1e3;
                    hook.push(micros(!ours_first));
                    lua.push(micros(ours_first));
                }
            }
        }
    }
    for (case, _, hook, lua) in cases {
        let [p50, p99, lua_p50, lua_p99] =
            [(&hook, 0.5), (&hook, 0.99), (&lua, 0.5), (&lua, 0.99)].map(|(times, q)| quantile(times.clone(), q));
        println!(
            "{site}, a hook {case}: {p50:.1} us (p99 {p99:.1}), job_submit.lua {lua_p50:.1} us (p99 {lua_p99:.1}): \
             {:.2} x (target: at most 0.5)",
            p50 / lua_p50
        );
    }
}

/// Each round's milliseconds. The machine's speed drifts by more than the difference, so only a round's own compare.
fn with_and_without() -> Vec<(f64, f64)> {
    let (ours, bare) = (with_history(Cluster::start()), Cluster::builder().stock_plugin().start());
    let median = |cluster| quantile(submit_seconds(cluster, SBATCH), 0.5) * 1e3;
    let round = |index: usize| {
        if index.is_multiple_of(2) {
            (median(&ours), median(&bare))
        } else {
            let without = median(&bare);
            (median(&ours), without)
        }
    };
    (0..ROUNDS).map(round).collect()
}

fn timed_cluster(plugins: &str, ratio_toml: &str) -> Cluster {
    let build = format!(
        "cc -O2 -shared -fPIC -I{}/include -DTIMES_FILE='\"{{dir}}/log/times\"' -o {{dir}}/lib/stopwatch.so {{dir}}/etc/stopwatch.c\n\
         for name in t0 t1 t2; do ln -sf stopwatch.so {{dir}}/lib/job_submit_$name.so; done",
        env!("SLURM_PREFIX")
    );
    Cluster::builder()
        .file("ratio.toml", ratio_toml)
        .file("stopwatch.c", include_str!("stopwatch.c"))
        .file("job_submit.lua", include_str!("job_submit.lua"))
        .before_daemon("slurmctld", &build)
        .set("JobSubmitPlugins", plugins)
        .start()
}

/// Gives the app a history in which `lean` is better, and waits until a submit is told so.
fn with_history(cluster: Cluster) -> Cluster {
    let runs = "solver,fast,100,40000,5000,MB\nsolver,lean,110,11000,5000,MB\n".repeat(5);
    cluster.write("work/runs.csv", &format!("app,partition,elapsed_s,energy_j,work,unit\n{runs}"));
    cluster.run("root", "sratio import runs.csv").ok();
    wait_until("advice", || cluster.run("alice", SBATCH).stderr.contains("lean"));
    cluster
}

fn submit_seconds(cluster: &Cluster, sbatch: &str) -> Vec<f64> {
    let timed = cluster.run("alice", &format!("hyperfine -N --style none --warmup 2 --runs {SUBMITS_A_ROUND} --export-json times.json '{sbatch}' 2>/dev/null; cat times.json"));
    timed.json()["results"][0]["times"].as_array().unwrap().iter().map(|time| time.as_f64().unwrap()).collect()
}
