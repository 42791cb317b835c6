//! The time zone that a heading names, or a bracket behind a time.

use jiff::tz::{Offset, TimeZone};

use super::columns::{names_utc, words};

/// Publishers write CET for the time of Central Europe, with its summer time.
const ZONES: [(&[&str], &str); 4] = [
    (&["cet", "cest", "mez", "mesz"], "Europe/Brussels"),
    (&["eet", "eest"], "Europe/Athens"),
    (&["wet"], "Europe/Lisbon"),
    (&["bst"], "Europe/London"),
];
/// These are not UTC, but each can mean several zones, with or without summer time.
const UNCLEAR: [&str; 21] = [
    "local", "est", "edt", "ept", "cst", "cdt", "cpt", "mst", "mdt", "mpt", "pst", "pdt", "ppt", "aest", "aedt",
    "awst", "nzst", "nzdt", "ist", "jst", "kst",
];

pub fn named_by(text: &str) -> Result<Option<TimeZone>, String> {
    let upper = text.to_uppercase();
    let after = upper.split_once("UTC").or(upper.split_once("GMT")).map(|(_, after)| after.trim_start());
    let offset = after.filter(|after| after.starts_with(['+', '-']) && after.contains(|c: char| c.is_ascii_digit()));
    if let Some(offset) = offset {
        let hours = offset.split([')', ']', ' ']).next().map(|offset| offset.trim_end_matches(":00"));
        let hours = hours.and_then(|hours| Offset::from_hours(hours.parse().ok()?).ok());
        let problem = "the heading's offset is not of whole hours: take it out, and give --time-zone";
        return hours.map(|it| Some(TimeZone::fixed(it))).ok_or(problem.into());
    }
    match ZONES.iter().find(|(names, _)| words(text).any(|word| names.contains(&word.as_str()))) {
        Some((_, zone)) => TimeZone::get(zone).map(Some).map_err(|cause| cause.to_string()),
        None => Ok(names_utc(text).then_some(TimeZone::UTC)),
    }
}

pub fn is_unclear(text: &str) -> bool {
    words(text).any(|word| UNCLEAR.contains(&word.as_str()))
}
