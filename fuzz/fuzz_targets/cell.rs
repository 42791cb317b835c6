//! One cell, as a date and as a number.
#![no_main]

use jiff::tz::TimeZone;
use slurm_ratio::table::date::{DateOrder, Written};
use slurm_ratio::table::number::{self, DecimalMark};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for order in [None, Some(DateOrder::DayFirst), Some(DateOrder::MonthFirst)] {
        let _ = Written::parse(text, order).map(|written| written.instant(&TimeZone::UTC).utc());
    }
    for mark in [None, DecimalMark::shown_by(text), Some(DecimalMark::Point), Some(DecimalMark::Comma)] {
        assert!(number::parse(text, mark).ok().is_none_or(f64::is_finite));
    }
});
