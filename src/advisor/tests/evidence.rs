use super::{ALICE, BOB, Site, job, request};
use crate::domain::advice::Request;
use crate::domain::job::{Job, Outcome};

#[test]
fn a_suggestion_gives_the_partition_the_changes_and_the_runs() {
    assert_eq!(
        Site::with_history("").says("app:LSTM"),
        "lstm would do better with -p new than on old: CR +100%, energy -50%, time +0%, from 3 runs there and 3 here"
    );
}

#[test]
fn only_a_tagged_job_of_an_app_hears_anything() {
    let mut site = Site::with_history("");
    let mut named = |name: &str, tags| site.review(&Request { job_name: name.into(), ..request(tags) }).message;
    assert!(named("lstm", "ra:0.9").is_some());
    assert_eq!([named("lstm", ""), named("lstm", "ra:0.9 advice:off"), named("other", "ra:0.9")], [None, None, None]);
    for name in ["wrap", "0b6f3c1e-8d2a-4f5b-9c7d-1e2f3a4b5c6d"] {
        site.add(3, Job { name: name.into(), ..job(ALICE, "old", "ra:0.9", 100.0, 1000.0) });
        site.add(3, Job { name: name.into(), ..job(ALICE, "new", "ra:0.9", 100.0, 100.0) });
        assert_eq!(site.review(&Request { job_name: name.into(), ..request("ra:0.9") }).message, None);
    }
}

#[test]
fn a_gain_of_less_than_a_tenth_is_not_worth_a_message() {
    for (joules, is_told) in [(910.0, false), (900.0, true)] {
        let mut site = Site::new("advice.objective = 'energy'");
        site.add(3, job(ALICE, "old", "app:lstm", 100.0, 1000.0));
        site.add(3, job(ALICE, "new", "app:lstm", 100.0, joules));
        assert_eq!(!site.says("app:lstm").is_empty(), is_told);
    }
}

#[test]
fn only_completed_whole_runs_count() {
    let mut site = Site::new("");
    let run = job(ALICE, "new", "app:lstm", 100.0, 500.0);
    site.add(3, job(ALICE, "old", "app:lstm", 100.0, 1000.0));
    site.add(3, Job { outcome: Outcome::Failed, ..run.clone() });
    let mut partial = run.clone();
    partial.energy.as_mut().unwrap().partial = true;
    site.add(3, partial);
    assert_eq!(site.says("app:lstm"), "");
    site.add(1, run);
    assert!(site.says("app:lstm").contains("from 1 run there"));
}

#[test]
fn it_takes_three_runs_on_one_side_to_show_their_spread() {
    let mut site = Site::new("");
    site.add(1, job(ALICE, "new", "app:lstm", 100.0, 500.0));
    for is_told in [false, false, true] {
        site.add(1, job(ALICE, "old", "app:lstm", 100.0, 1000.0));
        assert_eq!(!site.says("app:lstm").is_empty(), is_told);
    }
}

#[test]
fn an_array_is_one_piece_of_evidence_unless_its_work_is_known() {
    for (tags, evidence) in [("app:lstm", "from 1 run there"), ("app:lstm work:5MB", "from 40 runs there")] {
        let mut site = Site::new("");
        site.add(3, job(ALICE, "old", tags, 100.0, 1000.0));
        site.add(40, Job { label: "7_1".into(), ..job(ALICE, "new", tags, 100.0, 500.0) });
        assert!(site.says("app:lstm").contains(evidence));
    }
}

#[test]
fn a_stray_run_in_another_unit_does_not_hide_the_history() {
    let mut site = Site::new("");
    site.add(3, job(ALICE, "old", "app:lstm work:5MB", 100.0, 1000.0));
    site.add(3, job(ALICE, "new", "app:lstm work:5MB", 100.0, 500.0));
    site.add(1, job(ALICE, "old", "app:lstm", 1.0, 10.0));
    assert!(site.says("app:lstm").contains("-p new"));
    site.add(3, job(ALICE, "old", "app:lstm", 1.0, 10.0));
    site.add(3, job(ALICE, "spare", "app:lstm", 1.0, 5.0));
    assert!(site.says("app:lstm").contains("-p spare"), "the unit in use speaks once it has enough runs");
}

#[test]
fn a_large_array_does_not_crowd_out_other_runs() {
    let mut site = Site::with_history("");
    site.add(1100, Job { label: "7_1".into(), ..job(ALICE, "new", "app:lstm", 100.0, 500.0) });
    assert!(site.says("app:lstm").contains("from 4 runs there"));
}

#[test]
fn one_users_runs_never_steer_another() {
    let mut site = Site::with_history("");
    site.add(50, job(BOB, "spare", "app:lstm", 1.0, 1.0));
    assert!(site.says("app:lstm").contains("-p new"));

    // Nor as similar apps.
    site.add(1, job(ALICE, "old", "app:fresh", 100.0, 1000.0));
    let mut others = |uid| {
        for tags in ["app:a", "app:b", "app:c"] {
            site.add(1, job(uid, "old", tags, 100.0, 1000.0));
            site.add(1, job(uid, "spare", tags, 100.0, 100.0));
        }
        site.says("app:fresh")
    };
    assert_eq!(others(BOB), "");
    assert!(others(ALICE).ends_with("energy -90%, time +0%, from 1 run here and 3 similar apps"));
}

#[test]
fn a_shared_app_advises_everyone_and_no_user_outvotes_the_rest() {
    let mut site = Site::with_history("metric.app.LSTM.shared = true");
    let newcomer = Request { uid: 3000, ..request("app:lstm") };
    assert!(site.review(&newcomer).message.unwrap().contains("-p new"));
    site.add(3, job(2003, "old", "app:lstm", 100.0, 1000.0));
    site.add(500, job(BOB, "old", "app:lstm", 1.0, 1.0));
    assert!(site.review(&newcomer).message.unwrap().contains("energy -50%"));
}

#[test]
fn a_partition_is_out_until_it_is_seen_to_reach_the_ra() {
    let mut site = Site::new("");
    site.add(3, job(ALICE, "old", "app:lstm ra:0.99 acc:0.99", 100.0, 1000.0));
    // Below their own RA, and still evidence for a job that needs less.
    site.add(3, job(ALICE, "new", "app:lstm ra:0.99 acc:0.95", 100.0, 500.0));
    assert_eq!(site.says("app:lstm ra:0.98"), "");
    assert!(site.says("app:lstm ra:0.95").contains("-p new"));
    let on_new = site.review(&Request { partition: "new".into(), ..request("app:lstm ra:0.98") }).message.unwrap();
    assert!(on_new.contains("-p old than on new, where it has not been seen to reach"), "{on_new}");
    assert!(on_new.contains("energy +100%"), "{on_new}");
}

#[test]
fn a_declared_accuracy_closes_a_partition_to_a_declared_ra_only() {
    let mut site = Site::with_history("[metric.partition.new]\naccuracy = '97%'\nq-fidelity = 0.99");
    assert_eq!([site.says("app:lstm ra:0.98"), site.says("app:lstm q-fidelity:0.999")], ["", ""]);
    assert!(site.says("app:lstm ra:0.97").contains("-p new"));
    assert!(site.says("app:lstm").contains("-p new"));
}

#[test]
fn overkill_is_priced_by_the_apps_own_curve() {
    let mut site = Site::new("");
    site.add(3, job(ALICE, "old", "app:lstm ra:0.98 acc:0.98", 75.0, 750.0));
    assert_eq!(site.says("app:lstm ra:0.98"), "");
    site.add(3, job(ALICE, "old", "app:lstm ra:0.995 acc:0.995", 100.0, 1000.0));
    assert_eq!(site.says("app:lstm ra:0.98"), "", "runs that stop at their own RA waste nothing");
    let mut stricter = Site::new("");
    stricter.add(3, job(ALICE, "old", "app:lstm ra:0.98 acc:0.98", 75.0, 750.0));
    stricter.add(5, job(ALICE, "old", "app:lstm ra:0.995 acc:0.996", 100.0, 1000.0));
    assert_eq!(stricter.says("app:lstm ra:0.98"), "", "nor do those that had to go further");
    site.add(6, job(ALICE, "old", "app:lstm ra:0.98 acc:0.995", 100.0, 1000.0));
    assert_eq!(
        site.says("app:lstm ra:0.98"),
        "overkill: recent runs went on to 0.995; stopping at 0.98 would save 25% of the energy"
    );
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let mut site = Site::new("");
    let name = "x\u{1b}[2J\nsbatch: fine";
    site.add(3, Job { name: name.into(), ..job(ALICE, "old", "cf:1", 100.0, 1000.0) });
    site.add(3, Job { name: name.into(), ..job(ALICE, "new", "cf:1", 100.0, 500.0) });
    let message = site.review(&Request { job_name: name.into(), ..request("cf:1") }).message.unwrap();
    assert!(!message.contains(char::is_control), "{message:?}");
}
