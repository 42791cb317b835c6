//! How the service and the nodes are doing.

use serde::{Deserialize, Serialize};

use super::{Context, Query};
use crate::clock;
use crate::domain::energy::Boundary;
use crate::domain::receipt::SensorFault;
use crate::store::Queue;

/// A node sends its balance every half-hour.
const SILENT_SECONDS: f64 = 3600.0;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Status {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// None when a database file was asked.
    pub service: Option<ServiceHealth>,
    /// Jobs that are queued or that wait for a node or for Slurm.
    pub jobs_to_score: u64,
    pub records_to_write: u64,
    /// For how long the oldest of those has been due.
    pub lag_seconds: f64,
    /// Empty for a caller who may not see nodes.
    pub nodes: Vec<NodeHealth>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceHealth {
    pub version: String,
    pub slurm_release: String,
    pub uptime_seconds: f64,
    pub slurmdbd_reachable: bool,
    /// None from a service that does not watch it.
    pub slurmctld_reachable: Option<bool>,
    /// The hosts whose slurmctld has taken advice within the last minute. None from a service that does not know.
    pub controllers_advised: Option<Vec<String>>,
    /// False once slurmdbd has refused a record for want of rights.
    pub may_write_records: bool,
    /// What is wrong now, each with its fix where there is one.
    pub problems: Vec<String>,
    /// These count from the service's start.
    pub messages_taken: u64,
    /// Those that only a later release can read, each time that a node offers them.
    pub messages_passed_over: u64,
    pub records_written: u64,
    pub requests_refused: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeHealth {
    pub node: String,
    /// Since its last balance came. A node sends one every half-hour.
    pub silent_seconds: f64,
    /// By Slurm's power saving, which only the service knows of.
    pub powered_down: bool,
    pub meter: String,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    pub idle_watts: Option<f64>,
    pub faults: Vec<SensorFault>,
    /// Messages that its full spool has dropped.
    pub dropped: u64,
    /// The cards that had no meter, and so were modelled, when a job last held them.
    pub modelled_cards: Vec<u32>,
}

impl NodeHealth {
    pub(crate) fn is_silent(&self) -> bool {
        self.silent_seconds > SILENT_SECONDS && !self.powered_down
    }
}

impl Query for Status {
    const NAME: &'static str = "status";
    type Answer = Health;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Health> {
        let now = clock::now().wall;
        let (jobs_to_score, first_job) = context.store.backlog(Queue::Score)?;
        let (records_to_write, first_record) = context.store.backlog(Queue::Record)?;
        let lags = [first_job, first_record].into_iter().flatten().map(|due| now.seconds_since(due));
        let books = if context.viewer.nodes_hidden { Vec::new() } else { context.store.node_books()? };
        let nodes = books.into_iter().map(|books| NodeHealth {
            silent_seconds: now.seconds_since(books.contact).max(0.0),
            powered_down: false,
            node: books.latest.node,
            meter: books.latest.meter,
            boundary: books.latest.boundary,
            idle_watts: books.latest.idle_watts,
            faults: books.latest.faults,
            dropped: books.latest.dropped,
            modelled_cards: books.latest.modelled_cards,
        });
        let lag_seconds = lags.fold(0.0, f64::max);
        Ok(Health { service: None, jobs_to_score, records_to_write, lag_seconds, nodes: nodes.collect() })
    }
}
