//! Thins runs out, so that no array and no user outvotes the rest.

use std::collections::{BTreeMap, BTreeSet};

use super::{ENOUGH, Run};
use crate::domain::median::middles;

pub fn keep_one_task_an_array(runs: &mut Vec<&Run>) {
    let mut arrays: BTreeMap<u32, Vec<(f64, usize)>> = BTreeMap::new();
    for (index, run) in runs.iter().enumerate() {
        if let Some(array) = run.array {
            arrays.entry(array).or_default().push((run.joules, index));
        }
    }
    let by_joules = |left: &(f64, usize), right: &(f64, usize)| left.0.total_cmp(&right.0).then(left.1.cmp(&right.1));
    let kept: BTreeSet<usize> =
        arrays.into_values().filter_map(|tasks| middles(tasks, by_joules)).map(|[_, (_, upper)]| upper).collect();
    let mut indices = 0..;
    runs.retain(|run| indices.next().is_some_and(|index| run.array.is_none() || kept.contains(&index)));
}

/// In a shared history no user has more runs than the median user, so that nobody outvotes the rest by volume.
pub fn keep_a_fair_share_a_user(runs: &mut Vec<&Run>) {
    let mut counts: BTreeMap<&str, u32> = BTreeMap::new();
    for &run in runs.iter() {
        *counts.entry(&run.user).or_default() += 1;
    }
    let share = middles(counts.values().copied(), u32::cmp).map_or(0, |[lower, _]| lower).max(ENOUGH);
    counts.clear();
    runs.retain(|&run| {
        let count = counts.entry(&run.user).or_default();
        *count += 1;
        *count <= share
    });
}
