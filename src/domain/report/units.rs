//! Energy and carbon in the unit that suits their size.

use crate::domain::factors::JOULES_PER_KWH;
use crate::domain::text::figure;

pub fn energy(joules: f64) -> String {
    scaled(joules / JOULES_PER_KWH, &[(1e6, "GWh"), (1e3, "MWh"), (1.0, "kWh"), (1e-3, "Wh")])
}

pub fn carbon(grams: f64) -> String {
    scaled(grams, &[(1e6, "tCO2e"), (1e3, "kgCO2e"), (1.0, "gCO2e")])
}

/// `units` come largest first.
fn scaled(amount: f64, units: &[(f64, &str)]) -> String {
    let (size, unit) = units.iter().find(|(size, _)| amount.abs() >= *size).unwrap_or(&units[units.len() - 1]);
    format!("{} {unit}", figure(amount / size))
}
