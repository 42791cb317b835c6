mod cards;
mod power;

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::domain::energy::{Policy, Rule, Sourced};
use crate::domain::measurement::{GpuEnergy, Measurement};
use crate::domain::meter::{MeterState, Observation, Rank, Reading, Sensor, Setup, Zone};
use crate::domain::model::Model;
use crate::domain::receipt::{Accounts, EdgeEvent, Fallback, GpuClaim};
use crate::domain::time::HalfHour;

/// A four-core node, and the service's copy of its half-hours.
struct Node {
    ledger: Ledger,
    clock: Clock,
    policy: Policy,
    uses: BTreeMap<u32, JobUse>,
    sent: BTreeMap<HalfHour, Accounts>,
}

impl Node {
    fn new() -> Self {
        let clock = Clock { wall: HalfHour(1_000_000).start(), uptime: Duration::ZERO };
        Self {
            ledger: Ledger::new(clock),
            clock,
            policy: Policy::Activity,
            uses: BTreeMap::new(),
            sent: BTreeMap::new(),
        }
    }

    fn sample(&mut self, seconds: f64, measurement: Option<Measurement>) {
        self.clock.wall = self.clock.wall.plus_seconds(seconds);
        self.clock.uptime += Duration::from_secs_f64(seconds);
        let sample = Sample { now: self.clock, measurement, jobs: self.uses.clone(), ..Sample::default() };
        self.ledger.advance(
            &sample,
            &Terms { policy: self.policy, idle_watts: None, node_cores: 4, model: &Model::default() },
        );
    }

    fn draw(&mut self, watts: f64, seconds: f64) {
        let energy = Sourced { metered: Microjoules::from_joules(watts * seconds), ..Sourced::default() };
        self.sample(
            seconds,
            Some(Measurement { meter: "test".into(), boundary: Boundary::NODE, energy, ..Measurement::default() }),
        );
    }

    fn step(&mut self, job: u32, pid: u32, kind: StepKind, cores: u32) {
        self.ledger.step_started(&StepStart { job, uid: 1, pid, kind, cores, memory_mb: 16_384, node_cores: 4 }, false);
    }

    /// The extern step's pid is the job's id.
    fn start(&mut self, job: u32, cores: u32, cpu_seconds_per_sample: u64) {
        let gpus = vec![GpuClaim { card: job % 2, parts: job % 3, of: 2 }];
        self.ledger.prolog(job, Attempt { restart: Some(0), gpus, ..Attempt::default() });
        self.step(job, job, StepKind::Extern, cores);
        self.uses.insert(job, JobUse { cpu_micros: Some(cpu_seconds_per_sample * 1_000_000), ..JobUse::default() });
    }

    fn finish(&mut self, job: u32) -> Share {
        self.ledger.step_ended(job, job, None);
        self.ledger.epilog(job, Attempt::default());
        self.ledger.receipts.last().unwrap().share.clone().unwrap()
    }

    fn send(&mut self) {
        self.sent.extend(self.ledger.balance("n1", vec![]).periods);
    }
}

fn joules(share: &Share) -> f64 {
    share.tally.energy.total().joules()
}

#[test]
fn a_final_share_is_sent_once_even_if_its_epilog_is_lost_or_very_late() {
    let mut node = Node::new();
    node.start(1, 2, 0);
    node.start(2, 2, 0);
    node.draw(100.0, 10.0);
    node.ledger.step_ended(1, 1, None);
    node.draw(100.0, 61.0);
    assert_eq!(node.ledger.stepless().collect::<Vec<_>>(), [1]);
    node.ledger.abandon(1);
    node.ledger.epilog(1, Attempt::default());
    let [receipt] = node.ledger.receipts.as_slice() else { panic!("{:?}", node.ledger.receipts) };
    let share = receipt.share.as_ref().unwrap();
    assert_eq!((receipt.job, share.tally.energy.total().joules(), share.partial), (1, 500.0, false));
}

#[test]
fn the_idle_level_is_learned_and_until_then_cores_decide() {
    let mut node = Node::new();
    node.start(1, 2, 10);
    node.draw(300.0, 10.0);
    let early = node.finish(1);
    assert_eq!(
        (joules(&early), early.tally.rule(), early.fallback),
        (1500.0, Rule::Reserved, Some(Fallback::NoIdleLevel))
    );
    assert_eq!(early.tally.above_idle, None);

    for watts in [100.0, 180.0, 100.0] {
        node.draw(watts, 5.0);
    }
    node.start(2, 2, 20);
    node.start(3, 1, 0);
    node.draw(300.0, 10.0);
    let (busy, asleep) = (node.finish(2), node.finish(3));
    assert_eq!((joules(&busy), joules(&asleep), busy.tally.rule()), (2500.0, 250.0, Rule::Activity));
    assert_eq!(busy.tally.above_idle, Some(Microjoules::from_joules(2000.0)));
}

#[test]
fn the_idle_level_outlasts_a_reboot_after_which_the_bmc_is_late() {
    let mut node = Node::new();
    node.draw(100.0, 5.0);
    node.ledger.rebooted(node.clock);
    node.sample(1.0, None);
    assert_eq!(node.ledger.idle_watts(), None);
    node.start(1, 2, 0);
    node.draw(300.0, 1.0);
    assert_eq!((node.ledger.idle_watts(), node.finish(1).tally.rule()), (Some(100.0), Rule::Activity));
}

#[test]
fn overlapping_steps_divide_the_jobs_share() {
    let mut node = Node::new();
    node.step(1, 10, StepKind::Shell, 4);
    node.step(1, 11, StepKind::Parallel { cpus: 3 }, 4);
    node.step(1, 12, StepKind::Parallel { cpus: 1 }, 4);
    node.draw(300.0, 100.0);
    let steps: Vec<f64> = node.ledger.job(1).unwrap().steps.iter().map(|step| step.energy.joules()).collect();
    assert_eq!(steps, [30_000.0, 22_500.0, 7500.0]);
    assert_eq!(joules(&node.finish(1)), 30_000.0);
}

#[test]
fn the_share_ends_at_slurms_last_poll() {
    let mut node = Node::new();
    node.start(1, 4, 0);
    node.draw(100.0, 10.0);
    let told = node.ledger.job(1).unwrap().share.clone();
    node.draw(100.0, 1.0);
    node.ledger.step_ended(1, 1, Some(told));
    node.draw(100.0, 2.0);
    let share = node.finish(1);
    assert_eq!((joules(&share), share.seconds, share.end.event), (1000.0, 10.0, EdgeEvent::ExternStepEnd));
    assert_eq!((share.after.seconds, share.after.energy.joules()), (3.0, 300.0));
}

#[test]
fn a_job_that_outlives_its_extern_step_pays_for_all_but_slurms_tidying() {
    let lives: [fn(&mut Node); 4] = [
        |node| node.draw(100.0, 20.0),
        |node| {
            node.step(1, 11, StepKind::Parallel { cpus: 1 }, 4);
            node.draw(100.0, 2.0);
        },
        |node| {
            node.draw(100.0, 2.0);
            node.ledger.step_ended(1, 10, None);
            node.draw(100.0, 10.0);
        },
        |node| {
            node.ledger.step_ended(1, 10, None);
            node.draw(100.0, 20.0);
        },
    ];
    for (life, seconds) in lives.into_iter().zip([30.0, 12.0, 12.0, 30.0]) {
        let mut node = Node::new();
        node.start(1, 4, 0);
        node.step(1, 10, StepKind::Shell, 4);
        node.draw(100.0, 10.0);
        node.ledger.step_ended(1, 1, None);
        life(&mut node);
        let share = node.finish(1);
        assert_eq!((joules(&share), share.partial), (100.0 * seconds, false));
    }
}

#[test]
fn energy_is_booked_to_the_half_hour_that_used_it() {
    let mut node = Node::new();
    node.draw(100.0, 1790.0);
    node.start(1, 4, 0);
    node.draw(100.0, 40.0);
    let halves: Vec<f64> = node.finish(1).tally.by_half_hour.values().map(|energy| energy.joules()).collect();
    assert_eq!(halves, [1000.0, 3000.0]);
}

#[test]
fn a_node_with_no_sensor_models_each_job() {
    let mut node = Node::new();
    // Half of the node, with both threads of each core busy: 20 W + 2 x 3.8 W + 16 GB x 0.3725 W.
    node.start(3, 2, 4 * 3600);
    node.sample(3600.0, None);
    let share = node.finish(3);
    assert_eq!(
        (share.tally.energy.inferred.joules(), share.tally.rule(), share.boundary),
        (120_816.0, Rule::Model, Boundary::MODEL)
    );
}

#[test]
fn a_reboot_closes_jobs_as_partial_and_a_second_epilog_adds_nothing() {
    let mut node = Node::new();
    node.start(1, 4, 0);
    node.draw(100.0, 10.0);
    node.ledger.rebooted(node.clock);
    node.ledger.epilog(1, Attempt::default());
    let [Receipt { share: Some(share), .. }] = node.ledger.receipts.as_slice() else { panic!("one receipt") };
    assert_eq!((joules(share), share.partial), (1000.0, true));
}

#[derive(Clone, Debug)]
enum Event {
    Start { job: u32, cores: u32, cpu: u64 },
    Poll(u32),
    ExternEnd(u32),
    Epilog(u32),
    Suspend(u32),
    KillSteps,
    Measure { seconds: f64, parts: [i64; 3], gpus: [i64; 2], correction: i64 },
    LoseSensors,
    ClockStep(f64),
    Restart,
    Reboot,
    Send,
}

fn events() -> impl Strategy<Value = Event> {
    let (job, energy) = (0..6_u32, 0..900_000_000_i64);
    let sources = [energy.clone(), 0..1000, energy.clone()];
    prop_oneof![
        3 => (job.clone(), 1..=4_u32, 0..3_u64).prop_map(|(job, cores, cpu)| Event::Start { job, cores, cpu }),
        2 => job.clone().prop_map(Event::Poll),
        2 => job.clone().prop_map(Event::ExternEnd),
        2 => job.clone().prop_map(Event::Epilog),
        1 => job.prop_map(Event::Suspend),
        9 => (prop_oneof![0.0..9.0, 0.0..9000.0], sources, [energy.clone(), energy], -999_999..999_999_i64)
            .prop_map(|(seconds, parts, gpus, correction)| Event::Measure { seconds, parts, gpus, correction }),
        1 => (-90_000.0..90_000.0).prop_map(Event::ClockStep),
        4 => prop::sample::select(vec![Event::KillSteps, Event::LoseSensors, Event::Restart, Event::Reboot, Event::Send, Event::Send]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn through_wraps_gaps_and_restarts_the_accounts_add_up_to_what_the_counter_saw(
        steps in prop::collection::vec((0..4_u32, 1..20_000_u64, 20..900_u64, prop::bool::weighted(0.2)), 1..80),
    ) {
        const RANGE: u64 = 65_532_610_987;
        let sensor = Sensor { range: Some(RANGE), ..Sensor::new("rapl:package-0", Zone::Cpu, Rank::First) };
        let (mut node, mut meter, mut drawn) = (Node::new(), MeterState::default(), 0);
        let (warm_up, last) = ([(0, 0, 0, false), (0, 6000, 100, false)], (0, 1000, 100, false));
        let mut failed_before = false;
        for (job, millis, watts, fails) in warm_up.into_iter().chain(steps).chain([last]) {
            // A longer gap could hide a second wrap, and then nobody knows what the counter saw.
            let fails = !std::mem::replace(&mut failed_before, fails) && fails;
            drawn += watts * millis * 1000;
            let now = Clock { uptime: node.clock.uptime + Duration::from_millis(millis), ..node.clock };
            let reading = if fails { Err("gone".into()) } else { Ok(Reading::counter(drawn % RANGE)) };
            let seen = [Observation { sensor: sensor.clone(), at: now.uptime, reading }];
            node.sample(millis as f64 / 1e3, meter.advance(&seen, &Setup::default(), now));
            node.clock.uptime = now.uptime;
            match job {
                0 => {}
                _ if node.ledger.job(job).is_some() => node.ledger.epilog(job, Attempt::default()),
                _ => node.start(job, job, watts % 3),
            }
            (node.ledger, meter) = postcard::from_bytes(&postcard::to_stdvec(&(&node.ledger, &meter)).unwrap()).unwrap();
        }
        node.ledger.rebooted(node.clock);
        node.send();

        let shares = node.ledger.receipts.iter().filter_map(|receipt| Some(receipt.share.as_ref()?.tally.energy.total()));
        prop_assert!(shares.clone().all(|share| share >= Microjoules::ZERO));
        let unowned = node.sent.values().map(|accounts| accounts.idle + accounts.system);
        let modelled = node.ledger.modelled_gpus;
        prop_assert_eq!(shares.chain(unowned).sum::<Microjoules>() - modelled, Microjoules(drawn.cast_signed()));
    }

    #[test]
    fn jobs_idle_and_system_add_up_to_the_meter(
        policy in prop::sample::select(vec![Policy::Activity, Policy::Reserved, Policy::Time]),
        events in prop::collection::vec(events(), 1..120),
    ) {
        let mut node = Node { policy, ..Node::new() };
        let (mut polls, mut true_meter) = (BTreeMap::new(), Microjoules::ZERO);
        for event in events {
            match event {
                Event::Start { job, cores, cpu } => {
                    polls.remove(&job);
                    node.start(job, cores, cpu);
                }
                Event::Poll(job) => polls.extend(node.ledger.job(job).map(|entry| (job, entry.share.clone()))),
                Event::ExternEnd(job) => node.ledger.step_ended(job, job, polls.remove(&job)),
                Event::Epilog(job) => node.ledger.epilog(job, Attempt::default()),
                Event::Suspend(job) => node.uses.entry(job).or_default().suspended ^= true,
                Event::KillSteps => node.ledger.drop_dead_steps(|pid| pid % 2 == 0),
                Event::Measure { seconds, parts, gpus, correction } => {
                    let [metered, inferred, assigned] = parts.map(Microjoules);
                    let gpus = (0..).zip(gpus).map(|(card, energy)| GpuEnergy { card, energy: Microjoules(energy) }).collect();
                    let (energy, correction) = (Sourced { metered, inferred, assigned }, Microjoules(correction));
                    true_meter += energy.total() + correction;
                    let meter = "test".into();
                    node.sample(seconds, Some(Measurement { meter, energy, correction, gpus, ..Measurement::default() }));
                }
                Event::LoseSensors => {
                    let before = node.ledger.meter_total();
                    node.sample(3.0, None);
                    true_meter += node.ledger.meter_total() - before;
                }
                Event::ClockStep(seconds) => node.clock.wall = node.clock.wall.plus_seconds(seconds),
                Event::Restart => node.ledger = postcard::from_bytes(&postcard::to_stdvec(&node.ledger).unwrap()).unwrap(),
                Event::Reboot => {
                    node.clock.uptime = Duration::ZERO;
                    node.ledger.rebooted(node.clock);
                }
                Event::Send => node.send(),
            }
        }
        node.ledger.rebooted(node.clock);
        node.send();

        let shares: Vec<&Share> = node.ledger.receipts.iter().filter_map(|receipt| receipt.share.as_ref()).collect();
        for tally in shares.iter().map(|share| &share.tally) {
            let Sourced { metered, inferred, assigned } = tally.energy;
            prop_assert!(metered.min(inferred).min(assigned) >= Microjoules::ZERO);
            prop_assert!(tally.above_idle.is_none_or(|above| above >= Microjoules::ZERO && above <= tally.energy.total()));
            prop_assert_eq!(tally.by_half_hour.values().copied().sum::<Microjoules>(), tally.energy.total());
        }
        for accounts in node.sent.values() {
            prop_assert_eq!(accounts.jobs + accounts.idle + accounts.system, accounts.meter.total());
            prop_assert!(accounts.jobs.min(accounts.idle) >= Microjoules::ZERO);
        }
        let sum = |account: fn(&Accounts) -> Microjoules| node.sent.values().map(account).sum::<Microjoules>();
        prop_assert_eq!(sum(|accounts| accounts.meter.total()), true_meter);
        prop_assert_eq!(sum(|accounts| accounts.jobs), shares.iter().map(|share| share.tally.energy.total()).sum());
    }
}
