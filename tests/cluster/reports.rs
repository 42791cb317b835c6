//! One cluster's jobs, as the service, sacct's dumps, a backfill and /metrics total them, and who may see them.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::harness::{Cluster, RESERVED, SERVICE_ADDRESS, wait_for, wait_until};

/// Alice's seven and one of Bob's.
const JOBS: u32 = 8;
/// Slurm's figure and ours may differ by a joule for each attempt.
const ROUNDING_JOULES: f64 = 9.0;

#[test]
fn every_way_to_total_mixed_jobs_agrees_and_keeps_private_data_private() {
    let cluster = Cluster::builder()
        .set("AcctGatherNodeFreq", "1")
        // Only the backfill scheduler starts a heterogeneous job.
        .set("SchedulerParameters", "batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1")
        .file("ratio.toml", RESERVED)
        .program("mixed-jobs", include_str!("fixtures/mixed-jobs"))
        .start();
    let bobs = cluster.sbatch_as("bob", "--job-name=titration", "sleep 2");
    bobs.consumed_joules();
    cluster.run("alice", "mixed-jobs").ok();
    let joules = extern_joules(&cluster.read("work/dump.txt"));

    let served = wait_for_totals(&cluster, joules);
    // Without our records, the import has only Slurm's own figures to go by.
    cluster.write("work/bare.json", &cluster.read("work/dump.json").replace("cr=", ""));
    for dump in ["dump.txt", "dump.json", "bare.json"] {
        a_dump_gives_the_same(&cluster, dump, &served);
    }
    the_books_balance(&cluster);
    metrics_pass_promtool(&cluster, joules);
    private_data_holds(&cluster, &bobs.id);

    cluster.stop("service");
    cluster.run("root", "rm ../state/ratio.db*").ok();
    cluster.write("etc/ratio.toml", "[service]\nbackfill-days = 1\npartial-after-seconds = 1");
    cluster.start_daemon("service");
    assert_same_rows(&wait_for_totals(&cluster, joules), &served, "the backfill");
}

/// An extern step spans its attempt, so these steps hold each joule once.
fn extern_joules(dump: &str) -> f64 {
    let steps = dump.lines().filter(|row| row.contains("|extern|"));
    steps.map(|row| row.rsplit('|').nth(1).unwrap().parse::<f64>().unwrap()).sum()
}

fn is_about(actual: &Value, joules: f64) -> bool {
    actual.as_f64().is_some_and(|actual| (actual - joules).abs() <= ROUNDING_JOULES)
}

#[track_caller]
fn wait_for_totals(cluster: &Cluster, joules: f64) -> Value {
    let mut last = Value::Null;
    wait_for(&format!("{JOBS} jobs with {joules} J"), || {
        let report = cluster.run("root", "sratio report --by app --json").json();
        let total = &report["total"];
        if *total != last {
            println!("{total}");
            last = total.clone();
        }
        (total["jobs"] == JOBS && is_about(&total["joules"], joules)).then_some(report)
    })
}

#[track_caller]
fn assert_same_rows(actual: &Value, expected: &Value, what: &str) {
    let [rows, wanted] = [actual, expected].map(|report| report["rows"].as_array().unwrap());
    assert_eq!(rows.len(), wanted.len(), "{what}: {actual:#}");
    for wanted in wanted {
        let same = |row: &Value| {
            let is_near = |field: &str| is_about(&row[field], wanted[field].as_f64().unwrap());
            ["key", "jobs", "unknown"].iter().all(|field| row[field] == wanted[field])
                && ["joules", "failed_j"].into_iter().all(is_near)
        };
        assert!(rows.iter().any(same), "{what} lacks {wanted}: {actual:#}");
    }
}

fn a_dump_gives_the_same(cluster: &Cluster, dump: &str, served: &Value) {
    let sratio = |line: &str| cluster.run("alice", &format!("sratio --json --db {dump}.db {line}")).json();
    let summary = sratio(&format!("import {dump}"));
    assert_eq!([&summary["added"], &summary["modelled"]], [JOBS, 0], "{dump}: {summary}");
    assert_same_rows(&sratio("report --by app"), served, dump);
    assert_eq!(sratio("report --by array")["rows"][0]["jobs"], 2, "{dump}");
    // The service has measured these jobs itself, and counts none of them again.
    assert_eq!(cluster.run("slurm", &format!("sratio --json import {dump}")).json()["already_stored"], JOBS, "{dump}");
}

fn the_books_balance(cluster: &Cluster) {
    let report = wait_for("the nodes' books to hold every job", || {
        let report = cluster.run("root", "sratio report --spread-idle --json").json();
        is_about(&report["cluster"]["unsettled_j"], 0.0).then_some(report)
    });
    let books = |name: &str| report["cluster"][name].as_f64().unwrap();
    assert!(is_about(&report["total"]["joules"], books("meter_j") - books("idle_j") - books("system_j")));
    assert!(books("idle_j") > 0.0 && books("meter_j") <= cluster.meter_joules("n1") + cluster.meter_joules("n2") + 2.0);
    let charged = report["rows"].as_array().unwrap().iter().map(|row| row["charged"]["joules"].as_f64().unwrap());
    assert!(is_about(&report["cluster"]["meter_j"], charged.sum()), "{report:#}");
}

fn metrics(cluster: &Cluster) -> String {
    let response = cluster.in_network(|| {
        let (mut stream, mut response) = (TcpStream::connect(SERVICE_ADDRESS).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: ctl\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    });
    assert!(response.starts_with("HTTP/1.1 200"), "{response}");
    response.split_once("\r\n\r\n").unwrap().1.into()
}

fn metrics_pass_promtool(cluster: &Cluster, joules: f64) {
    let page = metrics(cluster);
    let sum = |name: &str| -> f64 {
        let samples = page.lines().filter(|line| line.starts_with(name));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    assert!(is_about(&sum("sratio_job_energy_joules{").into(), joules), "{page}");
    let wasted = cluster.run("root", "sratio report --json").json()["total"]["wasted_j"].take();
    assert!(sum("sratio_wasted_joules{") > 0.0 && is_about(&wasted, sum("sratio_wasted_joules{")), "{page}");
    for sample in ["sratio_jobs{partition=\"all\",account=\"physics\"} 7\n", "sratio_nodes{box=\"node\"} 2\n"] {
        assert!(page.contains(sample), "{page}");
    }

    let odd_account = r#"a""} 1\#\n"#;
    cluster
        .write("work/odd.csv", &format!("app,partition,elapsed_s,energy_j,account\na,p,1,0.5,\"{odd_account}\nb\"\n"));
    cluster.run("slurm", "sratio import odd.csv").ok();
    cluster.write("work/metrics", &metrics(cluster));
    assert!(cluster.read("work/metrics").contains(r#"account="a\"} 1\\#\\n\\nb"} 1"#));
    if cluster.run("root", "command -v promtool").succeeded() {
        cluster.run("root", "promtool check metrics <metrics").ok();
    } else {
        eprintln!("skipped: promtool is not installed; `tools/setup test` installs it");
    }
}

fn private_data_holds(cluster: &Cluster, bobs_job: &str) {
    let sacct_shows = |user| -> BTreeSet<String> {
        let accounts = cluster.run(user, "sacct -aXnP --starttime=now-1hour --format=Account").ok();
        accounts.lines().map(String::from).collect()
    };
    let sratio_shows = |user| -> BTreeSet<String> {
        let report = cluster.run(user, "sratio report --partition all --json").json();
        report["rows"].as_array().unwrap().iter().map(|row| row["key"].as_str().unwrap().into()).collect()
    };
    assert_eq!([sratio_shows("bob").len(), sacct_shows("bob").len()], [2, 2]);

    cluster.run("root", "echo PrivateData=usage >>../etc/slurmdbd.conf").ok();
    wait_until("/metrics to hide accounts", || !metrics(cluster).contains("account="));
    assert_eq!(sratio_shows("bob").len(), 2);

    cluster.run("root", "sed -i s/PrivateData=usage/PrivateData=jobs/ ../etc/slurmdbd.conf").ok();
    cluster.restart("slurmdbd");
    wait_until("the service to hide jobs", || sratio_shows("bob").len() == 1);
    for user in ["alice", "bob", "slurm"] {
        assert_eq!(sratio_shows(user), sacct_shows(user), "{user}");
    }
    assert!(cluster.run("alice", &format!("sratio show {bobs_job}")).err().contains("no job"));

    let groupings = ["account", "user", "app", "array", "rule", "workflow"].map(|by| format!("report --by {by}"));
    let others = ["report --html page; cat page", "advise", "backtest", "status", "ledger", "factor list", "jobs -a"];
    for line in groupings.iter().map(String::as_str).chain(others) {
        let output = cluster.run("bob", &format!("sratio --json {line}")).ok();
        assert!(["alice", "physics", "sweep"].iter().all(|word| !output.contains(word)), "{line}: {output}");
    }
    let own = cluster.run("bob", "sratio report --by month --json").json();
    assert!(own["total"]["jobs"] == 1 && own["restricted"] == true && own["cluster"].is_null(), "{own}");
    assert_eq!(cluster.run("bob", "sratio report --user alice --json").json()["total"]["jobs"], 0);
    for line in ["jobs --user alice", "jobs --account physics --sort waste"] {
        assert_eq!(cluster.run("bob", &format!("sratio --json {line}")).json()["rows"], Value::Array(Vec::new()));
    }
    for line in ["advise app:lstm --user alice", "tradeoff lstm --user alice"] {
        assert!(cluster.run("bob", &format!("sratio {line}")).err().contains("private"), "{line}");
    }
    cluster.run("bob", "sratio --db ../state/ratio.db report").err();
    let page = metrics(cluster);
    assert!(!page.contains("account=") && !page.contains("joules") && page.contains("sratio_nodes{"), "{page}");

    cluster.run("root", "echo PrivateData=nodes >>../etc/slurm.conf").ok();
    wait_until("the service to hide nodes", || !metrics(cluster).contains("sratio_nodes"));
    assert!(cluster.run("bob", "sratio ledger").err().contains("PrivateData"));
    assert_eq!(cluster.run("bob", "sratio status --json").json()["nodes"], Value::Array(Vec::new()));

    cluster.run("root", "sacctmgr -i modify user bob set AdminLevel=Operator").ok();
    cluster.restart("service");
    wait_until("an operator to see all", || sratio_shows("bob").len() == 2);
    assert_eq!(sratio_shows("bob"), sacct_shows("bob"));
}
