//! A BMC's reply to Get Power Reading.
#![no_main]

libfuzzer_sys::fuzz_target!(|reply: &[u8]| {
    for accept_deactivated in [false, true] {
        let watts = slurm_ratio::sensor::ipmi::current_watts(reply, accept_deactivated);
        assert!(watts.is_err() || (reply.len() >= 19 && reply[0] == 0));
    }
});
