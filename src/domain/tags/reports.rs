//! What a running job reports, as `@MICROSECONDS key:value;` for each key.
//!
//! Each node keeps its own, so only the times can tell which node's value came last.

use std::collections::BTreeMap;

use super::Key;
use super::words::{self, Word};
use crate::domain::time::Timestamp;

type Reports<'a> = BTreeMap<Key, (Timestamp, &'a str)>;

/// One node's reports after `text`, which holds even if the node's clock has stepped back.
pub fn add(earlier: &str, text: &str, now: Timestamp) -> String {
    let mut reports = read(earlier);
    reports.extend(read(text).into_iter().map(|(key, (_, value))| (key, (now, value))));
    write(&reports)
}

/// The newest value of each key.
pub fn merge<'a>(nodes: impl IntoIterator<Item = &'a str>) -> String {
    let mut newest = Reports::new();
    for (key, (at, value)) in nodes.into_iter().flat_map(read) {
        if newest.get(&key).is_none_or(|&(known, _)| known <= at) {
            newest.insert(key, (at, value));
        }
    }
    write(&newest)
}

fn read(text: &str) -> Reports<'_> {
    let (mut reports, mut at) = (Reports::new(), Timestamp::default());
    for word in words::within_limit(text) {
        match word {
            Word::Tag(key, value) if key.is_result() => _ = reports.insert(key, (at, value)),
            Word::Tag(..) => {}
            Word::Other(other) => at = other.strip_prefix('@').and_then(|time| time.parse().ok()).map_or(at, Timestamp),
        }
    }
    reports
}

fn write(reports: &Reports<'_>) -> String {
    reports.iter().map(|(key, (at, value))| format!("@{} {key}:{value};", at.0)).collect()
}
