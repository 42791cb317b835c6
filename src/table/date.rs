//! Dates and times as people and spreadsheets write them.

use jiff::SignedDuration;
use jiff::civil::{self, Date, DateTime, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use crate::domain::time::Timestamp;

/// Dates that can mean one thing only, once their parts stand between slashes.
const CLEAR_DATES: [&str; 10] =
    ["%Y/%m/%d", "%Y/%b/%d", "%d/%b/%Y", "%d/%b/%y", "%b/%d/%Y", "%b/%d/%y", "%Y/%m", "%Y/%b", "%b/%Y", "%Y"];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d/%m/%y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m/%d/%y"];
/// The longer forms come first, since a zone may follow.
const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
const OFFSETS: [&str; 2] = ["%z", "%:::z"];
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

    pub(crate) fn has_offset(self) -> bool {
        self.offset.is_some()
    }

    /// False in the hour that clocks skip.
    pub(crate) fn exists_in(self, zone: &TimeZone) -> bool {
        self.has_offset() || self.instant(zone).in_zone(zone).datetime() == self.clock
    }

    /// ISO 8601, which sacct prints millions of times in a dump.
    fn iso(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        // A bare hour may be a time that was cut short, and a zone's name must not be passed over.
        if (pieces.time().is_some() && !text.contains(':')) || pieces.time_zone_annotation().is_some() {
            return None;
        }
        let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Some(Self { clock, offset: pieces.to_numeric_offset() })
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
    // jiff would take 14:3, which was cut short, for 14:03.
    if text.split(':').skip(1).any(|part| part.bytes().take_while(u8::is_ascii_digit).count() != 2) {
        return None;
    }
    let (time, length) = TIMES.iter().find_map(|form| BrokenDownTime::parse_prefix(form, text).ok())?;
    let offset = match text.get(length..)?.trim().to_ascii_lowercase().as_str() {
        "" => None,
        "z" | "utc" | "gmt" => Some(Offset::UTC),
        offset => Some(OFFSETS.iter().find_map(|form| strtime::parse(form, offset).ok()?.offset())?),
    };
    Some((time.to_time().ok()?, offset))
}

fn calendar_date(text: &str, order: Option<DateOrder>) -> Result<Date, &'static str> {
    let parts = text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    // Three letters tell a month, however it goes on: Sep, Sept or September.
    let parts = parts.map(|part| part.get(..3).filter(|_| part.starts_with(char::is_alphabetic)).unwrap_or(part));
    let slashed = parts.collect::<Vec<_>>().join("/");
    let read = |forms: &[&str]| forms.iter().find_map(|form| date_in_form(&slashed, form));
    // Nobody who writes points puts the month first.
    let order = if text.contains('.') { Some(DateOrder::DayFirst) } else { order };
    match (read(&DAY_FIRST), read(&MONTH_FIRST), order) {
        // From 20250131T1430 jiff would take the date, and drop the time.
        (None, None, _) => read(&CLEAR_DATES).or(slashed.parse().ok().filter(|_| slashed.len() == 8)).ok_or(NO_DATE),
        (found, _, Some(DateOrder::DayFirst)) | (_, found, Some(DateOrder::MonthFirst)) => found.ok_or(NO_DATE),
        (Some(one), Some(other), None) if one != other => {
            Err("may have the day or the month first: write dates as 2025-01-31")
        }
        (one, other, None) => one.or(other).ok_or(NO_DATE),
    }
}

/// A year or a month stands for its first day.
fn date_in_form(text: &str, form: &str) -> Option<Date> {
    // jiff would take the 3 of 1.2.3 for a year.
    let is_cut_short = form.ends_with("%y") && text.rsplit('/').next()?.len() < 2;
    let parts = strtime::parse(form, text).ok().filter(|_| !is_cut_short)?;
    let year = parts.year().filter(|year| YEARS.contains(year))?;
    Date::new(year, parts.month().unwrap_or(1), parts.day().unwrap_or(1)).ok()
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
            31 Jan 2025 14:30:00|31-JAN-25 2:30:00 pm|20250131 15:30 +01|\
            January 31, 2025 14:30 UTC|45688.6041666667|1738333800|1738333800000";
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
        let texts = "|soon|2025-02-30|2025-01-31T25:00|0001-01-01|12|14:30|1.2.3|2025-01-31 14:30 CET|\
            2025-01-31 14:30 AM|2025-01-31T14|2025-01-31T14:3|2025-01-31T14:30[Europe/Paris]|\
            20250131T1430|20250131T143000+0100";
        for text in texts.split('|') {
            assert_eq!(seconds(text, None), Err(NO_DATE), "{text}");
        }
    }
}
