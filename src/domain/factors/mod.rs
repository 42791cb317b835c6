//! Carbon intensity, price and PUE over time, and what they make of a joule.

mod series;
#[cfg(test)]
mod tests;
mod timeline;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

pub use self::series::{Sample, spans_of};
use self::timeline::Timeline;
use super::time::{Interval, Timestamp};

pub const JOULES_PER_KWH: f64 = 3.6e6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Grams of CO2e per kWh
    Carbon,
    /// Money per kWh
    Price,
    /// The facility's energy over that of its computers
    Pue,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Carbon, Self::Price, Self::Pue];

    /// An error continues a sentence about the value.
    pub fn check(self, value: f64) -> Result<f64, String> {
        let (range, unit): (RangeInclusive<f64>, _) = match self {
            Self::Carbon => (0.0..=5000.0, " gCO2e per kWh"),
            // Spot prices go below zero.
            Self::Price => (-1e6..=1e6, " per kWh"),
            Self::Pue => (1.0..=10.0, ""),
        };
        Some(value).filter(|value| range.contains(value)).ok_or(format!(
            "must be from {} to {}{unit}",
            range.start(),
            range.end()
        ))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A constant or a series, as it was added. It never changes; a later one may lie over it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Factor {
    /// Rises with each factor added. None for one that is given to a single report.
    pub number: Option<u32>,
    pub kind: Kind,
    /// None is the whole site. A partition's own factor wins over the site's.
    pub partition: Option<String>,
    pub source: String,
    /// The day on which it was added, in UTC.
    pub added: Option<String>,
    /// Set for a constant.
    pub value: Option<f64>,
    pub currency: Option<String>,
    /// None where it has no such end.
    pub from: Option<String>,
    pub until: Option<String>,
}

impl Factor {
    /// For the whole site. `spans` are in order.
    pub fn new(kind: Kind, source: String, spans: &[Span]) -> Self {
        let bound = |at: Timestamp| (at != Interval::ALWAYS.start && at != Interval::ALWAYS.end).then(|| at.utc());
        let value = spans.first().filter(|_| spans.len() == 1).map(|only| only.value);
        let (from, until) = (
            spans.first().and_then(|first| bound(first.during.start)),
            spans.last().and_then(|last| bound(last.during.end)),
        );
        Self { number: None, kind, partition: None, source, added: None, value, currency: None, from, until }
    }

    pub fn currencies(factors: &[Self]) -> BTreeSet<&str> {
        factors.iter().filter_map(|factor| factor.currency.as_deref()).collect()
    }

    /// `120 gCO2e/kWh`, or `a series in EUR/kWh`.
    pub fn quantity(&self) -> String {
        let unit = match (self.kind, &self.currency) {
            (Kind::Carbon, _) => " gCO2e/kWh".into(),
            (Kind::Price, Some(currency)) => format!(" {currency}/kWh"),
            (Kind::Price, None) => " per kWh".into(),
            (Kind::Pue, _) => String::new(),
        };
        self.value.map_or_else(
            || format!("a series{}{unit}", if unit.contains('/') { " in" } else { "" }),
            |value| format!("{value}{unit}"),
        )
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |before: &str, text: &Option<String>| {
            text.as_ref().map(|text| format!("{before}{text}")).unwrap_or_default()
        };
        let number = self.number.map(|number| format!("factor {number}, ")).unwrap_or_default();
        let scope = part(" in ", &self.partition) + &part(" from ", &self.from) + &part(" until ", &self.until);
        write!(
            f,
            "{number}{}: {}{scope} ({}{})",
            self.kind,
            self.quantity(),
            self.source,
            part("; added ", &self.added)
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub during: Interval,
    pub value: f64,
}

/// What energy in the nodes comes to. PUE is applied here and nowhere else.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    pub joules: f64,
    /// By [`Kind`]: grams, money, and the facility's joules. Each leaves out the `uncovered` joules, which have no factor.
    sums: [f64; 3],
    uncovered: [f64; 3],
}

impl Footprint {
    /// None if any of the energy has no factor of this kind.
    pub fn get(&self, kind: Kind) -> Option<f64> {
        (self.uncovered[kind as usize] == 0.0).then_some(self.sums[kind as usize])
    }

    pub fn uncovered_joules(&self, kind: Kind) -> f64 {
        self.uncovered[kind as usize]
    }

    pub fn add(&mut self, other: &Self, times: f64) {
        self.joules += other.joules * times;
        for kind in 0..Kind::ALL.len() {
            self.sums[kind] += other.sums[kind] * times;
            self.uncovered[kind] += (other.uncovered[kind] * times).abs();
        }
    }

    /// Where PUE is not known, carbon and cost are those of the nodes alone.
    fn of_one_joule([carbon, price, pue]: [Option<f64>; 3]) -> Self {
        let kwh = pue.unwrap_or(1.0) / JOULES_PER_KWH;
        let parts = [carbon.map(|grams| grams * kwh), price.map(|price| price * kwh), pue];
        Self {
            joules: 1.0,
            sums: parts.map(|part| part.unwrap_or(0.0)),
            uncovered: parts.map(|part| f64::from(part.is_none())),
        }
    }
}

/// A stretch of time in which no factor changes. It lasts until the next one begins.
#[derive(Debug)]
struct Stretch {
    from: Timestamp,
    per_joule: Footprint,
    /// Places in [`Factors::listed`].
    factors: [Option<usize>; 3],
    is_used: Cell<bool>,
}

/// The factors that hold in one partition, or on the whole site.
#[derive(Debug)]
pub struct Rates(Vec<Stretch>);

impl Rates {
    /// Adds `joules`, used evenly `during` that time, to `sum`.
    pub fn charge(&self, joules: f64, during: Interval, sum: &mut Footprint) {
        let first = self.0.partition_point(|stretch| stretch.from <= during.start).saturating_sub(1);
        for (index, stretch) in
            self.0.iter().enumerate().skip(first).take_while(|(_, stretch)| stretch.from < during.end)
        {
            let end = self.0.get(index + 1).map_or(Interval::ALWAYS.end, |next| next.from);
            sum.add(&stretch.per_joule, joules * during.part_within(Interval { start: stretch.from, end }));
            stretch.is_used.set(true);
        }
    }

    /// For a run with no date: only a factor that is the same at all times applies.
    pub fn charge_undated(&self, joules: f64, sum: &mut Footprint) {
        let Some(first) = self.0.first() else { return };
        let mut per_joule = first.per_joule;
        for kind in 0..Kind::ALL.len() {
            if self.0.iter().any(|stretch| stretch.per_joule.sums[kind] != per_joule.sums[kind]) {
                (per_joule.sums[kind], per_joule.uncovered[kind]) = (0.0, 1.0);
            }
        }
        sum.add(&per_joule, joules);
        first.is_used.set(true);
    }
}

#[derive(Debug)]
pub struct Factors {
    listed: Vec<Factor>,
    site: Rates,
    partitions: BTreeMap<String, Rates>,
}

impl Factors {
    /// `factors` come oldest first.
    pub fn new(factors: Vec<(Factor, Vec<Span>)>) -> Self {
        let rates = |partition: Option<&str>| {
            let timelines = Kind::ALL.map(|kind| Timeline::of(&factors, kind, partition));
            let changes: BTreeSet<_> = timelines.iter().flat_map(Timeline::changes).collect();
            let stretch = |from| {
                let found = timelines.each_ref().map(|timeline| timeline.at(from));
                let per_joule = Footprint::of_one_joule(found.map(|found| Some(found?.1)));
                Stretch { from, per_joule, factors: found.map(|found| Some(found?.0)), is_used: Cell::new(false) }
            };
            Rates(changes.into_iter().map(stretch).collect())
        };
        let named: BTreeSet<_> = factors.iter().filter_map(|(factor, _)| factor.partition.as_deref()).collect();
        let partitions = named.into_iter().map(|name| (name.to_owned(), rates(Some(name)))).collect();
        Self { site: rates(None), partitions, listed: factors.into_iter().map(|(factor, _)| factor).collect() }
    }

    pub fn site(&self) -> &Rates {
        &self.site
    }

    pub fn of(&self, partition: &str) -> &Rates {
        self.partitions.get(partition).unwrap_or(&self.site)
    }

    pub fn differ_by_partition(&self) -> bool {
        !self.partitions.is_empty()
    }

    /// Grams of CO2e for a joule in the nodes, PUE included.
    pub fn grams_per_joule(&self, partition: &str, at: Timestamp) -> Option<f64> {
        let mut footprint = Footprint::default();
        self.of(partition).charge(1.0, Interval::new(at, at), &mut footprint);
        footprint.get(Kind::Carbon)
    }

    /// Those that anything has been charged by so far.
    pub fn used(&self) -> Vec<Factor> {
        let stretches = self.partitions.values().chain([&self.site]).flat_map(|rates| &rates.0);
        let used: BTreeSet<_> =
            stretches.filter(|stretch| stretch.is_used.get()).flat_map(|stretch| stretch.factors).flatten().collect();
        used.into_iter().map(|index| self.listed[index].clone()).collect()
    }
}

/// What adding the last of `factors` does to those before it.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Nothing,
    /// It only fills gaps, or changes the future.
    Extends,
    /// From this instant on, it changes a value that reports may already have used.
    Restates(Timestamp),
}

impl Effect {
    pub fn of_last(factors: &[(Factor, Vec<Span>)], now: Timestamp) -> Self {
        let Some(((new, _), earlier)) = factors.split_last() else { return Self::Nothing };
        let [before, after] =
            [earlier, factors].map(|factors| Timeline::of(factors, new.kind, new.partition.as_deref()));
        let value = |timeline: &Timeline, at| timeline.at(at).map(|(index, value)| (value, &factors[index].0.currency));
        let changes: BTreeSet<_> = before.changes().chain(after.changes()).collect();
        let mut changed = changes.into_iter().filter(|&at| value(&before, at) != value(&after, at)).peekable();
        if changed.peek().is_none() {
            return Self::Nothing;
        }
        changed.find(|&at| at < now && before.at(at).is_some()).map_or(Self::Extends, Self::Restates)
    }
}
