//! How other apps fared when they moved between two partitions, indexed by their mean power.

use std::hint::black_box;
use std::ops::Range;

use super::ENOUGH;
use super::place::{Estimate, Place};
use super::stats;

const NEAREST: usize = 7;
/// Apps that tie with the last of the nearest are heard too, lest their order decide.
const MAX_WITH_TIES: usize = 32;
const TIE: f32 = 0.9999;
/// The part of the weight that must favour a move.
const AGREEMENT: f32 = 0.7;
/// No app pulls the estimate further than this logarithm beyond all the others.
const MAX_PULL: f32 = std::f32::consts::LN_2;
/// Every so many links have their power repeated in a small index, which spares a search most of its cache misses.
const STRIDE: usize = 4;
const LINKS_A_CACHE_LINE: usize = 64 / size_of::<Link>();

/// A partition, with a boundary and whether GPUs were used, numbered by the catalogue.
pub type Venue = u16;
/// From one venue to another.
pub type Route = (Venue, Venue);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    /// Mean power at the route's start.
    watts: f32,
    /// The logarithms of the cost at the route's end over the cost at its start.
    pub energy: f32,
    pub time: f32,
    history: u32,
}

impl Link {
    /// Compares the two places at an accuracy that both have shown, and at one amount of work.
    pub fn between(history: u32, from: &Place, to: &Place) -> Option<Self> {
        let accuracy = from.accuracy.zip(to.accuracy).map(|(from, to)| from.typical.min(to.typical));
        let demand = from.typical(accuracy);
        let link = Self {
            watts: from.watts() as f32,
            energy: (to.joules(&demand).value / from.joules(&demand).value).ln() as f32,
            time: (to.seconds(&demand).value / from.seconds(&demand).value).ln() as f32,
            history,
        };
        (link.watts.is_normal() && link.energy.is_finite() && link.time.is_finite()).then_some(link)
    }

    /// The lesser of its power and `watts`, as a part of the greater.
    fn likeness(&self, watts: f32) -> f32 {
        least(self.watts, watts) / most(self.watts, watts)
    }
}

/// The links of one owner's apps, by route and then by power.
#[derive(Debug, Default)]
pub struct Pool {
    links: Vec<Link>,
    /// Each route, and the index of its first link.
    routes: Vec<(Route, u32)>,
    sampled_watts: Vec<f32>,
}

impl Pool {
    /// A copy in which `added` replace all links of the `changed` histories, which are sorted.
    pub fn with(&self, changed: &[u32], mut added: Vec<(Route, Link)>) -> Self {
        // Positive floats sort as their bits do.
        let order = |(route, link): &(Route, Link)| (*route, link.watts.to_bits(), link.history);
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
        Self { routes, sampled_watts: links.iter().step_by(STRIDE).map(|link| link.watts).collect(), links }
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// Adds to `cuts` each route that leaves `from`, cut at `watts`.
    pub fn cut<'a>(&'a self, from: Venue, watts: f32, cuts: &mut Vec<Cut<'a>>) {
        let first = self.routes.partition_point(|(route, _)| route.0 < from);
        let end = self.routes.partition_point(|(route, _)| route.0 <= from);
        cuts.extend((first..end).map(|index| {
            let span = self.span(index);
            let samples = span.start.div_ceil(STRIDE)..span.end.div_ceil(STRIDE);
            let passed = samples.start + self.sampled_watts[samples].partition_point(|&sample| sample < watts);
            let near = (passed.saturating_sub(1) * STRIDE).saturating_sub(span.start);
            Cut { to: self.routes[index].0.1, links: &self.links[span], near }
        }));
        // Touched in one tight loop, the links of all routes come from memory at once instead of in turn.
        let touch = |cut: &Cut<'_>| {
            let steps = (0..2 * NEAREST + STRIDE + LINKS_A_CACHE_LINE).step_by(LINKS_A_CACHE_LINE);
            let link = |step: usize| &cut.links[(cut.near + step).saturating_sub(NEAREST).min(cut.links.len() - 1)];
            steps.fold(0, |all, step| all ^ link(step).history)
        };
        black_box(cuts.iter().fold(0, |all, cut| all ^ touch(cut)));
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

/// The links of a route, with a place among them that is at most a [`STRIDE`] before some power.
#[derive(Clone, Copy, Debug)]
pub struct Cut<'a> {
    pub to: Venue,
    links: &'a [Link],
    near: usize,
}

impl<'a> Cut<'a> {
    /// The `count` links nearest to `watts`, and those that tie with the furthest of them.
    fn nearest(&self, watts: f32, count: usize) -> &'a [Link] {
        let (links, Some(last_start)) = (self.links, self.links.len().checked_sub(count)) else { return self.links };
        // The window moves on for as long as the link behind its end is nearer than its first.
        let starts = self.near.saturating_sub(count).min(last_start)..(self.near + STRIDE).min(last_start);
        let pairs = links[starts.clone()].iter().zip(&links[starts.start + count..]);
        let square = f64::from(watts) * f64::from(watts);
        let mut start = starts.start
            + pairs.filter(|(first, next)| f64::from(first.watts) * f64::from(next.watts) < square).count();
        let mut end = start + count;
        let edge = least(links[start].likeness(watts), links[end - 1].likeness(watts)) * TIE;
        while end - start < MAX_WITH_TIES {
            let ties = |index: usize| links.get(index).is_some_and(|link| link.likeness(watts) >= edge);
            match (ties(start.wrapping_sub(1)), ties(end)) {
                (false, false) => break,
                (below, above) => (start, end) = (start - usize::from(below), end + usize::from(above)),
            }
        }
        &links[start..end]
    }
}

/// The apps nearest in power on one route, each with its weight. Reused from route to route.
#[derive(Debug, Default)]
pub struct Neighbours(Vec<(f32, Link)>);

impl Neighbours {
    /// Gathers them from one route's `cuts`, one a pool, leaving out the app's `own` history. False if too few.
    pub fn gather(&mut self, cuts: &[Cut<'_>], watts: f32, own: u32) -> bool {
        self.0.clear();
        for cut in cuts {
            let mut links = cut.nearest(watts, NEAREST);
            let has_own = links.iter().any(|link| link.history == own);
            if has_own {
                links = cut.nearest(watts, NEAREST + 1);
            }
            self.0.extend(links.iter().map(|link| (link.likeness(watts), *link)));
            if has_own {
                self.0.retain(|(_, link)| link.history != own);
            }
        }
        if cuts.len() > 1 && self.0.len() > NEAREST {
            self.0.sort_by(|left, right| right.0.total_cmp(&left.0));
            let edge = self.0[NEAREST - 1].0 * TIE;
            self.0.retain(|&(likeness, _)| likeness >= edge);
        }
        // An app that draws a fifth more or less power than the nearest counts for half as much.
        let scale = self.0.iter().fold(f32::MIN_POSITIVE, |nearest, &(likeness, _)| most(nearest, likeness)).recip();
        self.0.iter_mut().for_each(|(likeness, _)| *likeness = (*likeness * scale).powi(4));
        self.count() >= ENOUGH
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    /// `here` times the factor by which a cost changed for these apps.
    pub fn carry(&self, here: Estimate, cost: impl Fn(&Link) -> f32) -> Estimate {
        let (mut low, mut high) = ([f32::MAX; 2], [f32::MIN; 2]);
        for value in self.0.iter().map(|(_, link)| cost(link)) {
            low = [least(low[0], value), least(low[1], most(low[0], value))];
            high = [most(high[0], value), most(high[1], least(high[0], value))];
        }
        let (mut weights, mut sum) = (0.0, 0.0);
        for (weight, link) in &self.0 {
            weights += weight;
            sum += weight * least(most(cost(link), low[1] - MAX_PULL), high[1] + MAX_PULL);
        }
        let mean = sum / weights;
        let squares: f32 = self.0.iter().map(|(_, link)| (cost(link) - mean).powi(2)).sum();
        let squared_margin = stats::squared_margin(squares.into(), self.0.len() as f64 - 1.0);
        Estimate {
            value: here.value * f64::from(mean.exp()),
            margin: (squared_margin + here.margin * here.margin).sqrt(),
        }
    }

    /// Whether enough of the weight, and more than one app, gained by the move.
    pub fn agree(&self, gained: impl Fn(&Link) -> bool) -> bool {
        let (mut weights, mut weight_for, mut apps_for) = (0.0, 0.0, 0);
        for (weight, link) in &self.0 {
            let vote = u8::from(gained(link));
            weights += weight;
            weight_for += weight * f32::from(vote);
            apps_for += vote;
        }
        apps_for > 1 && weight_for >= AGREEMENT * weights
    }
}

/// One instruction, where `f32::min` also has to look for NaN.
fn least(left: f32, right: f32) -> f32 {
    if left < right { left } else { right }
}

fn most(left: f32, right: f32) -> f32 {
    if left > right { left } else { right }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_index_finds_what_a_full_sort_does(
            apps in prop::collection::vec((0..2_usize, 0..2_u16, 0..3_u16, 50..120_u16), 0..300),
            watts in 40..130_u16,
            own in 0..300_u32,
        ) {
            let watts = f32::from(watts);
            let all = || apps.iter().zip(0..).map(|(&(pool, from, to, watts), history)| {
                (pool, (from, to), Link { watts: watts.into(), history, ..Link::default() })
            });
            // Built in two steps, of which the second replaces the odd histories.
            let pools = [0, 1].map(|wanted| {
                let links = || all().filter(move |link| link.0 == wanted).map(|(_, route, link)| (route, link));
                let odd: Vec<_> = links().filter(|(_, link)| link.history % 2 == 1).collect();
                let changed: Vec<_> = odd.iter().map(|(_, link)| link.history).collect();
                Pool::default().with(&[], links().collect()).with(&changed, odd)
            });
            let mut cuts = Vec::new();
            pools.iter().for_each(|pool| pool.cut(1, watts, &mut cuts));
            for to in 0..3 {
                let others = all().filter(|&(_, route, link)| route == (1, to) && link.history != own);
                let mut sorted: Vec<_> = others.map(|(.., link)| (link.likeness(watts), link.history)).collect();
                sorted.sort_by(|left, right| right.0.total_cmp(&left.0));
                let edge = sorted.get(NEAREST - 1).map_or(0.0, |last| last.0 * TIE);
                let mut expected: Vec<_> = sorted.iter().filter(|link| link.0 >= edge).map(|link| link.1).collect();

                let mut neighbours = Neighbours::default();
                neighbours.gather(&cuts.iter().copied().filter(|cut| cut.to == to).collect::<Vec<_>>(), watts, own);
                let mut found: Vec<_> = neighbours.0.iter().map(|(_, link)| link.history).collect();
                expected.sort_unstable();
                found.sort_unstable();
                prop_assert_eq!(found, expected);
            }
        }
    }
}
