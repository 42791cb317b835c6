//! The programs most like an app on one route, and what they say of the move.

use super::noise::CLEAR;
use super::place::Estimate;
use super::similar::{Cut, Link, POWER_WEIGHT, STEPS, Traits};
use super::stats;

const NEAREST: usize = 7;
/// Programs that tie with the last of the nearest are heard too, lest their order decide.
const MAX_WITH_TIES: usize = 32;
/// So many apps of more power, and of less, are looked at in a pool. The search widens until no other can be nearer.
const SEARCHES: [usize; 3] = [12, 40, 128];
/// In deviations: the partitions are seen to be unlike hardware. A smaller change than the second figure is none.
const UNLIKE: (f64, f32) = (2.6, 0.02);
/// The part of the weight that must favour a move.
const AGREEMENT: f32 = 0.7;
/// No app pulls the estimate further than this logarithm beyond all the others.
const MAX_PULL: f32 = std::f32::consts::LN_2;

/// A program, for which its nearest configuration speaks.
#[derive(Debug)]
struct Voice<'a> {
    distance: u32,
    weight: f32,
    link: &'a Link,
}

/// The nearest first. Reused from route to route.
#[derive(Debug, Default)]
pub struct Neighbours<'a> {
    voices: Vec<Voice<'a>>,
    /// The apps looked at, each packed as its distance, its pool and its index there.
    seen: Vec<u64>,
}

impl<'a> Neighbours<'a> {
    /// Gathers them from one route's `cuts`, one a pool, leaving out the app's `own` history. Counts them.
    pub fn gather(&mut self, cuts: &[Cut<'a>], traits: Traits, own: u32) -> u32 {
        let mut edge = u32::MAX;
        for width in SEARCHES {
            let beyond = self.look_at(cuts, traits, width, edge);
            edge = self.hear(cuts, own);
            if beyond.is_none_or(|beyond| beyond > edge) {
                break;
            }
        }
        // A fifth more power than the nearest, or twice its run time, counts for half as much.
        let nearest = self.voices.first().map_or(0, |voice| voice.distance);
        self.voices.iter_mut().for_each(|voice| voice.weight = (-((voice.distance - nearest) as f32) / STEPS).exp());
        self.voices.len() as u32
    }

    /// Gives the least distance that an app which was not looked at can have.
    /// A wider search can only draw the `edge` in, so the apps beyond it need no sorting.
    fn look_at(&mut self, cuts: &[Cut<'a>], traits: Traits, width: usize, edge: u32) -> Option<u32> {
        self.seen.clear();
        let mut beyond = None;
        for (pool, &Cut { links, near, .. }) in (0_u64..).zip(cuts) {
            let window = near.saturating_sub(width)..links.len().min(near + width);
            let key = |(link, index): (&Link, usize)| {
                u64::from(link.traits.distance(traits)) << 40 | pool << 32 | index as u64
            };
            let keys = links[window.clone()].iter().zip(window.clone()).map(key);
            self.seen.extend(keys.filter(|key| key >> 40 <= u64::from(edge)));
            let next = [window.start.wrapping_sub(1), window.end].into_iter().filter_map(|index| links.get(index));
            beyond =
                next.map(|link| POWER_WEIGHT * u32::from(link.traits.watts.abs_diff(traits.watts))).chain(beyond).min();
        }
        self.seen.sort_unstable();
        beyond
    }

    /// Gives the distance beyond which no app matters any more.
    fn hear(&mut self, cuts: &[Cut<'a>], own: u32) -> u32 {
        self.voices.clear();
        let mut edge = u32::MAX;
        for &key in &self.seen {
            let (distance, link) =
                ((key >> 40) as u32, &cuts[usize::from((key >> 32) as u8)].links[key as u32 as usize]);
            if distance > edge || self.voices.len() == MAX_WITH_TIES {
                break;
            }
            if link.history != own && self.voices.iter().all(|voice| voice.link.program != link.program) {
                self.voices.push(Voice { distance, weight: 0.0, link });
                edge = if self.voices.len() == NEAREST { distance } else { edge };
            }
        }
        edge
    }

    /// `here` times the factor by which a cost changed for these apps.
    pub fn carry(&self, here: Estimate, cost: impl Fn(&Link) -> f32) -> Estimate {
        let (mut low, mut high) = ([f32::MAX; 2], [f32::MIN; 2]);
        for value in self.voices.iter().map(|voice| cost(voice.link)) {
            low = [low[0].min(value), low[1].min(low[0].max(value))];
            high = [high[0].max(value), high[1].max(high[0].min(value))];
        }
        let (least, most) =
            if self.voices.len() > 2 { (low[1] - MAX_PULL, high[1] + MAX_PULL) } else { (low[0], high[0]) };
        let mean = self.mean(|link| cost(link).max(least).min(most));
        let squares: f32 = self.voices.iter().map(|voice| (cost(voice.link) - mean).powi(2)).sum();
        let squared_margin = stats::squared_margin(squares.into(), self.voices.len() as f64 - 1.0);
        let margin = (squared_margin + here.margin * here.margin).sqrt();
        Estimate { value: here.value * f64::from(mean.exp()), margin, ..here }
    }

    /// Whether more than one program and most of the weight gained, and by more than chance gives.
    /// `gain` is a logarithm, and `error` its standard error.
    pub fn agree(&self, gain: impl Fn(&Link) -> f32, error: impl Fn(&Link) -> f32) -> bool {
        let gains: Vec<f32> = self.voices.iter().map(|voice| gain(voice.link)).collect();
        let in_favour =
            || self.voices.iter().zip(&gains).filter(|(_, gain)| **gain > 0.0).map(|(voice, _)| voice.weight);
        let weights: f32 = self.voices.iter().map(|voice| voice.weight).sum();
        if in_favour().count() < 2 || in_favour().sum::<f32>() < AGREEMENT * weights {
            return false;
        }
        let (mean, scatter, freedom) = self.summary(gains.iter().copied());
        // Their differences hold their noise too, and so stand in for it where the apps have run too little to show it.
        let noise: f32 = self.voices.iter().map(|voice| (voice.weight * error(voice.link)).powi(2)).sum();
        let error = scatter.min(noise.sqrt() / weights);
        // On unlike hardware, apps differ by more than noise, and the question is only which way this one goes.
        mean >= stats::student(CLEAR, freedom) as f32 * error || mean >= error && self.show_unlike_hardware()
    }

    /// Whether the move plainly changes their power or their time.
    fn show_unlike_hardware(&self) -> bool {
        let changes: [fn(&Link) -> f32; 2] = [|link| link.energy - link.time, |link| link.time];
        let count = self.voices.len() as f32;
        changes.into_iter().any(|change| {
            let all = || self.voices.iter().map(|voice| change(voice.link));
            let mean = all().sum::<f32>() / count;
            let error = (all().map(|each| (each - mean).powi(2)).sum::<f32>() / (count * (count - 1.0))).sqrt();
            mean.abs() >= UNLIKE.1.max(stats::student(UNLIKE.0, f64::from(count) - 1.0) as f32 * error)
        })
    }

    /// The weighted mean of `values`, one a voice; its standard error by their scatter; and the degrees of freedom.
    fn summary(&self, values: impl Iterator<Item = f32> + Clone) -> (f32, f32, f64) {
        let weighted = || self.voices.iter().map(|voice| voice.weight).zip(values.clone());
        let weights: f32 = weighted().map(|(weight, _)| weight).sum();
        let mean = weighted().map(|(weight, value)| weight * value).sum::<f32>() / weights;
        let squares: f32 = weighted().map(|(weight, value)| weight * (value - mean).powi(2)).sum();
        let freedom = weights * weights / weighted().map(|(weight, _)| weight * weight).sum::<f32>() - 1.0;
        (mean, (squares / weights / freedom.max(f32::EPSILON)).sqrt(), freedom.into())
    }

    fn mean(&self, value: impl Fn(&Link) -> f32) -> f32 {
        let weights: f32 = self.voices.iter().map(|voice| voice.weight).sum();
        self.voices.iter().map(|voice| voice.weight * value(voice.link)).sum::<f32>() / weights
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::domain::advice::similar::{Pool, program};

    #[test]
    fn what_follows_a_programs_name_from_its_first_number_on_is_a_configuration() {
        for same in [["lstm", "lstm-bs32"], ["resnet50_b8_fast", "resnet50.b16"], ["md-water-1", "md-water-2"]] {
            assert_eq!(program(same[0]), program(same[1]), "{same:?}");
        }
        for other in [["lstm", "cnn"], ["resnet50", "resnet18"], ["nf-align", "nf-sort"]] {
            assert_ne!(program(other[0]), program(other[1]), "{other:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_index_finds_what_a_full_sort_does(
            apps in prop::collection::vec((0..2_usize, 0..2_u16, 0..3_u16, 50..120_i16, 0..99_i16, 0..30_u16), 0..300),
            watts in 40..130_i16,
            own in 0..300_u32,
        ) {
            let traits = Traits { watts, seconds: 50 };
            let all = || apps.iter().zip(0..).map(|(&(pool, from, to, watts, seconds, program), history)| {
                (pool, (from, to), Link { traits: Traits { watts, seconds }, program, history, ..Link::default() })
            });
            // Built in two steps, of which the second replaces the odd histories.
            let pools = [0, 1].map(|wanted| {
                let links = || all().filter(move |link| link.0 == wanted).map(|(_, route, link)| (route, link));
                let odd: Vec<_> = links().filter(|(_, link)| link.history % 2 == 1).collect();
                let changed: Vec<_> = odd.iter().map(|(_, link)| link.history).collect();
                Pool::default().with(&[], links().collect()).with(&changed, odd)
            });
            let mut cuts = Vec::new();
            pools.iter().for_each(|pool| pool.cut(1, traits, &mut cuts));
            for to in 0..3 {
                let others = all().filter(|&(_, route, link)| route == (1, to) && link.history != own);
                let mut expected: Vec<_> = others.map(|(.., link)| (link.traits.distance(traits), link.program)).collect();
                expected.sort_by_key(|&(distance, program)| (program, distance));
                expected.dedup_by_key(|voice| voice.1);
                expected.sort_unstable();
                let edge = expected.get(NEAREST - 1).map_or(u32::MAX, |last| last.0);
                expected.retain(|voice| voice.0 <= edge);

                let mut neighbours = Neighbours::default();
                neighbours.gather(&cuts.iter().copied().filter(|cut| cut.to == to).collect::<Vec<_>>(), traits, own);
                let mut found: Vec<_> = neighbours.voices.iter().map(|voice| (voice.distance, voice.link.program)).collect();
                found.sort_unstable();
                prop_assert_eq!(found, expected);
            }
        }
    }
}
