//! A site's own command or file, such as a PDU's outlet or an edge board's rail.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::process::TASK_VARIABLE;
use super::source::{Failure, Host, Opened, Plan, Source};
use super::sysfs::unreadable;
use crate::config::{SiteBoundary, SiteSensor, Unit};
use crate::domain::meter::{Observation, Rank, Reading, Sensor, Zone};
use crate::domain::text::printable;
use crate::files;

pub(crate) const FAMILY: &str = "site";
const MAX_BYTES: u64 = 64 << 10;

pub(super) fn plans(host: &Host) -> impl Iterator<Item = Plan> {
    host.settings.site.iter().map(|site| Plan::new(host, &format!("{FAMILY}:{}", site.name), site.poll_seconds))
}

/// Puts each declared sensor in its zone even when its process has failed or is yet to speak,
/// so that one power supply of two never passes for the node.
pub(super) fn place(host: &Host, seen: &mut Vec<Observation>) {
    for sensor in host.settings.site.iter().map(sensor) {
        match seen.iter_mut().find(|seen| seen.sensor.id == sensor.id) {
            Some(seen) => seen.sensor = sensor,
            None => seen.push(Observation::new(sensor, Err("it has given no reading yet".into()))),
        }
    }
}

fn sensor(site: &SiteSensor) -> Sensor {
    let zone = match site.boundary {
        SiteBoundary::Node => Zone::Node,
        SiteBoundary::Cpu => Zone::Cpu,
        SiteBoundary::Dram => Zone::Dram,
        SiteBoundary::Gpu => Zone::Gpu(site.card),
    };
    Sensor { period: site.poll_seconds, ..Sensor::new(format!("{FAMILY}:{}", site.name), zone, Rank::Declared) }
}

pub(super) fn open(host: &Host, name: &str) -> Opened {
    let site = host.settings.site.iter().find(|site| site.name == name);
    Ok(Box::new(site.ok_or_else(|| format!("there is no site sensor {name}"))?.clone()))
}

impl Source for SiteSensor {
    fn read(&mut self) -> Result<Vec<Observation>, Failure> {
        let text = match &self.file {
            Some(path) => read_file(path, self.max_age_seconds),
            None => run(&self.command),
        };
        let reading = text.and_then(|text| parse(&text, self.after.as_deref(), self.unit));
        Ok(vec![Observation::new(sensor(self), reading.map_err(|cause| printable(&cause)))])
    }
}

fn read_file(path: &Path, max_age_seconds: Option<f64>) -> Result<String, String> {
    let text = files::read_text(path, MAX_BYTES).map_err(|cause| unreadable(path, &cause))?;
    let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|written| written.elapsed().ok());
    match max_age_seconds.zip(age) {
        Some((most, age)) if age.as_secs_f64() > most => Err(format!("{} is older than {most} s", path.display())),
        _ => Ok(text),
    }
}

/// The time-out is the supervisor's, which ends this process together with all that it started.
fn run(words: &[String]) -> Result<String, String> {
    let (program, arguments) = words.split_first().ok_or("the command is empty")?;
    let failed = |cause| format!("cannot run {program}: {cause}");
    let mut command = Command::new(program);
    command.args(arguments).env_remove(TASK_VARIABLE).env("LC_ALL", "C").stdout(Stdio::piped());
    let mut child = command.spawn().map_err(failed)?;
    let mut output = Vec::new();
    let read = child.stdout.take().map(|pipe| pipe.take(MAX_BYTES + 1).read_to_end(&mut output));
    if output.len() as u64 > MAX_BYTES {
        child.kill().and_then(|()| child.wait()).map_err(failed)?;
        return Err(format!("{program} printed more than {MAX_BYTES} bytes"));
    }
    let status = child.wait().map_err(failed)?;
    read.transpose().map_err(failed)?;
    if status.success() {
        Ok(String::from_utf8_lossy(&output).into())
    } else {
        Err(format!("{program} failed: {status}"))
    }
}

/// One number, with or without its unit, alone or on the line after the text `after`.
pub fn parse(text: &str, after: Option<&str>, unit: Unit) -> Result<Reading, String> {
    let value = match after {
        Some(label) => {
            let rest = after_label(text, label).ok_or_else(|| format!("its output has no {label:?}"))?;
            rest.trim_start_matches([':', '=', '"', ' ', '\t']).lines().next().unwrap_or_default()
        }
        None => text.trim().trim_matches('"'),
    };
    let bad = |problem: &str| format!("it gave {:?}, {problem}", value.chars().take(40).collect::<String>());
    let numeric = |c: char| c.is_ascii_digit() || "+-.,eE".contains(c);
    let (digits, rest) = value.split_at(value.find(|c| !numeric(c)).unwrap_or(value.len()));
    let digits = digits.trim_end_matches(',');
    if digits.split_once(',').is_some_and(|(_, decimals)| decimals.len() == 3) {
        return Err(bad("in which the comma may mean decimals or thousands; print a point, or neither"));
    }
    let number = digits.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    let number = number.ok_or_else(|| bad("which is not a reading; `after` names the text before the number"))?;
    let word = rest.split(|c: char| c.is_whitespace() || ",;\"()[]".contains(c)).find(|word| !word.is_empty());
    let printed = word.and_then(|word| unit_named(word.trim_end_matches('.')));
    match printed {
        Some(printed) if printed != unit => Err(bad("which is not in the declared unit")),
        _ if after.is_none() && rest.split_whitespace().count() > usize::from(printed.is_some()) => {
            Err(bad("which is more than a number; `after` names the text before the right one"))
        }
        _ => Ok(unit.reading(number)),
    }
}

/// Only a whole word is the label: `n1` is in neither `gn1` nor `n12`. A number may follow a letter at once.
fn after_label<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    let sides = text.match_indices(label).map(|(at, _)| (&text[..at], &text[at + label.len()..]));
    let runs_on = |left: &str, right: &str, kind: fn(char) -> bool| left.ends_with(kind) && right.starts_with(kind);
    let mut whole = sides.filter(|(before, rest)| {
        !runs_on(before, label, char::is_alphanumeric)
            && !runs_on(label, rest, char::is_numeric)
            && !runs_on(label, rest, char::is_alphabetic)
    });
    whole.next().map(|(_, rest)| rest)
}

pub(super) fn unit_named(word: &str) -> Option<Unit> {
    Unit::deserialize(IntoDeserializer::<serde::de::value::Error>::into_deserializer(word)).ok()
}

impl Unit {
    pub(super) fn reading(self, value: f64) -> Reading {
        let counter = |microjoules: f64| Reading::counter((value * microjoules).round() as u64);
        match self {
            Self::Microwatts => Reading::power(value / 1e6),
            Self::Milliwatts => Reading::power(value / 1e3),
            Self::Watts => Reading::power(value),
            Self::Kilowatts => Reading::power(value * 1e3),
            Self::Microjoules => counter(1.0),
            Self::Millijoules => counter(1e3),
            Self::Joules => counter(1e6),
            Self::WattHours => counter(3.6e9),
            Self::KilowattHours => counter(3.6e12),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_as_tools_print_it() {
        for text in ["215.5", " 215.5 W\r\n", "215,5", "\"215.5\"", "2.155e2", "+215.5Watts"] {
            assert_eq!(parse(text, None, Unit::Watts), Ok(Reading::power(215.5)), "{text}");
        }
        for text in ["volts: 230\noutlet 3: 215.5 W (ok)\n", r#"{"volts": 230, "outlet 3": 215.5, "amps": 1}"#] {
            assert_eq!(parse(text, Some("outlet 3"), Unit::Watts), Ok(Reading::power(215.5)), "{text}");
        }
        assert_eq!(parse("1.5 kWh", None, Unit::KilowattHours), Ok(Reading::counter(5_400_000_000_000)));
    }

    #[test]
    fn a_label_is_not_found_inside_a_longer_name() {
        let text = "n12 500\ngn1 900\nn1 300\nPowerCap 800\nPower215";
        for (label, watts) in [("n1", 300.0), ("n12", 500.0), ("Power", 215.0)] {
            assert_eq!(parse(text, Some(label), Unit::Watts), Ok(Reading::power(watts)), "{label}");
        }
        assert!(parse("n12 500", Some("n1"), Unit::Watts).unwrap_err().contains("has no"));
    }

    #[test]
    fn another_unit_is_noticed_among_other_text() {
        for text in [r#"{"power":"1.2 kW"}"#, "power: 1.2kW, ok", "power 1.2 (kW)", "power 1.2 KW", "power 7 kwh."] {
            assert!(parse(text, Some("power"), Unit::Watts).unwrap_err().contains("declared unit"), "{text}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        let cases = [
            ("", "not a reading"),
            ("N/A", "not a reading"),
            ("-5", "not a reading"),
            ("1e999", "not a reading"),
            ("1,234", "decimals or thousands"),
            ("1 234", "more than a number"),
            ("200\n180", "more than a number"),
            ("1.2 kW", "declared unit"),
        ];
        for (text, cause) in cases {
            assert!(parse(text, None, Unit::Watts).unwrap_err().contains(cause), "{text}");
        }
    }
}
