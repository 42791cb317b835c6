//! GPUs, from the sensors' readings to a job's share, on a node of 96 cores.

use super::*;
use crate::domain::gpu_use::{CardLoad, GpuUse};

struct GpuNode {
    node: Node,
    meter: MeterState,
    setup: Setup,
    model: Model,
    loads: Vec<CardLoad>,
}

type Draw = (&'static str, Zone, f64);

const CPU: Draw = ("rapl:package-0", Zone::Cpu, 100.0);

impl GpuNode {
    /// It has had time to learn its idle level.
    fn idle_at(draws: &[Draw]) -> Self {
        let model = Model { gpu_watts: 200.0, ..Model::default() };
        let mut node =
            Self { node: Node::new(), meter: MeterState::default(), setup: Setup::default(), model, loads: vec![] };
        node.run(16, draws);
        node
    }

    fn run(&mut self, seconds: u32, draws: &[Draw]) {
        for _ in 0..seconds {
            let now = &mut self.node.clock;
            *now = Clock { wall: now.wall.plus_seconds(1.0), uptime: now.uptime + Duration::from_secs(1) };
            let observe = |&(id, zone, watts): &Draw| Observation {
                sensor: Sensor::new(id, zone, if id.starts_with("cray:accel") { Rank::Last } else { Rank::First }),
                at: now.uptime,
                reading: if watts > 0.0 { Ok(Reading::power(watts)) } else { Err("unsupported".into()) },
            };
            let sample = Sample {
                measurement: self.meter.advance(&draws.iter().map(observe).collect::<Vec<_>>(), &self.setup, *now),
                gpu_loads: self.loads.iter().map(|&load| (now.uptime, load)).collect(),
                jobs: self.node.uses.clone(),
                now: *now,
                ..Sample::default()
            };
            let terms = Terms { policy: Policy::Activity, idle_watts: None, node_cores: 96, model: &self.model };
            self.node.ledger.advance(&sample, &terms);
        }
    }

    /// All its cores are busy. `cards` are `[card, parts, of]`.
    fn start(&mut self, job: u32, cores: u32, cards: &[[u32; 3]]) {
        self.node.start(job, cores, cores.into());
        let claims = cards.iter().map(|&[card, parts, of]| GpuClaim { card, parts, of }).collect();
        self.node.ledger.jobs.get_mut(&job).unwrap().share.held.gpus = claims;
    }

    fn told_slurm(&self, job: u32) -> f64 {
        self.node.ledger.job(job).unwrap().steps[0].energy.joules().round()
    }

    /// Each job's joules, once the books are seen to balance.
    fn finish<const N: usize>(&mut self, jobs: [u32; N]) -> [f64; N] {
        let shares = jobs.map(|job| self.node.finish(job));
        self.node.send();
        let [accounts] = self.node.sent.values().collect::<Vec<_>>()[..] else { panic!("one half-hour") };
        assert_eq!(accounts.jobs + accounts.idle + accounts.system, accounts.meter.total());
        assert_eq!(accounts.jobs, shares.iter().map(|share| share.tally.energy.total()).sum());
        assert!(accounts.system >= Microjoules::ZERO);
        shares.map(|share| joules(&share).round())
    }

    fn tally(&self, job: u32) -> &crate::domain::receipt::Tally {
        &self.node.ledger.job(job).unwrap().share.tally
    }

    fn used(&self, job: u32, card: u32) -> GpuUse {
        self.tally(job).cards[&card]
    }
}

fn apus(watts: [f64; 4]) -> Vec<Draw> {
    let ids = ["amdgpu:128", "amdgpu:136", "amdgpu:144", "amdgpu:152"];
    ids.into_iter().zip(watts).map(|(id, watts)| (id, Zone::Module, watts)).collect()
}

#[test]
fn an_apu_goes_to_its_holder_and_the_others_are_processors() {
    let mut node = GpuNode::idle_at(&apus([160.0; 4]));
    node.start(1, 1, &[[128, 1, 1]]);
    node.start(2, 23, &[]);
    node.run(100, &apus([550.0, 232.0, 160.0, 160.0]));
    assert_eq!((node.tally(1).gpus[&128].joules(), node.tally(1).rule()), (55_000.0, Rule::Activity));
    assert_eq!(node.tally(1).above_idle.unwrap().joules().round(), 39_000.0 + 300.0);
    // The three others idle at 5 W a core, and draw 3 W more for each busy one.
    assert_eq!(node.finish([1, 2]), [55_000.0 + 800.0, 23.0 * 800.0]);
}

#[test]
fn under_a_node_meter_an_apu_counts_once_whatever_else_lists_it() {
    let draws = |first: f64| {
        let cray = [("cray:energy", Zone::Node, first + 576.0), ("cray:accel0", Zone::Gpu(0), first), CPU];
        [apus([first, 160.0, 160.0, 160.0]), cray.into()].concat()
    };
    let mut node = GpuNode::idle_at(&draws(160.0));
    node.start(1, 1, &[[128, 1, 1]]);
    node.start(2, 23, &[]);
    node.run(100, &draws(550.0));
    assert_eq!(node.finish([1, 2]), [55_000.0 + 600.0, 23.0 * 600.0]);
}

#[test]
fn a_held_card_with_no_meter_is_modelled_for_its_holder_alone() {
    let mut node = GpuNode::idle_at(&[CPU]);
    node.start(1, 48, &[[0, 1, 1], [1, 1, 1]]);
    node.start(2, 48, &[]);
    node.run(100, &[CPU]);
    assert_eq!(
        node.tally(1).energy.map(Microjoules::joules),
        Sourced { metered: 5000.0, inferred: 40_000.0, assigned: 0.0 }
    );
    assert!(!node.tally(1).lacked_a_meter() && node.tally(1).range.is_some());
    assert_eq!((node.told_slurm(1), node.node.ledger.total_for_slurm(false).joules()), (5000.0, 11_500.0));

    node.model.consumed_energy = true;
    node.run(1, &[CPU]);
    assert_eq!(node.told_slurm(1), 5450.0);
    assert_eq!(node.finish([1, 2]), [45_450.0, 5050.0]);
    assert_eq!(node.node.ledger.balance("n1", vec![]).modelled_cards, [0, 1]);
    node.run(1, &[CPU, ("nvml:0", Zone::Gpu(0), 50.0)]);
    assert_eq!(node.node.ledger.balance("n1", vec![]).modelled_cards, [1]);
}

#[test]
fn beside_a_readable_card_only_the_other_is_modelled_and_never_more_than_once() {
    let draws = [("nvml:0", Zone::Gpu(0), 300.0), ("nvml:1", Zone::Gpu(1), 0.0), ("nvml:2", Zone::Gpu(2), 0.0)];
    let mut node = GpuNode::idle_at(&draws);
    node.start(1, 1, &[[0, 1, 1], [1, 1, 4]]);
    node.start(2, 1, &[[2, 1, 1]]);
    node.start(3, 1, &[[2, 1, 1]]);
    node.run(10, &draws);
    assert_eq!(node.tally(1).modelled_gpus().joules(), 500.0);
    assert_eq!(node.finish([1, 2, 3]), [3500.0, 1000.0, 1000.0]);
}

#[test]
fn nothing_is_added_to_a_meter_that_may_hold_the_card() {
    let cases: [(&[Draw], Option<Boundary>); 5] = [
        (&[("ipmi:dcmi", Zone::Node, 100.0)], None),
        (&[("rapl:psys", Zone::Platform, 100.0)], None),
        (&[("cray:accel0", Zone::Gpu(0), 100.0)], None),
        (&[CPU, ("amdgpu:128", Zone::CpuRail, 25.0)], None),
        (&[CPU], Some(Boundary::NODE)),
    ];
    for (draws, boundary) in cases {
        let mut node = GpuNode::idle_at(draws);
        node.setup.boundary = boundary;
        node.start(1, 96, &[[128, 1, 1]]);
        node.run(10, draws);
        assert_eq!(node.finish([1]), [1000.0], "{draws:?}");
    }
}

fn load(card: u32, units: u32, busy: Option<f64>, gigabytes: u64) -> CardLoad {
    CardLoad { card, units, busy, memory_bytes: Some(gigabytes << 30) }
}

#[test]
fn use_is_weighted_by_the_time_in_which_it_was_known() {
    let draws = |watts| [CPU, ("nvml:0", Zone::Gpu(0), watts)];
    let mut node = GpuNode::idle_at(&draws(60.0));
    node.start(1, 1, &[[0, 1, 1], [1, 1, 1]]);
    for (seconds, busy, gigabytes, watts) in [(10, Some(1.0), 30, 400.0), (30, Some(0.0), 2, 60.0), (60, None, 1, 90.0)]
    {
        node.loads = vec![load(0, 1, busy, gigabytes), load(2, 1, Some(1.0), 70)];
        node.run(seconds, &draws(watts));
    }
    let used = node.used(1, 0).in_joules();
    assert_eq!((used.mean(), used.seen_seconds, used.held_seconds), (Some(0.25), 40.0, 100.0));
    assert_eq!((used.peak_memory_bytes, used.seen_energy, used.unused_energy), (Some(30 << 30), 5800.0, 1800.0));
    assert_eq!((node.used(1, 1).mean(), node.used(1, 1).peak_memory_bytes), (None, None));
}

#[test]
fn a_part_of_a_card_has_a_use_only_while_nobody_else_holds_one() {
    let mut node = GpuNode::idle_at(&[CPU]);
    node.loads = vec![load(0, 1, Some(0.5), 8), load(128, 2, Some(0.25), 8)];
    node.start(1, 1, &[[0, 1, 4], [128, 1, 2]]);
    node.run(8, &[CPU]);
    node.loads = vec![load(0, 1, Some(1.0), 70), load(128, 2, Some(1.0), 70)];
    node.start(2, 1, &[[0, 1, 4], [128, 1, 2]]);
    node.run(8, &[CPU]);
    for (card, seconds) in [(0, 2.0), (128, 4.0)] {
        let used = node.used(1, card);
        assert_eq!((used.mean(), used.seen_seconds, used.peak_memory_bytes), (Some(0.5), seconds, Some(8 << 30)));
        assert_eq!(node.used(2, card).mean(), None);
    }
}

#[test]
fn a_load_that_is_stale_or_from_before_the_job_is_not_the_jobs() {
    let mut node = GpuNode::idle_at(&[CPU]);
    node.start(1, 1, &[[0, 1, 1]]);
    let read_at = node.node.clock.uptime - Duration::from_millis(100);
    for seconds in [0.2, 1.0, 10.0] {
        node.node.clock.uptime += Duration::from_secs_f64(seconds);
        let gpu_loads = vec![(read_at, load(0, 1, Some(1.0), 70))];
        let terms = Terms { policy: Policy::Activity, idle_watts: None, node_cores: 96, model: &node.model };
        node.node.ledger.advance(&Sample { now: node.node.clock, gpu_loads, ..Sample::default() }, &terms);
    }
    assert_eq!((node.used(1, 0).mean(), node.used(1, 0).peak_memory_bytes), (None, None));
}
