//! The programs most like an app on one route, and what they say of the move.

use super::noise::CLEAR;
use super::place::Estimate;
use super::similar::{Cut, Link, POWER_WEIGHT, STEPS, Traits};
use super::stats;

const NEAREST: usize = 7;
/// Programs that tie with the last of the nearest are heard too, lest their order decide.
const MAX_WITH_TIES: usize = 32;
/// Only so many apps of more power, and of less, are looked at in a pool.
const MAX_SEARCHED: usize = 128;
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
pub struct Neighbours<'a>(Vec<Voice<'a>>);

impl<'a> Neighbours<'a> {
    /// Gathers them from one route's `cuts`, one a pool, leaving out the app's `own` history. Counts them.
    pub fn gather(&mut self, cuts: &[Cut<'a>], traits: Traits, own: u32) -> u32 {
        self.0.clear();
        let mut edge = u32::MAX;
        for cut in cuts {
            let (below, above) = cut.links.split_at(cut.links.partition_point(|link| link.traits.watts < traits.watts));
            for step in 0..MAX_SEARCHED {
                let mut goes_on = false;
                for link in
                    [below.len().checked_sub(step + 1).map(|at| &below[at]), above.get(step)].into_iter().flatten()
                {
                    goes_on |= POWER_WEIGHT * u32::from(link.traits.watts.abs_diff(traits.watts)) <= edge;
                    let distance = link.traits.distance(traits);
                    if distance <= edge && link.history != own {
                        edge = self.hear(distance, link);
                    }
                }
                if !goes_on {
                    break;
                }
            }
        }
        // A fifth more power than the nearest, or twice its run time, counts for half as much.
        let nearest = self.0.first().map_or(0, |voice| voice.distance);
        self.0.iter_mut().for_each(|voice| voice.weight = (-((voice.distance - nearest) as f32) / STEPS).exp());
        self.0.len() as u32
    }

    /// Gives the distance beyond which no app matters any more.
    fn hear(&mut self, distance: u32, link: &'a Link) -> u32 {
        let twin = self.0.iter().position(|voice| voice.link.program == link.program);
        if twin.is_none_or(|twin| distance < self.0[twin].distance) {
            twin.into_iter().for_each(|twin| drop(self.0.remove(twin)));
            let at = self.0.iter().take_while(|voice| voice.distance <= distance).count();
            self.0.insert(at, Voice { distance, weight: 0.0, link });
        }
        let edge = self.0.get(NEAREST - 1).map_or(u32::MAX, |voice| voice.distance);
        while self.0.len() > MAX_WITH_TIES || self.0.last().is_some_and(|voice| voice.distance > edge) {
            self.0.pop();
        }
        edge
    }

    /// `here` times the factor by which a cost changed for these apps.
    pub fn carry(&self, here: Estimate, cost: impl Fn(&Link) -> f32) -> Estimate {
        let (mut low, mut high) = ([f32::MAX; 2], [f32::MIN; 2]);
        for value in self.0.iter().map(|voice| cost(voice.link)) {
            low = [low[0].min(value), low[1].min(low[0].max(value))];
            high = [high[0].max(value), high[1].max(high[0].min(value))];
        }
        let (least, most) = if self.0.len() > 2 { (low[1] - MAX_PULL, high[1] + MAX_PULL) } else { (low[0], high[0]) };
        let mean = self.mean(|link| cost(link).max(least).min(most));
        let squares: f32 = self.0.iter().map(|voice| (cost(voice.link) - mean).powi(2)).sum();
        let squared_margin = stats::squared_margin(squares.into(), self.0.len() as f64 - 1.0);
        let margin = (squared_margin + here.margin * here.margin).sqrt();
        Estimate { value: here.value * f64::from(mean.exp()), margin, ..here }
    }

    /// Whether more than one program and most of the weight gained, and by more than chance gives.
    /// `gain` is a logarithm, and `error` its standard error.
    pub fn agree(&self, gain: impl Fn(&Link) -> f32, error: impl Fn(&Link) -> f32) -> bool {
        let (mut weights, mut squared_weights, mut weight_for, mut voices_for) = (0.0, 0.0, 0.0, 0);
        let (mut sum, mut squares, mut noise) = (0.0, 0.0, 0.0);
        for &Voice { weight, link, .. } in &self.0 {
            let gain = gain(link);
            weights += weight;
            squared_weights += weight * weight;
            weight_for += if gain > 0.0 { weight } else { 0.0 };
            voices_for += u8::from(gain > 0.0);
            sum += weight * gain;
            squares += weight * gain * gain;
            noise += (weight * error(link)).powi(2);
        }
        // Their differences hold their noise too, and so stand in for it where the apps have run too little to show it.
        let (mean, freedom) = (sum / weights, weights * weights / squared_weights - 1.0);
        let scatter = ((squares / weights - mean * mean).max(0.0) / freedom.max(f32::EPSILON)).sqrt();
        let by_chance = stats::student(CLEAR, freedom.into()) as f32 * scatter.min(noise.sqrt() / weights);
        voices_for > 1 && weight_for >= AGREEMENT * weights && mean >= by_chance
    }

    fn mean(&self, value: impl Fn(&Link) -> f32) -> f32 {
        let weights: f32 = self.0.iter().map(|voice| voice.weight).sum();
        self.0.iter().map(|voice| voice.weight * value(voice.link)).sum::<f32>() / weights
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
            pools.iter().for_each(|pool| pool.cut(1, &mut cuts));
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
                let mut found: Vec<_> = neighbours.0.iter().map(|voice| (voice.distance, voice.link.program)).collect();
                found.sort_unstable();
                prop_assert_eq!(found, expected);
            }
        }
    }
}
