//! The settings, and their overlay for one node.
#![no_main]

use slurm_ratio::config::Config;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Config::parse(text, "ratio.toml".as_ref()) {
        Ok(config) => drop(config.node("n1").sensors.setup()),
        Err(error) => assert!(!error.to_string().contains('\u{1b}')),
    }
});
