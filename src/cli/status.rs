//! `sratio status`.

use clap::Args;

use super::Global;
use crate::domain::text::printable;
use crate::query::status::{self, Health};

/// A node sends its balance every half-hour.
const SILENT_SECONDS: f64 = 3600.0;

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
        lines.push(format!("slurmdbd  {}", if service.slurmdbd_reachable { "answers" } else { "does not answer" }));
    }
    lines.push(format!("Backlog   {jobs_to_score} to score, {records_to_write} to write, {lag_seconds:.1} s behind"));
    let silent = nodes.iter().filter(|node| node.silent_seconds > SILENT_SECONDS).count();
    let faulty = nodes.iter().filter(|node| !node.faults.is_empty()).count();
    lines.push(format!("Nodes     {} known, {silent} silent for an hour, {faulty} with a sensor fault", nodes.len()));
    lines.extend(service.iter().flat_map(|service| &service.problems).map(|problem| format!("Problem   {problem}")));
    lines.iter().map(|line| printable(line) + "\n").collect()
}
