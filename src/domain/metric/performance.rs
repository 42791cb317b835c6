//! `a`: throughput, latency and scalability against an app's fixed references.

use serde::{Deserialize, Serialize};

use super::Size;
use crate::domain::job::Job;

/// What `a` needs to know of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// The job as sacct prints it. Empty for an imported row, and for figures that the site gave.
    pub label: String,
    pub partition: String,
    pub work: f64,
    pub seconds: f64,
    pub latency_seconds: Option<f64>,
    pub size: Size,
    /// Chosen by the site, and not merely the first good run.
    pub named: bool,
}

impl Reference {
    pub fn of(job: &Job) -> Self {
        Self {
            label: job.label.clone(),
            partition: job.partition.clone(),
            work: job.tags.work.as_ref().map_or(1.0, |work| work.amount),
            seconds: job.seconds,
            latency_seconds: job.tags.latency_seconds,
            size: Size::of(job),
            named: false,
        }
    }

    pub fn throughput(&self) -> f64 {
        self.work / self.seconds
    }
}

/// Parallel efficiency: the gain in throughput over the gain in size, at most 1.
pub fn scalability(speedup: f64, size: Size, first: Size) -> f64 {
    (speedup / size.over(first)).min(1.0)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct References {
    /// For throughput and latency: the app's first good run, or the one that the site named.
    pub app: Reference,
    /// For scalability: the app's first good run on the job's partition.
    pub partition: Option<Reference>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Performance {
    /// Throughput over the reference's.
    pub throughput: f64,
    /// The reference's latency over this run's.
    pub latency: f64,
    /// Whether `latency` compares `latency` tags, and not run time per unit of work.
    pub latency_tagged: bool,
    /// Parallel efficiency, at most 1.
    pub scalability: f64,
    pub weights: Weights,
    pub references: References,
}

impl Performance {
    pub fn of(run: &Reference, references: References, weights: Weights) -> Self {
        let throughput = run.throughput() / references.app.throughput();
        let tagged = references.app.latency_seconds.zip(run.latency_seconds).map(|(reference, own)| reference / own);
        let efficiency = |first: &Reference| scalability(run.throughput() / first.throughput(), run.size, first.size);
        Self {
            throughput,
            latency: tagged.unwrap_or(throughput),
            latency_tagged: tagged.is_some(),
            scalability: references.partition.as_ref().map_or(1.0, efficiency),
            weights,
            references,
        }
    }

    pub fn a(&self) -> f64 {
        self.weights.a(self.throughput, self.latency, self.scalability)
    }
}

/// They sum to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "WrittenWeights")]
pub struct Weights {
    pub throughput: f64,
    pub latency: f64,
    pub scalability: f64,
}

impl Weights {
    /// Dividing by the sum keeps a reference's `a` at exactly 1 when thirds are written as 0.333.
    pub fn a(self, throughput: f64, latency: f64, scalability: f64) -> f64 {
        (self.throughput * throughput + self.latency * latency + self.scalability * scalability)
            / (self.throughput + self.latency + self.scalability)
    }
}

impl Default for Weights {
    fn default() -> Self {
        Self { throughput: 1.0 / 3.0, latency: 1.0 / 3.0, scalability: 1.0 / 3.0 }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenWeights {
    throughput: f64,
    latency: f64,
    scalability: f64,
}

impl TryFrom<WrittenWeights> for Weights {
    type Error = &'static str;

    fn try_from(WrittenWeights { throughput, latency, scalability }: WrittenWeights) -> Result<Self, Self::Error> {
        let all = [throughput, latency, scalability];
        if all.iter().all(|&weight| weight >= 0.0) && (all.iter().sum::<f64>() - 1.0).abs() <= 0.011 {
            Ok(Self { throughput, latency, scalability })
        } else {
            Err("the weights throughput, latency and scalability must be 0 or above, and sum to 1")
        }
    }
}
