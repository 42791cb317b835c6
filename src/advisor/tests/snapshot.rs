use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use super::{ALICE, Site, job, request};
use crate::advisor::owners::Owners;
use crate::advisor::{Advisor, Feed, Follower, Publisher};
use crate::store::Store;

/// Without publishing first.
fn hears(advisor: &Advisor, site: &Site) -> bool {
    advisor.refresh(site.folder.path());
    advisor.review(&request("app:lstm"), &site.config).message.is_some()
}

#[test]
fn a_new_run_costs_only_its_own_entry_and_the_journal_stays_bounded() {
    let mut site = Site::with_history("");
    let wide = "x".repeat(100_000);
    site.add(1, job(ALICE, &wide, "app:wide", 1.0, 1.0));
    site.says("");
    let length = |site: &Site| fs::metadata(site.folder.path().join("advice")).unwrap().len();
    let before = length(&site);
    site.add(1, job(ALICE, "new", "app:lstm", 100.0, 500.0));
    assert!(site.says("app:lstm").contains("4 runs there"));
    assert!((1..500).contains(&(length(&site) - before)));

    for _ in 0..30 {
        site.add(1, job(ALICE, "old", "app:wide", 1.0, 1.0));
        assert!(site.says("app:lstm").contains("4 runs there"));
        assert!(length(&site) < 1_400_000);
    }
    assert!(hears(&Advisor::default(), &site));
}

#[test]
fn a_service_with_another_database_replaces_all() {
    let mut site = Site::with_history("");
    assert_ne!(site.says("app:lstm"), "");
    (site.store, site.publisher) = (Store::in_memory().unwrap(), Publisher::new(site.folder.path()));
    assert_eq!(site.says("app:lstm"), "");
}

#[test]
fn a_cut_or_damaged_journal_is_silence_until_it_is_whole() {
    let mut site = Site::with_history("");
    site.says("");
    let path = site.folder.path().join("advice");
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let advisor = Advisor::default();
        let mut damaged = whole.clone();
        damaged[at] ^= 0x55;
        for bytes in [&damaged, &whole[..at]] {
            fs::write(&path, bytes).unwrap();
            assert!(!hears(&advisor, &site), "at byte {at}");
        }
        fs::write(&path, &whole).unwrap();
        assert!(hears(&advisor, &site), "at byte {at}");
    }
    fs::remove_file(&path).unwrap();
    site.says("");
    assert!(hears(&Advisor::default(), &site));
}

#[test]
fn a_user_whose_name_did_not_resolve_gets_advice_once_it_does_without_a_new_run() {
    static DIRECTORY_IS_UP: AtomicBool = AtomicBool::new(false);
    let mut site = Site::with_history("");
    site.publisher.owners = Owners::with(|_| DIRECTORY_IS_UP.load(Relaxed).then_some(ALICE));
    assert_eq!(site.says("app:lstm"), "");
    DIRECTORY_IS_UP.store(true, Relaxed);
    let start = Instant::now();
    while !site.says("app:lstm").contains("3 runs there") {
        assert!(start.elapsed() < Duration::from_secs(120));
        thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn stale_partitions_end_the_advice() {
    let mut site = Site::with_history("");
    assert_ne!(site.says("app:lstm"), "");
    let partitions = File::open(site.folder.path().join("partitions")).unwrap();
    partitions.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    assert!(!hears(&site.advisor, &site));
}

#[test]
fn a_submit_is_answered_while_a_reload_holds_its_locks() {
    let mut site = Site::with_history("");
    site.says("");
    let _reloading = site.advisor.follower.lock().unwrap();
    for copy in &site.advisor.known {
        let _replacing = copy.write().unwrap();
        assert!(site.advisor.review(&request("app:lstm"), &site.config).message.is_some());
    }
}

#[test]
fn a_long_journal_comes_in_pieces_and_counts_only_once_it_is_whole() {
    let mut site = Site::new("");
    (0..30).for_each(|app| site.add(1, job(ALICE, &"x".repeat(100_000), &format!("app:wide{app}"), 1.0, 1.0)));
    site.add(3, job(ALICE, "old", "app:lstm", 100.0, 1000.0));
    site.add(3, job(ALICE, "new", "app:lstm", 100.0, 500.0));
    site.says("");
    let (advisor, mut feed) = (Advisor::default(), Feed::default());
    let mut hears_after = |mut pieces: u32| {
        advisor.follow(&mut |had| {
            pieces = pieces.checked_sub(1).ok_or(io::ErrorKind::NotConnected)?;
            feed.piece(site.folder.path(), had)
        });
        advisor.review(&request("app:lstm"), &site.config).message.is_some()
    };
    assert_eq!([1, 2, 0].map(&mut hears_after), [false, true, true]);
}

#[test]
fn advice_outlasts_the_service_by_five_minutes() {
    let mut site = Site::with_history("");
    site.says("");
    let (mut follower, start) = (Follower::default(), Instant::now());
    follower.follow(&mut |had| Feed::default().piece(site.folder.path(), had), start);
    let advises_after = |seconds| {
        let away = &mut |_| Err(io::ErrorKind::NotConnected.into());
        follower.follow(away, start + Duration::from_secs(seconds)).cluster.is_some()
    };
    assert_eq!([180, 301].map(advises_after), [true, false]);
}
