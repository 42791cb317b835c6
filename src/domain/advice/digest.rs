//! One history, boiled down to what a prediction needs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fair_share::{keep_a_fair_share_a_user, keep_one_task_an_array};
use super::noise::Noise;
use super::place::{Overkill, Place, overshoots};
use super::stats::{RECENT, compact};
use super::study::Study;
use super::{Failures, Run};
use crate::domain::metric::{Reference, Size};

/// Only an app's newest runs on a partition are learned from.
pub const MAX_RUNS: usize = 1024;

/// All that is known of one history.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub reference: Option<Reference>,
    pub partitions: BTreeMap<String, Runs>,
    /// Rises with each new run, so that the unit of work in use can be told from an abandoned one.
    pub latest: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Runs {
    /// The first good run on the partition.
    pub first: Option<Reference>,
    pub oldest_first: Vec<Run>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub(super) latest: i64,
    pub(super) reference: Option<Pace>,
    /// The site chose the reference.
    pub(super) is_named: bool,
    /// Within a partition, the one used last comes first.
    pub(super) places: Vec<Place>,
    /// Only in a user's own history in the default unit, since a job that fails seldom gets to report its work.
    pub(crate) failures: Option<Box<Failures>>,
    /// Only for the partitions where the site lists settings.
    pub studies: Vec<Study>,
}

/// The part of a [`Reference`] that a predicted `a` needs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub throughput: f32,
    pub latency_seconds: Option<f32>,
    pub size: Size,
}

impl From<&Reference> for Pace {
    fn from(run: &Reference) -> Self {
        let latency_seconds = run.latency_seconds.map(compact);
        Self { throughput: compact(run.throughput()), latency_seconds, size: run.size }
    }
}

impl Digest {
    pub fn of(evidence: &Evidence) -> Self {
        let mut places: Vec<Place> = Vec::new();
        let mut spans = Vec::new();
        for (partition, runs) in &evidence.partitions {
            let first = runs.first.as_ref().map(Pace::from);
            for runs in runs.comparable() {
                let ends = runs.iter().filter_map(|run| run.end);
                spans.push(ends.clone().min().zip(ends.max()));
                places.push(Place::fit(partition, &runs, first));
            }
        }
        for (place, span) in places.iter_mut().zip(&spans) {
            let Some((first, last)) = *span else { continue };
            let count = |others: usize| u8::try_from(others).unwrap_or(u8::MAX);
            place.earlier = count(spans.iter().flatten().filter(|other| other.0 < first).count());
            place.later = count(spans.iter().flatten().filter(|other| other.1 > last).count());
        }
        Noise::pool(places.iter_mut().map(|place| &mut place.energy.noise));
        Noise::pool(places.iter_mut().map(|place| &mut place.time.noise));
        let lenders = places.iter().filter(|place| place.is_enough() && place.shows_cost_of_accuracy());
        if let Some(lender) = lenders.max_by_key(|place| place.runs).cloned() {
            places.iter_mut().for_each(|place| place.borrow_curves(&lender));
        }
        let reference = evidence.reference.as_ref();
        let is_named = reference.is_some_and(|reference| reference.named);
        Self { latest: evidence.latest, reference: reference.map(Pace::from), is_named, places, ..Self::default() }
    }

    /// What `run` spent on accuracy beyond its RA, by the curve of its own partition or else of the best known one.
    pub fn overkill(&self, partition: &str, run: &Run) -> Option<Overkill> {
        let known = self.places.iter().filter(|place| place.is_enough() && place.accuracy.is_some());
        let place = known.max_by_key(|place| (place.partition == partition, place.runs))?;
        place.overkill(run.ra?, run.accuracy?)
    }
}

impl Run {
    pub fn overshot(&self) -> bool {
        self.ra.zip(self.accuracy).is_some_and(|(required, reached)| overshoots(required, reached))
    }
}

impl Runs {
    /// The pieces of evidence, newest first, in sets of one boundary that all used GPUs or all did not.
    pub(super) fn comparable(&self) -> Vec<Vec<&Run>> {
        let mut sets: Vec<Vec<&Run>> = Vec::new();
        for run in self.oldest_first.iter().rev().take(MAX_RUNS) {
            let alike = |other: &Run| other.boundary == run.boundary && (other.size.gpus > 0) == (run.size.gpus > 0);
            match sets.iter_mut().find(|set| alike(set[0])) {
                Some(set) => set.push(run),
                None => sets.push(vec![run]),
            }
        }
        for set in &mut sets {
            keep_one_task_an_array(set);
            keep_a_fair_share_a_user(set);
            lead_with_several_users(set);
        }
        sets
    }
}

/// Drift follows most of the leading runs, so other users' runs move up until no one user has most of them.
fn lead_with_several_users(runs: &mut [&Run]) {
    let mut leading = 0;
    for index in 0..runs.len() {
        if leading < RECENT && runs[..leading].iter().filter(|run| run.user == runs[index].user).count() < RECENT / 2 {
            runs[leading..=index].rotate_right(1);
            leading += 1;
        }
    }
}
