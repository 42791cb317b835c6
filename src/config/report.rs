//! `[budget]`, `[metrics]` and `[retention]`.

use serde::{Deserialize, Deserializer, de};

use crate::domain::time::Timestamp;

/// Receipts and balances may come this late from a node that was away, and must find what they belong to.
pub const MIN_DETAIL_DAYS: u32 = 30;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BudgetSettings {
    pub enforce: Enforcement,
}

/// What happens to a new job of an account whose budget is spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Enforcement {
    #[default]
    Warn,
    Refuse,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct MetricsSettings {
    /// /metrics shows everything, whatever `PrivateData` says. Anyone who reaches the port can read it.
    pub ignore_private_data: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RetentionSettings {
    /// None keeps everything.
    #[serde(deserialize_with = "days")]
    detail_days: Option<u32>,
}

impl RetentionSettings {
    /// Detail from before this is dropped.
    pub fn horizon(&self, now: Timestamp) -> Option<Timestamp> {
        self.detail_days.map(|days| now.plus_seconds(-86_400.0 * f64::from(days)))
    }
}

fn days<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    match u32::deserialize(input)? {
        days @ MIN_DETAIL_DAYS.. => Ok(Some(days)),
        _ => Err(de::Error::custom(format!("must be {MIN_DETAIL_DAYS} days or more"))),
    }
}
