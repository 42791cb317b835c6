//! Departments from slurmdbd, and budgets at submit.

use serde_json::Value;

use crate::harness::{Cluster, Node, assert_near, wait_for, wait_until};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_departments_budget_warns_then_refuses_but_never_on_old_news() {
    let cluster =
        Cluster::builder().node(Node::new("n1").cray(400)).file("ratio.toml", "[budget]\nenforce = 'refuse'").start();
    cluster.run("root", "sacctmgr -i add account science; sacctmgr -i modify account physics set parent=science").ok();
    let departments = || cluster.run("root", "sratio report --json --under science --depth 1").json();
    wait_until("the move", || cluster.run("root", "sratio report -A science").stderr.contains("--under science"));
    let first = cluster.sbatch("--exclusive", "sleep 2");
    let kwh = first.record().number("j") / 3.6e6;
    let running = cluster.sbatch("-n1", "hold");
    running.wait_held();
    assert_eq!(departments()["rows"][0]["key"], "science");
    the_bill_names_the_cluster_and_prices_its_node(&cluster, first.node_seconds());

    let set = |user, limit: f64| {
        cluster.run(
            user,
            &format!("sratio budget set Science --kwh {limit} --since 1d --until now+2days --contact office@site"),
        )
    };
    let submit = |user, options| cluster.run(user, &format!("sbatch --test-only {options} --wrap true"));
    assert!(set("alice", 99.0).err().contains("operators"));
    set("root", kwh / 0.85).ok();
    let warned = wait_for("the warning", || Some(submit("alice", "")).filter(|it| it.stderr.contains("budget")));
    assert!(warned.succeeded() && warned.stderr.contains("account science has used 85%"), "{}", warned.stderr);
    let listed = cluster.run("alice", "sratio budget list --json").json()["rows"][0].take();
    assert_near(number(&listed["used_kwh"]), kwh, 0.002);
    assert_near(number(&listed["left_kwh"]), kwh / 0.85 - kwh, 0.02);

    cluster.run("root", "sacctmgr -i modify user bob set AdminLevel=Operator").ok();
    // Nobody counts as an operator while slurmdbd is slow to say so.
    let lowered = wait_for("an operator's budget", || Some(set("bob", kwh / 2.0)).filter(|it| it.succeeded()));
    assert!(lowered.ok().contains("replaces 1"));
    wait_until("the refusal", || !submit("alice", "").succeeded());
    let refused = wait_for("a real refusal", || {
        Some(cluster.run("alice", "sbatch -H -A physics --wrap true")).filter(|it| !it.succeeded())
    });
    assert!(refused.stderr.contains("is spent") && refused.stderr.contains("ask office@site"), "{}", refused.stderr);
    let other = submit("bob", "");
    assert!(other.succeeded() && !other.stderr.contains("budget"), "{}", other.stderr);

    cluster.stop("service");
    wait_until("jobs to be admitted with the service down", || submit("alice", "").succeeded());
    cluster.start_daemon("service");
    wait_until("the refusal to return", || !submit("alice", "").succeeded());
    cluster.write("etc/ratio.toml", "");
    wait_until("a warning alone", || {
        Some(submit("alice", "")).is_some_and(|it| it.succeeded() && it.stderr.contains("is spent"))
    });
    running.release();
    assert_eq!(running.wait_ended(), "COMPLETED");
}

fn the_bill_names_the_cluster_and_prices_its_node(cluster: &Cluster, held_seconds: f64) {
    // A gram a second.
    cluster.run("slurm", "sratio factor add embodied 31557.6 --years 1").ok();
    let report = cluster.run("root", "sratio report --by node --json").json();
    assert_eq!([&report["cluster_name"], &report["rows"][0]["key"]], ["trial", "n1"]);
    assert_near(number(&report["total"]["embodied_g"]), held_seconds, 0.01);
    assert!(number(&report["embodied"]["unused_g"]) > 0.0, "{report:#}");
}
