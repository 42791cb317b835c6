//! Series of a factor: any table of times and values, or the UK's carbon-intensity JSON.

mod columns;
mod habits;
mod json;
mod rows;
mod shape;
mod zone;

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use crate::domain::factors::{self, Kind, Sample, Span, Unit};
use crate::domain::time::Timestamp;
use crate::table::{Input, InputError};

/// Nineteen years of five-minute readings.
pub const MAX_SAMPLES: usize = 2_000_000;
/// Several years of the UK's regional data.
pub const MAX_JSON_BYTES: u64 = 128 << 20;

/// Electricity Maps gives both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Basis {
    /// What the power stations emit as they run
    Direct,
    /// Also what their construction, fuel and disposal emit
    LifeCycle,
}

pub struct Series {
    pub spans: Vec<Span>,
    /// What the file says of its values, to be kept with their source.
    pub nature: Option<String>,
}

/// What the user says of a file.
pub(crate) struct Hints<'a> {
    pub kind: Kind,
    pub basis: Option<Basis>,
    /// For times that have no offset, under a heading that names no zone. None is UTC.
    pub zone: Option<&'a TimeZone>,
    pub columns: &'a [String],
    /// It wins over what the file says.
    pub unit: Option<&'a Unit>,
}

/// How a file was understood.
#[derive(Default)]
pub(crate) struct Reading {
    pub column: Option<String>,
    /// None where nothing states one.
    pub unit: Option<Unit>,
    /// None where every time has its own offset.
    pub zone: Option<TimeZone>,
    nature: Option<String>,
}

impl Reading {
    /// Britain's JSON or Electricity Maps' table, whose units are beyond doubt.
    pub fn is_of_a_known_publisher(&self) -> bool {
        self.nature.is_some() && (self.column.is_none() || self.unit.is_some())
    }
}

/// `zone` holds for times that have no offset.
pub fn read(input: Input, kind: Kind, basis: Option<Basis>, zone: &TimeZone) -> Result<Series, InputError> {
    read_with(input, &Hints { kind, basis, zone: Some(zone), columns: &[], unit: None }).map(|(series, _)| series)
}

pub(crate) fn read_with(input: Input, hints: &Hints<'_>) -> Result<(Series, Reading), InputError> {
    let empty = input.error("it holds no values");
    let running_total = input.error(
        "its values only rise, as a meter's running total does: give the kWh of each period. \
         If they are that, --unit stores them as they are",
    );
    let mut samples = Samples::default();
    let reading = match input.head().trim_start().starts_with(['{', '[']) {
        true if hints.unit.is_some() || !hints.columns.is_empty() => {
            return Err(input.error("--unit and --column are for tables, and this is JSON"));
        }
        true => Reading { nature: json::read(input, hints.kind, &mut samples)?, ..Reading::default() },
        false => rows::read(input, hints, &mut samples)?,
    };
    let mut samples = Vec::from_iter(samples.0.into_values());
    let zone = reading.zone.as_ref().or(hints.zone).cloned().unwrap_or(TimeZone::UTC);
    habits::drop_every_second_row(&mut samples);
    if hints.kind == Kind::Facility {
        if hints.unit.is_none() && habits::is_running_total(&samples, reading.column.as_deref().unwrap_or_default()) {
            return Err(running_total);
        }
        habits::end_as_bills_do(&mut samples, &zone);
    }
    let spans = factors::spans_of(&samples, &zone);
    let missing = samples.len() - spans.len();
    let gaps = (missing > 0).then(|| format!("{missing} of {} values missing", samples.len()));
    let nature = reading.nature.clone().into_iter().chain(gaps).reduce(|nature, gaps| format!("{nature}, {gaps}"));
    if spans.is_empty() { Err(empty) } else { Ok((Series { spans, nature }, reading)) }
}

#[derive(Default)]
struct Samples(BTreeMap<Timestamp, Sample>);

impl Samples {
    fn add(&mut self, sample: Sample) -> Result<(), String> {
        if self.0.len() >= MAX_SAMPLES {
            return Err(format!("a series holds at most {MAX_SAMPLES} values: add it in parts"));
        }
        if sample.until.is_some_and(|until| until <= sample.from) {
            return Err("it ends before it begins".into());
        }
        if self.0.insert(sample.from, sample).is_some_and(|earlier| earlier != sample) {
            return Err("this time has had another value already: keep one zone or tariff in a file".into());
        }
        let before = self.0.range(..sample.from).next_back().and_then(|(_, before)| before.until);
        let after = self.0.range(sample.from..).nth(1).map(|(&after, _)| after);
        if before > Some(sample.from) || sample.until.zip(after).is_some_and(|(until, after)| until > after) {
            return Err("its time overlaps that of another value".into());
        }
        Ok(())
    }
}
