//! What a dump tells of its partitions: how large their nodes are, and which jobs may serve as samples.

use std::num::NonZeroU16;

use indexmap::IndexMap;

use crate::domain::accounting::Attempt;
use crate::domain::model::SMALL_NODE_CPUS;
use crate::store::MAX_PARTITIONS;

#[derive(Default)]
pub struct Partitions {
    /// The most CPUs that any job held on a node.
    most_cpus: IndexMap<String, u32>,
    /// By each attempt's number, the partition of one that has a figure.
    metered: Vec<Option<NonZeroU16>>,
}

impl Partitions {
    /// Called in the order of the attempts' numbers.
    pub fn learn(&mut self, attempt: &Attempt) {
        if self.most_cpus.len() < MAX_PARTITIONS && !self.most_cpus.contains_key(&attempt.partition) {
            self.most_cpus.insert(attempt.partition.clone(), 0);
        }
        let known = self.most_cpus.get_full_mut(&attempt.partition).map(|(index, _, most)| {
            *most = cpus_on_a_node(attempt).max(*most);
            index as u16
        });
        let has_figure = [attempt.joules, attempt.extern_joules].iter().any(|joules| *joules > Some(0.0));
        self.metered.push(known.filter(|_| has_figure).and_then(|index| NonZeroU16::new(index + 1)));
    }

    /// 0 where unknown.
    pub fn most_cpus(&self, attempt: &Attempt) -> u32 {
        self.most_cpus.get(&attempt.partition).copied().unwrap_or(0)
    }

    /// Its part of its nodes, if they are as large as the most that a job of its partition held of one.
    pub fn share(&self, attempt: &Attempt) -> Option<f64> {
        let cpus = Some(cpus_on_a_node(attempt)).filter(|&cpus| cpus > 0)?;
        Some(f64::from(cpus) / f64::from(self.most_cpus(attempt).max(cpus)))
    }

    /// With no node list, a job is taken to have had whole nodes if none of its partition held more of one.
    pub fn presumes_alone(&self, attempt: &Attempt) -> bool {
        attempt.node_list.is_empty() && cpus_on_a_node(attempt) >= self.most_cpus(attempt).max(SMALL_NODE_CPUS)
    }

    /// For each partition, the places in `numbers` of its attempts that have a figure.
    pub fn metered_among(&self, numbers: impl Iterator<Item = Option<u32>>) -> Vec<(String, Vec<u32>)> {
        let mut lists: Vec<_> = self.most_cpus.keys().map(|name| (name.clone(), Vec::new())).collect();
        for (number, place) in numbers.zip(0..) {
            if let Some(partition) = number.and_then(|number| self.metered[number as usize]) {
                lists[usize::from(partition.get() - 1)].1.push(place);
            }
        }
        lists
    }
}

fn cpus_on_a_node(attempt: &Attempt) -> u32 {
    attempt.cores.checked_div(attempt.nodes).unwrap_or(0)
}
