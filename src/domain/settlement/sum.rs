//! An attempt's energy from the best evidence there is, and a job's from its attempts.

use std::collections::BTreeSet;

use super::run::Run;
use super::{Basis, Decision, Settled, SlurmFigure, Terms, run_time};
use crate::domain::accounting::{self, Attempt};
use crate::domain::energy::{Boundary, Microjoules, Rule, Sourced};
use crate::domain::gpu_use::{self, GpuUse};
use crate::domain::job::JobEnergy;
use crate::domain::receipt::Share;
use crate::domain::time::Interval;

pub(super) struct Part {
    pub energy: Option<JobEnergy>,
    pub seconds: f64,
    pub settled: Settled,
}

/// None while it is too early to say. What is awaited goes into `decision`.
pub(super) fn part(run: &Run<'_>, terms: &Terms<'_>, decision: &mut Decision) -> Option<Part> {
    let silent: Vec<_> = run.silent().cloned().collect();
    let shares: Vec<_> = run.shares().collect();
    let is_history = run.is_history(terms.began);
    let has_waited = |seconds: f64, decision: &mut Decision| {
        let deadline = terms.deadline(&run.attempt, seconds);
        if !is_history && terms.now < deadline {
            decision.wait_until(deadline);
        }
        is_history || terms.now >= deadline
    };
    if !silent.is_empty() && !has_waited(terms.partial_after_seconds, decision) {
        return None;
    }

    let attempt = believed(run, terms);
    let mut seconds = attempt.seconds();
    let mut estimated_joules = 0.0;
    let (basis, mut energy) = if let Some(mut energy) = add(shares.iter().map(|(_, share)| from_share(share))) {
        let measured_nodes = shares.iter().map(|(node, _)| node).collect::<BTreeSet<_>>().len();
        energy.partial |= measured_nodes < run.nodes.len();
        let observed = run_time::of_shares(shares.iter().map(|&(_, share)| share), &attempt);
        seconds = if energy.partial { seconds.max(observed) } else { observed };
        if !silent.is_empty() && has_waited(terms.estimate_after_seconds, decision) {
            estimated_joules = stand_in(&attempt, &energy, measured_nodes, silent.len(), terms);
            energy.joules.inferred += estimated_joules;
            spread(&mut energy, &attempt, estimated_joules);
        }
        (Basis::Receipts, Some(energy))
    } else if attempt.measured_joules().is_some() {
        let (partial, in_ledgers) = (run.row.node_failed, terms.figure == SlurmFigure::Share && !is_history);
        (Basis::Slurm, from_row(&attempt, terms).map(|energy| JobEnergy { partial, in_ledgers, ..energy }))
    } else {
        decision.wants_steps |= attempt.cpu_seconds.is_none();
        // The figure reaches the row with the last step's message, which may come after the job's end.
        if terms.figure == SlurmFigure::WholeNodes && !has_waited(terms.partial_after_seconds, decision) {
            decision.awaits_slurm = true;
            return None;
        }
        if !silent.is_empty() && has_waited(terms.estimate_after_seconds, decision) {
            (Basis::Model, from_row(&attempt, terms).map(|energy| JobEnergy { partial: !is_history, ..energy }))
        } else {
            (Basis::Unknown, None)
        }
    };
    if let Some(energy) = energy.as_mut().filter(|_| basis != Basis::Receipts) {
        spread(energy, &attempt, energy.joules.total());
    }
    let settled = Settled {
        start: attempt.start,
        end: attempt.end,
        outcome: attempt.outcome,
        basis,
        joules: energy.as_ref().map(|energy| energy.joules.total()),
        receipts: run.receipts.iter().map(|filed| filed.key).collect(),
        silent,
        estimated_joules,
    };
    Some(Part { energy, seconds, settled })
}

/// None when no attempt's energy is known.
pub(super) fn whole(parts: &[Part]) -> Option<JobEnergy> {
    let mut sum = add(parts.iter().filter_map(|part| part.energy.clone()))?;
    sum.partial |= parts.iter().any(|part| part.energy.is_none());
    Some(sum)
}

/// The attempt without Slurm's figure where that is a sum over plugins, or a model's that has lost its label.
fn believed(run: &Run<'_>, terms: &Terms<'_>) -> Attempt {
    let attempt = run.attempt.clone();
    match terms.figure {
        SlurmFigure::WholeNodes => attempt,
        SlurmFigure::Share if run.is_history(terms.began) => attempt,
        SlurmFigure::Share if !(terms.model_for)(&attempt).consumed_energy => Attempt { exclusive: true, ..attempt },
        SlurmFigure::Share | SlurmFigure::Stacked => Attempt { joules: None, extern_joules: None, ..attempt },
    }
}

/// The meter's, unless the model's figure for GPUs is more than a trace of the energy.
pub(crate) fn boundary_of(meter: &Boundary, modelled_gpus: Microjoules, energy: Microjoules) -> Boundary {
    let has_model = modelled_gpus.joules() > energy.joules() * Sourced::METERED_TOLERANCE;
    if has_model { meter.with_model() } else { meter.clone() }
}

pub(crate) fn from_share(share: &Share) -> JobEnergy {
    JobEnergy {
        joules: share.tally.energy.map(Microjoules::joules),
        boundary: boundary_of(&share.boundary, share.tally.modelled_gpus(), share.tally.energy.total()),
        gpus: gpu_use::sum(share.tally.cards.values().map(GpuUse::in_joules)),
        rule: share.tally.rule(),
        partial: share.partial,
        by_half_hour: share.tally.by_half_hour.iter().map(|(&when, energy)| (when, energy.joules())).collect(),
        ..JobEnergy::default()
    }
}

/// Slurm's figure, else the model's.
fn from_row(attempt: &Attempt, terms: &Terms<'_>) -> Option<JobEnergy> {
    accounting::fold(std::slice::from_ref(attempt), terms.model_for)?.energy
}

/// For silent nodes: what Slurm counted beyond the receipts, else the mean of the nodes that were measured.
fn stand_in(attempt: &Attempt, heard: &JobEnergy, measured: usize, silent: usize, terms: &Terms<'_>) -> f64 {
    let joules = heard.joules.total();
    let is_as_slurm_counts = terms.figure == SlurmFigure::Share && heard.modelled_gpu_joules().is_none();
    // Slurm rounds each node's figure to a joule.
    let beyond = attempt.measured_joules().map(|slurm| slurm - joules).filter(|&rest| rest > measured as f64);
    beyond.filter(|_| is_as_slurm_counts).unwrap_or(joules / measured as f64 * silent as f64)
}

fn spread(energy: &mut JobEnergy, attempt: &Attempt, joules: f64) {
    for (half_hour, share) in Interval::new(attempt.start, attempt.end).half_hours() {
        *energy.by_half_hour.entry(half_hour).or_default() += share * joules;
    }
}

pub(crate) fn add(parts: impl Iterator<Item = JobEnergy>) -> Option<JobEnergy> {
    parts.reduce(|mut sum, part| {
        // A part too short to have drawn anything says nothing of how the rest was measured.
        let labels = |part: &JobEnergy| -> (Boundary, Rule) { (part.boundary.clone(), part.rule) };
        (sum.boundary, sum.rule) = match (sum.joules.total() == 0.0, part.joules.total() == 0.0) {
            (_, true) => labels(&sum),
            (true, false) => labels(&part),
            (false, false) => (sum.boundary.merge(&part.boundary), sum.rule.merge(part.rule)),
        };
        sum.joules += part.joules;
        sum.gpus = gpu_use::sum(sum.gpus.into_iter().chain(part.gpus));
        sum.partial |= part.partial;
        sum.maybe_shared |= part.maybe_shared;
        sum.in_ledgers |= part.in_ledgers;
        for (half_hour, joules) in part.by_half_hour {
            *sum.by_half_hour.entry(half_hour).or_default() += joules;
        }
        sum
    })
}
