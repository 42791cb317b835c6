//! How long each value of a series holds, where a file gives only when it begins.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::tz::TimeZone;

use super::Span;
use crate::domain::time::{Interval, Timestamp};

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
/// So many longer steps in a row are no chance.
const LASTING: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub from: Timestamp,
    pub until: Option<Timestamp>,
    /// None marks a gap.
    pub value: Option<f64>,
}

/// `samples` are in order, each at its own time. A value holds until the next one, and the last as long as the
/// one before it. But in readings that come hourly or faster, or daily, a missing row is a gap. Their step may
/// change: two equal ones in a row show a shorter one. A longer one must last, since missing rows look the same.
pub fn spans_of(samples: &[Sample], zone: &TimeZone) -> Vec<Span> {
    let gaps: Vec<_> = samples.windows(2).map(|pair| pair[1].from.seconds_since(pair[0].from)).collect();
    let mut counts = BTreeMap::<i64, usize>::new();
    gaps.iter().for_each(|&seconds| *counts.entry(seconds as i64).or_default() += 1);
    let is_step = |seconds: &f64| *seconds <= HOUR || *seconds == DAY;
    let commonest = counts.iter().rev().max_by_key(|(_, count)| **count).map(|(&seconds, _)| seconds as f64);
    let repeated =
        |index: usize| gaps.get(index).copied().filter(|gap| is_step(gap) && gaps.get(index + 1) == Some(gap));
    let mut step = commonest.filter(is_step).map(|commonest| (0..gaps.len()).find_map(repeated).unwrap_or(commonest));
    let span = |(index, sample): (usize, &Sample)| {
        let lasts = |new: f64| gaps[index..].iter().take(LASTING).all(|&gap| gap == new);
        step = step.map(|step| repeated(index).filter(|&new| new <= step || lasts(new)).unwrap_or(step));
        let next = samples.get(index + 1).map(|next| next.from);
        let implied = match (step, next) {
            // Half a step of slack allows for a late reading, and for the day on which clocks change.
            (Some(step), Some(next)) if next.seconds_since(sample.from) <= 1.5 * step => next,
            (Some(step), _) => sample.from.plus_seconds(step),
            (None, Some(next)) => next,
            (None, None) => index
                .checked_sub(1)
                .and_then(|before| one_more(samples[before].from, sample.from, zone))
                .unwrap_or(Interval::ALWAYS.end),
        };
        Some(Span { during: Interval::new(sample.from, sample.until.unwrap_or(implied)), value: sample.value? })
    };
    samples.iter().enumerate().filter_map(span).collect()
}

/// As far past `last` as that is past `before`, by the calendar.
fn one_more(before: Timestamp, last: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let (before, last) = (before.in_zone(zone), last.in_zone(zone));
    let length = before.until((jiff::Unit::Month, &last)).unwrap_or(0.days());
    last.checked_add(length).ok().map(Timestamp::from)
}
