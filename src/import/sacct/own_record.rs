//! The record that slurm-ratio wrote into a dumped job's comments.

use crate::domain::energy::{Rule, Source, Sourced};
use crate::domain::gpu_use::GpuUse;
use crate::domain::job::{Job, JobEnergy};
use crate::domain::record::Record;
use crate::domain::tuning::Tuned;

pub fn recorded_setting(record: &str) -> Option<Tuned> {
    Tuned::of_word(Record::find(record)?.get("tune")?)
}

/// Where our plugin measured the job, its record has the job's own share, with the labels that sacct's column lacks.
pub fn recorded_energy(record: &str, job: &Job) -> Option<JobEnergy> {
    fn word<T: serde::de::DeserializeOwned>(word: &str) -> Option<T> {
        serde_json::from_value(word.into()).ok()
    }
    let record = Record::find(record)?;
    let rule = word(record.get("rule")?).filter(|&rule| rule != Rule::Slurm)?;
    let total = record.number("j").filter(|&joules| joules >= 0.0)? - record.number("cryo").unwrap_or(0.0);
    if record.number("tries").unwrap_or(1.0) != f64::from(job.tries) {
        return None;
    }
    let mut joules = Sourced::default();
    *match word(record.get("src")?)? {
        Source::Metered => &mut joules.metered,
        Source::Inferred => &mut joules.inferred,
        Source::Assigned => &mut joules.assigned,
    } = total.max(0.0);
    let partial = record.get("note").is_some_and(|notes| notes.contains("partial"));
    let folded = job.energy.iter().filter(|folded| folded.joules.total() > 0.0);
    let scaled = folded
        .flat_map(|folded| folded.by_half_hour.iter().map(|(&at, part)| (at, part * total / folded.joules.total())));
    Some(JobEnergy {
        joules,
        boundary: word(record.get("box")?)?,
        rule,
        partial,
        by_half_hour: scaled.collect(),
        gpus: record.number("gpu-model").map(|modelled_energy| GpuUse { modelled_energy, ..GpuUse::default() }),
        ..JobEnergy::default()
    })
}
