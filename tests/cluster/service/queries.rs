//! Large reports, and others who ask meanwhile. `make bench-queries` measures the same at scale.

use std::fs;

use super::{status, with_nodes};
use crate::harness::{Cluster, wait_for, wait_until};

/// By app and day they make an answer of over 4 MiB, which goes through a file.
const JOBS: u32 = 12_000;
const REPORT: &str = "report --by app,day --csv";

/// Freezes the process that works on a report of alice's. Gives the pid of her `sratio`.
fn frozen_report(cluster: &Cluster) -> String {
    let freeze = format!("kill -STOP $(pgrep --parent {} --full scan-process)", cluster.pid("service"));
    let is_frozen = format!("ps --ppid {} -o state= | grep -q T", cluster.pid("service"));
    // A try fails if the report is done first.
    wait_for("a report to be caught at work", || {
        let client = cluster.run("alice", &format!("sratio {REPORT} &>/dev/null & echo $!")).ok();
        let catch = format!("until {is_frozen}; do [ -e /proc/{client}/exe ] || exit 1; {freeze}; done");
        cluster.run("root", &catch).succeeded().then_some(client)
    })
}

#[test]
fn a_large_report_is_whole_and_holds_up_neither_status_nor_lookups() {
    let cluster = with_nodes(&["n1"]).without_plugstack().set("AcctGatherEnergyType", "").start();
    let row = |id| {
        let day = format!("2025-01-{:02}", 1 + id % 25);
        format!("{id}|app{}|alice|physics|COMPLETED|{day}T01:00:00|{day}T02:00:00|1|n1|{id}\n", id / 25)
    };
    let header = "JobID|JobName|User|Account|State|Start|End|NCPUS|NodeList|ConsumedEnergyRaw\n".to_owned();
    fs::write(cluster.path("work/dump"), header + &(1..=JOBS).map(row).collect::<String>()).unwrap();
    cluster.run("slurm", "sratio import dump").ok();

    let report = cluster.run("alice", &format!("sratio {REPORT}")).ok();
    let joules = report.lines().skip(1).map(|row| row.split(',').nth(2).unwrap().parse::<u32>().unwrap());
    assert_eq!((joules.clone().count(), joules.sum::<u32>()), (JOBS as usize, JOBS * (JOBS + 1) / 2));
    assert!(cluster.run("alice", "sratio report --by app,user,node").err().contains("two groupings"));

    let client = frozen_report(&cluster);
    cluster.run("bob", "sratio report --csv >bob.csv 2>&1 &").ok();
    assert_eq!(status(&cluster)["jobs_to_score"], 0);
    assert_eq!(cluster.run("alice", "sratio show --json 7").json()["joules"], 7.0);
    assert_eq!(cluster.read("work/bob.csv"), "");
    cluster.run("alice", &format!("kill {client}")).ok();
    wait_until("bob's turn", || cluster.read("work/bob.csv").contains("physics,12000,72006000,"));
}
