//! Tuned runs, through `import`, `advise` and `tradeoff`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_near};

const HEAD: &str = "app,partition,elapsed_s,energy_j,tune\n";
const UNTUNED: &str = "lstm,gpu,100,30000,\nlstm,old,100,28000,off\n";
const TUNED: &str = "lstm,gpu,101,28500,275W\nlstm,gpu,104,25500,250 w\nlstm,gpu,125,24000,225W\n";

fn imported(rows: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("ratio.toml", "[tuning.partition.gpu]\ngpu-watts = [275, 250, 225]\n");
    sandbox.write("runs.csv", rows.iter().fold(HEAD.to_owned(), |all, rows| all + &rows.repeat(3)));
    sandbox.ok(&["import", "runs.csv"]);
    sandbox
}

fn column(sandbox: &Sandbox, sql: &str) -> Vec<String> {
    let db = rusqlite::Connection::open(sandbox.path("db")).unwrap();
    db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn advise_gives_the_next_runs_setting() {
    let tune = |sandbox: &Sandbox, words: &str| {
        sandbox.json(&["advise", "lstm"].into_iter().chain(words.split(' ')).collect::<Vec<_>>())["tune"].clone()
    };
    assert_eq!(tune(&imported(&[UNTUNED]), "tune:auto -p gpu"), "275W");
    let sandbox = imported(&[UNTUNED, TUNED]);
    let asked = ["tune:auto -p gpu", "tune:225W -p gpu", "tune:off -p gpu", "-p gpu", "tune:auto -p old"];
    assert_eq!(json!(asked.map(|words| tune(&sandbox, words))), json!(["250W", "225W", null, null, null]));
    let text = sandbox.ok(&["advise", "lstm", "-p", "gpu"]);
    assert!(
        text.contains("With tune:auto, GPU power cap 250W on gpu, the best so far for lstm: energy -15%"),
        "{text}"
    );

    sandbox.write(
        "ratio.toml",
        "[tuning.partition.gpu]\ngpu-watts = [275, 250, 225]\ndefault = 'auto'\nmax-slowdown = 1.3",
    );
    assert_eq!(tune(&sandbox, "-p gpu"), "225W");
}

#[test]
fn tuned_runs_change_no_reference_advice_or_backtest() {
    let (plain, tuned) = (imported(&[UNTUNED]), imported(&["lstm,gpu,50,9000,mixed\n", TUNED, UNTUNED, TUNED]));
    for question in [&["advise", "lstm", "tune:off", "-p", "gpu"][..], &["backtest"]] {
        assert_eq!(tuned.json(question), plain.json(question), "{question:?}");
    }
    let ratios = "SELECT quote(cr) FROM job_records WHERE tune IS NULL ORDER BY key";
    assert_eq!(column(&tuned, ratios), column(&plain, ratios));
    assert!(imported(&[TUNED]).error(&["tradeoff", "lstm"]).contains("on untuned hardware"));
}

#[test]
fn tradeoff_shows_and_plots_energy_and_time_against_the_setting() {
    let sandbox = imported(&[UNTUNED, TUNED]);
    let curves = &sandbox.json(&["tradeoff", "lstm"])["settings"];
    let points = curves[0]["points"].as_array().unwrap();
    assert_eq!(
        points.iter().map(|point| point["tune"].clone()).collect::<Value>(),
        json!([null, "275W", "250W", "225W"])
    );
    assert_near(&points[2]["joules"], 25500.0);
    assert_near(&points[3]["seconds"], 125.0);
    let text = sandbox.ok(&["tradeoff", "lstm", "--svg", "plots"]);
    let row = ["gpu", "unknown", "225W", "24000", "-20%", "125", "+25%", "3"];
    assert!(text.lines().any(|line| line.split_whitespace().eq(row)), "{text}");
    let plot = fs::read_to_string(sandbox.path("plots/settings.svg")).unwrap();
    assert!(plot.contains("power cap (W) on gpu") && plot.matches("<circle").count() == 2 * (3 + 1));
    assert!(!imported(&[UNTUNED]).ok(&["tradeoff", "lstm", "--svg", "plots"]).contains("setting"));
}

#[test]
fn runs_that_differ_only_in_their_setting_are_not_one_run() {
    let sandbox = imported(&["lstm,gpu,100,30000,\n"]);
    sandbox.write("more.csv", format!("{HEAD}lstm,gpu,100,30000,250W\nlstm,gpu,100,30000,off\n"));
    assert_eq!(sandbox.json(&["import", "more.csv"])["already_stored"], 1);
    assert_eq!(sandbox.json(&["import", "more.csv"])["already_stored"], 2);
    for bad in ["250", "auto", "0W"] {
        sandbox.write("bad.csv", format!("{HEAD}lstm,gpu,100,30000,{bad}\n"));
        assert!(sandbox.error(&["import", "bad.csv"]).contains("such as 250W or 2000MHz"), "{bad}");
    }
}

#[test]
fn a_dumps_own_record_names_the_setting_and_retention_keeps_it() {
    let row = |(id, tune): (u32, &str)| {
        let record = format!("cr=1 ra=1 cf=1 a=1 eerc=1 unit=run j=60000 box=node src=metered rule=activity {tune}v=1");
        format!(
            "{id}|lstm|ann|gpu|COMPLETED|2025-03-0{id}T00:00:00|2025-03-0{id}T00:10:00|cpu=4,node=1|60000|{record}\n"
        )
    };
    let rows = [(1, "tune=250W "), (2, ""), (3, "tune=mixed ")].map(row).concat();
    let sandbox = Sandbox::new();
    sandbox.write(
        "dump",
        format!("JobID|JobName|User|Partition|State|Start|End|AllocTRES|ConsumedEnergyRaw|SystemComment\n{rows}"),
    );
    sandbox.ok(&["import", "dump"]);
    assert!(sandbox.json(&["show", "1"])["record"].as_str().unwrap().contains(" tune=250W "));
    assert!(sandbox.ok(&["show", "3"]).contains("the one earlier untuned run of lstm"));
    assert!(sandbox.error(&["rescore", "--reference", "1"]).contains("was tuned"));
    sandbox.ok(&["prune", "--before", "2026"]);
    assert_eq!(column(&sandbox, "SELECT quote(tune) FROM job_records ORDER BY job"), ["'250W'", "NULL", "'mixed'"]);
}
