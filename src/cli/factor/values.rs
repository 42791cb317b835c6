//! The values of `sratio factor add`, from its number or its file, in the units that are stored.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::tz::TimeZone;

use super::options::Add;
use crate::domain::factors::{self, Factor, JOULES_PER_KWH, Kind, Outline, Span, Unit};
use crate::domain::time::Interval;
use crate::import::series::{self, Hints};
use crate::table::Input;
use crate::table::number::{self, DecimalMark};

const SECONDS_A_YEAR: f64 = 365.25 * 86_400.0;
const LIVES: std::ops::RangeInclusive<f64> = 0.1..=50.0;

pub struct Values {
    pub factor: Factor,
    pub spans: Vec<Span>,
    pub is_series: bool,
    pub notes: Vec<String>,
    is_beyond_doubt: bool,
}

impl Values {
    pub fn of(add: &Add) -> anyhow::Result<Self> {
        ensure!(add.currency.is_none() || add.kind == Kind::Price, "only a price has a --currency");
        ensure!(
            add.years.is_some() == (add.kind == Kind::Embodied),
            "embodied carbon needs --years, and other factors do not take it"
        );
        ensure!(add.partition.is_none() || add.kind != Kind::Facility, "the facility's meter takes no --partition");
        // As in a report, so that a factor `--from 2025` covers one `--since 2025`.
        let zone = add.time_zone.clone().unwrap_or_else(TimeZone::system);
        let [from, until] = [add.from, add.until].map(|when| Some(when?.instant(&zone)));
        ensure!(from.zip(until).is_none_or(|(from, until)| from < until), "--from must be before --until");
        let (window, given) = (Interval::between(from, until), given_unit(add)?);

        let mark = (!add.value.contains(',')).then_some(DecimalMark::Point);
        let (mut values, unit) = match number::parse(&add.value, mark.or(Some(DecimalMark::Comma))) {
            Ok(_) => (Self::constant(add, mark, given.as_ref(), window)?, given.clone()),
            Err(_) => Self::series(add, given.as_ref(), window)?,
        };
        let stated = unit.and_then(|unit| unit.currency);
        if let Some((typed, stated)) = add.currency.as_ref().zip(stated.as_ref()) {
            ensure!(typed.eq_ignore_ascii_case(stated), "the prices are in {stated:?}, and --currency says {typed:?}");
        }
        (values.factor.currency, values.factor.partition) = (add.currency.clone().or(stated), add.partition.clone());

        let currency = values.factor.currency.as_deref();
        let mean = Outline::of(&values.spans).map_or(0.0, |outline| outline.mean);
        match factors::doubt(add.kind, mean, currency).filter(|_| given.is_none() && !values.is_beyond_doubt) {
            // A typed price may be in a currency that nobody has named, and no other unit makes carbon look large.
            Some(doubt) if !values.is_series && currency.is_none() && (add.kind == Kind::Price || mean > 1.0) => {
                values.notes.push(format!("Warning: {}.", doubt.split(". ").next().unwrap_or_default()));
            }
            Some(doubt) => bail!("nothing was stored: {doubt}"),
            None => {}
        }
        Ok(values)
    }

    fn constant(add: &Add, mark: Option<DecimalMark>, unit: Option<&Unit>, window: Interval) -> anyhow::Result<Self> {
        let value = number::parse(&add.value, mark).map_err(String::from);
        let value = value.and_then(|value| add.kind.check(unit.map_or(value, |unit| unit.convert(value))));
        let value = value.map_err(|problem| anyhow!("{} {} {problem}", add.kind, add.value))?;
        let spans = match (add.kind, add.years) {
            (_, Some(years)) => over_a_life(value, years, window)?,
            (Kind::Facility, _) => {
                ensure!(add.from.is_some() && add.until.is_some(), "a meter's reading needs --from and --until");
                vec![in_watts(Span { during: window, value })]
            }
            _ => vec![Span { during: window, value }],
        };
        let source = add.source.clone().unwrap_or("no source given".into());
        let factor = Factor { value: Some(value), years: add.years, ..Factor::new(add.kind, source, &spans) };
        Ok(Self { factor, spans, is_series: false, notes: Vec::new(), is_beyond_doubt: false })
    }

    fn series(add: &Add, unit: Option<&Unit>, window: Interval) -> anyhow::Result<(Self, Option<Unit>)> {
        ensure!(add.kind != Kind::Embodied, "embodied carbon is one number: the kgCO2e of making one node");
        let (path, zone) = (Path::new(&add.value), add.time_zone.as_ref());
        let hints = Hints { kind: add.kind, basis: add.basis, zone, columns: &add.column, unit };
        let (series, reading) = series::read_with(Input::open(path)?, &hints)?;
        let stored = |span: Span| {
            let whole = Interval {
                end: if span.during.end < Interval::ALWAYS.end { span.during.end } else { window.end },
                ..span.during
            };
            let span = if add.kind == Kind::Facility { in_watts(Span { during: whole, ..span }) } else { span };
            Some(Span { during: span.during.overlap(window)?, ..span })
        };
        let spans: Vec<_> = series.spans.into_iter().filter_map(stored).collect();
        ensure!(!spans.is_empty(), "the file has no value between --from and --until");
        ensure!(
            spans.last().is_some_and(|last| last.during.end < Interval::ALWAYS.end),
            "the file has one value, and does not say how long it applies: give --until"
        );
        // A market's cheapest months, by the MWh, are as dear as others by the kWh.
        let is_bare_price = add.kind == Kind::Price && reading.unit.is_none();
        let column = reading.column.as_deref().filter(|name| is_bare_price && !name.eq_ignore_ascii_case("value"));
        if let Some(column) = column.filter(|_| Outline::of(&spans).is_some_and(|outline| outline.mean > 1.0)) {
            bail!("nothing was stored: the column {column:?} names no unit. Give one, as in --unit EUR/MWh");
        }
        let is_beyond_doubt = reading.is_of_a_known_publisher();
        let name = if add.value == "-" {
            "standard input".into()
        } else {
            path.file_name().unwrap_or_default().to_string_lossy()
        };
        let source = add.source.clone().unwrap_or(name.into());
        let source = series.nature.map_or(source.clone(), |nature| format!("{source}, {nature}"));
        let unit_note = reading.column.map(|column| match &reading.unit {
            Some(unit) => format!("Read the column {column:?} in {}.", unit.name),
            None if add.kind == Kind::Pue => format!("Read the column {column:?}."),
            None => format!("Read the column {column:?}, which names no unit: --unit gives one."),
        });
        let zone_note = reading.zone.map(|zone| format!("Times with no offset were read as {}.", zone_name(&zone)));
        let mut factor = Factor::new(add.kind, source, &spans);
        factor.value = factor.value.filter(|_| add.kind != Kind::Facility);
        Ok((
            Self {
                factor,
                spans,
                is_series: true,
                notes: unit_note.into_iter().chain(zone_note).collect(),
                is_beyond_doubt,
            },
            reading.unit,
        ))
    }
}

fn given_unit(add: &Add) -> anyhow::Result<Option<Unit>> {
    let Some(text) = &add.unit else { return Ok(None) };
    let example = match add.kind {
        Kind::Carbon => "g/kWh, kg/kWh, kg/MWh or lbs/MWh",
        Kind::Price => "EUR/MWh, USD/kWh or ct/kWh",
        Kind::Facility => "kWh or MWh",
        Kind::Pue | Kind::Embodied => bail!("{} takes no --unit", add.kind),
    };
    let unit = Unit::find(text).filter(|unit| unit.kind == add.kind);
    unit.map(Some).with_context(|| format!("{text:?} is not a unit of {}, such as {example}", add.kind))
}

/// Only the offset that a heading gives has no name of its own.
fn zone_name(zone: &TimeZone) -> String {
    let offset = || format!("UTC{}", zone.to_offset(jiff::Timestamp::UNIX_EPOCH));
    zone.iana_name().map_or_else(offset, String::from)
}

fn in_watts(reading: Span) -> Span {
    Span { value: reading.value * JOULES_PER_KWH / reading.during.end.seconds_since(reading.during.start), ..reading }
}

/// A node that outlives its years has been paid for. Without a first day, its life has no end.
fn over_a_life(kilograms: f64, years: f64, window: Interval) -> anyhow::Result<Vec<Span>> {
    ensure!(LIVES.contains(&years), "--years must be from {} to {}", LIVES.start(), LIVES.end());
    let life = years * SECONDS_A_YEAR;
    let end = if window.start == Interval::ALWAYS.start {
        window.end
    } else {
        window.start.plus_seconds(life).min(window.end)
    };
    let parts = [(window.start, end, kilograms * 1000.0 / life), (end, window.end, 0.0)];
    let parts = parts.into_iter().filter(|(start, end, _)| start < end);
    Ok(parts.map(|(start, end, value)| Span { during: Interval { start, end }, value }).collect())
}
