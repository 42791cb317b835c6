use super::{ALICE, Site, job, request};
use crate::domain::advice::{Defaults, Gres, Group, Memory, Partition, Request};
use crate::domain::job::Job;
use crate::domain::tags::{Channel, Key};

pub const INTERCHANGEABLE: &str = "advice.interchangeable = [['old', 'new']]";

#[test]
fn only_a_partition_that_the_job_can_use_is_advised() {
    type Case = (&'static str, bool, fn(&mut Partition, &mut Request));
    let cases: [Case; 25] = [
        ("down", false, |new, _| new.up = false),
        ("no nodes", false, |new, _| new.shapes.clear()),
        ("gone", false, |new, _| new.name = "renamed".into()),
        ("other group", false, |new, _| new.allow_groups = Some(vec![Group { gid: 7, member_uids: vec![] }])),
        ("member", true, |new, _| new.allow_groups = Some(vec![Group { gid: 7, member_uids: vec![ALICE] }])),
        ("allowed account", true, |new, job| (new.allow_accounts, job.account) = (Some(vec!["a".into()]), "A".into())),
        ("unknown account", false, |new, _| new.deny_accounts = vec!["a".into()]),
        ("denied account", false, |new, job| (new.deny_accounts, job.account) = (vec!["a".into()], "a".into())),
        ("other QOS", false, |new, job| (new.allow_qos, job.qos) = (Some(vec!["long".into()]), "normal".into())),
        ("no GRES", false, |_, job| job.gres_per_node = Gres::parse_list("gres:nic:1")),
        ("GRES", true, |new, job| {
            (new.shapes[0].gres, job.gres_per_job) =
                (Gres::parse_list("nic:x:2(S:0,1)"), Gres::parse_list("gres/nic=4"));
        }),
        ("other type", false, |new, job| {
            (new.shapes[0].gres, job.gres_per_node) = (Gres::parse_list("nic:x:2"), Gres::parse_list("gres:nic:y:1"));
        }),
        ("feature", false, |_, job| job.features = "avx512".into()),
        ("memory", false, |_, job| job.memory = Some(Memory::PerNode(8001))),
        ("memory a CPU", false, |_, job| job.memory = Some(Memory::PerCpu(8001))),
        ("CPUs a node", false, |_, job| job.cpus_per_node = 9),
        ("CPUs", false, |_, job| job.cpus = 17),
        ("all CPUs", true, |_, job| job.cpus = 16),
        ("CPUs on one node", false, |_, job| (job.cpus, job.max_nodes) = (16, 1)),
        ("nodes", false, |_, job| job.nodes = 3),
        ("MaxNodes", false, |new, job| (new.max_nodes, job.nodes) = (Some(1), 2)),
        ("run too long", false, |new, _| new.max_minutes = Some(1)),
        ("limit too long", false, |new, job| (new.max_minutes, job.time_limit_minutes) = (Some(10), Some(11))),
        ("own limit too short", false, |_, job| job.time_limit_minutes = Some(1)),
        ("pinned", false, |_, job| job.pinned = true),
    ];
    for (case, is_advised, change) in cases {
        let (mut site, mut request) = (Site::with_history(""), request("app:lstm"));
        change(&mut site.partitions[1], &mut request);
        assert_eq!(site.review(&request).message.is_some(), is_advised, "{case}");
    }
}

#[test]
fn a_job_is_predicted_at_the_size_that_it_would_get() {
    let mut site = Site::new("");
    site.add(3, Job { cores: 4, ..job(ALICE, "old", "app:lstm", 100.0, 1000.0) });
    site.add(3, Job { cores: 8, ..job(ALICE, "new", "app:lstm", 50.0, 500.0) });
    let four = Request { cpus: 4, ..request("app:lstm") };
    let told = |site: &mut Site, request: &Request| site.review(request).message.unwrap_or_default();
    assert!(told(&mut site, &four).contains("time +0%"));
    assert!(told(&mut site, &Request { exclusive: true, ..four.clone() }).contains("time -50%"));
    site.partitions[1].exclusive = true;
    assert!(told(&mut site, &four).contains("time -50%"));

    // Nodes count also where the job names no cores, and one CPU is one node.
    let mut site = Site::new("advice.objective = 'time'");
    site.add(3, Job { cores: 8, ..job(ALICE, "old", "app:lstm", 100.0, 1000.0) });
    site.add(3, Job { cores: 16, nodes: 2, ..job(ALICE, "new", "app:lstm", 40.0, 1000.0) });
    assert!(told(&mut site, &Request { cpus: 2, nodes: 2, ..request("app:lstm") }).contains("time -20%"));
    assert!(site.says("app:lstm").contains("time -20%"));
}

#[test]
fn a_job_with_no_account_is_judged_by_its_default() {
    let mut site = Site::with_history("");
    site.partitions[1].allow_accounts = Some(vec!["physics".into()]);
    site.partitions[1].allow_qos = Some(vec!["normal".into()]);
    assert_eq!(site.says("app:lstm"), "");
    site.publisher.set_defaults([(ALICE, Defaults { account: "physics".into(), qos: "normal".into() })].into());
    assert!(site.says("app:lstm").contains("-p new"));
}

#[test]
fn an_excluded_partition_gives_way_to_the_next_best() {
    let mut site = Site::with_history("advice.exclude = ['new']");
    site.add(3, job(ALICE, "spare", "app:lstm", 100.0, 700.0));
    assert!(site.says("app:lstm").contains("-p spare"));
}

#[test]
fn gpus_are_advised_only_to_an_app_that_uses_them_and_never_imposed() {
    let mut site = Site::with_history(INTERCHANGEABLE);
    site.partitions[1].shapes[0].gres = Gres::parse_list("gpu:4");
    assert_eq!(site.says("app:lstm"), "");
    site.add(3, job(ALICE, "old", "app:cnn", 100.0, 1000.0));
    site.add(3, Job { gpus: 2, ..job(ALICE, "new", "app:cnn", 10.0, 500.0) });
    let verdict = site.review(&request("app:cnn part:auto"));
    assert!(verdict.message.unwrap().contains("with -p new --gpus=2 than"));
    assert_eq!(verdict.partition, None);
}

#[test]
fn a_much_longer_queue_is_mentioned() {
    let mut site = Site::with_history("");
    site.partitions[0].typical_wait_seconds = Some(1000.0);
    site.partitions[1].typical_wait_seconds = Some(1500.0);
    assert!(!site.says("app:lstm").contains("wait"));
    site.partitions[1].typical_wait_seconds = Some(10_800.0);
    assert!(site.says("app:lstm").ends_with("; jobs there wait about 3 h"));
}

#[test]
fn a_partition_that_the_job_already_names_is_no_news() {
    let request = Request { partition: "old,new".into(), ..request("app:lstm") };
    assert_eq!(Site::with_history("").review(&request).message, None);
}

#[test]
fn auto_places_within_the_sites_group_only() {
    let mut site = Site::with_history(INTERCHANGEABLE);
    site.add(3, job(ALICE, "spare", "app:lstm", 100.0, 10.0));
    let verdict = site.review(&request("app:lstm part:auto"));
    assert_eq!(verdict.partition.as_deref(), Some("new"));
    assert!(verdict.message.unwrap().starts_with("placed on new instead of old: CR +100%, energy -50%"));
    assert_eq!(site.review(&request("app:lstm")).partition, None);
    assert_eq!(Site::with_history("").review(&request("app:lstm part:auto")).partition, None);
}

#[test]
fn only_the_jobs_own_tag_overrides_its_partition() {
    let mut site = Site::with_history(INTERCHANGEABLE);
    let mut request = Request { partition: "old".into(), ..request("app:lstm part:auto") };
    assert_eq!(site.review(&request).partition.as_deref(), Some("new"));
    request.tags.channels.insert(Key::Part, Channel::SiteRule);
    assert_eq!(site.review(&request).partition, None);
    request.partition.clear();
    assert_eq!(site.review(&request).partition.as_deref(), Some("new"));
}
