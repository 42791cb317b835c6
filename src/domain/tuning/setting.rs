//! A power cap or a clock, as a job asks for it and as it was in force.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Written as `250W` or `2000MHz`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Setting {
    Watts(u32),
    Megahertz(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be auto, off, or a whole number of watts or megahertz, such as 250W or 2000MHz")]
pub struct BadSetting;

impl Setting {
    /// Above any card's watts and any clock.
    pub const MAX: u32 = 100_000;
    pub(crate) const UNITS: [&str; 3] = ["w", "mhz", "ghz"];

    pub fn value(self) -> u32 {
        let (Self::Watts(value) | Self::Megahertz(value)) = self;
        value
    }

    /// Another value in the same unit.
    pub fn with(self, value: u32) -> Self {
        match self {
            Self::Watts(_) => Self::Watts(value),
            Self::Megahertz(_) => Self::Megahertz(value),
        }
    }
}

impl FromStr for Setting {
    type Err = BadSetting;

    fn from_str(text: &str) -> Result<Self, BadSetting> {
        let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).ok_or(BadSetting)?);
        let number: f64 = number.trim().replace(',', ".").parse().map_err(|_| BadSetting)?;
        let (kind, value): (fn(u32) -> Self, f64) = match unit.trim().to_ascii_lowercase().as_str() {
            "w" if !text.contains(',') => (Self::Watts, number),
            "mhz" if !text.contains(',') => (Self::Megahertz, number),
            "ghz" => (Self::Megahertz, number * 1e3),
            _ => return Err(BadSetting),
        };
        let is_whole = (value - value.round()).abs() < 1e-6 && (1.0..=Self::MAX.into()).contains(&value);
        is_whole.then(|| kind(value.round() as u32)).ok_or(BadSetting)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Watts(watts) => write!(f, "{watts}W"),
            Self::Megahertz(megahertz) => write!(f, "{megahertz}MHz"),
        }
    }
}

/// The value of the tag `tune`, and of a partition's `default`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Wish {
    #[default]
    Off,
    Auto,
    Fixed(Setting),
}

impl FromStr for Wish {
    type Err = BadSetting;

    fn from_str(text: &str) -> Result<Self, BadSetting> {
        match text {
            _ if text.eq_ignore_ascii_case("off") => Ok(Self::Off),
            _ if text.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => text.parse().map(Self::Fixed),
        }
    }
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::Auto => f.write_str("auto"),
            Self::Fixed(setting) => setting.fmt(f),
        }
    }
}

macro_rules! as_text {
    ($($kind:ty),+) => {$(
        impl From<$kind> for String {
            fn from(value: $kind) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $kind {
            type Error = BadSetting;

            fn try_from(text: String) -> Result<Self, BadSetting> {
                text.parse()
            }
        }
    )+};
}

as_text!(Setting, Wish);

/// What was done to the hardware under a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tuned {
    /// One of the site's list. None for a mixed job that was imported, or whose node could not read its journal.
    pub asked: Option<Setting>,
    /// As the hardware read it back. None where it did not hold on all of the job's hardware for all of its time.
    pub in_force: Option<Setting>,
}

impl Tuned {
    /// The record's word for a setting that held only in part.
    pub const MIXED: &str = "mixed";
    pub(crate) const SOMEHOW_MIXED: Self = Self { asked: None, in_force: None };

    pub fn throughout(setting: Setting) -> Self {
        Self { asked: Some(setting), in_force: Some(setting) }
    }

    pub fn in_part(setting: Setting) -> Self {
        Self { asked: Some(setting), in_force: None }
    }

    /// From the record's word.
    pub(crate) fn of_word(word: &str) -> Option<Self> {
        if word == Self::MIXED { Some(Self::SOMEHOW_MIXED) } else { word.parse().ok().map(Self::throughout) }
    }

    /// For a whole job, from each of its nodes in each of its attempts.
    pub(crate) fn of_parts(parts: impl Iterator<Item = Option<Self>> + Clone) -> Option<Self> {
        let first = parts.clone().flatten().next()?;
        let is_uniform = parts.into_iter().all(|part| part == Some(first));
        Some(Self { in_force: first.in_force.filter(|_| is_uniform), ..first })
    }
}

impl fmt::Display for Tuned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.in_force {
            Some(setting) => setting.fmt(f),
            None => f.write_str(Self::MIXED),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_read_as_people_write_it() {
        let read = |text: &str| text.parse::<Wish>().ok().map(String::from);
        for (text, meant) in [("250w", "250W"), ("250 W", "250W"), ("2.4GHz", "2400MHz"), ("1,2ghz", "1200MHz")] {
            assert_eq!(read(text).as_deref(), Some(meant));
        }
        for bad in ["", "250", "W", "0W", "-5W", "250.5W", "1,000W", "1e3W", "250kW", "999999MHz", "nanW", "on"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_job_names_a_setting_only_if_every_node_had_it() {
        let [capped, lower] = [250, 200].map(|watts| Some(Tuned::throughout(Setting::Watts(watts))));
        let word = |parts: &[Option<Tuned>]| Tuned::of_parts(parts.iter().copied()).map(|tuned| tuned.to_string());
        assert_eq!(word(&[None, None]), None);
        assert_eq!(word(&[capped, capped]).unwrap(), "250W");
        assert_eq!(word(&[None, capped]).unwrap(), "mixed");
        assert_eq!(word(&[capped, lower]).unwrap(), "mixed");
    }
}
