use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::domain::receipt::{Edge, Share};
use crate::domain::time::Timestamp;
use crate::stored;

const START: i64 = 1_800_000_000;

fn at(seconds: f64) -> Timestamp {
    Timestamp::from_seconds(START).plus_seconds(seconds)
}

fn share(start: f64) -> Share {
    Share { start: Edge { at: at(start), ..Edge::default() }, curve: Some(Curve::default()), ..Share::default() }
}

/// No watts is a suspension.
fn draw(share: &mut Share, watts: Option<f64>, seconds: f64) {
    let before = share.reached();
    if let Some(watts) = watts {
        share.seconds += seconds;
        share.tally.energy.metered += Microjoules::from_joules(watts * seconds);
    }
    share.extend_curve(before, if watts.is_none() { seconds } else { 0.0 });
}

fn drawn(start: f64, phases: &[(f64, f64)]) -> Share {
    let mut share = share(start);
    phases.iter().for_each(|&(watts, seconds)| draw(&mut share, Some(watts), seconds));
    share
}

fn joules(shares: &[Share]) -> f64 {
    shares.iter().map(|share| share.tally.energy.total().joules()).sum()
}

/// An attempt by Slurm's clock.
fn attempt(start: f64, end: f64, shares: &[Share]) -> AttemptStretch<'_> {
    AttemptStretch::new(at(start), at(end), joules(shares), shares.iter().filter_map(Share::trace))
}

fn points(timeline: &Timeline) -> Vec<(f64, f64)> {
    timeline.points.iter().map(|point| (point.start_s, point.watts.round())).collect()
}

#[test]
fn nodes_add_up_by_the_clock_and_a_short_rest_joins_the_last_point() {
    let shares = [drawn(0.0, &[(100.0, 15.0), (300.0, 29.0)]), drawn(20.0, &[(50.0, 24.0)])];
    let timeline = Timeline::of(&[attempt(0.0, 44.0, &shares)], 0.0, 11_400.0);
    assert_eq!(points(&timeline), [(0.0, 100.0), (10.0, 200.0), (20.0, 350.0), (30.0, 350.0)]);
    assert_eq!((timeline.start, timeline.seconds(), timeline.even_joules), (Some(at(0.0)), 44.0, 0.0));
}

#[test]
fn a_running_job_does_not_seem_to_slow_down_because_one_node_reported_earlier() {
    let shares = [drawn(0.0, &[(100.0, 48.0)]), drawn(0.0, &[(300.0, 32.0)])];
    let traces = shares.iter().filter_map(Share::trace).map(|trace| Trace { goes_on: true, ..trace });
    let timeline = Timeline::of(&[AttemptStretch::new(at(0.0), at(50.0), 14_400.0, traces)], 0.0, 14_400.0);
    assert_eq!(
        (points(&timeline), timeline.seconds().round()),
        (vec![(0.0, 400.0), (10.0, 400.0), (20.0, 400.0)], 36.0)
    );
}

#[test]
fn a_suspension_and_the_wait_for_the_next_attempt_draw_nothing() {
    let mut first = [drawn(0.0, &[(100.0, 10.0)])];
    draw(&mut first[0], None, 20.0);
    draw(&mut first[0], Some(200.0), 10.0);
    let second = [drawn(86_400.0, &[(400.0, 10.0), (100.0, 10.0)])];
    let timeline = Timeline::of(&[attempt(0.0, 40.0, &first), attempt(86_400.0, 86_420.0, &second)], 0.0, 8000.0);
    let first = [(0.0, 100.0), (10.0, 0.0), (20.0, 0.0), (30.0, 200.0), (40.0, 0.0)];
    assert_eq!(points(&timeline), [&first[..], &[(86_400.0, 400.0), (86_410.0, 100.0)]].concat());
}

#[test]
fn energy_with_no_curve_is_spread_evenly_and_no_curve_at_all_gives_no_peak() {
    let shares = [drawn(0.0, &[(100.0, 10.0), (300.0, 10.0)]), Share { curve: None, ..drawn(0.0, &[(50.0, 20.0)]) }];
    let timeline = Timeline::of(&[attempt(0.0, 20.0, &shares)], 200.0, 5200.0);
    assert_eq!((points(&timeline), timeline.even_joules.round()), (vec![(0.0, 160.0), (10.0, 360.0)], 1200.0));
    assert_eq!(Timeline::of(&[attempt(0.0, 20.0, &shares[1..])], 0.0, 1000.0), Timeline::default());
}

#[test]
fn a_node_with_a_wrong_clock_is_put_at_slurms_start() {
    let shares = [drawn(0.0, &[(100.0, 20.0)]), drawn(-3600.0, &[(50.0, 20.0)])];
    assert_eq!(points(&Timeline::of(&[attempt(0.0, 20.0, &shares)], 0.0, 3000.0)), [(0.0, 150.0), (10.0, 150.0)]);
}

#[test]
fn samples_by_a_release_that_knows_no_curve_are_caught_up() {
    let mut shares = [drawn(0.0, &[(100.0, 10.0)])];
    shares[0].seconds += 20.0;
    shares[0].tally.energy.metered += Microjoules::from_joules(4000.0);
    draw(&mut shares[0], Some(50.0), 10.0);
    let timeline = Timeline::of(&[attempt(0.0, 40.0, &shares)], 0.0, 5500.0);
    assert_eq!(points(&timeline), [(0.0, 100.0), (10.0, 200.0), (20.0, 200.0), (30.0, 50.0)]);
}

#[test]
fn a_year_at_the_most_that_a_node_draws_adds_under_500_bytes_to_a_receipt() {
    let bytes = |share: &Share| stored::to_json::<stored::message::Share, _>(share).unwrap().len();
    let (mut share, mut most) = (share(0.0), 0);
    draw(&mut share, None, 1.0e6 / 3.0);
    for _ in 0..365 * 24 {
        draw(&mut share, Some(25e3), 3600.0);
        most = most.max(bytes(&share) - bytes(&Share { curve: None, ..share.clone() }) + r#","curve":null"#.len());
    }
    assert!((400..=500).contains(&most), "{most}");
    let shares = [share];
    let peak = Timeline::of(&[attempt(0.0, 4e7, &shares)], 0.0, joules(&shares)).peak_watts.unwrap();
    assert!((peak / 25e3 - 1.0).abs() < 1e-3, "{peak}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn any_job_adds_up_in_few_points_of_at_least_ten_seconds(
        attempts in prop::collection::vec(
            (0.0..300.0, prop::collection::vec(prop::collection::vec(
                (prop::option::weighted(0.8, 1.0..900.0), prop_oneof![8 => 0.01..12.0, 1 => 10.0..1e5]), 1..8), 1..3)),
            1..9),
    ) {
        let (mut start, mut runs) = (0.0, Vec::new());
        for (wait, nodes) in &attempts {
            let run = |phases: &Vec<(Option<f64>, f64)>| {
                let mut share = drawn(start, &[(100.0, 0.1)]);
                phases.iter().for_each(|&(watts, seconds)| draw(&mut share, watts, seconds));
                share
            };
            let end = start + nodes.iter().map(|phases| phases.iter().map(|it| it.1).sum()).fold(0.0, f64::max) + 0.1;
            runs.push((start, end, nodes.iter().map(run).collect::<Vec<_>>()));
            start = end + wait;
        }
        let stretches: Vec<_> = runs.iter().map(|(start, end, shares)| attempt(*start, *end, shares)).collect();
        let all: f64 = runs.iter().map(|(.., shares)| joules(shares)).sum();
        for share in runs.iter().flat_map(|(.., shares)| shares) {
            let pieces = share.curve.as_ref().unwrap().pieces(share.reached());
            prop_assert!((pieces.map(|piece| piece.2).sum::<f64>() - share.reached().energy.joules()).abs() < 1e-3);
        }
        let Timeline { points, peak_watts, .. } = Timeline::of(&stretches, 0.0, all);
        prop_assert!(points.len() <= 512 && (points.len() == 1 || points.iter().all(|point| point.seconds >= 10.0)));
        prop_assert!(points.windows(2).all(|two| two[0].start_s + two[0].seconds == two[1].start_s));
        prop_assert!((points.iter().map(|point| point.watts * point.seconds).sum::<f64>() / all - 1.0).abs() < 1e-9);
        prop_assert!(points.iter().all(|point| point.watts > -1e-9) && peak_watts < Some(2.0 * 901.0));
    }
}
