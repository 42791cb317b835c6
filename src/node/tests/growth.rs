//! Releases with different fields take turns at one ledger.

use std::path::Path;
use std::time::Duration;

use rmpv::Value;

use super::{Scratch, store, stored};
use crate::domain::meter::{Observation, Rank, Reading, Sensor, Setup, Zone};
use crate::domain::time::Clock;

const LEDGER: &str = "1/nodes/metered/ledger";
/// In the whole, in job 1, and in that job's last step.
const PLACES: [&[&str]; 3] = [&[], &["ledger", "jobs", "1"], &["ledger", "jobs", "1", "steps", "last"]];

fn within<T>(value: &mut Value, place: &[&str], work: impl FnOnce(&mut Vec<(Value, Value)>) -> T) -> T {
    match (value, place) {
        (Value::Binary(sealed), _) => edit(sealed, place, work),
        (Value::Map(fields), []) => work(fields),
        (Value::Map(fields), [key, rest @ ..]) => {
            let found = fields.iter_mut().find(|(name, _)| name.to_string().trim_matches('"') == *key);
            within(&mut found.unwrap().1, rest, work)
        }
        (Value::Array(items), ["last", rest @ ..]) => within(items.last_mut().unwrap(), rest, work),
        (other, _) => panic!("no {place:?} in {other}"),
    }
}

fn edit<T>(document: &mut Vec<u8>, place: &[&str], work: impl FnOnce(&mut Vec<(Value, Value)>) -> T) -> T {
    let mut value = rmpv::decode::read_value(&mut document.as_slice()).unwrap();
    let outcome = within(&mut value, place, work);
    document.clear();
    rmpv::encode::write_value(document, &value).unwrap();
    outcome
}

fn set(path: &Path, place: &[&str], key: &str, value: Value) {
    let (version, mut document) = stored(path);
    edit(&mut document, place, |fields| {
        fields.retain(|(name, _)| name.as_str() != Some(key));
        fields.push((key.into(), value));
    });
    store(path, version, &document);
}

fn add_later_fields(path: &Path) {
    PLACES.iter().for_each(|place| set(path, place, "later", place.len().into()));
}

#[track_caller]
fn assert_has_later_fields(path: &Path) {
    for place in PLACES {
        let last = edit(&mut stored(path).1, place, |fields| fields.pop());
        assert_eq!(last, Some(("later".into(), place.len().into())));
    }
}

/// Its first step, so that the others move up.
fn end_a_step(ledger: &Scratch) {
    ledger.change(|state| state.ledger.step_ended(1, state.ledger.job(1).unwrap().steps[0].pid, None));
}

#[test]
fn a_later_releases_fields_outlast_our_saves() {
    let ledger = Scratch::of(LEDGER).converted();
    add_later_fields(&ledger.path());
    end_a_step(&ledger);
    assert_eq!(ledger.load().ledger.job(1).unwrap().steps.len(), 2);
    assert_has_later_fields(&ledger.path());
}

#[test]
fn fields_that_version_1_has_no_place_for_outlast_the_first_releases_saves() {
    let (ledger, first_release) = (Scratch::of(LEDGER), Scratch::of(LEDGER));
    let companion = ledger.path().with_extension("companion");
    ledger.change(|_| ());
    add_later_fields(&companion);

    end_a_step(&first_release);
    store(&ledger.path(), 1, &stored(&first_release.path()).1);
    ledger.change(|state| assert_eq!(state.ledger.job(1).unwrap().steps.len(), 2));
    assert_has_later_fields(&companion);

    let ledger = ledger.converted();
    assert_has_later_fields(&ledger.path());
    assert!(!companion.exists());
}

#[test]
fn a_ledger_that_the_first_release_shares_keeps_its_counters_and_our_doubts() {
    let ledger = Scratch::of(LEDGER);
    let start = ledger.load().ledger.now();
    for (second, watts) in [(1, 2000.0), (2, 65_535.0), (3, 2000.0)] {
        let now =
            Clock { uptime: start.uptime + Duration::from_secs(second), wall: start.wall.plus_seconds(second as f64) };
        // The sample's own counter, which goes on at 2 kW.
        let counter =
            Reading { epoch: 1_798_227_736_697_464, ..Reading::counter((104_249 + 2000 * second) * 1_000_000) };
        let seen = [("cray:energy", Rank::First, counter), ("pdu:a", Rank::Last, Reading::power(watts))].map(
            |(id, rank, reading)| Observation {
                sensor: Sensor::new(id, Zone::Node, rank),
                at: now.uptime,
                reading: Ok(reading),
            },
        );
        ledger.change(|state| {
            let measured = state.sampling.as_mut().unwrap().meter.advance(&seen, &Setup::default(), now);
            assert_eq!(measured.unwrap().energy.metered.joules(), 2000.0);
        });
    }
    assert_eq!(stored(&ledger.path()).0, 1);
    assert!(ledger.load().faults().iter().any(|fault| fault.fault == "it read 65535 W, which was rejected"));
}

#[test]
fn counters_that_cannot_be_read_cost_no_books_and_only_a_real_gap_makes_a_job_partial() {
    let ledger = Scratch::of(LEDGER).converted();
    let whole = ledger.load().ledger;
    set(&ledger.path(), &["sampling"], "meter", "of another shape".into());
    for (gap, is_partial) in [(1, false), (60, true)] {
        let mut state = ledger.load();
        assert!(state.sampling.is_none());
        assert_eq!(state.ledger.job(1).unwrap().share, whole.job(1).unwrap().share);
        state.ledger.skip_to(Clock { uptime: whole.now().uptime + Duration::from_secs(gap), ..whole.now() });
        assert_eq!(state.ledger.job(1).unwrap().share.partial, is_partial);
    }
}
