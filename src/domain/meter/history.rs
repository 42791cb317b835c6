//! What a sensor has shown for long, and how a new reading stands beside that and beside the node's parts.

use serde::{Deserialize, Serialize};

use super::sensor::Zone;
use super::span::WattSpan;

/// A level that has held for this long is one that the node really draws.
pub(super) const LASTING_SECONDS: f64 = 20.0;
/// Full load over idle: of most servers, and of the most extreme.
const USUAL_SPAN: f64 = 5.0;
const WIDEST_SPAN: f64 = 15.0;
/// A node that idles lower has no smaller range for that.
const LEAST_IDLE_WATTS: f64 = 100.0;
/// A node of which nothing is known yet is most likely idle, and few idle above this.
const MOST_IDLE_WATTS: f64 = 3000.0;
/// Hardly any server that is switched on draws less.
const DEAD_WATTS: f64 = 50.0;
/// Over a level that is known: room for a hotter day or a heavier job.
pub(super) const HEADROOM: f64 = 1.5;

/// From the most to the least believable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Standing {
    Usual,
    /// New for this node, but real nodes do it. It is counted, as inferred.
    Unusual,
    /// Left out, and made up for if it lasts.
    Unlikely,
    /// Left out however long it lasts.
    Impossible,
}

/// What a reading is judged by, apart from its own sensor's past.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Context {
    /// The site's word on the most that the node can draw.
    pub ceiling: Option<f64>,
    /// Only for a meter around them.
    pub parts: Option<Parts>,
    /// Of several supplies or modules, any one may rest while the others work.
    pub has_siblings: bool,
}

/// The sum of the processors, the memory and the GPUs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Parts {
    pub watts: f64,
    /// Since the previous sample.
    pub change: f64,
    /// A meter that lags may still show any of this.
    pub lately: WattSpan,
    /// They hold processors and GPUs. Otherwise cards that nobody can read may draw any amount.
    pub are_complete: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct History {
    lasting: Option<Levels>,
    /// What has held throughout the present spell, and that spell's seconds.
    spell: Option<(Levels, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Levels {
    low: f64,
    high: f64,
    /// The most that was drawn outside the parts.
    rest: Option<f64>,
}

impl Levels {
    fn at(watts: f64, context: &Context) -> Self {
        Self { low: watts, high: watts, rest: context.parts.map(|parts| (watts - parts.lately.high).max(0.0)) }
    }

    fn widest(self, other: Self) -> Self {
        let rest = self.rest.into_iter().chain(other.rest).reduce(f64::max);
        Self { low: self.low.min(other.low), high: self.high.max(other.high), rest }
    }

    /// Neither a spike nor a dip is left in it.
    fn common(self, other: Self) -> Self {
        let rest = self.rest.into_iter().chain(other.rest).reduce(f64::min);
        Self { low: self.low.max(other.low), high: self.high.min(other.high), rest }
    }
}

impl History {
    /// Takes in a believed reading.
    pub fn note(&mut self, watts: f64, seconds: f64, context: &Context) {
        let now = Levels::at(watts, context);
        let (held, so_far) = self.spell.map_or((now, 0.0), |(held, so_far)| (held.common(now), so_far + seconds));
        self.spell = Some((held, so_far));
        if so_far >= LASTING_SECONDS {
            self.widen(held);
            self.spell = Some((now, 0.0));
        }
    }

    /// Takes in a level that was doubted and has lasted.
    pub fn accept(&mut self, watts: f64, context: &Context) {
        self.lasting = self.known();
        self.widen(Levels::at(watts, context));
    }

    fn widen(&mut self, levels: Levels) {
        self.lasting = Some(self.lasting.map_or(levels, |lasting| lasting.widest(levels)));
    }

    /// Until something has lasted, the least that was shown.
    fn known(&self) -> Option<Levels> {
        self.lasting.or(self.spell.map(|(held, _)| Levels { low: held.high, ..held }))
    }

    /// Whether `watts` is too much for a sensor in `zone`.
    pub fn weigh_rise(&self, zone: Zone, watts: f64, context: &Context) -> Standing {
        if watts > context.ceiling.unwrap_or(f64::INFINITY).min(zone.absurd_watts()) {
            return Standing::Impossible;
        }
        let by_itself = self.weigh_alone(zone, watts, context.ceiling);
        let Some(parts) = context.parts else { return by_itself };
        let rest = self.known().and_then(|known| known.rest);
        let explained = HEADROOM * parts.lately.high + 2.0 * rest.unwrap_or(0.0) + DEAD_WATTS;
        match rest {
            _ if watts <= explained => Standing::Usual,
            None => by_itself,
            // An APU's GPU is in none of the parts.
            Some(_) if zone == Zone::Module => by_itself,
            Some(_) if watts <= 2.0 * explained + 500.0 => Standing::Unusual,
            Some(_) if parts.are_complete => Standing::Impossible,
            Some(_) => by_itself.max(Standing::Unusual),
        }
    }

    fn weigh_alone(&self, zone: Zone, watts: f64, ceiling: Option<f64>) -> Standing {
        let most = zone.most_watts();
        let high = self.known().map_or(0.0, |known| known.high);
        let (usual, possible) = match self.known() {
            // An idle GPU says nothing of a busy one.
            _ if !zone.is_whole() || zone == Zone::Module => (0.6 * most, most),
            _ if watts > ceiling.unwrap_or(most).max(HEADROOM * high) => return Standing::Impossible,
            None => (ceiling.unwrap_or(MOST_IDLE_WATTS), f64::INFINITY),
            Some(known) => {
                let idle = known.low.max(LEAST_IDLE_WATTS);
                // A ceiling that is far off was set for the cluster's larger nodes.
                let own_ceiling = ceiling.filter(|&ceiling| ceiling <= 2.0 * WIDEST_SPAN * idle);
                (own_ceiling.unwrap_or(USUAL_SPAN * idle), WIDEST_SPAN * idle)
            }
        };
        match watts {
            _ if watts <= usual.max(HEADROOM * high) => Standing::Usual,
            _ if watts <= possible.max(2.0 * high) => Standing::Unusual,
            _ => Standing::Unlikely,
        }
    }

    /// Whether a wide meter that has dropped to `watts` shows too little.
    pub fn weigh_fall(&self, watts: f64, context: &Context) -> Standing {
        match (context.parts, self.known()) {
            (Some(parts), known) => {
                // What lies outside the parts falls no more steeply than they did.
                let whole = known.map_or(0.0, |known| known.low).max(parts.watts);
                let least = (whole * parts.lately.low / parts.watts).min(parts.watts);
                if watts < 0.8 * least { Standing::Impossible } else { Standing::Usual }
            }
            (None, Some(Levels { low, high, .. })) if watts < (low / 2.0).min(high / USUAL_SPAN) => {
                if watts < DEAD_WATTS { Standing::Unlikely } else { Standing::Unusual }
            }
            _ => Standing::Usual,
        }
    }

    /// The node has drawn about as little before, or its parts are restless and it may not have been seen idle yet.
    pub fn could_dip_to(&self, watts: f64, parts: &Parts) -> bool {
        let depth = if parts.lately.is_within(1.1) { 0.7 } else { 1.0 / WIDEST_SPAN };
        watts >= DEAD_WATTS.max(parts.watts / WIDEST_SPAN)
            && self.known().is_some_and(|known| watts >= depth * known.low)
    }
}

/// What firmware sends for "no reading": a field of all ones, in watts or tenths of one, or of all nines.
pub(super) fn is_sentinel(watts: f64) -> bool {
    let is_all_ones = |number: f64| number >= 4095.0 && number.fract() == 0.0 && (number + 1.0).log2().fract() == 0.0;
    is_all_ones(watts) || is_all_ones(watts * 10.0) || watts == 9999.0
}
