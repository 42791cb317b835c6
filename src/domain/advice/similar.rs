//! How other apps fared when they moved between two partitions, indexed by their mean power.

use std::ops::Range;

use super::place::{Estimate, Place};

/// Power and run time are kept as logarithms, in so many steps to a factor of e.
pub const STEPS: f32 = 512.0;
/// A fifth more power is as far as twice the run time, since run time also goes with the input.
pub const POWER_WEIGHT: u32 = 4;
const ERROR_STEP: f32 = 1.0 / 256.0;

/// A partition, with a boundary and whether GPUs were used, numbered by the catalogue.
pub type Venue = u16;
/// From one venue to another.
pub type Route = (Venue, Venue);

/// What makes apps alike.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traits {
    pub watts: i16,
    pub seconds: i16,
}

impl Traits {
    pub fn of(place: &Place) -> Self {
        let (watts, seconds) = place.watts_and_seconds();
        let [watts, seconds] = [watts, seconds].map(|value| ((value as f32).ln() * STEPS).round() as i16);
        Self { watts, seconds }
    }

    pub fn distance(self, other: Self) -> u32 {
        POWER_WEIGHT * u32::from(self.watts.abs_diff(other.watts)) + u32::from(self.seconds.abs_diff(other.seconds))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    /// At the route's start.
    pub traits: Traits,
    /// The logarithms of the cost at the route's end over the cost at its start.
    pub energy: f32,
    pub time: f32,
    /// Their standard errors, in steps. The greatest number stands for unknown.
    pub errors: [u8; 2],
    pub program: u16,
    pub history: u32,
}

impl Link {
    /// Compares the two places at an accuracy that both have shown, and at one amount of work.
    pub fn between(history: u32, program: u16, from: &Place, to: &Place) -> Option<Self> {
        let accuracy = from.accuracy.zip(to.accuracy).map(|(from, to)| from.typical.min(to.typical));
        let demand = from.typical(accuracy);
        let change = |from: Estimate, to: Estimate| {
            let gap = from.gap_to(to);
            let error = if gap.is_measured { (gap.error as f32 / ERROR_STEP).ceil() as u8 } else { u8::MAX };
            ((to.value / from.value).ln() as f32, error)
        };
        let (energy, energy_error) = change(from.joules(&demand), to.joules(&demand));
        let (time, time_error) = change(from.seconds(&demand), to.seconds(&demand));
        // A slow run at the start makes any move look good, and would make the app resemble others that had one.
        // So unless the runs show the change in time to be real, it counts as luck in both places.
        let mut traits = Traits::of(from);
        if time_error == u8::MAX || !from.seconds(&demand).gap_to(to.seconds(&demand)).is_clear() {
            traits.seconds = traits.seconds.saturating_add((time / 2.0 * STEPS) as i16);
        }
        let link = Self { traits, energy, time, errors: [energy_error, time_error], program, history };
        (energy.is_finite() && time.is_finite()).then_some(link)
    }

    /// Of energy and of time; infinite where the app has run too little to tell.
    pub fn errors(&self) -> [f32; 2] {
        self.errors.map(|steps| if steps == u8::MAX { f32::INFINITY } else { f32::from(steps) * ERROR_STEP })
    }
}

/// A hash that the configurations of one program share: that of its name up to the first later word with a digit.
pub fn program(app: &str) -> u16 {
    let words = app.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).enumerate();
    let mut hasher = crc32fast::Hasher::new();
    for (_, word) in words.take_while(|(index, word)| *index == 0 || !word.contains(char::is_numeric)) {
        hasher.update(word.as_bytes());
    }
    hasher.finalize() as u16
}

/// The links of one owner's apps, by route and then by power.
#[derive(Debug, Default)]
pub struct Pool {
    links: Vec<Link>,
    /// Each route, and the index of its first link.
    routes: Vec<(Route, u32)>,
}

impl Pool {
    /// A copy in which `added` replace all links of the `changed` histories, which are sorted.
    pub fn with(&self, changed: &[u32], mut added: Vec<(Route, Link)>) -> Self {
        let order = |(route, link): &(Route, Link)| (*route, link.traits.watts, link.history);
        added.sort_unstable_by_key(order);
        let (mut links, mut routes) = (room_for(self.links.len() + added.len()), Vec::new());
        let mut push = |(route, link)| {
            if routes.last().is_none_or(|&(last, _)| last != route) {
                routes.push((route, links.len() as u32));
            }
            links.push(link);
        };
        let mut added = added.into_iter().peekable();
        for (index, &(route, _)) in self.routes.iter().enumerate() {
            for &link in
                self.links[self.span(index)].iter().filter(|link| changed.binary_search(&link.history).is_err())
            {
                std::iter::from_fn(|| added.next_if(|new| order(new) < order(&(route, link)))).for_each(&mut push);
                push((route, link));
            }
        }
        added.for_each(push);
        links.shrink_to_fit();
        routes.shrink_to_fit();
        Self { links, routes }
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// Adds to `cuts` each route that leaves `from`, cut at the power of `traits`.
    pub fn cut<'a>(&'a self, from: Venue, traits: Traits, cuts: &mut Vec<Cut<'a>>) {
        let first = self.routes.partition_point(|(route, _)| route.0 < from);
        let end = self.routes.partition_point(|(route, _)| route.0 <= from);
        let known = cuts.len();
        cuts.extend((first..end).map(|index| Cut {
            to: self.routes[index].0.1,
            links: &self.links[self.span(index)],
            near: 0,
        }));
        // All routes are searched step by step together, so that their links come from memory at once and not in turn.
        let cuts = &mut cuts[known..];
        let longest = cuts.iter().map(|cut| cut.links.len()).max().unwrap_or(0);
        for step in (0..usize::BITS - longest.leading_zeros()).rev().map(|bit| 1 << bit) {
            for cut in cuts.iter_mut() {
                let is_below = cut.links.get(cut.near + step - 1).is_some_and(|link| link.traits.watts < traits.watts);
                cut.near += step * usize::from(is_below);
            }
        }
    }

    fn span(&self, route: usize) -> Range<usize> {
        self.routes[route].1 as usize..self.routes.get(route + 1).map_or(self.links.len(), |next| next.1 as usize)
    }
}

/// glibc maps every block above 32 MiB afresh, and gives it back when it is freed. Smaller copies of a large pool would
/// leave holes in slurmctld's heap. Pages that are never written cost nothing.
fn room_for<T>(count: usize) -> Vec<T> {
    let is_large = count * size_of::<T>() > 1 << 20;
    Vec::with_capacity(if is_large { count.max((33 << 20) / size_of::<T>()) } else { count })
}

/// One pool's links on one route, by power.
#[derive(Clone, Copy, Debug)]
pub struct Cut<'a> {
    pub to: Venue,
    pub links: &'a [Link],
    /// How many of them have less power than the app.
    pub near: usize,
}
