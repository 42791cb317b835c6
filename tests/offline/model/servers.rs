//! The model's defaults against servers that were measured at the wall.

use std::collections::BTreeSet;
use std::fs;

use slurm_ratio::domain::median::median;
use slurm_ratio::domain::model::{Model, Use};
use slurm_ratio::store::Store;

use super::{HOUR, Row, dump, unmetered};
use crate::sandbox::{Sandbox, public_data};

#[derive(Clone, Copy)]
struct Server {
    sockets: f64,
    cores: f64,
    threads: f64,
    memory_gb: f64,
    idle_watts: f64,
    full_watts: f64,
}

/// Each is a low end, a best figure and a high end.
#[derive(Debug, PartialEq)]
struct Defaults {
    node: [f64; 3],
    core: [f64; 3],
}

/// With the median rated watts a core of the server processors in the Green Algorithms data set.
fn data() -> Option<(Vec<Server>, f64)> {
    let read = |path| Some(fs::read_to_string(public_data(path)?).unwrap());
    let server = |row: &str| {
        let cells: Vec<f64> = row.split(',').map(|cell| cell.parse().unwrap()).collect();
        let [_, sockets, cores, threads, memory_gb, idle_watts, _, full_watts] = cells[..] else { panic!("{row}") };
        Server { sockets, cores, threads, memory_gb, idle_watts, full_watts }
    };
    let processors = read("captures/green-algorithms/v3.0/TDP_cpu.csv")?;
    let of_servers = processors.lines().filter(|row| row.contains("Xeon") || row.contains("EPYC"));
    let rated = percentile(of_servers.filter_map(|row| row.split(',').nth(3)?.parse().ok()), 50);
    Some((read("servers/specpower.csv")?.lines().skip(1).map(server).collect(), rated))
}

fn percentile(values: impl Iterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}

fn full_load(server: &Server, node: f64, core: f64) -> f64 {
    node + core * server.cores + 0.3725 * server.memory_gb
}

/// Least squares of the logarithm. Codes on a cluster draw more than this benchmark, so the range reaches `rated`.
fn fit(servers: &[Server], rated: f64) -> Defaults {
    let misfit = |(node, core)| servers.iter().map(|it| (full_load(it, node, core) / it.full_watts).ln().powi(2)).sum();
    let grid = (0..=30).flat_map(|node| (20..=80).map(move |core| (f64::from(node) * 5.0, f64::from(core) / 10.0)));
    let (_, (node, core)) = grid.map(|pair| (misfit(pair), pair)).min_by(|a, b| f64::total_cmp(&a.0, &b.0)).unwrap();
    let idle = |percent| percentile(servers.iter().map(|it| it.idle_watts), percent).round();
    let each_core = servers.iter().map(|it| (it.full_watts - full_load(it, node, 0.0)) / it.cores);
    let [low, high] = [5, 95].map(|percent| (percentile(each_core.clone(), percent) * 10.0).round() / 10.0);
    Defaults { node: [idle(5), node, idle(95)], core: [low, core, high.max(rated)] }
}

/// The median error, and the part of the true figures that lie within their range.
fn judge(estimates: &[([f64; 3], f64)]) -> (f64, f64) {
    let held = estimates.iter().filter(|([low, _, high], truth)| (low..=high).contains(&truth)).count();
    let error = median(estimates.iter().map(|([_, best, _], truth)| (best / truth - 1.0).abs())).unwrap();
    (error, held as f64 / estimates.len() as f64)
}

/// Each group of servers is estimated from a fit to all the others.
fn left_out(servers: &[Server], rated: f64, group: fn(&Server) -> (u32, u32)) -> (f64, f64) {
    let mut estimates = Vec::new();
    for name in servers.iter().map(group).collect::<BTreeSet<_>>() {
        let (tested, others): (Vec<_>, Vec<_>) = servers.iter().partition(|server| group(server) == name);
        let Defaults { node, core } = fit(&others, rated);
        estimates
            .extend(tested.iter().map(|it| ([0, 1, 2].map(|end| full_load(it, node[end], core[end])), it.full_watts)));
    }
    judge(&estimates)
}

#[test]
fn the_defaults_are_the_fit_to_all_servers() {
    let Some((servers, rated)) = data() else { return };
    let of = |used| {
        let estimate = Model::default().estimate(used);
        [estimate.low, estimate.best, estimate.high].map(|energy| energy.joules())
    };
    let (node, core) = (Use { node_seconds: 1.0, ..Use::default() }, Use { cpu_seconds: 1.0, ..Use::default() });
    assert_eq!(Defaults { node: of(node), core: of(core) }, fit(&servers, rated));
}

#[test]
fn the_fit_holds_for_servers_that_were_left_out_of_it() {
    let Some((servers, rated)) = data() else { return };
    let (error, held) = left_out(&servers, rated, |server| (server.sockets as u32, server.cores as u32));
    // Only shown: it leaves out whole makes of processor, of which the data has few.
    let by_processor = left_out(&servers, rated, |server| (0, (server.cores / server.sockets) as u32));
    println!("error and range, by sockets and cores: {:.3?}; by cores a socket: {by_processor:.3?}", (error, held));
    assert!(error <= 0.35 && held >= 0.85);
}

#[test]
fn a_dump_of_the_servers_is_estimated_well_whether_it_counts_cores_or_threads() {
    let Some((servers, _)) = data() else { return };
    for (counts_threads, flags) in [(false, &[][..]), (true, &[]), (true, &["--threads-per-core", "2"])] {
        let row = |(id, it): (u32, &Server)| {
            let cpus = if counts_threads { it.threads } else { it.cores } as u32;
            Row { cpus, memory_gb: it.memory_gb, cpu_use: Some(1.0), ..unmetered(id) }
        };
        let sandbox = Sandbox::new();
        sandbox.write("dump", dump((1..).zip(&servers).map(row))).ok(&[&["import", "dump"], flags].concat());
        let store = Store::open(&sandbox.path("db")).unwrap();
        let joules = |id| {
            let figure = store.jobs_with_id(id).unwrap().remove(0).1.energy.unwrap().estimated.unwrap().figure;
            figure.range.map(|(low, high)| [low, figure.joules.total(), high]).unwrap()
        };
        let estimates: Vec<_> = (1..).zip(&servers).map(|(id, it)| (joules(id), it.full_watts * HOUR)).collect();
        let (error, held) = judge(&estimates);
        println!("threads {counts_threads} {flags:?}: error {error:.3}, range {held:.3}");
        assert!(error <= 0.35 && held >= 0.85);
    }
}
