//! What a person first asks of a job: how well it used what it held, and how it compares with its earlier runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::energy::Boundary;
use crate::domain::hints::hints;
use crate::domain::job::Job;
use crate::domain::median::median;
use crate::domain::tuning::{Setting, Tuned};
use crate::domain::waste::Waste;
use crate::store::{JobKey, Store};

/// None is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Insight {
    /// That of the joules.
    #[serde(rename = "box")]
    pub boundary: Option<Boundary>,
    /// The joules lack a part, or may include other jobs.
    pub is_doubtful: bool,
    pub mean_watts: Option<f64>,
    /// From 0 to 1.
    pub cpu_use: Option<f64>,
    pub memory_use: Option<f64>,
    pub wasted_j: Option<f64>,
    pub waste: Option<Waste>,
    pub earlier_runs: Option<EarlierRuns>,
    pub hints: Vec<String>,
    /// In words, for a job that had a setting or that `part:auto` placed.
    pub tuned: Option<String>,
    pub moved: Option<String>,
}

/// The latest runs of the job's app before it that completed, at the same boundary.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EarlierRuns {
    pub count: usize,
    pub median_cr: f64,
    pub lowest_cr: f64,
    pub highest_cr: f64,
}

impl Insight {
    pub(super) fn of(key: JobKey, job: &Job, store: &Store) -> anyhow::Result<Self> {
        let ratios = store.earlier_ratios(key, job)?;
        let earlier_runs = median(ratios.iter().copied()).map(|median_cr| EarlierRuns {
            count: ratios.len(),
            median_cr,
            lowest_cr: ratios.iter().copied().fold(median_cr, f64::min),
            highest_cr: ratios.iter().copied().fold(median_cr, f64::max),
        });
        let waste = Waste::of(job);
        Ok(Self {
            mean_watts: job.mean_watts(),
            cpu_use: job.utilisation.map(|used| used.cpu_use()),
            memory_use: job.utilisation.and_then(|used| Some(used.memory?.part())),
            wasted_j: waste.map(|waste| waste.total()),
            waste,
            earlier_runs,
            hints: hints(job),
            tuned: tuned(job),
            moved: moved(job),
            ..Self::of_energy([job].into_iter())
        })
    }

    /// For an array, or a heterogeneous job. Only a member that has `ended` has waste.
    pub(super) fn of_all<'a>(jobs: &[Job], ended: impl Iterator<Item = &'a Job>) -> Self {
        let waste = ended.filter_map(Waste::of).reduce(Waste::plus);
        let used = jobs.iter().filter_map(|job| job.utilisation);
        let (busy, held) = used.fold((0.0, 0.0), |(busy, held), used| {
            (busy + used.cpu_use() * used.core_seconds, held + used.core_seconds)
        });
        let cpu_use = (held > 0.0).then(|| busy / held);
        let [tuned, moved] = [tuned, moved].map(|words| {
            let mut counts = BTreeMap::<_, usize>::new();
            jobs.iter().filter_map(words).for_each(|words| *counts.entry(words).or_default() += 1);
            let counted = counts.into_iter().map(|(words, count)| format!("{count} of {} jobs {words}", jobs.len()));
            counted.reduce(|all, next| format!("{all}; {next}"))
        });
        let wasted_j = waste.map(|waste| waste.total());
        Self { cpu_use, wasted_j, waste, tuned, moved, ..Self::of_energy(jobs.iter()) }
    }

    fn of_energy<'a>(jobs: impl Iterator<Item = &'a Job> + Clone) -> Self {
        let mut energies = jobs.map(|job| job.energy.as_ref());
        let boundaries = energies.clone().flatten().map(|energy| energy.boundary.clone());
        Self {
            boundary: boundaries.reduce(|all, boundary| all.merge(&boundary)),
            is_doubtful: energies.any(|energy| energy.is_none_or(|energy| energy.partial || energy.maybe_shared)),
            ..Self::default()
        }
    }
}

fn tuned(job: &Job) -> Option<String> {
    let tuned @ Tuned { in_force, .. } = job.tuned?;
    let Some(asked) = tuned.asked else {
        return Some("may have run in part under a power cap or a clock limit".into());
    };
    let kind = if matches!(asked, Setting::Watts(_)) { "a GPU power cap" } else { "a clock limit" };
    Some(match in_force {
        Some(setting) if setting == asked => format!("ran under {kind} of {asked}"),
        Some(setting) => format!("ran under {kind} of {setting}, which the hardware made of {asked}"),
        None => format!("ran only in part under {kind} of {asked}: not on all the hardware, or not all the time"),
    })
}

fn moved(job: &Job) -> Option<String> {
    Some(format!("ran on {} instead of {}, as part:auto chose", job.partition, job.moved_from.as_ref()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_is_not_known_is_not_named() {
        let job = Job { tuned: Tuned::of_word(Tuned::MIXED), ..Job::default() };
        assert_eq!(tuned(&job).unwrap(), "may have run in part under a power cap or a clock limit");
    }
}
