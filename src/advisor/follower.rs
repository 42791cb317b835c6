//! Builds the submit hook's copy of the snapshot from its pieces.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::feed::{Piece, Progress};
use super::snapshot::{self, MAX_CLUSTER_AGE};
use crate::domain::advice::{Catalogue, Cluster};

/// Gives the encoded piece that follows. `NotConnected` stands for a source that may just be restarting.
pub(super) type Source<'a> = &'a mut dyn FnMut(Progress) -> io::Result<Vec<u8>>;

#[derive(Clone, Debug, Default)]
pub(super) struct Known {
    pub catalogue: Arc<Catalogue>,
    /// None while the partitions are not known, and then there is no advice.
    pub cluster: Option<Arc<Cluster>>,
}

#[derive(Debug, Default)]
pub(super) struct Follower {
    known: Known,
    progress: Progress,
    trusted_until: Option<Instant>,
    /// When advice last came, or else was first asked for.
    served: Option<Instant>,
    has_complained: bool,
}

impl Follower {
    /// Gives what can be gone by now. A fault is logged once, until advice comes again.
    pub fn follow(&mut self, source: Source<'_>, now: Instant) -> Known {
        let outcome = self.catch_up(source, now);
        let is_trusted = self.trusted_until.is_some_and(|until| now < until);
        let is_overdue = now - *self.served.get_or_insert(now) >= MAX_CLUSTER_AGE;
        let complaint = match outcome {
            Ok(()) if is_trusted => {
                (self.served, self.has_complained) = (Some(now), false);
                None
            }
            Ok(()) => is_overdue.then(snapshot::stale),
            Err(cause) => (is_overdue || cause.kind() != io::ErrorKind::NotConnected).then_some(cause),
        };
        if let Some(cause) = complaint.filter(|_| !self.has_complained) {
            log::warn!("cannot get advice from the service: {cause}");
            self.has_complained = true;
        }
        Known { catalogue: self.known.catalogue.clone(), cluster: self.known.cluster.clone().filter(|_| is_trusted) }
    }

    /// Takes in all that is new, or after a failure none of it.
    fn catch_up(&mut self, source: Source<'_>, now: Instant) -> io::Result<()> {
        let mut piece = Piece::decode(&source(self.progress)?)?;
        let journal = piece.reached.journal;
        let is_new = journal != self.progress.journal;
        let mut update =
            (is_new || !piece.entries.is_empty()).then(|| Catalogue::clone(&self.known.catalogue).update());
        let mut cluster = self.known.cluster.clone();
        loop {
            if let Some(bytes) = &piece.cluster {
                cluster = Some(Arc::new(snapshot::decode(bytes)?));
            }
            if let Some(update) = &mut update {
                piece.entries.iter().try_for_each(|entry| update.put(entry)).map_err(|_| snapshot::damaged())?;
            }
            if !piece.has_more {
                break;
            }
            piece = Piece::decode(&source(piece.reached)?)?;
            // It was compacted meanwhile. The next turn begins with the new one.
            if piece.reached.journal != journal {
                return Ok(());
            }
        }
        if let Some(mut update) = update {
            if is_new {
                update.drop_the_rest();
            }
            self.known.catalogue = Arc::new(update.finish());
        }
        (self.known.cluster, self.progress) = (cluster, piece.reached);
        self.trusted_until = Some(now + piece.cluster_life.min(MAX_CLUSTER_AGE));
        Ok(())
    }
}
