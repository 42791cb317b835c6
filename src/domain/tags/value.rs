//! Reads the value of each kind of tag. An error continues the sentence that `key:value` begins.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Key;
use crate::domain::tuning::Setting;

const MAX_NAME_BYTES: usize = 128;
const MAX_UNIT_BYTES: usize = 16;
/// Wide enough for any real figure, and narrow enough that no product of them overflows.
const MAGNITUDES: std::ops::RangeInclusive<f64> = 1e-30..=1e30;

const MEGABYTES: [(&str, f64); 13] = [
    ("b", 1e-6),
    ("byte", 1e-6),
    ("bytes", 1e-6),
    ("kb", 1e-3),
    ("mb", 1.0),
    ("gb", 1e3),
    ("tb", 1e6),
    ("pb", 1e9),
    ("kib", 1024e-6),
    ("mib", 1.048576),
    ("gib", 1073.741824),
    ("tib", 1_099_511.627776),
    ("pib", 1_125_899_906.842_624),
];
const SECONDS: [(&str, f64); 9] = [
    ("ns", 1e-9),
    ("us", 1e-6),
    ("µs", 1e-6),
    ("μs", 1e-6),
    ("ms", 1e-3),
    ("s", 1.0),
    ("sec", 1.0),
    ("min", 60.0),
    ("h", 3600.0),
];

/// An amount of work. The unit is `MB` or a short lower-case word, and so is safe in a record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub amount: f64,
    pub unit: String,
}

impl Default for Work {
    fn default() -> Self {
        Self { amount: 1.0, unit: "run".into() }
    }
}

impl Work {
    pub fn new(amount: f64, unit: &str) -> Result<Self, String> {
        if !MAGNITUDES.contains(&amount) {
            return Err("must be an amount above 0, as in work:5000MB".into());
        }
        if let Some(megabytes) = factor(&MEGABYTES, unit) {
            return Ok(Self { amount: amount * megabytes, unit: "MB".into() });
        }
        let safe = unit.starts_with(|c: char| c.is_ascii_alphabetic())
            && unit.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !safe || unit.len() > MAX_UNIT_BYTES {
            return Err(format!(
                "needs a unit of up to {MAX_UNIT_BYTES} letters, as in work:5000MB or work:2e6samples"
            ));
        }
        let unit = if unit.eq_ignore_ascii_case("runs") { "run".into() } else { unit.to_ascii_lowercase() };
        Ok(Self { amount, unit })
    }
}

/// The form in which app names compare, whether they come from a tag, a job's name or a table.
pub fn app_name(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The name that all jobs of a Nextflow process share. Any other job's name stays whole.
pub(crate) fn without_sample(name: &str) -> &str {
    name.strip_prefix("nf-").and_then(|_| name.split_once("_(")).map_or(name, |(process, _)| process)
}

pub(super) fn is_known_unit(key: Key, unit: &str) -> bool {
    match key {
        Key::Ra | Key::Acc | Key::QFidelity => unit == "%",
        Key::Work => factor(&MEGABYTES, unit).is_some(),
        Key::Latency | Key::QT1 => factor(&SECONDS, unit).is_some(),
        Key::Tune => Setting::UNITS.iter().any(|known| known.eq_ignore_ascii_case(unit)),
        _ => false,
    }
}

pub(super) fn fraction(text: &str) -> Result<f64, String> {
    // No fraction reaches a thousand, so here a comma can only be decimal.
    let text: Cow<'_, str> = if text.contains(',') { text.replacen(',', ".", 1).into() } else { text.into() };
    let fix = || "must be a number from 0 to 1, such as 0.98 or 98%".to_owned();
    let value = match quantity(&text).map_err(|_| fix())? {
        (value, "") => value,
        // Shifting the decimal point in text keeps 99.9% equal to 0.999.
        (percent, "%") => format!("{percent}e-2").parse().map_err(|_| fix())?,
        _ => return Err(fix()),
    };
    match value {
        0.0..=1.0 => Ok(value),
        2.0..=100.0 if !text.contains('%') => Err(format!("is above 1: for a percentage write {value}%")),
        _ => Err(fix()),
    }
}

pub(super) fn required_fraction(text: &str) -> Result<f64, String> {
    Some(fraction(text)?).filter(|&value| value > 0.0).ok_or_else(|| "must be above 0, such as 0.98 or 98%".into())
}

pub(super) fn complexity(text: &str) -> Result<f64, String> {
    let spelled = |c: char| match c {
        ' ' | '^' | '*' | '(' | ')' | '-' | '_' => None,
        '²' => Some('2'),
        '³' => Some('3'),
        _ => Some(c.to_ascii_lowercase()),
    };
    let class: String = text.chars().filter_map(spelled).collect();
    let class = class.strip_prefix('o').unwrap_or(&class);
    let power = class.strip_prefix('n').and_then(|power| power.parse::<u8>().ok());
    match class {
        "n" | "n1" | "logn" | "nlogn" | "linear" => Ok(1.0),
        "quadratic" | "cubic" => Ok(1.5),
        _ if power.is_some_and(|power| power >= 2) => Ok(1.5),
        _ => plain(text, |cf| cf > 0.0, "must be a number above 0 or a class, such as cf:1.5, cf:n or cf:n2"),
    }
}

pub(super) fn name(text: &str, example: &str) -> Result<String, String> {
    if text.is_empty() || text.len() > MAX_NAME_BYTES || text.contains(|c: char| c.is_control() || c == '\u{fffd}') {
        return Err(format!("must be a name of 1 to {MAX_NAME_BYTES} bytes of UTF-8, such as {example}"));
    }
    Ok(app_name(text))
}

pub(super) fn work(text: &str) -> Result<Work, String> {
    let (amount, unit) = quantity(text).map_err(|fault| fault.or("must be an amount and a unit, as in work:5000MB"))?;
    Work::new(amount, unit)
}

pub(super) fn seconds(text: &str) -> Result<f64, String> {
    const FIX: &str = "must be a time above 0 with its unit (ns, us, ms, s, min or h), such as 12ms";
    let (amount, unit) = quantity(text).map_err(|fault| fault.or(FIX))?;
    factor(&SECONDS, unit).filter(|_| amount > 0.0).map(|scale| amount * scale).ok_or_else(|| FIX.into())
}

pub(super) fn non_negative(text: &str) -> Result<f64, String> {
    plain(text, |value| value >= 0.0, "must be a number, 0 or above")
}

pub(super) fn count(text: &str) -> Result<f64, String> {
    plain(text, |value| value >= 1.0 && value.fract() == 0.0, "must be a whole number above 0")
}

pub(super) fn switch(text: &str, set: &str, unset: &str) -> Result<bool, String> {
    if text.eq_ignore_ascii_case(set) || text.eq_ignore_ascii_case(unset) {
        Ok(text.eq_ignore_ascii_case(set))
    } else {
        Err(format!("must be {set} or {unset}"))
    }
}

fn plain(text: &str, is_valid: impl Fn(f64) -> bool, fix: &str) -> Result<f64, String> {
    match quantity(text).map_err(|fault| fault.or(fix))? {
        (value, "") if is_valid(value) => Ok(value),
        _ => Err(fix.into()),
    }
}

fn factor(units: &[(&str, f64)], unit: &str) -> Option<f64> {
    units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)).map(|&(_, factor)| factor)
}

enum NumberFault {
    Malformed,
    AmbiguousComma,
}

impl NumberFault {
    fn or(self, fix: &str) -> String {
        match self {
            Self::Malformed => fix.into(),
            Self::AmbiguousComma => "has a comma that may mark thousands or decimals: drop it, or write a point".into(),
        }
    }
}

/// The number that `text` begins with, and the unit behind it.
fn quantity(text: &str) -> Result<(f64, &str), NumberFault> {
    let digits = |text: &str, also: &[u8]| text.bytes().take_while(|b| b.is_ascii_digit() || also.contains(b)).count();
    let (mantissa, rest) = text.split_at(digits(text, b".,"));
    let power = rest.strip_prefix(['e', 'E']).map(|signed| signed.strip_prefix(['+', '-']).unwrap_or(signed));
    let (exponent, unit) = rest.split_at(match power {
        Some(power) if digits(power, b"") > 0 => rest.len() - power.len() + digits(power, b""),
        _ => 0,
    });
    let value: Result<f64, _> = match mantissa.split_once(',') {
        Some((first, rest)) => (without_commas(first, rest)? + exponent).parse(),
        None => text[..text.len() - unit.len()].parse(),
    };
    let value = value.map_err(|_| NumberFault::Malformed)?;
    if value != 0.0 && !MAGNITUDES.contains(&value) {
        return Err(NumberFault::Malformed);
    }
    Ok((value, unit.trim_start()))
}

/// The digits before a number's first comma and after it, as one number.
fn without_commas(first: &str, rest: &str) -> Result<String, NumberFault> {
    let whole = rest.split('.').next().unwrap_or(rest);
    let in_thousands =
        (1..=3).contains(&first.len()) && !first.starts_with('0') && whole.split(',').all(|group| group.len() == 3);
    match (in_thousands, rest.contains([',', '.'])) {
        (true, true) => Ok([first, &rest.replace(',', "")].concat()),
        (true, false) => Err(NumberFault::AmbiguousComma),
        (false, _) => Ok([first, rest].join(".")),
    }
}
