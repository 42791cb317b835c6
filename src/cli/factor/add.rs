//! `sratio factor add`: stores what is new, and says what that was.

use std::fmt::Write;

use anyhow::{bail, ensure};
use jiff::tz::TimeZone;
use serde::Serialize;

use super::options::Add;
use super::values::Values;
use crate::cli::Global;
use crate::clock;
use crate::domain::factors::{Effect, Factor, Kind, News, Outline, Span};
use crate::domain::text::{figure, printable, significant};
use crate::domain::time::{Interval, Timestamp};
use crate::store::Store;

const MAX_SOURCE_BYTES: usize = 500;

#[derive(Default, Serialize)]
pub struct Added {
    /// None when the same values held already.
    added: Option<Factor>,
    /// Carbon or cost that reports may have given before is now another.
    changes_reports: bool,
    /// What was stored of a series, in `unit`.
    series: Option<Outline>,
    unit: String,
    /// Values of the past that the source has changed since they were stored. The stored ones stay.
    revised: usize,
    /// How the input was understood.
    notes: Vec<String>,
}

impl Add {
    pub fn run(self, global: &Global) -> anyhow::Result<Added> {
        let Values { mut factor, spans, is_series, notes, .. } = Values::of(&self)?;
        let texts = [Some(&factor.source), factor.currency.as_ref(), factor.partition.as_ref()];
        ensure!(
            texts.into_iter().flatten().all(|text| text.len() <= MAX_SOURCE_BYTES),
            "a source or a name takes at most {MAX_SOURCE_BYTES} bytes"
        );
        let now = clock::now().wall;
        (factor.number, factor.added) = (Some(u32::MAX), Some(now.in_zone(&TimeZone::UTC).date().to_string()));
        let store = global.open_store(&global.config()?)?;
        let unit = match self.kind {
            Kind::Facility => "W".into(),
            _ => Factor { value: Some(0.0), ..factor.clone() }.quantity()[1..].trim().into(),
        };
        Ok(Added { notes, unit, ..store.write(|| self.store(factor, spans, is_series, &store, now))? })
    }

    fn store(
        &self,
        mut factor: Factor,
        mut spans: Vec<Span>,
        is_series: bool,
        store: &Store,
        now: Timestamp,
    ) -> anyhow::Result<Added> {
        let extent = spans.iter().map(|span| span.during).reduce(Interval::with).unwrap_or(Interval::ALWAYS);
        let (mut factors, mut revised) = (store.factor_values(None, extent)?, 0);
        if is_series && !self.restate {
            let news = News::of(&factor, &spans, &factors, now);
            // A feed must go on when its publisher revises a value. A file that was only edited is no feed.
            let is_feed = news.revises_only_itself && (!news.spans.is_empty() || self.value == "-");
            if news.revised == 0 || is_feed {
                (spans, revised) = (news.spans, news.revised);
                let Factor { from, until, .. } = Factor::new(self.kind, String::new(), &spans);
                (factor.from, factor.until) = (from, until);
            }
        }
        factors.push((factor.clone(), spans.clone()));
        let changes_reports = match Effect::of_last(&factors, now) {
            Effect::Nothing if !self.restate => return Ok(Added { revised, ..Added::default() }),
            Effect::Restates(at) if !self.restate => bail!(
                "another {} factor already applies {}, and reports may have used it. Give --from with a later date, \
                 or --restate to change those reports",
                self.kind,
                if at == Interval::ALWAYS.start { "for the past".into() } else { format!("at {}", at.utc()) }
            ),
            Effect::Restates(_) => true,
            Effect::Nothing => false,
            // Where no PUE held, carbon and cost were those of the nodes alone.
            Effect::Extends => {
                self.kind == Kind::Pue
                    && spans.first().is_some_and(|first| first.during.start < now)
                    && factors.iter().any(|(other, _)| matches!(other.kind, Kind::Carbon | Kind::Price))
            }
        };
        let added = Some(Factor { number: Some(store.add_factor(&factor, &spans)?), ..factor });
        let series = Outline::of(&spans).filter(|_| is_series);
        Ok(Added { added, changes_reports, series, revised, ..Added::default() })
    }
}

impl Added {
    pub fn text(&self) -> String {
        let mut lines = vec![match &self.added {
            Some(factor) => format!("Added {factor}"),
            None if self.revised > 0 => "Nothing is new, so nothing was added.".into(),
            None => "These values are already stored: nothing was added.".into(),
        }];
        if let Some(Outline { values, mean, gaps, gap_seconds, first_gap, .. }) = &self.series {
            let mean = format!("{} {}", significant(*mean), self.unit);
            let mut line = format!("Stored {values} value(s), with a mean of {}, and ", mean.trim_end());
            let _ = match first_gap {
                Some(at) => {
                    write!(line, "{gaps} gap(s) of {} h in all, the first at {at}.", figure(gap_seconds / 3600.0))
                }
                None => write!(line, "no gaps."),
            };
            lines.push(line);
        }
        lines.extend(self.notes.iter().cloned());
        lines.extend((self.revised > 0).then(|| {
            format!("{} past value(s) differ from the stored ones, which stay. --restate replaces them.", self.revised)
        }));
        let before = self.added.iter().filter(|_| self.changes_reports).filter_map(|factor| factor.number);
        lines.extend(before.map(|number| {
            format!("It changes reports on the past. With --factors {} they come out as before.", number - 1)
        }));
        lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
    }
}
