//! A BMC's reply to Get Power Reading, or to Lenovo's own command.
#![no_main]

libfuzzer_sys::fuzz_target!(|reply: &[u8]| {
    for accept_deactivated in [false, true] {
        let watts = slurm_ratio::sensor::ipmi::current_watts(reply, accept_deactivated);
        assert!(watts.is_err() || (reply.len() >= 19 && reply[0] == 0));
    }
    assert!(slurm_ratio::sensor::ipmi::xcc::reading(reply).is_err() || matches!(reply.len(), 15 | 39));
});
