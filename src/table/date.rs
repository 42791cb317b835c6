//! Dates and times as people and spreadsheets write them.

use jiff::SignedDuration;
use jiff::civil::{self, Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};

use crate::domain::time::Timestamp;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const YEARS: std::ops::RangeInclusive<i16> = 1970..=2200;
const NO_DATE: &str = "is not a date from 1970 to 2200, such as 2025-01-31T14:30:00";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    /// The order that some of `cells` prove, and none disproves.
    pub fn of_all<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        super::unanimous(cells.filter_map(Self::shown_by))
    }

    /// The order that `text` proves, as `31/01/2025` does.
    fn shown_by(text: &str) -> Option<Self> {
        match (Written::parse(text, Some(Self::DayFirst)), Written::parse(text, Some(Self::MonthFirst))) {
            (Ok(_), Err(_)) => Some(Self::DayFirst),
            (Err(_), Ok(_)) => Some(Self::MonthFirst),
            _ => None,
        }
    }
}

/// A clock's reading, with its offset from UTC if that was written too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Written {
    clock: DateTime,
    offset: Option<Offset>,
}

impl Written {
    /// An error continues a sentence about `text`.
    pub fn parse(text: &str, order: Option<DateOrder>) -> Result<Self, &'static str> {
        let written = match Self::iso(text).or_else(|| Self::counted(text)) {
            Some(written) => written,
            None => {
                let (date, time) = split_at_time(text);
                let (time, offset) = time_of_day(time).ok_or(NO_DATE)?;
                Self { clock: calendar_date(date, order)?.to_datetime(time), offset }
            }
        };
        if YEARS.contains(&written.clock.year()) { Ok(written) } else { Err(NO_DATE) }
    }

    /// The earlier and the later instant that it can mean. They differ in the hour that repeats each autumn.
    pub fn instants(self, zone: &TimeZone) -> [Timestamp; 2] {
        let instant = |found: Result<jiff::Timestamp, _>| Timestamp(found.map_or(0, |at| at.as_microsecond()));
        match self.offset {
            Some(offset) => [instant(offset.to_timestamp(self.clock)); 2],
            None => {
                let readings = zone.to_ambiguous_timestamp(self.clock);
                [instant(readings.compatible()), instant(readings.later())]
            }
        }
    }

    pub fn instant(self, zone: &TimeZone) -> Timestamp {
        self.instants(zone)[0]
    }

    /// The form that sacct prints, millions of times in a dump.
    fn iso(text: &str) -> Option<Self> {
        let bytes @ [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _] = text.as_bytes()
        else {
            return None;
        };
        let pair = |at: usize| match [bytes[at].wrapping_sub(b'0'), bytes[at + 1].wrapping_sub(b'0')] {
            [tens @ 0..=9, ones @ 0..=9] => Some((tens * 10 + ones) as i8),
            _ => None,
        };
        let year = i16::from(pair(0)?) * 100 + i16::from(pair(2)?);
        let clock = DateTime::new(year, pair(5)?, pair(8)?, pair(11)?, pair(14)?, pair(17)?, 0).ok()?;
        Some(Self { clock, offset: None })
    }

    /// Seconds or milliseconds since 1970, or a spreadsheet's count of days.
    fn counted(text: &str) -> Option<Self> {
        let count: f64 = text.replace(',', ".").parse().ok()?;
        let (epoch, seconds, offset) = match count {
            25_569.0..110_000.0 => (civil::date(1899, 12, 30), (count * 86_400.0).round(), None),
            1e8..1e10 => (civil::date(1970, 1, 1), count, Some(Offset::UTC)),
            1e11..1e13 => (civil::date(1970, 1, 1), count / 1e3, Some(Offset::UTC)),
            _ => return None,
        };
        Some(Self { clock: epoch.at(0, 0, 0, 0).checked_add(SignedDuration::from_secs_f64(seconds)).ok()?, offset })
    }
}

/// The time begins at the digits before the first colon.
fn split_at_time(text: &str) -> (&str, &str) {
    let Some((before, _)) = text.split_once(':') else {
        return (text, "");
    };
    let (date, time) = text.split_at(before.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    (date.trim_end_matches(['T', 't', ' ', ',', '-', '_']), time)
}

fn time_of_day(text: &str) -> Option<(Time, Option<Offset>)> {
    if text.is_empty() {
        return Some((Time::midnight(), None));
    }
    let (clock, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !":.".contains(c)).unwrap_or(text.len()));
    let time: Time = format!("{}{clock}", if clock.find(':') == Some(1) { "0" } else { "" }).parse().ok()?;
    let on_dial = |add| time.with().hour(time.hour() % 12 + add).build().ok().filter(|_| time.hour() <= 12);
    match rest.trim().to_ascii_lowercase().as_str() {
        "" => Some((time, None)),
        "am" => Some((on_dial(0)?, None)),
        "pm" => Some((on_dial(12)?, None)),
        "z" | "utc" | "gmt" => Some((time, Some(Offset::UTC))),
        offset => Some((
            time,
            Some(jiff::fmt::temporal::Pieces::parse(&format!("2000-01-01T00:00{offset}")).ok()?.to_numeric_offset()?),
        )),
    }
}

fn calendar_date(text: &str, order: Option<DateOrder>) -> Result<Date, &'static str> {
    let parts: Vec<_> = text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty()).collect();
    let named = |part: &str| MONTHS.iter().position(|month| part.to_ascii_lowercase().starts_with(month));
    let date = |year: &str, month: &str, day: &str| {
        let month = named(month).map(|index| index as i8 + 1).or(month.parse().ok())?;
        let century = if year.len() == 2 { 2000 } else { 0 };
        Date::new(year.parse::<i16>().ok()?.checked_add(century)?, month, day.parse().ok()?).ok()
    };
    let found = match *parts.as_slice() {
        [year] if year.len() == 4 => date(year, "1", "1"),
        [digits] if digits.len() == 8 => digits.parse().ok(),
        [year, month] if year.len() == 4 => date(year, month, "1"),
        [year, month, day] if year.len() == 4 && named(year).is_none() => date(year, month, day),
        [month, day, year] if named(month).is_some() => date(year, month, day),
        [day, month, year] if named(month).is_some() || text.contains('.') => date(year, month, day),
        [first, second, year] => match (date(year, second, first), date(year, first, second), order) {
            (found, _, Some(DateOrder::DayFirst)) | (_, found, Some(DateOrder::MonthFirst)) => found,
            (Some(one), Some(other), None) if one != other => {
                return Err("may have the day or the month first: write dates as 2025-01-31");
            }
            (one, other, None) => one.or(other),
        },
        _ => None,
    };
    found.ok_or(NO_DATE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(text: &str, order: Option<DateOrder>) -> Result<i64, &'static str> {
        Written::parse(text, order).map(|written| written.instant(&TimeZone::UTC).seconds())
    }

    #[test]
    fn every_way_to_write_an_instant_gives_the_same() {
        let forms = "2025-01-31T14:30:00|2025-01-31 14:30|2025-01-31T14:30Z|2025-01-31T20:00:00+05:30|\
            2025-01-31T09:30:00.000-0500|2025/01/31 14:30:00|31/01/2025 14:30|1/31/2025 2:30 PM|31.01.2025 14:30|\
            31 Jan 2025 14:30:00|January 31, 2025 14:30 UTC|45688.6041666667|1738333800|1738333800000";
        for text in forms.split('|') {
            assert_eq!(seconds(text, None), Ok(1_738_333_800), "{text}");
        }
    }

    #[test]
    fn day_and_month_are_never_guessed() {
        assert!(seconds("01/02/2025", None).unwrap_err().contains("day or the month"));
        assert_eq!(seconds("01/02/2025", DateOrder::shown_by("13/02/2025")), seconds("2025-02", None));
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "soon", "2025-02-30", "2025-01-31T25:00", "0001-01-01", "12", "14:30", "2025-01-31 14:30 CET"]
        {
            assert_eq!(seconds(text, None), Err(NO_DATE), "{text}");
        }
    }
}
