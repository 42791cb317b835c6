//! Energy and time against the power cap or clock, as a table and as a plot.

use super::axis::Axis;
use super::svg::{self, Lines, Series};
use super::with_size;
use crate::cli::output::{at_ra, table};
use crate::domain::advice::change;
use crate::domain::advice::study::{Fault, SettingCurve, SettingPoint};
use crate::domain::text::significant;
use crate::domain::tuning::Setting;

fn name(curve: &SettingCurve) -> String {
    with_size(&curve.partition, curve.size) + &at_ra(curve.ra)
}

pub fn grid(curves: &[SettingCurve]) -> String {
    let row = |curve: &SettingCurve, point: &SettingPoint| {
        let changes = curve.against_own(point).filter(|_| point.tune.is_some());
        let [energy, time] = changes.map(|both| both.map(|factor| change(factor, 1.0))).unwrap_or_default();
        let [joules, seconds] = [point.joules, point.seconds].map(|cost| cost.map_or("-".into(), significant));
        let note = match point.out {
            Some(Fault::BelowRa) => "ruled out: below the required accuracy",
            Some(Fault::Failed) => "ruled out: it failed",
            Some(Fault::TimedOut) => "ruled out: it ran out of time",
            None => "",
        };
        let setting = point.tune.map_or("own".into(), String::from);
        [
            name(curve),
            curve.boundary.to_string(),
            setting,
            joules,
            energy,
            seconds,
            time,
            point.runs.to_string(),
            note.into(),
        ]
    };
    table(
        &["PARTITION", "BOX", ">SETTING", ">ENERGY (J)", ">CHANGE", ">TIME (s)", ">CHANGE", ">RUNS", "NOTE"],
        curves.iter().flat_map(|curve| curve.points.iter().map(move |point| row(curve, point))),
    )
}

/// A panel for each curve that has runs at the hardware's own setting to compare with.
pub fn plot(app: &str, curves: &[SettingCurve]) -> Option<String> {
    let measured = |curve: &SettingCurve| {
        let points: Vec<_> = curve.points.iter().filter_map(|it| Some((it.tune?, curve.against_own(it)?))).collect();
        let knob = if let Setting::Watts(_) = points.first()?.0 { "power cap (W)" } else { "clock (MHz)" };
        Some((format!("{knob} on {}, box={}", name(curve), curve.boundary), points))
    };
    let measured: Vec<_> = curves.iter().filter_map(measured).collect();
    let mut panels = Vec::new();
    for (label, points) in &measured {
        let series = [("energy", 0), ("time", 1)].map(|(name, cost)| {
            let points = points.iter().map(|&(setting, factors)| (setting.value().into(), factors[cost] * 100.0));
            Series { name: name.into(), points: points.collect() }
        });
        let all = || series.iter().flat_map(|series| &series.points);
        panels.push(Lines {
            title: format!("{app}: energy and time against the setting"),
            x: (Axis::spanning(all().map(|point| point.0)), label),
            y: (
                Axis::spanning(all().map(|point| point.1).chain([100.0])),
                "percent of that at the hardware's own setting",
            ),
            series: series.into(),
            mark: None,
        });
    }
    (!panels.is_empty()).then(|| svg::stacked(&panels))
}
