//! Line and bar charts as SVG.

use std::fmt::Write;

use super::axis::Axis;
use crate::domain::text::{markup, printable, significant};

const WIDTH: f64 = 760.0;
const TOP: f64 = 56.0;
const INK: &str = "#222";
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

struct Canvas(String);

impl Canvas {
    fn new(title: &str, height: f64) -> Self {
        let mut canvas = Self(format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" \
             font-family=\"sans-serif\" font-size=\"13\" fill=\"{INK}\" role=\"img\">\n<title>{}</title>\n",
            escape(title, usize::MAX)
        ));
        canvas.rectangle((0.0, 0.0), (WIDTH, height), "#fff");
        canvas.text((20.0, 28.0), "font-size=\"16\" font-weight=\"bold\"", title, 76);
        canvas
    }

    /// `text` is cut to `room` characters.
    fn text(&mut self, (x, y): (f64, f64), attributes: &str, text: &str, room: usize) {
        let _ = writeln!(self.0, "<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{}</text>", escape(text, room));
    }

    fn rectangle(&mut self, (x, y): (f64, f64), (width, height): (f64, f64), fill: &str) {
        let _ = writeln!(
            self.0,
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" fill=\"{fill}\"/>"
        );
    }

    fn line(&mut self, points: &[(f64, f64)], colour: &str, width: f64, dashes: &str) {
        let points: Vec<_> = points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        let style = format!("fill=\"none\" stroke=\"{colour}\" stroke-width=\"{width}\" stroke-dasharray=\"{dashes}\"");
        let _ = writeln!(self.0, "<polyline points=\"{}\" {style}/>", points.join(" "));
    }

    fn dot(&mut self, (x, y): (f64, f64), colour: &str) {
        let _ = writeln!(self.0, "<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3.5\" fill=\"{colour}\"/>");
    }

    fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

impl Lines<'_> {
    pub fn draw(&self) -> String {
        let (left, right, bottom) = (92.0, WIDTH - 190.0, 380.0);
        let mut canvas =
            Canvas::new(&self.title, f64::max(bottom + 60.0, TOP + 20.0 * self.series.len() as f64 + 20.0));
        let ((x_axis, x_name), (y_axis, y_name)) = (&self.x, &self.y);
        let x = |value| left + x_axis.position(value) * (right - left);
        let y = |value| bottom - y_axis.position(value) * (bottom - TOP);
        for &tick in &x_axis.ticks {
            canvas.line(&[(x(tick), TOP), (x(tick), bottom)], FAINT, 1.0, "none");
            canvas.text((x(tick), bottom + 20.0), "text-anchor=\"middle\"", &x_axis.label(tick), 12);
        }
        for &tick in &y_axis.ticks {
            canvas.line(&[(left, y(tick)), (right, y(tick))], FAINT, 1.0, "none");
            canvas.text((left - 8.0, y(tick) + 4.0), "text-anchor=\"end\"", &y_axis.label(tick), 12);
        }
        canvas.line(&[(left, TOP), (left, bottom), (right, bottom)], INK, 1.0, "none");
        canvas.text((left.midpoint(right), bottom + 44.0), "text-anchor=\"middle\"", x_name, 60);
        let y_name = format!("{y_name}{}", if y_axis.is_logarithmic() { ", log scale" } else { "" });
        canvas.text((-TOP.midpoint(bottom), 20.0), "text-anchor=\"middle\" transform=\"rotate(-90)\"", &y_name, 52);
        if let Some((value, label)) = &self.mark {
            canvas.line(&[(x(*value), TOP), (x(*value), bottom)], INK, 1.0, "4 4");
            canvas.text((x(*value), TOP - 6.0), "text-anchor=\"middle\"", label, 24);
        }
        for (index, series) in self.series.iter().enumerate() {
            let (colour, dashes) = (COLOURS[index % COLOURS.len()], DASHES[index / COLOURS.len() % DASHES.len()]);
            let points: Vec<_> = series.points.iter().map(|point| (x(point.0), y(point.1))).collect();
            canvas.line(&points, colour, 2.0, dashes);
            points.iter().for_each(|&point| canvas.dot(point, colour));
            let row = TOP + 8.0 + 20.0 * index as f64;
            canvas.line(&[(right + 18.0, row), (right + 42.0, row)], colour, 2.0, dashes);
            canvas.dot((right + 30.0, row), colour);
            canvas.text((right + 48.0, row + 4.0), "", &series.name, 19);
        }
        canvas.finish()
    }
}

/// One row a bar and one panel a heading, each panel on its own scale from zero.
pub fn bars(title: &str, headings: &[String], bars: &[Bar], footnote: &str) -> String {
    let (left, pitch) = (190.0, 30.0);
    let (panel, bottom) = ((WIDTH - left) / headings.len() as f64, TOP + 14.0 + pitch * bars.len() as f64);
    let mut canvas = Canvas::new(title, bottom + 40.0);
    for (column, heading) in headings.iter().enumerate() {
        let start = left + panel * column as f64;
        let most = bars.iter().map(|bar| bar.values[column]).fold(0.0, f64::max);
        canvas.text((start, TOP + 2.0), "", heading, 26);
        for (row, bar) in bars.iter().enumerate() {
            let (top, length) = (TOP + 18.0 + pitch * row as f64, bar.values[column] / most * (panel - 80.0));
            let colour = if bar.highlighted {
                COLOURS[2]
            } else if bar.faded {
                "#bbb"
            } else {
                COLOURS[0]
            };
            canvas.rectangle((start, top), (length, 20.0), colour);
            canvas.text((start + length + 5.0, top + 15.0), "", &significant(bar.values[column]), 12);
            if column == 0 {
                canvas.text((left - 10.0, top + 15.0), "text-anchor=\"end\"", &bar.name, 24);
            }
        }
        canvas.line(&[(start, TOP + 12.0), (start, bottom)], INK, 1.0, "none");
    }
    canvas.text((20.0, bottom + 26.0), "font-size=\"12\"", footnote, 110);
    canvas.finish()
}

fn escape(text: &str, room: usize) -> String {
    let mut text = printable(text);
    if text.chars().count() > room {
        text = text.chars().take(room - 1).chain(['…']).collect();
    }
    markup(&text)
}
