//! Finds the jobs that may not have had their nodes to themselves. Slurm bills each of those the whole node.
//!
//! Nodes are kept as ranges, so `n[1-9000]` costs about what `n1` does.

use std::ops::Range;

use foldhash::HashMap;
use rangemap::RangeMap;

use crate::domain::accounting::Attempt;
use crate::domain::hostlist::{self, Family};
use crate::domain::time::Timestamp;

/// The number of its family, and its own within that.
type Node = (u32, u128);

const MAX_TENANTS: usize = 512;

#[derive(Default)]
pub struct Nodes {
    families: HashMap<Family, u32>,
    /// The most CPUs that any job held on each of its nodes.
    most_cpus: RangeMap<Node, u32>,
    /// The attempt that stays longest, of those that have started, and its end.
    holders: RangeMap<Node, (u32, Timestamp)>,
    /// Of a node that jobs of one node have shared: the end and the CPUs of those that may still run, and their most at once.
    tenants: HashMap<Node, (Vec<(Timestamp, u32)>, u32)>,
}

impl Nodes {
    pub fn learn_sizes(&mut self, attempt: &Attempt) {
        let Some((ranges, cpus)) = self.held_by(attempt) else { return };
        for nodes in ranges {
            overwrite(&mut self.most_cpus, nodes, cpus, |&most| most >= cpus);
        }
    }

    /// The most CPUs that any job held on the smallest of the attempt's nodes. None where those are not known.
    pub fn size(&mut self, attempt: &Attempt) -> Option<u32> {
        let (ranges, _) = self.held_by(attempt)?;
        self.smallest(&ranges)
    }

    fn smallest(&self, ranges: &[Range<Node>]) -> Option<u32> {
        ranges.iter().flat_map(|nodes| self.most_cpus.overlapping(nodes)).map(|(_, &most)| most).min()
    }

    /// The attempt's part of its nodes, by the most CPUs that the dump shows in use on them at once.
    pub fn share(&mut self, attempt: &Attempt) -> Option<f64> {
        let (ranges, cpus) = self.held_by(attempt).filter(|&(_, cpus)| cpus > 0)?;
        let by_one = self.smallest(&ranges)?;
        let together = self.tenants.get(&ranges.first()?.start).map_or(0, |&(_, most)| most);
        Some(f64::from(cpus) / f64::from(by_one.max(together)))
    }

    /// Called in the order of starts. Sets `shared` for this attempt, and for those that it meets.
    pub fn occupy(&mut self, number: u32, attempt: &Attempt, shared: &mut [bool]) {
        let Some((ranges, cpus)) = self.held_by(attempt) else {
            shared[number as usize] = true;
            return;
        };
        if let [only] = &ranges[..]
            && only.end.1 - only.start.1 == 1
        {
            let (running, most) = self.tenants.entry(only.start).or_default();
            running.retain(|&(end, _)| end > attempt.start);
            if running.len() < MAX_TENANTS {
                running.push((attempt.end, cpus));
            }
            *most = running.iter().fold(0, |sum: u32, &(_, cpus)| sum.saturating_add(cpus)).max(*most);
        }
        for nodes in ranges {
            // What it left free may have gone to jobs that the dump does not show.
            shared[number as usize] |= self.most_cpus.overlapping(&nodes).any(|(_, &most)| cpus < most);
            for (_, &(holder, until)) in self.holders.overlapping(&nodes) {
                if until > attempt.start {
                    shared[holder as usize] = true;
                    shared[number as usize] = true;
                }
            }
            overwrite(&mut self.holders, nodes, (number, attempt.end), |&(_, until)| until >= attempt.end);
        }
    }

    /// Its nodes, and its CPUs on each. None where they are not known.
    fn held_by(&mut self, attempt: &Attempt) -> Option<(Vec<Range<Node>>, u32)> {
        let runs = hostlist::runs(&attempt.node_list).ok()?;
        let cpus = attempt.cores.checked_div(runs.iter().map(hostlist::HostRun::len).sum::<usize>() as u32)?;
        if self.families.len().max(self.most_cpus.len()) >= hostlist::MAX_HOSTS {
            return None;
        }
        let nodes = |hostlist::HostRun { family, numbers }| {
            let next = self.families.len() as u32;
            let family = *self.families.entry(family).or_insert(next);
            (family, numbers.start)..(family, numbers.end)
        };
        Some((runs.into_iter().map(nodes).collect(), cpus))
    }
}

/// Gives `value` to all of `nodes` but those whose present one `stands`.
fn overwrite<V: Clone + Eq>(map: &mut RangeMap<Node, V>, nodes: Range<Node>, value: V, stands: impl Fn(&V) -> bool) {
    let (mut between, mut from) = (Vec::new(), nodes.start);
    for (kept, _) in map.overlapping(&nodes).filter(|(_, present)| stands(present)) {
        between.extend((from < kept.start).then_some(from..kept.start));
        from = kept.end;
    }
    between.extend((from < nodes.end).then_some(from..nodes.end));
    between.into_iter().for_each(|range| map.insert(range, value.clone()));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn ranges_find_what_comparing_all_pairs_does(
            mut jobs in prop::collection::vec((0..200_i64, 1..15_i64, 1..25_u32, 1..6_u32, prop_oneof![9 => Just(8), 1 => 1..9_u32]), 1..30),
        ) {
            jobs.sort_unstable();
            let attempts: Vec<_> = jobs.iter().map(|&(start, length, first, count, cpus)| Attempt {
                start: Timestamp(start),
                end: Timestamp(start + length),
                node_list: if count == 1 { format!("n{first}") } else { format!("n[{first}-{}]", first + count - 1) },
                cores: count * cpus,
                ..Attempt::default()
            }).collect();
            let (mut nodes, mut shared) = (Nodes::default(), vec![false; jobs.len()]);
            attempts.iter().for_each(|attempt| nodes.learn_sizes(attempt));
            attempts.iter().zip(0..).for_each(|(attempt, number)| nodes.occupy(number, attempt, &mut shared));

            for (own, &(start, length, first, count, cpus)) in jobs.iter().enumerate() {
                let expected = jobs.iter().enumerate().any(|(other, &(its_start, its_length, its_first, its_count, its_cpus))| {
                    let meets = first < its_first + its_count && its_first < first + count;
                    other != own && meets && (cpus < its_cpus || start < its_start + its_length && its_start < start + length)
                });
                prop_assert_eq!(shared[own], expected, "{}", own);
            }
        }
    }
}
