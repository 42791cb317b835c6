//! One kind of factor over time, with later factors laid over earlier ones.

use std::collections::BTreeMap;
use std::ops::Bound::Excluded;

use super::{Factor, Kind, Span};
use crate::domain::time::{Interval, Timestamp};

/// From each instant until the next: the place of the factor that holds, and its value.
#[derive(Debug)]
pub struct Timeline(BTreeMap<Timestamp, Option<(usize, f64)>>);

impl Timeline {
    pub fn of(factors: &[(Factor, Vec<Span>)], kind: Kind, partition: Option<&str>) -> Self {
        let applies = |factor: &Factor| {
            factor.kind == kind && factor.partition.as_deref().is_none_or(|own| Some(own) == partition)
        };
        let mut layers: Vec<_> = factors.iter().enumerate().filter(|(_, (factor, _))| applies(factor)).collect();
        layers.sort_by_key(|(_, (factor, _))| (factor.number.is_none(), factor.partition.is_some()));
        let mut timeline = Self([(Interval::ALWAYS.start, None)].into());
        for (index, (_, spans)) in layers {
            spans.iter().for_each(|span| timeline.lay(span.during, (index, span.value)));
        }
        timeline
    }

    pub fn changes(&self) -> impl Iterator<Item = Timestamp> {
        self.0.keys().copied()
    }

    pub fn at(&self, at: Timestamp) -> Option<(usize, f64)> {
        self.0.range(..=at).next_back().and_then(|(_, holds)| *holds)
    }

    /// `during`, cut wherever the factor changes.
    pub fn pieces(&self, during: Interval) -> impl Iterator<Item = (Interval, Option<(usize, f64)>)> {
        let changes = self.0.range((Excluded(during.start), Excluded(during.end))).map(|(&at, &holds)| (at, holds));
        let mut starts = [(during.start, self.at(during.start))].into_iter().chain(changes).peekable();
        std::iter::from_fn(move || {
            let (start, holds) = starts.next()?;
            Some((Interval { start, end: starts.peek().map_or(during.end, |next| next.0) }, holds))
        })
    }

    fn lay(&mut self, during: Interval, holds: (usize, f64)) {
        if during.end < Interval::ALWAYS.end {
            self.0.insert(during.end, self.at(during.end));
        }
        while let Some((&covered, _)) = self.0.range(during.start..during.end).next() {
            self.0.remove(&covered);
        }
        self.0.insert(during.start, Some(holds));
    }
}
