//! Trials, the way back, and who counts as a similar app.

use serde_json::{Value, json};

use super::{advise, imported, on};
use crate::sandbox::Sandbox;

/// `x` has three runs on `a`. Each other partition is known only from an app that has run nowhere else.
const NEW_CLUSTER: [&str; 5] = ["x,a,100,1000", "x,a,104,1040", "x,a,96,960", "p,b,5,70", "q,c,5,70"];

fn with(rows: &[&str]) -> Value {
    advise(&imported("", 1, &[&NEW_CLUSTER[..], rows].concat()), "")
}

fn best_and_trial(advice: &Value) -> Value {
    json!([advice["best"], advice["trial"]])
}

#[test]
fn on_a_new_cluster_each_partition_is_tried_and_then_the_trials_stop() {
    assert_eq!(best_and_trial(&with(&[])), json!([null, "b"]));
    assert_eq!(best_and_trial(&with(&["x,b,100,2000"])), json!([null, "c"]));
    assert_eq!(best_and_trial(&with(&["x,b,100,2000", "x,c,100,500"])), json!(["c", null]));
    assert_eq!(advise(&imported("", 1, &NEW_CLUSTER[1..]), "")["trial"], Value::Null, "two runs are not settled");
    let text = imported("", 1, &NEW_CLUSTER).ok(&["advise", "x", "-p", "a"]);
    assert!(
        text.contains("Worth one trial run: b: it has never run there, and may cost more than the 0.2778 Wh"),
        "{text}"
    );
}

#[test]
fn a_trial_is_repeated_only_to_settle_a_doubt() {
    let after = |runs: &[&str]| best_and_trial(&with(&[&["x,c,100,3000"], runs].concat()));
    assert_eq!(after(&["x,b,100,880"]), json!([null, "b"]));
    assert_eq!(after(&["x,b,100,880", "x,b,100,860", "x,b,100,870"]), json!(["b", null]));
    assert_eq!(after(&["x,b,100,880", "x,b,100,1150"]), json!([null, null]));
    assert_eq!(after(&["x,b,1,10"]), json!([null, "b"]), "one very short run may have had a small input");
}

#[test]
fn the_most_promising_is_tried_first_and_the_hopeless_never() {
    let others = |apps: &[&str], [b, c]: [u32; 2]| {
        let rows =
            apps.iter().flat_map(|app| [("a", 1000), ("b", b), ("c", c)].map(|(on, j)| format!("{app},{on},100,{j}")));
        let rows: Vec<String> = rows.collect();
        best_and_trial(&with(&rows.iter().map(String::as_str).collect::<Vec<_>>()))
    };
    assert_eq!(others(&["one"], [900, 500]), json!([null, "c"]), "one app is too few to advise, and still a hint");
    assert_eq!(others(&["one", "two", "three"], [900, 500]), json!(["c", "c"]));
    assert_eq!(others(&["one", "two", "three"], [2000, 3000]), json!([null, null]));
}

#[test]
fn no_trial_goes_where_it_could_not_count() {
    let rows = ["x,a,9,1000,node", "p,b,9,9,cpu", "q,c,9,9,node", "r,d,9,9,node", "s,e,9,9,node"];
    let sandbox = imported(",box", 3, &rows);
    sandbox.write("ratio.toml", "advice.exclude = ['c']\nmetric.partition.d.accuracy = 0.9");
    assert_eq!(advise(&sandbox, "ra:0.95")["trial"], "e");
}

#[test]
fn a_move_that_turned_out_worse_is_taken_back_whatever_similar_apps_say() {
    for runs_there in [1, 7] {
        let others =
            ["one", "two", "three", "four"].map(|app| format!("{app},old,10,100,2025-01-01\n{app},a,10,50,2025-01-01"));
        let own = (0..runs_there).map(|day| format!("x,a,30,300,2025-02-0{}", day + 1));
        let rows: Vec<String> = others.into_iter().chain(["x,old,10,100,2025-01-02".into()]).chain(own).collect();
        let sandbox = imported(",end", 1, &rows);
        let advice = advise(&sandbox, "");
        assert_eq!(advice["best"], "old", "{advice:#}");
        assert!(advice["reason"].as_str().unwrap().ends_with("the move from old has turned out worse"), "{advice:#}");
        assert_eq!(sandbox.json(&["advise", "x", "-p", "old"])["best"], Value::Null);
    }
}

/// `x` takes 10 s at 100 W on `a`. Each other has its name, its seconds there, and its energy on `b` as a part of that on `a`.
fn among(others: &[(&str, u32, f64)]) -> Value {
    let runs = |&(app, seconds, part): &(&str, u32, f64)| {
        let joules = f64::from(100 * seconds);
        format!("{app},a,{seconds},{joules}\n{app},b,{seconds},{}", joules * part)
    };
    advise(&imported("", 1, &others.iter().map(runs).chain(["x,a,10,1000".into()]).collect::<Vec<_>>()), "")
}

#[test]
fn apps_of_like_run_time_count_for_more() {
    let with = |short, long| {
        let apps = [
            ("p", 9, short),
            ("q", 10, short),
            ("r", 12, short),
            ("s", 9000, long),
            ("t", 9000, long),
            ("u", 9000, long),
        ];
        among(&apps)["best"].clone()
    };
    assert_eq!([with(0.5, 2.0), with(2.0, 0.5)], [json!("b"), Value::Null]);
}

#[test]
fn many_configurations_of_one_program_are_one_voice() {
    let names: Vec<String> = (0..40).map(|size| format!("net-bs{size}")).collect();
    let crowd = names.iter().map(|name| (name.as_str(), 10, 1.3));
    let advice = among(&crowd.chain(["p", "q", "r", "s", "t", "u"].map(|name| (name, 11, 0.5))).collect::<Vec<_>>());
    assert_eq!((&advice["best"], &on(&advice, "b")["similar_apps"]), (&json!("b"), &json!(7)));
    assert_eq!(among(&names.iter().map(|name| (name.as_str(), 10, 0.5)).collect::<Vec<_>>())["best"], Value::Null);
}

#[test]
fn the_samples_of_a_nextflow_process_are_one_app() {
    let mut dump =
        String::from("JobID|JobName|User|Partition|State|Start|End|NNodes|AllocCPUS|NodeList|ConsumedEnergyRaw\n");
    for (day, name) in (1..).zip(["nf-ALIGN_(liver)", "nf-ALIGN_(lung_2)", "nf-ALIGN_(3)", "nf-SORT_(liver)"]) {
        dump += &format!("{day}|{name}|ada|a|COMPLETED|2025-01-0{day}T00:00:00|2025-01-0{day}T00:01:40|1|2|n1|9000\n");
    }
    let sandbox = Sandbox::new();
    sandbox.write("dump", dump).ok(&["import", "dump"]);
    assert_eq!(on(&sandbox.json(&["advise", "nf-ALIGN", "--user", "ada"]), "a")["runs"], 3);
}

#[test]
fn advise_takes_a_bare_name_as_tradeoff_does() {
    let sandbox = imported(",accuracy", 3, &["my net,a,9,1000,0.9", "my net,b,9,500,0.9"]);
    let tagged = sandbox.ok(&["advise", "app:'my net'", "ra:0.9"]);
    assert!(tagged.contains("Best: b"), "{tagged}");
    assert_eq!(
        [sandbox.ok(&["advise", "my net", "--ra", "0.9"]), sandbox.ok(&["advise", "ra:0.9", "My Net"])],
        [tagged.as_str(); 2]
    );
    assert!(sandbox.error(&["advise", "one", "two"]).contains("\"two\" is not a tag"));
}
