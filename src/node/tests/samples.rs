//! What a released format left on a node opens whole. The files in `tests/formats` never change.

use std::fs;

use serde_json::Value;

use super::{Scratch, as_json, document_as_json, sample, stored};
use crate::domain::ledger::Ledger;
use crate::domain::receipt::Message;
use crate::node::folder::json_files;
use crate::node::{Folder, outbox, script};
use crate::stored::{self as forms, Form};

/// Version 1 spelled some variants with a capital.
#[track_caller]
fn assert_holds(whole: &Value, part: &Value, place: &str) {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            for (key, value) in part {
                let found = whole.get(key).or(whole.get(&key.to_lowercase()));
                assert_holds(found.unwrap_or_else(|| panic!("no {place}/{key}")), value, &format!("{place}/{key}"));
            }
        }
        (Value::Array(whole), Value::Array(part)) if whole.len() == part.len() => {
            whole.iter().zip(part).for_each(|(whole, part)| assert_holds(whole, part, place));
        }
        (Value::String(whole), Value::String(part)) if *whole == part.to_lowercase() => {}
        _ => assert_eq!(whole, part, "{place}"),
    }
}

#[test]
fn the_first_ledger_still_holds_its_running_job() {
    let state = Scratch::of("1/ledger").load();
    let job = state.ledger.job(3).unwrap();
    assert_eq!((job.attempt.tags.comment.as_deref(), job.share.held.cores), (Some("ra:0.8"), 2));
    assert_eq!(
        (job.share.tally.energy.total().joules().round(), state.ledger.meter_total().joules().round()),
        (1028.0, 10455.0)
    );
}

#[test]
fn each_field_of_a_version_1_ledger_means_what_its_writer_took_it_for() {
    for node in ["1/nodes/metered", "1/nodes/modelled"] {
        let meant: Value = serde_json::from_slice(&fs::read(sample(node).join("state.json")).unwrap()).unwrap();
        let ledger = Scratch::of(&format!("{node}/ledger"));
        assert_holds(&as_json(&ledger.load()), &meant, node);

        let first = stored(&ledger.path());
        ledger.change(|_| ());
        assert_eq!(stored(&ledger.path()), first);

        let ledger = ledger.converted();
        assert_eq!(stored(&ledger.path()).0, 2);
        assert_holds(&as_json(&ledger.load()), &meant, node);
    }
}

#[test]
fn each_field_of_a_version_2_ledger_is_still_known() {
    for node in ["2/nodes/metered", "2/nodes/modelled"] {
        let ledger = Scratch::of(&format!("{node}/ledger"));
        let state = ledger.load();
        assert!(state.ledger.job(1).unwrap().share.tally.energy.total().joules() > 0.0);
        assert_holds(&as_json(&state), &document_as_json(stored(&ledger.path()).1), node);
    }
}

#[test]
fn every_spooled_message_is_read_whole() {
    let files = [json_files(&sample("1/nodes/metered/outbox")), vec![sample("1/outbox.json")]].concat();
    let mut receipts = Vec::new();
    for json in files.iter().flat_map(|file| outbox::read(file).unwrap()) {
        let message = outbox::understand(&json).unwrap();
        let written = serde_json::to_value(forms::message::Message::of(&message)).unwrap();
        assert_holds(&written, &serde_json::from_str(json.get()).unwrap(), "");
        if let Message::Receipt(receipt) = message {
            receipts.push((receipt.job, receipt.tags.comment.unwrap()));
        }
    }
    assert_eq!(receipts[..4], [7, 8, 9, 10].map(|job| (job, format!("cf:{}", job - 2))));
    assert_eq!(receipts.len(), 5);
}

#[test]
fn deferred_events_are_still_booked() {
    let spool = tempfile::tempdir().unwrap();
    let folder = Folder::new(spool.path().to_str().unwrap(), "n1");
    folder.create().unwrap();
    for file in json_files(&sample("1/nodes/metered/deferred")) {
        fs::copy(&file, folder.deferred().join(file.file_name().unwrap())).unwrap();
    }
    let mut ledger = Ledger::default();
    assert_eq!(script::apply_deferred(&folder, &mut ledger).len(), 2);
    let [receipt] = &ledger.receipts[..] else { panic!("{ledger:?}") };
    assert_eq!((receipt.job, receipt.uid, receipt.tags.comment.as_deref()), (12, 2001, Some("app:deferred")));
}
