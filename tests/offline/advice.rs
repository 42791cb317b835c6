//! `advise`, `tradeoff` and `backtest`, on imported runs tables.

mod claims;
mod sizes;
mod trials;

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_near};

/// Every table begins with `app,partition,elapsed_s,energy_j`. Each row stands for `copies` runs.
fn imported(more_columns: &str, copies: usize, rows: &[impl AsRef<str>]) -> Sandbox {
    let sandbox = Sandbox::new();
    let rows: String = rows.iter().map(|row| format!("{}\n", row.as_ref()).repeat(copies)).collect();
    sandbox.write("runs.csv", format!("app,partition,elapsed_s,energy_j{more_columns}\n{rows}"));
    sandbox.ok(&["import", "runs.csv"]);
    sandbox
}

/// For the app `x` on the partition `a`.
fn advise(sandbox: &Sandbox, more: &str) -> Value {
    let objective = if more.contains("--objective") { "" } else { "--objective energy" };
    sandbox.json(&format!("advise app:x -p a {objective} {more}").split_whitespace().collect::<Vec<_>>())
}

fn on<'a>(advice: &'a Value, partition: &str) -> &'a Value {
    advice["partitions"].as_array().unwrap().iter().find(|row| row["name"] == partition).unwrap()
}

#[test]
fn each_objective_has_its_own_best() {
    let sandbox =
        imported("", 3, &["x,a,100,1000", "x,thrifty,300,500", "x,quick,40,3000", "x,both,50,700", "x,green,100,900"]);
    let best = |more| advise(&sandbox, more)["best"].clone();
    assert_eq!([best(""), best("--objective time"), best("--objective cr")], ["thrifty", "quick", "both"]);
    assert_eq!(best("--max-slowdown 1.5"), "both");
    assert_eq!(best("--objective carbon"), "thrifty");
    sandbox.ok(&["factor", "add", "carbon", "400", "--source", "a test"]);
    sandbox.ok(&["factor", "add", "carbon", "20", "--source", "a test", "--partition", "green", "--restate"]);
    assert_eq!(best("--objective carbon"), "green");

    let advice = advise(&sandbox, "");
    let both = on(&advice, "both");
    assert_eq!(
        [&both["joules"], &both["seconds"], &both["edp"], &both["runs"]],
        [&json!(700.0), &json!(50.0), &json!(35_000.0), &json!(3)]
    );
    assert_near(&both["cr"], 8.57143);
}

#[test]
fn a_small_gain_is_best_too_and_the_best_place_stays() {
    let sandbox = imported("", 3, &["x,a,100,1000", "x,b,100,980"]);
    assert_eq!(advise(&sandbox, "")["best"], "b");
    assert_eq!(sandbox.json(&["advise", "app:x", "-p", "b"])["best"], Value::Null);
    assert_eq!(sandbox.json(&["advise", "app:x", "-p", "elsewhere"])["best"], Value::Null);
    assert_eq!(sandbox.json(&["advise", "app:x"])["best"], "b");
}

#[test]
fn an_outlier_moves_nothing() {
    let sandbox = imported(
        "",
        1,
        &["x,a,9,1000", "x,a,9,1010", "x,a,9,1", "x,a,9,990", "x,b,9,700", "x,b,9,710", "x,b,9,690", "x,b,9,9e6"],
    );
    let advice = advise(&sandbox, "");
    assert_eq!(advice["best"], "b");
    assert!((690.0..=710.0).contains(&on(&advice, "b")["joules"].as_f64().unwrap()));
}

#[test]
fn a_lasting_change_is_followed_and_a_blip_is_not() {
    for (recent, best) in [(2, json!("b")), (4, Value::Null)] {
        let day = |day: usize| {
            let joules = if day > 28 - recent { 1500 } else { 500 } + day % 3 * 10;
            [format!("x,a,9,1000,2025-02-{day:02}"), format!("x,b,9,{joules},2025-02-{day:02}")]
        };
        let sandbox = imported(",end", 1, &(1..=28).flat_map(day).collect::<Vec<_>>());
        assert_eq!(advise(&sandbox, "")["best"], best);
    }
}

#[test]
fn runs_of_unlike_sizes_compare_only_by_their_work() {
    let runs = [
        ("a", 1000, 1),
        ("a", 10_000, 10),
        ("a", 100_000, 100),
        ("b", 1600, 2),
        ("b", 16_000, 20),
        ("b", 160_000, 200),
    ];
    let unsized_runs = imported("", 1, &runs.map(|(partition, joules, _)| format!("x,{partition},9,{joules}")));
    let advice = unsized_runs.json(&["advise", "app:x", "-p", "b"]);
    assert_eq!((&advice["best"], &on(&advice, "a")["out"]), (&Value::Null, &json!("spread")));

    let sized = imported(
        ",work,unit",
        1,
        &runs.map(|(partition, joules, work)| format!("x,{partition},{work},{joules},{work},GB")),
    );
    let advice = advise(&sized, "work:5000MB");
    assert_eq!(advice["best"], "b");
    assert_near(&on(&advice, "b")["joules"], 4000.0);
    assert_eq!(advise(&sized, "work:5frames")["partitions"], json!([]));
}

#[test]
fn predictions_scale_with_the_jobs_size() {
    let sandbox = imported(",nodes", 3, &["x,a,160,1000,1", "x,a,40,4000,16", "x,b,160,1500,1", "x,b,10,1500,16"]);
    assert_eq!(
        [advise(&sandbox, "-N 1")["best"].clone(), advise(&sandbox, "-N 4")["best"].clone()],
        [Value::Null, json!("b")]
    );
    let four = advise(&sandbox, "-N 4");
    assert_near(&on(&four, "a")["seconds"], 80.0);
    assert_near(&on(&four, "a")["joules"], 2000.0);
}

#[test]
fn unlike_boundaries_are_not_compared() {
    let advice = advise(&imported(",box", 3, &["x,a,9,1000,node", "x,b,9,300,cpu", "x,c,9,100,"]), "");
    assert_eq!(
        (&advice["best"], &on(&advice, "b")["out"], &on(&advice, "b")["box"]),
        (&Value::Null, &json!("boundary"), &json!("cpu"))
    );
}

/// `x` has run once on `a`, at 100 W. Each other app has its watts on `a`, and its energy on `b` as a part of that on `a`.
fn among(others: &[(u32, f64)]) -> Value {
    let runs = |(index, &(watts, part)): (usize, &(u32, f64))| {
        [format!("o{index},a,1,{watts}"), format!("o{index},b,1,{}", f64::from(watts) * part)]
    };
    let rows: Vec<String> = others.iter().enumerate().flat_map(runs).chain(["x,a,10,1000".into()]).collect();
    advise(&imported("", 1, &rows), "")
}

#[test]
fn apps_of_like_power_speak_for_a_partition_never_tried() {
    let advice = among(&[(90, 0.5), (100, 0.5), (110, 0.5)]);
    let there = on(&advice, "b");
    assert_eq!((&advice["best"], &there["runs"], &there["similar_apps"]), (&json!("b"), &json!(0), &json!(3)));
    assert_near(&there["joules"], 500.0);
    assert!(there["joules_range"][0].as_f64().unwrap() < 500.0 && there["joules_range"][1].as_f64().unwrap() > 500.0);

    assert_eq!(among(&[(90, 0.5), (110, 0.5)])["best"], Value::Null, "two apps are too few");
    assert_eq!(
        among(&[(90, 0.5), (100, 0.5), (110, 0.5), (400, 2.0), (410, 2.0), (420, 2.0), (430, 2.0)])["best"],
        "b"
    );
    assert_eq!(
        among(&[(90, 2.0), (100, 2.0), (110, 2.0), (400, 0.5), (410, 0.5), (420, 0.5), (430, 0.5)])["best"],
        Value::Null
    );
}

#[test]
fn where_similar_apps_disagree_the_job_stays() {
    assert_eq!(among(&[(95, 0.3), (98, 1.1), (100, 0.3), (103, 1.1), (105, 0.3)])["best"], Value::Null);
    assert_eq!(among(&[(100, 0.5), (300, 1.1), (310, 1.1)])["best"], Value::Null, "one app does not decide");
    assert_eq!(among(&[[(100, 0.5); 6], [(100, 1.1); 6]].concat())["best"], Value::Null, "nor does the order of ties");
}

#[test]
fn the_best_partition_depends_on_the_accuracy_asked_for() {
    let sandbox = imported(",accuracy", 3, &["x,a,9,1000,0.9", "x,a,9,2000,0.99", "x,b,9,500,0.9", "x,b,9,4000,0.99"]);
    assert_eq!(
        (&advise(&sandbox, "ra:0.9")["best"], &advise(&sandbox, "ra:0.99")["best"]),
        (&json!("b"), &Value::Null)
    );
    let joules = |ra| on(&advise(&sandbox, ra), "a")["joules"].as_f64().unwrap();
    assert!(1000.0 < joules("ra:0.95") && joules("ra:0.95") < 2000.0 && joules("ra:0.999") > 2000.0);
    assert_eq!(on(&advise(&sandbox, "ra:0.999"), "b")["out"], "accuracy-not-seen");
}

#[test]
fn a_partition_seen_at_one_accuracy_takes_the_curve_from_another() {
    let curve = ["x,a,9,800,0.9", "x,a,9,4000,0.99", "x,a,9,4000,0.99"];
    let with = |more: &[&str]| imported(",accuracy", 3, &[&curve[..], more].concat());
    let lower = advise(&with(&["x,b,9,3000,0.99"]), "ra:0.9");
    assert_eq!(lower["best"], "b");
    assert_near(&on(&lower, "b")["joules"], 600.0);
    assert!(on(&lower, "b")["joules_range"][1].as_f64().unwrap() > 1000.0, "a borrowed curve is a guess");
    assert_eq!(advise(&with(&["x,b,9,1000,0.9"]), "")["best"], Value::Null, "stopping early is no thrift");
    let flat = with(&["x,b,9,3000,0.9", "x,b,9,3000,0.99"]);
    assert_near(&on(&advise(&flat, "ra:0.9"), "b")["joules"], 3000.0);
}

#[test]
fn the_only_partition_that_reaches_the_ra_is_the_best() {
    let rows = ["x,a,9,1000,0.9,cpu", "x,a,9,1000,0.9,cpu", "x,b,9,2000,0.99,node"];
    let sandbox = imported(",accuracy,box", 3, &rows);
    assert_eq!(sandbox.json(&["advise", "app:x", "ra:0.99"])["best"], "b");
    assert_eq!(sandbox.json(&["tradeoff", "x", "ra:0.99"])["best"]["partition"], "b");
}

#[test]
fn with_no_partition_to_start_from_the_cap_holds_against_the_fastest() {
    let sandbox = imported(",nodes", 3, &["x,a,100,1000,1", "x,a,100,1000,1", "x,a,30,1200,4", "x,b,900,500,1"]);
    let capped = |command: [&str; 2], cap| {
        sandbox.json(&[&command[..], &["--objective", "energy", "--max-slowdown", cap]].concat())["best"].clone()
    };
    assert_eq!([capped(["advise", "app:x"], "2"), capped(["advise", "app:x"], "10")], ["a", "b"]);
    assert_eq!(
        ["2", "10"].map(|cap| capped(["tradeoff", "x"], cap)["joules"].as_f64().unwrap().round()),
        [1200.0, 1000.0]
    );
}

#[test]
fn partitions_predicted_at_unlike_sizes_say_so() {
    let text = imported(",nodes", 3, &["x,a,100,1000,1", "x,b,20,1050,16"]).ok(&["advise", "app:x", "-p", "a"]);
    assert!(text.contains("best; 16 nodes") && text.contains("current; 1 node"), "{text}");
}

#[test]
fn in_a_shared_app_it_takes_several_users_to_show_drift() {
    for (latest, best) in [(["bob"; 3], Value::Null), (["u1", "u2", "u3"], json!("b"))] {
        let mut table = String::from("app,partition,elapsed_s,energy_j,user,end\n");
        for (day, user) in (1..=12).zip(["u1", "u2", "u3"].iter().cycle()) {
            table += &format!("x,a,9,1000,{user},2025-01-{day:02}\nx,b,9,2000,{user},2025-01-{day:02}\n");
        }
        for (day, user) in (1..).zip(latest) {
            table += &format!("x,b,9,20,{user},2025-02-{day:02}\n");
        }
        let sandbox = Sandbox::new();
        sandbox.write("ratio.toml", "metric.app.x.shared = true").write("runs.csv", table).ok(&["import", "runs.csv"]);
        assert_eq!(advise(&sandbox, "")["best"], best);
    }
}

#[test]
fn with_no_ra_the_range_holds_every_usual_accuracy() {
    let sandbox = imported(",accuracy", 3, &["x,a,9,1000,0.8", "x,a,9,2000,0.9", "x,a,9,5000,0.99"]);
    let range = |tags| [0, 1].map(|end| on(&advise(&sandbox, tags), "a")["joules_range"][end].as_f64().unwrap());
    let ([low, high], [low_at_ra, high_at_ra]) = (range(""), range("ra:0.9"));
    assert!(low < 1000.0 && high > 5000.0, "{low} to {high}");
    assert!(low_at_ra > 1500.0 && high_at_ra < 2500.0, "{low_at_ra} to {high_at_ra}");
}

#[test]
fn accuracy_costs_more_also_where_it_shows_as_more_work() {
    let sandbox =
        imported(",accuracy,work,unit", 3, &["x,a,10,1000,0.98,1e4,samples", "x,a,40,4000,0.995,4e4,samples"]);
    assert_near(&on(&advise(&sandbox, "ra:0.98"), "a")["joules"], 1000.0);
    assert_near(&on(&advise(&sandbox, "ra:0.995"), "a")["joules"], 4000.0);
    assert_near(&on(&advise(&sandbox, "ra:0.995 work:2e4samples"), "a")["joules"], 2000.0);
}

#[test]
fn a_users_imported_runs_are_that_users_alone() {
    let sandbox = imported(",user", 3, &["x,a,9,1000,ada", "x,b,9,500,ada"]);
    assert_eq!((&advise(&sandbox, "")["best"], &advise(&sandbox, "--user ada")["best"]), (&Value::Null, &json!("b")));
    sandbox.write("ratio.toml", "metric.app.x.shared = true");
    assert_eq!(sandbox.json(&["rescore", "x"])["jobs"], 6);
    assert_eq!(advise(&sandbox, "")["best"], "b");
}

#[test]
fn mistakes_are_named() {
    let sandbox = imported("", 1, &["x,a,9,1000"]);
    assert!(sandbox.ok(&["advise"]).contains("name an app, as in app:lstm; apps with runs: x"));
    assert!(sandbox.error(&["advise", "app:x", "ra:98"]).contains("write 98%"));
    assert!(sandbox.error(&["advise", "app:x", "--max-slowdown", "0.5"]).contains("1 or above"));
    assert!(sandbox.error(&["tradeoff", "y"]).contains("no completed run of y; apps with runs: x"));
    assert!(sandbox.error(&["rescore", "--reference", "42"]).contains("job 42 is not in the database"));
    sandbox.write("ratio.toml", "[metric]\nweights = { throughput = 0.5, latency = 0.6 }");
    assert!(sandbox.error(&["advise"]).contains("line 2, at `weights`"));
}

#[test]
fn extreme_figures_give_an_answer() {
    let rows = ["x,a,1e-9,1e-20,1e30,0", "x,a,1e8,1e15,1e-30,1", "x,b,1e-9,1e15,1e-30,0.5", "x,b,1e8,1e-20,1e30,1"];
    let sandbox = imported(",work,accuracy", 2, &rows);
    for command in [&["advise", "app:x", "ra:1"][..], &["tradeoff", "x", "--svg", "plots"], &["backtest"]] {
        let text = sandbox.ok(command);
        assert!(!text.contains("NaN") && !text.contains("inf"), "{text}");
    }
}

#[test]
fn a_backtest_does_not_look_ahead() {
    let runs = |partition: &str, joules: u32, days: std::ops::Range<u32>| {
        days.map(|day| format!("x,{partition},3600,{joules},2025-02-{day:02}")).collect::<Vec<_>>()
    };
    // The file's order is not the order in time.
    let outcome =
        |rows: &[Vec<String>]| imported(",end", 1, &rows.concat()).json(&["backtest", "--objective", "energy"]);
    let too_late = outcome(&[runs("b", 500, 11..14), runs("a", 1000, 1..11)]);
    assert_eq!((&too_late["moved"], &too_late["advised"]), (&json!(0), &too_late["ran"]));
    assert_near(&too_late["best"]["joules"], 6500.0);

    let in_time = outcome(&[runs("a", 1000, 4..14), runs("b", 500, 1..4)]);
    assert_eq!(in_time["moved"], 9);
    assert_near(&in_time["ran"]["joules"], 11_500.0);
    assert_near(&in_time["advised"]["joules"], 7000.0);
    assert_near(&in_time["advised"]["seconds"], 13.0 * 3600.0);

    let all_at_once = outcome(&[
        runs("b", 500, 1..4),
        (0..10).map(|task| format!("x,a,3600,1000,2025-02-09T00:0{task}:00")).collect(),
    ]);
    assert_eq!(all_at_once["moved"], 0, "a job that is still running is no evidence");
}

#[test]
fn a_tradeoff_finds_the_operating_point_and_draws_it() {
    let rows = ["x,<b>&,100,1000,1,0.9", "x,<b>&,40,1600,4,0.9", "x,c,100,1500,1,0.9", "x,c,200,3000,1,0.99"];
    let sandbox = imported(",nodes,accuracy", 3, &rows);
    let best = |ra, objective| {
        let best =
            sandbox.json(&["tradeoff", "x", "--ra", ra, "--objective", objective, "--svg", "plots"])["best"].clone();
        (best["partition"].clone(), best["size"]["nodes"].clone())
    };
    assert_eq!(best("0.9", "energy"), (json!("<b>&"), json!(1)));
    assert_eq!(best("0.9", "time"), (json!("<b>&"), json!(4)));
    assert_eq!(best("0.99", "energy"), (json!("c"), json!(1)));
    assert_eq!(best("0.999", "energy").0, Value::Null);
    assert_near(&sandbox.json(&["tradeoff", "x"])["scaling"][1]["scalability"], 0.625);
    let text = sandbox.ok(&["tradeoff", "x", "--ra", "0.9", "--objective", "energy"]);
    assert!(text.contains("\n<b>& with 1 node ") && text.contains("\n<b>& with 4 nodes "), "{text}");
    for name in ["accuracy", "throughput", "scalability", "partitions"] {
        let plot = fs::read_to_string(sandbox.path(&format!("plots/{name}.svg"))).unwrap();
        assert!(plot.contains("&lt;b&gt;&amp;") && !plot.contains("<b>") && !plot.contains("NaN"), "{plot}");
    }
}

/// The page's table is imported, and each of its commands must print what the page shows.
#[test]
fn the_manual_shows_real_output() {
    let blocks = |kind: &'static str| {
        include_str!("../../docs/advice.md")
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(move |block| block.strip_prefix(kind))
    };
    let sandbox = Sandbox::new();
    sandbox.write("runs.csv", blocks("csv\n").next().unwrap());
    let mut commands = 0;
    for exchange in blocks("console\n").flat_map(|block| block.split("$ sratio --db db ").skip(1)) {
        let (command, shown) = exchange.split_once('\n').unwrap();
        assert_eq!(sandbox.ok(&command.split(' ').collect::<Vec<_>>()), shown, "{command}");
        commands += 1;
    }
    assert!(commands >= 4);
    for settings in blocks("toml\n") {
        sandbox.write("ratio.toml", settings).ok(&["advise"]);
    }
}
