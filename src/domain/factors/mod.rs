//! Carbon intensity, price and PUE over time, and what they make of a joule.

mod addition;
mod flow;
mod series;
#[cfg(test)]
mod tests;
mod timeline;
mod unit;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeInclusive;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use self::addition::Effect;
pub(crate) use self::addition::{News, Outline};
use self::flow::Flow;
pub use self::series::{Sample, spans_of};
use self::timeline::Timeline;
pub(crate) use self::unit::{Unit, doubt, names_another_unit};
use super::time::{Interval, Timestamp};

pub const JOULES_PER_KWH: f64 = 3.6e6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Grams of CO2e per kWh
    Carbon,
    /// Money per kWh
    Price,
    /// The facility's energy divided by that of its computers
    Pue,
    /// The kgCO2e of making one node. Its spans hold grams a second
    Embodied,
    /// The kWh on the facility's meter. Its spans hold watts
    Facility,
}

impl Kind {
    /// Those that apply to each joule.
    pub const ALL: [Self; 3] = [Self::Carbon, Self::Price, Self::Pue];

    /// An error continues a sentence about the value.
    pub fn check(self, value: f64) -> Result<f64, String> {
        let (range, unit): (RangeInclusive<f64>, _) = match self {
            Self::Carbon => (0.0..=5000.0, " gCO2e per kWh"),
            // Spot prices go below zero.
            Self::Price => (-1e6..=1e6, " per kWh"),
            Self::Pue => (1.0..=10.0, ""),
            Self::Embodied => (0.0..=1e6, " kgCO2e for one node"),
            Self::Facility => (0.0..=1e11, " kWh"),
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
    /// The life over which embodied carbon is spread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub years: Option<f64>,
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
        Self {
            number: None,
            kind,
            partition: None,
            source,
            added: None,
            value,
            currency: None,
            from,
            until,
            years: None,
        }
    }

    pub fn currencies(factors: &[Self]) -> BTreeSet<&str> {
        factors.iter().filter_map(|factor| factor.currency.as_deref()).collect()
    }

    /// Its source, without the counts of missing or forecast values that each download has for itself.
    pub(crate) fn origin(&self) -> &str {
        let is_count = |part: &str| part.ends_with(" values missing") || part.ends_with(" values forecast");
        let mut origin = self.source.as_str();
        while let Some((before, _)) = origin.rsplit_once(", ").filter(|(_, last)| is_count(last)) {
            origin = before;
        }
        origin
    }

    /// A line for each factor, or for each feed that has added many.
    pub(crate) fn describe_all(factors: &[Self]) -> Vec<String> {
        let mut feeds = IndexMap::<_, Vec<_>>::new();
        for factor in factors {
            feeds.entry((factor.kind as u8, &factor.partition, factor.origin())).or_default().push(factor);
        }
        let lines = feeds.into_values().flat_map(|parts| match parts[..] {
            [first, _, _, .., last] => {
                let (from, source) = (first.from.clone(), first.origin().into());
                let whole = Self { number: None, value: None, from, source, ..last.clone() };
                let [first, last] = [first, last].map(|part| part.number.unwrap_or_default());
                vec![format!("{} factors from {first} to {last}, {whole}", parts.len())]
            }
            _ => parts.iter().map(ToString::to_string).collect(),
        });
        lines.collect()
    }

    /// `120 gCO2e/kWh`, or `a series in EUR/kWh`.
    pub fn quantity(&self) -> String {
        let unit = match (self.kind, &self.currency) {
            (Kind::Carbon, _) => " gCO2e/kWh".into(),
            (Kind::Price, Some(currency)) => format!(" {currency}/kWh"),
            (Kind::Price, None) => " per kWh".into(),
            (Kind::Pue, _) => String::new(),
            (Kind::Embodied, _) => format!(" kgCO2e a node over {} years", self.years.unwrap_or_default()),
            (Kind::Facility, _) => " kWh".into(),
        };
        self.value.map_or_else(
            || format!("a series{}{unit}", if unit.contains('/') || self.kind == Kind::Facility { " in" } else { "" }),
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
        (*self.uncovered.get(kind as usize)? == 0.0).then(|| self.sums[kind as usize])
    }

    /// Of the energy that has a factor. None if none of it has.
    pub(crate) fn known(&self, kind: Kind) -> Option<f64> {
        self.get(kind).or_else(|| {
            (self.uncovered_joules(kind) < self.joules.abs() * (1.0 - 1e-9)).then(|| self.sums[kind as usize])
        })
    }

    pub fn uncovered_joules(&self, kind: Kind) -> f64 {
        self.uncovered.get(kind as usize).copied().unwrap_or(self.joules)
    }

    pub fn add(&mut self, other: &Self, times: f64) {
        self.joules += other.joules * times;
        for kind in 0..Kind::ALL.len() {
            self.sums[kind] += other.sums[kind] * times;
            self.uncovered[kind] += (other.uncovered[kind] * times).abs();
        }
    }

    pub(crate) fn times(&self, part: f64) -> Self {
        let [sums, uncovered] = [self.sums, self.uncovered].map(|amounts| amounts.map(|amount| amount * part));
        Self { joules: self.joules * part, sums, uncovered }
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
    /// From the first to the last time that was charged in it.
    used: Cell<Option<Interval>>,
    is_used_undated: Cell<bool>,
}

impl Stretch {
    fn note_use(&self, during: Interval) {
        self.used.set(Some(self.used.get().map_or(during, |used| used.with(during))));
    }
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
            stretch.note_use(during.overlap(Interval { start: stretch.from, end }).unwrap_or(during));
        }
    }

    /// For a run with no date: only a factor that is the same at all times applies.
    pub fn charge_undated(&self, joules: f64, sum: &mut Footprint) {
        let Some(first) = self.0.first() else { return };
        let mut per_joule = first.per_joule;
        for kind in 0..Kind::ALL.len() {
            let of_kind = |footprint: &Footprint| (footprint.sums[kind], footprint.uncovered[kind]);
            if self.0.iter().any(|stretch| of_kind(&stretch.per_joule) != of_kind(&first.per_joule)) {
                (per_joule.sums[kind], per_joule.uncovered[kind]) = (0.0, 1.0);
            }
        }
        sum.add(&per_joule, joules);
        first.is_used_undated.set(true);
    }
}

#[derive(Debug)]
pub struct Factors {
    listed: Vec<Factor>,
    site: Rates,
    partitions: BTreeMap<String, Rates>,
    pub(crate) embodied: Flow,
    pub(crate) facility: Flow,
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
                let (used, is_used_undated) = Default::default();
                Stretch { from, per_joule, factors: found.map(|found| Some(found?.0)), used, is_used_undated }
            };
            Rates(changes.into_iter().map(stretch).collect())
        };
        let named: BTreeSet<_> = factors.iter().filter_map(|(factor, _)| factor.partition.as_deref()).collect();
        let partitions = named.into_iter().map(|name| (name.to_owned(), rates(Some(name)))).collect();
        let [embodied, facility] = [Kind::Embodied, Kind::Facility].map(|kind| Flow::of(&factors, kind));
        Self {
            site: rates(None),
            partitions,
            embodied,
            facility,
            listed: factors.into_iter().map(|(factor, _)| factor).collect(),
        }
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

    fn stretches(&self) -> impl Iterator<Item = &Stretch> {
        self.partitions.values().chain([&self.site]).flat_map(|rates| &rates.0)
    }

    /// Those that anything has been charged by so far.
    pub fn used(&self) -> Vec<Factor> {
        let stretches = self.stretches().filter(|it| it.used.get().is_some() || it.is_used_undated.get());
        let mut used: BTreeSet<_> = stretches.flat_map(|stretch| stretch.factors).flatten().collect();
        used.extend(self.embodied.used().into_iter().chain(self.facility.used()));
        used.into_iter().map(|index| self.listed[index].clone()).collect()
    }

    /// The times so far at which energy was charged and no factor of this kind held, in order.
    pub(crate) fn gaps(&self, kind: Kind) -> Vec<Interval> {
        let uncovered = self.stretches().filter(|stretch| stretch.factors[kind as usize].is_none());
        let mut gaps: Vec<_> = uncovered.filter_map(|stretch| stretch.used.get()).collect();
        gaps.sort_unstable();
        gaps.dedup_by(|next, gap| {
            let touches = next.start <= gap.end;
            gap.end = if touches { gap.end.max(next.end) } else { gap.end };
            touches
        });
        gaps
    }
}
