//! The nodes' balances.

use std::collections::HashSet;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{Context, Query};
use crate::domain::energy::Boundary;
use crate::domain::hostlist;
use crate::domain::receipt::{Accounts, SensorFault};
use crate::domain::time::{HalfHour, Timestamp};

/// A day.
const PERIODS_SHOWN: i64 = 48;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger {
    /// A host list; None is every node.
    pub nodes: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Books {
    pub rows: Vec<NodeRow>,
    /// The latest half-hours, where one node was named.
    pub periods: Vec<PeriodRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeRow {
    pub node: String,
    #[serde(flatten)]
    pub joules: Joules,
    pub as_of: Timestamp,
    pub meter: String,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    pub idle_watts: Option<f64>,
    pub faults: Vec<SensorFault>,
    pub dropped: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeriodRow {
    pub start: Timestamp,
    #[serde(flatten)]
    pub joules: Joules,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Joules {
    pub meter_j: f64,
    pub jobs_j: f64,
    pub idle_j: f64,
    pub system_j: f64,
    /// `meter_j` by source.
    pub metered_j: f64,
    pub inferred_j: f64,
    pub assigned_j: f64,
    /// Whether jobs, idle and system make the meter, to the microjoule.
    pub balanced: bool,
}

impl From<Accounts> for Joules {
    fn from(Accounts { meter, jobs, idle, system }: Accounts) -> Self {
        Self {
            meter_j: meter.total().joules(),
            jobs_j: jobs.joules(),
            idle_j: idle.joules(),
            system_j: system.joules(),
            metered_j: meter.metered.joules(),
            inferred_j: meter.inferred.joules(),
            assigned_j: meter.assigned.joules(),
            balanced: jobs + idle + system == meter.total(),
        }
    }
}

impl Query for Ledger {
    const NAME: &'static str = "ledger";
    type Answer = Books;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Books> {
        ensure!(!context.viewer.nodes_hidden, "this site's PrivateData shows nodes only to operators");
        let mut books = context.store.node_books()?;
        let mut periods = Vec::new();
        if let Some(list) = &self.nodes {
            let wanted: HashSet<_> = hostlist::expand(list)?.into_iter().collect();
            books.retain(|books| wanted.contains(&books.latest.node));
            let list: String = list.chars().take(80).collect();
            ensure!(
                !books.is_empty(),
                "no ledger totals have come from {list:?}: `sratio ledger` lists the nodes that sent them"
            );
            if let [only] = books.as_slice() {
                let last = only.latest.at.half_hour();
                periods = context.store.node_periods(&only.latest.node, HalfHour(last.0 + 1 - PERIODS_SHOWN), last)?;
            }
        }
        let rows = books.into_iter().map(|books| NodeRow {
            node: books.latest.node,
            joules: books.accounts.into(),
            as_of: books.latest.at,
            meter: books.latest.meter,
            boundary: books.latest.boundary,
            idle_watts: books.latest.idle_watts,
            faults: books.latest.faults,
            dropped: books.latest.dropped,
        });
        let periods =
            periods.into_iter().map(|(when, accounts)| PeriodRow { start: when.start(), joules: accounts.into() });
        Ok(Books { rows: rows.collect(), periods: periods.collect() })
    }
}
