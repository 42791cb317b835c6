//! Tags in every channel, and the short form in which a job's reports are kept.
#![no_main]

use slurm_ratio::domain::tags::{self, Channel, Channels, Tags};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let channels = Channels { comment: Some(text.into()), reported: text.into(), ..Channels::default() };
    let tags = Tags::resolve(&channels, text);
    assert!(tags.ra.is_none_or(|ra| ra > 0.0 && ra <= 1.0) && tags.cf.is_none_or(|cf| cf > 0.0 && cf.is_finite()));
    if let Some(work) = &tags.work {
        assert!(work.amount.is_finite() && !work.unit.contains([' ', '"', '|', '\\', '=']), "{work:?}");
    }
    assert!(tags.bad.iter().all(|bad| !bad.to_string().contains(char::is_control)));
    let _ = (Tags::parse_strictly(text, Channel::Reported), tags::latest(text), tags.environment());
    tags::reports::merge([text]);
});
