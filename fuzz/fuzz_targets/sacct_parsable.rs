//! The output of `sacct -P`.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| slurm_ratio_fuzz::import(bytes));
