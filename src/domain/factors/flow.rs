//! The factors that go by time and not by energy: embodied carbon, and the facility's meter.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::timeline::Timeline;
use super::{Factor, Kind, Span};
use crate::domain::time::Interval;

#[derive(Debug)]
pub struct Flow {
    site: Timeline,
    partitions: BTreeMap<String, Timeline>,
    /// Of all its values together. None where it has none.
    extent: Option<Interval>,
    /// Places in the list that it was made from.
    used: RefCell<BTreeSet<usize>>,
}

impl Flow {
    pub(super) fn of(factors: &[(Factor, Vec<Span>)], kind: Kind) -> Self {
        let own = factors.iter().filter(|(factor, spans)| factor.kind == kind && !spans.is_empty());
        let named = own.clone().filter_map(|(factor, _)| factor.partition.as_deref());
        Self {
            site: Timeline::of(factors, kind, None),
            partitions: named.map(|name| (name.into(), Timeline::of(factors, kind, Some(name)))).collect(),
            extent: own.flat_map(|(_, spans)| spans).map(|span| span.during).reduce(Interval::with),
            used: RefCell::default(),
        }
    }

    pub fn extent(&self) -> Option<Interval> {
        self.extent
    }

    pub fn has_own(&self, partition: &str) -> bool {
        self.partitions.contains_key(partition)
    }

    /// The mean amount a second. None unless a value holds all the time.
    pub fn mean(&self, partition: &str, during: Interval) -> Option<f64> {
        self.extent?;
        self.parts(partition, during).sum()
    }

    /// The same, where time without a value counts nothing. None if that is all the time.
    pub fn known_mean(&self, partition: &str, during: Interval) -> Option<f64> {
        self.parts(partition, during).flatten().reduce(|sum, part| sum + part)
    }

    fn parts(&self, partition: &str, during: Interval) -> impl Iterator<Item = Option<f64>> {
        let pieces = self.partitions.get(partition).unwrap_or(&self.site).pieces(during);
        pieces.map(move |(piece, holds)| {
            let (index, value) = holds?;
            self.used.borrow_mut().insert(index);
            Some(value * during.part_within(piece))
        })
    }

    /// The parts of that time in which the site has no value.
    pub fn gaps(&self, during: Interval) -> Vec<Interval> {
        self.site.pieces(during).filter(|(_, holds)| holds.is_none()).map(|(gap, _)| gap).collect()
    }

    pub(super) fn used(&self) -> BTreeSet<usize> {
        self.used.borrow().clone()
    }
}
