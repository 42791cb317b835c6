//! Tags, defaults, and what stands in their way.

use super::super::partitions::INTERCHANGEABLE;
use super::*;
use crate::advisor::Advisor;

#[test]
fn a_tag_wins_over_the_default_and_a_change_is_always_told() {
    let mut site = Site::new(&format!("{CAPS}default = '250W'"));
    assert_eq!(["", "tune:200W", "tune:off"].map(|tags| site.watts(&request(tags))), [250, 200, 0]);
    assert_eq!(site.line(&request("tune:200W advice:off")), "GPU power cap 200W on old, as tagged");
    assert_eq!(
        site.line(&request("advice:off")),
        "GPU power cap 250W on old, by the site's default; tune:off leaves the hardware as it is"
    );
    assert_eq!(site.line(&request("tune:off")), "");
}

#[test]
fn a_wish_that_cannot_be_met_is_explained_only_to_whoever_made_it() {
    let mut site = Site::new(&format!("{CAPS}default = '250W'"));
    type Change = fn(&mut Request);
    let cases: [(Change, &str); 5] = [
        (|job| job.partition = "new".into(), "on new: the site lists no settings there"),
        (|job| job.sets_own_clock = true, "--cpu-freq or --gpu-freq wins"),
        (|job| job.gres_per_node = Gres::parse_list("shard:2"), "shares its GPU"),
        (|job| job.gres_per_node = Gres::parse_list("mps:50"), "shares its GPU"),
        (|job| job.gres_per_node.clear(), "asks for no GPU"),
    ];
    for (change, why) in cases {
        let [mut tagged, mut untagged] = ["tune:200W", ""].map(request);
        change(&mut tagged);
        change(&mut untagged);
        assert_eq!((site.watts(&tagged), site.tune(&untagged)), (0, Choice::default()));
        assert!(site.line(&tagged).contains(why), "{why}");
    }
    let unlisted = site.tune(&request("tune:240W"));
    assert_eq!(unlisted.lines, ["tune:240W is not applied on old: the site allows 275W, 250W, 225W, 200W"]);
    assert_eq!(unlisted.settings, []);
    assert!(site.line(&request("tune:auto")).contains("app:lstm"));
}

#[test]
fn each_named_partition_has_its_own_setting() {
    let mut site =
        Site::new(&format!("{CAPS}default = '250W'\n[tuning.partition.new]\ncpu-mhz = [2000]\ndefault = '2GHz'"));
    let settings = site.tune(&Request { partition: "spare,new,old,new".into(), ..request("") }).settings;
    assert_eq!(settings, [("new".into(), Setting::Megahertz(2000)), ("old".into(), Setting::Watts(250))]);
}

#[test]
fn without_the_service_a_fixed_setting_holds_on_a_named_partition() {
    let (site, alone) = (Site::new(CAPS), Advisor::default());
    let named = Request { partition: "old".into(), ..request("tune:200W") };
    assert_eq!(alone.tune(&named, &site.config).settings, [("old".into(), Setting::Watts(200))]);
    let unnamed = alone.tune(&request("tune:200W"), &site.config);
    assert_eq!(unnamed.lines, ["tune:200W is not applied: name the partition with -p"]);
}

#[test]
fn advice_off_silences_only_what_changes_nothing() {
    let mut site = Site::having_run(CAPS, &[]);
    assert!(site.line(&auto()).contains("first needs 3 measured runs"));
    assert_eq!(site.line(&request("app:lstm tune:auto advice:off")), "");
    site.add(3, run("app:lstm", 0, LSTM));
    assert!(site.line(&request("app:lstm tune:auto advice:off")).starts_with("GPU power cap 275W on old, as a trial"));
}

#[test]
fn settings_that_the_site_adds_later_use_the_runs_so_far() {
    let mut site = Site::having_run("", &[0]);
    assert_eq!(site.watts(&auto()), 0);
    site.config = Site::new(CAPS).config;
    assert_eq!(site.watts(&auto()), 275);
}

#[test]
fn a_failure_under_a_setting_does_not_bar_the_partition() {
    let mut site = Site::with_history(INTERCHANGEABLE);
    site.add(3, Job { partition: "new".into(), ..ended(Outcome::Failed, 200) });
    let said = site.says("app:lstm");
    assert!(said.contains("fail") && said.contains("new"), "{said}");
    assert_eq!(site.review(&super::super::request("app:lstm part:auto")).partition.as_deref(), Some("new"));
}
