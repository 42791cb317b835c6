//! Watts that are refreshed seldom, or not at all.

use super::*;

/// A node that idles at 700 W. For 30 s from `start` it draws 3,300 W, of which the GPUs take 2,600 W.
fn gpu_job(start: f64) -> (Load, Load) {
    let end = start + 30.0;
    (Load(700.0, vec![(start, 3300.0), (end, 700.0)]), Load(240.0, vec![(start, 2600.0), (end, 240.0)]))
}

/// The time of the latest refresh, and a ripple by which real watts differ from one refresh to the next.
fn refreshed(t: f64) -> (f64, f64) {
    let count = (t / 10.0).floor();
    (10.0 * count, count % 2.0 - 0.5)
}

#[test]
fn watts_that_trail_the_parts_are_made_up_for_though_their_pace_is_unknown() {
    for start in [60.0, 61.0, 63.0, 66.0] {
        let (whole, cards) = gpu_job(start);
        let seen = |t| [gpus(cards.joules(t)), vec![bmc(whole.watts(refreshed(t).0))]].concat();
        let job = Bench::default().job(start, start + 30.0, seen);
        assert_eq!((job.total().joules().round(), source(job)), (99_000.0, Source::Inferred), "{start}");
    }
}

#[test]
fn samples_wait_for_slow_watts_and_only_the_edges_are_inferred() {
    for (start, has_parts) in [(61.0, true), (64.5, true), (69.0, true), (64.5, false)] {
        let (whole, cards) = gpu_job(start);
        let seen = |t| {
            let (at, ripple) = refreshed(t);
            [if has_parts { gpus(cards.joules(t)) } else { Vec::new() }, vec![bmc(whole.watts(at) + ripple)]].concat()
        };
        let mut bench = Bench::default();
        let [metered, inferred] = joules(bench.job(start, start + 30.0, seen));
        assert!(metered == 66_000.0 && (inferred - 33_000.0).abs() <= 5.0, "{start}: {metered} + {inferred}");
        assert!(bench.why("redfish:1").ends_with("it moves every 10 s"));
        assert_eq!(bench.faults(), "");
    }
}

#[test]
fn slow_watts_that_repeat_themselves_are_still_metered() {
    let seen = |t: f64| vec![bmc(400.0 + refreshed(t.min(60.0)).1 + 0.5)];
    let [metered, inferred] = joules(Bench::default().job(100.0, 1100.0, seen));
    assert!(metered + inferred == 400_000.0 && inferred <= 400.0 * 22.0, "{metered} + {inferred}");
}

#[test]
fn watts_that_are_seldom_polled_are_slow() {
    let load = Load(100.0, vec![(45.0, 400.0)]);
    let seen = |t| polled_every(30.0, t, |at| gauge("site:pdu", Zone::Node, load.watts(at)));
    assert_eq!(joules(Bench::default().job(45.0, 125.0, seen)), [60.0 * 400.0, 20.0 * 400.0]);
}

#[test]
fn prompt_watts_are_not_slow_because_the_load_changes_by_the_clock() {
    let load = Load(300.0, (1..20).map(|step| (f64::from(10 * step), f64::from(300 + step % 2 * 200))).collect());
    let seen = |t| vec![bmc(load.watts(t)), package(load.joules(t) - 150.0 * t)];
    assert_eq!(joules(Bench::default().job(105.0, 145.0, seen)), [16_000.0, 0.0]);
}

#[test]
fn frozen_watts_follow_the_parts_and_are_a_fault() {
    let cpu = Load(150.0, vec![(60.0, 600.0)]);
    let (mut bench, seen) = (Bench::default(), |t| vec![bmc(2000.0), package(cpu.joules(t))]);
    let job = bench.job(60.0, 660.0, seen);
    assert_eq!((job.total().joules().round(), source(job)), (600.0 * 2450.0, Source::Inferred));
    assert_eq!(bench.faults(), "redfish:1: it is stuck at one value\n");
    assert_eq!(bench.run(661..=3660, seen).unwrap().boundary.as_str(), "cpu");
    assert_eq!(bench.faults(), "redfish:1: it is stuck at one value\n");
}
