//! Series of carbon intensity, as CSV and as JSON.
#![no_main]

use jiff::tz::TimeZone;
use slurm_ratio::domain::factors::Kind;
use slurm_ratio::import::series;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let _ = slurm_ratio_fuzz::input(bytes).map(|input| series::read(input, Kind::Carbon, None, &zone));
});
