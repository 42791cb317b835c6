mod choice;
mod doubts;
mod faults;
mod healthy;
mod lies;
mod slow;

use std::time::Duration;

use super::*;
use crate::domain::energy::{Source, Sourced};
use crate::domain::time::Timestamp;

const INTEL_RANGE: u64 = 262_143_328_850;

/// A node whose clock the test moves, with the sums of all that was measured.
#[derive(Default)]
struct Bench {
    state: MeterState,
    setup: Setup,
    wall_offset: f64,
    energy: Sourced,
    correction: Microjoules,
}

impl Bench {
    fn clock(&self, seconds: f64) -> Clock {
        let wall = Timestamp::from_seconds(1_700_000_000).plus_seconds(seconds + self.wall_offset);
        Clock { wall, uptime: uptime(seconds) }
    }

    /// The state passes through its stored form, as it does between processes.
    fn sample(&mut self, seconds: f64, seen: &[Observation]) -> Option<Measurement> {
        let seen = stamped(seconds, seen);
        let measured = self.state.advance(&seen, &self.setup, self.clock(seconds));
        self.state = postcard::from_bytes(&postcard::to_stdvec(&self.state).unwrap()).unwrap();
        if let Some(measured) = &measured {
            self.energy += measured.energy;
            self.correction += measured.correction;
        }
        measured
    }

    /// One sample a second; gives the last measurement.
    fn run(
        &mut self,
        seconds: impl Iterator<Item = u32>,
        seen: impl Fn(f64) -> Vec<Observation>,
    ) -> Option<Measurement> {
        seconds.map(f64::from).map(|second| self.sample(second, &seen(second))).last().flatten()
    }

    /// As slurmd samples from second 0 on, leaving out the samples that can wait. Gives the energy of a job on the
    /// whole node, whose edges are sampled too.
    fn job(&mut self, start: f64, end: f64, seen: impl Fn(f64) -> Vec<Observation>) -> Sourced {
        let from = self.state.last.map_or(0, |last| (last.uptime - uptime(0.0)).as_secs() as u32 + 1);
        let mut times: Vec<_> = (from..=end as u32).map(f64::from).chain([start, end]).collect();
        times.sort_by(f64::total_cmp);
        times.dedup();
        let mut job = Sourced::default();
        for t in times {
            let seen = stamped(t, &seen(t));
            if t == start || t == end || !self.state.awaits(&seen, self.clock(t)) {
                let energy = self.sample(t, &seen).map(|measured| measured.energy).unwrap_or_default();
                assert!(energy.metered.min(energy.inferred) >= Microjoules::ZERO);
                job += if t > start { energy } else { Sourced::default() };
            }
        }
        job
    }

    /// Metered, inferred and the corrections, to the joule.
    fn joules(&self) -> [f64; 3] {
        [self.energy.metered, self.energy.inferred, self.correction].map(|energy| energy.joules().round())
    }

    fn faults(&self) -> String {
        self.state.faults().iter().map(|fault| format!("{}: {}\n", fault.sensor, fault.fault)).collect()
    }

    fn why(&self, id: &str) -> String {
        self.state.explain(&self.setup).sensors.into_iter().find(|sensor| sensor.id == id).unwrap().why
    }
}

fn uptime(seconds: f64) -> Duration {
    Duration::from_secs_f64(1000.0 + seconds)
}

fn stamped(seconds: f64, seen: &[Observation]) -> Vec<Observation> {
    let at = |seen: &Observation| if seen.at.is_zero() { uptime(seconds) } else { seen.at };
    seen.iter().map(|seen| Observation { at: at(seen), ..seen.clone() }).collect()
}

/// Metered and inferred, to the joule.
fn joules(energy: Sourced) -> [f64; 2] {
    [energy.metered, energy.inferred].map(|energy| energy.joules().round())
}

fn source(energy: Sourced) -> Source {
    Sourced { metered: energy.metered.joules(), inferred: energy.inferred.joules(), assigned: 0.0 }.source()
}

/// A draw that is at the first watts until the first step's time has passed, and so on.
#[derive(Clone, Debug)]
struct Load(f64, Vec<(f64, f64)>);

impl Load {
    fn watts(&self, t: f64) -> f64 {
        self.1.iter().rfind(|(from, _)| t > *from).map_or(self.0, |(_, watts)| *watts)
    }

    fn joules(&self, t: f64) -> f64 {
        let step = |&(from, watts): &(f64, f64)| (watts - self.watts(from)) * (t - from).max(0.0);
        self.0 * t + self.1.iter().map(step).sum::<f64>()
    }
}

fn bmc(watts: f64) -> Observation {
    gauge("redfish:1", Zone::Node, watts)
}

/// Four cards that draw alike.
fn gpus(joules: f64) -> Vec<Observation> {
    (0..4).map(|card| counter(&format!("nvml:{card}"), Zone::Gpu(card), joules / 4.0)).collect()
}

fn with_watts(watts: f64, mut seen: Observation) -> Observation {
    seen.reading.iter_mut().for_each(|reading| reading.watts = Some(watts));
    seen
}

fn counter(id: &str, zone: Zone, joules: f64) -> Observation {
    Observation::new(Sensor::new(id, zone, Rank::First), Ok(Reading::counter((joules * 1e6).round() as u64)))
}

fn gauge(id: &str, zone: Zone, watts: f64) -> Observation {
    Observation::new(Sensor::new(id, zone, Rank::First), Ok(Reading::power(watts)))
}

fn package(joules: f64) -> Observation {
    let sensor = Sensor { range: Some(INTEL_RANGE), ..Sensor::new("rapl:package-0", Zone::Cpu, Rank::First) };
    Observation::new(sensor, Ok(Reading::counter((joules * 1e6).round() as u64 % INTEL_RANGE)))
}

fn ranked(rank: Rank, mut seen: Observation) -> Observation {
    seen.sensor.rank = rank;
    seen
}

fn failing(seen: Observation) -> Observation {
    Observation { reading: Err("input/output error".into()), ..seen }
}

/// As the process of a sensor with `poll-seconds = period` leaves it at `t`.
fn polled_every(period: f64, t: f64, read: impl Fn(f64) -> Observation) -> Vec<Observation> {
    let at = (t / period).floor() * period;
    let seen = read(at);
    vec![Observation { at: uptime(at), sensor: Sensor { period, ..seen.sensor }, ..seen }]
}
