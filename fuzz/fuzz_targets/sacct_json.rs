//! The output of `sacct --json`.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| slurm_ratio_fuzz::import(bytes));
