//! The bodies of a sensor process's feed, one a second, through the meter. No energy may come out negative.
#![no_main]

use std::time::Duration;

use slurm_ratio::config::SensorSettings;
use slurm_ratio::domain::energy::Microjoules;
use slurm_ratio::domain::meter::{Observation, Rank, Reading, Sensor, Zone};
use slurm_ratio::domain::time::Clock;
use slurm_ratio::sensor::{MeterState, Sensors};
use slurm_ratio_fuzz::{damaged, file, scratch};

fn good(second: u64) -> Vec<u8> {
    let at = Duration::from_secs(second);
    let seen = [
        ("nvml:node", Zone::Node, Reading::power(900.0)),
        ("nvml:cpu", Zone::Cpu, Reading::counter(second * 200_000_000)),
        ("nvml:0", Zone::Gpu(0), Reading { watts: Some(300.0), ..Reading::counter(second * 300_000_000) }),
    ];
    let observation = |(id, zone, reading)| {
        let sensor = Sensor { range: Some(1 << 34), ..Sensor::new(id, zone, Rank::First) };
        Observation { sensor, at, reading: Ok(reading) }
    };
    postcard::to_stdvec(&(at, Vec::from(seen.map(observation)), Vec::<()>::new())).unwrap()
}

libfuzzer_sys::fuzz_target!(|damages: Vec<&[u8]>| {
    let settings = SensorSettings { nvml_library: Some("unused".into()), ..SensorSettings::default() };
    let (mut sensors, mut state) = (Sensors::open(&settings, &scratch()), MeterState::default());
    for (second, damage) in (10..40).zip(damages) {
        let body = damaged(&good(second), damage);
        let header = [*b"SRF1", (body.len() as u32).to_le_bytes(), crc32fast::hash(&body).to_le_bytes()];
        file("nvml", [header.as_flattened(), &body].concat());
        let now = Clock { uptime: Duration::from_secs(second), ..Clock::default() };
        if let Some(measured) = sensors.measure(&mut state, now) {
            assert!(measured.energy.metered.min(measured.energy.inferred) >= Microjoules::ZERO, "{measured:?}");
        }
        let _ = (state.faults(), state.explain(&settings.setup()));
    }
});
