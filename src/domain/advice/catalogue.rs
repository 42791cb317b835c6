//! Every history's digest, packed for the submit hook's memory.
//!
//! A clone shares all its parts with the original, and an update copies only those that it changes.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Digest;
use super::place::Place;
use super::similar::{self, Link, Pool, Route, Venue};
use crate::domain::energy::Boundary;

const SHARDS: usize = 8192;
/// More than one, so that a stray run that reported no work does not hide the app's history.
const MAX_UNITS: usize = 2;
/// Links grow with the square of an app's places, so only its best-known ones get any.
const MAX_LINKED_PLACES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Owner {
    /// Shared apps, and runs imported without a user.
    Site,
    User(u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The history's number.
    pub id: u32,
    pub owner: Owner,
    pub app: String,
    pub unit: String,
    pub digest: Digest,
}

impl Entry {
    pub fn encode(&self) -> Vec<u8> {
        // Writing plain data into a vector cannot fail.
        postcard::to_stdvec(self).unwrap_or_default()
    }

    fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        postcard::from_bytes(bytes)
    }
}

/// The hash of owner and app, and the history's number.
type SlotKey = (u32, u32);
type Shard = Vec<(SlotKey, Arc<[u8]>)>;

#[derive(Clone, Debug)]
pub struct Catalogue {
    /// Encoded entries, sorted by key within each shard.
    shards: Vec<Arc<Shard>>,
    pools: HashMap<Owner, Arc<Pool>>,
    venues: Vec<(String, Boundary, bool)>,
}

impl Default for Catalogue {
    fn default() -> Self {
        Self { shards: vec![Arc::default(); SHARDS], pools: HashMap::new(), venues: Vec::new() }
    }
}

impl Catalogue {
    /// The history in `unit`; with None, those in the units that the app used last, the latest first. After them,
    /// one with no runs holds the owner's failures, if there are any.
    pub(super) fn find(&self, owner: Owner, app: &str, unit: Option<&str>) -> Vec<Entry> {
        let hash = hash(owner, app);
        // A shard is small and seldom in the cache, so reading through it is quicker than a binary search.
        let slots = self.shards[hash as usize % SHARDS].iter().filter(|(key, _)| key.0 == hash);
        let entries = slots.filter_map(|(_, bytes)| Entry::decode(bytes).ok());
        let mut found: Vec<Entry> = entries.filter(|entry| entry.owner == owner && entry.app == app).collect();
        let failed = found.iter_mut().find_map(|entry| {
            let digest = Digest { failures: Some(entry.digest.failures.take()?), ..Digest::default() };
            Some(Entry { digest, ..entry.clone() })
        });
        found.retain(|entry| !entry.digest.places.is_empty() && unit.is_none_or(|unit| unit == entry.unit));
        found.sort_by_key(|entry| std::cmp::Reverse(entry.digest.latest));
        found.truncate(MAX_UNITS);
        found.extend(failed);
        found
    }

    pub(super) fn pool(&self, owner: Owner) -> Option<&Pool> {
        self.pools.get(&owner).map(Arc::as_ref)
    }

    pub(super) fn venue(&self, place: &Place) -> Option<Venue> {
        let found = self.venues.iter().position(|(partition, boundary, gpus)| {
            *partition == place.partition && *boundary == place.boundary && *gpus == (place.size.gpus > 0)
        });
        found.and_then(|index| Venue::try_from(index).ok())
    }

    pub(super) fn partition(&self, venue: Venue) -> &str {
        &self.venues[usize::from(venue)].0
    }

    /// Each partition on which some app has run, with the boundary of those runs and whether they used GPUs.
    pub(super) fn venues(&self) -> &[(String, Boundary, bool)] {
        &self.venues
    }

    pub fn update(self) -> Update {
        Update { catalogue: self, changed: Vec::new(), offered: HashSet::new() }
    }

    fn link(&mut self, entry: &Entry, links: &mut Vec<(Route, Link)>) {
        let mut places: Vec<&Place> =
            entry.digest.places.iter().filter(|place| place.boundary != Boundary::MIXED).collect();
        places.sort_by_key(|place| std::cmp::Reverse(place.runs));
        let numbered: Vec<(Venue, &Place)> =
            places.into_iter().take(MAX_LINKED_PLACES).filter_map(|place| Some((self.number(place)?, place))).collect();
        let program = similar::program(&entry.app);
        for &(start, from) in &numbered {
            let alike = |to: &Place| to.boundary == from.boundary && (to.size.gpus > 0) == (from.size.gpus > 0);
            let ends = numbered.iter().filter(|&&(end, to)| end != start && alike(to));
            links.extend(
                ends.filter_map(|&(end, to)| Some(((start, end), Link::between(entry.id, program, from, to)?))),
            );
        }
    }

    fn number(&mut self, place: &Place) -> Option<Venue> {
        self.venue(place).or_else(|| {
            let next = Venue::try_from(self.venues.len()).ok()?;
            self.venues.push((place.partition.clone(), place.boundary.clone(), place.size.gpus > 0));
            Some(next)
        })
    }
}

type Change = ((Owner, u32), Option<Arc<[u8]>>);

/// A catalogue that is being changed.
#[derive(Debug)]
pub struct Update {
    catalogue: Catalogue,
    /// Oldest first, by owner and number. None for an entry that was removed.
    changed: Vec<Change>,
    offered: HashSet<SlotKey>,
}

impl Update {
    /// Adds an encoded [`Entry`], in place of an earlier one for its history.
    pub fn put(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.insert(&Entry::decode(bytes)?, bytes);
        Ok(())
    }

    pub fn put_entry(&mut self, entry: &Entry) {
        self.insert(entry, &entry.encode());
    }

    /// For a catalogue that is given only some of the histories: others have run there.
    pub(crate) fn put_venue(&mut self, venue: (String, Boundary, bool)) {
        let venues = &mut self.catalogue.venues;
        if venues.len() < Venue::MAX.into() && !venues.contains(&venue) {
            venues.push(venue);
        }
    }

    fn insert(&mut self, entry: &Entry, bytes: &[u8]) {
        let key = (hash(entry.owner, &entry.app), entry.id);
        self.offered.insert(key);
        let shard = &mut self.catalogue.shards[key.0 as usize % SHARDS];
        let found = shard.binary_search_by_key(&key, |slot| slot.0);
        if found.is_ok_and(|index| *shard[index].1 == *bytes) {
            return;
        }
        let (shard, bytes) = (Arc::make_mut(shard), Arc::<[u8]>::from(bytes));
        self.changed.push(((entry.owner, entry.id), Some(bytes.clone())));
        match found {
            Ok(index) => shard[index].1 = bytes,
            Err(index) => shard.insert(index, (key, bytes)),
        }
    }

    /// Removes every entry that was not put during this update.
    pub fn drop_the_rest(&mut self) {
        let is_stale = |slot: &(SlotKey, Arc<[u8]>)| !self.offered.contains(&slot.0);
        for shard in self.catalogue.shards.iter_mut().filter(|shard| shard.iter().any(is_stale)) {
            for (_, bytes) in Arc::make_mut(shard).extract_if(.., |slot| is_stale(slot)) {
                if let Ok(entry) = Entry::decode(&bytes) {
                    self.changed.push(((entry.owner, entry.id), None));
                }
            }
        }
    }

    pub fn finish(self) -> Catalogue {
        let Self { mut catalogue, mut changed, offered } = self;
        drop(offered);
        // The latest entry of each history counts, even if one of another app under its number was removed afterwards.
        changed.reverse();
        changed.sort_by_key(|(history, bytes)| (*history, bytes.is_none()));
        changed.dedup_by_key(|(history, _)| *history);
        let mut changed = changed.into_iter().peekable();
        while let Some(&((owner, _), _)) = changed.peek() {
            let (mut histories, mut links) = (Vec::new(), Vec::new());
            while let Some(((_, id), bytes)) = changed.next_if(|((next, _), _)| *next == owner) {
                histories.push(id);
                if let Some(entry) = bytes.and_then(|bytes| Entry::decode(&bytes).ok()) {
                    catalogue.link(&entry, &mut links);
                }
            }
            let pool = catalogue.pools.remove(&owner).unwrap_or_default().with(&histories, links);
            if !pool.is_empty() {
                catalogue.pools.insert(owner, Arc::new(pool));
            }
        }
        catalogue
    }
}

fn hash(owner: Owner, app: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    (owner, app).hash(&mut hasher);
    hasher.finish() as u32
}
