//! An axis of a plot: where a value falls, and which values get a label.

use crate::cli::plot::round_step;
use crate::domain::text::significant;

#[derive(Clone, Debug)]
pub struct Axis {
    logarithmic: bool,
    low: f64,
    high: f64,
    pub ticks: Vec<f64>,
}

impl Axis {
    /// From zero, unless the values span so much that only a logarithmic axis shows them all.
    pub fn amounts(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        if low <= 0.0 || high / low < 30.0 {
            return Self::linear(0.0, high);
        }
        let (low, high) = (low.log10().floor(), high.log10().ceil());
        let decades = (low as i32..=high as i32).step_by(((high - low) / 8.0).ceil() as usize);
        Self { logarithmic: true, low, high, ticks: decades.map(|decade| 10f64.powi(decade)).collect() }
    }

    pub fn spanning(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        let axis =
            if high - low > high * 1e-6 { Self::linear(low, high) } else { Self::linear(low * 0.99, high.max(1e-9)) };
        // So that no point or mark falls on the frame.
        let room = (axis.high - axis.low) * 0.05;
        Self { low: axis.low - room, high: axis.high + room, ..axis }
    }

    /// Job sizes mostly double, so each doubling gets equal room.
    pub fn sizes(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        let (first, last) = (low.log2().floor() as i32, high.log2().ceil() as i32);
        let ticks = (first..=last).step_by((last - first) as usize / 10 + 1).map(|power| 2f64.powi(power)).collect();
        let edge = |power: f64| power * 2f64.log10();
        Self { logarithmic: true, low: edge(f64::from(first) - 0.2), high: edge(f64::from(last) + 0.2), ticks }
    }

    /// Widened to round ticks.
    pub fn linear(low: f64, high: f64) -> Self {
        let step = round_step((high - low) / 6.0);
        let (first, last) = ((low / step + 1e-9).floor(), (high / step - 1e-9).ceil());
        let ticks = (0..=((last - first) as u32).min(20)).map(|index| (first + f64::from(index)) * step).collect();
        Self { logarithmic: false, low: first * step, high: last * step, ticks }
    }

    pub fn is_logarithmic(&self) -> bool {
        self.logarithmic
    }

    /// 0 at the axis's start and 1 at its end.
    pub fn position(&self, value: f64) -> f64 {
        (if self.logarithmic { value.log10() } else { value } - self.low) / (self.high - self.low)
    }

    pub fn label(&self, tick: f64) -> String {
        let step = self.ticks.get(1).map_or(1.0, |second| second - self.ticks[0]);
        if !self.logarithmic && step < self.high * 1e-3 {
            // Four digits would not tell such ticks apart.
            return format!("{tick:.*}", (-step.log10()).ceil().max(0.0) as usize);
        }
        significant(tick)
    }
}

fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}
