//! Sensors that are in order, but late, coarse or noisy as real ones are, under loads that do not stand still.

use super::*;

/// The draw changes only at these steps of time.
const TICK: f64 = 0.1;
const JOB_SECONDS: f64 = 400.0;
/// Long enough for watts that stand still to be called stuck.
const IDLE_SECONDS: f64 = 140.0;

/// From 0 to 1, and the same for the same arguments.
fn chance(stream: u32, t: f64) -> f64 {
    (crate::domain::calibration::rank(stream, Some((stream, t as u32))) >> 11) as f64 / (1_u64 << 53) as f64
}

/// How hard the job works, from 0 to 1.
#[derive(Clone, Copy, Debug)]
enum Work {
    Steady,
    /// Busy for the first of these seconds, and waiting for the second.
    Turns(f64, f64),
    /// A new level after so many seconds.
    Wandering(f64),
    /// Busy in this part of the ticks.
    Bursts(f64),
}

impl Work {
    fn at(self, t: f64) -> f64 {
        match self {
            Self::Steady => 1.0,
            Self::Turns(busy, waiting) => f64::from(t % (busy + waiting) < busy),
            Self::Wandering(seconds) => chance(1, t / seconds),
            Self::Bursts(part) => f64::from(chance(2, t / TICK) < part),
        }
    }
}

/// The watts at idle and at full load.
#[derive(Clone, Copy, Debug)]
struct Machine {
    whole: [f64; 2],
    cpu: Option<[f64; 2]>,
    gpus: Option<[f64; 2]>,
}

const CPU_NODE: Machine = Machine { whole: [130.0, 750.0], cpu: Some([70.0, 560.0]), gpus: None };
const GPU_NODE: Machine = Machine { whole: [1000.0, 8000.0], cpu: Some([150.0, 500.0]), gpus: Some([400.0, 5600.0]) };
const HIDDEN_GPUS: Machine = Machine { gpus: None, ..GPU_NODE };
const NO_PARTS: Machine = Machine { cpu: None, ..HIDDEN_GPUS };

/// Times are in seconds.
#[derive(Clone, Copy, Debug)]
struct Meter {
    poll: f64,
    refresh: f64,
    delay: f64,
    mean_over: f64,
    step_watts: f64,
    noise: f64,
    has_counter: bool,
}

const PROMPT: Meter =
    Meter { poll: 1.0, refresh: 1.0, delay: 0.0, mean_over: TICK, step_watts: 1.0, noise: 0.01, has_counter: false };
const COARSE: Meter = Meter { step_watts: 25.0, noise: 0.0, mean_over: 1.0, ..PROMPT };
const NOISY: Meter = Meter { noise: 0.1, ..PROMPT };
const LATE: Meter = Meter { delay: 4.0, mean_over: 1.0, ..PROMPT };
const SMOOTH: Meter = Meter { mean_over: 30.0, ..PROMPT };
const COUNTER: Meter = Meter { poll: 0.0, refresh: TICK, has_counter: true, ..PROMPT };

/// A node that boots, runs one job from `start` on, and idles.
struct Life {
    start: f64,
    /// The seconds of full work up to each tick.
    done: Vec<f64>,
}

impl Life {
    fn new(start: f64, work: Work) -> Self {
        let level = |t: f64| if (0.0..JOB_SECONDS).contains(&t) { work.at(t) } else { 0.0 };
        let add = |sum: &mut f64, tick: u32| {
            Some(std::mem::replace(sum, *sum + TICK * level((f64::from(tick) + 0.5) * TICK - start)))
        };
        Self { start, done: (0..((start + JOB_SECONDS + IDLE_SECONDS) / TICK) as u32 + 2).scan(0.0, add).collect() }
    }

    fn joules(&self, [idle, full]: [f64; 2], t: f64) -> f64 {
        let tick = (t / TICK + 1e-6).floor();
        1e5 + idle * tick * TICK + (full - idle) * self.done[tick as usize]
    }

    fn watts(&self, draw: [f64; 2], t: f64, mean_over: f64) -> f64 {
        (self.joules(draw, t) - self.joules(draw, t - mean_over)) / mean_over
    }

    fn shown(&self, meter: Meter, draw: [f64; 2], t: f64) -> f64 {
        let at = (t / meter.refresh + 1e-6).floor() * meter.refresh;
        let noise = 1.0 + meter.noise * (2.0 * chance(3, at / TICK) - 1.0);
        (self.watts(draw, at - meter.delay, meter.mean_over) * noise / meter.step_watts).round() * meter.step_watts
    }

    fn seen(&self, machine: Machine, meter: Option<Meter>, t: f64) -> Vec<Observation> {
        let mut seen = Vec::from_iter(machine.cpu.map(|cpu| package(self.joules(cpu, t))));
        if let Some(draw) = machine.gpus {
            let cards = gpus(self.joules(draw, t)).into_iter();
            seen.extend(cards.map(|card| with_watts(self.watts(draw, t, TICK) / 4.0 + chance(4, t), card)));
        }
        let Some(meter) = meter else { return seen };
        let read = |at| {
            let watts = Some(self.shown(meter, machine.whole, at));
            let microjoules = meter.has_counter.then(|| (self.joules(machine.whole, at) * 1e6) as u64);
            Observation { reading: Ok(Reading { microjoules, watts, epoch: 0 }), ..bmc(0.0) }
        };
        seen.extend(if meter.poll > 0.0 { polled_every(meter.poll, t, read) } else { vec![read(t)] });
        seen
    }

    /// Samples as slurmd does, and checks that no fault is found and that the job is within `error` of the truth.
    /// Gives the part of the job that is metered.
    #[track_caller]
    fn check(&self, machine: Machine, meter: Option<Meter>, error: f64) -> f64 {
        let edges @ [start, end] = [self.start, self.start + JOB_SECONDS];
        let timer = (0..).map(|count| 1.003 * f64::from(count)).take_while(|&t| t < end + IDLE_SECONDS);
        let mut times: Vec<_> = timer.chain(edges).collect();
        times.sort_by(f64::total_cmp);
        let (mut bench, mut job) = (Bench::default(), Sourced::default());
        for t in times {
            let (seen, now) = (stamped(t, &self.seen(machine, meter, t)), bench.clock(t));
            if edges.contains(&t) || !bench.state.awaits(&seen, now) {
                let energy = bench.state.advance(&seen, &bench.setup, now).unwrap().energy;
                job += if t > start && t <= end { energy } else { Sourced::default() };
                assert_eq!(bench.faults(), "", "at {t} s with {machine:?} {meter:?}");
            }
        }
        let draws = if meter.is_some() { [Some(machine.whole), None] } else { [machine.cpu, machine.gpus] };
        let truth: f64 = draws.iter().flatten().map(|&draw| self.joules(draw, end) - self.joules(draw, start)).sum();
        let part = job.total().joules() / truth;
        assert!((part - 1.0).abs() <= error, "{part} of the truth with {machine:?} {meter:?}");
        job.metered.joules() / job.total().joules()
    }
}

const SETTLED: f64 = 130.3;
const JUST_BOOTED: f64 = 12.3;
const QUICK_TURNS: Work = Work::Turns(2.3, 1.4);
const LONG_TURNS: Work = Work::Turns(11.0, 6.3);

#[test]
fn a_meter_that_shows_a_dip_later_than_the_parts_or_more_sharply_is_believed() {
    for (start, work) in [(SETTLED, QUICK_TURNS), (SETTLED, Work::Bursts(0.85)), (JUST_BOOTED, QUICK_TURNS)] {
        for (machine, meter) in [(CPU_NODE, NOISY), (CPU_NODE, COARSE), (GPU_NODE, LATE)] {
            assert!(Life::new(start, work).check(machine, Some(meter), 0.025) > 0.97);
        }
    }
}

#[test]
fn coarse_watts_that_stand_under_a_constant_load_are_not_stuck() {
    for machine in [CPU_NODE, GPU_NODE] {
        assert!(Life::new(SETTLED, Work::Steady).check(machine, Some(COARSE), 0.005) > 0.99);
    }
    // The processors rise by less than one of the meter's steps.
    let slight = Machine { whole: [113.0, 135.0], cpu: Some([70.0, 90.0]), gpus: None };
    assert_eq!(Life::new(SETTLED, Work::Steady).check(slight, Some(COARSE), 0.08), 1.0);
}

#[test]
fn a_late_meter_keeps_its_place_on_a_node_that_has_just_booted() {
    for meter in [LATE, SMOOTH] {
        assert!(Life::new(JUST_BOOTED, Work::Steady).check(CPU_NODE, Some(meter), 0.04) > 0.99);
    }
}

#[test]
fn what_is_added_to_slow_watts_as_the_load_rises_is_taken_off_as_it_falls() {
    let glimpses = Meter { poll: 2.0, refresh: 5.0, delay: 1.0, ..PROMPT };
    let means = Meter { refresh: 10.0, mean_over: 10.0, ..PROMPT };
    for work in [Work::Steady, QUICK_TURNS, LONG_TURNS, Work::Wandering(8.3)] {
        for (machine, meter) in [(CPU_NODE, glimpses), (GPU_NODE, glimpses), (NO_PARTS, means)] {
            Life::new(SETTLED, work).check(machine, Some(meter), 0.07);
        }
    }
}

#[test]
fn a_load_that_steps_by_the_clock_does_not_make_prompt_watts_slow() {
    let machine = Machine { whole: [300.0, 700.0], ..NO_PARTS };
    let meter = Meter { noise: 0.0, ..PROMPT };
    assert_eq!(Life::new(SETTLED, Work::Turns(10.0, 9.0)).check(machine, Some(meter), 0.005), 1.0);
}

#[test]
fn a_level_that_only_comes_in_turns_is_learned_and_is_no_fault() {
    for work in [QUICK_TURNS, LONG_TURNS, Work::Wandering(0.7)] {
        for machine in [HIDDEN_GPUS, NO_PARTS] {
            assert!(Life::new(SETTLED, work).check(machine, Some(PROMPT), 0.025) > 0.75);
        }
    }
}

#[test]
fn a_counter_does_not_give_way_to_watts_that_are_slow_or_miss_its_bursts() {
    let meters =
        [COUNTER, Meter { poll: 2.0, mean_over: 30.0, ..COUNTER }, Meter { poll: 2.0, refresh: 30.0, ..COUNTER }];
    for work in [Work::Steady, QUICK_TURNS, Work::Turns(47.0, 14.0), Work::Bursts(0.1)] {
        for meter in meters {
            Life::new(SETTLED, work).check(NO_PARTS, Some(meter), 0.005);
        }
    }
    assert!(Life::new(SETTLED, Work::Bursts(0.1)).check(GPU_NODE, None, 0.001) > 0.99);
}
