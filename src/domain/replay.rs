//! Runs a recorded trace through the rules and the idle learning that nodes use.

use std::collections::BTreeMap;

use super::attribution::{self, Claim, Interval};
use super::energy::{Microjoules, Policy, Rule};
use super::ledger::IdleLevel;
use super::receipt::Fallback;

#[derive(Clone, Debug, Default)]
pub struct TracedInterval {
    pub seconds: f64,
    pub energy: Microjoules,
    pub jobs: BTreeMap<String, Claim<'static>>,
}

#[derive(Debug, Default)]
pub struct Replayed {
    pub jobs: BTreeMap<String, Microjoules>,
    pub idle: Microjoules,
    pub system: Microjoules,
    pub meter: Microjoules,
    /// Of the intervals that had a job.
    pub by_rule: BTreeMap<Rule, Microjoules>,
    pub fallback: Option<Fallback>,
    pub idle_watts: Option<f64>,
}

/// `trace` is in time order.
pub fn replay(
    trace: impl IntoIterator<Item = TracedInterval>,
    policy: Policy,
    node_cores: u32,
    idle_watts: Option<f64>,
) -> Replayed {
    let (mut total, mut level) = (Replayed::default(), IdleLevel::default());
    for TracedInterval { seconds, energy, jobs } in trace {
        level.observe(jobs.is_empty(), seconds, energy, Microjoules::ZERO);
        total.idle_watts = idle_watts.or(level.learned_watts());
        let idle_allowance = total.idle_watts.map(|watts| Microjoules::from_joules(watts * seconds));
        let claims: Vec<Claim<'_>> = jobs.values().copied().collect();
        let split = attribution::split(
            policy,
            &Interval { energy, idle_allowance, node_cores, ..Interval::default() },
            &claims,
        );
        total.meter += energy;
        total.idle += split.idle;
        total.system += split.system;
        if !jobs.is_empty() {
            *total.by_rule.entry(split.rule).or_default() += energy;
            total.fallback = split.fallback.or(total.fallback);
        }
        for (job, cut) in jobs.into_keys().zip(split.cuts) {
            *total.jobs.entry(job).or_default() += cut.pools.total();
        }
    }
    total
}
