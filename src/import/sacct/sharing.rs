//! Finds the jobs that may not have had their nodes to themselves. Slurm bills each of those the whole node.

use std::collections::HashMap;

use crate::domain::accounting::Attempt;
use crate::domain::hostlist;
use crate::domain::time::Timestamp;

#[derive(Default)]
pub struct Nodes(HashMap<String, Node>);

#[derive(Default)]
struct Node {
    /// The most CPUs that any job held on each of its nodes.
    most_cpus: u32,
    /// The attempt that stays longest, of those that have started.
    holder: Option<(u32, Timestamp)>,
}

impl Nodes {
    pub fn learn_sizes(&mut self, attempt: &Attempt) {
        self.visit(attempt, |node, cpus| node.most_cpus = node.most_cpus.max(cpus));
    }

    /// Called in the order of starts. Sets `shared` for this attempt, and for those that it meets.
    pub fn occupy(&mut self, number: u32, attempt: &Attempt, shared: &mut [bool]) {
        let is_placed = self.visit(attempt, |node, cpus| {
            // What it left free may have gone to jobs that the dump does not show.
            shared[number as usize] |= cpus < node.most_cpus;
            if let Some((holder, _)) = node.holder.filter(|&(_, until)| until > attempt.start) {
                shared[holder as usize] = true;
                shared[number as usize] = true;
            }
            if node.holder.is_none_or(|(_, until)| until < attempt.end) {
                node.holder = Some((number, attempt.end));
            }
        });
        shared[number as usize] |= !is_placed;
    }

    /// False where the attempt's nodes are not known.
    fn visit(&mut self, attempt: &Attempt, mut visit: impl FnMut(&mut Node, u32)) -> bool {
        if let Some(only) = self.0.get_mut(&attempt.node_list) {
            visit(only, attempt.cores);
            return true;
        }
        let names = hostlist::expand(&attempt.node_list).unwrap_or_default();
        let Some(cpus) = attempt.cores.checked_div(names.len() as u32).filter(|_| self.0.len() < hostlist::MAX_HOSTS)
        else {
            return false;
        };
        names.into_iter().for_each(|name| visit(self.0.entry(name).or_default(), cpus));
        true
    }
}
