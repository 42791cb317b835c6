//! A BMC's resources, as one JSON object from path to body. No network is used.
#![no_main]

use serde_json::Value;
use slurm_ratio::sensor::redfish::{Bmc, Service};
use slurm_ratio::sensor::{Failure, Source};

struct Resources(Value);

impl Service for Resources {
    fn base(&self) -> &str {
        "bmc"
    }

    fn get(&self, path: &str) -> Result<Option<Value>, Failure> {
        Ok(self.0.get(path).cloned())
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(resources) = serde_json::from_slice(bytes) else { return };
    let Ok(mut bmc) = Bmc::discover(Resources(resources), None) else { return };
    for seen in bmc.read().unwrap() {
        assert!(!seen.sensor.id.contains(char::is_control));
        assert!(seen.reading.unwrap().watts.is_none_or(|watts| watts > 0.0));
    }
});
