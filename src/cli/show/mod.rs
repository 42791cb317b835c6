//! `sratio show`.

mod compare;
mod curve;
mod estimate;
mod footprint;
mod inside;
mod nodes;
mod running;
mod score;
mod summary;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;

use self::compare::Comparison;
use super::Global;
use super::output::{self, local_time, table};
use crate::domain::job::{Job, Outcome};
use crate::domain::text::printable;
use crate::query::show::{self, Shown, Summary};
use crate::query::show_now::ShowNow;
use crate::wire::WireError;

#[derive(Debug, Args)]
pub struct Show {
    /// As sacct prints it: 42, 100_2, 57+1. An array's id lists its tasks [default: the job that this runs in]
    job: Option<String>,
    /// A second job, to compare with the first
    #[arg(conflicts_with = "svg")]
    other: Option<String>,
    /// Show the calculation for every node, not only for the first few
    #[arg(long)]
    all_nodes: bool,
    /// Also draw the job's power over time, in this file; in a folder, as job-ID.svg
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

impl Show {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        if let Some(both) = self.job.clone().zip(self.other.clone()) {
            let [one, other] = <[_; 2]>::from(both).map(|job| ask(&job, global));
            return global.report(&Comparison::of([one?, other?]), Comparison::text);
        }
        if let Some(job) = self.job.as_ref().filter(|job| global.db.is_some() || !inside::is_own_job(job)) {
            return self.tell(&ask(job, global)?, global);
        }
        let id = inside::own_job().context("this is not inside a job: give a job's id, as in `sratio show 42`")?;
        // The status of a script's last line is the job's.
        if let Err(error) = inside::ask(id, global).and_then(|shown| self.tell(&shown, global))
            && !error.is::<output::ClosedPipe>()
        {
            output::remark(&printable(&format!("{error:#}")));
        }
        Ok(())
    }

    fn tell(&self, shown: &Shown, global: &Global) -> anyhow::Result<()> {
        let drawn = self.svg.as_ref().map(|path| draw(shown, path)).transpose();
        global.report(shown, |shown| {
            let explained = match (&shown.job, &shown.running) {
                (Some(job), _) => one(job, shown, self.all_nodes),
                (None, Some(running)) => running::explain(running, shown, self.all_nodes),
                (None, None) => family(shown),
            };
            let drawn = drawn.as_ref().ok().cloned().flatten();
            [Some(explained), footprint::explain(&shown.citation), drawn]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("\n\n")
        })?;
        drawn.map(drop)
    }
}

/// A service of the first release knows only of jobs that have ended.
fn ask(job: &str, global: &Global) -> anyhow::Result<Shown> {
    match global.ask(&ShowNow { job: job.into(), inside: None }) {
        Err(error) if error.downcast_ref().is_some_and(WireError::is_unknown_request) => {
            global.ask(&show::Show { job: job.into() })
        }
        answer => answer,
    }
}

/// Gives the line that says where.
fn draw(shown: &Shown, path: &Path) -> anyhow::Result<String> {
    let id = &shown.summary.id;
    let running = shown.running.as_ref().map(|running| (&running.now.name, &running.now.boundary, ", so far"));
    let ended = shown.job.as_ref().and_then(|job| Some((&job.name, &job.energy.as_ref()?.boundary, "")));
    let title = running.or(ended).map(|(name, boundary, so_far)| {
        format!("Job {id} ({}): power at box={boundary}{so_far}", console::truncate_str(&printable(name), 32, "…"))
    });
    let svg = title.and_then(|title| curve::svg(&shown.timeline, &title)).with_context(|| {
        format!("job {} has no power curve: only a single job that the plugin has measured has one", printable(id))
    })?;
    let path = if path.is_dir() { path.join(format!("job-{}.svg", id.replace('/', "_"))) } else { path.into() };
    fs::write(&path, svg).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(format!("Drew {}", printable(&path.to_string_lossy())))
}

fn family(shown: &Shown) -> String {
    let (jobs, total) = (&shown.members, shown.summary.joules.unwrap_or(0.0));
    let unknown = jobs.iter().filter(|job| job.joules.is_none()).count();
    let so_far =
        |job: &Summary| job.joules.filter(|_| job.is_running).map(|joules| format!("running, {joules:.0} J so far"));
    let rows = jobs.iter().map(|job| [job.id.clone(), job.record.clone().or_else(|| so_far(job)).unwrap_or_default()]);
    format!(
        "{}\n\n{} jobs, {total:.0} J {}; {unknown} with unknown energy\n\n{}",
        table(&["Job", "Record"], rows),
        jobs.len(),
        if shown.summary.is_running { "so far" } else { "in all" },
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
    parts.extend(curve::plot(&shown.timeline));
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
