//! The record among other tools' text in a field of sacct.
#![no_main]

use slurm_ratio::domain::record::{Record, merge};

const LINE: &str = "cr=1.8 ra=0.98 cf=1 j=2000 v=1";

libfuzzer_sys::fuzz_target!(|field: &str| {
    let merged = merge(field, LINE);
    match Record::find(field) {
        Some(old) => assert!(old.number("cr").is_none_or(f64::is_finite)),
        None => assert!(merged.starts_with(field)),
    }
    assert_eq!(Record::find(&merged).map(Record::as_str), Some(LINE));
    assert_eq!(merge(&merged, LINE), merged);
});
