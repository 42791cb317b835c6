//! Every job's CR, kept in one list until each row's median can be found.

use super::names::{Name, Names};
use super::{CrSummary, tidy};
use crate::domain::median::median;

/// The number of a row's sums, the set of runs that compare with each other, and one run's CR.
type Ratio = (u32, Name, f64);

#[derive(Default)]
pub struct Ratios {
    all: Vec<Ratio>,
    /// Owner, unit and boundary, joined by NUL.
    sets: Names,
    /// Kept between jobs to spare allocations.
    joined: String,
}

impl Ratios {
    pub fn add(&mut self, cell: usize, [owner, unit, boundary]: [&str; 3], cr: f64) {
        self.joined.clear();
        self.joined.extend([owner, "\0", unit, "\0", boundary]);
        self.all.push((cell as u32, self.sets.of(&self.joined), cr));
    }

    pub fn sorted(mut self) -> SortedRatios {
        self.all.sort_unstable_by_key(|&(cell, set, _)| u64::from(cell) << 32 | set.index() as u64);
        SortedRatios(self)
    }
}

pub struct SortedRatios(Ratios);

impl SortedRatios {
    /// By owner, unit and boundary.
    pub fn of(&self, cell: usize) -> Vec<CrSummary> {
        let Ratios { all, sets, .. } = &self.0;
        let [start, end] = [cell, cell + 1].map(|cell| all.partition_point(|ratio| (ratio.0 as usize) < cell));
        let mut by_set: Vec<_> = all[start..end].chunk_by(|one, other| one.1 == other.1).collect();
        by_set.sort_by_key(|runs| sets.text(runs[0].1));
        by_set.iter().map(|runs| summarise(sets.text(runs[0].1), runs)).collect()
    }
}

fn summarise(set: &str, runs: &[Ratio]) -> CrSummary {
    let mut names = set.rsplitn(3, '\0').map(String::from);
    let [boundary, unit, owner] = [(); 3].map(|()| names.next().unwrap_or_default());
    let each = || runs.iter().map(|&(.., cr)| cr);
    let [lowest, median, highest] =
        [each().reduce(f64::min), median(each()), each().reduce(f64::max)].map(|ratio| tidy(ratio.unwrap_or(0.0)));
    CrSummary { owner, unit, boundary, runs: runs.len() as u64, lowest, median, highest }
}
