//! Makes the estimate in a job's energy anew.

use super::Calibration;
use crate::domain::accounting::Attempt;
use crate::domain::energy::{Rule, Sourced};
use crate::domain::job::{Job, JobEnergy};
use crate::domain::model::{Estimated, Figure, Fitted, Load, Model};

impl Estimated {
    /// For a modelled job that was stored with no account of its load, as the first release did.
    pub(crate) fn recovered(job: &Job) -> Option<Self> {
        let energy = job.energy.as_ref().filter(|energy| energy.rule == Rule::Model)?;
        let start = job.start?;
        let (end, nodes, cores, gpus) = (start.plus_seconds(job.seconds), job.nodes, job.cores, job.gpus);
        let load = Load::of(&Attempt { start, end, nodes, cores, gpus, ..Attempt::default() })?;
        let joules = Sourced { assigned: energy.joules.assigned - energy.cryogenic_joules, ..energy.joules };
        let figure = Figure { joules, ..Figure::default() };
        Some(Self { load, original: Some(figure.clone()), figure, ..Self::default() })
    }
}

impl Job {
    /// Makes the estimated part of the energy anew, from the partition's metered jobs where they serve.
    pub(crate) fn estimate(&mut self, model: &Model, calibration: &mut Calibration) {
        let Some(energy) = &mut self.energy else { return };
        let Some(Estimated { load, original, .. }) = &energy.estimated else { return };
        let calibrated = model.may_calibrate(load).then(|| calibration.figure(load, self.outcome, model)).flatten();
        let figure = calibrated.or_else(|| original.clone()).unwrap_or_else(|| load.figure(model));
        energy.replace_estimate(figure);
    }
}

impl JobEnergy {
    pub(crate) fn fitted(&self) -> Option<&Fitted> {
        self.estimated.as_ref()?.figure.fitted.as_ref()
    }

    /// Drops the estimate's half-hours where they are the job's own.
    pub(crate) fn tidy_estimate(&mut self) {
        if let Some(estimated) = self.estimated.as_mut().filter(|_| self.joules.metered == 0.0) {
            estimated.by_half_hour.clear();
        }
    }

    /// What the nodes' ledgers hold of a job that the service scored.
    pub(crate) fn booked_joules(&self) -> f64 {
        let on_nodes = |estimated: &Estimated| match &estimated.original {
            Some(original) => original.joules.total(),
            // A silent node has booked something, and the estimate stands for it. History is in no ledger.
            None if self.partial => estimated.figure.joules.total(),
            None => 0.0,
        };
        let (estimate, on_nodes) =
            self.estimated.as_ref().map_or((0.0, 0.0), |it| (it.figure.joules.total(), on_nodes(it)));
        self.joules.total() - self.cryogenic_joules - estimate + on_nodes
    }

    fn replace_estimate(&mut self, new: Figure) {
        let Some(estimated) = self.estimated.as_mut().filter(|estimated| estimated.figure != new) else { return };
        let (old, before) = (estimated.figure.joules, self.joules.total());
        let rest = |all: f64, part: f64| Some(all - part).filter(|&rest| rest > all * 1e-9).unwrap_or(0.0);
        self.joules.inferred = rest(self.joules.inferred, old.inferred) + new.joules.inferred;
        self.joules.assigned = rest(self.joules.assigned, old.assigned) + new.joules.assigned;
        estimated.figure = new;

        let when = if estimated.by_half_hour.is_empty() { &self.by_half_hour } else { &estimated.by_half_hour }.clone();
        let (growth, whole) = (self.joules.total() - before, when.values().sum::<f64>());
        for (half_hour, part) in when.into_iter().filter(|_| whole > 0.0) {
            let joules = self.by_half_hour.entry(half_hour).or_default();
            *joules = (*joules + growth * part / whole).max(0.0);
        }
    }
}
