//! Line and bar charts as SVG.

use std::fmt::Write;

use super::axis::Axis;
use crate::cli::plot::{FONT, INK, document};
use crate::domain::text::{markup, printable, significant};

/// A picture grows beyond this to fit its labels.
const LEAST_WIDTH: f64 = 760.0;
const MARGIN: f64 = 20.0;
const TOP: f64 = 56.0;
const FRAME: (f64, f64) = (480.0, 300.0);
/// A longer label is cut.
const MAX_CHARACTERS: usize = 400;
const FAINT: &str = "#ddd";
/// Okabe and Ito's palette, which readers with any colour vision tell apart.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000"];
const DASHES: [&str; 3] = ["none", "7 4", "2 3"];

pub struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

pub struct Lines<'a> {
    pub title: String,
    pub x: (Axis, &'a str),
    pub y: (Axis, &'a str),
    pub series: Vec<Series>,
    /// A value of x to mark with a line, and its label.
    pub mark: Option<(f64, String)>,
}

pub struct Bar {
    pub name: String,
    pub values: Vec<f64>,
    pub highlighted: bool,
    pub faded: bool,
}

#[derive(Clone, Copy)]
enum Anchor {
    Start,
    Middle,
    End,
}

struct Canvas {
    title: String,
    body: String,
    width: f64,
}

impl Canvas {
    fn new(title: &str) -> Self {
        let mut canvas = Self { title: escape(title), body: String::new(), width: LEAST_WIDTH };
        canvas.write((MARGIN, 28.0), "font-size=\"16\" font-weight=\"bold\"", title, width_of(title) * 1.4);
        canvas
    }

    fn text(&mut self, at: (f64, f64), anchor: Anchor, text: &str) {
        let (name, part) = match anchor {
            Anchor::Start => ("start", 1.0),
            Anchor::Middle => ("middle", 0.5),
            Anchor::End => ("end", 0.0),
        };
        self.write(at, &format!("text-anchor=\"{name}\""), text, width_of(text) * part);
    }

    /// The text reaches so far to the right.
    fn write(&mut self, (x, y): (f64, f64), attributes: &str, text: &str, reach: f64) {
        self.width = self.width.max((x + reach + MARGIN).ceil());
        let _ = writeln!(self.body, "<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{}</text>", escape(text));
    }

    fn rectangle(&mut self, (x, y): (f64, f64), (width, height): (f64, f64), fill: &str) {
        let _ = writeln!(
            self.body,
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" fill=\"{fill}\"/>"
        );
    }

    fn line(&mut self, points: &[(f64, f64)], colour: &str, width: f64, dashes: &str) {
        let points: Vec<_> = points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        let style = format!("fill=\"none\" stroke=\"{colour}\" stroke-width=\"{width}\" stroke-dasharray=\"{dashes}\"");
        let _ = writeln!(self.body, "<polyline points=\"{}\" {style}/>", points.join(" "));
    }

    fn dot(&mut self, (x, y): (f64, f64), colour: &str) {
        let _ = writeln!(self.body, "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3.5\" fill=\"{colour}\"/>");
    }

    fn finish(self, height: f64) -> String {
        document(&self.title, (self.width, height), &self.body)
    }
}

impl Lines<'_> {
    pub fn draw(&self) -> String {
        stacked(std::slice::from_ref(self))
    }

    /// Gives the height at which it ends.
    fn draw_from(&self, start: f64, left: f64, canvas: &mut Canvas) -> f64 {
        let (top, right) = (start + 28.0, left + FRAME.0);
        let bottom = top + FRAME.1;
        let ((x_axis, x_name), (y_axis, y_name)) = (&self.x, &self.y);
        let x = |value| left + x_axis.position(value) * FRAME.0;
        let y = |value| bottom - y_axis.position(value) * FRAME.1;
        for &tick in &x_axis.ticks {
            canvas.line(&[(x(tick), top), (x(tick), bottom)], FAINT, 1.0, "none");
            canvas.text((x(tick), bottom + 20.0), Anchor::Middle, &x_axis.label(tick));
        }
        for &tick in &y_axis.ticks {
            canvas.line(&[(left, y(tick)), (right, y(tick))], FAINT, 1.0, "none");
            canvas.text((left - 8.0, y(tick) + 4.0), Anchor::End, &y_axis.label(tick));
        }
        canvas.line(&[(left, top), (left, bottom), (right, bottom)], INK, 1.0, "none");
        canvas.text((left.midpoint(right), bottom + 44.0), Anchor::Middle, x_name);
        let y_name = format!("{y_name}{}", if y_axis.is_logarithmic() { ", log scale" } else { "" });
        canvas.text((MARGIN, start), Anchor::Start, &y_name);
        if let Some((value, label)) = &self.mark {
            canvas.line(&[(x(*value), top), (x(*value), bottom)], INK, 1.0, "4 4");
            canvas.text((x(*value), top - 6.0), Anchor::Middle, label);
        }
        for (index, series) in self.series.iter().enumerate() {
            let (colour, dashes) = (COLOURS[index % COLOURS.len()], DASHES[index / COLOURS.len() % DASHES.len()]);
            let points: Vec<_> = series.points.iter().map(|point| (x(point.0), y(point.1))).collect();
            canvas.line(&points, colour, 2.0, dashes);
            points.iter().for_each(|&point| canvas.dot(point, colour));
            let row = top + 8.0 + 20.0 * index as f64;
            canvas.line(&[(right + 18.0, row), (right + 42.0, row)], colour, 2.0, dashes);
            canvas.dot((right + 30.0, row), colour);
            canvas.text((right + 48.0, row + 4.0), Anchor::Start, &series.name);
        }
        f64::max(bottom + 60.0, top + 20.0 * self.series.len() as f64 + 20.0)
    }
}

/// One below the other, each on its own axes, under the title of the first.
pub fn stacked(plots: &[Lines<'_>]) -> String {
    let mut canvas = Canvas::new(plots.first().map_or("", |plot| &plot.title));
    let ticks = plots.iter().flat_map(|Lines { y: (axis, _), .. }| axis.ticks.iter().map(|&tick| axis.label(tick)));
    let left = MARGIN + 8.0 + ticks.map(|label| width_of(&label)).fold(32.0, f64::max);
    let height = plots.iter().fold(TOP - 20.0, |end, plot| plot.draw_from(end + 20.0, left, &mut canvas));
    canvas.finish(height)
}

/// One row a bar and one panel a heading, each panel on its own scale from zero.
pub fn bars(title: &str, headings: &[String], bars: &[Bar], footnote: &str) -> String {
    let (longest, pitch) = (110.0, 30.0);
    let left = MARGIN + 10.0 + bars.iter().map(|bar| width_of(&bar.name)).fold(0.0, f64::max);
    let (mut canvas, mut start, bottom) = (Canvas::new(title), left, TOP + 14.0 + pitch * bars.len() as f64);
    for (column, heading) in headings.iter().enumerate() {
        let most = bars.iter().map(|bar| bar.values[column]).fold(0.0, f64::max);
        canvas.text((start, TOP + 2.0), Anchor::Start, heading);
        for (row, bar) in bars.iter().enumerate() {
            let (top, length) = (TOP + 18.0 + pitch * row as f64, bar.values[column] / most * longest);
            let colour = if bar.highlighted {
                COLOURS[2]
            } else if bar.faded {
                "#bbb"
            } else {
                COLOURS[0]
            };
            canvas.rectangle((start, top), (length, 20.0), colour);
            canvas.text((start + length + 5.0, top + 15.0), Anchor::Start, &significant(bar.values[column]));
            if column == 0 {
                canvas.text((left - 10.0, top + 15.0), Anchor::End, &bar.name);
            }
        }
        canvas.line(&[(start, TOP + 12.0), (start, bottom)], INK, 1.0, "none");
        start += f64::max(longest + 85.0, width_of(heading) + MARGIN);
    }
    canvas.text((MARGIN, bottom + 26.0), Anchor::Start, footnote);
    canvas.finish(bottom + 40.0)
}

/// The viewer chooses the font, so this errs on the side of the widest usual one.
fn width_of(text: &str) -> f64 {
    let ems = |c: char| match c {
        'm' | 'w' | 'M' | 'W' | '@' | '%' | '\u{80}'.. => 1.0,
        'A'..='Z' | '#' | '&' | '+' | '<' | '=' | '>' | '^' | '~' => 0.84,
        'f' | 'i' | 'j' | 'l' | 'r' | 't' | ' ' | '(' | ')' | ',' | '-' | '.' | '/' | ':' => 0.42,
        _ => 0.64,
    };
    fitted(text).chars().map(ems).sum::<f64>() * FONT
}

fn fitted(text: &str) -> String {
    let text = printable(text);
    if text.chars().count() > MAX_CHARACTERS {
        text.chars().take(MAX_CHARACTERS - 1).chain(['…']).collect()
    } else {
        text
    }
}

fn escape(text: &str) -> String {
    markup(&fitted(text))
}
