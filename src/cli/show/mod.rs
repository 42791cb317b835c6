//! `sratio show`.

mod compare;
mod estimate;
mod footprint;
mod nodes;
mod score;
mod summary;

use clap::Args;

use self::compare::Comparison;
use super::Global;
use super::output::{local_time, table};
use crate::domain::job::{Job, Outcome};
use crate::domain::text::printable;
use crate::query::show::{self, Shown};

#[derive(Debug, Args)]
pub struct Show {
    /// As sacct prints it: 42, 100_2, 57+1. An array's id lists its tasks
    job: String,
    /// A second job, to compare with the first
    other: Option<String>,
    /// Give the working for every node, not only for the first few
    #[arg(long)]
    all_nodes: bool,
}

impl Show {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        if let Some(other) = self.other {
            let [one, other] = [self.job, other].map(|job| global.ask(&show::Show { job }));
            return global.report(&Comparison::of([one?, other?]), Comparison::text);
        }
        global.report(&global.ask(&show::Show { job: self.job })?, |shown| {
            let explained = shown.job.as_ref().map_or_else(|| family(shown), |job| one(job, shown, self.all_nodes));
            [Some(explained), footprint::explain(&shown.citation)]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("\n\n")
        })
    }
}

fn family(shown: &Shown) -> String {
    let (jobs, total) = (&shown.members, shown.summary.joules.unwrap_or(0.0));
    let unknown = jobs.iter().filter(|job| job.joules.is_none()).count();
    let rows = jobs.iter().map(|job| [job.id.clone(), job.record.clone().unwrap_or_default()]);
    format!(
        "{}\n\n{} jobs, {total:.0} J in all; {unknown} with unknown energy\n\n{}",
        table(&["Job", "Record"], rows),
        jobs.len(),
        summary::explain(shown)
    )
}

fn one(job: &Job, shown: &Shown, all_nodes: bool) -> String {
    let Shown { summary, attempts, .. } = shown;
    let when =
        job.start.zip(job.end).map(|(start, end)| format!(", {} to {}", local_time(start, 0), local_time(end, 0)));
    let head = [
        format!(
            "Job {} ({}) of {}, account {}, partition {}",
            job.label, job.name, job.user, job.account, job.partition
        ),
        format!("{}{}", outcome(job.outcome), when.unwrap_or_default()),
        summary.record.clone().unwrap_or_default(),
    ];
    let mut parts = vec![head.map(|line| printable(&line)).join("\n"), summary::explain(shown)];
    parts.extend(job.score.iter().flat_map(|score| score::explain(job, score)));
    let gpus = job.energy.as_ref().and_then(|energy| energy.gpus).filter(|gpus| gpus.held_seconds > 0.0);
    parts.extend(gpus.map(|gpus| format!("GPUs: {}", nodes::gpu_use(&gpus))));
    parts.extend(estimate::explain(job, attempts));
    for (index, attempt) in attempts.iter().enumerate() {
        parts.extend(nodes::explain(index + 1, attempt, all_nodes));
    }
    parts.join("\n\n")
}

fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Completed => "Completed",
        Outcome::Failed => "Failed",
        Outcome::Cancelled => "Cancelled",
        Outcome::TimedOut => "Timed out",
        Outcome::Requeued => "Requeued",
    }
}
