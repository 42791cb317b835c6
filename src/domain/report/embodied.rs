//! The carbon of making the cluster's nodes, over a report's time.

use std::collections::HashMap;

use indexmap::IndexSet;
use rangemap::RangeMap;
use serde::{Deserialize, Serialize};

use super::tidy;
use crate::domain::factors::Factors;
use crate::domain::hostlist::{self, Family};
use crate::domain::time::Interval;

/// In grams of CO2e: `jobs_g + unused_g = total_g`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Embodied {
    /// Those that ran a job or kept books, and have a factor. Each counts from when its factor holds.
    pub nodes: u64,
    pub nodes_without_factor: u64,
    pub total_g: f64,
    pub jobs_g: f64,
    /// None where some job's part is unknown.
    pub unused_g: Option<f64>,
}

/// The nodes that a report has met, each with the partition whose factor it has.
#[derive(Default)]
pub struct Census {
    nodes: HashMap<Family, RangeMap<u128, usize>>,
    partitions: IndexSet<String>,
}

impl Census {
    /// A node of several partitions has the factor of one that has its own.
    pub fn add(&mut self, node_list: &str, partition: &str, factors: &Factors) {
        let own = if factors.embodied.has_own(partition) { partition } else { "" };
        let index = self.partitions.get_index_of(own).unwrap_or_else(|| self.partitions.insert_full(own.into()).0);
        for hostlist::HostRun { family, numbers } in hostlist::runs(node_list).unwrap_or_default() {
            let known = self.nodes.entry(family).or_default();
            let new: Vec<_> = if own.is_empty() { known.gaps(&numbers).collect() } else { vec![numbers] };
            new.into_iter().for_each(|numbers| known.insert(numbers, index));
        }
    }

    pub fn embodied(&self, during: Interval, jobs_g: f64, is_whole: bool, factors: &Factors) -> Option<Embodied> {
        let rates: Vec<_> = self.partitions.iter().map(|name| factors.embodied.known_mean(name, during)).collect();
        let (mut nodes, mut nodes_without_factor, mut each_second) = (0, 0, 0.0);
        for (numbers, &partition) in self.nodes.values().flat_map(RangeMap::iter) {
            let count = (numbers.end - numbers.start) as u64;
            *if rates[partition].is_some() { &mut nodes } else { &mut nodes_without_factor } += count;
            each_second += rates[partition].unwrap_or(0.0) * count as f64;
        }
        let total_g = tidy(each_second * during.end.seconds_since(during.start));
        // Jobs that oversubscribe their nodes, or that have no node list, can hold more than there is.
        let unused_g = (is_whole && jobs_g <= total_g * (1.0 + 1e-9)).then(|| tidy((total_g - jobs_g).max(0.0)));
        (nodes > 0).then_some(Embodied { nodes, nodes_without_factor, total_g, jobs_g, unused_g })
    }
}
