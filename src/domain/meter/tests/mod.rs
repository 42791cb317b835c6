mod choice;
mod faults;

use std::time::Duration;

use super::*;
use crate::domain::energy::Sourced;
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
        let stamp = |seen: &Observation| Observation {
            at: if seen.at.is_zero() { uptime(seconds) } else { seen.at },
            ..seen.clone()
        };
        let seen: Vec<_> = seen.iter().map(stamp).collect();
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
