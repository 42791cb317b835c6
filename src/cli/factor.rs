//! `sratio factor`.

use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use clap::{Args, Subcommand};
use jiff::tz::TimeZone;
use serde::Serialize;

use super::when::When;
use super::{Global, output};
use crate::clock;
use crate::domain::factors::{Effect, Factor, Kind, Span};
use crate::domain::text::printable;
use crate::domain::time::Interval;
use crate::import::series::{self, Basis};
use crate::query::report::ListFactors;
use crate::table::{Input, number};

const MAX_SOURCE_BYTES: usize = 500;

#[derive(Debug, Subcommand)]
pub enum FactorCommand {
    /// Store a constant, or a series from a file
    Add(Box<Add>),
    /// List the stored factors
    List,
}

#[derive(Debug, Args)]
pub struct Add {
    kind: Kind,
    /// A number, or a file: Electricity Maps CSV, the UK's carbon-intensity JSON, or a table of time,value
    #[arg(value_name = "VALUE|FILE", allow_negative_numbers = true)]
    value: String,
    /// Where it comes from, as reports will cite it [default for a file: its name]
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
    /// It holds from this date on
    #[arg(long, value_name = "DATE")]
    from: Option<When>,
    /// It holds until this date begins
    #[arg(long, value_name = "DATE")]
    until: Option<When>,
    /// It holds for this partition only
    #[arg(long, short = 'p')]
    partition: Option<String>,
    /// Of a price, such as EUR
    #[arg(long, value_name = "CODE")]
    currency: Option<String>,
    /// Which column of an Electricity Maps file to take
    #[arg(long)]
    basis: Option<Basis>,
    /// The zone of times that carry no offset, such as Europe/Oslo [default: UTC in a file, this machine's for
    /// --from and --until]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
    /// Let it replace values of the past, which changes the reports on that time
    #[arg(long)]
    restate: bool,
}

#[derive(Serialize)]
struct Added {
    /// None when the same values held already.
    added: Option<Factor>,
    /// Carbon or cost that reports may have given before is now another.
    changes_reports: bool,
}

impl FactorCommand {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Add(add) => global.report(&add.run(global)?, |Added { added, changes_reports }| match added {
                Some(factor) if *changes_reports => format!(
                    "Added {}\nIt changes reports on the past. With --factors {} they come out as before.",
                    printable(&factor.to_string()),
                    factor.number.unwrap_or(1) - 1
                ),
                Some(factor) => format!("Added {}", printable(&factor.to_string())),
                None => "These values hold already: nothing was added.".into(),
            }),
            Self::List => global.report(&global.ask(&ListFactors {})?, |list| {
                let rows = list.factors.iter().map(|factor| {
                    let text = |text: &Option<String>| text.clone().unwrap_or("-".into());
                    let number = factor.number.unwrap_or_default().to_string();
                    let [from, until, partition, added] =
                        [&factor.from, &factor.until, &factor.partition, &factor.added].map(text);
                    [
                        number,
                        factor.kind.to_string(),
                        factor.quantity(),
                        from,
                        until,
                        partition,
                        added,
                        factor.source.clone(),
                    ]
                });
                output::table(&[">No.", "Kind", "Value", "From", "Until", "Partition", "Added", "Source"], rows)
            }),
        }
    }
}

impl Add {
    fn run(self, global: &Global) -> anyhow::Result<Added> {
        ensure!(self.currency.is_none() || self.kind == Kind::Price, "only a price has a --currency");
        let (source, spans) = self.read()?;
        let texts = [Some(&source), self.currency.as_ref(), self.partition.as_ref()];
        ensure!(
            texts.into_iter().flatten().all(|text| text.len() <= MAX_SOURCE_BYTES),
            "a source or a name takes at most {MAX_SOURCE_BYTES} bytes"
        );
        let now = clock::now().wall;
        let added = Some(now.in_zone(&TimeZone::UTC).date().to_string());
        let factor = Factor {
            number: Some(u32::MAX),
            added,
            partition: self.partition,
            currency: self.currency,
            ..Factor::new(self.kind, source, &spans)
        };

        let store = global.open_store(&global.config()?)?;
        store.write(|| {
            let mut factors = store.factor_values(None, Interval::ALWAYS)?;
            factors.push((factor.clone(), spans.clone()));
            let changes_reports = match Effect::of_last(&factors, now) {
                Effect::Nothing if !self.restate => return Ok(Added { added: None, changes_reports: false }),
                Effect::Restates(at) if !self.restate => bail!(
                    "another {} factor holds {}, and reports may have used it. Give --from with a later date, \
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
                        && factors.iter().any(|(other, _)| other.kind != Kind::Pue)
                }
            };
            let added = Some(Factor { number: Some(store.add_factor(&factor, &spans)?), ..factor });
            Ok(Added { added, changes_reports })
        })
    }

    /// The source and the values.
    fn read(&self) -> anyhow::Result<(String, Vec<Span>)> {
        // As in a report, so that a factor `--from 2025` covers one `--since 2025`.
        let zone = self.time_zone.clone().unwrap_or_else(TimeZone::system);
        let [from, until] = [self.from, self.until].map(|when| Some(when?.instant(&zone)));
        ensure!(from.zip(until).is_none_or(|(from, until)| from < until), "--from must be before --until");
        let window = Interval::between(from, until);
        let mark = (!self.value.contains(',')).then_some(number::DecimalMark::Point);
        if number::parse(&self.value, mark.or(Some(number::DecimalMark::Comma))).is_ok() {
            let value = number::parse(&self.value, mark).map_err(String::from).and_then(|value| self.kind.check(value));
            let value = value.map_err(|problem| anyhow!("{} {} {problem}", self.kind, self.value))?;
            return Ok((self.source.clone().unwrap_or("no source given".into()), vec![Span { during: window, value }]));
        }
        let path = Path::new(&self.value);
        let zone = self.time_zone.clone().unwrap_or(TimeZone::UTC);
        let series = series::read(Input::open(path)?, self.kind, self.basis, &zone)?;
        let spans: Vec<_> = series
            .spans
            .iter()
            .filter_map(|span| Some(Span { during: span.during.overlap(window)?, ..*span }))
            .collect();
        ensure!(!spans.is_empty(), "the file has no value between --from and --until");
        ensure!(
            spans.last().is_some_and(|last| last.during.end < Interval::ALWAYS.end),
            "the file has one value, and does not say how long that holds: give --until"
        );
        let source =
            self.source.clone().unwrap_or_else(|| path.file_name().unwrap_or_default().to_string_lossy().into());
        Ok((series.nature.map_or(source.clone(), |nature| format!("{source}, {nature}")), spans))
    }
}
