//! Two jobs side by side.

use serde::Serialize;

use super::summary;
use crate::cli::output::table;
use crate::domain::energy::Boundary;
use crate::domain::job::Job;
use crate::domain::report::units;
use crate::domain::text::{figure, printable, significant};
use crate::query::show::Shown;

#[derive(Serialize)]
pub struct Comparison {
    jobs: [Shown; 2],
    /// Why a ratio between the two may mislead.
    cautions: Vec<&'static str>,
}

type Compared = (&'static str, fn(&Shown) -> Option<f64>, fn(f64, &Shown) -> String);
type Label = (&'static str, fn(&Job) -> Option<String>);

const LABELS: [Label; 8] = [
    ("App", |job| Some(job.score.as_ref()?.history.as_ref()?.app.clone())),
    ("Partition", |job| Some(job.partition.clone())),
    ("Moved by part:auto from", |job| job.moved_from.clone()),
    ("Tuned", |job| {
        let tuned = job.tuned?;
        let in_part = tuned.asked.filter(|_| tuned.in_force.is_none());
        Some(in_part.map_or(tuned.to_string(), |asked| format!("{asked}, only in part")))
    }),
    ("State", |job| Some(job.outcome.state().into())),
    ("Nodes, CPUs, GPUs", |job| Some(format!("{}, {}, {}", job.nodes, job.cores, job.gpus))),
    ("Work", |job| job.tags.work.as_ref().map(|work| format!("{} {}", significant(work.amount), work.unit))),
    ("Measured", |job| job.energy.as_ref().map(|energy| format!("{}, {}", energy.boundary, energy.joules.source()))),
];
const FIGURES: [Compared; 12] = [
    ("Time", seconds, |seconds, _| units::duration(seconds)),
    ("Energy", |shown| shown.summary.joules, |joules, _| units::energy(joules)),
    ("Carbon", |shown| shown.citation.co2e_g, |grams, _| units::carbon(grams)),
    ("Cost", |shown| shown.citation.cost, |_, shown| summary::cost(&shown.citation).unwrap_or_default()),
    ("Mean power", |shown| shown.insight.mean_watts, |watts, _| format!("{} W", figure(watts))),
    ("Peak power", |shown| shown.timeline.peak_watts, |watts, _| format!("{} W", figure(watts))),
    ("CPU use", |shown| shown.insight.cpu_use, |part, _| units::percent(part)),
    ("GPU use", |shown| shown.summary.gpu_use, |part, _| units::percent(part)),
    ("Memory use", |shown| shown.insight.memory_use, |part, _| units::percent(part)),
    ("Waste", |shown| shown.insight.wasted_j, |joules, _| units::energy(joules)),
    ("Accuracy", |shown| shown.job.as_ref()?.tags.acc, |accuracy, _| significant(accuracy)),
    ("CR", |shown| shown.summary.cr, |cr, _| significant(cr)),
];

fn seconds(Shown { job, running, .. }: &Shown) -> Option<f64> {
    job.as_ref().map(|job| job.seconds).or(running.as_ref().map(|running| running.now.seconds))
}

impl Comparison {
    pub fn of(jobs: [Shown; 2]) -> Self {
        let both = jobs.each_ref().map(|shown| shown.job.as_ref());
        let [one, other] = jobs.each_ref().map(|shown| shown.insight.boundary.as_ref());
        let [currency, other_currency] = jobs.each_ref().map(|shown| shown.citation.currency.as_ref());
        let histories = both.map(|job| job?.score.as_ref()?.history.as_ref());
        let cautions = [
            (
                jobs.iter().any(|shown| shown.summary.is_running),
                "A job is still running, so its figures are those so far.",
            ),
            (
                one.zip(other).is_some_and(|(one, other)| one != other || *one == Boundary::MIXED),
                "They were measured at different boundaries, so their energy and CR are not comparable.",
            ),
            (
                jobs.iter().any(|shown| shown.summary.joules.is_some() && shown.insight.is_doubtful),
                "An energy figure is incomplete, or may include other jobs.",
            ),
            (
                both.iter().any(|job| job.and_then(|job| job.tuned).is_some_and(|tuned| tuned.in_force.is_none())),
                "A job had its setting only in part, so it shows neither what the setting does nor the lack of it.",
            ),
            (
                currency.zip(other_currency).is_some_and(|(one, other)| one != other),
                "Their costs are in different currencies, so they are not comparable.",
            ),
            (
                jobs.iter().all(|shown| shown.summary.cr.is_some())
                    && (histories[0].is_none() || histories[0] != histories[1]),
                "They are not runs of one app, with one owner and unit of work, so their CR is not comparable.",
            ),
        ];
        Self { cautions: cautions.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect(), jobs }
    }

    pub fn text(&self) -> String {
        let row = |name: &str, [one, other]: [Option<String>; 2], ratio: Option<f64>| {
            let ratio = ratio.filter(|ratio| ratio.is_finite()).map(|ratio| format!("{} x", significant(ratio)));
            let is_known = one.is_some() || other.is_some();
            is_known.then(|| {
                [name.into(), one.unwrap_or("-".into()), other.unwrap_or("-".into()), ratio.unwrap_or_default()]
            })
        };
        let both = self.jobs.each_ref();
        let labels = LABELS.iter().map(|(name, label)| row(name, both.map(|shown| label(shown.job.as_ref()?)), None));
        let figures = FIGURES.iter().map(|(name, value, text)| {
            let [one, other] = both.map(value);
            let ratio = one.zip(other).map(|(one, other)| other / one);
            row(name, both.map(|shown| Some(text(value(shown)?, shown))), ratio)
        });
        let [one, other] = both.map(|shown| printable(&shown.summary.id));
        let headings = ["Job", &format!(">{one}"), &format!(">{other}"), &format!(">{other} / {one}")];
        let grid = table(&headings, labels.chain(figures).flatten());
        format!("{grid}\n\n{}", self.cautions.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// As a running job or a whole array is shown: with no `job`.
    fn shown(boundary: &str, is_doubtful: bool, currency: &str) -> Shown {
        let fields = json!({
            "id": "7", "joules": 100.0, "attempts": [], "members": [], "factors": [],
            "box": boundary, "is_doubtful": is_doubtful, "cost": 1.0, "currency": currency,
        });
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn arrays_and_running_jobs_are_compared_with_the_same_cautions() {
        let cautions = |other| Comparison::of([shown("node", false, "EUR"), other]).cautions.concat();
        assert_eq!(cautions(shown("node", false, "EUR")), "");
        assert!(cautions(shown("cpu", false, "EUR")).contains("different boundaries"));
        assert!(cautions(shown("node", true, "EUR")).contains("is incomplete"));
        assert!(cautions(shown("node", false, "NOK")).contains("different currencies"));
    }
}
