//! What a dump tells of its partitions: how large their nodes are, and which jobs may serve as samples.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use indexmap::IndexMap;

use crate::domain::accounting::Attempt;
use crate::domain::model::SMALL_NODE_CPUS;
use crate::store::MAX_PARTITIONS;

#[derive(Default)]
pub struct Partitions {
    sizes: IndexMap<String, Sizes>,
    /// By each attempt's number, the partition of one that has a figure.
    metered: Vec<Option<NonZeroU16>>,
}

/// How many jobs held each number of CPUs on a node.
#[derive(Default)]
struct Sizes {
    jobs: u64,
    by_cpus: BTreeMap<u32, u64>,
}

impl Sizes {
    fn add(&mut self, cpus: u32) {
        self.jobs += 1;
        *self.by_cpus.entry(cpus).or_default() += 1;
    }

    /// A few jobs on one fat node, or one bad row, say nothing of the other nodes.
    fn largest(&self) -> u32 {
        let (strays, mut larger) = ((self.jobs / 50).min(10), 0);
        let usual = self.by_cpus.iter().rev().find(|&(_, jobs)| {
            larger += jobs;
            larger > strays
        });
        usual.map_or(0, |(&cpus, _)| cpus)
    }
}

impl Partitions {
    /// Called in the order of the attempts' numbers.
    pub fn learn(&mut self, attempt: &Attempt) {
        if self.sizes.len() < MAX_PARTITIONS && !self.sizes.contains_key(&attempt.partition) {
            self.sizes.insert(attempt.partition.clone(), Sizes::default());
        }
        let known = self.sizes.get_full_mut(&attempt.partition).map(|(index, _, sizes)| {
            sizes.add(cpus_on_a_node(attempt));
            index as u16
        });
        let has_figure = [attempt.joules, attempt.extern_joules].iter().any(|joules| *joules > Some(0.0));
        self.metered.push(known.filter(|_| has_figure).and_then(|index| NonZeroU16::new(index + 1)));
    }

    /// 0 where unknown.
    pub fn most_cpus(&self, attempt: &Attempt) -> u32 {
        self.sizes.get(&attempt.partition).map_or(0, Sizes::largest)
    }

    /// Its part of its nodes, if they are as large as the most that a job of its partition held of one.
    pub fn share(&self, attempt: &Attempt) -> Option<f64> {
        let cpus = Some(cpus_on_a_node(attempt)).filter(|&cpus| cpus > 0)?;
        Some(f64::from(cpus) / f64::from(self.most_cpus(attempt).max(cpus)))
    }

    /// With no node list, a job is taken to have had whole nodes if hardly any of its partition held more of one.
    pub fn presumes_alone(&self, attempt: &Attempt) -> bool {
        attempt.node_list.is_empty() && cpus_on_a_node(attempt) >= self.most_cpus(attempt).max(SMALL_NODE_CPUS)
    }

    /// For each partition, the places in `numbers` of its attempts that have a figure.
    pub fn metered_among(&self, numbers: impl Iterator<Item = Option<u32>>) -> Vec<(String, Vec<u32>)> {
        let mut lists: Vec<_> = self.sizes.keys().map(|name| (name.clone(), Vec::new())).collect();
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
