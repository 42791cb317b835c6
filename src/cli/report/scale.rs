//! The unit and the decimals of one column, so that its points line up.

use crate::domain::factors::JOULES_PER_KWH;

/// A larger unit is taken once the total is this many of it.
const NEXT_UNIT: f64 = 10.0;

/// A sum that stands alone, in no column.
pub fn money(cost: f64, currency: &str) -> String {
    format!("{} {currency}", Scale::for_money(Some(cost)).of(Some(cost)))
}

#[derive(Clone, Copy)]
pub struct Scale {
    pub unit: &'static str,
    /// In joules, grams or money.
    size: f64,
    decimals: usize,
}

impl Scale {
    /// Shows four digits of `total`, and has at least `least` decimals.
    fn new(total: Option<f64>, (size, unit): (f64, &'static str), least: usize) -> Self {
        let needed =
            total.filter(|total| total.is_normal()).map_or(0.0, |total| 3.0 - (total / size).abs().log10().floor());
        Self { unit, size, decimals: (needed as usize).clamp(least, 9) }
    }

    pub fn for_joules(total: Option<f64>) -> Self {
        let unit = match total.map_or(1.0, |joules| joules.abs() / JOULES_PER_KWH) {
            ..1.0 => (3600.0, "Wh"),
            kwh if kwh < NEXT_UNIT * 1e3 => (JOULES_PER_KWH, "kWh"),
            kwh if kwh < NEXT_UNIT * 1e6 => (JOULES_PER_KWH * 1e3, "MWh"),
            _ => (JOULES_PER_KWH * 1e6, "GWh"),
        };
        Self::new(total, unit, 1)
    }

    pub fn for_grams(total: Option<f64>) -> Self {
        let larger = [(1e6, "tCO2e"), (1e3, "kgCO2e")].into_iter().find(|(size, _)| total >= Some(NEXT_UNIT * size));
        Self::new(total, larger.unwrap_or((1.0, "gCO2e")), 0)
    }

    pub fn for_money(total: Option<f64>) -> Self {
        Self::new(total.filter(|total| total.abs() < 1.0), (1.0, ""), 2)
    }

    /// A little never reads as nothing.
    pub fn of(self, value: Option<f64>) -> String {
        let (decimals, Some(value)) = (self.decimals, value.map(|value| value / self.size)) else {
            return "unknown".into();
        };
        let last_digit = 0.1f64.powi(decimals as i32);
        match value > 0.0 && value <= last_digit / 2.0 {
            true => format!("<{last_digit:.decimals$}"),
            false => format!("{value:.decimals$}"),
        }
    }

    pub fn of_kwh(self, kwh: Option<f64>) -> String {
        self.of(kwh.map(|kwh| kwh * JOULES_PER_KWH))
    }

    /// A star marks a figure that lacks the energy with no factor.
    pub fn of_known(self, whole: Option<f64>, known: Option<f64>) -> String {
        self.of(whole.or(known)) + if whole.is_none() && known.is_some() { "*" } else { "" }
    }
}
