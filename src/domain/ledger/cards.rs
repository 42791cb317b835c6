//! What a sample means for the GPUs that jobs hold: APUs, cards with no meter, and how busy each was.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Entry;
use super::posting::{Posting, Sample};
use crate::domain::attribution::{PARTS_OF_A_CARD, parts_held};
use crate::domain::energy::{Boundary, Microjoules, Rule, Sourced};
use crate::domain::gpu_use::CardLoad;
use crate::domain::measurement::{GpuEnergy, LONGEST_HOLD_SECONDS, Measurement};
use crate::domain::model::{Model, Use};
use crate::domain::receipt::{GpuClaim, Tally};

/// Drivers are polled several times a second, so an older load was left by a process that has stopped.
const FRESH: Duration = Duration::from_secs(3);

/// The metered GPUs, and then each APU that a job holds. The other APUs are only processors, and are split as such.
pub(super) fn with_held_apus<'a, 'c>(
    measured: &'a Measurement,
    claims: impl Iterator<Item = &'c GpuClaim> + Clone,
) -> Cow<'a, [GpuEnergy]> {
    let mut cards = Cow::from(&measured.gpus);
    for apu in measured.apus.iter().filter(|apu| claims.clone().any(|claim| claim.card == apu.card)) {
        cards.to_mut().push(*apu);
    }
    cards
}

/// The part of the node's idle energy that is drawn by `held` of its APUs. The rest of the node is taken to be steady.
pub(super) fn apus_at_idle(measured: &Measurement, held: usize, node_at_idle: Microjoules) -> Microjoules {
    let chips: Microjoules = measured.apus.iter().chain(&measured.gpus).map(|chip| chip.energy).sum();
    let rest = (measured.energy.total() - chips).max(Microjoules::ZERO);
    (node_at_idle - rest).max(Microjoules::ZERO).portion(held as u64, measured.apus.len() as u64)
}

/// A site may declare that its sensors and what it adds to them are the whole node.
fn is_outside(measured: &Measurement, card: u32) -> bool {
    !(measured.encloses_gpus
        || measured.boundary == Boundary::NODE
        || measured.cards_in_cpu.contains(&card)
        || measured.gpus.iter().any(|gpu| gpu.card == card))
}

impl Posting<'_> {
    /// Charges the holders of each card that lies outside the meter, and returns the sum. `known` keeps such cards.
    pub(super) fn model_cards(
        &mut self,
        measured: &Measurement,
        model: &Model,
        known: &mut BTreeSet<u32>,
    ) -> Microjoules {
        known.retain(|&card| is_outside(measured, card));
        let held: BTreeSet<_> =
            self.claims().map(|claim| claim.card).filter(|&card| is_outside(measured, card)).collect();
        let mut node = Sourced::default();
        for &card in &held {
            let parts = |entry: &Entry| parts_held(&entry.share.held.gpus, card);
            // Until a step tells their number, each job's shards look like the whole card.
            let all = self.jobs.iter().map(|(entry, _)| parts(entry)).sum::<u64>().max(PARTS_OF_A_CARD);
            for (entry, _) in &mut self.jobs {
                let gpu_seconds = self.seconds * parts(entry) as f64 / all as f64;
                let estimate = model.estimate(Use { gpu_seconds, ..Use::default() });
                if estimate.best == Microjoules::ZERO {
                    continue;
                }
                let energy = Sourced { inferred: estimate.best, ..Sourced::default() };
                node += energy;
                entry.book(energy, Rule::Model, &self.span, self.books);
                if model.consumed_energy {
                    entry.tell_steps(estimate.best);
                }
                entry.share.tally.widen_range(estimate);
                entry.share.tally.cards.entry(card).or_default().modelled_energy += estimate.best;
            }
        }
        if !held.is_empty() {
            self.enter_modelled(node);
        }
        known.extend(held);
        node.total()
    }
}

/// The loads that can be put down to one job. A driver tells only the whole card's, so the card must have one holder.
pub(super) struct Loads(BTreeMap<u32, OwnLoad>);

struct OwnLoad {
    load: CardLoad,
    /// What its holder had paid for the card before this sample.
    paid: Microjoules,
}

impl Loads {
    /// Before the sample's energy is charged.
    pub fn of(sample: &Sample, posting: &Posting<'_>) -> Self {
        let own = |&(at, load): &(Duration, CardLoad)| {
            let holds = |entry: &&Entry| entry.holds_card(load.card);
            let mut holders = posting.jobs.iter().map(|(entry, _)| &**entry).filter(holds);
            let share = &holders.next().filter(|_| holders.next().is_none())?.share;
            let age = sample.now.uptime.abs_diff(at);
            // What was read before the job began is the previous job's.
            let is_current = age <= FRESH && age.as_secs_f64() <= share.seconds;
            is_current.then(|| (load.card, OwnLoad { load, paid: paid_for(&share.tally, load.card) }))
        };
        Self(sample.gpu_loads.iter().filter_map(own).collect())
    }

    /// After it was charged.
    pub fn note(self, posting: &mut Posting<'_>) {
        for (entry, _) in &mut posting.jobs {
            let tally = &mut entry.share.tally;
            for claim in entry.share.held.gpus.iter().filter(|claim| claim.parts > 0) {
                let own = self.0.get(&claim.card).map(|own| (own.load, paid_for(tally, claim.card) - own.paid));
                let (used, seconds) = (tally.cards.entry(claim.card).or_default(), claim.size() * posting.seconds);
                used.held_seconds += seconds;
                let Some((load, energy)) = own else { continue };
                used.peak_memory_bytes = used.peak_memory_bytes.max(load.memory_bytes);
                if let Some(busy) = busy_part(&load, claim).filter(|_| posting.seconds <= LONGEST_HOLD_SECONDS) {
                    used.seen_seconds += seconds;
                    used.busy_seconds += seconds * busy;
                    used.seen_energy += energy;
                    used.unused_energy += if busy == 0.0 { energy } else { Microjoules::ZERO };
                }
            }
        }
    }
}

fn paid_for(tally: &Tally, card: u32) -> Microjoules {
    let modelled = tally.cards.get(&card).map(|used| used.modelled_energy);
    tally.gpus.get(&card).copied().unwrap_or_default() + modelled.unwrap_or_default()
}

/// Of the units that the job can reach: one die of two keeps its card half busy, and a shard can use all of it.
fn busy_part(load: &CardLoad, claim: &GpuClaim) -> Option<f64> {
    let units = u64::from(load.units.max(1));
    let reached = (u64::from(claim.parts) * units).div_ceil(claim.of.max(1).into()).min(units);
    let busy = load.busy.filter(|busy| (0.0..=1.0).contains(busy))?;
    Some((busy * units as f64 / reached as f64).min(1.0))
}
