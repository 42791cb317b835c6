//! Slurm's host lists.
#![no_main]

use slurm_ratio::domain::hostlist;

libfuzzer_sys::fuzz_target!(|list: &str| {
    if let Ok(hosts) = hostlist::expand(list) {
        assert!(hosts.len() <= hostlist::MAX_HOSTS);
        assert!(hosts.last().is_none_or(|host| hostlist::contains(list, host)));
    }
});
