//! Made-up nodes with meters of every kind, healthy and lying.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Watts,
    SlowWatts,
    Counter,
    SlowCounter,
    CounterAndWatts,
    KilowattHoursAndWatts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Readable {
    Nothing,
    Processors,
    Everything,
}

#[derive(Clone, Copy, Debug)]
enum Lie {
    /// The watts, and the rate of a counter, are this many times the truth.
    Times(f64),
    Watts(f64),
    /// A counter gains the energy of this many seconds at once.
    Leap(f64),
    Reset,
    CounterTimes(f64),
    Error,
    Freeze,
}

/// A node that idles until `start`, and then runs one job, which has two phases.
#[derive(Clone, Debug)]
struct Case {
    kind: Kind,
    readable: Readable,
    start: f64,
    end: f64,
    whole: Load,
}

impl Case {
    fn seen(&self, t: f64, lie: Option<(Lie, f64, f64)>) -> Vec<Observation> {
        let above_idle = self.whole.joules(t) - self.whole.0 * t;
        let part = |at_idle: f64, of_load: f64| at_idle * self.whole.0 * t + of_load * above_idle;
        let cpu = package(part(0.1, 0.02));
        let parts = match self.readable {
            Readable::Nothing => Vec::new(),
            Readable::Processors => vec![cpu],
            Readable::Everything => [gpus(part(0.4, 0.7)), vec![cpu]].concat(),
        };
        let is_slow = matches!(self.kind, Kind::SlowWatts | Kind::SlowCounter);
        let at = if is_slow { (t / 10.0).floor() * 10.0 } else { t };
        [parts, vec![self.meter(at, lie)]].concat()
    }

    fn meter(&self, t: f64, lie: Option<(Lie, f64, f64)>) -> Observation {
        const BEFORE: f64 = 7e6;
        let truth = |t: f64| (self.whole.watts(t) * (1.0 + 0.003 * (t * 1.3).sin()), BEFORE + self.whole.joules(t));
        let (mut watts, mut joules) = truth(t);
        if let Some((lie, from, to)) = lie.filter(|&(_, from, _)| t > from) {
            let during = truth(t.min(to)).1 - truth(from).1;
            let lying = |false_watts: f64| if t <= to { false_watts } else { watts };
            match lie {
                Lie::Times(factor) => (watts, joules) = (lying(factor * watts), joules + (factor - 1.0) * during),
                Lie::Watts(false_watts) => watts = lying(false_watts),
                Lie::Leap(seconds) => joules += seconds * truth(from).0,
                Lie::Reset => joules -= truth(from).1,
                Lie::CounterTimes(factor) => joules += (factor - 1.0) * (joules - truth(from).1),
                Lie::Error if t <= to => return failing(bmc(0.0)),
                Lie::Error => {}
                Lie::Freeze => (watts, joules) = truth(from),
            }
        }
        let counter = |joules| counter("redfish:1", Zone::Node, joules);
        match self.kind {
            Kind::Watts | Kind::SlowWatts => bmc(watts),
            Kind::Counter | Kind::SlowCounter => counter(joules),
            Kind::CounterAndWatts => with_watts(watts, counter(joules)),
            Kind::KilowattHoursAndWatts => with_watts(watts, counter((joules / 3.6e6).floor() * 3.6e6)),
        }
    }

    /// The job's energy, and by what part of the truth it is off.
    fn run(&self, bench: &mut Bench, lie: Option<(Lie, f64, f64)>) -> (Sourced, f64) {
        let job = bench.job(self.start, self.end, |t| self.seen(t, lie));
        (job, (job.total().joules() / (self.whole.joules(self.end) - self.whole.joules(self.start)) - 1.0).abs())
    }

    /// Some lies look like a load to any observer, unless another reading speaks against them.
    fn can_tell(&self, lie: Lie) -> bool {
        let has_counter = matches!(self.kind, Kind::Counter | Kind::SlowCounter | Kind::CounterAndWatts);
        match lie {
            Lie::Freeze => has_counter || self.readable == Readable::Everything,
            Lie::CounterTimes(_) => self.kind == Kind::CounterAndWatts,
            Lie::Times(factor) if factor < 1.0 && has_counter => {
                self.kind != Kind::SlowCounter && self.readable == Readable::Everything
            }
            _ => true,
        }
    }
}

fn cases() -> impl Strategy<Value = Case> {
    use Kind::*;
    let kind =
        prop::sample::select(vec![Watts, SlowWatts, Counter, SlowCounter, CounterAndWatts, KilowattHoursAndWatts]);
    let readable = prop::sample::select(vec![Readable::Nothing, Readable::Processors, Readable::Everything]);
    let watts = (100.0..1000.0, 1.0..12.0, 0.6..1.0);
    (kind, readable, watts, 60.0..70.0, 80.0..120.0).prop_map(
        |(kind, readable, (idle, span, later), start, seconds)| {
            let (full, end): (f64, f64) = (idle * span, start + seconds);
            let steps = vec![(start, full), (start + seconds / 2.0, f64::max(full * later, idle)), (end, idle)];
            Case { kind, readable, start, end, whole: Load(idle, steps) }
        },
    )
}

fn lies() -> impl Strategy<Value = Lie> {
    let scale = |powers: std::ops::Range<f64>| powers.prop_map(|power| 10_f64.powf(power));
    prop_oneof![
        scale(1.2..4.0).prop_map(Lie::Times),
        scale(-4.0..-1.9).prop_map(Lie::Times),
        prop::sample::select(vec![0.0, -1.0, f64::NAN, 32_767.0, 65_535.0, 4_294_967.295]).prop_map(Lie::Watts),
        scale(-1.0..7.0).prop_map(Lie::Leap),
        prop_oneof![0.1..0.7, 1.5..3.0].prop_map(Lie::CounterTimes),
        Just(Lie::Reset),
        Just(Lie::Error),
        Just(Lie::Freeze),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_healthy_meter_loses_nothing(case in cases()) {
        let mut bench = Bench::default();
        let (job, error) = case.run(&mut bench, None);
        let is_slow = matches!(case.kind, Kind::SlowWatts | Kind::SlowCounter);
        // No meter tells when, between two refreshes, the load changed.
        let unseen = if is_slow { 10.0 } else { 1.0 } / (case.end - case.start);
        prop_assert!(error <= 1.5 * unseen, "{job:?} is off by {error}");
        prop_assert_eq!(bench.faults(), "");
        let span = case.whole.watts(case.start + 1.0) / case.whole.0;
        if !is_slow && (case.readable == Readable::Everything || (case.readable == Readable::Nothing && span < 4.9)) {
            prop_assert_eq!(source(job), Source::Metered, "{:?}", job);
        }
    }

    #[test]
    fn a_lying_meter_leaves_the_job_within_a_tenth_or_labelled(
        case in cases(), lie in lies(), after in -10.0..50.0, seconds in 1.0..60.0,
    ) {
        prop_assume!(case.can_tell(lie));
        let from = case.start + after;
        let mut bench = Bench::default();
        let (job, error) = case.run(&mut bench, Some((lie, from, from + seconds)));
        let is_labelled = source(job) != Source::Metered || bench.state.explain(&bench.setup).boundary != Boundary::NODE;
        prop_assert!(error <= 0.1 || is_labelled, "{job:?} is off by {error}");
    }
}
