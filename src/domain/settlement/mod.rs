//! Settles a job id: from slurmdbd's rows and the nodes' receipts to whole jobs, or to a reason to wait.

mod crontab;
mod estimates;
mod matching;
mod nodes;
mod run;
mod run_time;
mod sum;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::run::Run;
pub(crate) use self::sum::{add as add_energies, boundary_of, from_share as energy_of};
use super::accounting::{self, Attempt};
use super::advice::Placement;
use super::hostlist;
use super::job::{Job, Outcome};
use super::model::Model;
use super::receipt::{GpuClaim, Receipt};
use super::tags::{Channels, JobNames, SiteRule, Tags, reports, site_tags};
use super::time::Timestamp;
use super::tuning::Tuned;
use super::utilisation::Utilisation;

/// One row of slurmdbd's job table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    /// Its start and end mean something only as far as `stage` says.
    pub attempt: Attempt,
    pub stage: Stage,
    pub uid: u32,
    /// Slurm keeps it from 24.11.
    pub restart: Option<u32>,
    /// In Slurm's own code, by which the row is found again.
    pub state: u32,
    pub node_failed: bool,
    /// When it could first have started.
    pub eligible: Timestamp,
    /// False for a job from scrontab or from the API.
    pub has_command_line: bool,
    /// By the exit code and the time limit. A requeue overwrites the state that said so.
    pub script_outcome: Outcome,
    /// The site's `RequeueExit` or `RequeueExitHold` lists the exit code 0.
    pub is_requeued_on_success: bool,
    /// The array's id and the task's index.
    pub array: Option<(u32, u32)>,
    pub system_comment: Vec<u8>,
    pub admin_comment: Vec<u8>,
}

impl Row {
    /// slurmdbd makes a row from a job's end alone if a killed slurmctld never sent the start. Such a row has uid 0,
    /// and a user only where the job had an association.
    fn owner(&self) -> Option<u32> {
        (self.uid != 0 || self.attempt.user == "root").then_some(self.uid)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    Running,
    #[default]
    Ended,
    NeverRan,
}

/// A receipt in the database.
#[derive(Clone, Debug, PartialEq)]
pub struct Filed {
    pub key: i64,
    pub receipt: Receipt,
}

/// What the site's energy plugins make of `ConsumedEnergy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlurmFigure {
    /// Ours alone: the job's share.
    Share,
    /// Another: all that the job's nodes drew.
    WholeNodes,
    /// Ours and another. Ours then reports 0, and Slurm's sum over several plugins can lose the other's too.
    Stacked,
}

pub struct Terms<'a> {
    pub now: Timestamp,
    /// Since when receipts and rows have been able to reach us. Nothing is late before that.
    pub listening_since: Timestamp,
    /// When the service first ran. An earlier job is history: nothing is awaited for it, and it gets no record.
    pub began: Timestamp,
    pub partial_after_seconds: f64,
    pub estimate_after_seconds: f64,
    pub figure: SlurmFigure,
    pub rules: &'a [SiteRule],
    pub model_for: &'a dyn Fn(&Attempt) -> Model,
}

impl Terms<'_> {
    /// When a wait of `seconds` runs out for an attempt.
    fn deadline(&self, attempt: &Attempt, seconds: f64) -> Timestamp {
        attempt.end.max(self.listening_since).plus_seconds(seconds)
    }

    /// Until when a count is enough to tell that nodes are awaited. It spares a large job's receipts
    /// from being read each time that a few more come.
    pub fn awaits_nodes(&self, newest: &Row, receipts: u32) -> Option<Timestamp> {
        let deadline = self.deadline(&newest.attempt, self.partial_after_seconds);
        (newest.stage == Stage::Ended && (1..newest.attempt.nodes).contains(&receipts) && self.now < deadline)
            .then_some(deadline)
    }
}

/// What a job's figures were made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settlement {
    pub attempts: Vec<Settled>,
    /// The submit time of the row that gets the record. None for history, and between attempts.
    pub recorded_on: Option<Timestamp>,
}

impl Settlement {
    pub fn receipts(&self) -> impl Iterator<Item = i64> {
        self.attempts.iter().flat_map(|attempt| &attempt.receipts).copied()
    }

    /// A job that ended before this has no row or receipt in common with it.
    pub(crate) fn reaches_back_to(&self) -> Option<Timestamp> {
        let start = self.attempts.first()?.start;
        Some(self.recorded_on.map_or(start, |submit| submit.min(start)).plus_seconds(-2.0 * run::SLACK_SECONDS))
    }

    /// For two that have the same id.
    pub fn is_of_same_job(&self, other: &Self) -> bool {
        let receipts: BTreeSet<_> = self.receipts().collect();
        (self.recorded_on.is_some() && self.recorded_on == other.recorded_on)
            || other.receipts().any(|key| receipts.contains(&key))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settled {
    pub start: Timestamp,
    pub end: Timestamp,
    pub outcome: Outcome,
    pub basis: Basis,
    pub joules: Option<f64>,
    /// The keys of its receipts.
    pub receipts: Vec<i64>,
    /// The nodes that sent none, and the part of `joules` that stands in for them.
    pub silent: Vec<String>,
    pub estimated_joules: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    Receipts,
    Slurm,
    Model,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// Unscored, oldest first. There are several where Slurm has reused the id.
    pub jobs: Vec<(Job, Settlement)>,
    /// Slurm has more to say, which nothing will announce: ask again soon.
    pub awaits_slurm: bool,
    /// When a wait for nodes runs out.
    pub deadline: Option<Timestamp>,
    /// An attempt has neither a share nor a figure on its row, so its steps would help.
    pub wants_steps: bool,
    /// Of a scrontab entry: the rows that were submitted and the receipts that were opened before this are done with.
    pub horizon: Option<Timestamp>,
}

impl Decision {
    fn wait_until(&mut self, deadline: Timestamp) {
        self.deadline = Some(self.deadline.map_or(deadline, |other| other.min(deadline)));
    }
}

/// `rows` are all that have this id, oldest first. They and the receipts may begin at an earlier decision's horizon.
pub fn settle(rows: &[Row], receipts: &[Filed], terms: &Terms<'_>) -> Decision {
    let (runs, unmatched) = matching::runs(rows, receipts);
    let mut decision = Decision { awaits_slurm: unmatched, ..Decision::default() };
    let (mut settled, mut awaits_nothing) = (0, true);
    let mut jobs = runs.chunk_by(|earlier, later| later.continues(earlier)).peekable();
    while let Some(runs) = jobs.next() {
        let awaited_slurm = std::mem::take(&mut decision.awaits_slurm);
        settle_job(runs, jobs.peek().is_none(), terms, &mut decision);
        awaits_nothing &= !decision.awaits_slurm && decision.deadline.is_none();
        settled += if awaits_nothing { runs.len() } else { 0 };
        decision.awaits_slurm |= awaited_slurm;
    }
    let (settled, rest) = runs.split_at(settled);
    Decision { horizon: crontab::horizon(settled, rest, terms.now), ..decision }
}

fn settle_job(runs: &[Run<'_>], is_latest: bool, terms: &Terms<'_>, decision: &mut Decision) {
    let ended: Vec<_> = runs.iter().filter(|run| run.stage == Stage::Ended).collect();
    let Some(last) = runs.last() else { return };
    let goes_on = matches!(last.stage, Stage::Waiting | Stage::Running)
        || (is_latest && last.attempt.outcome == Outcome::Requeued);
    decision.awaits_slurm |= goes_on && runs.iter().any(|run| run.stage == Stage::Ended || !run.receipts.is_empty());

    if last.may_be_filled_in(terms.now) {
        decision.awaits_slurm = true;
        return;
    }
    if let Some(deadline) = last.may_be_requeued_until().filter(|&deadline| terms.now < deadline) {
        decision.wait_until(deadline);
        return;
    }
    let parts: Vec<_> = ended.iter().map(|run| sum::part(run, terms, decision)).collect();
    let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() else { return };
    let attempts: Vec<_> = ended.iter().map(|run| run.attempt.clone()).collect();
    let Some(mut job) = accounting::fold(&attempts, |_| Model::default()) else { return };
    job.outcome = if goes_on { Outcome::Requeued } else { last.attempt.outcome };
    if let Some(due) = runs[0].due {
        job.queued_seconds = job.start.map(|start| start.seconds_since(due).max(0.0));
    }
    job.seconds = parts.iter().map(|part| part.seconds).sum();
    job.energy = sum::whole(&parts);
    job.energy.iter_mut().for_each(|energy| estimates::note(energy, &ended, &parts));
    let shares = ended.iter().flat_map(|run| run.shares()).map(|(_, share)| share);
    job.utilisation = Utilisation::of_shares(shares).or(job.utilisation);
    job.node_seconds = ended.iter().map(|run| node_seconds(run)).sum();
    job.tuned = Tuned::of_parts(ended.iter().flat_map(|run| settings(run)));
    let mut placements = ended.iter().flat_map(|run| &run.receipts).map(|filed| &filed.receipt.placement);
    job.moved_from = placements.find_map(|text| Placement::home(text, &job.partition)).map(String::from);
    if job.gpus == 0 {
        job.gpus = ended.last().map_or(0, |run| gpus_held(run));
    }
    let names = JobNames { account: &job.account, partition: &job.partition, job_name: &job.name };
    job.tags = Tags::resolve(&channels(&ended, &job.comment), &site_tags(terms.rules, names));

    let is_history = ended.iter().all(|run| run.is_history(terms.began));
    job.tags.incomplete = !is_history && ended.last().is_some_and(|run| run.receipts.is_empty());
    let recorded_on = last.row.attempt.submit.filter(|_| !goes_on && !is_history);
    let attempts = parts.into_iter().map(|part| part.settled).collect();
    decision.jobs.push((job, Settlement { attempts, recorded_on }));
}

/// Of each node that the job used. One that is silent may have had any.
fn settings<'a>(run: &'a Run<'_>) -> impl Iterator<Item = Option<Tuned>> + Clone + 'a {
    let silent = run.silent().next().map(|_| None);
    run.receipts.iter().map(|filed| filed.receipt.tuned).chain(silent)
}

/// By the nodes' own counts, where each has sent a share.
fn node_seconds(run: &Run<'_>) -> Option<f64> {
    let shares = run.shares().filter(|(_, share)| share.node_cores > 0);
    let held =
        shares.clone().map(|(_, it)| it.seconds * (f64::from(it.held.cores) / f64::from(it.node_cores)).min(1.0));
    let is_whole = shares.map(|(node, _)| node).collect::<BTreeSet<_>>().len() >= run.nodes.len().max(1);
    is_whole.then(|| held.sum()).or_else(|| run.attempt.node_seconds())
}

/// slurmdbd counts GPUs only where `AccountingStorageTRES` lists them. As there, a job that shrank has its last size.
fn gpus_held(run: &Run<'_>) -> u32 {
    // A card in two parts is an MI250, whose dies are a GPU each. Other parts do not tell how many were asked for.
    let count = |claim: &GpuClaim| if claim.of == 2 { claim.parts } else { 1 };
    let mut by_node = BTreeMap::<_, u32>::new();
    for Filed { receipt, .. } in &run.receipts {
        let held = receipt.share.iter().flat_map(|share| &share.held.gpus).map(count).fold(0, u32::saturating_add);
        by_node.entry(&receipt.node).and_modify(|most| *most = held.max(*most)).or_insert(held);
    }
    let last_nodes = hostlist::expand(&run.attempt.node_list).unwrap_or_default();
    last_nodes.iter().filter_map(|node| by_node.get(node).copied()).fold(0, u32::saturating_add)
}

/// Results come from every node of the last attempt. slurmdbd's comment can have been changed since
/// the job started, so it counts only where no node was told the comment.
fn channels(runs: &[&Run<'_>], slurm_comment: &str) -> Channels {
    let newest_first = || runs.iter().rev().flat_map(|run| &run.receipts).map(|filed| &filed.receipt.tags);
    let first_of = |channel: fn(&Channels) -> &String| newest_first().map(channel).find(|text| !text.is_empty());
    let of_last_attempt = runs.last().into_iter().flat_map(|run| &run.receipts);
    Channels {
        reported: reports::merge(of_last_attempt.map(|filed| filed.receipt.tags.reported.as_str())),
        options: first_of(|tags| &tags.options).cloned().unwrap_or_default(),
        comment: Some(newest_first().find_map(|tags| tags.comment.clone()).unwrap_or_else(|| slurm_comment.into())),
        variable: first_of(|tags| &tags.variable).cloned().unwrap_or_default(),
    }
}
