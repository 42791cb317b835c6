//! When a node speaks to the service, and what goes from its ledger into the outbox then.

use super::state::{State, Told};
use super::{Folder, NodeError, outbox, results};
use crate::domain::ledger::Entry;
use crate::domain::receipt::{Message, SensorFault};

/// Receipts that wait in the ledger while the disk is full.
const MAX_WAITING_RECEIPTS: usize = 200;
/// The least time between balances that only report a change in the node's health.
const NEWS_SECONDS: f64 = 5.0;
/// How often the service is asked about jobs that have no step here.
const STEPLESS_SECONDS: f64 = 300.0;
/// The same for one whose extern step has ended, and which has likely lost its epilog.
const EPILOGLESS_SECONDS: f64 = 20.0;

impl State {
    pub fn shed_receipts(&mut self) {
        let excess = self.ledger.receipts.len().saturating_sub(MAX_WAITING_RECEIPTS);
        for receipt in self.ledger.receipts.drain(..excess) {
            log::error!("the spool cannot be written: dropped the receipt of job {}", receipt.job);
        }
        self.ledger.dropped += excess as u64;
    }

    pub fn balance_is_due(&self) -> bool {
        let (ledger, Some(told)) = (&self.ledger, &self.last_balance) else { return true };
        let silent_seconds = ledger.now().uptime.saturating_sub(told.at.uptime).as_secs_f64();
        let has_news = || {
            told.faults != self.faults()
                || told.knew_idle_level != ledger.idle_watts().is_some()
                || told.dropped != ledger.dropped
        };
        !ledger.receipts.is_empty()
            || ledger.now().wall.half_hour() != told.at.wall.half_hour()
            || (silent_seconds > NEWS_SECONDS && has_news())
            || (silent_seconds > STEPLESS_SECONDS && ledger.stepless().next().is_some())
            || (silent_seconds > EPILOGLESS_SECONDS
                && ledger.stepless().filter_map(|job| ledger.job(job)).any(Entry::has_edge))
    }

    /// Writes the receipts and a balance to the outbox, and gives the state that follows from that.
    pub fn spool(&self, folder: &Folder, node: &str) -> Result<Self, NodeError> {
        let mut next = self.clone();
        let mut messages = Vec::new();
        for mut receipt in next.ledger.receipts.drain(..) {
            receipt.node = node.into();
            receipt.tags.reported = results::read(folder, receipt.job);
            messages.push(Message::Receipt(receipt.into()));
        }
        let balance = next.ledger.balance(node, self.faults());
        next.last_balance = Some(Told {
            at: self.ledger.now(),
            faults: balance.faults.clone(),
            knew_idle_level: balance.idle_watts.is_some(),
            dropped: balance.dropped,
        });
        let sequence = balance.sequence;
        messages.push(Message::Balance(balance.into()));
        outbox::put(folder, sequence, &messages)?;
        let was_told = |fault: &SensorFault| self.last_balance.as_ref().is_some_and(|told| told.faults.contains(fault));
        for SensorFault { sensor, fault } in self.faults().into_iter().filter(|fault| !was_told(fault)) {
            log::warn!("sensor {sensor}: {fault}");
        }
        Ok(next)
    }
}
