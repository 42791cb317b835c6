//! Totals of energy, carbon and cost: what a report holds, and how jobs and the nodes' books add up to it.

mod calendar;
mod embodied;
mod facility;
mod methods;
mod names;
mod ratios;
mod rows;
mod sums;
mod tally;
#[cfg(test)]
mod tests;
pub mod units;
mod usage;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::calendar::{Calendar, Step};
pub(crate) use self::embodied::Census;
pub use self::embodied::Embodied;
pub use self::facility::{Facility, Gap};
pub(crate) use self::methods::fitted_on;
pub use self::methods::{Citation, sentence};
pub(crate) use self::names::BETWEEN_KEYS;
pub(crate) use self::rows::Rows;
pub use self::tally::Tally;
pub use self::usage::Usage;
use super::energy::Sourced;
use super::factors::{Factor, Footprint, JOULES_PER_KWH, Kind};
use super::waste::Waste;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum By {
    Account,
    User,
    App,
    Partition,
    Month,
    Day,
    /// One total for each job array
    Array,
    /// A Snakemake rule or a Nextflow process
    Rule,
    /// One run of Snakemake
    Workflow,
    /// The `project` tag
    Project,
    Year,
    Quarter,
    Node,
}

impl By {
    pub fn step(self) -> Option<Step> {
        match self {
            Self::Month => Some(Step::Month),
            Self::Day => Some(Step::Day),
            Self::Year => Some(Step::Year),
            Self::Quarter => Some(Step::Quarter),
            _ => None,
        }
    }
}

impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a row's part of the idle and system energy goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Spread {
    /// The energy of its jobs
    Energy,
    /// The cores that its jobs reserved, times their run time
    CoreHours,
    /// The same for each row
    Equal,
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Totals<R = Vec<Row>> {
    #[serde(default)]
    pub rows: R,
    /// A job that spans two periods is in the rows of both, and counts once here.
    pub total: Row,
    /// Only in a report on the whole cluster, once its nodes have sent their books.
    pub cluster: Option<Books>,
    /// The same for each period.
    pub cluster_periods: Vec<Books>,
    pub factors: Vec<Factor>,
    pub currency: Option<String>,
}

/// None is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    /// In the nodes, without PUE.
    pub joules: Option<f64>,
    pub kwh: Option<f64>,
    /// With PUE, as are carbon and cost where it is known.
    pub facility_kwh: Option<f64>,
    pub co2e_g: Option<f64>,
    pub cost: Option<f64>,
    /// Of the energy that has a factor.
    #[serde(default)]
    pub co2e_known_g: Option<f64>,
    #[serde(default)]
    pub cost_known: Option<f64>,
}

impl Amount {
    pub fn unpriced(joules: f64) -> Self {
        Self { joules: Some(joules), kwh: Some(tidy(joules / JOULES_PER_KWH)), ..Self::default() }
    }
}

impl From<&Footprint> for Amount {
    fn from(footprint: &Footprint) -> Self {
        Self {
            facility_kwh: footprint.get(Kind::Pue).map(|joules| tidy(joules / JOULES_PER_KWH)),
            co2e_g: footprint.get(Kind::Carbon).map(tidy),
            cost: footprint.get(Kind::Price).map(tidy),
            co2e_known_g: footprint.known(Kind::Carbon).map(tidy),
            cost_known: footprint.known(Kind::Price).map(tidy),
            ..Self::unpriced(tidy(footprint.joules))
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// Empty for the jobs that have no account, app or the like.
    pub key: String,
    /// The second key, in a report by two that are not times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subkey: Option<String>,
    /// The year, quarter, month or day, in a report that is by one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period: Option<String>,
    pub jobs: u64,
    /// The jobs whose energy is not known, and those of which a node or an attempt is missing.
    pub unknown: u64,
    pub partial: u64,
    #[serde(flatten)]
    pub amount: Amount,
    #[serde(flatten)]
    pub sources: Sources,
    pub boundaries: Vec<BoundaryPart>,
    pub failed_j: f64,
    pub overkill_j: f64,
    #[serde(default)]
    pub idle_cores_j: f64,
    #[serde(default)]
    pub idle_gpus_j: f64,
    /// The sum of those four.
    #[serde(default)]
    pub wasted_j: Option<f64>,
    /// From making the nodes, apart from `co2e_g`. It leaves out the `no_embodied` jobs.
    #[serde(default)]
    pub embodied_g: Option<f64>,
    #[serde(default)]
    pub no_embodied: u64,
    /// Whole-node figures of jobs that may have shared their nodes.
    pub maybe_shared_j: f64,
    /// The part of `inferred_j` that was estimated from the metered jobs of the same partition.
    #[serde(default)]
    pub calibrated_j: f64,
    /// Used at times that have no such factor.
    pub no_carbon_j: f64,
    pub no_price_j: f64,
    pub no_pue_j: f64,
    /// Only by app, and there one for each set of runs that compare with each other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cr: Vec<CrSummary>,
    /// The row's part of idle and system, and that plus its own jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<Amount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charged: Option<Amount>,
}

impl Row {
    pub(crate) fn waste(&self) -> Waste {
        let Self { failed_j, overkill_j, idle_cores_j, idle_gpus_j, .. } = *self;
        Waste { failed_j, overkill_j, idle_cores_j, idle_gpus_j }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub metered_j: f64,
    pub inferred_j: f64,
    pub assigned_j: f64,
}

impl From<Sourced<f64>> for Sources {
    fn from(joules: Sourced<f64>) -> Self {
        Self { metered_j: tidy(joules.metered), inferred_j: tidy(joules.inferred), assigned_j: tidy(joules.assigned) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoundaryPart {
    #[serde(rename = "box")]
    pub boundary: String,
    #[serde(flatten)]
    pub sources: Sources,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CrSummary {
    /// Empty for a shared app.
    pub owner: String,
    pub unit: String,
    #[serde(rename = "box")]
    pub boundary: String,
    pub runs: u64,
    pub lowest: f64,
    pub median: f64,
    pub highest: f64,
}

/// `jobs_j + unsettled_j + idle_j + system_j = meter_j`, and `jobs_j + outside_j` is the energy in the rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Books {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period: Option<String>,
    pub meter_j: f64,
    pub jobs_j: f64,
    /// Charged by the nodes to jobs that still run or are not scored yet.
    pub unsettled_j: f64,
    pub idle_j: f64,
    pub system_j: f64,
    /// In the rows but on no node's books: imported, taken from Slurm's accounting, a cryostat's or a calibration's.
    pub outside_j: f64,
    pub meter: Amount,
    pub idle: Amount,
    pub system: Amount,
    #[serde(default)]
    pub unsettled: Amount,
    /// The rows, with unsettled, idle and system.
    #[serde(default)]
    pub all: Amount,
    /// The meters by how they were read.
    pub sources: Sources,
}

/// Twelve digits: finer than any meter, and free of the noise that summing leaves in the last ones.
pub(crate) fn tidy(value: f64) -> f64 {
    if value == 0.0 {
        return 0.0;
    }
    format!("{value:.11e}").parse().unwrap_or(value)
}
