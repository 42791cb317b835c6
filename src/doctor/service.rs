//! The service, and the nodes as it knows them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::time::Duration;

use super::finding::{Check, Finding};
use super::settings::ENERGY;
use super::{Site, commands, controllers, listed};
use crate::domain::energy::{Boundary, Policy};
use crate::domain::receipt::SensorFault;
use crate::query::Request;
use crate::query::status::{Health, NodeHealth, Status};
use crate::wire::{Client, WireError};

const PATIENCE: Duration = Duration::from_secs(20);
/// A node reports each half-hour, so it has missed two.
const SILENT_SECONDS: f64 = 3900.0;

pub fn check(site: &Site) -> Vec<Finding> {
    let check = Check("service");
    let health = match ask(site) {
        Ok(health) => health,
        Err(ref error @ WireError::Unreachable { ref cause, .. }) if cause.kind() == ErrorKind::ConnectionRefused => {
            return vec![check.problem(error).run("systemctl enable --now slurm-ratio")];
        }
        Err(error) => return vec![check.problem(error)],
    };
    let service = health.service.unwrap_or_default();
    let mut findings: Vec<_> = service.problems.iter().map(|problem| check.problem(problem)).collect();
    if service.version != env!("CARGO_PKG_VERSION") {
        let message = format!("it still runs version {}", service.version);
        findings.push(check.warning(message).run("systemctl restart slurm-ratio"));
    }
    if service.messages_passed_over > 0 {
        findings.push(check.warning("nodes send messages that it cannot read, and keep them: upgrade the service"));
    }
    if findings.is_empty() {
        findings.push(check.ok(format!("it answers at {}", site.config.service.address(&site.slurm))));
    }
    findings.extend(controllers::check(site, &service));
    if !site.slurm.has(ENERGY, "ratio") {
        return findings;
    }
    let is_admin = [0.into(), site.slurm.slurm_uid()].contains(&nix::unistd::Uid::current());
    if health.nodes.is_empty() && !is_admin && ["nodes", "all"].iter().any(|data| site.slurm.has("PrivateData", data)) {
        findings.push(Check("nodes").warning("PrivateData hides the nodes: run this as root to check them"));
        return findings;
    }
    findings.extend(silence(&health.nodes));
    findings.extend(dropped(&health.nodes));
    findings.extend(sensors(&health.nodes));
    findings.push(idle_levels(site, &health.nodes));
    findings
}

fn ask(site: &Site) -> Result<Health, WireError> {
    Client::of_cluster(&site.config, &site.slurm).with_patience(PATIENCE).ask(&Request::new(&Status {})?)
}

fn silence(nodes: &[NodeHealth]) -> Vec<Finding> {
    let check = Check("nodes");
    let rows = match commands::output("sinfo", &["--all", "--noheader", "--Node", "--format=%N %t"]) {
        Ok(rows) => rows,
        Err(error) => return vec![check.warning(format!("cannot tell which nodes should report: {error}"))],
    };
    let states: BTreeMap<_, _> = rows.lines().filter_map(|line| line.split_once(' ')).collect();
    let recent = || nodes.iter().filter(|node| node.silent_seconds < SILENT_SECONDS);
    let heard: BTreeSet<_> = recent().map(|node| node.node.as_str()).collect();
    let up = states.iter().filter(|(_, state)| is_up(state)).map(|(&name, _)| name);
    let silent = listed(up.filter(|name| !heard.contains(name)));
    if silent.is_empty() {
        return vec![check.ok("every node that is up reports")];
    }
    let mut findings = vec![check.problem(format!(
        "no report within the hour from {silent}: restart slurmd there, and look for `ratio:` in its log"
    ))];
    // Only beside a silent node: one that is in no partition, or was deleted, is not listed either.
    let awake = recent().filter(|node| !node.powered_down).map(|node| node.node.as_str());
    let strangers = listed(awake.filter(|name| !states.contains_key(name)));
    findings.extend((!strangers.is_empty()).then(|| {
        Check("node-names").problem(format!(
            "reports come from {strangers}, which Slurm does not list, so their receipts match no job: \
             if these are the silent nodes, start slurmd there with -N and Slurm's name for it"
        ))
    }));
    findings
}

/// By sinfo's short state, whose suffixes mark a node that does not respond or is powered down or up.
fn is_up(state: &str) -> bool {
    !state.contains(['*', '~', '#', '%']) && !["down", "futr", "unk"].iter().any(|off| state.starts_with(off))
}

fn dropped(nodes: &[NodeHealth]) -> Option<Finding> {
    let lossy: Vec<_> = nodes.iter().filter(|node| node.dropped > 0).map(|node| node.node.as_str()).collect();
    let message = |lossy| format!("the spool has dropped receipts on {}; slurmd's log names the jobs", listed(lossy));
    (!lossy.is_empty()).then(|| Check("spool").warning(message(lossy)))
}

fn sensors(nodes: &[NodeHealth]) -> Vec<Finding> {
    let check = Check("sensors");
    let mut by_fault = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        for fault in &node.faults {
            by_fault.entry((&fault.sensor, &fault.fault)).or_default().push(node.node.as_str());
        }
    }
    let mut findings: Vec<_> = by_fault
        .into_iter()
        .map(|((sensor, fault), nodes)| {
            if sensor == SensorFault::TUNING {
                let message = format!("on {}, {fault}; fix the cause, then run this there as root", listed(nodes));
                return Check("tuning").problem(message).run("sratio untune");
            }
            let message =
                format!("{sensor} on {}: {fault}; `sratio sensors` there, as root, gives details", listed(nodes));
            if sensor == SensorFault::UNMATCHED_IGNORE { check.warning(message) } else { check.problem(message) }
        })
        .collect();
    let modelled: Vec<_> = nodes.iter().filter(|node| is_modelled(node)).map(|node| node.node.as_str()).collect();
    if !modelled.is_empty() {
        findings.push(check.warning(format!("no meter on {}, so energy there is estimated", listed(modelled))));
    }
    let blind = listed(with_unmetered_gpus(nodes));
    if !blind.is_empty() {
        findings.push(check.warning(format!(
            "GPUs on {blind} have no sensor, so their energy is estimated: \
             run `sratio sensors` there as root, or check gpu-watts under [model] in ratio.toml"
        )));
    }
    if findings.is_empty() {
        findings.push(check.ok("no node reports a fault"));
    }
    findings
}

/// A node knows once a job has held such a card. Before that, Slurm's GPUs beside a meter of processors show it.
fn with_unmetered_gpus(nodes: &[NodeHealth]) -> Vec<&str> {
    let rows = commands::output("sinfo", &["--all", "--noheader", "--Node", "--format=%N %G"]).unwrap_or_default();
    let has_gpus = |gres: &str| gres.split(',').any(|item| item.starts_with("gpu:"));
    let rows = rows.lines().filter_map(|line| line.split_once(' '));
    let with_gpus: BTreeSet<_> = rows.filter(|(_, gres)| has_gpus(gres)).map(|(node, _)| node).collect();
    let is_blind = |node: &&NodeHealth| {
        let misses_gpus = node.boundary.as_str().split('+').all(|part| ["cpu", "dram"].contains(&part));
        !node.modelled_cards.is_empty() || (misses_gpus && with_gpus.contains(node.node.as_str()))
    };
    nodes.iter().filter(is_blind).map(|node| node.node.as_str()).collect()
}

fn idle_levels(site: &Site, nodes: &[NodeHealth]) -> Finding {
    let check = Check("idle-level");
    let unknown: Vec<_> = nodes
        .iter()
        .filter(|node| node.idle_watts.is_none() && !is_modelled(node))
        .map(|node| node.node.as_str())
        .filter(|name| site.config.node(name).attribution.rule == Policy::Activity)
        .collect();
    if unknown.is_empty() {
        return check.ok("every node that needs one has it");
    }
    check.warning(format!(
        "none yet on {}, so those nodes are split by reserved cores. A node learns it while no job runs; \
         or set idle-watts under [attribution] in ratio.toml",
        listed(unknown)
    ))
}

fn is_modelled(node: &NodeHealth) -> bool {
    node.boundary == Boundary::MODEL
}
