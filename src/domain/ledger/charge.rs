//! Books one sample: the meter's energy split among the jobs, or each job modelled.

use std::mem::replace;
use std::time::Duration;

use super::books::{Books, Span};
use super::cards::{self, Loads};
use super::idle::IdleLevel;
use super::posting::{Posting, Sample};
use super::{Entry, Ledger, Stage, StepKind};
use crate::domain::attribution::{self, Claim, Cut, Interval, Split, deal};
use crate::domain::energy::{Boundary, Microjoules, Policy, Rule, Sourced};
use crate::domain::measurement::{GpuEnergy, Measurement};
use crate::domain::model::{Estimate, Model, Use};
use crate::domain::receipt::{Edge, EdgeEvent, GpuClaim, Tally};
use crate::domain::time::Clock;

const MODEL_METER: &str = "green-algorithms";
const NEGLIGIBLE_GAP: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Terms<'a> {
    pub policy: Policy,
    pub idle_watts: Option<f64>,
    pub node_cores: u32,
    pub model: &'a Model,
}

impl Ledger {
    /// Moves the clock and books nothing, for a node whose energy is another plugin's business.
    pub fn pass_time(&mut self, now: Clock) {
        self.now = now;
    }

    /// Moves the clock over time of which nothing is known. A job that missed more than a moment is partial.
    pub(crate) fn skip_to(&mut self, now: Clock) {
        let gap = now.uptime.saturating_sub(self.now.uptime);
        for Entry { share, .. } in self.jobs.values_mut().filter(|entry| entry.is_charged()) {
            share.partial |= gap > NEGLIGIBLE_GAP;
            share.extend_curve(share.reached(), gap.as_secs_f64());
        }
        self.now = now;
    }

    pub fn advance(&mut self, sample: &Sample, terms: &Terms<'_>) {
        let seconds = sample.now.uptime.saturating_sub(self.now.uptime).as_secs_f64();
        self.now = sample.now;
        let (meter, boundary) = match &sample.measurement {
            Some(measured) => (measured.meter.as_str(), &measured.boundary),
            None => (MODEL_METER, &Boundary::MODEL),
        };
        if self.boundary != *boundary {
            self.change_boundary(boundary);
        }
        meter.clone_into(&mut self.meter);

        let quiet = self.jobs.is_empty();
        let before: Vec<_> = self.jobs.values().map(|entry| entry.share.reached()).collect();
        let charged = self.jobs.iter_mut().filter(|(_, entry)| entry.is_charged());
        let jobs = charged.map(|(job, entry)| (entry, sample.jobs.get(job).copied().unwrap_or_default()));
        let mut posting = Posting {
            span: self.books.span(sample.now.wall.plus_seconds(-seconds), sample.now.wall),
            books: &mut self.books,
            seconds,
            jobs: jobs.filter(|(_, used)| !used.suspended).collect(),
        };
        posting.note_use(sample, meter, boundary);
        let loads = Loads::of(sample, &posting);
        let unowned = match &sample.measurement {
            Some(measured) => {
                let unowned = posting.split(measured, sample.system_cpu_micros, &mut self.idle, quiet, terms);
                self.modelled_gpus += posting.model_cards(measured, terms.model, &mut self.modelled_cards);
                unowned
            }
            None => {
                self.modelled_cards.clear();
                posting.model(terms)
            }
        };
        loads.note(&mut posting);
        for (entry, before) in self.jobs.values_mut().zip(before) {
            let is_suspended = entry.is_charged() && entry.share.seconds == before.seconds;
            entry.share.extend_curve(before, if is_suspended { seconds } else { 0.0 });
            entry.outlive_likely_end(sample.now.uptime);
            let phase = match (entry.stage, &mut entry.likely_end) {
                (Stage::Announced, _) => &mut entry.share.before,
                (Stage::Charged, None) => continue,
                (Stage::Charged, Some(end)) => &mut end.share.after,
                (Stage::Ended, _) => &mut entry.share.after,
            };
            phase.seconds += seconds;
            phase.energy += unowned;
        }
    }

    fn change_boundary(&mut self, boundary: &Boundary) {
        let known = self.other_idle_levels.iter().position(|(other, _)| other == boundary);
        let level = known.map(|index| self.other_idle_levels.swap_remove(index).1).unwrap_or_default();
        let mut left = (replace(&mut self.boundary, boundary.clone()), replace(&mut self.idle, level));
        if left.1.learned_watts().is_some() {
            left.1.interrupt();
            self.other_idle_levels.push(left);
        }
    }
}

impl Posting<'_> {
    fn note_use(&mut self, sample: &Sample, meter: &str, boundary: &Boundary) {
        let all_cpu_micros =
            self.jobs.iter().filter_map(|(_, used)| used.cpu_micros).sum::<u64>() + sample.system_cpu_micros;
        for (entry, used) in &mut self.jobs {
            let share = &mut entry.share;
            share.end = Edge { at: sample.now.wall, event: EdgeEvent::LastSeen };
            share.seconds += self.seconds;
            share.boundary = if share.meter.is_empty() { boundary.clone() } else { share.boundary.merge(boundary) };
            meter.clone_into(&mut share.meter);
            let tally = &mut share.tally;
            accumulate(&mut tally.cpu_seconds, used.cpu_micros.map(|micros| micros as f64 / 1e6));
            accumulate(&mut tally.network_bytes, used.network_bytes);
            tally.node_cpu_seconds += all_cpu_micros as f64 / 1e6;
            tally.peak_memory_bytes = tally.peak_memory_bytes.max(used.memory_bytes);
        }
    }

    /// Returns the energy that went to no job.
    fn split(
        &mut self,
        measured: &Measurement,
        system_cpu_micros: u64,
        idle: &mut IdleLevel,
        quiet: bool,
        terms: &Terms<'_>,
    ) -> Microjoules {
        let energy = measured.energy.total();
        let gpus = measured.gpus.iter().map(|gpu| gpu.energy).sum::<Microjoules>().min(energy);
        idle.observe(quiet, self.seconds, energy + measured.correction - gpus, gpus);
        let cards = cards::with_held_apus(measured, self.claims());
        let holds_unseen_card = self.claims().any(|claim| cards.iter().all(|gpu| gpu.card != claim.card));
        let allowance = idle.allowance(terms.idle_watts, self.seconds, energy - gpus);
        let held_apus = &cards[measured.gpus.len()..];
        let apus_at_idle = cards::apus_at_idle(measured, held_apus.len(), allowance.unwrap_or_default());
        let interval = Interval {
            energy,
            gpus: &cards,
            unmetered_gpus: measured.unmetered_gpus || (measured.encloses_gpus && holds_unseen_card),
            idle_allowance: allowance.map(|all| all - apus_at_idle),
            node_cores: terms.node_cores,
            system_cpu_micros,
        };
        let claims = self.jobs.iter().map(|(entry, used)| {
            let held = &entry.share.held;
            Claim { cores: held.cores, gpus: &held.gpus, cpu_micros: used.cpu_micros }
        });
        let split = attribution::split(terms.policy, &interval, &claims.collect::<Vec<_>>());

        let mut metered = measured.energy;
        metered.inferred += measured.correction;
        self.books.meter(&self.span, metered);
        self.span.spread(split.idle, |period, part| self.books.move_to_idle(period, part));
        let gpus = (gpus + held_apus.iter().map(|apu| apu.energy).sum()).min(energy);
        let gpus_above_idle = (gpus - idle.gpus_at_idle(self.seconds) - apus_at_idle).max(Microjoules::ZERO);
        let rest_above_idle = interval.idle_allowance.map(|allowed| (energy - gpus - allowed).max(Microjoules::ZERO));
        for ((entry, _), cut) in self.jobs.iter_mut().zip(&split.cuts) {
            let amount = cut.pools.total();
            entry.charge(in_proportion(measured.energy, amount), split.rule, &self.span, self.books);
            entry.share.fallback = split.fallback.or(entry.share.fallback);
            let tally = &mut entry.share.tally;
            tally.node += measured.energy;
            tally.node_pools += split.pools;
            tally.pools += cut.pools;
            tally.idle_watts = idle.in_use;
            let above_idle = rest_above_idle.map(|rest| match split.rule {
                Rule::Activity => gpus_above_idle.scaled(cut.pools.gpu, gpus) + rest_above_idle_of(cut, &split, rest),
                _ => (rest + gpus_above_idle).scaled(amount, energy),
            });
            accumulate(&mut tally.above_idle, above_idle);
            add_components(tally, measured, &cards, &split, cut);
        }
        split.idle + split.system
    }

    /// With no meter there is no parent to split, and nothing is left over.
    fn model(&mut self, terms: &Terms<'_>) -> Microjoules {
        let (model, mut node) = (terms.model, Sourced::default());
        let reserved: f64 = self.jobs.iter().map(|(entry, _)| f64::from(entry.share.held.cores)).sum();
        let node_cores = reserved.max(terms.node_cores.max(1).into());
        for (entry, used) in &mut self.jobs {
            let held = &entry.share.held;
            let cards: f64 = held.gpus.iter().map(GpuClaim::size).sum();
            let cores = f64::from(held.cores);
            // From the job's sums, since CPU time may be reported a sample late.
            let (cpu, time) = (entry.share.tally.cpu_seconds.unwrap_or(0.0), entry.share.seconds);
            let busy_since = |micros: u64| {
                let before = model.busy_core_seconds(cpu - micros as f64 / 1e6, cores * (time - self.seconds));
                (model.busy_core_seconds(cpu, cores * time) - before).max(0.0)
            };
            let estimate = model.estimate(Use {
                node_seconds: cores / node_cores * self.seconds,
                cpu_seconds: used.cpu_micros.map_or(cores * self.seconds, busy_since),
                gpu_seconds: cards * self.seconds,
                gb_seconds: held.memory_mb as f64 / 1024.0 * self.seconds,
            });
            let energy = match used.cpu_micros {
                Some(_) => Sourced { inferred: estimate.best, ..Sourced::default() },
                None => Sourced { assigned: estimate.best, ..Sourced::default() },
            };
            node += energy;
            entry.charge(energy, Rule::Model, &self.span, self.books);
            entry.share.tally.widen_range(estimate);
        }
        self.enter_modelled(node);
        Microjoules::ZERO
    }
}

impl Tally {
    pub(super) fn widen_range(&mut self, estimate: Estimate) {
        let (low, high) = self.range.get_or_insert_default();
        *low += estimate.low;
        *high += estimate.high;
    }
}

impl Entry {
    fn charge(&mut self, energy: Sourced, rule: Rule, span: &Span, books: &mut Books) {
        self.book(energy, rule, span, books);
        self.tell_steps(energy.total());
    }

    pub(super) fn book(&mut self, energy: Sourced, rule: Rule, span: &Span, books: &mut Books) {
        let amount = energy.total();
        let tally = &mut self.share.tally;
        tally.energy += energy;
        *tally.by_rule.entry(rule).or_default() += amount;
        span.spread(amount, |period, part| {
            *tally.by_half_hour.entry(period).or_default() += part;
            books.move_to_jobs(period, part);
        });
    }

    /// Adds to what Slurm is told.
    pub(super) fn tell_steps(&mut self, amount: Microjoules) {
        let cpus = |kind| if let StepKind::Parallel { cpus } = kind { u64::from(cpus.max(1)) } else { 0 };
        let weights: Vec<u64> = self.steps.iter().map(|step| cpus(step.kind)).collect();
        deal(amount, &mut self.steps, weights.iter().copied(), 0, |step, part| {
            step.energy += if cpus(step.kind) > 0 { part } else { amount };
        });
    }
}

/// When nobody used a processor, the energy above idle was split by cores with the rest.
fn rest_above_idle_of(cut: &Cut, split: &Split, rest_above_idle: Microjoules) -> Microjoules {
    cut.pools.active + (rest_above_idle - split.pools.active).scaled(cut.pools.reserved, split.pools.reserved)
}

/// A job's part of a component follows its part of the pools that the component lies in.
fn add_components(tally: &mut Tally, measured: &Measurement, cards: &[GpuEnergy], split: &Split, cut: &Cut) {
    let (mine, all) = (cut.pools.total() - cut.pools.gpu, split.pools.total() - split.pools.gpu);
    accumulate(&mut tally.cpu, measured.cpu.map(|cpu| cpu.scaled(mine, all)));
    accumulate(&mut tally.dram, measured.dram.map(|dram| dram.scaled(mine, all)));
    let by_holder = split.rule == Rule::Activity;
    for gpu in if by_holder { cut.gpus.as_slice() } else { cards } {
        *tally.gpus.entry(gpu.card).or_default() += if by_holder { gpu.energy } else { gpu.energy.scaled(mine, all) };
    }
}

/// `amount`, divided among the sources as `parent` is.
fn in_proportion(parent: Sourced, amount: Microjoules) -> Sourced {
    let mut share = Sourced::default();
    let weights = [parent.metered, parent.inferred, parent.assigned].map(|part| part.0.unsigned_abs());
    let sources = [&mut share.metered, &mut share.inferred, &mut share.assigned];
    deal(amount, sources, weights.into_iter(), 0, |source, part| *source = part);
    share
}

fn accumulate<T: Default + std::ops::AddAssign>(sum: &mut Option<T>, amount: Option<T>) {
    if let Some(amount) = amount {
        *sum.get_or_insert_default() += amount;
    }
}
