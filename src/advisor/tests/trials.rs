use super::{ALICE, Site, job, request};
use crate::domain::advice::{Copies, Defaults, Request};
use crate::domain::job::{Job, Outcome};
use crate::domain::tags::JobNames;
use crate::domain::time::Timestamp;

/// Alice's `lstm` has only run on `old`, for 100 s. No two partitions share their nodes.
fn settled() -> Site {
    let mut site = Site::new("advice.interchangeable = [['old', 'new', 'spare']]");
    site.partitions.iter_mut().zip(0..).for_each(|(partition, list)| partition.node_list = Some(list));
    site.add(3, job(ALICE, "old", "app:lstm", 100.0, 3600.0));
    site
}

#[test]
fn a_trial_that_is_ignored_comes_up_ever_more_rarely_and_then_no_more() {
    let mut site = settled();
    let trial = "lstm is worth one trial run with -p new: it has never run there, and may cost more than the 1 Wh and 100 s of a run on old";
    for _ in 0..2 {
        assert_eq!(site.review(&Request { is_test: true, ..request("app:lstm") }).message.unwrap(), trial);
    }
    let mut asked_at = Vec::new();
    for runs in 3..200 {
        asked_at
            .extend([site.says("app:lstm"), site.says("app:lstm")].iter().filter(|told| *told == trial).map(|_| runs));
        site.add(1, job(ALICE, "old", "app:lstm", 100.0, 3600.0));
    }
    assert_eq!(asked_at, [3, 12, 48]);
}

#[test]
fn auto_makes_one_trial_at_a_time_and_ends_on_the_best() {
    let mut site = settled();
    let placed = |site: &mut Site| site.review(&request("app:lstm part:auto")).partition.unwrap_or_default();
    assert_eq!([placed(&mut site), placed(&mut site)], ["new", ""]);
    assert_eq!(site.says("app:lstm part:auto"), "");
    site.add(1, job(ALICE, "new", "app:lstm", 100.0, 1800.0));
    assert_eq!([placed(&mut site), placed(&mut site)], ["spare", "new"]);
    site.add(1, job(ALICE, "spare", "app:lstm", 100.0, 7200.0));
    assert_eq!([placed(&mut site), placed(&mut site)], ["new", "new"]);
}

#[test]
fn auto_tries_only_one_task_of_an_array_and_only_with_time_to_spare() {
    let verdict = |change: fn(&mut Request)| {
        let mut request = request("app:lstm part:auto");
        change(&mut request);
        let verdict = settled().review(&request);
        (verdict.partition, verdict.trial_task)
    };
    assert_eq!(verdict(|job| job.copies = Copies::Array { first_task: 7 }), (None, Some((7, "new".into()))));
    assert_eq!(verdict(|job| job.copies = Copies::Inseparable), (None, None));
    assert_eq!(verdict(|job| job.time_limit_minutes = Some(3)), (None, None));
    assert_eq!(verdict(|job| job.time_limit_minutes = Some(4)), (Some("new".into()), None));
    assert_eq!(verdict(|job| job.pinned = true), (None, None));
}

#[test]
fn an_array_never_goes_whole_where_its_app_has_not_run() {
    let mut site = Site::new("advice.interchangeable = [['old', 'new']]");
    for app in ["app:blast", "app:cnn", "app:fft"] {
        site.add(3, job(ALICE, "old", app, 100.0, 3600.0));
        site.add(3, job(ALICE, "new", app, 100.0, 1800.0));
    }
    site.add(1, job(ALICE, "old", "app:lstm", 100.0, 3600.0));
    let mut verdict = |copies| site.review(&Request { copies, ..request("app:lstm part:auto") });
    assert_eq!(verdict(Copies::One).partition.unwrap(), "new");
    for many in [Copies::Array { first_task: 0 }, Copies::Inseparable].map(verdict) {
        assert_eq!(many.partition, None);
        assert!(many.message.unwrap().contains("would do better with -p new"));
    }
}

#[test]
fn one_quick_run_of_unknown_input_does_not_show_that_a_job_fits_a_short_partition() {
    let verdict = |tags: &str| {
        let mut site = Site::new("advice.interchangeable = [['old', 'new']]");
        site.partitions[1].max_minutes = Some(1);
        site.add(3, job(ALICE, "old", tags, 100.0, 3600.0));
        site.add(1, job(ALICE, "new", tags, 30.0, 1080.0));
        site.review(&request("app:lstm part:auto"))
    };
    assert_eq!(verdict("app:lstm work:5MB").partition.unwrap(), "new");
    let unknown = verdict("app:lstm");
    assert_eq!(unknown.partition, None);
    assert!(unknown.message.unwrap().ends_with("from 1 run there and 3 here, if the input was the same"));
}

#[test]
fn auto_stops_sending_jobs_where_they_fail() {
    for (completed, borne) in [(1, 1), (3, 3)] {
        let mut site = settled();
        site.partitions.truncate(2);
        site.add(completed, job(ALICE, "new", "app:lstm", 100.0, 1800.0));
        for end in 1..=borne {
            assert_eq!(site.review(&request("app:lstm part:auto")).partition.unwrap(), "new");
            let run = job(ALICE, "new", "app:lstm", 100.0, 1800.0);
            site.add(1, Job { outcome: Outcome::TimedOut, end: Some(Timestamp(end)), ..run });
        }
        assert_eq!(site.review(&request("app:lstm part:auto")).partition, None, "after {completed} good runs");
    }
}

#[test]
fn no_trial_goes_where_the_app_has_failed_or_cannot_run_or_to_the_same_nodes() {
    let cases: [fn(&mut Site); 3] = [
        |site| {
            let failed =
                Job { outcome: Outcome::Failed, end: Some(Timestamp(1)), ..job(ALICE, "new", "app:lstm", 1.0, 1.0) };
            site.add(1, failed);
        },
        |site| site.partitions[1].max_minutes = Some(1),
        |site| site.partitions[1].node_list = site.partitions[0].node_list,
    ];
    for change in cases {
        let mut site = settled();
        change(&mut site);
        assert!(site.says("app:lstm").contains("trial run with -p spare"));
    }
}

#[test]
fn a_job_of_far_too_many_nodes_is_told_so() {
    let mut site = Site::new("");
    for (nodes, seconds) in [(1, 160.0), (2, 80.0), (4, 42.0), (8, 38.0), (16, 40.0)] {
        let run = job(ALICE, "old", "app:lstm work:5MB", seconds, seconds * f64::from(100 * nodes));
        site.add(1, Job { nodes, cores: 8 * nodes, ..run });
    }
    let mut told = |nodes| site.review(&Request { nodes, cpus: 8 * nodes, ..request("app:lstm") }).message;
    assert_eq!(told(4), None);
    assert_eq!(told(16).unwrap(), "16 nodes are too many: with 4 nodes, energy -74% and time +5%");
}

#[test]
fn a_rule_holds_for_the_default_account_and_partition() {
    let mut site = Site::new("[[tags.rule]]\naccount = 'physics'\npartition = 'old'\ntags = 'ra:0.9'");
    site.publisher.set_defaults([(ALICE, Defaults { account: "physics".into(), qos: String::new() })].into());
    site.says("");
    let tags = |account, partition| {
        site.advisor.site_tags(&site.config.tags.rules, ALICE, JobNames { account, partition, job_name: "" })
    };
    assert_eq!([tags("", ""), tags("arts", ""), tags("", "new")], ["ra:0.9", "", ""]);
}
