//! The questions put to the advisor: `advise`, `tradeoff` and `backtest`.

mod advise;
mod backtest;
mod shelf;
mod tradeoff;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

pub use self::advise::{Advice, Advise, PartitionAdvice};
pub use self::backtest::Backtest;
pub(super) use self::shelf::Shelf;
pub use self::tradeoff::Tradeoff;
use super::Context;
use crate::advisor::carbon_factors;
use crate::domain::advice::{AdviceSettings, Bar, Cluster, ExtraEnergy, Objective};

/// What the caller wants in place of the site's settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Preferences {
    pub objective: Option<Objective>,
    pub max_slowdown: Option<f64>,
    #[serde(default)]
    pub max_extra_energy: Option<ExtraEnergy>,
    /// The first release's `sratio` does not send this, and would refuse an answer with a newer [`Bar`].
    #[serde(default)]
    pub reads_every_bar: bool,
}

impl Preferences {
    fn settings(&self, context: &Context<'_>) -> anyhow::Result<AdviceSettings> {
        ensure!(self.max_slowdown.is_none_or(|cap| cap >= 1.0), "--max-slowdown must be 1 or above, such as 1.5");
        let site = context.config.advice.clone();
        Ok(AdviceSettings {
            objective: self.objective.unwrap_or(site.objective),
            max_slowdown: self.max_slowdown.or(site.max_slowdown),
            max_extra_energy: self.max_extra_energy.unwrap_or(site.max_extra_energy),
            ..site
        })
    }

    fn readable(&self, bar: Option<Bar>) -> Option<Bar> {
        bar.map(|bar| if self.reads_every_bar { bar } else { bar.of_first_release() })
    }
}

/// Whose history is read: the caller's, or that of a user whose every job the caller may see.
fn subject<'a>(user: Option<&'a str>, context: &Context<'a>) -> anyhow::Result<&'a str> {
    let user = user.unwrap_or(&context.viewer.user);
    ensure!(context.viewer.sees_job(user, ""), "other users' jobs are private on this cluster");
    Ok(user)
}

/// Away from a cluster, all that is known of `partitions` is their carbon.
fn recorded_cluster<'a>(partitions: impl Iterator<Item = &'a str>, context: &Context<'_>) -> anyhow::Result<Cluster> {
    Ok(Cluster { carbon: carbon_factors(context.store, partitions)?, ..Cluster::default() })
}

/// Forecasts are kept to seven digits, and more would be noise.
fn tidy(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}
