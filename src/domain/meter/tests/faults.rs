//! What sensors do wrong, and what looks wrong but is not.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn node(joules: f64) -> Vec<Observation> {
    vec![counter("cray:energy", Zone::Node, joules)]
}

#[test]
fn a_wrap_is_counted() {
    let mut bench = Bench::default();
    bench.sample(0.0, &[package(262_100.0)]);
    bench.sample(1.0, &[package(56.671_15)]);
    assert_eq!(bench.energy.metered, Microjoules::from_joules(100.0));
    assert_eq!(bench.faults(), "");

    let mut bench = Bench::default();
    bench.sample(0.0, &[package(240_422.366_267)]);
    bench.sample(100.0, &[package(1.0)]);
    assert_eq!(bench.energy.metered, Microjoules(21_721_962_583));
}

#[test]
fn a_long_run_keeps_its_wraps_whether_read_often_or_seldom() {
    let seen = |t: f64| vec![package(292_955.1 * t / 1795.0)];
    let mut often = Bench::default();
    often.run((0..=1795).step_by(5), seen);
    assert_eq!(often.joules(), [292_955.0, 0.0, 0.0]);

    let mut seldom = Bench::default();
    seldom.run([0, 1, 2001].into_iter(), |t| vec![package(300.0 * t)]);
    assert_eq!(seldom.joules(), [300.0, 600_000.0, 0.0]);
    assert!(seldom.faults().contains("not read for 2000 s"));
}

#[test]
fn a_reset_is_no_wrap() {
    let joules = |t: f64| if t <= 50.0 { 90_000.0 + 200.0 * t } else { 200.0 * (t - 54.0) };
    let sources: [&dyn Fn(f64) -> Vec<Observation>; 2] = [&|t| node(joules(t)), &|t| vec![package(joules(t))]];
    for seen in sources {
        let mut bench = Bench::default();
        bench.run((0..=50).chain(55..=100), seen);
        assert_eq!(bench.joules(), [19_000.0, 1000.0, 0.0]);
        assert!(bench.faults().contains("was reset"));
    }
}

#[test]
fn a_restart_that_the_hardware_announces_is_a_reset_even_upwards() {
    let mut bench = Bench::default();
    bench.run(0..=10, |t| {
        let mut seen = node(200.0 * t + if t > 5.0 { 7000.0 } else { 0.0 });
        seen[0].reading.as_mut().unwrap().epoch = u64::from(t > 5.0);
        seen
    });
    assert_eq!(bench.joules(), [1800.0, 200.0, 0.0]);
}

#[test]
fn absurd_and_zero_readings_are_gaps() {
    let mut bench = Bench::default();
    bench.run(0..=10, |t| node(if t == 5.0 { 1.8e13 } else { 200.0 * t }));
    assert_eq!(bench.joules(), [1600.0, 400.0, 0.0]);
    for bad in [0.0, 4_294_967.295, -1.0, f64::NAN] {
        let mut bench = Bench::default();
        bench.run(0..=10, |t| vec![gauge("acpi:0", Zone::Node, if t == 5.0 { bad } else { 200.0 })]);
        assert_eq!(bench.joules(), [1800.0, 200.0, 0.0], "{bad}");
        assert_eq!(Bench::default().run(0..3, |_| vec![gauge("acpi:0", Zone::Node, bad)]), None);
    }
}

#[test]
fn a_gap_follows_the_next_best_source_and_then_gives_way_to_it() {
    let mut bench = Bench::default();
    let seen = |t: f64| {
        let meter = gauge("ipmi:dcmi", Zone::Node, 300.0);
        vec![if t > 10.0 { failing(meter) } else { meter }, package(100.0 * t + 150.0 * (t - 20.0).max(0.0))]
    };
    assert_eq!(bench.run(0..=30, seen).unwrap().boundary, Boundary::NODE);
    assert_eq!(bench.joules(), [3000.0, 3000.0 + 4500.0, 0.0]);
    assert_eq!(bench.faults(), "ipmi:dcmi: input/output error\n");
    let later = bench.run(31..700, seen).unwrap();
    assert_eq!((later.boundary.as_str(), later.energy.metered.joules()), ("cpu", 250.0));
}

#[test]
fn a_counter_that_comes_back_corrects_what_was_filled_in() {
    let mut bench = Bench::default();
    let truth = |t: f64| 100.0 * t + 50.0 * (t - 10.0).max(0.0);
    bench.run(0..=30, |t| if (11.0..20.0).contains(&t) { Vec::new() } else { node(truth(t)) });
    assert_eq!(bench.joules(), [1000.0 + 11.0 * 150.0, 900.0, 450.0]);
}

#[test]
fn a_stuck_counter_is_filled_in_and_one_that_never_moved_is_dropped() {
    let mut bench = Bench::default();
    bench.run(0..=40, |t| node(200.0 * t.min(10.0)));
    assert_eq!(bench.joules(), [2000.0, 6000.0, 0.0]);
    assert!(bench.faults().contains("stuck"));
    bench.run(41..=50, |t| node(200.0 * (t - 30.0)));
    assert_eq!((bench.joules(), bench.faults().as_str()), ([3800.0, 6200.0, 0.0], ""));

    assert_eq!(Bench::default().run(0..12, |_| vec![package(5.0)]), None);
}

#[test]
fn watts_are_stuck_only_when_the_parts_say_that_the_draw_has_changed() {
    for (extra, stuck) in [(0.0, false), (150.0, true)] {
        let mut bench = Bench::default();
        let cpu = |t: f64| package(100.0 * t + extra * (t - 20.0).max(0.0));
        bench.run(0..200, |t| vec![gauge("acpi:0", Zone::Node, 300.0), cpu(t)]);
        assert_eq!(bench.faults().contains("stuck"), stuck);
    }
}

#[test]
fn a_short_job_between_two_refreshes_is_extrapolated_and_the_truth_settles_it() {
    // 300 W until 90 s, and 400 W after.
    let seen = |t: f64| node([0.0, 9000.0, 18_000.0, 27_000.0, 39_000.0, 51_000.0][t as usize / 30]);
    let mut bench = Bench::default();
    bench.run(0..=90, seen);
    bench.sample(100.0, &seen(100.0));
    let job = bench.sample(105.0, &seen(105.0)).unwrap().energy;
    assert_eq!((job.metered.joules(), job.inferred.joules()), (0.0, 1500.0));
    assert_eq!(bench.faults(), "");

    assert!(bench.state.awaits(&seen(119.0), bench.clock(119.0)));
    assert!(!bench.state.awaits(&seen(120.0), bench.clock(120.0)));
    let settled = bench.sample(120.0, &seen(120.0)).unwrap();
    assert_eq!((settled.energy.metered.joules(), settled.correction.joules()), (6000.0, 1500.0));
    assert_eq!(bench.sample(150.0, &seen(150.0)).unwrap().energy.metered.joules(), 12_000.0);
}

#[test]
fn a_counter_that_is_seldom_polled_is_slow_and_no_later_job_pays_back_its_guess() {
    // 1000 W until 60 s, and 100 W after.
    let truth = |t: f64| 1000.0 * t.min(60.0) + 100.0 * (t - 60.0).max(0.0);
    let seen = |t| polled_every(30.0, t, |at| counter("site:pdu", Zone::Node, truth(at)));
    let mut bench = Bench::default();
    bench.run([0, 30, 60].into_iter(), seen);
    assert!(bench.state.awaits(&seen(75.0), bench.clock(75.0)));
    bench.run([75, 90].into_iter(), seen);
    assert_eq!(bench.joules(), [60_000.0 + 1500.0, 15_000.0, -13_500.0]);
    let job = bench.sample(95.0, &seen(95.0)).unwrap().energy;
    assert_eq!((job.metered.joules(), job.inferred.joules()), (0.0, 500.0));
}

#[test]
fn watts_that_were_read_minutes_ago_are_inferred() {
    let mut bench = Bench::default();
    bench.run(0..300, |t| polled_every(300.0, t, |_| gauge("site:pdu", Zone::Node, 100.0)));
    assert_eq!(bench.joules(), [0.0, 29_900.0, 0.0]);
}

#[test]
fn samples_between_the_ticks_of_a_fast_counter_stay_metered() {
    let mut bench = Bench::default();
    for t in (0..=3000).map(|step| f64::from(step) * 0.007) {
        bench.sample(t, &node((t * 10.0).floor() * 40.0));
    }
    assert_eq!((bench.joules(), bench.faults().as_str()), ([8400.0, 0.0, 0.0], ""));
}

#[test]
fn a_counter_that_is_held_up_now_and_then_stays_metered() {
    let mut bench = Bench::default();
    bench.run(0..=100, |t| node(400.0 * if t % 20.0 > 10.0 && t % 20.0 < 17.0 { t - t % 20.0 + 10.0 } else { t }));
    assert_eq!((bench.joules(), bench.state.is_slow()), ([40_000.0, 0.0, 0.0], false));
}

#[test]
fn the_age_of_a_polled_reading_is_made_up_for() {
    let polled = |t: f64| {
        let at = (t * 4.0).floor() / 4.0;
        [Observation { at: uptime(at), ..counter("nvml:0", Zone::Gpu(0), 200.0 * at) }]
    };
    let mut bench = Bench::default();
    for t in [0.0, 1.0, 2.1] {
        bench.sample(t, &polled(t));
    }
    assert_eq!(bench.sample(2.2, &polled(2.2)).unwrap().energy.metered.joules(), 20.0);
    bench.sample(4.0, &polled(4.0));
    assert_eq!(bench.joules(), [800.0, 0.0, 0.0]);
    assert_eq!(bench.sample(9.0, &polled(4.0)).unwrap().energy.inferred.joules(), 1000.0);
}

#[test]
fn no_clock_can_make_energy() {
    let mut bench = Bench::default();
    bench.run(99..=100, |t| node(300.0 * t));
    let from_ahead = Observation { at: uptime(101.0), ..node(30_000.0).remove(0) };
    assert_eq!(bench.sample(100.0, &[from_ahead]).unwrap().energy.total(), Microjoules::ZERO);
    assert_eq!(bench.sample(98.0, &node(30_000.0)).unwrap().energy.total(), Microjoules::ZERO);
    bench.wall_offset = -3600.0;
    bench.sample(101.0, &node(30_300.0));
    assert_eq!(bench.joules(), [600.0, 0.0, 0.0]);
    assert!(bench.faults().starts_with("clock: the clock jumped by -359"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn through_wraps_and_gaps_the_sum_is_the_counters(
        steps in prop::collection::vec((0.001..5.0, 20.0..900.0, prop::bool::weighted(0.2)), 1..40),
    ) {
        let mut bench = Bench::default();
        bench.run(0..=1, |t| vec![package(250_000.0 + 100.0 * t)]);
        let (mut t, mut joules) = (1.0, 100.0);
        for (seconds, watts, fails) in steps.into_iter().chain([(1.0, 100.0, false)]) {
            t += seconds;
            joules += seconds * watts;
            let seen = package(250_000.0 + joules);
            let energy = bench.sample(t, &[if fails { failing(seen) } else { seen }]).unwrap().energy;
            prop_assert!(energy.metered.min(energy.inferred) >= Microjoules::ZERO);
            prop_assert!(!fails || energy.metered == Microjoules::ZERO);
        }
        prop_assert!(((bench.energy.total() + bench.correction).joules() - joules).abs() < 1e-5);
    }
}
