//! Readings that this node cannot have drawn, and new levels that it really has.

use super::*;

fn node(joules: f64) -> Observation {
    counter("cray:energy", Zone::Node, joules)
}

fn under_ceiling(watts: f64) -> Bench {
    Bench { setup: Setup { max_watts: Some(watts), ..Setup::default() }, ..Bench::default() }
}

/// 300 W, `bad`, 0 W, an error and 300 W, for 10 s each.
fn bad_spell(bad: f64) -> impl Fn(f64) -> Vec<Observation> {
    let told = Load(300.0, vec![(10.0, bad), (20.0, 0.0), (40.0, 300.0)]);
    move |t| vec![if t > 30.0 && t <= 40.0 { failing(bmc(0.0)) } else { bmc(told.watts(t)) }]
}

#[test]
fn a_sentinel_or_a_spike_is_a_gap_and_fills_no_later_one() {
    for bad in [65_535.0, 32_767.0, 20_000.0, 9999.0, 6553.5, 5000.0, 4095.0, 1e300, 1.0] {
        let mut bench = Bench::default();
        assert_eq!(joules(bench.job(0.0, 50.0, bad_spell(bad))), [6000.0, 9000.0], "{bad}");
        assert!(bench.faults().ends_with("W, which was rejected\n"), "{}", bench.faults());
    }
}

#[test]
fn a_spike_that_could_be_a_load_is_labelled_and_fills_no_later_gap() {
    assert_eq!(joules(Bench::default().job(0.0, 50.0, bad_spell(2000.0))), [6000.0, 20_000.0 + 6000.0]);
}

#[test]
fn a_sentinel_is_never_believed_and_the_node_does_without_the_sensor() {
    for code in [65_535.0, 4095.0] {
        let mut bench = Bench::default();
        let seen = |t| vec![bmc(if t > 10.0 { code } else { 300.0 }), package(200.0 * t)];
        assert_eq!(joules(bench.job(10.0, 600.0, seen)), [0.0, 590.0 * 300.0]);
        assert_eq!(bench.faults(), format!("redfish:1: it reads {code} W, an impossible value for this node\n"));
        assert_eq!(bench.run(601..620, seen).unwrap().meter, "rapl:package-0");
    }
}

#[test]
fn a_bad_first_reading_is_no_measure_for_those_that_follow() {
    for (first, inferred) in [(65_535.0, 0.0), (9999.0, 0.0), (20_000.0, 100_000.0), (1.0, 0.0)] {
        let told = Load(first, vec![(5.0, 300.0), (100.0, 20_000.0), (110.0, 300.0)]);
        let mut bench = Bench::default();
        assert_eq!(joules(bench.job(0.0, 5.0, |t| vec![bmc(told.watts(t))]))[1], inferred, "{first}");
        assert_eq!(joules(bench.job(5.0, 120.0, |t| vec![bmc(told.watts(t))])), [31_500.0, 3000.0], "{first}");
    }
}

#[test]
fn the_sites_ceiling_refuses_what_is_above_it_and_vouches_for_what_is_below() {
    assert_eq!(joules(under_ceiling(800.0).job(0.0, 50.0, bad_spell(900.0))), [6000.0, 9000.0]);
    assert_eq!(under_ceiling(800.0).run(0..100, |_| vec![bmc(900.0)]), None);
    let load = Load(1000.0, vec![(30.0, 10_000.0)]);
    assert_eq!(joules(under_ceiling(12_000.0).job(30.0, 40.0, |t| vec![bmc(load.watts(t))])), [100_000.0, 0.0]);
    assert_eq!(joules(under_ceiling(60_000.0).job(0.0, 10.0, |_| vec![bmc(40_000.0)])), [400_000.0, 0.0]);
    // One that was set for larger nodes vouches for nothing.
    assert_eq!(joules(under_ceiling(12_000.0).job(0.0, 50.0, bad_spell(8000.0))), [6000.0, 9000.0]);
}

#[test]
fn a_first_full_load_is_metered_at_once_where_the_parts_show_it() {
    let (whole, cards) = (Load(600.0, vec![(30.0, 10_000.0)]), Load(200.0, vec![(30.0, 5600.0)]));
    let cpu = Load(100.0, vec![(30.0, 700.0)]);
    for meter in [&(|t| bmc(whole.watts(t))) as &dyn Fn(f64) -> _, &|t| node(whole.joules(t))] {
        let mut bench = Bench::default();
        let seen = |t| {
            let cards = gpus(cards.joules(t)).into_iter().map(|card| with_watts(cards.watts(t) / 4.0, card));
            cards.chain([meter(t), package(cpu.joules(t))]).collect()
        };
        assert_eq!(joules(bench.job(30.0, 90.0, seen)), [600_000.0, 0.0]);
        assert_eq!(bench.faults(), "");
    }
}

#[test]
fn a_first_full_load_that_nothing_else_shows_loses_nothing_and_comes_to_be_metered() {
    for (idle, probation) in [(2000.0, 0.0), (1000.0, 21.0), (400.0, 61.0)] {
        let load = Load(idle, vec![(30.0, 10_000.0), (130.0, idle), (200.0, 10_000.0)]);
        let (mut bench, seen) = (Bench::default(), |t| vec![bmc(load.watts(t))]);
        assert_eq!(joules(bench.job(30.0, 130.0, seen)), [(100.0 - probation) * 1e4, probation * 1e4], "{idle}");
        assert_eq!(joules(bench.job(200.0, 205.0, seen)), [50_000.0, 0.0]);
        assert_eq!(bench.faults(), "");
    }
}

#[test]
fn a_real_load_that_passes_through_a_sentinel_loses_nothing() {
    let load = Load(400.0, vec![(30.0, 10_001.0), (70.0, 9999.0), (71.0, 10_000.0)]);
    let job = Bench::default().job(30.0, 130.0, |t| vec![bmc(load.watts(t))]);
    assert_eq!(job.total().joules(), 1_000_039.0);
}

#[test]
fn a_fall_to_the_idle_level_under_busy_parts_is_soon_labelled_and_then_a_gap() {
    let (told, cpu) = (Load(200.0, vec![(30.0, 700.0), (130.0, 200.0)]), Load(100.0, vec![(30.0, 550.0)]));
    let job = Bench::default().job(130.0, 230.0, |t| vec![bmc(told.watts(t)), package(cpu.joules(t))]);
    assert_eq!(joules(job), [5.0 * 200.0, 26.0 * 200.0 + 69.0 * 700.0]);
}

#[test]
fn a_counters_first_full_load_is_believed_within_seconds() {
    let load = Load(1000.0, vec![(30.0, 10_000.0)]);
    let job = Bench::default().job(30.0, 90.0, |t| vec![node(load.joules(t))]);
    assert_eq!((job.total().joules(), source(job)), (600_000.0, Source::Metered));

    let load = Load(400.0, vec![(30.0, 10_000.0)]);
    assert_eq!(joules(Bench::default().job(30.0, 90.0, |t| vec![node(load.joules(t))])), [400_000.0, 200_000.0]);
}

#[test]
fn a_cards_or_an_apus_first_load_is_metered_at_once() {
    let load = Load(40.0, vec![(30.0, 760.0)]);
    for zone in [Zone::Gpu(0), Zone::Module] {
        let job = Bench::default().job(30.0, 40.0, |t| vec![gauge("amdgpu:0", zone, load.watts(t))]);
        assert_eq!(joules(job), [7600.0, 0.0]);
    }
}

#[test]
fn parts_that_are_all_there_refute_a_level_however_long_it_lasts() {
    let told = Load(700.0, vec![(30.0, 5000.0), (200.0, 200.0)]);
    let seen = |t: f64| [gpus(300.0 * t), vec![package(200.0 * t), bmc(told.watts(t))]].concat();
    assert_eq!(joules(Bench::default().job(30.0, 230.0, seen)), [0.0, 200.0 * 700.0]);
}

#[test]
fn a_counters_leap_is_left_out_and_fills_no_later_gap() {
    for leap in [10_000.0, 65_535.0, 150_000.0, 4e9] {
        let mut bench = Bench::default();
        let seen = |t: f64| {
            let read = node(300.0 * t + if t > 20.0 { leap } else { 0.0 });
            vec![if (22.0..30.0).contains(&t) { failing(read) } else { read }]
        };
        assert_eq!(joules(bench.job(0.0, 50.0, seen)), [41.0 * 300.0, 9.0 * 300.0], "{leap}");
        assert_eq!(bench.correction, Microjoules::ZERO);
        assert!(
            bench.faults().contains(&format!("jumped by an impossible {}", &leap.to_string()[..1])),
            "{}",
            bench.faults()
        );
    }
}

#[test]
fn a_counter_at_57_percent_of_its_own_watts_gives_way_to_them() {
    let mut bench = Bench::default();
    let job = bench.job(0.0, 100.0, |t| vec![with_watts(390.0, node(222.0 * t))]);
    assert_eq!((job.total().joules(), source(job)), (39_000.0, Source::Inferred));
    assert_eq!(bench.faults(), "cray:energy: its counter rises at 57% of its own watts\n");

    let job = bench.job(140.0, 150.0, |t| vec![with_watts(390.0, node(22_200.0 + 390.0 * (t - 100.0)))]);
    assert_eq!((joules(job), bench.faults().as_str()), ([3900.0, 0.0], ""));
}

#[test]
fn a_counter_that_stood_at_no_draw_is_not_billed_for_that_time() {
    for start in [0.5, 2.5, 5.99, 8.3] {
        let load = Load(0.0, vec![(start, 400.0), (start + 2.0, 0.0)]);
        let job = Bench::default().job(0.2, start + 2.5, |t| vec![with_watts(load.watts(t), node(load.joules(t)))]);
        assert_eq!(joules(job), [800.0, 0.0], "{start}");
    }
}

#[test]
fn frozen_watts_do_not_replace_a_counter() {
    let load = Load(400.0, vec![(30.0, 800.0)]);
    let job = Bench::default().job(30.0, 130.0, |t| vec![with_watts(400.0, node(load.joules(t)))]);
    assert_eq!((job.total().joules(), source(job)), (80_000.0, Source::Inferred));
}

#[test]
fn a_counter_of_whole_kilowatt_hours_leaves_the_work_to_its_watts() {
    for before in [0.0, 3.59e6, 3.0e6] {
        let mut bench = Bench::default();
        let seen = |t: f64| vec![with_watts(400.0, node(((before + 400.0 * t) / 3.6e6).floor() * 3.6e6))];
        assert_eq!(joules(bench.job(0.0, 3600.0, seen)), [1_440_000.0, 0.0], "{before}");
        assert_eq!(joules(bench.job(3600.0, 21_600.0, seen)), [7_200_000.0, 0.0], "{before}");
        assert_eq!((bench.correction, bench.faults().as_str()), (Microjoules::ZERO, ""));
    }
}

#[test]
fn a_stopped_counters_watts_are_metered_only_if_they_go_on() {
    for (ripple, label) in [(1.0, Source::Metered), (0.0, Source::Inferred)] {
        let mut bench = Bench::default();
        let job =
            bench.job(10.0, 110.0, |t| vec![with_watts(400.0 + ripple * (t % 3.0 - 1.0), node(400.0 * t.min(20.0)))]);
        assert!((job.total().joules() - 40_000.0).abs() < 20.0, "{job:?}");
        assert_eq!((source(job), bench.faults().contains("stuck")), (label, true));
    }
}
