//! Each input of a score, and where it came from.

use crate::cli::output::table;
use crate::domain::job::{Job, JobEnergy};
use crate::domain::metric::{Given, Note, Performance, Reference, Score};
use crate::domain::record::accuracy;
use crate::domain::tags::Key;
use crate::domain::text::{printable, significant};

pub fn explain(job: &Job, score: &Score) -> Vec<String> {
    let mut rows = Vec::new();
    let mut row = |name: &str, value: String, from: String| rows.push([name.into(), value, from]);
    let known = |value: Option<f64>| value.map_or("n/a".into(), significant);
    let tag = |key| job.tags.channels.get(&key).map(|&channel| Given::Tag(channel).to_string());
    let unit = &score.work.value.unit;

    row("cr", known(score.cr), "a * eerc / (cf * ra)".into());
    row("ra", accuracy(score.ra.value), score.ra.from.to_string());
    row("cf", significant(score.cf.value), score.cf.from.to_string());
    match (&score.performance, &score.history) {
        (Some(performance), _) => {
            terms(performance).into_iter().for_each(|(name, value, from)| row(name, significant(value), from))
        }
        (None, Some(_)) => row("a", significant(score.a), "no good run to compare with yet".into()),
        (None, None) => {
            row("a", significant(score.a), "the job's name is generic: add app:NAME to compare its runs".into())
        }
    }
    if let Some(history) = &score.history {
        row("app", history.app.clone(), tag(Key::App).unwrap_or("the job's name".into()));
    }
    row("eerc", known(score.eerc), format!("work / energy, in {unit} per Wh"));
    row("  work", format!("{} {unit}", significant(score.work.value.amount)), score.work.from.to_string());
    match &job.energy {
        Some(energy) => row("  energy", format!("{:.1} J", energy.joules.total()), provenance(energy)),
        None => row("  energy", "unknown".into(), "neither a node nor Slurm gave a figure".into()),
    }
    if let Some(watts) = score.edge_watts {
        row("  edge", format!("{} W", significant(watts)), "edge-beta * latency, added to the mean power".into());
    }
    row("time", format!("{:.3} s", job.seconds), format!("run time over {} attempt(s)", job.tries));
    if let Some(reached) = job.tags.acc {
        row("acc", accuracy(reached), tag(Key::Acc).unwrap_or_default());
    }
    if let Some(seconds) = job.tags.latency_seconds {
        row("latency", format!("{} s", significant(seconds)), tag(Key::Latency).unwrap_or_default());
    }
    if let Some(product) = score.edp {
        row("edp", format!("{} J s", significant(product)), "energy * time, for comparison".into());
    }

    let mut parts = vec![table(&["Input", "Value", "From"], rows)];
    let notes: Vec<_> =
        score.notes.iter().map(|&note| printable(&format!("{note}: {}", meaning(note, job, score)))).collect();
    parts.extend((!notes.is_empty()).then(|| notes.join("\n")));
    parts
}

fn terms(performance: &Performance) -> [(&'static str, f64, String); 4] {
    let Performance { weights, references, .. } = performance;
    let against = |reference: &Reference| {
        let run = if reference.label.is_empty() { "the reference".into() } else { format!("job {}", reference.label) };
        format!("{run} ({} in {} s)", significant(reference.work), significant(reference.seconds))
    };
    let weighed = |weight: f64, what: String| format!("weight {}; {what}", significant(weight));
    let latency = if performance.latency_tagged { "the latency tags" } else { "run time per unit of work" };
    let scaling = references
        .partition
        .as_ref()
        .map_or("no earlier run on this partition".into(), |run| format!("against {}", against(run)));
    [
        ("a", performance.a(), "the weighted sum of the next three".into()),
        (
            "  throughput",
            performance.throughput,
            weighed(weights.throughput, format!("against {}", against(&references.app))),
        ),
        ("  latency", performance.latency, weighed(weights.latency, format!("by {latency}, against the same"))),
        ("  scalability", performance.scalability, weighed(weights.scalability, scaling)),
    ]
}

fn provenance(energy: &JobEnergy) -> String {
    let joules = energy.joules;
    let mut text = format!(
        "{:.1} metered + {:.1} inferred + {:.1} assigned; box {}, rule {}",
        joules.metered, joules.inferred, joules.assigned, energy.boundary, energy.rule
    );
    if let Some(modelled) = energy.modelled_gpu_joules() {
        text += &format!("; {modelled:.1} estimated for GPUs with no sensor");
    }
    if energy.cryogenic_joules > 0.0 {
        text += &format!("; {:.1} for the cryostat", energy.cryogenic_joules);
    }
    if energy.maybe_shared {
        text += "; whole nodes, which other jobs may have shared";
    }
    text
}

fn meaning(note: Note, job: &Job, score: &Score) -> String {
    match note {
        Note::BadTag => job.tags.bad.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "),
        Note::BelowRa => "the job did not reach the accuracy that it required, so it scores 0".into(),
        Note::Failed => "the job did not complete, and scores 0 unless it reported work with `sratio tag`".into(),
        Note::NoEnergy => "its energy or run time is unknown or zero, so it has no score".into(),
        Note::Partial => "a node or an attempt was not measured throughout".into(),
        Note::TagsUnknown => "no node's receipt came, so --ra, --cf, SRATIO_TAGS and `sratio tag` are unknown".into(),
        Note::Overkill => {
            format!(
                "stopping at the required accuracy would have saved about {:.0} J",
                score.overkill_joules.unwrap_or(0.0)
            )
        }
    }
}
