use super::{ALICE, BOB, Site, job, request};
use crate::domain::advice::Request;
use crate::domain::job::Outcome::{Cancelled, Completed, Failed, TimedOut};
use crate::domain::job::{Job, Outcome};
use crate::domain::time::Timestamp;

/// An hour at 1 kW. Only a run that completes reports its work.
fn ended(uid: u32, outcome: Outcome, day: i64) -> Job {
    let tags = if outcome == Completed { "app:lstm work:5MB" } else { "app:lstm" };
    Job { outcome, end: Some(Timestamp::from_seconds(day * 86_400)), ..job(uid, "old", tags, 3600.0, 3.6e6) }
}

#[test]
fn three_failures_running_are_priced_until_a_run_completes() {
    let mut site = Site::new("");
    for (day, outcome) in (1..).zip([Failed, Completed, Failed, Cancelled, TimedOut]) {
        site.add(1, ended(ALICE, outcome, day));
        assert_eq!(site.says("app:lstm"), "");
    }
    site.add(1, ended(ALICE, Failed, 6));
    let warning = "your last 3 runs of lstm failed: they used 3 kWh in 3 h. Try a short run first";
    assert_eq!([site.says("app:lstm"), site.says("app:lstm work:9MB")], [warning; 2]);
    assert_eq!([site.says("app:lstm advice:off"), site.says("app:other")], [""; 2]);

    site.add(1, ended(ALICE, Completed, 0));
    site.store.rescore(None, &site.config.metric).unwrap();
    assert_eq!(site.says("app:lstm"), warning, "neither late news of an old run nor a rescore changes it");
    site.add(1, Job { partition: "new".into(), energy: None, ..ended(ALICE, Completed, 7) });
    assert_eq!(site.says("app:lstm"), "");
}

#[test]
fn unknown_energy_is_not_priced_as_zero() {
    let mut site = Site::new("");
    site.add(3, Job { energy: None, ..ended(ALICE, Failed, 1) });
    assert!(site.says("app:lstm").contains("they took 3 h, and their energy is unknown"));
    site.add(1, ended(ALICE, Failed, 2));
    assert!(site.says("app:lstm").contains("4 runs of lstm failed: they used at least 1 kWh in 4 h"));
}

#[test]
fn failures_stay_their_users_own_even_in_a_shared_app() {
    let mut site = Site::new("metric.app.lstm.shared = true");
    site.add(3, ended(BOB, Failed, 1));
    site.add(1, ended(ALICE, Completed, 2));
    assert_eq!(site.says("app:lstm"), "");
    assert!(site.review(&Request { uid: BOB, ..request("app:lstm") }).message.unwrap().contains("last 3 runs"));
}

#[test]
fn an_untagged_job_hears_advice_and_warnings_only_where_the_site_says_so() {
    let untagged = Request { job_name: "lstm".into(), ..request("") };
    let told = |settings| {
        let mut site = Site::with_history(settings);
        site.add(3, ended(ALICE, Failed, 1));
        site.review(&untagged).message.unwrap_or_default()
    };
    assert_eq!(told(""), "");
    let message = told("advice.untagged = true");
    assert!(message.contains("last 3 runs") && message.contains("-p new"), "{message}");
}
