//! Splits one interval of a node's energy among the jobs present. The parts add up exactly.

use super::energy::{Microjoules, Policy, Rule};
use super::measurement::GpuEnergy;
use super::receipt::{Fallback, GpuClaim, Pools};

/// Every size of MIG slice or shard, up to 16 to a card, is a whole number of these.
pub(super) const PARTS_OF_A_CARD: u64 = 720_720;

#[derive(Clone, Copy, Debug, Default)]
pub struct Interval<'a> {
    pub energy: Microjoules,
    /// The parts of `energy` that went to metered GPUs.
    pub gpus: &'a [GpuEnergy],
    pub unmetered_gpus: bool,
    /// Idle watts times the interval, where the level is known.
    pub idle_allowance: Option<Microjoules>,
    pub node_cores: u32,
    /// CPU time known to be no job's.
    pub system_cpu_micros: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Claim<'a> {
    pub cores: u32,
    pub gpus: &'a [GpuClaim],
    pub cpu_micros: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Split {
    pub rule: Rule,
    pub fallback: Option<Fallback>,
    pub pools: Pools,
    /// In the order of the claims.
    pub cuts: Vec<Cut>,
    pub idle: Microjoules,
    pub system: Microjoules,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cut {
    pub pools: Pools,
    /// `pools.gpu`, card by card.
    pub gpus: Vec<GpuEnergy>,
}

pub fn split(policy: Policy, interval: &Interval<'_>, claims: &[Claim<'_>]) -> Split {
    let mut split = Split { cuts: vec![Cut::default(); claims.len()], ..Split::default() };
    match (policy, activity_allowance(interval, claims)) {
        (Policy::Time, _) => {
            split.rule = Rule::Time;
            split.pools.equal = interval.energy;
            split.idle = deal(interval.energy, &mut split.cuts, claims.iter().map(|_| 1), 0, |cut, part| {
                cut.pools.equal = part;
            });
        }
        (Policy::Activity, Ok(allowance)) => {
            split.rule = Rule::Activity;
            split.by_activity(allowance, interval, claims);
        }
        (_, allowance) => {
            split.rule = Rule::Reserved;
            split.fallback = allowance.err().filter(|_| policy == Policy::Activity);
            split.by_cores(interval.energy, interval, claims);
        }
    }
    split
}

fn activity_allowance(interval: &Interval<'_>, claims: &[Claim<'_>]) -> Result<Microjoules, Fallback> {
    if interval.unmetered_gpus {
        Err(Fallback::UnmeteredGpus)
    } else if claims.iter().any(|claim| claim.cpu_micros.is_none()) {
        Err(Fallback::NoCpuTime)
    } else {
        interval.idle_allowance.ok_or(Fallback::NoIdleLevel)
    }
}

impl Split {
    fn by_cores(&mut self, pool: Microjoules, interval: &Interval<'_>, claims: &[Claim<'_>]) {
        self.pools.reserved += pool;
        let cores = claims.iter().map(|claim| u64::from(claim.cores));
        self.idle +=
            deal(pool, &mut self.cuts, cores, interval.node_cores.into(), |cut, part| cut.pools.reserved += part);
    }

    fn by_activity(&mut self, allowance: Microjoules, interval: &Interval<'_>, claims: &[Claim<'_>]) {
        let exclusive = matches!(claims, [only] if only.cores >= interval.node_cores);
        for gpu in interval.gpus {
            // The cards' own sensors can run ahead of the meter that contains them.
            let pool = gpu.energy.min(interval.energy - self.pools.gpu);
            self.pools.gpu += pool;
            let held =
                claims.iter().map(|claim| if exclusive { PARTS_OF_A_CARD } else { parts_held(claim.gpus, gpu.card) });
            self.idle += deal(pool, &mut self.cuts, held, PARTS_OF_A_CARD, |cut, energy| {
                if energy > Microjoules::ZERO {
                    cut.pools.gpu += energy;
                    cut.gpus.push(GpuEnergy { card: gpu.card, energy });
                }
            });
        }
        let remainder = interval.energy - self.pools.gpu;
        let cpu_times = claims.iter().map(|claim| claim.cpu_micros.unwrap_or(0));
        let system_cpu = if exclusive { 0 } else { interval.system_cpu_micros };
        let all_cpu = cpu_times.clone().fold(system_cpu, u64::saturating_add);
        let base = if all_cpu == 0 { remainder } else { remainder.min(allowance) };
        self.by_cores(base, interval, claims);
        self.pools.active = remainder - base;
        self.system = deal(self.pools.active, &mut self.cuts, cpu_times, all_cpu, |cut, part| cut.pools.active = part);
    }
}

pub(super) fn parts_held(claims: &[GpuClaim], card: u32) -> u64 {
    let of_card = claims.iter().filter(|claim| claim.card == card);
    of_card.map(|claim| PARTS_OF_A_CARD * u64::from(claim.parts) / u64::from(claim.of.max(1))).sum()
}

/// Gives each taker `weight / max(capacity, all weights)` of `pool`, and returns what is left.
///
/// Rounding the running sum, not each part, loses nothing when the weights fill the capacity.
pub fn deal<T>(
    pool: Microjoules,
    takers: impl IntoIterator<Item = T>,
    weights: impl Iterator<Item = u64> + Clone,
    capacity: u64,
    mut give: impl FnMut(T, Microjoules),
) -> Microjoules {
    let whole = weights.clone().fold(0, u64::saturating_add).max(capacity);
    let (mut weight_so_far, mut dealt) = (0_u64, Microjoules::ZERO);
    for (taker, weight) in takers.into_iter().zip(weights) {
        weight_so_far = weight_so_far.saturating_add(weight);
        let due = pool.portion(weight_so_far, whole);
        give(taker, due - dealt);
        dealt = due;
    }
    pool - dealt
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(joules: f64, node_cores: u32) -> Interval<'static> {
        let idle_allowance = Some(Microjoules::from_joules(100.0));
        Interval { energy: Microjoules::from_joules(joules), node_cores, idle_allowance, ..Interval::default() }
    }

    fn job(cores: u32, cpu_seconds: u64) -> Claim<'static> {
        Claim { cores, gpus: &[], cpu_micros: Some(cpu_seconds * 1_000_000) }
    }

    /// Each job's joules, then idle and system.
    fn joules(split: &Split) -> Vec<f64> {
        let jobs = split.cuts.iter().map(|cut| cut.pools.total());
        jobs.chain([split.idle, split.system]).map(Microjoules::joules).collect()
    }

    #[test]
    fn each_rule_splits_one_case_its_own_way() {
        let claims = [job(32, 32), job(16, 4)];
        let interval = Interval { system_cpu_micros: 4_000_000, ..node(400.0, 64) };
        assert_eq!(joules(&split(Policy::Reserved, &interval, &claims)), [200.0, 100.0, 100.0, 0.0]);
        assert_eq!(joules(&split(Policy::Time, &interval, &claims)), [200.0, 200.0, 0.0, 0.0]);
        assert_eq!(joules(&split(Policy::Activity, &interval, &claims)), [290.0, 55.0, 25.0, 30.0]);
    }

    #[test]
    fn three_equal_jobs_add_up_to_the_meter() {
        let split = split(Policy::Reserved, &node(763_840.0, 3), &[job(1, 0); 3]);
        assert_eq!(joules(&split), [254_613.333_333, 254_613.333_333, 254_613.333_334, 0.0, 0.0]);
    }

    #[test]
    fn an_oversubscribed_node_is_not_billed_twice() {
        assert_eq!(
            joules(&split(Policy::Reserved, &node(300.0, 4), &[job(4, 0), job(2, 0)])),
            [200.0, 100.0, 0.0, 0.0]
        );
    }

    #[test]
    fn an_exclusive_job_gets_the_whole_node() {
        let gpus = [GpuEnergy { card: 0, energy: Microjoules::from_joules(50.0) }];
        let interval = Interval { gpus: &gpus, system_cpu_micros: 9_000_000, ..node(400.0, 4) };
        assert_eq!(joules(&split(Policy::Activity, &interval, &[job(4, 1)])), [400.0, 0.0, 0.0]);
    }

    #[test]
    fn a_card_goes_to_its_holders_by_slice() {
        let gpus = [0, 1].map(|card| GpuEnergy { card, energy: Microjoules::from_joules(28_000.0) });
        let slices = [4, 2, 1].map(|parts| [GpuClaim { card: 1, parts, of: 7 }]);
        let claims = slices.each_ref().map(|gpus| Claim { gpus, ..job(1, 0) });
        let split = split(Policy::Activity, &Interval { gpus: &gpus, ..node(56_000.0, 8) }, &claims);
        assert_eq!(joules(&split), [16_000.0, 8000.0, 4000.0, 28_000.0, 0.0]);
    }

    #[test]
    fn one_card_of_eight_costs_only_its_own_energy() {
        let drawn = |card| Microjoules::from_joules(if card == 5 { 25_000.0 } else { 30_000.0 });
        let gpus: Vec<_> = (0..8).map(|card| GpuEnergy { card, energy: drawn(card) }).collect();
        let claim = Claim { gpus: &[GpuClaim { card: 5, parts: 1, of: 1 }], ..job(1, 1) };
        let split = split(Policy::Activity, &Interval { gpus: &gpus, ..node(235_000.0, 8) }, &[claim]);
        assert_eq!(joules(&split), [25_000.0, 210_000.0, 0.0]);
    }

    #[test]
    fn activity_falls_back_and_says_why() {
        let cases = [
            (Interval { idle_allowance: None, ..node(400.0, 4) }, job(1, 1), Fallback::NoIdleLevel),
            (node(400.0, 4), Claim { cpu_micros: None, ..job(1, 1) }, Fallback::NoCpuTime),
            (Interval { unmetered_gpus: true, ..node(400.0, 4) }, job(1, 1), Fallback::UnmeteredGpus),
        ];
        for (interval, claim, why) in cases {
            let split = split(Policy::Activity, &interval, &[claim]);
            assert_eq!(
                (split.rule, split.fallback, joules(&split)),
                (Rule::Reserved, Some(why), vec![100.0, 300.0, 0.0])
            );
        }
    }
}
