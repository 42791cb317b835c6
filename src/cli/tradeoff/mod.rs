//! `sratio tradeoff`.

mod axis;
mod plots;
mod settings;
mod svg;

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::Context;

use super::Global;
use super::options::PreferenceOptions;
use super::output::{at_ra, table};
use crate::domain::advice::change;
use crate::domain::advice::tradeoff::{AccuracyPoint, OperatingPoint, ScalingPoint, Tradeoff};
use crate::domain::metric::{Measure, Size};
use crate::domain::record::accuracy;
use crate::domain::text::{printable, significant};
use crate::query::advice;

const BAR_WIDTH: f64 = 24.0;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The app's name
    app: String,
    /// Tags of the job to find the best operating point for, such as ra:0.98 work:5000MB
    tags: Vec<String>,
    /// The same as the tag ra:RA
    #[arg(long)]
    ra: Option<String>,
    #[command(flatten)]
    preferences: PreferenceOptions,
    /// Also draw the plots, as SVG files in this folder
    #[arg(long, value_name = "DIR")]
    svg: Option<PathBuf>,
    /// Read this user's history
    #[arg(short, long)]
    user: Option<String>,
}

impl Args {
    pub fn run(mut self, global: &Global) -> anyhow::Result<()> {
        self.tags.extend(self.ra.map(|ra| format!("ra:{ra}")));
        let app = self.app.strip_prefix("app:").unwrap_or(&self.app).into();
        let tradeoff = global.ask(&advice::Tradeoff {
            app,
            tags: self.tags.join(" "),
            preferences: self.preferences.into(),
            user: self.user,
        })?;
        let mut drawn = String::new();
        if let Some(folder) = &self.svg {
            fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
            for (name, plot) in plots::all(&tradeoff) {
                let path = folder.join(name);
                fs::write(&path, plot).with_context(|| format!("cannot write {}", path.display()))?;
                let _ = write!(drawn, "\nDrew {}", printable(&path.to_string_lossy()));
            }
        }
        global.report(&tradeoff, |tradeoff| readable(tradeoff) + &drawn)
    }
}

fn readable(tradeoff: &Tradeoff) -> String {
    let Tradeoff { unit, objective, .. } = tradeoff;
    let ra = at_ra(tradeoff.ra);
    let mut text = format!("Accuracy against energy for {}\n", printable(&tradeoff.app));
    text +=
        &if tradeoff.accuracy.is_empty() { "No run reported acc.".into() } else { accuracy_table(&tradeoff.accuracy) };
    text += "\n\nThroughput and scalability against size\n";
    text += &if tradeoff.scaling.is_empty() {
        "No run's size is known.".into()
    } else {
        scaling_table(&tradeoff.scaling, unit)
    };
    let _ = write!(text, "\n\nEfficiency by partition, for {} {unit}{ra}\n", significant(tradeoff.work));
    text += &partition_table(tradeoff.operating_points(), unit);
    let _ = write!(text, "\n\nBest operating point{ra}, objective {objective}: ");
    text += &printable(&match &tradeoff.best {
        Some(best) => {
            let [cr, joules, seconds] = [best.cr, best.joules, best.seconds].map(significant);
            format!("{}: CR {cr}, {joules} J, {seconds} s.", operating_point(best))
        }
        None if tradeoff.ra.is_some() => "none: no partition has three runs and has reached it.".into(),
        None => "none: no partition has three runs.".into(),
    });
    if let Some((beyond, best)) = tradeoff.beyond_bound.as_ref().zip(tradeoff.best.as_ref()) {
        let [cr, energy, time] = [(beyond.cr, best.cr), (beyond.joules, best.joules), (beyond.seconds, best.seconds)]
            .map(|(it, base)| change(it, base));
        let point = printable(&operating_point(beyond));
        let _ = write!(text, "\nOver the energy limit: {point}: CR {cr}, energy {energy}, time {time}.");
    }
    if let Some(overkill) = tradeoff.overkill {
        let _ = write!(text, "\nOverkill: {overkill}.");
    }
    if !tradeoff.settings.is_empty() {
        let _ = write!(text, "\n\nEnergy and time against the setting, for {} {unit}\n", significant(tradeoff.work));
        text += &settings::grid(&tradeoff.settings);
    }
    text
}

fn operating_point(point: &OperatingPoint) -> String {
    with_size(&point.partition, point.size)
}

fn with_size(partition: &str, size: Size) -> String {
    match Measure::common([size].into_iter()) {
        Some(measure) => format!("{partition} with {}", measure.count(size.get(measure))),
        None => partition.into(),
    }
}

fn bar(value: f64, most: f64) -> String {
    "#".repeat((value / most * BAR_WIDTH).round().max(1.0) as usize)
}

fn accuracy_table(points: &[AccuracyPoint]) -> String {
    let most = points.iter().map(|point| point.joules).fold(0.0, f64::max);
    let rows = points.chunk_by(AccuracyPoint::same_curve).flat_map(|curve| {
        curve.iter().enumerate().map(move |(index, point)| {
            let step =
                curve[..index].last().map(|below| format!("{:+.0}%", (point.joules / below.joules - 1.0) * 100.0));
            [
                point.partition.clone(),
                point.boundary.to_string(),
                accuracy(point.accuracy),
                significant(point.joules),
                step.unwrap_or_default(),
                significant(point.seconds),
                point.runs.to_string(),
                bar(point.joules, most),
            ]
        })
    });
    table(&["PARTITION", "BOX", "ACCURACY", ">ENERGY (J)", ">STEP", ">TIME (s)", ">RUNS", ""], rows)
}

fn scaling_table(points: &[ScalingPoint], unit: &str) -> String {
    let most = points.iter().map(|point| point.throughput).fold(0.0, f64::max);
    let row = |point: &ScalingPoint| {
        [
            point.partition.clone(),
            point.measure.count(point.size),
            significant(point.throughput),
            format!("{:.2}", point.scalability),
            significant(point.eerc),
            point.runs.to_string(),
            bar(point.throughput, most),
        ]
    };
    let (throughput, eerc) = (format!(">THROUGHPUT ({unit}/s)"), format!(">EERC ({unit}/Wh)"));
    table(&["PARTITION", "SIZE", &throughput, ">SCALABILITY", &eerc, ">RUNS", ""], points.iter().map(row))
}

fn partition_table<'a>(points: impl Iterator<Item = &'a OperatingPoint>, unit: &str) -> String {
    let row = |point: &OperatingPoint| {
        let figures = [point.cr, point.edp, point.eerc, point.joules, point.seconds].map(significant);
        let above_idle = point.above_idle_j.map(|joules| format!("{} J above idle", significant(joules)));
        let notes: Vec<_> = point.out.map(|bar| bar.to_string()).into_iter().chain(above_idle).collect();
        let notes = [point.runs.to_string(), notes.join("; ")];
        [operating_point(point), point.boundary.to_string()].into_iter().chain(figures).chain(notes)
    };
    let eerc = format!(">EERC ({unit}/Wh)");
    table(
        &["PARTITION", "BOX", ">CR", ">EDP (J s)", &eerc, ">ENERGY (J)", ">TIME (s)", ">RUNS", "NOTE"],
        points.map(row),
    )
}
