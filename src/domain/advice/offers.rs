//! The trials that submitters have lately been asked for, so that none is asked for or made over and over.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::{Assessment, Forecast};

/// A trial that brought no run comes up again when the app has this many times the runs, and only so often.
const PATIENCE: u32 = 4;
const MAX_TIMES: u8 = 3;
/// With more, all are forgotten.
const MAX_OFFERS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Manner {
    Suggested,
    Made,
}

#[derive(Debug)]
struct TrialOffer {
    partition: String,
    /// The app's tries on the partition, and its runs everywhere, at the time.
    tries: u32,
    runs: u32,
    /// How often a real submit has met it.
    times: u8,
    /// Only `--test-only` has met it since it came up.
    is_unspent: bool,
}

/// By uid and history.
#[derive(Debug, Default)]
pub(crate) struct Offers(Mutex<HashMap<(u32, u32, Manner), TrialOffer>>);

impl Offers {
    /// The trial that `find` gives, if one is due.
    pub(super) fn next<'a>(
        &self,
        assessment: &Assessment<'a>,
        manner: Manner,
        find: impl FnOnce() -> Option<Forecast<'a>>,
    ) -> Option<Forecast<'a>> {
        let request = assessment.question.request;
        let tries = |partition: &str| {
            let runs = assessment.forecast_for(partition).map_or(0, |there| there.runs);
            runs + u32::from(assessment.has_failed_on(partition))
        };
        let runs = assessment.entry.digest.places.iter().map(|place| place.runs).fold(0, u32::saturating_add);
        let key = (request.uid, assessment.entry.id, manner);
        // Held throughout, since submits come side by side and only one of them may be the trial.
        let mut offers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let unanswered = offers.get(&key).filter(|offer| offer.tries == tries(&offer.partition));
        let is_due = |offer: &TrialOffer| {
            offer.is_unspent && (manner == Manner::Made || offer.runs == runs)
                || offer.times < MAX_TIMES && runs >= offer.runs.saturating_mul(PATIENCE)
        };
        let trial = unanswered.is_none_or(is_due).then(find)??;
        let times = unanswered.map_or(0, |offer| offer.times) + u8::from(!request.is_test);
        if offers.len() >= MAX_OFFERS {
            offers.clear();
        }
        let (partition, tries) = (trial.partition.into(), tries(trial.partition));
        offers.insert(key, TrialOffer { partition, tries, runs, times, is_unspent: request.is_test });
        Some(trial)
    }
}
