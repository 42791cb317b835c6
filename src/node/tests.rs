//! What a released format left on a node opens whole. The files in `tests/formats` never change.

use std::fs;
use std::path::{Path, PathBuf};

use super::ledger_file::LedgerFile;
use super::{State, outbox};
use crate::domain::receipt::Message;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name)
}

/// postcard names no field, so any change to a type within `State` needs a new version and a migration.
#[test]
fn the_first_ledger_still_holds_its_running_job() {
    let copy = tempfile::NamedTempFile::new().unwrap();
    fs::copy(stored("1/ledger"), &copy).unwrap();
    let mut file = LedgerFile::<State>::open(copy.path().into()).unwrap();
    let state = file.lock().unwrap().load().unwrap().unwrap();
    let job = state.ledger.job(3).unwrap();
    assert_eq!((job.attempt.tags.comment.as_deref(), job.share.held.cores), (Some("ra:0.8"), 2));
    assert_eq!(
        (job.share.tally.energy.total().joules().round(), state.ledger.meter_total().joules().round()),
        (1028.0, 10455.0)
    );
}

#[test]
fn the_first_spool_still_holds_its_receipt() {
    let messages = outbox::read(&stored("1/outbox.json")).unwrap();
    let [Message::Receipt(receipt), Message::Balance(_)] = messages.as_slice() else { panic!("{messages:?}") };
    assert_eq!((receipt.job, receipt.share.as_ref().unwrap().tally.energy.total().joules().round()), (2, 430.0));
}
