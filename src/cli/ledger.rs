//! `sratio ledger`.

use clap::Args;

use super::Global;
use super::output::{local_time, table};
use crate::domain::text::printable;
use crate::query::ledger::{self, Books, Joules, NodeRow};

const AMOUNTS: [&str; 6] = [">Meter J", ">Jobs J", ">Idle J", ">System J", ">Metered", "Balances"];

#[derive(Debug, Args)]
pub struct Ledger {
    /// A node, with its latest half-hours, or a host list such as n[01-16]
    node: Option<String>,
}

impl Ledger {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        global.report(&global.ask(&ledger::Ledger { nodes: self.node })?, readable)
    }
}

fn readable(books: &Books) -> String {
    if books.rows.is_empty() {
        return "No node has sent its ledger totals yet.".into();
    }
    let rows = books.rows.iter().map(|row| {
        let idle = row.idle_watts.map_or("unknown".into(), |watts| format!("{watts:.0}"));
        let rest = [row.boundary.to_string(), idle, local_time(row.as_of, 0)];
        [row.node.clone()].into_iter().chain(amounts(&row.joules)).chain(rest)
    });
    let mut parts = vec![table(&[&["Node"][..], &AMOUNTS, &["Box", ">Idle W", "As of"]].concat(), rows)];
    if !books.periods.is_empty() {
        let rows = books.periods.iter().map(|row| [local_time(row.start, 0)].into_iter().chain(amounts(&row.joules)));
        parts.push(table(&[&["Half-hour from"][..], &AMOUNTS].concat(), rows));
    }
    parts.push(books.rows.iter().flat_map(troubles).map(|line| printable(&line) + "\n").collect());
    parts.join("\n\n")
}

fn amounts(joules: &Joules) -> impl Iterator<Item = String> {
    let metered =
        if joules.meter_j > 0.0 { format!("{:.0}%", 100.0 * joules.metered_j / joules.meter_j) } else { "-".into() };
    let amounts = [joules.meter_j, joules.jobs_j, joules.idle_j, joules.system_j].map(|amount| format!("{amount:.1}"));
    amounts.into_iter().chain([metered, if joules.balanced { "yes" } else { "NO" }.into()])
}

fn troubles(row: &NodeRow) -> impl Iterator<Item = String> {
    let dropped = (row.dropped > 0).then(|| format!("{}: its spool has dropped {} messages", row.node, row.dropped));
    row.faults.iter().map(|fault| format!("{}: {}: {}", row.node, fault.sensor, fault.fault)).chain(dropped)
}
