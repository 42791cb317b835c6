//! The bound on extra energy, the ranking by CR, sizes, and the plots.

use std::fs;

use serde_json::{Value, json};

use super::{advise, imported, on};
use crate::sandbox::{Sandbox, assert_near};

#[test]
fn cr_is_bounded_by_extra_energy_and_what_lies_beyond_is_shown() {
    let sandbox = imported("", 3, &["x,a,100,1000", "x,brisk,50,1100", "x,hungry,5,2000", "x,slow,900,950"]);
    let chosen = |more: &[&str]| {
        let advice = sandbox.json(&[&["advise", "x"], more].concat());
        json!([advice["best"], advice["beyond_bound"]])
    };
    assert_eq!(chosen(&["-p", "a"]), json!(["brisk", "hungry"]));
    assert_eq!(chosen(&[]), json!(["a", "hungry"]), "with nowhere to stay, the bound is 1.1 times 950 J");
    assert_eq!(chosen(&["-p", "a", "--objective", "time"]), json!(["hungry", null]));
    assert_eq!(chosen(&["-p", "a", "--max-extra-energy", "1"]), json!([null, "hungry"]));
    let text = sandbox.ok(&["advise", "x", "-p", "a"]) + &sandbox.ok(&["tradeoff", "x"]);
    assert_eq!(text.matches("Over the energy limit: hungry: ").count(), 2, "{text}");
    assert_eq!(text.matches("energy +100%, time -95%").count(), 2, "{text}");

    sandbox.write("ratio.toml", "advice.max-extra-energy = 'none'");
    assert_eq!(chosen(&["-p", "a"]), json!(["hungry", null]));
    for bad in ["0.9", "'off'", "nan", "true"] {
        let error = sandbox.write("ratio.toml", format!("advice.max-extra-energy = {bad}")).error(&["advise", "x"]);
        assert!(error.contains("must be 1 or above, such as 1.1, or \"none\""), "{error}");
    }
}

#[test]
fn only_the_accuracy_gate_overrides_the_bound_and_no_further_than_it_must() {
    let sandbox = imported(",accuracy", 3, &["x,a,100,1000,0.9", "x,b,100,3000,0.99", "x,c,5,6000,0.99"]);
    let advice = advise(&sandbox, "--objective cr ra:0.99");
    assert_eq!((&advice["best"], &on(&advice, "c")["out"]), (&json!("b"), &json!("extra-energy")));
}

/// By the first run's pace, `a` has the best CR when the app began on `b`, and `b` when it began on `a`.
#[test]
fn the_ranking_is_the_same_wherever_the_app_ran_first() {
    let ranking = |rows: [&str; 2]| {
        let sandbox = imported("", 3, &rows);
        sandbox.write("ratio.toml", "advice.max-extra-energy = 'none'");
        let advice = sandbox.json(&["advise", "x"]);
        json!([advice["best"], advice["partitions"][0]["name"], sandbox.json(&["tradeoff", "x"])["best"]["partition"]])
    };
    let (a, b) = ("x,a,400,1000", "x,b,100,2500");
    assert_eq!([ranking([a, b]), ranking([b, a])], [json!(["b", "b", "b"]), json!(["b", "b", "b"])]);
}

/// It scales well to four nodes, and then hardly at all.
const KNEE: [&str; 5] = ["x,a,160,16000,1", "x,a,80,16000,2", "x,a,42,16800,4", "x,a,38,30400,8", "x,a,40,64000,16"];

#[test]
fn sizes_come_from_the_measured_points() {
    let sandbox = imported(",nodes", 1, &KNEE);
    let best = |more: &[&str]| sandbox.json(&[&["tradeoff", "x"], more].concat())["best"].clone();
    assert_eq!(best(&[])["size"]["nodes"], 4);
    assert_near(&best(&[])["seconds"], 42.0);
    assert_eq!(best(&["--max-extra-energy", "none"])["size"]["nodes"], 4);
    assert_eq!(best(&["--objective", "time"])["size"]["nodes"], 8);
    assert_eq!(best(&["--objective", "energy"])["size"]["nodes"], 2, "one node takes as much energy, and longer");
    assert_near(&on(&advise(&sandbox, "-N 8"), "a")["joules"], 30_400.0);
}

#[test]
fn the_usual_size_is_marked_where_it_is_beyond_the_bound() {
    let sandbox = imported(",nodes", 3, &["x,a,1000,1000,1", "x,a,300,1200,4", "x,a,290,4640,16"]);
    let tradeoff = sandbox.json(&["tradeoff", "x"]);
    let usual = &tradeoff["partitions"][0];
    assert_eq!(json!([usual["size"]["nodes"], usual["out"]]), json!([4, "extra-energy"]));
}

#[test]
fn no_size_is_picked_that_another_beats_on_both_time_and_energy() {
    let sandbox = imported(",nodes", 3, &["x,a,100,1000,1", "x,a,90,990,16"]);
    assert_eq!(sandbox.json(&["tradeoff", "x"])["best"]["size"]["nodes"], 16);
}

#[test]
fn far_too_many_nodes_are_named() {
    let sandbox = imported(",nodes", 1, &KNEE);
    let enough = |size: &str| advise(&sandbox, size)["oversize"]["enough"].clone();
    assert_eq!(
        ["", "-N 4", "-N 6", "-N 16", "-N 64"].map(enough),
        [Value::Null, Value::Null, Value::Null, json!(4), json!(4)]
    );
    let text = sandbox.ok(&["advise", "x", "-p", "a", "-N", "16"]);
    assert!(text.contains("16 nodes are too many: with 4 nodes, energy -74% and time +5%"), "{text}");
}

#[test]
fn plots_keep_long_names_whole_and_cores_apart_from_gpus() {
    let long = "a-partition-with-a-name-that-is-longer-than-most";
    let mut dump =
        String::from("JobID|JobName|User|Partition|State|Start|End|NNodes|AllocTRES|NodeList|ConsumedEnergyRaw\n");
    let runs = [(long, "cpu=64"), ("other", "cpu=128"), ("cards", "cpu=8,gres/gpu=1"), ("cards", "cpu=8,gres/gpu=2")];
    for (day, (partition, held)) in (1..).zip(runs) {
        dump += &format!(
            "{day}|x|ada|{partition}|COMPLETED|2025-01-0{day}T00:00:00|2025-01-0{day}T00:01:40|1|{held}|n{day}|9000\n"
        );
    }
    let sandbox = Sandbox::new();
    sandbox.write("dump", dump).ok(&["import", "dump"]);
    sandbox.ok(&["tradeoff", "x", "--user", "ada", "--svg", "plots"]);
    let plot = |name| fs::read_to_string(sandbox.path(&format!("plots/{name}.svg"))).unwrap();
    assert!(["throughput", "scalability", "partitions"].map(plot).iter().all(|plot| plot.contains(long)));
    assert!(plot("throughput").contains(">job size (cores)<") && plot("throughput").contains(">job size (GPUs)<"));
}
