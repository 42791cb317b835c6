//! How other apps fared when they moved between two partitions, indexed by their mean power.

use super::ENOUGH;
use super::place::{Estimate, Place};
use super::stats;

const NEAREST: usize = 7;
/// Apps that tie with the last of the nearest are heard too, lest their order decide.
const MAX_WITH_TIES: usize = 32;
/// The part of the weight that must favour a move.
const AGREEMENT: f32 = 0.7;
/// No app pulls the estimate further than this logarithm beyond all the others.
const MAX_PULL: f32 = std::f32::consts::LN_2;
/// Every so many links have their power repeated in a small index, which spares a search most of its cache misses.
const STRIDE: usize = 8;

/// A partition, with a boundary and whether GPUs were used, numbered by the catalogue.
pub type Venue = u16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    route: (Venue, Venue),
    /// Mean power at the route's start.
    watts: f32,
    /// The logarithms of the cost at the route's end over the cost at its start.
    pub energy: f32,
    pub time: f32,
    history: u32,
}

impl Link {
    /// Compares the two places at an accuracy that both have shown, and at one amount of work.
    pub fn between(history: u32, route: (Venue, Venue), from: &Place, to: &Place) -> Option<Self> {
        let accuracy = from.accuracy.zip(to.accuracy).map(|(from, to)| from.typical.min(to.typical));
        let demand = from.typical(accuracy);
        let link = Self {
            route,
            watts: from.watts() as f32,
            energy: (to.joules(&demand).value / from.joules(&demand).value).ln() as f32,
            time: (to.seconds(&demand).value / from.seconds(&demand).value).ln() as f32,
            history,
        };
        (link.watts.is_normal() && link.energy.is_finite() && link.time.is_finite()).then_some(link)
    }

    /// Positive floats sort as their bits do.
    fn order(&self) -> ((Venue, Venue), u32, u32) {
        (self.route, self.watts.to_bits(), self.history)
    }
}

/// The links of one owner's apps, by route and then by power.
#[derive(Debug, Default)]
pub struct Pool {
    links: Vec<Link>,
    /// Each route, and the index of its first link.
    routes: Vec<((Venue, Venue), u32)>,
    sampled_watts: Vec<f32>,
}

impl Pool {
    /// A copy in which `added` replace all links of the `changed` histories, which are sorted.
    pub fn with(&self, changed: &[u32], mut added: Vec<Link>) -> Self {
        added.sort_unstable_by_key(Link::order);
        let mut links = Vec::with_capacity(self.links.len() + added.len());
        let mut added = added.into_iter().peekable();
        for kept in self.links.iter().filter(|link| changed.binary_search(&link.history).is_err()) {
            links.extend(std::iter::from_fn(|| added.next_if(|new| new.order() < kept.order())));
            links.push(*kept);
        }
        links.extend(added);
        links.shrink_to_fit();
        let starts = (0..links.len()).filter(|&index| index == 0 || links[index - 1].route != links[index].route);
        let mut routes: Vec<_> = starts.map(|index| (links[index].route, index as u32)).collect();
        routes.shrink_to_fit();
        Self { routes, sampled_watts: links.iter().step_by(STRIDE).map(|link| link.watts).collect(), links }
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// Each route that leaves `from`, cut at `watts`.
    pub fn routes(&self, from: Venue, watts: f32) -> impl Iterator<Item = Cut<'_>> {
        let first = self.routes.partition_point(|(route, _)| route.0 < from);
        (first..self.routes.len()).take_while(move |&index| self.routes[index].0.0 == from).map(move |index| {
            let ((_, to), start) = self.routes[index];
            let (start, end) =
                (start as usize, self.routes.get(index + 1).map_or(self.links.len(), |next| next.1 as usize));
            let samples = start.div_ceil(STRIDE)..end.div_ceil(STRIDE);
            let passed = samples.start + self.sampled_watts[samples].partition_point(|&sample| sample < watts);
            let near = (passed.saturating_sub(1) * STRIDE).max(start)..(passed * STRIDE).min(end);
            let cut = near.start + self.links[near].iter().filter(|link| link.watts < watts).count();
            Cut { to, below: &self.links[start..cut], above: &self.links[cut..end] }
        })
    }
}

/// The links of a route on either side of some power.
#[derive(Clone, Copy, Debug)]
pub struct Cut<'a> {
    pub to: Venue,
    below: &'a [Link],
    above: &'a [Link],
}

impl<'a> Cut<'a> {
    /// The nearest link that is left, and its power as a part of `watts` or the other way round.
    fn peek(&self, watts: f32) -> Option<(f32, bool, &'a Link)> {
        let below = self.below.last().map(|link| (link.watts / watts, false, link));
        let above = self.above.first().map(|link| (watts / link.watts, true, link));
        match (below, above) {
            (Some(below), Some(above)) => Some(if above.0 >= below.0 { above } else { below }),
            (below, above) => below.or(above),
        }
    }

    fn skip(&mut self, above: bool) {
        if above { self.above = &self.above[1..] } else { self.below = &self.below[..self.below.len() - 1] }
    }
}

/// The apps nearest in power on one route, each with its weight. Reused from route to route.
#[derive(Debug, Default)]
pub struct Neighbours<'a>(Vec<(f32, &'a Link)>);

impl<'a> Neighbours<'a> {
    /// Gathers them from one route's `cuts`, one a pool, leaving out the app's `own` history. False if too few.
    pub fn gather(&mut self, cuts: &mut [Cut<'a>], watts: f32, own: u32) -> bool {
        self.0.clear();
        while self.0.len() < MAX_WITH_TIES {
            let heads = cuts.iter_mut().filter_map(|cut| Some((cut.peek(watts)?, cut)));
            let Some(((likeness, above, link), cut)) = heads.max_by(|left, right| left.0.0.total_cmp(&right.0.0))
            else {
                break;
            };
            if self.0.get(NEAREST - 1).is_some_and(|last| likeness < last.0 * 0.9999) {
                break;
            }
            cut.skip(above);
            if link.history != own {
                self.0.push((likeness, link));
            }
        }
        // An app that draws a fifth more or less power than the nearest counts for half as much.
        let nearest = self.0.first().map_or(1.0, |nearest| nearest.0);
        self.0.iter_mut().for_each(|(likeness, _)| *likeness = (*likeness / nearest).powi(4));
        self.count() >= ENOUGH
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    /// `here` times the factor by which a cost changed for these apps.
    pub fn carry(&self, here: Estimate, cost: impl Fn(&Link) -> f32) -> Estimate {
        let (mut low, mut high) = ([f32::MAX; 2], [f32::MIN; 2]);
        for value in self.0.iter().map(|(_, link)| cost(link)) {
            low = [low[0].min(value), low[1].min(low[0].max(value))];
            high = [high[0].max(value), high[1].max(high[0].min(value))];
        }
        let (mut weights, mut sum) = (0.0, 0.0);
        for &(weight, link) in &self.0 {
            weights += weight;
            sum += weight * cost(link).max(low[1] - MAX_PULL).min(high[1] + MAX_PULL);
        }
        let mean = sum / weights;
        let freedom = self.0.len() as f32 - 1.0;
        let spread = (self.0.iter().map(|(_, link)| (cost(link) - mean).powi(2)).sum::<f32>() / freedom).sqrt();
        let margin = stats::margin(spread.into(), freedom.into());
        Estimate {
            value: here.value * f64::from(mean.exp()),
            margin: (margin * margin + here.margin * here.margin).sqrt(),
        }
    }

    /// Whether enough of the weight, and more than one app, gained by the move.
    pub fn agree(&self, gained: impl Fn(&Link) -> bool) -> bool {
        let (mut weights, mut weight_for, mut apps_for) = (0.0, 0.0, 0);
        for &(weight, link) in &self.0 {
            let vote = u8::from(gained(link));
            weights += weight;
            weight_for += weight * f32::from(vote);
            apps_for += vote;
        }
        apps_for > 1 && weight_for >= AGREEMENT * weights
    }
}
