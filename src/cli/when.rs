//! A date on the command line: written out, or counted from now.

use std::str::FromStr;
use std::sync::LazyLock;

use jiff::ToSpan;
use jiff::tz::TimeZone;

use crate::clock;
use crate::domain::time::Timestamp;
use crate::table::date::Written;

const DAY: i64 = 86_400;
const DAYS: [(&str, i64); 3] = [("yesterday", -1), ("today", 0), ("tomorrow", 1)];
/// `m` is left out, since it could mean minutes or months.
const UNITS: [(&[&str], i64); 5] = [
    (&["s", "sec", "second", "seconds"], 1),
    (&["min", "minute", "minutes"], 60),
    (&["h", "hour", "hours"], 3600),
    (&["d", "day", "days"], DAY),
    (&["w", "week", "weeks"], 7 * DAY),
];
const FURTHEST_SECONDS: i64 = 50 * 366 * DAY;

/// Read once, so that `--since 2d --until 1d` is exactly a day.
static NOW: LazyLock<Timestamp> = LazyLock::new(|| clock::now().wall);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Written(Written),
    /// The start of the day that is so many after today.
    Day(i64),
    SecondsFromNow(i64),
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_ascii_lowercase();
        if let Some(&(_, day)) = DAYS.iter().find(|(name, _)| *name == word) {
            return Ok(Self::Day(day));
        }
        match seconds_from_now(&word) {
            Some(seconds) if seconds.abs() > FURTHEST_SECONDS => Err("it is more than 50 years from now".into()),
            Some(seconds) => Ok(Self::SecondsFromNow(seconds)),
            None => Written::parse(text, None).map(Self::Written).map_err(|problem| {
                format!("it {problem}. You can also write today, yesterday, 30min, 12h, 7d, 2w or now-7days")
            }),
        }
    }
}

impl When {
    pub fn instant(self, zone: &TimeZone) -> Timestamp {
        self.seen_from(*NOW, zone)
    }

    fn seen_from(self, now: Timestamp, zone: &TimeZone) -> Timestamp {
        match self {
            Self::Written(written) => written.instant(zone),
            Self::Day(day) => {
                let date = now.in_zone(zone).date().saturating_add(day.days());
                date.to_zoned_datetime(zone.clone()).map_or(now, Timestamp::from)
            }
            Self::SecondsFromNow(seconds) => now.plus_seconds(seconds as f64),
        }
    }
}

/// `7d` is in the past. After sacct's `now`, a bare number is of seconds.
fn seconds_from_now(word: &str) -> Option<i64> {
    match word.strip_prefix("now").map(|rest| rest.split_at_checked(1)) {
        None => Some(-length(word, None)?),
        Some(Some(("-", rest))) => Some(-length(rest, Some(1))?),
        Some(Some(("+", rest))) => length(rest, Some(1)),
        Some(_) => (word == "now").then_some(0),
    }
}

fn length(text: &str, bare: Option<i64>) -> Option<i64> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let count: i64 = text[..text.len() - unit.len()].parse().ok()?;
    let named = UNITS.iter().find(|(names, _)| names.contains(&unit.trim())).map(|&(_, seconds)| seconds);
    Some(count.saturating_mul(named.or(bare.filter(|_| unit.is_empty()))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_counts_from_now_in_the_zone() {
        // 01:30 on the day after the clocks went forward in Oslo.
        let (now, zone) = (Timestamp::from_seconds(1_743_377_400), TimeZone::get("Europe/Oslo").unwrap());
        for (texts, utc) in [
            (&["now", "NOW-0"][..], "2025-03-30T23:30:00Z"),
            (&["today", "Today", "2025-03-31", "90min", "now-5400"], "2025-03-30T22:00:00Z"),
            (&["yesterday"], "2025-03-29T23:00:00Z"),
            (&["7d", "1w", "168h", "now-7days", "now-1week", "7 days"], "2025-03-23T23:30:00Z"),
            (&["now+1hour"], "2025-03-31T00:30:00Z"),
        ] {
            for text in texts {
                assert_eq!(text.parse::<When>().unwrap().seen_from(now, &zone).utc(), utc, "{text}");
            }
        }
    }

    #[test]
    fn what_is_unclear_or_too_far_is_refused() {
        for text in ["3m", "7", "d", "now-", "now7d", "nowé", "-7d", "1.5d", "now-7dayz", "9223372036854775807w"] {
            assert!(text.parse::<When>().is_err(), "{text}");
        }
    }
}
