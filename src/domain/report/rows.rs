//! A report's rows in order. Each is made only when it is asked for, since a [`Row`] is several times its sums.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use super::names::{Name, Names};
use super::ratios::SortedRatios;
use super::sums::JobSums;
use super::{Calendar, Row};
use crate::domain::time::Timestamp;

/// The sums of each key in each period. A cell is known by its index.
pub(super) type Cells = IndexMap<(Name, Timestamp), JobSums, RandomState>;

/// Where a cell stands: by period, and then by its key's energy over all periods, largest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub period: Timestamp,
    rank: u32,
    pub cell: usize,
}

pub(super) fn order(cells: &Cells, keys: &Names) -> Vec<Position> {
    let position = |(cell, &(_, period))| Position { period, rank: 0, cell };
    let mut order: Vec<_> = cells.keys().enumerate().map(position).collect();
    let key = |position: &Position| cells.keys()[position.cell].0.index();
    // Oldest first, so that two keys with equal periods get equal sums.
    order.sort_unstable();
    let mut joules = vec![0.0; keys.all().len()];
    order.iter().for_each(|position| joules[key(position)] += cells[position.cell].footprint.joules);

    let mut ranked: Vec<_> = keys.all().collect();
    ranked.sort_unstable_by(|&one, &other| {
        joules[other.index()].total_cmp(&joules[one.index()]).then_with(|| keys.text(one).cmp(keys.text(other)))
    });
    let mut ranks = vec![0; ranked.len()];
    ranked.iter().zip(0..).for_each(|(name, rank)| ranks[name.index()] = rank);
    order.iter_mut().for_each(|position| position.rank = ranks[key(position)]);
    order.sort_unstable();
    order
}

pub(crate) struct Rows {
    pub(super) cells: Cells,
    pub(super) order: Vec<Position>,
    pub(super) keys: Names,
    pub(super) boundaries: Names,
    pub(super) ratios: SortedRatios,
    pub(super) calendar: Calendar,
    /// The keys past so many are summed as one.
    pub(super) top: usize,
    /// A row's key is then its period.
    pub has_only_periods: bool,
}

impl Rows {
    pub fn iter(&self) -> impl Iterator<Item = Row> {
        self.order.chunk_by(|one, other| one.period == other.period).flat_map(move |positions| {
            let period = self.calendar.name(positions[0].period);
            let (listed, rest) = positions.split_at(positions.partition_point(|at| (at.rank as usize) < self.top));
            let mut others: Option<JobSums> = None;
            rest.iter().for_each(|position| others.get_or_insert_default().merge(&self.cells[position.cell]));
            let others = others.map(|sums| sums.row("(others)", period.clone(), &self.boundaries));
            listed.iter().map(move |position| self.row(position.cell, period.as_deref())).chain(others)
        })
    }

    fn row(&self, cell: usize, period: Option<&str>) -> Row {
        let key =
            if self.has_only_periods { period.unwrap_or_default() } else { self.keys.text(self.cells.keys()[cell].0) };
        Row { cr: self.ratios.of(cell), ..self.cells[cell].row(key, period.map(String::from), &self.boundaries) }
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter())
    }
}

impl From<Rows> for Vec<Row> {
    fn from(rows: Rows) -> Self {
        rows.iter().collect()
    }
}
