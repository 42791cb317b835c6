//! A settled job by node, over all its attempts.

use std::collections::BTreeMap;

use super::{Settlement, sum};
use crate::domain::energy::Microjoules;
use crate::domain::job::JobEnergy;
use crate::domain::receipt::{Receipt, Share};
use crate::domain::time::Timestamp;

pub struct OnNode<'a> {
    pub node: &'a str,
    /// Some or all of the job's time there has no figure.
    pub partial: bool,
    pub measured: Option<Measured<'a>>,
}

pub struct Measured<'a> {
    pub start: Timestamp,
    pub end: Timestamp,
    pub seconds: f64,
    /// The sensors in the latest attempt.
    pub meter: &'a str,
    /// What the whole node drew while the job held it.
    pub node_energy: Microjoules,
    pub energy: JobEnergy,
}

impl Settlement {
    /// `receipts` are its own, in its order.
    pub(crate) fn by_node<'a>(&'a self, receipts: &'a [Receipt]) -> impl Iterator<Item = OnNode<'a>> {
        let heard = receipts.iter().map(|receipt| (&receipt.node, receipt.share.as_ref()));
        let silent = self.attempts.iter().flat_map(|attempt| &attempt.silent).map(|node| (node, None));
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for (node, share) in heard.chain(silent) {
            nodes.entry(node).or_default().push(share);
        }
        nodes.into_iter().map(|(node, shares)| OnNode {
            node,
            partial: shares.iter().any(|share| share.is_none_or(|share| share.partial)),
            measured: measured(shares.into_iter().flatten()),
        })
    }
}

fn measured<'a>(shares: impl Iterator<Item = &'a Share> + Clone) -> Option<Measured<'a>> {
    let each = || shares.clone();
    Some(Measured {
        start: each().map(|share| share.start.at).min()?,
        end: each().map(|share| share.end.at).max()?,
        seconds: each().map(|share| share.seconds).sum(),
        meter: &each().last()?.meter,
        node_energy: each().map(|share| share.tally.node.total()).sum(),
        energy: sum::add(each().map(sum::from_share))?,
    })
}
