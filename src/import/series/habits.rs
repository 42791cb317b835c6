//! What only the whole of a series shows.

use jiff::ToSpan;
use jiff::tz::TimeZone;

use crate::domain::factors::Sample;
use crate::domain::time::Timestamp;

/// With fewer values, empty rows between them may be chance.
const MANY: usize = 24;
const DAY: f64 = 86_400.0;

/// A table of quarter hours may give one of its columns by the half hour. Those empty rows are no gaps.
pub fn drop_every_second_row(samples: &mut Vec<Sample>) {
    let values = samples.iter().filter(|sample| sample.value.is_some()).count();
    let is_alternating = values >= MANY
        && samples.iter().all(|sample| sample.until.is_none())
        && samples.windows(2).all(|pair| pair.iter().any(|sample| sample.value.is_none()));
    let mut follows_value = false;
    samples.retain(|sample| !(std::mem::replace(&mut follows_value, sample.value.is_some()) && is_alternating));
}

/// An amount of energy must have its own time, or it is spread too thin or too thick.
pub fn end_as_bills_do(samples: &mut [Sample], zone: &TimeZone) {
    let between = || samples.windows(2).map(|it| it[1].from.seconds_since(it[0].until.unwrap_or(it[0].from)) / DAY);
    let is_midnight = |at: Timestamp| at.in_zone(zone).time() == jiff::civil::Time::midnight();
    let begins_a_month = |it: &Sample| it.until.is_none() && is_midnight(it.from) && it.from.in_zone(zone).day() == 1;
    // A month that is missing is a gap, and no part of the one before.
    let is_monthly = samples.iter().all(begins_a_month) && between().any(|days| days < 32.0);
    // From 1 to 31 January, and then from 1 February.
    let names_last_days = samples.iter().all(|it| it.until.is_some_and(is_midnight))
        && between().all(|days| days > 0.9)
        && between().any(|days| days < 1.1);
    let later = |at: Timestamp, by: jiff::Span| at.in_zone(zone).checked_add(by).ok().map(Timestamp::from);
    for sample in samples {
        if is_monthly {
            sample.until = later(sample.from, 1.month());
        } else if names_last_days {
            sample.until = sample.until.and_then(|until| later(until, 1.day()));
        }
    }
}

/// Whether these are a meter's running totals, and not the energy of each period.
pub fn is_running_total(samples: &[Sample], heading: &str) -> bool {
    let values: Vec<_> = samples.iter().filter_map(|sample| sample.value).collect();
    let heading = heading.to_lowercase();
    let says_so = ["reading", "register", "cumulative", "stand"].iter().any(|word| heading.contains(word));
    values.len() >= if says_so { 3 } else { 12 } && values.windows(2).all(|pair| pair[0] < pair[1])
}
