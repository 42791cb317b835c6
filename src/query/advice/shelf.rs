//! The histories that some users' questions need, each read from the database once.

use std::collections::{HashMap, HashSet};
use std::mem;

use crate::domain::advice::{Catalogue, Owner};
use crate::query::Context;

pub struct Shelf {
    /// Away from a cluster, any numbers that tell the users apart will do.
    uids: HashMap<String, u32>,
    catalogue: Catalogue,
    histories: HashSet<u32>,
    /// Those whose similar apps have been read.
    partitions: HashSet<String>,
    has_venues: bool,
}

impl Shelf {
    pub fn for_users(uids: impl IntoIterator<Item = (String, u32)>) -> Self {
        let (catalogue, histories, partitions) = Default::default();
        Self { uids: uids.into_iter().collect(), catalogue, histories, partitions, has_venues: false }
    }

    pub(super) fn uid(&self, user: &str) -> Option<u32> {
        self.uids.get(user).copied()
    }

    /// With the app's own histories, and every other that could be similar to them on `current`, or on any partition.
    pub(super) fn catalogue_for(
        &mut self,
        app: &str,
        user: &str,
        current: Option<&str>,
        Context { store, config, .. }: &Context<'_>,
    ) -> anyhow::Result<&Catalogue> {
        let owner = |name: &str| match name {
            "" => Some(Owner::Site),
            _ => self.uids.get(name).copied().map(Owner::User),
        };
        let mut wanted = store.histories_of(app, user)?;
        let partitions: Vec<_> = wanted.iter().map(|own| store.partitions_of(own.id)).collect::<Result<_, _>>()?;
        for partition in partitions.into_iter().flatten() {
            if current.is_none_or(|current| current == partition) && self.partitions.insert(partition.clone()) {
                wanted.extend(store.histories_beyond(&partition, |name| owner(name).is_some())?);
            }
        }
        wanted.retain(|stored| self.histories.insert(stored.id));
        let mut update = mem::take(&mut self.catalogue).update();
        if !mem::replace(&mut self.has_venues, true) {
            store.venues()?.into_iter().for_each(|venue| update.put_venue(venue));
        }
        for stored in &wanted {
            if let Some(owner) = owner(&stored.history.owner) {
                update.put_entry(&store.catalogue_entry(stored, owner, config)?);
            }
        }
        self.catalogue = update.finish();
        Ok(&self.catalogue)
    }
}
