//! How well a job used the cores and the memory that it held.

use serde::{Deserialize, Serialize};

use super::energy::{Microjoules, Rule};
use super::receipt::Share;

/// An idle server's power over a busy one's: the median of 147 servers in SPECpower_ssj2008.
const IDLE_OVER_BUSY: f64 = 0.22;
const BYTES_PER_MB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Utilisation {
    /// The cores held, times the time, wherever the CPU time is known.
    pub core_seconds: f64,
    /// That CPU time. A node counts no more of it than the cores held there could give with one thread each.
    pub busy_seconds: f64,
    /// The part of the job's energy that kept its unused cores powered. None where GPUs hide it.
    pub idle_core_part: Option<f64>,
    pub memory: Option<MemoryUse>,
}

/// On the node where the job came nearest to what it held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryUse {
    pub peak_mb: f64,
    pub held_mb: f64,
}

impl MemoryUse {
    pub(super) fn of(peak_bytes: Option<u64>, held_mb: u64) -> Option<Self> {
        let peak_mb = peak_bytes? as f64 / BYTES_PER_MB;
        (held_mb > 0).then_some(Self { peak_mb, held_mb: held_mb as f64 })
    }

    pub fn part(&self) -> f64 {
        (self.peak_mb / self.held_mb).min(1.0)
    }
}

impl Utilisation {
    /// From 0 to 1. A core that runs one of its two threads counts as used.
    pub fn cpu_use(&self) -> f64 {
        (self.busy_seconds / self.core_seconds).clamp(0.0, 1.0)
    }

    /// The cores used and the cores held, on average over a job's run time.
    pub(crate) fn cores(&self, job_seconds: f64, job_cores: u32) -> (f64, f64) {
        let held = (self.core_seconds / job_seconds.max(f64::MIN_POSITIVE)).round().max(1.0);
        let held = if job_cores > 0 { held.min(job_cores.into()) } else { held };
        (self.cpu_use() * held, held)
    }

    /// Returns the CPU use on that node. Where that is not known, nothing is added.
    pub(super) fn add_node(&mut self, cores: u32, seconds: f64, cpu_seconds: Option<f64>) -> Option<f64> {
        let core_seconds = f64::from(cores) * seconds;
        let busy_seconds = cpu_seconds.filter(|_| core_seconds > 0.0)?.min(core_seconds);
        self.core_seconds += core_seconds;
        self.busy_seconds += busy_seconds;
        Some(busy_seconds / core_seconds)
    }

    /// Node by node, so that a busy node's second threads do not cover for a node that did nothing.
    pub(super) fn of_shares<'a>(shares: impl Iterator<Item = &'a Share>) -> Option<Self> {
        let (mut sum, mut joules, mut idle_joules) = (Self::default(), 0.0, None);
        for share in shares {
            joules += share.tally.energy.total().joules();
            let memory = MemoryUse::of(share.tally.peak_memory_bytes, share.held.memory_mb);
            sum.memory = sum.memory.into_iter().chain(memory).max_by(|one, other| one.part().total_cmp(&other.part()));

            let cpu_use = sum.add_node(share.held.cores, share.seconds, share.tally.cpu_seconds);
            if let Some(idle) = cpu_use.and_then(|cpu_use| idle_core_joules(share, cpu_use)) {
                *idle_joules.get_or_insert(0.0) += idle;
            }
        }
        let idle_core_part = idle_joules.filter(|_| joules > 0.0).map(|idle: f64| idle / joules);
        (sum.core_seconds > 0.0).then_some(Self { idle_core_part, ..sum })
    }
}

fn idle_core_joules(share: &Share, cpu_use: f64) -> Option<f64> {
    let tally = &share.tally;
    if tally.rule() == Rule::Activity {
        return Some(tally.pools.reserved.joules() * (1.0 - cpu_use));
    }
    let gpus = tally.gpus.values().copied().sum::<Microjoules>() + tally.modelled_gpus();
    let hides_gpus = !share.held.gpus.is_empty() && gpus == Microjoules::ZERO;
    (!hides_gpus).then(|| (tally.energy.total() - gpus).joules().max(0.0) * idle_part(cpu_use))
}

/// Where no idle level was measured: the unused cores' part of the energy of cores that were so busy.
pub(super) fn idle_part(cpu_use: f64) -> f64 {
    let idle = IDLE_OVER_BUSY * (1.0 - cpu_use);
    idle / (idle + cpu_use)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::receipt::GpuClaim;

    /// Four cores for 100 s and 40,000 J, of which 10,000 J are the node's idle level.
    fn share(rule: Rule, cpu_seconds: f64) -> Share {
        let mut share = Share { seconds: 100.0, ..Share::default() };
        share.held.cores = 4;
        share.tally.energy.metered = Microjoules::from_joules(40_000.0);
        share.tally.by_rule.insert(rule, share.tally.energy.total());
        share.tally.pools.reserved = Microjoules::from_joules(10_000.0);
        share.tally.cpu_seconds = Some(cpu_seconds);
        share
    }

    #[test]
    fn unused_cores_cost_their_part_of_the_idle_level() {
        let found = Utilisation::of_shares([share(Rule::Activity, 100.0)].iter()).unwrap();
        assert_eq!((found.cpu_use(), found.idle_core_part), (0.25, Some(7500.0 / 40_000.0)));
    }

    #[test]
    fn second_threads_on_one_node_do_not_hide_an_idle_one() {
        let found = Utilisation::of_shares([share(Rule::Reserved, 800.0), share(Rule::Reserved, 0.0)].iter()).unwrap();
        assert_eq!((found.cpu_use(), found.idle_core_part), (0.5, Some(0.5)));
    }

    #[test]
    fn a_meter_that_includes_gpus_says_nothing_of_the_cores() {
        let mut share = share(Rule::Reserved, 10.0);
        share.held.gpus.push(GpuClaim { card: 0, parts: 1, of: 1 });
        assert_eq!(Utilisation::of_shares([&share].into_iter()).unwrap().idle_core_part, None);
        share.tally.cpu_seconds = None;
        assert_eq!(Utilisation::of_shares([&share].into_iter()), None);
    }
}
