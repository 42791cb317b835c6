//! Reads the rows of a series, each in its unit and its zone.

use jiff::tz::TimeZone;

use super::columns::Columns;
use super::shape::{TableShape, ends};
use super::{Basis, Hints, Reading, Samples, zone};
use crate::domain::factors::{self, Kind, Sample, Unit};
use crate::domain::time::Timestamp;
use crate::table::date::{DateOrder, Written};
use crate::table::{self, Column, Input, InputError, Row, Table};

pub fn read(input: Input, hints: &Hints<'_>, samples: &mut Samples) -> Result<Reading, InputError> {
    let shape = TableShape::of(&input.head_lines()).ok_or_else(|| {
        input.error("no line near the top is a header above rows of a time and a value, such as time,value above 2025-01-31 14:00,120")
    })?;
    let columns = Columns::of(&shape, hints).map_err(|problem| input.error(problem))?;
    let times = Times::of(&shape, &columns, hints).map_err(|problem| input.error(problem))?;
    let mut reading = Reading {
        column: Some(shape.names[columns.value].clone()),
        nature: columns
            .basis
            .map(|it| if it == Basis::Direct { "direct emissions" } else { "life-cycle emissions" }.into()),
        ..Reading::default()
    };
    let of_heading = Unit::find(&shape.headings[columns.value]);
    let is_stated = hints.unit.is_some() || of_heading.is_some() || columns.unit.is_some() || hints.kind == Kind::Pue;
    if !is_stated && factors::names_another_unit(&shape.headings[columns.value]) {
        let problem = format!("does not seem to be in a unit of {}: convert it, or give --unit", hints.kind);
        return Err(input.error(table::complaint("the column", &shape.headings[columns.value], problem)));
    }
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
            if times.needs_zone {
                return Err(row.error("its times are not in UTC: give --time-zone, such as America/New_York"));
            }
            reading.zone.get_or_insert_with(|| times.zone.clone());
        }
        // Publishers keep an empty row for the hour that clocks skip in spring.
        if value.is_some() || start.exists_in(&times.zone) {
            let sample = times.sample(start, end, value, samples);
            let hint = if samples.0.contains_key(&sample.from) { times.why_twice(&row, start) } else { "" };
            samples.add(sample).map_err(|problem| row.error(problem + hint))?;
        }
    }
    Ok(reading)
}

fn unit_of(row: &Row<'_>, hints: &Hints<'_>, of_heading: Option<&Unit>) -> Result<Option<Unit>, InputError> {
    let mut unit = match (hints.unit, row.value("unit")) {
        (Some(given), _) => Some(given.clone()),
        (None, Some(cell)) if hints.kind != Kind::Pue && !is_usual_for_a_kwh(cell, hints.kind) => {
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

/// As a bare `gCO2e` or `EUR` is.
fn is_usual_for_a_kwh(cell: &str, kind: Kind) -> bool {
    let unit = Unit::find(&format!("{cell}/kWh")).filter(|_| Unit::find(cell).is_none());
    unit.is_some_and(|unit| unit.kind == kind && unit.convert(1.0) == 1.0)
}

/// The order that a date proves. Else, in readings of less than a day, the one in which the days follow each other.
fn date_order(shape: &TableShape, columns: &Columns) -> Option<DateOrder> {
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
    end_zone: TimeZone,
    /// The file says that its times are local, and nobody has said where.
    needs_zone: bool,
}

impl Times {
    fn of(shape: &TableShape, columns: &Columns, hints: &Hints<'_>) -> Result<Self, String> {
        let label = |place: usize| {
            let bracket = shape.cells(place).find_map(|cell| cell.split_once(" (")).unwrap_or_default().1;
            format!("{} {bracket}", shape.headings[place])
        };
        let start = columns.clock.into_iter().chain([columns.time]).map(label).collect::<Vec<_>>().join(" ");
        let stated = zone::named_by(start.trim())?.or(hints.zone.cloned());
        let needs_zone = stated.is_none() && zone::is_unclear(&start);
        let zone = stated.unwrap_or(TimeZone::UTC);
        let end_zone = zone::named_by(columns.until.map(label).unwrap_or_default().trim())?.unwrap_or(zone.clone());
        Ok(Self { order: date_order(shape, columns), zone, end_zone, needs_zone })
    }

    /// Continues the complaint that a time has two values.
    fn why_twice(&self, row: &Row<'_>, start: Written) -> &'static str {
        if !row.text("time").contains(':') && row.text("clock").is_empty() {
            ". If the rows are hours, write each as a time of day, such as 14:00"
        } else if !start.has_offset() {
            ". If clocks change that night, check --time-zone, and leave empty an hour that they skip"
        } else {
            ""
        }
    }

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

    /// Local time has one hour twice each autumn: its second row is the later one, unless the newest row comes first.
    fn sample(&self, start: Written, end: Option<Written>, value: Option<f64>, samples: &Samples) -> Sample {
        let [earlier, later] = start.instants(&self.zone);
        let is_newest_first = samples.0.first_key_value().is_some_and(|(&oldest, _)| oldest > earlier);
        let [first, second] = if is_newest_first { [later, earlier] } else { [earlier, later] };
        let from = if samples.0.contains_key(&first) { second } else { first };
        let until = |end: Written| -> Timestamp {
            let by_the_clock = end.instant(&TimeZone::UTC).seconds_since(start.instant(&TimeZone::UTC));
            let by_the_clock = (earlier != later).then(|| from.plus_seconds(by_the_clock));
            let readings = end.instants(&self.end_zone).into_iter().chain(by_the_clock);
            readings.filter(|&until| until > from).min().unwrap_or(from)
        };
        Sample { from, until: end.map(until), value }
    }
}
