//! A ledger that is torn, damaged or too new.

use std::fs;

use super::{Scratch, store, stored};
use crate::node::NodeError;
use crate::node::ledger_file::LedgerFile;

const LEDGER: &str = "1/nodes/metered/ledger";

#[test]
fn a_torn_save_leaves_the_one_before_it() {
    for ledger in [Scratch::of(LEDGER), Scratch::of(LEDGER).converted()] {
        for (before, torn) in [("first", "a longer second"), ("the longest of them, the third", "the fourth")] {
            ledger.change(|state| state.boot_id = before.into());
            ledger.change(|state| state.boot_id = torn.into());
            assert_eq!(ledger.load().boot_id, torn);
            let mut bytes = fs::read(ledger.path()).unwrap();
            let at = bytes.windows(torn.len()).position(|bytes| bytes == torn.as_bytes()).unwrap();
            bytes[at] ^= 1;
            fs::write(ledger.path(), bytes).unwrap();
            assert_eq!(ledger.load().boot_id, before);
        }
    }
}

#[test]
fn a_damaged_file_is_kept_aside() {
    let ledger = Scratch::of(LEDGER);
    fs::write(ledger.path(), "no ledger").unwrap();
    assert!(ledger.try_load().unwrap().is_none());
    assert_eq!(fs::read(ledger.path().with_extension("damaged")).unwrap(), b"no ledger");
}

#[test]
fn a_later_releases_ledger_is_left_alone() {
    let ledger = Scratch::of(LEDGER).converted();
    let unknown_variant =
        rmp_serde::to_vec(&serde_json::json!({"ledger": {"receipts": [{"share": {"fallback": "x"}}]}}));
    for (version, body) in [(3, stored(&ledger.path()).1), (2, unknown_variant.unwrap())] {
        store(&ledger.path(), version, &body);
        let before = fs::read(ledger.path()).unwrap();
        assert!(matches!(ledger.try_load(), Err(NodeError::Newer { .. })));
        assert!(fs::read(ledger.path()).unwrap() == before);
    }
}

#[test]
fn a_glance_gives_one_job_as_it_was_saved() {
    let ledger = Scratch::of(LEDGER).converted();
    let (mut file, state) = (LedgerFile::open(ledger.path()).unwrap(), ledger.load());
    let (seen, saved) = (file.glance(2).unwrap(), state.ledger.job(2).unwrap());
    assert_eq!((seen.sampled, &seen.entry.share, &seen.entry.steps), (state.ledger.now(), &saved.share, &saved.steps));
    assert!(file.glance(3).is_none());
}
