//! A job's carbon and cost, and a sentence for the methods section of a paper.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Calendar, Row, Tally, Totals, Usage, units};
use crate::domain::energy::{Boundary, Rule};
use crate::domain::factors::{Factor, Factors, JOULES_PER_KWH, Kind};
use crate::domain::job::{Job, JobEnergy};
use crate::domain::model::Fitted;
use crate::domain::text::figure;
use crate::domain::time::Interval;

/// None is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Citation {
    pub kwh: Option<f64>,
    pub facility_kwh: Option<f64>,
    pub co2e_g: Option<f64>,
    pub cost: Option<f64>,
    pub currency: Option<String>,
    pub factors: Vec<Factor>,
    pub methods: Option<String>,
}

impl Citation {
    /// For one job, or for the members of an array together.
    pub fn of(jobs: &[&Job], factors: &Factors) -> Self {
        let mut tally = Tally::new(factors, Calendar::new(Interval::ALWAYS, None, TimeZone::UTC));
        for job in jobs {
            let energy = job.energy.as_ref();
            let by_half_hour: Vec<_> = energy.iter().flat_map(|energy| energy.by_half_hour.clone()).collect();
            tally.add_job(&Usage {
                partition: &job.partition,
                during: job.during(),
                joules: energy.map(|energy| energy.joules),
                boundary: energy.map_or("", |energy| energy.boundary.as_str()),
                by_half_hour: &by_half_hour,
                partial: energy.is_some_and(|energy| energy.partial),
                maybe_shared: energy.is_some_and(|energy| energy.maybe_shared),
                calibrated: energy.and_then(JobEnergy::fitted).is_some(),
                ..Usage::default()
            });
        }
        let Totals { total, factors, currency, .. } = tally.finish(None, 0);
        let rules = jobs.iter().filter_map(|job| Some(job.energy.as_ref()?.rule)).collect();
        let fits = jobs.iter().filter_map(|job| Some(fitted_on(job.energy.as_ref()?.fitted()?, &job.partition)));
        let fits: BTreeSet<_> = fits.collect();
        let amount = total.amount;
        Self {
            kwh: amount.kwh,
            facility_kwh: amount.facility_kwh,
            co2e_g: amount.co2e_g,
            cost: amount.cost.filter(|_| Factor::currencies(&factors).len() < 2),
            currency,
            methods: sentence_with(&total, &rules, &factors, fits.first().filter(|_| fits.len() == 1)),
            factors,
        }
    }
}

/// None where no energy is known. `rules` are those by which nodes were shared, as far as they are known.
pub fn sentence(total: &Row, rules: &BTreeSet<Rule>, factors: &[Factor]) -> Option<String> {
    sentence_with(total, rules, factors, None)
}

/// Such as `fitted on 24 whole-node jobs of partition cpu, metered for the whole node`.
pub(crate) fn fitted_on(fitted: &Fitted, partition: &str) -> String {
    let partition = if partition.is_empty() { String::new() } else { format!(" of partition {partition}") };
    format!("fitted on {} whole-node jobs{partition}, metered {}", fitted.jobs, scope(fitted.boundary.as_str()))
}

/// `fit` is what all the calibrated jobs were fitted on, if that is one thing.
fn sentence_with(total: &Row, rules: &BTreeSet<Rule>, factors: &[Factor], fit: Option<&String>) -> Option<String> {
    let kwh = total.amount.kwh.filter(|_| total.jobs > 0)?;
    let subject = if total.jobs == 1 { "The job".into() } else { format!("The {} jobs", total.jobs) };
    let bound = match (total.unknown + total.partial > 0, total.maybe_shared_j > 0.0) {
        (true, false) => "at least ",
        (false, true) => "at most ",
        (true, true) => "roughly ",
        (false, false) => "",
    };
    let mut how = vec![provenance(total, fit)];
    how.extend(rules.iter().filter_map(|rule| sharing(*rule)).map(String::from));
    how.extend((total.maybe_shared_j > 0.0).then(|| "whole nodes counted, which other jobs may have shared".into()));
    let mut text = format!(
        "{subject} used {bound}{} of electricity ({}; computed with slurm-ratio)",
        units::energy(kwh * JOULES_PER_KWH),
        how.join("; ")
    );

    let sources = |kind| {
        let factors: Vec<_> = factors.iter().filter(|factor| factor.kind == kind).collect();
        let mut sources: Vec<_> =
            factors.iter().map(|factor| if factors.len() > 1 { factor.origin() } else { &factor.source }).collect();
        sources.dedup();
        sources.join("; ")
    };
    let facility = total.amount.facility_kwh.filter(|_| kwh > 0.0);
    text += &match facility {
        Some(facility) => {
            let energy = units::energy(facility * JOULES_PER_KWH);
            format!(", or {energy} at a PUE of {} ({})", figure(facility / kwh), sources(Kind::Pue))
        }
        None if total.no_pue_j < kwh * JOULES_PER_KWH * 0.999 => ", with PUE known for part of the time only".into(),
        None => ", without the data centre's overhead".into(),
    };
    if let Some(grams) = total.amount.co2e_g.filter(|_| kwh > 0.0) {
        let intensity = facility.or((sources(Kind::Pue).is_empty()).then_some(kwh));
        let intensity =
            intensity.map(|kwh| format!(" at a mean carbon intensity of {} gCO2e/kWh", figure(grams / kwh)));
        text += &format!(
            ", which corresponds to {}{} ({})",
            units::carbon(grams),
            intensity.unwrap_or_default(),
            sources(Kind::Carbon)
        );
    }
    Some(text + ".")
}

/// Such as `99% metered for the whole node, 1% inferred for the whole node`.
fn provenance(total: &Row, fit: Option<&String>) -> String {
    let all = total.amount.joules.unwrap_or(0.0);
    // A job that was metered in part has its calibrated joules under `mixed`.
    let in_model = total.boundaries.iter().find(|part| part.boundary == "model").map(|part| part.sources.inferred_j);
    let calibrated_in = |boundary: &str| match boundary {
        "model" => total.calibrated_j,
        "mixed" => (total.calibrated_j - in_model.unwrap_or(0.0)).max(0.0),
        _ => 0.0,
    };
    let fit = fit.map_or("fitted on metered whole-node jobs of the same partition", String::as_str);
    let calibrated = ((100.0 * total.calibrated_j / all).round(), format!("estimated with a model {fit}"));
    let parts = total.boundaries.iter().flat_map(|part| {
        let measured = part.boundary.strip_suffix(Boundary::WITH_MODEL);
        let scope = scope(measured.unwrap_or(&part.boundary));
        let sources = part.sources;
        let inferred = match measured {
            Some(_) => "estimated, with a model for GPUs that had no sensor".into(),
            None => format!("estimated from measurements {scope}"),
        };
        [
            (sources.metered_j, format!("metered {scope}")),
            (sources.inferred_j - calibrated_in(&part.boundary), inferred),
            (sources.assigned_j, format!("estimated from declared values {scope}")),
        ]
        .map(|(joules, how)| ((100.0 * joules / all).round(), how))
    });
    let parts = parts.chain([calibrated]).filter(|(percent, _)| *percent >= 1.0);
    let parts: Vec<_> =
        parts.map(|(percent, how)| if percent == 100.0 { how } else { format!("{percent}% {how}") }).collect();
    if parts.is_empty() { "too little to meter".into() } else { parts.join(", ") }
}

fn scope(boundary: &str) -> String {
    match boundary {
        "node" => "for the whole node".into(),
        "unknown" => "at an unstated boundary".into(),
        "mixed" => "at several boundaries".into(),
        "model" => "with the Green Algorithms model".into(),
        parts => format!("for {} only", parts.to_uppercase().replace('+', " + ")),
    }
}

fn sharing(rule: Rule) -> Option<&'static str> {
    match rule {
        Rule::Activity => {
            Some("nodes split between jobs by reserved cores for idle power and by CPU time for the rest")
        }
        Rule::Reserved => Some("nodes split between jobs by reserved cores"),
        Rule::Time => Some("nodes split equally between the jobs present"),
        Rule::Mixed => Some("attributed to the job by more than one rule"),
        Rule::Slurm => Some("taken from Slurm's accounting"),
        Rule::Model | Rule::Unknown => None,
    }
}
