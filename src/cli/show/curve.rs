//! A job's power over time, as text and as SVG.

use std::env;
use std::fmt::Write;

use crate::cli::output::local_time;
use crate::cli::plot::{INK, document, round_step};
use crate::domain::curve::{Point, Timeline};
use crate::domain::report::units;
use crate::domain::text::{figure, markup};

const COLUMNS: u32 = 64;
const ROWS: u32 = 6;
/// From an empty cell to a full one.
const BLOCKS: &str = " ▁▂▃▄▅▆▇█";
const PLAIN_BLOCKS: &str = " _.:#";

const SIZE: (f64, f64) = (760.0, 420.0);
const LEFT: f64 = 76.0;
const RIGHT: f64 = 730.0;
const TOP: f64 = 72.0;
const BOTTOM: f64 = 360.0;
const MOST_TICKS: f64 = 8.0;

/// None for a job that is too short to have a shape.
pub fn plot(timeline: &Timeline) -> Option<String> {
    let peak = timeline.peak_watts.filter(|&peak| peak > 0.0 && timeline.points.len() > 1)?;
    let blocks: Vec<_> = if is_unicode() { BLOCKS } else { PLAIN_BLOCKS }.chars().collect();
    let (levels, width) = ((blocks.len() - 1) as f64, timeline.seconds() / f64::from(COLUMNS));
    let height = |column: u32| {
        let (from, to) = (f64::from(column) * width, f64::from(column + 1) * width);
        let overlap = |point: &Point| ((point.start_s + point.seconds).min(to) - point.start_s.max(from)).max(0.0);
        let watts = timeline.points.iter().map(|point| point.watts * overlap(point)).sum::<f64>() / width;
        // A little is not drawn as nothing.
        (watts / peak * f64::from(ROWS) * levels).round().max(if watts > peak * 1e-6 { 1.0 } else { 0.0 })
    };
    let heights: Vec<_> = (0..COLUMNS).map(height).collect();
    let top = format!("{} W", figure(peak));
    let (margin, columns) = (top.len(), COLUMNS as usize);
    let mut text = format!("Power over time, {}\n", description(timeline));
    for row in (0..ROWS).rev() {
        let cell = |height: &f64| blocks[(height - f64::from(row) * levels).clamp(0.0, levels) as usize];
        let (label, cells) = (if row + 1 == ROWS { top.as_str() } else { "" }, heights.iter().map(cell));
        let _ = writeln!(text, "{label:>margin$} |{}", cells.collect::<String>().trim_end());
    }
    let _ = writeln!(text, "{:>margin$} +{}", "0 W", "-".repeat(columns));
    Some(text + &format!("{:margin$}  0{:>rest$}", "", units::duration(timeline.seconds()), rest = columns - 1))
}

fn is_unicode() -> bool {
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
    locale.is_some_and(|locale| locale.to_lowercase().replace('-', "").contains("utf8"))
}

fn description(timeline: &Timeline) -> String {
    let step = timeline.points.iter().map(|point| point.seconds).fold(f64::MAX, f64::min);
    let joules: f64 = timeline.points.iter().map(|point| point.watts * point.seconds).sum();
    let even = Some(timeline.even_joules / joules).filter(|&part| part > 0.0);
    let even = even.map(|part| format!("; {} of the energy has no curve, and is spread evenly", units::percent(part)));
    format!("as means over {step:.0} s or more{}", even.unwrap_or_default())
}

/// None where there is no curve.
pub fn svg(timeline: &Timeline, title: &str) -> Option<String> {
    let (peak, seconds) = (timeline.peak_watts?, timeline.seconds());
    let (unit, unit_name) = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes")]
        .into_iter()
        .find(|(unit, _)| seconds >= 3.0 * unit)
        .unwrap_or((1.0, "seconds"));
    let watts_step = round_step(peak.max(1.0) / MOST_TICKS);
    let most_watts = ((peak * 1.02 / watts_step).floor() + 1.0) * watts_step;
    let x = |at: f64| LEFT + at / seconds * (RIGHT - LEFT);
    let y = |watts: f64| BOTTOM - watts / most_watts * (BOTTOM - TOP);

    let mut shapes = String::new();
    let mut labels = vec![];
    for watts in ticks(watts_step, most_watts) {
        let _ = writeln!(shapes, "<path d=\"M{LEFT} {:.1}H{RIGHT}\" stroke=\"#ddd\"/>", y(watts));
        labels.push((LEFT - 8.0, y(watts) + 4.0, "end", figure(watts)));
    }
    for at in ticks(round_step(seconds / unit / MOST_TICKS), seconds / unit) {
        let _ = writeln!(shapes, "<path d=\"M{:.1} {BOTTOM}v5\" stroke=\"{INK}\"/>", x(at * unit));
        labels.push((x(at * unit), BOTTOM + 20.0, "middle", figure(at)));
    }
    let step = |point: &Point| format!("V{:.1}H{:.1}", y(point.watts), x(point.start_s + point.seconds));
    let steps = format!(
        "M{LEFT} {:.1}{}",
        y(timeline.points.first()?.watts),
        timeline.points.iter().map(step).collect::<String>()
    );
    let start = local_time(timeline.start?, 0);
    labels.push((LEFT.midpoint(RIGHT), BOTTOM + 44.0, "middle", format!("{unit_name} from {start}")));
    labels.push((20.0, 50.0, "start", format!("Peak {} W, {}", figure(peak), description(timeline))));
    let label = |(x, y, anchor, text): &(f64, f64, &str, String)| {
        format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>\n", markup(text))
    };
    let (title, labels, middle) = (markup(title), labels.iter().map(label).collect::<String>(), -TOP.midpoint(BOTTOM));
    let body = format!(
        r##"<text x="20" y="28" font-size="16" font-weight="bold">{title}</text>
<text x="{middle}" y="20" text-anchor="middle" transform="rotate(-90)">power (W)</text>
{shapes}<path d="{steps}V{BOTTOM}H{LEFT}z" fill="#0072b2" fill-opacity="0.15"/>
<path d="{steps}" fill="none" stroke="#0072b2" stroke-width="2"/>
<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" fill="none" stroke="{INK}"/>
{labels}"##
    );
    Some(document(&title, SIZE, &body))
}

fn ticks(step: f64, length: f64) -> impl Iterator<Item = f64> {
    (0..2 * MOST_TICKS as u32).map(move |index| f64::from(index) * step).take_while(move |&at| at <= length * 1.000_001)
}
