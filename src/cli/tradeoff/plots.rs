//! Which plots an app's trade-offs make.

use super::axis::Axis;
use super::svg::{self, Bar, Lines, Series};
use super::{operating_point, settings};
use crate::cli::output::at_ra;
use crate::domain::advice::tradeoff::{AccuracyPoint, OperatingPoint, ScalingPoint, Tradeoff};
use crate::domain::energy::Boundary;
use crate::domain::metric::Measure;
use crate::domain::record::accuracy;

/// Each plot's file name and content. A plot with no data is left out.
pub fn all(tradeoff: &Tradeoff) -> Vec<(&'static str, String)> {
    let mut plots = Vec::new();
    if !tradeoff.accuracy.is_empty() {
        plots.push(("accuracy.svg", accuracy_plot(tradeoff)));
    }
    if !tradeoff.scaling.is_empty() {
        let axis = Axis::amounts(tradeoff.scaling.iter().map(|point| point.throughput));
        let label = format!("throughput ({}/s)", tradeoff.unit);
        plots.push(("throughput.svg", size_plot(tradeoff, "throughput", (axis, &label), |point| point.throughput)));
        let axis = (Axis::linear(0.0, 1.0), "parallel efficiency");
        plots.push(("scalability.svg", size_plot(tradeoff, "scalability", axis, |point| point.scalability)));
    }
    plots.push(("partitions.svg", partition_plot(tradeoff)));
    plots.extend(settings::plot(&tradeoff.app, &tradeoff.settings).map(|plot| ("settings.svg", plot)));
    plots
}

/// The boundary, if all figures have the same one.
fn sole_boundary<'a>(mut boundaries: impl Iterator<Item = &'a Boundary>) -> Option<&'a Boundary> {
    boundaries.next().filter(|&first| boundaries.all(|other| other == first))
}

fn named(name: &str, boundary: &Boundary, sole: Option<&Boundary>) -> String {
    if sole.is_some() { name.into() } else { format!("{name} ({boundary})") }
}

fn accuracy_plot(tradeoff: &Tradeoff) -> String {
    let points = &tradeoff.accuracy;
    let sole = sole_boundary(points.iter().map(|point| &point.boundary));
    let series = |curve: &[AccuracyPoint]| Series {
        name: named(&curve[0].partition, &curve[0].boundary, sole),
        points: curve.iter().map(|point| (point.accuracy, point.joules)).collect(),
    };
    let energy =
        sole.map_or("energy (J), at different boundaries".into(), |boundary| format!("energy (J), box={boundary}"));
    let plot = Lines {
        title: format!("{}: accuracy against energy", tradeoff.app),
        x: (Axis::spanning(points.iter().map(|point| point.accuracy).chain(tradeoff.ra)), "accuracy reached"),
        y: (Axis::amounts(points.iter().map(|point| point.joules)), &energy),
        series: points.chunk_by(AccuracyPoint::same_curve).map(series).collect(),
        mark: tradeoff.ra.map(|ra| (ra, format!("ra {}", accuracy(ra)))),
    };
    plot.draw()
}

/// Cores, GPUs and nodes do not compare, so each has a panel of its own.
fn size_plot(tradeoff: &Tradeoff, what: &str, y: (Axis, &str), value: fn(&ScalingPoint) -> f64) -> String {
    let sole = sole_boundary(tradeoff.scaling.iter().map(|point| &point.boundary));
    let series = |curve: &[ScalingPoint]| Series {
        name: named(&curve[0].partition, &curve[0].boundary, sole),
        points: curve.iter().map(|point| (point.size.into(), value(point))).collect(),
    };
    let panel = |(measure, name)| {
        let curves = || tradeoff.scaling.chunk_by(ScalingPoint::same_curve).filter(|curve| curve[0].measure == measure);
        curves().next().map(|_| Lines {
            title: format!("{}: {what} against job size", tradeoff.app),
            x: (Axis::sizes(curves().flatten().map(|point| point.size.into())), name),
            y: y.clone(),
            series: curves().map(series).collect(),
            mark: None,
        })
    };
    let measures = [
        (Measure::Nodes, "job size (nodes)"),
        (Measure::Cores, "job size (cores)"),
        (Measure::Gpus, "job size (GPUs)"),
    ];
    svg::stacked(&measures.into_iter().filter_map(panel).collect::<Vec<_>>())
}

fn partition_plot(tradeoff: &Tradeoff) -> String {
    let sole = sole_boundary(tradeoff.partitions.iter().map(|point| &point.boundary));
    let bar = |point: &OperatingPoint| Bar {
        name: named(&operating_point(point), &point.boundary, sole),
        values: vec![point.eerc, point.cr, point.seconds],
        highlighted: tradeoff.best.as_ref().is_some_and(|best| best.is_at(point)),
        faded: point.out.is_some(),
    };
    let ra = at_ra(tradeoff.ra);
    let best = tradeoff.best.as_ref().map(|_| format!("Green: the best, by the objective {}. ", tradeoff.objective));
    let faded = tradeoff.operating_points().any(|point| point.out.is_some()).then(|| "Grey: not advised. ".to_owned());
    let footnote: String =
        [best, faded, sole.map(|boundary| format!("Energy at box={boundary}."))].into_iter().flatten().collect();
    svg::bars(
        &format!("{}: efficiency by partition{ra}", tradeoff.app),
        &[format!("EERC ({}/Wh)", tradeoff.unit), "CR".into(), "time (s), less is better".into()],
        &tradeoff.operating_points().map(bar).collect::<Vec<_>>(),
        &footnote,
    )
}
