//! Energy, carbon and time in the unit that suits their size.

use crate::domain::factors::JOULES_PER_KWH;
use crate::domain::text::figure;

pub fn energy(joules: f64) -> String {
    scaled(joules / JOULES_PER_KWH, &[(1e6, "GWh"), (1e3, "MWh"), (1.0, "kWh"), (1e-3, "Wh")])
}

pub fn carbon(grams: f64) -> String {
    scaled(grams, &[(1e6, "tCO2e"), (1e3, "kgCO2e"), (1.0, "gCO2e")])
}

/// In Slurm's units, where a GB is 1,024 MB.
pub(crate) fn memory(megabytes: f64) -> String {
    scaled(megabytes.round(), &[(1024.0 * 1024.0, "TB"), (1024.0, "GB"), (1.0, "MB")])
}

/// As sacct prints it: `1-02:03:04`.
pub(crate) fn duration(seconds: f64) -> String {
    let seconds = seconds.round() as u64;
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    if seconds < 86_400 { clock } else { format!("{}-{clock}", seconds / 86_400) }
}

/// In one unit, for advice.
pub(crate) fn rough_duration(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.2} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.0} h", seconds / 3600.0),
    }
}

/// Of a part from 0 to 1. Neither a little of something reads as none, nor nearly all as all.
pub(crate) fn percent(part: f64) -> String {
    match 100.0 * part {
        share if share > 0.0 && share < 0.5 => "<1%".into(),
        share if (99.5..99.999_999).contains(&share) => ">99%".into(),
        share => format!("{share:.0}%"),
    }
}

/// `units` come largest first.
fn scaled(amount: f64, units: &[(f64, &str)]) -> String {
    let (size, unit) = units.iter().find(|(size, _)| amount.abs() >= *size).unwrap_or(&units[units.len() - 1]);
    format!("{} {unit}", figure(amount / size))
}
