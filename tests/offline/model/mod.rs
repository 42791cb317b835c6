//! The estimates for dumped jobs that have no energy.

mod calibration;
mod ceiling;
mod servers;

use jiff::Timestamp;
use serde_json::Value;

use crate::import::import;
use crate::sandbox::{Sandbox, assert_near};

const HEADER: &str = "JobID|Partition|State|Start|End|NodeList|AllocTRES|TotalCPU|ConsumedEnergyRaw\n";
const HOUR: f64 = 3600.0;

/// A row of a dump. By default it holds a node of its own, with 128 CPUs, for an hour.
#[derive(Clone)]
struct Row {
    id: u32,
    partition: &'static str,
    state: &'static str,
    seconds: i64,
    node_list: Option<&'static str>,
    cpus: u32,
    gpus: u32,
    memory_gb: f64,
    cpu_use: Option<f64>,
    watts: Option<f64>,
}

fn unmetered(id: u32) -> Row {
    let (partition, state, seconds, cpus) = ("cpu", "COMPLETED", 3600, 128);
    Row { id, partition, state, seconds, node_list: None, cpus, gpus: 0, memory_gb: 0.0, cpu_use: None, watts: None }
}

fn metered(id: u32, watts: f64) -> Row {
    Row { watts: Some(watts), ..unmetered(id) }
}

fn dump(rows: impl IntoIterator<Item = Row>) -> String {
    let line = |Row { id, partition, state, seconds, node_list, cpus, gpus, memory_gb, cpu_use, watts }| {
        let [start, end] = [0, seconds].map(|at| Timestamp::from_second(1_741_000_000 + at).unwrap().strftime("%FT%T"));
        let nodes = node_list.map_or(format!("n{id}"), String::from);
        let held = format!("cpu={cpus},gres/gpu={gpus},mem={memory_gb}G,node=1");
        let cpu = cpu_use.map_or(String::new(), |part| format!("00:{}", part * f64::from(cpus) * seconds as f64));
        let joules = (watts.unwrap_or(0.0) * seconds as f64).round();
        format!("{id}|{partition}|{state}|{start}|{end}|{nodes}|{held}|{cpu}|{joules}\n")
    };
    HEADER.to_owned() + &rows.into_iter().map(line).collect::<String>()
}

fn imported(rows: impl IntoIterator<Item = Row>) -> Sandbox {
    let sandbox = Sandbox::new();
    import(&sandbox, &dump(rows));
    sandbox
}

fn shown(sandbox: &Sandbox, id: u32) -> Value {
    sandbox.json(&["show", &id.to_string()])
}

/// The low end, the best figure and the high end.
fn watts(sandbox: &Sandbox, id: u32) -> [f64; 3] {
    let shown = shown(sandbox, id);
    let range = &shown["job"]["energy"]["estimated"]["figure"]["range"];
    let seconds = shown["job"]["seconds"].as_f64().unwrap();
    [&range[0], &shown["joules"], &range[1]].map(|joules| (joules.as_f64().unwrap() / seconds * 100.0).round() / 100.0)
}

#[test]
fn the_range_covers_threads_and_cores_until_the_import_is_told_which() {
    let rows = [Row { cpus: 256, cpu_use: Some(1.0), ..unmetered(1) }];
    let sandbox = Sandbox::new();
    assert_eq!(import(&sandbox, &dump(rows.clone()))["threads_unknown"], 1);
    assert_eq!(watts(&sandbox, 1), [18.0 + 128.0 * 1.8, 40.0 + 128.0 * 3.8, 191.0 + 256.0 * 8.6]);
    assert!(sandbox.ok(&["show", "1"]).contains("the range covers one and two threads a core"));

    let told = Sandbox::new();
    let summary = told.write("dump", dump(rows)).json(&["import", "dump", "--threads-per-core", "4"]);
    assert_eq!((&summary["threads_unknown"], watts(&told, 1)), (&0.into(), [133.2, 283.2, 741.4]));
    assert_eq!(told.json(&["rescore"])["estimates_changed"], 0);
    assert!(told.error(&["import", "dump", "--threads-per-core", "0"]).contains("1..=8"));
}

#[test]
fn a_job_pays_for_its_share_of_the_largest_job_seen_on_its_node() {
    let on_one_node = |id, cpus| Row { cpus, node_list: Some("n1"), ..unmetered(id) };
    let sandbox = imported([on_one_node(1, 8), on_one_node(2, 32), Row { cpus: 1, ..unmetered(3) }]);
    assert_eq!([1, 2, 3].map(|id| watts(&sandbox, id)[1]), [10.0 + 30.4, 40.0 + 121.6, 2.5 + 3.8]);
}

#[test]
fn a_sites_own_core_watts_give_the_figure_that_they_always_gave() {
    let sandbox = Sandbox::new();
    sandbox.write("ratio.toml", "[model]\ncore-watts = 5");
    let job = Row { cpus: 256, memory_gb: 100.0, cpu_use: Some(1.0), ..unmetered(99) };
    import(&sandbox, &dump((1..=10).map(|id| Row { cpus: 256, ..metered(id, 400.0) }).chain([job])));
    assert_eq!(watts(&sandbox, 99)[1], 256.0 * 5.0 + 37.25);

    sandbox.write("ratio.toml", "[model]\ncore-watts = 5\ncalibrate = true").ok(&["rescore"]);
    assert_eq!(watts(&sandbox, 99)[1], 400.0);
    sandbox.write("ratio.toml", "[model]\ncore-watts = 2\nnode-watts = 100").ok(&["rescore"]);
    assert_eq!(watts(&sandbox, 99)[1], 100.0 + 128.0 * 2.0 + 37.25);
}

#[test]
fn time_suspended_is_not_modelled() {
    for (column, cell, hours) in [
        ("Elapsed", "01:00:00", 1.0),
        ("ElapsedRaw", "3600", 1.0),
        ("Suspended", "09:00:00", 1.0),
        ("Elapsed", "10:00", 10.0),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("ratio.toml", "model.core-watts = 10");
        let rows = format!(
            "JobID|Start|End|{column}|AllocTRES|ConsumedEnergyRaw\n1|@10:00:00|@20:00:00|{cell}|cpu=4,gres/gpu=1|\n"
        );
        import(&sandbox, &rows);
        assert_near(&shown(&sandbox, 1)["joules"], 240.0 * hours * HOUR);
    }
}
