//! `tune:auto`, on curves whose best setting is plain to see.

use super::super::BOB;
use super::*;
use crate::domain::advice::Copies;
use crate::domain::energy::Boundary;
use crate::domain::model::Alone;

const ALL: [u32; 5] = [0, 275, 250, 225, 200];

fn count(caps: &[u32], watts: u32) -> usize {
    caps.iter().filter(|&&cap| cap == watts).count()
}

#[test]
fn it_steps_down_settles_and_keeps_controls() {
    let mut site = Site::new(CAPS);
    let caps = site.play(28, LSTM);
    assert_eq!(caps[..6], [0, 0, 0, 275, 250, 225]);
    assert!(count(&caps, 200) <= 1, "{caps:?}");
    assert_eq!((count(&caps[10..], 225), caps[14], caps[26]), (16, 0, 0), "{caps:?}");
    let line = site.line(&auto());
    assert!(line.starts_with("GPU power cap 225W on old, the best so far for lstm: energy -15%, time +6%"), "{line}");
}

#[test]
fn it_stops_where_there_is_nothing_to_gain() {
    let mut site = Site::new(CAPS);
    let caps = site.play(20, [(600.0, 1000.0), (636.0, 1060.0), (660.0, 1100.0), (700.0, 1150.0), (800.0, 1200.0)]);
    assert_eq!((caps[3], count(&caps, 0)), (275, 19));
    assert!(site.line(&auto()).contains("no listed setting has saved lstm energy"));
}

#[test]
fn it_follows_an_app_that_changes() {
    let mut site = Site::new(CAPS);
    site.play(20, LSTM);
    let caps = site.play(25, [(600.0, 1000.0), (612.0, 940.0), (720.0, 950.0), (840.0, 990.0), (990.0, 1100.0)]);
    assert!(count(&caps[8..], 225) == 0 && count(&caps[15..], 275) >= 9, "{caps:?}");
    let caps = site.play(25, LSTM.map(|(seconds, joules)| (seconds / 2.0, joules / 2.0)));
    assert!(count(&caps[15..], 225) >= 9, "{caps:?}");
}

#[test]
fn a_burst_has_one_trial_and_a_few_controls_and_an_array_neither() {
    let mut site = Site::having_run(CAPS, &[0, 275]);
    for _ in 0..3 {
        assert_eq!(site.watts(&Request { is_test: true, ..auto() }), 250);
    }
    for copies in [Copies::Array { first_task: 0 }, Copies::Inseparable] {
        assert_eq!(site.watts(&Request { copies, ..auto() }), 275);
    }
    let burst: Vec<u32> = (0..24).map(|_| site.watts(&auto())).collect();
    assert_eq!([250, 275, 0].map(|watts| count(&burst, watts)), [1, 21, 2]);
    site.add(1, run("app:lstm", 275, LSTM));
    assert_eq!(site.watts(&auto()), 275, "the trial has not ended");
    assert!(site.play(14, LSTM).contains(&250), "a trial that never ends is given up");
}

#[test]
fn the_time_limit_needs_room() {
    let within = |minutes| Request { time_limit_minutes: Some(minutes), ..auto() };
    let mut site = Site::having_run(CAPS, &[0]);
    assert!(site.line(&within(13)).contains("too little room"));
    site.partitions[0].max_minutes = Some(13);
    assert_eq!([site.watts(&auto()), site.watts(&within(15))], [0, 275]);

    // Ten minutes at its own setting, 10.6 at 225 W, and a margin for noise.
    let mut site = Site::having_run(CAPS, &ALL);
    assert_eq!([10, 11, 12].map(|minutes| site.watts(&within(minutes))), [0, 250, 225]);
}

#[test]
fn runs_compare_by_their_work_and_the_limit_is_for_the_jobs_own() {
    let mut site = Site::new(CAPS);
    for (watts, work) in
        ALL.into_iter().flat_map(|watts| [1.0, 3.0, 9.0].map(|work| (watts, work + f64::from(watts % 7))))
    {
        site.add(
            1,
            run(&format!("app:lstm work:{work}GB"), watts, LSTM.map(|(time, energy)| (time * work, energy * work))),
        );
    }
    let hour = |tags: &str| Request { time_limit_minutes: Some(60), ..request(tags) };
    assert_eq!(site.watts(&hour("app:lstm tune:auto work:5GB")), 225);
    assert_eq!(site.watts(&hour("app:lstm tune:auto work:6GB")), 0);
}

#[test]
fn runs_that_do_not_compare_teach_nothing() {
    let mut site = Site::having_run(CAPS, &ALL);
    assert_eq!(site.watts(&Request { gres_per_node: Gres::parse_list("gpu:2"), ..auto() }), 0);
    assert_eq!(site.watts(&Request { cpus: 4, ..auto() }), 0);

    let mut site = Site::new(CAPS);
    [1.0, 3.0, 0.5, 2.0].into_iter().for_each(|by| site.add(1, run("app:lstm", 0, [(600.0 * by, 1000.0 * by); 5])));
    assert!(site.line(&auto()).contains("differ too much"));

    let spoilers: [fn(&mut Job); 3] = [
        |job| job.energy.as_mut().unwrap().boundary = "cpu+dram".parse::<Boundary>().unwrap(),
        |job| job.energy.as_mut().unwrap().joules.inferred = 5000.0,
        |job| job.tuned = Some(Tuned::in_part(Setting::Watts(275))),
    ];
    for spoil in spoilers {
        let (mut site, mut spoilt) = (Site::new(CAPS), run("app:lstm", 0, LSTM));
        spoil(&mut spoilt);
        site.add(3, spoilt);
        assert!(site.line(&auto()).contains("first needs 3"));
    }
}

#[test]
fn cpu_clocks_are_learned_only_on_whole_nodes() {
    let mut site = Site::new("[tuning.partition.old]\ncpu-mhz = [2000]");
    let whole = Request { exclusive: true, ..auto() };
    let mut job = Job { origin: Default::default(), cores: 8, ..run("app:lstm", 0, LSTM) };
    site.add(3, job.clone());
    assert_eq!(site.watts(&whole), 0);
    job.energy.as_mut().unwrap().alone = Some(Alone::default());
    site.add(3, job);
    assert!(site.line(&auto()).contains("--exclusive"));
    assert_eq!(site.watts(&whole), 2000);
}

#[test]
fn accuracy_below_ra_rules_a_setting_out() {
    let mut site = Site::new(CAPS);
    for watts in ALL {
        site.add(3, run(if watts == 225 { "app:lstm acc:0.9" } else { "app:lstm acc:0.95" }, watts, LSTM));
    }
    assert_eq!(["ra:0.9", "ra:0.93"].map(|ra| site.watts(&request(&format!("app:lstm tune:auto {ra}")))), [225, 250]);
}

#[test]
fn failures_and_time_outs_count_against_a_setting() {
    let mut site = Site::having_run(CAPS, &ALL);
    site.add(1, ended(Outcome::Cancelled, 225));
    site.add(1, ended(Outcome::Failed, 225));
    assert_eq!(site.watts(&auto()), 225);
    site.add(1, ended(Outcome::Failed, 225));
    assert_eq!(site.watts(&auto()), 250);
    site.add(1, ended(Outcome::TimedOut, 250));
    assert_eq!(site.watts(&auto()), 275);

    let mut site = Site::having_run(CAPS, &[0, 275]);
    site.add(1, ended(Outcome::Failed, 250));
    let caps = site.play(14, LSTM);
    assert!(caps[..10].iter().all(|cap| [0, 275].contains(cap)) && caps[10..].contains(&250), "{caps:?}");
}

#[test]
fn another_users_runs_count_only_for_a_shared_app() {
    let bob = Request { uid: BOB, ..auto() };
    assert_eq!(Site::having_run(CAPS, &ALL).watts(&bob), 0);
    let mut site = Site::having_run(&format!("metric.app.lstm.shared = true\n{CAPS}"), &ALL);
    assert_eq!(site.watts(&bob), 225);
    // Each user has three votes, however many runs claim that the lowest cap costs no time.
    site.add(3, Job { user: BOB.to_string(), ..run("app:lstm", 200, LSTM) });
    site.add(20, Job { user: "2003".into(), ..run("app:lstm", 200, [(600.0, 100.0); 5]) });
    assert_ne!(site.watts(&bob), 200);
}

#[test]
fn a_large_array_pushes_no_other_run_out() {
    let mut site = Site::new(CAPS);
    ALL.into_iter().for_each(|watts| site.add(3, run("app:lstm work:1GB", watts, LSTM)));
    (0..150).for_each(|task| site.add(1, Job { label: format!("7_{task}"), ..run("app:lstm work:1GB", 225, LSTM) }));
    assert!(site.line(&auto()).ends_with("energy -15%, time +6% in 6 runs"));
}
