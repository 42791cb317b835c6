//! The top of `sratio show`: what a person asks first, in words.

use crate::domain::energy::Source;
use crate::domain::factors::JOULES_PER_KWH;
use crate::domain::job::Job;
use crate::domain::metric::Note;
use crate::domain::report::{Citation, units};
use crate::domain::text::{figure, printable, significant};
use crate::query::insight::{EarlierRuns, Insight};
use crate::query::show::Shown;

/// Nearer than this to the median, a run is no different from the others.
const ALIKE: f64 = 0.05;

pub fn explain(shown: &Shown) -> String {
    let Shown { citation, insight, .. } = shown;
    let factor = |value: Option<String>, kind| {
        citation
            .kwh
            .map(|_| value.unwrap_or(format!("unknown: no {kind} factor covers the job (see `sratio factor add`)")))
    };
    let facts = [
        ("Energy", Some(energy(shown).unwrap_or("unknown".into()))),
        ("Carbon", factor(citation.co2e_g.map(units::carbon), "carbon")),
        ("Cost", factor(cost(citation), "price")),
        ("Power", power(shown)),
        ("Tuned", insight.tuned.clone()),
        ("Moved", insight.moved.clone()),
        ("Use", used(shown)),
        ("Waste", waste(shown)),
        ("Score", shown.job.as_ref().and_then(|job| score(job, insight))),
    ];
    let facts = facts.into_iter().filter_map(|(name, text)| Some(format!("{name:<8}{}", text?)));
    let hints = insight.hints.iter().map(|hint| format!("Hint    This job {hint}."));
    facts.chain(hints).map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}

pub fn cost(citation: &Citation) -> Option<String> {
    Some(format!("{} {}", figure(citation.cost?), citation.currency.as_deref().unwrap_or_default()).trim_end().into())
}

fn energy(Shown { citation, job, .. }: &Shown) -> Option<String> {
    let text = |kwh| units::energy(kwh * JOULES_PER_KWH);
    let mut parts = vec![format!("{} in the nodes", text(citation.kwh?))];
    if let Some(energy) = job.as_ref().and_then(|job| job.energy.as_ref()) {
        let doubts = [
            (energy.joules.source() != Source::Metered, "estimated"),
            (energy.partial, "some is missing"),
            (energy.maybe_shared, "may include other jobs"),
        ];
        parts.extend(doubts.into_iter().filter(|(applies, _)| *applies).map(|(_, doubt)| doubt.into()));
    }
    parts.push(citation.facility_kwh.map_or("PUE unknown".into(), |kwh| format!("{} with PUE", text(kwh))));
    Some(parts.join("; "))
}

fn power(shown: &Shown) -> Option<String> {
    let peak = shown.timeline.peak_watts.map(|watts| format!(", peak {} W", figure(watts)));
    Some(format!("mean {} W{}", figure(shown.insight.mean_watts?), peak.unwrap_or_default()))
}

fn used(Shown { insight, summary, job, .. }: &Shown) -> Option<String> {
    let utilisation = job.as_ref().and_then(|job| job.utilisation);
    let cores = utilisation.zip(job.as_ref()).map(|(used, job)| used.cores(job.seconds, job.cores));
    let cores = cores.map(|(used, held)| format!(" ({used:.1} of {held} cores)")).unwrap_or_default();
    let memory = utilisation.and_then(|used| used.memory).map(|memory| {
        let [peak, held] = [memory.peak_mb, memory.held_mb].map(units::memory);
        format!("memory {} ({peak} of {held})", units::percent(memory.part()))
    });
    let cpu = insight.cpu_use.map(|part| format!("CPU {}{cores}", units::percent(part)));
    let gpu = summary.gpu_use.map(|part| format!("GPU {}", units::percent(part)));
    [cpu, gpu, memory].into_iter().flatten().reduce(|all, part| format!("{all}, {part}"))
}

fn waste(Shown { insight, summary, job, .. }: &Shown) -> Option<String> {
    let waste = insight.waste.filter(|waste| waste.total() > 0.0)?;
    let unfinished = if job.is_some() { "since it did not complete" } else { "in jobs that did not complete" };
    let kinds =
        [unfinished, "on unused cores", "on unused GPUs", "on accuracy overkill"].into_iter().zip(waste.kinds());
    let kinds =
        kinds.filter(|(_, joules)| *joules > 0.0).map(|(kind, joules)| format!("{} {kind}", units::energy(joules)));
    Some(format!("{}: {}", units::percent(waste.total() / summary.joules?), kinds.collect::<Vec<_>>().join(", ")))
}

fn score(job: &Job, insight: &Insight) -> Option<String> {
    let score = job.score.as_ref()?;
    let Some(cr) = score.cr else { return Some("no CR: the notes below say why".into()) };
    // Only runs on the hardware as it is are compared with.
    let kind = if job.tuned.is_some() { "earlier untuned" } else { "earlier" };
    let verdict = match (&score.history, insight.earlier_runs) {
        _ if cr == 0.0 && score.notes.contains(&Note::BelowRa) => "it did not reach its required accuracy".into(),
        _ if cr == 0.0 => "it did not complete".into(),
        (None, _) => "add the tag app:NAME to compare it with other runs".into(),
        (Some(history), None) => format!("there is no {kind} run of {} to compare it with", history.app),
        (Some(history), Some(earlier)) => against(cr, earlier, kind, &history.app),
    };
    Some(format!("CR {}: {verdict}", significant(cr)))
}

fn against(cr: f64, earlier: EarlierRuns, kind: &str, app: &str) -> String {
    let how = match cr / earlier.median_cr {
        ratio if (ratio - 1.0).abs() < ALIKE => "about the same as".into(),
        ratio @ 2.0.. => format!("{ratio:.1} times better than"),
        ratio @ 1.0.. => format!("{} better than", units::percent(ratio - 1.0)),
        ratio => format!("{} worse than", units::percent(1.0 - ratio)),
    };
    let [median, lowest, highest] = [earlier.median_cr, earlier.lowest_cr, earlier.highest_cr].map(significant);
    match earlier.count {
        1 => format!("{how} the one {kind} run of {app} ({median})"),
        count => format!("{how} the median of {count} {kind} runs of {app} ({median}; from {lowest} to {highest})"),
    }
}
