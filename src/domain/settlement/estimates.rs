//! What a settled job offers to calibration: a part that was modelled, or whole nodes that were metered.

use super::Basis;
use super::run::Run;
use super::sum::{self, Part};
use crate::domain::accounting::Attempt;
use crate::domain::energy::Rule;
use crate::domain::job::JobEnergy;
use crate::domain::model::{Alone, Estimated, Figure, Load};
use crate::domain::receipt::Share;

/// `parts` are those of `runs`, and `energy` their sum.
pub(super) fn note(energy: &mut JobEnergy, runs: &[&Run<'_>], parts: &[Part]) {
    let estimates = runs.iter().zip(parts).filter_map(|(run, part)| match part.settled.basis {
        Basis::Receipts => of_nodes(run),
        _ => {
            let energy = part.energy.as_ref()?;
            Some(Estimated { by_half_hour: energy.by_half_hour.clone(), ..energy.estimated.clone()? })
        }
    });
    energy.estimated = estimates.reduce(Estimated::add);
    energy.tidy_estimate();
    energy.alone = match runs {
        [run] if energy.joules.metered > 0.0 => alone(run),
        _ => None,
    };
}

/// The shares of the nodes that had no meter.
fn of_nodes(run: &Run<'_>) -> Option<Estimated> {
    let modelled: Vec<_> = run.shares().filter(|(_, share)| share.tally.rule() == Rule::Model).collect();
    let each = || modelled.iter().map(|(_, share)| *share);
    let energy = sum::add(each().map(sum::from_share))?;
    let ranges = each().map(|share| share.tally.range.map(|(low, high)| (low.joules(), high.joules())));
    let range = ranges.reduce(|sum, part| sum.zip(part).map(|(sum, part)| (sum.0 + part.0, sum.1 + part.1)))?;
    let figure = Figure { joules: energy.joules, range, ..Figure::default() };

    // By the nodes' own clocks and GPUs. A node that lost its ledger has sent the job's time in pieces.
    let node_seconds: f64 = each().map(|share| share.seconds).sum();
    let seconds = each().map(|share| share.seconds).fold(0.0, f64::max);
    let gpus = if run.attempt.gpus > 0 { run.attempt.gpus } else { super::gpus_held(run) };
    let end = run.attempt.start.plus_seconds(seconds);
    let whole = Load::of(&Attempt { end, suspended_seconds: 0.0, gpus, ..run.attempt.clone() })?;
    let (part, used) = (node_seconds / whole.node_seconds, each().map(|share| share.tally.cpu_seconds).sum());
    let load = Load { node: modelled[0].0.into(), ..whole.on_part_of_nodes(part, used) };
    let is_sound = part.is_finite() && energy.joules.metered == 0.0;
    is_sound.then(|| Estimated { load, original: Some(figure.clone()), figure, by_half_hour: energy.by_half_hour })
}

fn alone(run: &Run<'_>) -> Option<Alone> {
    if run.shares().next().is_none() {
        return run.attempt.exclusive.then(|| Alone::of(&run.attempt));
    }
    // Jobs that oversubscribe a node each hold all of its cores, and get a part of its energy.
    let is_whole = |share: &Share| {
        share.held.cores >= share.node_cores && share.tally.energy.total() >= share.tally.node.total().portion(99, 100)
    };
    let cpu_seconds = run.shares().map(|(_, share)| share.tally.cpu_seconds).sum();
    run.shares().all(|(_, share)| is_whole(share)).then(|| Alone::of(&Attempt { cpu_seconds, ..run.attempt.clone() }))
}
