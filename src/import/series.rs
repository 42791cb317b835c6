//! Series of carbon intensity, price or PUE: Electricity Maps CSV, the UK's carbon-intensity JSON, or `time,value`.

use std::collections::BTreeMap;
use std::io::Read;

use jiff::tz::TimeZone;
use serde_json::Value;

use crate::decode;
use crate::domain::factors::{self, Kind, Sample, Span};
use crate::domain::time::Timestamp;
use crate::table::date::Written;
use crate::table::number::{self, DecimalMark};
use crate::table::{self, Column, Input, InputError, Row, Table};

/// Nineteen years of five-minute readings.
pub const MAX_SAMPLES: usize = 2_000_000;
/// Several years of the UK's regional data.
pub const MAX_JSON_BYTES: u64 = 128 << 20;

const COLUMNS: [Column; 6] = [
    Column::required("time").or(&["Datetime (UTC)", "datetime", "timestamp", "from", "start", "date"]),
    Column::optional("Datetime (UTC)"),
    Column::optional("until").or(&["to", "end"]),
    Column::optional("value"),
    // Saving as Windows-1252 turns the subscript into a question mark.
    Column::optional("direct").or(&["Carbon intensity gCO₂eq/kWh (direct)", "Carbon intensity gCO?eq/kWh (direct)"]),
    Column::optional("life-cycle").or(&[
        "Carbon intensity gCO₂eq/kWh (Life cycle)",
        "Carbon intensity gCO?eq/kWh (Life cycle)",
        "Carbon intensity gCO₂eq/kWh (LCA)",
        "Carbon intensity gCO?eq/kWh (LCA)",
    ]),
];

/// Electricity Maps gives both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Basis {
    /// What the power stations emit as they run
    Direct,
    /// With their building, fuel and disposal
    LifeCycle,
}

pub struct Series {
    pub spans: Vec<Span>,
    /// What the file says of its values, to be kept with their source.
    pub nature: Option<String>,
}

/// `zone` holds for times that have no offset.
pub fn read(input: Input, kind: Kind, basis: Option<Basis>, zone: &TimeZone) -> Result<Series, InputError> {
    let empty = input.error("it holds no values");
    let mut samples = Samples::default();
    let nature = match input.head().trim_start().starts_with(['{', '[']) {
        true => read_json(input, kind, &mut samples)?,
        false => read_table(input, kind, basis, zone, &mut samples)?,
    };
    let samples: Vec<_> = samples.0.into_values().collect();
    let spans = factors::spans_of(&samples, zone);
    let missing = samples.len() - spans.len();
    let gaps = (missing > 0).then(|| format!("{missing} of {} values missing", samples.len()));
    let nature = nature.into_iter().chain(gaps).reduce(|nature, gaps| format!("{nature}, {gaps}"));
    if spans.is_empty() { Err(empty) } else { Ok(Series { spans, nature }) }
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

fn read_table(
    input: Input,
    kind: Kind,
    basis: Option<Basis>,
    zone: &TimeZone,
    samples: &mut Samples,
) -> Result<Option<String>, InputError> {
    let mut table = Table::new(input, &COLUMNS)?;
    let refuse = |problem| Err(table.input().error(problem));
    let column = match (basis, table.has("direct"), table.has("life-cycle")) {
        (.., true, _) | (.., true) if kind != Kind::Carbon => return refuse("it holds carbon intensities"),
        (Some(Basis::Direct), true, _) | (None, true, false) => "direct",
        (Some(Basis::LifeCycle), _, true) | (None, false, true) => "life-cycle",
        (None, true, true) => {
            return refuse("it has two intensities: choose with --basis direct or --basis life-cycle");
        }
        (Some(_), ..) => return refuse("it has no column for that --basis"),
        (None, false, false) if table.has("value") => "value",
        (None, false, false) => return refuse("the header lacks the column value"),
    };
    let zone = if table.has("Datetime (UTC)") { &TimeZone::UTC } else { zone };
    while let Some(row) = table.next_row()? {
        if table::is_total(row.text("time")) {
            continue;
        }
        let value = row
            .number(column)?
            .map(|value| kind.check(value).map_err(|problem| row.bad(column, problem)))
            .transpose()?;
        let sample = Sample { from: start(&row, zone, samples)?, until: row.time("until", zone)?, value };
        samples.add(sample).map_err(|problem| row.error(problem))?;
    }
    Ok((column != "value").then(|| format!("{column} emissions")))
}

/// Local time has one hour twice each autumn: its second row is the later one.
fn start(row: &Row<'_>, zone: &TimeZone, samples: &Samples) -> Result<Timestamp, InputError> {
    let [earlier, later] = row.written_time("time")?.ok_or_else(|| row.bad("time", "is not a date"))?.instants(zone);
    Ok(if samples.0.contains_key(&earlier) { later } else { earlier })
}

fn read_json(mut input: Input, kind: Kind, samples: &mut Samples) -> Result<Option<String>, InputError> {
    let mut bytes = Vec::new();
    input.bytes().take(MAX_JSON_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| input.error(cause))?;
    if bytes.len() as u64 > MAX_JSON_BYTES {
        return Err(input.error(format!("it is larger than {MAX_JSON_BYTES} bytes: add it in parts")));
    }
    let document: Value = serde_json::from_str(&decode::unicode(&bytes))
        .map_err(|cause| input.error(format!("it is not JSON: {cause}")))?;
    // National, one region by its postcode, and one region by its number.
    let lists = [&document["data"]["data"], &document["data"][0]["data"], &document["data"]];
    let periods = lists
        .into_iter()
        .filter_map(Value::as_array)
        .find(|periods| periods.first().is_none_or(|first| first["intensity"].is_object()));
    let is_one_region = document["data"][1]["data"].is_null();
    let Some(periods) = periods.filter(|_| kind == Kind::Carbon && is_one_region) else {
        return Err(
            input.error("the only JSON that is read is the carbon intensity of Great Britain or one of its regions")
        );
    };
    let mut forecasts = 0;
    for (index, period) in periods.iter().enumerate() {
        let time = |key: &str| {
            let text = period[key].as_str().unwrap_or_default();
            Written::parse(text, None)
                .map(|written| written.instant(&TimeZone::UTC))
                .map_err(|problem| table::complaint(key, text, problem))
        };
        let value = |key: &str| {
            let text = match &period["intensity"][key] {
                Value::Null => return Ok(None),
                other => other.as_str().map_or_else(|| other.to_string(), String::from),
            };
            let value = number::parse(&text, Some(DecimalMark::Point))
                .map_err(String::from)
                .and_then(|value| kind.check(value));
            value.map(Some).map_err(|problem| table::complaint(key, &text, problem))
        };
        let mut add = || {
            let (actual, forecast) = (value("actual")?, value("forecast")?);
            forecasts += usize::from(actual.is_none() && forecast.is_some());
            samples.add(Sample { from: time("from")?, until: Some(time("to")?), value: actual.or(forecast) })
        };
        add().map_err(|problem| input.error(format!("period {}: {problem}", index + 1)))?;
    }
    let forecasts =
        if forecasts > 0 { format!(", {forecasts} of {} values forecast", periods.len()) } else { String::new() };
    Ok(Some(format!("CO2 of generation{forecasts}")))
}
