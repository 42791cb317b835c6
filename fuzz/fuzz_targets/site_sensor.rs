//! What a site's command prints.
#![no_main]

use slurm_ratio::config::Unit;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for (after, unit) in [(None, Unit::Watts), (Some("power"), Unit::Watts), (None, Unit::KilowattHours)] {
        let watts = slurm_ratio::sensor::site::parse(text, after, unit).ok().and_then(|reading| reading.watts);
        assert!(watts.is_none_or(|watts| watts.is_finite() && watts >= 0.0));
    }
});
