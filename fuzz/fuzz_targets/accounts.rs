//! The tree of accounts.
#![no_main]

use slurm_ratio::import::accounts;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = slurm_ratio_fuzz::input(bytes).filter(accounts::is_tree).map(accounts::read);
});
