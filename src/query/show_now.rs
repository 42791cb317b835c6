//! `show` for a job that may still be running.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::insight::Insight;
use super::show::{self, OnNode, Running, Show, Shown, Summary, Wanted};
use super::top::JobNow;
use super::{Context, Query};
use crate::clock;
use crate::domain::curve::Timeline;
use crate::domain::hints::hints_so_far;
use crate::domain::live::{Identity, NodePart, Progress, RunningJob};
use crate::domain::report::Citation;

/// A query of its own, since the first release's `sratio` would print a running job as a finished one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShowNow {
    /// As sacct prints it.
    pub job: String,
    pub inside: Option<Inside>,
}

/// What a job knows of itself. It is the caller's word, and goes into this one answer only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inside {
    /// Slurm's raw id.
    pub id: u32,
    pub identity: Identity,
    /// The caller's node, and what that has just said.
    pub here: Option<(String, Progress)>,
}

impl Query for ShowNow {
    const NAME: &'static str = "show-now";
    type Answer = Shown;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Shown> {
        let finished = || Show { job: self.job.clone() }.run(context);
        let Some(board) = context.store.board() else { return finished() };
        let uptime = clock::now().uptime;
        let with_id = |id| anyhow::Ok(context.complete(board.jobs(uptime, |other| other == id), |_| true)?.pop());
        if let Some(inside) = &self.inside {
            let is_possible = inside.here.iter().all(|(_, progress)| progress.is_possible(clock::now().wall));
            ensure!(is_possible, "the node's figure spans years, or its clock is years off");
            let Some(mut job) = inside.join(with_id(inside.id)?, &context.viewer.user) else { return finished() };
            context.add_earlier_attempts(&mut job)?;
            return running(&job, context);
        }
        let Some(wanted) = Wanted::parse(&self.job) else { return finished() };
        let members = board.members(wanted.first_id());
        let mut members =
            context.complete(board.jobs(uptime, |id| members.contains(&id)), |job| wanted.names(&job.label))?;
        let found = match wanted {
            Wanted::Id(id) if !members.is_empty() => return family(id, &members, context),
            Wanted::Id(id) => with_id(id)?,
            Wanted::Task(..) | Wanted::Component(..) => members.pop(),
        };
        found.map_or_else(finished, |job| running(&job, context))
    }
}

impl Inside {
    /// The job without the service, which knows the factors and the other nodes.
    pub(crate) fn alone(&self) -> Option<Shown> {
        let job = self.join(None, &self.identity.user)?;
        let now = clock::now().wall;
        Some(shown(&job, Timeline::of(&[job.stretch(now)], 0.0, job.joules().total()), Citation::default()))
    }

    /// `known` is what the service has, if `user` may see it.
    fn join(&self, known: Option<RunningJob>, user: &str) -> Option<RunningJob> {
        let own = |user: &str| Arc::new(Identity { user: user.into(), start: None, ..self.identity.clone() });
        let Some((node, progress)) = &self.here else { return known };
        let mut job = known.filter(|job| job.restart() == progress.restart).unwrap_or_else(|| RunningJob {
            id: self.id,
            identity: own(user),
            parts: Vec::new(),
            earlier: None,
        });
        if job.identity.start.is_none() {
            job.identity = own(&job.identity.user);
        }
        job.parts.retain(|part| *part.node != **node);
        job.parts.push(NodePart {
            node: node.as_str().into(),
            age: Some(Duration::ZERO),
            progress: progress.clone().into(),
        });
        Some(job)
    }
}

fn running(job: &RunningJob, context: &Context<'_>) -> anyhow::Result<Shown> {
    let now = clock::now().wall;
    let stored = context.store.jobs_with_id(job.id)?.pop().filter(|_| job.earlier.is_some());
    let attempts =
        stored.map(|(key, earlier)| show::attempts(key, &earlier, context.store)).transpose()?.unwrap_or_default();
    let stretches: Vec<_> = attempts.iter().map(show::stretch).chain([job.stretch(now)]).collect();
    let timeline = Timeline::of(&stretches, 0.0, job.joules().total());
    let citation = show::cite(&[&job.job(&context.config.tags.rules, now)], context.store)?;
    Ok(Shown { attempts, ..shown(job, timeline, citation) })
}

fn shown(job: &RunningJob, timeline: Timeline, citation: Citation) -> Shown {
    let on_node = |part: &NodePart| OnNode {
        node: part.node.to_string(),
        watts: part.watts(),
        joules: part.progress.energy.total().joules(),
        age_s: part.age.map(|age| age.as_secs_f64()),
    };
    let mut by_node: Vec<_> = job.parts.iter().map(on_node).collect();
    by_node.sort_by(|one, other| one.node.cmp(&other.node));
    let tries = job.earlier.as_ref().map_or(0, |earlier| earlier.tries) + 1;
    let now = JobNow::of(job);
    let insight = Insight {
        boundary: Some(now.boundary.clone()),
        is_doubtful: now.partial,
        mean_watts: Some(now.joules / now.seconds).filter(|watts| watts.is_finite()),
        cpu_use: now.cpu_use,
        memory_use: now.memory_use,
        hints: hints_so_far(job),
        ..Insight::default()
    };
    Shown {
        summary: summary(job),
        insight,
        running: Some(Running { now, start: job.start(), tries, by_node }),
        job: None,
        attempts: Vec::new(),
        members: Vec::new(),
        timeline,
        citation,
    }
}

fn summary(job: &RunningJob) -> Summary {
    let (id, joules) = (job.identity.label.clone(), Some(job.joules().total()));
    Summary { id, joules, gpu_use: job.gpu_use(), is_running: true, ..Summary::default() }
}

/// An array or a heterogeneous job, of which some members run.
fn family(id: u32, running: &[RunningJob], context: &Context<'_>) -> anyhow::Result<Shown> {
    let now = clock::now().wall;
    let is_running = |id| running.binary_search_by_key(&id, |job| job.id).is_ok();
    let stored = context.store.jobs_with_parent(id)?.into_iter().map(|(_, job)| job);
    let ended = stored.filter(|job| !is_running(job.id) && context.viewer.sees_job(&job.user, &job.account));
    let ended = ended.map(|job| (show::summary(&job), job));
    let running = running.iter().map(|job| (summary(job), job.job(&context.config.tags.rules, now)));
    show::whole(id, ended.chain(running).collect(), context.store)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::energy::Boundary;
    use crate::domain::gpu_use::GpuUse;
    use crate::domain::job::{Job, JobEnergy};
    use crate::domain::time::Timestamp;
    use crate::store::Store;

    /// It has kept one of 32 cores busy and a GPU idle, on the only node of its `nodes` that has reported.
    fn lazy(seconds: f64, nodes: u32) -> RunningJob {
        let gpus = Some(GpuUse { held_seconds: seconds, seen_seconds: seconds, ..GpuUse::default() });
        let cpu_seconds = Some(seconds);
        let progress =
            Progress { seconds, cores: 32, cpu_seconds, gpus, boundary: Boundary::NODE, ..Progress::default() };
        let parts = vec![NodePart { node: "n1".into(), age: Some(Duration::ZERO), progress: progress.into() }];
        RunningJob { id: 7, identity: Identity { nodes, ..Identity::default() }.into(), parts, earlier: None }
    }

    fn insight(job: &RunningJob) -> Insight {
        shown(job, Timeline::default(), Citation::default()).insight
    }

    #[test]
    fn a_running_job_gets_hints_once_it_has_started_up_and_all_its_nodes_are_heard() {
        let hints = insight(&lazy(90.0, 1)).hints;
        assert!(hints[0] == "used 1 of 32 cores: ask for fewer" && hints[1].starts_with("did not use its GPUs"));
        assert!(insight(&lazy(20.0, 1)).hints.is_empty() && insight(&lazy(90.0, 2)).hints.is_empty());
    }

    #[test]
    fn joules_from_attempts_at_two_boundaries_are_mixed() {
        let energy = Some(JobEnergy { boundary: Boundary::MODEL, ..JobEnergy::default() });
        let job = RunningJob { earlier: Some(Job { energy, ..Job::default() }.into()), ..lazy(90.0, 1) };
        assert_eq!((JobNow::of(&job).boundary, job.boundary()), (Boundary::MIXED, Boundary::NODE));
    }

    #[test]
    fn a_running_array_has_its_use_so_far_and_no_waste_yet() {
        let task = lazy(90.0, 2);
        let members = vec![(summary(&task), task.job(&[], Timestamp::default()))];
        let Insight { cpu_use, wasted_j, boundary, is_doubtful, .. } =
            show::whole(7, members, &Store::in_memory().unwrap()).unwrap().insight;
        assert_eq!((cpu_use, wasted_j, boundary, is_doubtful), (Some(1.0 / 32.0), None, Some(Boundary::NODE), true));
    }
}
