//! `sratio status`.

use clap::Args;

use super::Global;
use crate::domain::text::printable;
use crate::query::status::{self, Health, NodeHealth};

const NODE_LINES: usize = 20;

#[derive(Debug, Args)]
pub struct Status {}

impl Status {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        global.report(&global.ask(&status::Status {})?, readable)
    }
}

fn readable(health: &Health) -> String {
    let Health { service, jobs_to_score, records_to_write, lag_seconds, nodes } = health;
    let mut lines = Vec::new();
    if let Some(service) = service {
        let (version, release, uptime) = (&service.version, &service.slurm_release, service.uptime_seconds);
        lines.push(format!("Service   {version} for Slurm {release}, up for {uptime:.0} s"));
        let answers = |is_up| if is_up { "answers" } else { "does not answer" };
        lines.push(format!("slurmdbd  {}", answers(service.slurmdbd_reachable)));
        lines.extend(service.slurmctld_reachable.map(|is_up| format!("slurmctld {}", answers(is_up))));
        let advised = service.controllers_advised.as_ref().filter(|hosts| !hosts.is_empty());
        lines.extend(advised.map(|hosts| format!("Advice    goes to {}", hosts.join(", "))));
        if let count @ 1.. = service.messages_passed_over {
            lines.push(format!("Messages  {count} unreadable; nodes keep them until the service is upgraded"));
        }
    }
    lines.push(format!("Backlog   {jobs_to_score} to score, {records_to_write} to write, {lag_seconds:.1} s behind"));
    let silent = nodes.iter().filter(|node| node.is_silent()).count();
    let faulty = nodes.iter().filter(|node| !node.faults.is_empty()).count();
    lines.push(format!("Nodes     {} known, {silent} silent for an hour, {faulty} with a sensor fault", nodes.len()));
    if let count @ 1.. = nodes.iter().filter(|node| node.powered_down).count() {
        lines.push(format!("Power     {count} of them powered down by Slurm"));
    }
    lines.extend(service.iter().flat_map(|service| &service.problems).map(|problem| format!("Problem   {problem}")));
    let mut troubles = nodes.iter().flat_map(troubles);
    lines.extend(troubles.by_ref().take(NODE_LINES));
    if let more @ 1.. = troubles.count() {
        lines.push(format!("Node      and {more} more, which --json lists"));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn troubles(node: &NodeHealth) -> impl Iterator<Item = String> {
    let silence = node.is_silent().then(|| format!("silent for {:.0} h", node.silent_seconds / 3600.0));
    let NodeHealth { node, faults, dropped, .. } = node;
    let loss = (*dropped > 0).then(|| format!("its spool has dropped {dropped} messages, which slurmd's log names"));
    let faults = faults.iter().map(|fault| format!("{}: {}", fault.sensor, fault.fault));
    silence.into_iter().chain(loss).chain(faults).map(move |trouble| format!("Node      {node}: {trouble}"))
}
