//! The units in which factors are published, and the sizes that can be believed.

use unicode_normalization::UnicodeNormalization;

use super::Kind;
use crate::domain::text::significant;

/// In kWh.
const ENERGIES: [(&str, f64); 4] = [("wh", 1e-3), ("kwh", 1.0), ("mwh", 1e3), ("gwh", 1e6)];
/// In grams.
const MASSES: [(&[&str], f64); 4] = [
    (&["g", "gr", "gram", "grams"], 1.0),
    (&["kg"], 1e3),
    (&["t", "tonne", "tonnes"], 1e6),
    (&["lb", "lbs", "pounds"], 453.592_37),
];
/// Each with its currency where the word tells it, and its size in that.
const MONEY: [(&[&str], Option<&str>, f64); 6] = [
    (&["€", "euro", "euros"], Some("EUR"), 1.0),
    (&["£"], Some("GBP"), 1.0),
    (&["p", "pence"], Some("GBP"), 0.01),
    (&["eurocent", "eurocents"], Some("EUR"), 0.01),
    (&["c", "ct", "cent", "cents", "¢", "øre", "öre", "ore", "rp"], None, 0.01),
    (&["$", "kr", "price"], None, 1.0),
];
/// Currencies, with a mean price of a kWh that no market reaches in them.
const DEAREST: [(&[&str], f64); 3] = [
    (&["EUR", "USD", "GBP", "CHF", "CAD", "AUD", "NZD", "SGD"], 3.0),
    (&["SEK", "NOK", "DKK", "PLN", "RON", "CNY", "BRL"], 20.0),
    (&["CZK", "INR", "JPY", "HUF", "ISK"], 500.0),
];
/// Power, other units of energy, and a bare mass. MOER is WattTime's rate, in lbs/MWh.
const OTHER_UNITS: [&str; 16] = [
    "w", "kw", "mw", "gw", "kva", "mj", "gj", "mmbtu", "therm", "lb", "lbs", "pounds", "ton", "tons", "tonnes", "moer",
];
const CHEAPEST: f64 = 0.001;
/// Lignite alone is about 1,200.
const GRIDS: std::ops::RangeInclusive<f64> = 1.0..=1500.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub kind: Kind,
    /// As in `lbs/MWh`.
    pub name: String,
    pub currency: Option<String>,
    /// In grams or in the currency, and per so many kWh.
    size: f64,
    per_kwh: f64,
}

impl Unit {
    /// The unit within a heading or a cell, such as `Price [EUR/MWh]`, `gCO2eq/kWh` or `lbs_per_mwh`.
    pub fn find(text: &str) -> Option<Self> {
        let spaced: String = shortened(text)
            .nfkc()
            .flat_map(|c| if "€£$¢/".contains(c) { vec![' ', c, ' '] } else { vec![c] })
            .collect();
        let words: Vec<_> = spaced.split(|c: char| !c.is_alphanumeric() && !"€£$¢/".contains(c)).collect();
        let mut words = words.into_iter().rev().filter(|word| !word.is_empty());
        let (energy, per_kwh) = words
            .find_map(|word| Some((word, ENERGIES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word))?.1)))?;
        let mut is_rate = false;
        let above = words.by_ref().find_map(|word| {
            let lower = word.to_lowercase();
            is_rate |= ["/", "per"].contains(&lower.as_str());
            let bare = lower.split_once("co2").map(|(bare, _)| bare).or(lower.strip_suffix("co")).unwrap_or(&lower);
            (!["", "/", "per", "e", "eq"].contains(&bare)).then(|| (word, bare.to_owned()))
        });
        let (written, bare) = above.unwrap_or_default();
        let before = words.next().unwrap_or_default();
        // A lone c may be a tariff's name, unless it touches the sign.
        let in_cents = ["ct", "cts", "cent", "cents", "centimes"].contains(&before.to_lowercase().as_str())
            || (before == "c" && text.contains(&format!("c{written}")));
        let cents = if in_cents { "cents of " } else { "" };
        let unit = |kind, currency: Option<&str>, size| Self {
            kind,
            name: format!("{cents}{}/{energy}", if bare == "price" { "" } else { written }),
            currency: currency.map(String::from),
            size,
            per_kwh,
        };
        let code = bare.to_uppercase();
        let is_code = ceiling(&code).is_some()
            || (is_rate && written.len() == 3 && written.bytes().all(|byte| byte.is_ascii_uppercase()));
        if let Some((_, grams)) = MASSES.iter().find(|(names, _)| names.contains(&bare.as_str())) {
            Some(unit(Kind::Carbon, None, *grams))
        } else if let Some((_, currency, size)) = MONEY.iter().find(|(names, ..)| names.contains(&bare.as_str())) {
            let named = Some(if before == "€" { "EUR".into() } else { before.to_uppercase() });
            let named = named.filter(|code| ceiling(code).is_some());
            Some(unit(Kind::Price, currency.or(named.as_deref()), if in_cents { 0.01 } else { *size }))
        } else if is_code {
            Some(unit(Kind::Price, Some(&code), if in_cents { 0.01 } else { 1.0 }))
        } else {
            // An amount of energy, or so much of something unknown for each.
            let kind = if is_rate { Kind::Pue } else { Kind::Facility };
            let name = if is_rate { format!("{written}/{energy}") } else { energy.into() };
            Some(Self { kind, name, currency: None, size: per_kwh, per_kwh: 1.0 })
        }
    }

    /// To gCO2e per kWh, money per kWh, or kWh.
    pub fn convert(&self, value: f64) -> f64 {
        value * self.size / self.per_kwh
    }
}

/// With `kWh` for `kilowatt-hour`, and so on.
fn shortened(text: &str) -> String {
    let mut text = text.to_owned();
    if !text.contains("att") && !text.contains("ATT") {
        return text;
    }
    for (prefix, short) in [("kilo", "kWh"), ("mega", "MWh"), ("giga", "GWh")] {
        for hour in ["-hours", "-hour", " hours", " hour", "hours", "hour"] {
            let long = format!("{prefix}watt{hour}");
            if let Some(at) = text.to_ascii_lowercase().find(&long) {
                text.replace_range(at..at + long.len(), short);
            }
        }
    }
    text
}

/// For a heading in which [`Unit::find`] finds none.
pub fn names_another_unit(heading: &str) -> bool {
    heading.split(|c: char| !c.is_alphanumeric()).any(|word| OTHER_UNITS.contains(&word.to_lowercase().as_str()))
}

fn ceiling(currency: &str) -> Option<f64> {
    DEAREST.iter().find(|(codes, _)| codes.iter().any(|code| code.eq_ignore_ascii_case(currency))).map(|found| found.1)
}

/// Says so where a mean looks like one in another unit. Zero is a figure that a contract can give.
pub fn doubt(kind: Kind, mean: f64, currency: Option<&str>) -> Option<String> {
    let size = significant(mean);
    match kind {
        _ if mean == 0.0 => None,
        Kind::Carbon if !GRIDS.contains(&mean) => Some(format!(
            "no grid has {size} gCO2e/kWh. Give its unit, as in --unit kg/kWh or --unit lbs/MWh; --unit g/kWh stores it as it is"
        )),
        Kind::Price if mean.abs() < CHEAPEST || ceiling(currency.unwrap_or("EUR")).is_some_and(|most| mean > most) => {
            let code = currency.unwrap_or("EUR");
            Some(format!(
                "{size} is an unlikely price for one kWh. Give its unit, as in --unit {code}/MWh or --unit ct/kWh; \
                 --unit {code}/kWh stores it as it is"
            ))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_found_as_publishers_write_them() {
        for (text, kind, currency, one) in [
            ("Carbon intensity gCO₂eq/kWh (direct)", Kind::Carbon, None, 1.0),
            ("gCO?eq/kWh", Kind::Carbon, None, 1.0),
            ("kg CO2e per kWh", Kind::Carbon, None, 1000.0),
            ("co2_lbs_per_mwh", Kind::Carbon, None, 0.453_592_37),
            ("tCO2/MWh", Kind::Carbon, None, 1000.0),
            ("Norge [€/MWh] Originalauflösungen", Kind::Price, Some("EUR"), 0.001),
            ("price_eur_mwh", Kind::Price, Some("EUR"), 0.001),
            ("KRW/kWh", Kind::Price, Some("KRW"), 1.0),
            ("NOK øre/kWh", Kind::Price, Some("NOK"), 0.01),
            ("p/kWh", Kind::Price, Some("GBP"), 0.01),
            ("c€/kWh", Kind::Price, Some("EUR"), 0.01),
            ("€ct/kWh", Kind::Price, Some("EUR"), 0.01),
            ("ct EUR/kWh", Kind::Price, Some("EUR"), 0.01),
            ("Tariff c EUR/kWh", Kind::Price, Some("EUR"), 1.0),
            ("cents per kilowatt-hour", Kind::Price, None, 0.01),
            ("CO2 (pounds per Megawatthour)", Kind::Carbon, None, 0.453_592_37),
            ("Price per MWh", Kind::Price, None, 0.001),
            ("Consumption (MWh)", Kind::Facility, None, 1000.0),
        ] {
            let unit = Unit::find(text).unwrap();
            assert_eq!((unit.kind, unit.currency.as_deref()), (kind, currency), "{text}");
            assert!((unit.convert(1.0) / one - 1.0).abs() < 1e-12, "{text}");
        }
        assert_eq!([Unit::find("Carbon Intensity"), Unit::find("MW")], [None, None]);
    }
}
