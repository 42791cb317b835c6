//! The frames on the wire.
#![no_main]

use slurm_ratio::wire::Frame;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(frame) = Frame::parse(bytes.to_vec()) {
        assert_eq!(Frame::new(frame.kind(), frame.credential(), frame.body()).unwrap().bytes(), bytes);
    }
});
