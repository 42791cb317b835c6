//! Numbers for the texts that a report meets again and again.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

/// Joins two keys into one. No name from Slurm or a table holds it.
pub(crate) const BETWEEN_KEYS: char = '\0';

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(u32);

impl Name {
    /// From 0, in the order in which they were met.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
pub struct Names(IndexSet<Box<str>, RandomState>);

impl Names {
    pub fn of(&mut self, text: &str) -> Name {
        Name(self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0) as u32)
    }

    pub fn text(&self, name: Name) -> &str {
        &self.0[name.index()]
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = Name> + use<> {
        (0..self.0.len() as u32).map(Name)
    }
}
