//! Stacked bar charts in HTML and CSS alone, so that the page needs no script and prints as it shows.

use crate::domain::factors::JOULES_PER_KWH;
use crate::domain::report::units::{carbon, energy};
use crate::domain::text::markup;

/// How many columns get a label under them.
const LABELS: usize = 12;

/// A name in the legend, and the class that colours it.
pub type Series = (&'static str, &'static str);

/// What a chart's amounts are of.
#[derive(Clone, Copy)]
pub struct Quantity {
    text: fn(f64) -> String,
    unit: f64,
}

pub const ENERGY: Quantity = Quantity { text: energy, unit: JOULES_PER_KWH };
pub const CARBON: Quantity = Quantity { text: carbon, unit: 1.0 };

pub struct Stack {
    pub name: String,
    /// One for each series, in joules; or in grams, for a chart of [`CARBON`].
    pub amounts: Vec<f64>,
}

impl Stack {
    pub fn total(&self) -> f64 {
        self.amounts.iter().sum()
    }

    /// Only the system account can go below zero, and that has no length to draw.
    fn length(&self) -> f64 {
        self.amounts.iter().map(|amount| amount.max(0.0)).sum()
    }

    fn segments(&self, series: &[Series], side: &str, most: f64, text: fn(f64) -> String) -> String {
        let drawn = series.iter().zip(&self.amounts).filter(|(_, amount)| **amount > 0.0);
        let segment = |((name, class), amount): (&Series, &f64)| {
            let (size, tip) = (100.0 * amount / most, format!("{}, {name}: {}", markup(&self.name), text(*amount)));
            format!("<i class=\"{class}\" style=\"{side}:{size:.2}%\" title=\"{tip}\"></i>")
        };
        drawn.map(segment).collect()
    }
}

/// Lying bars, one under the other. `empty` stands in when there is nothing to draw.
pub fn bars(series: &[Series], stacks: &[Stack], empty: &str) -> String {
    let Some(most) = longest(stacks) else { return format!("<p class=\"empty\">{empty}</p>") };
    let bar = |stack: &Stack| {
        let (name, segments, total) =
            (markup(&stack.name), stack.segments(series, "width", most, energy), energy(stack.total()));
        format!("<span title=\"{name}\">{name}</span><div>{segments}</div><b>{total}</b>\n")
    };
    format!("<div class=\"bars\">\n{}</div>\n{}", stacks.iter().map(bar).collect::<String>(), legend(series, stacks))
}

/// Standing bars, from left to right.
pub fn columns(series: &[Series], stacks: &[Stack], quantity: Quantity, empty: &str) -> String {
    let Some(most) = longest(stacks).map(|most| round_up(most, quantity.unit)) else {
        return format!("<p class=\"empty\">{empty}</p>");
    };
    let every = stacks.len().div_ceil(LABELS);
    let column = |(index, stack): (usize, &Stack)| {
        let label = if index % every == 0 { format!("<span>{}</span>", markup(&stack.name)) } else { String::new() };
        format!("<div>{}{label}</div>\n", stack.segments(series, "height", most, quantity.text))
    };
    let scale: String = [most, most / 2.0].map(|amount| format!("<span>{}</span>", (quantity.text)(amount))).concat();
    let columns: String = stacks.iter().enumerate().map(column).collect();
    format!(
        "<div class=\"plot\"><div class=\"scale\">{scale}<span>0</span></div><div class=\"columns\">\n{columns}</div></div>\n{}",
        legend(series, stacks)
    )
}

fn longest(stacks: &[Stack]) -> Option<f64> {
    stacks.iter().map(Stack::length).reduce(f64::max).filter(|&most| most > 0.0)
}

/// To a number of units that is round, and whose half is too.
fn round_up(amount: f64, unit: f64) -> f64 {
    let decade = unit * 10f64.powf((amount / unit).log10().floor());
    let mut steps = [1.0, 2.0, 3.0, 4.0, 6.0, 8.0].into_iter().map(|step| step * decade);
    steps.find(|&top| top >= amount).unwrap_or(10.0 * decade)
}

fn legend(series: &[Series], stacks: &[Stack]) -> String {
    let drawn = series.iter().enumerate().filter(|(index, _)| stacks.iter().any(|stack| stack.amounts[*index] > 0.0));
    let keys = drawn.map(|(_, (name, class))| format!("<span><i class=\"{class}\"></i>{name}</span>"));
    format!("<p class=\"legend\">{}</p>", keys.collect::<String>())
}
