//! The size of a job.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::domain::job::Job;

/// Over all nodes; 0 is unknown or none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Size {
    pub gpus: u32,
    pub cores: u32,
    pub nodes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    Gpus,
    Cores,
    Nodes,
}

impl Measure {
    /// `1 core`, `4 GPUs`.
    pub fn count(self, amount: u32) -> String {
        let counted = format!("{amount} {self}");
        if amount == 1 { counted.trim_end_matches('s').into() } else { counted }
    }

    /// The finest measure that all of `sizes` have.
    pub fn common(sizes: impl Iterator<Item = Size> + Clone) -> Option<Self> {
        [Self::Gpus, Self::Cores, Self::Nodes]
            .into_iter()
            .find(|&measure| sizes.clone().all(|size| size.get(measure) > 0))
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gpus => "GPUs",
            Self::Cores => "cores",
            Self::Nodes => "nodes",
        })
    }
}

impl Size {
    pub fn of(job: &Job) -> Self {
        Self { gpus: job.gpus, cores: job.cores, nodes: job.nodes }
    }

    pub fn get(self, measure: Measure) -> u32 {
        match measure {
            Measure::Gpus => self.gpus,
            Measure::Cores => self.cores,
            Measure::Nodes => self.nodes,
        }
    }

    /// How many times `other` this is, by the finest measure that both have; 1 if there is none.
    pub fn over(self, other: Self) -> f64 {
        let measure = Measure::common([self, other].into_iter());
        measure.map_or(1.0, |measure| f64::from(self.get(measure)) / f64::from(other.get(measure)))
    }
}
