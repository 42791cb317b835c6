//! The part of a job's energy that no meter saw: its range, and what it was made from.

use crate::domain::job::Job;
use crate::domain::model::{Estimated, Figure, Fitted};
use crate::domain::report::fitted_on;
use crate::domain::text::{figure, printable};
use crate::query::show::ExplainedAttempt;

pub fn explain(job: &Job, attempts: &[ExplainedAttempt]) -> Option<String> {
    let energy = job.energy.as_ref()?;
    let Estimated { figure: Figure { joules, range, threads_unknown, fitted }, .. } = energy.estimated.as_ref()?;
    let range = range.map(|(low, high)| format!(", between {low:.1} and {high:.1} J")).unwrap_or_default();
    let mut lines = vec![format!("Estimate  {:.1} J{range}", joules.total())];
    match fitted {
        Some(fitted) => lines.extend(calibration(fitted, &job.partition)),
        None => lines.push("by the model, which is not calibrated on metered jobs".into()),
    }
    if *threads_unknown {
        lines.push("the range covers one and two threads a core, since Slurm's accounting does not tell which".into());
    }
    let settled: f64 = attempts.iter().filter_map(|attempt| attempt.settled.joules).sum();
    if !attempts.is_empty() && (energy.joules.total() - energy.cryogenic_joules - settled).abs() > 0.05 {
        lines.push(format!("it replaces the model's figure in the attempts below, which add up to {settled:.1} J"));
    }
    Some(lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n          "))
}

fn calibration(fitted: &Fitted, partition: &str) -> Vec<String> {
    let rising = if fitted.by_cpu_time { ", and more with more CPU time" } else { "" };
    let drawn = format!("they drew {} W a node{rising}; the range is their spread", figure(fitted.node_watts));
    let presumed =
        fitted.presumed_whole.then_some("they had no node list, but their size shows that they had whole nodes");
    let gpus = fitted.gpus_added.then_some("they had no metered GPU, so the model gives this job's GPUs");
    [fitted_on(fitted, partition), drawn]
        .into_iter()
        .chain(presumed.into_iter().chain(gpus).map(String::from))
        .collect()
}
