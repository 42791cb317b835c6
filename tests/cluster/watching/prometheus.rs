//! The shipped dashboard and alert rules, against a real Prometheus that scrapes the service.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;
use slurm_ratio::domain::receipt::{Balance, Message, SensorFault};
use slurm_ratio::wire::Kind;

use super::{is_near, top, wait_drawing};
use crate::harness::{Cluster, RESERVED, SERVICE_ADDRESS, wait_for, wait_until};

const DASHBOARD: &str = include_str!("../../../packaging/monitoring/grafana-dashboard.json");
const ALERTS: &str = include_str!("../../../packaging/monitoring/prometheus-alerts.yml");
const SETTINGS: &str = "global: { scrape_interval: 1s, evaluation_interval: 1s }
rule_files: [alerts.yml]
scrape_configs: [{ job_name: any, static_configs: [{ targets: ['127.0.0.1:6830'] }] }]";
/// These need minutes or an hour to come about, so they get made-up series.
const SLOW_FAULTS: &str = "rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: sratio_lag_seconds, values: 0+60x30 }
      - { series: 'sratio_node_silent_seconds{node=\"n1\"}', values: 3601+60x30 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate=\"firing\", alertname=~\"SratioRecordsLate|SratioNodeSilent\"})
        eval_time: 30m
        exp_samples: [{ labels: '{}', value: 2 }]";

/// The body; empty while nothing listens.
pub fn get(cluster: &Cluster, port: u16, path: &str) -> String {
    let exchange = || {
        let (mut stream, mut response) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
        stream.read_to_string(&mut response).ok()?;
        Some(response.split_once("\r\n\r\n")?.1.to_owned())
    };
    cluster.in_network(exchange).unwrap_or_default()
}

#[track_caller]
fn api(cluster: &Cluster, path: &str) -> Value {
    let answer = || serde_json::from_str::<Value>(&get(cluster, 9090, &format!("/api/v1/{path}"))).ok();
    let answer = wait_for("Prometheus", answer);
    assert_eq!(answer["status"], "success", "{answer}");
    answer["data"].clone()
}

#[track_caller]
fn values(cluster: &Cluster, query: &str) -> Vec<Value> {
    let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let found = api(cluster, &format!("query?query={encoded}"));
    let value = |series: &Value| series["value"][1].as_str().unwrap().parse::<f64>().unwrap().into();
    found["result"].as_array().unwrap().iter().map(value).collect()
}

#[track_caller]
fn wait_value(cluster: &Cluster, query: &str, expected: f64) {
    wait_until(&format!("{query} to be {expected}"), || values(cluster, query).iter().any(|it| is_near(it, expected)));
}

fn rules(cluster: &Cluster) -> Vec<Value> {
    api(cluster, "rules")["groups"][0]["rules"].as_array().cloned().unwrap_or_default()
}

/// Those whose condition holds, whether or not it has held for long enough.
fn raised(cluster: &Cluster) -> BTreeSet<String> {
    let raised = rules(cluster).into_iter().filter(|rule| rule["state"] != "inactive");
    raised.map(|rule| rule["name"].as_str().unwrap().trim_start_matches("Sratio").into()).collect()
}

#[track_caller]
fn wait_raised(cluster: &Cluster, names: &[&str]) {
    wait_until(&format!("the alerts {names:?}"), || {
        let raised = raised(cluster);
        names.iter().all(|name| raised.contains(*name))
    });
    assert!(!api(cluster, "alerts").to_string().contains("error expanding"));
}

#[test]
fn every_panel_has_data_and_every_alert_is_raised_by_its_fault() {
    let files =
        [("ratio.toml", RESERVED), ("prometheus.yml", SETTINGS), ("alerts.yml", ALERTS), ("slow.yml", SLOW_FAULTS)];
    let cluster = files.iter().fold(Cluster::builder(), |builder, (name, text)| builder.file(name, text)).start();
    if !cluster.run("root", "command -v prometheus promtool").succeeded() {
        return eprintln!("skipped: Prometheus is not installed; `tools/setup test` installs it");
    }
    let options = "--config.file=../etc/prometheus.yml --web.listen-address=127.0.0.1:9090 --storage.tsdb.path=series";
    cluster.run("root", &format!("setsid --fork prometheus {options} &>../log/prometheus.log")).ok();
    let failed = cluster.sbatch("-w n2", "sleep 1; false");
    let job = cluster.sbatch("-N2 -n2 -c2", "hold");
    failed.record();
    wait_value(&cluster, "sratio_job_watts{partition='all',box='node'}", 250.0);
    for (partition, watts) in [("all", 500.0), ("fast", 400.0), ("lean", 100.0)] {
        wait_value(&cluster, &format!("sratio_partition_watts{{partition='{partition}'}}"), watts);
    }
    wait_value(&cluster, "sratio_node_watts{node='n2'}", 100.0);
    every_panel_has_data(&cluster);
    wait_until("every rule to run, and be quiet", || {
        let rules = rules(&cluster);
        rules.len() == ALERTS.matches("- alert:").count()
            && rules.iter().all(|rule| rule["health"] == "ok" && rule["state"] == "inactive")
    });

    cluster.kill("n2");
    cluster.run("root", "promtool test rules ../etc/slow.yml").ok();
    let faults = vec![SensorFault { sensor: "ipmi:dcmi".into(), fault: "it is silent".into() }];
    cluster
        .deliver(&[Message::Balance(Balance { node: "n3".into(), faults, dropped: 1, ..Balance::default() }.into())]);
    let too_new = cluster.seal().sign(Kind::Delivery, br#"[{"later":{}}]"#, &[]).unwrap();
    cluster.in_network(|| TcpStream::connect(SERVICE_ADDRESS).unwrap().write_all(too_new.bytes()).unwrap());
    wait_raised(&cluster, &["SensorFault", "MessagesDropped", "ServiceTooOld"]);
    cluster.kill("slurmdbd");
    cluster.kill("slurmctld");
    wait_raised(&cluster, &["SlurmdbdDown", "SlurmctldDown", "Problems", "NodesNotReporting"]);

    // Half a minute after its last word, a node is in no figure of the present.
    assert_eq!(wait_drawing(&cluster, &job, 200.0, true)["nodes_heard"], 1);
    let seen = top(&cluster, "root");
    assert!(seen["nodes"].as_array().unwrap().len() == 1 && seen["silent_nodes"] == 1, "{seen}");
    assert!(values(&cluster, "sratio_node_watts{node='n2'} or sratio_partition_watts{partition='lean'}").is_empty());
    cluster.kill("service");
    wait_raised(&cluster, &["ServiceDown"]);
}

fn every_panel_has_data(cluster: &Cluster) {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let variable = dashboard["templating"]["list"][1]["query"].as_str().unwrap();
    let (metric, label) = variable.trim_start_matches("label_values(").trim_end_matches(')').split_once(", ").unwrap();
    assert_eq!(api(cluster, &format!("label/{label}/values?match[]={metric}"))[0], SERVICE_ADDRESS);
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap().replace("$instance", SERVICE_ADDRESS);
            wait_until(&format!("data for {query}"), || !values(cluster, &query).is_empty());
        }
    }
}
