//! Reads the rows of a series, each in its unit and its zone.

use jiff::tz::TimeZone;

use super::columns::{Columns, words};
use super::shape::{Shape, ends};
use super::{Basis, Hints, Reading, Samples};
use crate::domain::factors::{Kind, Sample, Unit};
use crate::domain::time::Timestamp;
use crate::table::date::{DateOrder, Written};
use crate::table::{self, Column, Input, InputError, Row, Table};

/// Publishers write CET for the time of Central Europe, with its summer time.
const ZONES: [(&str, &str); 6] = [
    ("cet", "Europe/Brussels"),
    ("eet", "Europe/Athens"),
    ("wet", "Europe/Lisbon"),
    ("bst", "Europe/London"),
    ("utc", "UTC"),
    ("gmt", "UTC"),
];

pub fn read(input: Input, hints: &Hints<'_>, samples: &mut Samples) -> Result<Reading, InputError> {
    let shape = Shape::of(&input.head_lines()).ok_or_else(|| {
        input.error("no line near the top is a header above rows of a time and a value, such as time,value")
    })?;
    let columns = Columns::of(&shape, hints).map_err(|problem| input.error(problem))?;
    let zone = zone_named_by(&shape.headings[columns.time]).map_err(|problem| input.error(problem))?;
    let times = Times { order: date_order(&shape, &columns), zone: zone.unwrap_or(hints.zone.clone()) };
    let mut reading = Reading {
        column: Some(shape.names[columns.value].clone()),
        nature: columns
            .basis
            .map(|it| if it == Basis::Direct { "direct emissions" } else { "life-cycle emissions" }.into()),
        ..Reading::default()
    };
    let of_heading = Unit::find(&shape.headings[columns.value]);
    let Columns { time, clock, until, value, unit, currency, .. } = columns;
    let optional = [("clock", clock), ("until", until), ("value", Some(value)), ("unit", unit), ("currency", currency)];
    let optional = optional.into_iter().filter_map(|(name, place)| Some((Column::optional(name), place?)));
    let places = [(Column::required("time"), time)].into_iter().chain(optional).collect();
    let mut table = Table::at(input, shape.skipped, shape.delimiter, &shape.names, places)?;

    while let Some(row) = table.next_row()? {
        if table::is_total(row.text("time")) {
            continue;
        }
        let mut value = row.number("value")?;
        if let Some(value) = &mut value {
            let unit = unit_of(&row, hints, of_heading.as_ref())?;
            let scaled = unit.as_ref().map_or(*value, |unit| unit.convert(*value));
            *value = hints.kind.check(scaled).map_err(|problem| row.bad("value", problem))?;
            if reading.unit.as_ref().zip(unit.as_ref()).is_some_and(|(one, other)| one.currency != other.currency) {
                return Err(row.error("its currency is not that of the rows above"));
            }
            reading.unit = unit.or(reading.unit);
        }
        let (start, end) = times.written(&row)?;
        if !start.has_offset() {
            reading.zone.get_or_insert_with(|| times.zone.iana_name().unwrap_or("this machine's zone").into());
        }
        // Publishers keep an empty row for the hour that clocks skip in spring.
        if value.is_some() || start.exists_in(&times.zone) {
            samples.add(times.sample(start, end, value, samples)).map_err(|problem| row.error(problem))?;
        }
    }
    Ok(reading)
}

fn unit_of(row: &Row<'_>, hints: &Hints<'_>, of_heading: Option<&Unit>) -> Result<Option<Unit>, InputError> {
    let mut unit = match (hints.unit, row.value("unit")) {
        (Some(given), _) => Some(given.clone()),
        (None, Some(cell)) if hints.kind != Kind::Pue => {
            Some(Unit::find(cell).ok_or_else(|| row.bad("unit", "is not a unit that is known here: give --unit"))?)
        }
        _ => of_heading.cloned(),
    };
    if let Some(unit) = unit.as_ref().filter(|unit| unit.kind != hints.kind) {
        return Err(row.error(format!("its unit {} is not one of {}: give --column or --unit", unit.name, hints.kind)));
    }
    if let Some(unit) = unit.as_mut().filter(|unit| unit.kind == Kind::Price && unit.currency.is_none()) {
        unit.currency = row.value("currency").map(|code| code.chars().take(10).collect());
    }
    Ok(unit)
}

fn zone_named_by(heading: &str) -> Result<Option<TimeZone>, String> {
    if heading.contains(['+', '-']) && heading.contains(|c: char| c.is_ascii_digit()) {
        let upper = heading.to_uppercase();
        let after = upper.split_once("UTC").or(upper.split_once("GMT")).map(|(_, after)| after.trim_start());
        if let Some(offset) = after.filter(|after| after.starts_with(['+', '-'])) {
            let hours = offset.split([')', ']', ' ']).next().map(|offset| offset.trim_end_matches(":00"));
            let hours = hours.and_then(|hours| jiff::tz::Offset::from_hours(hours.parse().ok()?).ok());
            return hours
                .map(|it| Some(TimeZone::fixed(it)))
                .ok_or("the heading's offset is not of whole hours".into());
        }
    }
    let named = ZONES.iter().find(|(name, _)| words(heading).any(|word| word == *name));
    named.map(|(_, zone)| TimeZone::get(zone).map_err(|cause| cause.to_string())).transpose()
}

/// The order that a date proves. Else, in readings of less than a day, the one in which the days follow each other.
fn date_order(shape: &Shape, columns: &Columns) -> Option<DateOrder> {
    let starts = shape.cells(columns.time).map(|cell| ends(cell).0);
    DateOrder::of_all(starts.clone()).or_else(|| {
        let days = |order| {
            let dates = starts.clone().filter_map(|cell| Written::parse(cell, Some(order)).ok());
            let mut days: Vec<_> = dates.map(|date| date.instant(&TimeZone::UTC).seconds() / 86_400).collect();
            days.dedup();
            days
        };
        let is_daily = |order| {
            let days = days(order);
            (2..starts.clone().count() / 2).contains(&days.len())
                && days.windows(2).all(|it| it[0].abs_diff(it[1]) == 1)
        };
        [DateOrder::DayFirst, DateOrder::MonthFirst].into_iter().find(|&order| is_daily(order))
    })
}

struct Times {
    order: Option<DateOrder>,
    zone: TimeZone,
}

impl Times {
    fn written(&self, row: &Row<'_>) -> Result<(Written, Option<Written>), InputError> {
        let parse = |column, text: &str| {
            Written::parse(table::plain(text).trim(), self.order).map_err(|problem| row.bad(column, problem))
        };
        let (start, end) = ends(row.text("time"));
        let start = parse("time", &format!("{start} {}", ends(row.text("clock")).0))?;
        let end =
            end.map(|end| parse("time", end)).or_else(|| row.value("until").map(|end| parse("until", ends(end).0)));
        Ok((start, end.transpose()?))
    }

    /// Local time has one hour twice each autumn: its second row is the later one.
    fn sample(&self, start: Written, end: Option<Written>, value: Option<f64>, samples: &Samples) -> Sample {
        let [earlier, later] = start.instants(&self.zone);
        let from = if samples.0.contains_key(&earlier) { later } else { earlier };
        let until = |end: Written| -> Timestamp {
            let by_the_clock = end.instant(&TimeZone::UTC).seconds_since(start.instant(&TimeZone::UTC));
            let by_the_clock = (earlier != later).then(|| from.plus_seconds(by_the_clock));
            let readings = end.instants(&self.zone).into_iter().chain(by_the_clock);
            readings.filter(|&until| until > from).min().unwrap_or(from)
        };
        Sample { from, until: end.map(until), value }
    }
}
