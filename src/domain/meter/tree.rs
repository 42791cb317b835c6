//! Chooses, among nested and rival sensors, a set in which no joule is seen twice.

use serde::{Deserialize, Serialize};

use super::sensor::{Rank, Zone};
use super::track::Track;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    /// A term of the node's figure.
    Counted,
    /// Inside what is counted, and reported as its breakdown.
    Part,
    Spare,
}

/// A view of the tracks through a filter. Results are indices into `tracks`.
pub(super) struct Tree<'a, F> {
    pub tracks: &'a [Track],
    pub admits: F,
}

impl<F: Fn(&Track) -> bool> Tree<'_, F> {
    /// The widest meter no wider than `widest`, else the disjoint parts.
    pub fn cover(&self, widest: Zone) -> Vec<usize> {
        let mut wholes = Zone::WHOLES.into_iter().filter(|&zone| zone >= widest).map(|zone| self.best(zone));
        wholes.find(|meter| !meter.is_empty()).unwrap_or_else(|| self.parts())
    }

    /// The best sensors for the processors, the memory and each GPU.
    pub fn parts(&self) -> Vec<usize> {
        let is_gpu = |track: &Track| matches!(track.sensor.zone, Zone::Gpu(_));
        let driver_knows_gpus =
            self.tracks.iter().any(|track| is_gpu(track) && track.sensor.rank < Rank::Last && (self.admits)(track));
        let mut zones: Vec<_> = self.tracks.iter().map(|track| track.sensor.zone).filter(|z| z.is_part()).collect();
        zones.sort_unstable();
        zones.dedup();
        let mut parts: Vec<_> = zones.into_iter().flat_map(|zone| self.best(zone)).collect();
        // Under another numbering, the same card would be added twice.
        parts.retain(|&index| {
            let track = &self.tracks[index];
            !(driver_knows_gpus && is_gpu(track) && track.sensor.rank == Rank::Last)
        });
        parts
    }

    /// The best family that covers `zone` whole: one socket of two is not the processors.
    pub fn best(&self, zone: Zone) -> Vec<usize> {
        let here = || self.tracks.iter().enumerate().filter(|(_, t)| t.sensor.zone == zone && !t.is_mirror());
        let siblings = |of: usize| here().filter(move |(_, other)| other.sensor.is_sibling(&self.tracks[of].sensor));
        let complete = here().filter(|&(index, _)| siblings(index).all(|(_, sibling)| (self.admits)(sibling)));
        let leader = complete.min_by_key(|(_, track)| track.sensor.rank);
        leader.map(|(leader, _)| siblings(leader).map(|(index, _)| index).collect()).unwrap_or_default()
    }
}

/// The sensors from which a gap in `track` is best filled.
pub(super) fn witnesses(tracks: &[Track], track: &Track) -> Vec<usize> {
    let admits =
        |other: &Track| other.is_healthy() && !other.comparison.too_small && !other.sensor.is_sibling(&track.sensor);
    let tree = Tree { tracks, admits };
    let zone = track.sensor.zone;
    if zone.is_whole() { tree.cover(zone) } else { tree.best(zone) }
}

pub(super) fn sum_watts<'a>(tracks: impl IntoIterator<Item = &'a Track>) -> Option<f64> {
    tracks.into_iter().map(Track::watts).sum()
}
