//! What a new factor does to those that are stored.

use std::collections::BTreeSet;

use serde::Serialize;

use super::timeline::Timeline;
use super::{Factor, Span};
use crate::domain::time::{Interval, Timestamp};

/// What adding the last of `factors` does to those before it.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Nothing,
    /// It only fills gaps, or changes the future.
    Extends,
    /// From this instant on, it changes a value that reports may already have used.
    Restates(Timestamp),
}

impl Effect {
    pub fn of_last(factors: &[(Factor, Vec<Span>)], now: Timestamp) -> Self {
        let Some(((new, _), earlier)) = factors.split_last() else { return Self::Nothing };
        let [before, after] =
            [earlier, factors].map(|factors| Timeline::of(factors, new.kind, new.partition.as_deref()));
        let value = |timeline: &Timeline, at| timeline.at(at).map(|(index, value)| (value, &factors[index].0.currency));
        let changes: BTreeSet<_> = before.changes().chain(after.changes()).collect();
        let mut changed = changes.into_iter().filter(|&at| value(&before, at) != value(&after, at)).peekable();
        if changed.peek().is_none() {
            return Self::Nothing;
        }
        changed.find(|&at| at < now && before.at(at).is_some()).map_or(Self::Extends, Self::Restates)
    }
}

/// A series, set against the stored factors.
pub struct News {
    /// The parts for which no value is stored, and those that change the future.
    pub spans: Vec<Span>,
    /// How many of its values are of the past and differ from the stored ones.
    pub revised: usize,
    /// All of those were stored from an earlier download of the same source.
    pub revises_only_itself: bool,
}

impl News {
    pub fn of(new: &Factor, spans: &[Span], stored: &[(Factor, Vec<Span>)], now: Timestamp) -> Self {
        let timeline = Timeline::of(stored, new.kind, new.partition.as_deref());
        let mut news = Self { spans: Vec::new(), revised: 0, revises_only_itself: true };
        for span in spans {
            let mut is_revised = false;
            for (during, holds) in timeline.pieces(span.during) {
                let Some((index, value)) = holds else {
                    news.spans.push(Span { during, ..*span });
                    continue;
                };
                let old = &stored[index].0;
                if value == span.value && (old.currency == new.currency || old.currency.is_none()) {
                    continue;
                }
                if during.start < now {
                    is_revised = true;
                    news.revises_only_itself &= old.partition == new.partition && old.origin() == new.origin();
                } else {
                    news.spans.push(Span { during, ..*span });
                }
            }
            news.revised += usize::from(is_revised);
        }
        news
    }
}

/// A series in a few figures.
#[derive(Debug, Serialize)]
pub struct Outline {
    pub values: usize,
    pub from: String,
    pub until: String,
    /// Over the time that has a value.
    pub mean: f64,
    pub gaps: usize,
    pub gap_seconds: f64,
    pub first_gap: Option<String>,
}

impl Outline {
    /// `spans` are in order. None for none.
    pub fn of(spans: &[Span]) -> Option<Self> {
        let seconds = |during: Interval| during.end.seconds_since(during.start);
        let between = spans.windows(2).map(|pair| Interval { start: pair[0].during.end, end: pair[1].during.start });
        let gaps: Vec<_> = between.filter(|gap| gap.start < gap.end).collect();
        let covered: f64 = spans.iter().map(|span| seconds(span.during)).sum();
        Some(Self {
            values: spans.len(),
            from: spans.first()?.during.start.utc(),
            until: spans.last()?.during.end.utc(),
            mean: spans.iter().map(|span| span.value * seconds(span.during) / covered).sum(),
            gaps: gaps.len(),
            gap_seconds: gaps.iter().fold(0.0, |sum, &gap| sum + seconds(gap)),
            first_gap: gaps.first().map(|gap| gap.start.utc()),
        })
    }
}
