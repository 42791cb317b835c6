//! A yearly bill: departments, gaps, embodied carbon, the facility's meter, budgets and the page.

use serde_json::{Value, json};

use crate::import::{import, joules_by, total};
use crate::sandbox::{Sandbox, assert_near};

const TREE: &str =
    "Account|Par Name\nroot|\nroot|\nscience|root\nphysics|science\nastro|physics\nastro|\nbio|science\narts|root\n";
/// In kWh: 1 in 2024, and then 2, 4, 8 and 16. Jobs 3 and 4 share a node of 32 CPUs.
const DUMP: &str = "JobID|User|Account|Partition|Start|End|NodeList|AllocCPUS|ConsumedEnergyRaw\n\
    1|ann|astro|cpu|2024-06-01T10:00:00|2024-06-01T11:00:00|c1|32|3600000\n\
    2|ann|astro|cpu|@10:00:00|@12:00:00|c[1-2]|64|7200000\n\
    3|bob|bio|cpu|@12:00:00|@16:00:00|c1|8|14400000\n\
    4|ann|physics|cpu|@12:00:00|@16:00:00|c1|16|28800000\n\
    5|cy|arts|gpu|2025-07-01T10:00:00|2025-07-01T12:00:00|g1|4|57600000\n";
const YEAR: [&str; 4] = ["--since", "2025", "--until", "2026"];

fn filled() -> Sandbox {
    let sandbox = Sandbox::new();
    import(&sandbox, DUMP);
    assert_eq!(import(&sandbox, TREE)["added"], 5);
    sandbox
}

fn kwh_by(sandbox: &Sandbox, args: &[&str]) -> Value {
    let report = sandbox.json(&[&["report", "--by"], args].concat());
    let name =
        |row: &Value| ["key", "subkey"].iter().filter_map(|name| row[name].as_str()).collect::<Vec<_>>().join("/");
    report["rows"].as_array().unwrap().iter().map(|row| (name(row), row["kwh"].as_f64().unwrap() as u32)).collect()
}

fn year(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.json(&[&["report"], &YEAR[..], args].concat())
}

#[test]
fn any_two_keys_group_and_accounts_roll_up() {
    let sandbox = filled();
    for (args, expected) in [
        (&["account", "--depth", "1"][..], json!({"science": 15, "arts": 16})),
        (&["account", "--depth", "2"], json!({"physics": 11, "bio": 4, "arts": 16})),
        (&["account", "--under", "physics"], json!({"astro": 3, "physics": 8})),
        (&["user,account", "--depth", "1"], json!({"ann/science": 11, "bob/science": 4, "cy/arts": 16})),
        (&["year"], json!({"2024": 1, "2025": 30})),
        (&["quarter,year"], json!({"2024-Q2": 1, "2025-Q1": 14, "2025-Q3": 16})),
        (&["node"], json!({"c1": 14, "c2": 1, "g1": 16})),
        (&["partition,node", "-A", "astro,arts"], json!({"cpu/c1": 2, "cpu/c2": 1, "gpu/g1": 16})),
    ] {
        assert_eq!(kwh_by(&sandbox, args), expected, "{args:?}");
    }
    assert_eq!(sandbox.json(&["report", "--by", "node"])["total"]["jobs"], 5);
    assert_eq!(sandbox.json(&["jobs", "--under", "physics", "--top", "2"])["rows"][1]["job"], "2");
}

#[test]
fn a_move_leaves_the_closed_year_as_it_was() {
    let sandbox = filled();
    let closed = year(&sandbox, &["--depth", "1"]);
    assert_eq!(import(&sandbox, &TREE.replace("bio|science", "bio|arts"))["moved"], 1);
    assert_eq!(year(&sandbox, &["--depth", "1"]), closed);
    sandbox.write("tree", "Account|ParentName\nastro|arts\n").ok(&["import", "tree", "--from", "2025"]);
    assert_eq!(kwh_by(&sandbox, &["account", "--depth", "1"]), json!({"science": 13, "arts": 18}));
    for (rows, cause) in [("a|b\nb|a\n", "its own ancestor"), ("a|b\na|c\n", "two parents")] {
        assert!(
            sandbox.write("tree", format!("Account|ParentName\n{rows}")).error(&["import", "tree"]).contains(cause)
        );
    }
    assert!(crate::report::filled().error(&["report", "--depth", "1"]).contains("sacctmgr"));
}

#[test]
fn a_name_that_matches_nothing_is_no_silent_zero() {
    let sandbox = filled();
    for (args, words) in [
        (["-A", "science"], "--under science"),
        (["-u", "anne"], "No job matches the user anne"),
        (["-A", "astro,hepp"], "No job matches the account hepp"),
        (["--under", "sience"], "no account sience"),
    ] {
        let output = sandbox.command(&["--db", "db", "report", "--csv"]).args(args).output().unwrap();
        assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
    }
    assert_eq!(sandbox.json(&["report", "-A", "astro,bio"])["warnings"], json!([]));
}

#[test]
fn two_missing_hours_leave_the_known_part_and_are_named() {
    let sandbox = filled();
    sandbox.ok(&["factor", "add", "carbon", "100", "--until", "2025-03-04T13:00"]);
    sandbox.ok(&["factor", "add", "carbon", "100", "--from", "2025-03-04T15:00"]);
    let report = year(&sandbox, &[]);
    let figures = ["co2e_g", "co2e_known_g", "no_carbon_j", "cost_known"].map(|name| report["total"][name].clone());
    assert_eq!(figures, [Value::Null, json!(2400.0), json!(6.0 * 3.6e6), Value::Null]);
    assert_eq!(
        report["gaps"],
        json!([{"kind": "carbon", "from": "2025-03-04T13:00:00Z", "until": "2025-03-04T15:00:00Z"}])
    );
    let text = sandbox.ok(&[&["report"], &YEAR[..]].concat());
    assert!(
        ["2400*", "covers 80%", "no carbon factor from 2025-03-04T13:00:00Z"].iter().all(|it| text.contains(it)),
        "{text}"
    );
}

#[test]
fn embodied_carbon_goes_by_time_and_share_of_nodes() {
    let sandbox = filled();
    assert_eq!(total(&sandbox)["embodied_g"], Value::Null);
    // 100 g and 1,000 g an hour.
    sandbox.ok(&["factor", "add", "embodied", "4383", "--years", "5"]);
    sandbox.ok(&["factor", "add", "embodied", "8766", "--years", "1", "--partition", "gpu", "--restate"]);
    let report = year(&sandbox, &["--carbon", "10"]);
    for (row, grams) in report["rows"].as_array().unwrap().iter().zip([2000.0, 200.0, 100.0, 400.0]) {
        assert_near(&row["embodied_g"], grams);
    }
    assert_near(&report["total"]["co2e_g"], 300.0);
    assert_near(&report["embodied"]["unused_g"], 8760.0 * 1200.0 - 2700.0);
    assert_near(&sandbox.json(&["report", "-u", "cy", "--until", "2025-07-01T10:30"])["total"]["embodied_g"], 500.0);
    sandbox.ok(&["factor", "add", "embodied", "8766", "--years", "1", "--from", "2024-07", "-p", "gpu", "--restate"]);
    assert_eq!(sandbox.json(&["report", "-u", "cy"])["total"]["embodied_g"], 0.0);
    assert!(sandbox.error(&["factor", "add", "embodied", "900"]).contains("--years"));
}

#[test]
fn a_node_that_came_during_the_year_counts_from_then() {
    let sandbox = filled();
    sandbox.ok(&["factor", "add", "embodied", "4383", "--years", "5", "-p", "cpu"]);
    sandbox.ok(&["factor", "add", "embodied", "8766", "--years", "1", "-p", "gpu", "--from", "2025-07"]);
    assert_near(&year(&sandbox, &[])["embodied"]["unused_g"], 8760.0 * 200.0 + 184.0 * 24.0 * 1000.0 - 2700.0);
}

#[test]
fn jobs_that_share_a_node_never_hold_more_than_all_of_it() {
    let sandbox = Sandbox::new();
    let rows: String = (1..=4).map(|id| format!("{id}|@10:00:00|@11:00:00|n1|8\n")).collect();
    import(&sandbox, &format!("JobID|Start|End|NodeList|AllocCPUS\n{rows}"));
    sandbox.ok(&["factor", "add", "embodied", "4383", "--years", "5"]);
    assert_near(&total(&sandbox)["embodied_g"], 100.0);
}

/// Adds a node that idles for an hour of 4 March 2025, at 2 kW.
fn with_books(sandbox: Sandbox) -> Sandbox {
    let db = rusqlite::Connection::open(sandbox.path("db")).unwrap();
    let idle = "3600000000000";
    for half_hour in [967_268, 967_269] {
        db.execute(&format!("INSERT INTO cluster_periods VALUES ({half_hour}, {idle}, 0, 0, 0, {idle}, 0)"), [])
            .unwrap();
    }
    sandbox
}

#[test]
fn idle_is_spread_within_its_month_whatever_the_report() {
    let sandbox = with_books(filled());
    let spread = |args: &[&str], key: &str| {
        let rows = sandbox.json(&[&["report", "--spread-idle", "energy"], args].concat())["rows"].take();
        let own = rows.as_array().unwrap().iter().filter(|row| row["key"] == key);
        json!(own.filter_map(|row| row["spread"]["kwh"].as_f64()).sum::<f64>())
    };
    for args in [
        &["--by", "account"][..],
        &["--by", "account,month"],
        &["--by", "account,year"],
        &["-A", "bio"],
        &["--under", "science"],
    ] {
        assert_near(&spread(args, "bio"), 2.0 * 4.0 / 14.0);
        assert_eq!(spread(args, "arts"), 0.0, "{args:?}");
    }
    assert_eq!(joules_by(&sandbox, &["account", "-A", "bio", "--spread-idle"]), json!({"bio": 14.4e6}));
}

#[test]
fn the_nodes_nest_in_the_facility() {
    let sandbox = with_books(filled());
    sandbox.ok(&["factor", "add", "facility", "20", "--from", "2025", "--until", "2025-07"]);
    let report = year(&sandbox, &[]);
    assert_eq!(
        [&report["facility"]["remainder_j"], &report["gaps"][0]["from"]],
        [&Value::Null, &json!("2025-07-01T00:00:00Z")]
    );
    sandbox
        .write("meter", "from,until,Consumption (MWh)\n2025-07-01,2026-01-01,0.03\n")
        .ok(&["factor", "add", "facility", "meter"]);
    let facility = year(&sandbox, &[])["facility"].take();
    for (name, kwh) in [("meter_j", 50.0), ("nodes_j", 32.0), ("remainder_j", 18.0)] {
        assert_near(&facility[name], kwh * 3.6e6);
    }
    assert_eq!(year(&sandbox, &["-A", "bio"])["facility"], Value::Null);
}

#[test]
fn a_budget_counts_all_below_its_account_within_its_period() {
    let sandbox = filled();
    sandbox.ok(&["factor", "add", "carbon", "500"]);
    sandbox.ok(&[&["budget", "set", "science", "--kwh", "99"], &YEAR[..]].concat());
    sandbox.ok(&[
        "budget",
        "set",
        "science",
        "--kwh",
        "10",
        "--co2e-kg",
        "3",
        "--since",
        "2025",
        "--until",
        "2025-03-04T14:00",
    ]);
    let [row]: [Value; 1] = serde_json::from_value(sandbox.json(&["budget", "list"])["rows"].take()).unwrap();
    let figures =
        ["limit_kwh", "used_kwh", "left_kwh", "used_co2e_kg", "left_co2e_kg"].map(|name| row[name].as_f64().unwrap());
    assert_eq!((&row["account"], figures), (&json!("science"), [10.0, 8.0, 2.0, 4.0, -1.0]));
    sandbox.ok(&["budget", "set", "sience", "--kwh", "1", "--since", "today", "--until", "2100"]);
    assert!(sandbox.ok(&["budget", "list"]).contains("Slurm has no account sience"));
    assert_eq!(sandbox.json(&["budget", "remove", "sience"])["removed"], 1);
    assert!(sandbox.error(&[&["budget", "set", "a", "--kwh", "NaN"], &YEAR[..]].concat()).contains("from 0 to"));
}

#[test]
fn the_pages_headline_agrees_with_itself_and_the_year_before() {
    let sandbox = with_books(filled());
    let options = ["--carbon", "250", "--pue", "1.5", "--price", "0.5", "--cluster-name", "<Aurora>", "--html", "page"];
    sandbox.ok(&[&["report"], &YEAR[..], &options].concat());
    let page = std::fs::read_to_string(sandbox.path("page")).unwrap();
    let says = [
        "<h1>Energy of &lt;Aurora&gt; by account",
        "<dd>32 kWh</dd><small>before: 1 kWh</small>",
        "<dd>48 kWh</dd>",
        "<dd>12 kgCO2e</dd>",
        "<dd>24.00 </dd>",
        "from 2024-01-01 until 2025-01-01; only one of the two periods includes idle time",
        "2025-07, finished jobs: 6 kgCO2e",
        "science, metered: 14 kWh",
        "The 4 jobs used",
    ];
    says.iter().for_each(|words| assert!(page.contains(words), "{words}: {page}"));
}

#[test]
fn the_manuals_commands_run() {
    let sandbox = with_books(filled());
    sandbox.write("tree", TREE);
    let lines = include_str!("../../docs/billing.md").lines().filter_map(|line| line.strip_prefix("$ sratio "));
    assert!(lines.clone().count() > 8);
    for line in lines {
        sandbox.ok(&shlex::split(line).unwrap().iter().map(String::as_str).collect::<Vec<_>>());
    }
}
