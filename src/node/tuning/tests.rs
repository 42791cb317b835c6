use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::process::{Done, LedgerAccess, Tuner};
use super::{Occasion, journal};
use crate::domain::ledger::{Attempt, Ledger, StepKind, StepStart};
use crate::domain::receipt::GpuClaim;
use crate::domain::tuning::{Dial, Knob, Order, TuningSettings};
use crate::node::{Folder, NodeError};
use crate::sensor::dials::Dials;

/// No two devices begin alike, so a value that is put back in the wrong place shows.
fn first_level(knob: Knob, device: u32) -> u64 {
    (if knob == Knob::CpuMhz { 3_000_000 } else { 300_000 }) + u64::from(device) * 1000
}

/// The process dies at the call that finds no life left.
fn live_on(life: &Cell<u32>) {
    life.set(life.get().checked_sub(1).unwrap_or_else(|| resume_unwind(Box::new(()))));
}

struct Mortal<'a, T>(&'a mut T, &'a Cell<u32>);

#[derive(Default)]
struct Devices {
    levels: BTreeMap<(Knob, u32), u64>,
    refuses: BTreeSet<u32>,
    cards_hang: bool,
    /// It takes a write only as a multiple of this.
    step: u64,
}

impl Devices {
    fn level(&self, knob: Knob, device: u32) -> u64 {
        self.levels.get(&(knob, device)).copied().unwrap_or(first_level(knob, device))
    }

    fn are_as_they_began(&self) -> bool {
        self.levels.iter().all(|(&(knob, device), &level)| level == first_level(knob, device))
    }
}

impl LedgerAccess for Mortal<'_, Ledger> {
    fn with<T>(&mut self, work: impl FnOnce(&mut Ledger) -> T) -> Result<T, NodeError> {
        live_on(self.1);
        Ok(work(self.0))
    }
}

impl Dials for Mortal<'_, Devices> {
    fn of(&mut self, knob: Knob, devices: &BTreeSet<u32>, _: bool) -> Result<Vec<Dial>, String> {
        Ok(devices.iter().map(|&device| Dial { knob, device }).collect())
    }

    fn read(&mut self, dial: Dial) -> Result<u64, String> {
        live_on(self.1);
        Ok(self.0.level(dial.knob, dial.device))
    }

    fn write(&mut self, dial: Dial, level: u64) -> Result<(), String> {
        live_on(self.1);
        if self.0.cards_hang && dial.knob != Knob::CpuMhz {
            resume_unwind(Box::new(()));
        }
        if self.0.refuses.contains(&dial.device) {
            return Err("refused".into());
        }
        let is_first = level == first_level(dial.knob, dial.device);
        let level = if is_first { level } else { level - level % self.0.step.max(1) };
        self.0.levels.insert((dial.knob, dial.device), level);
        Ok(())
    }
}

/// Eight CPUs and eight cards. A job holds the same numbers of both.
struct Machine {
    spool: tempfile::TempDir,
    site: TuningSettings,
    boot: u32,
    ledger: Ledger,
    devices: Devices,
}

impl Machine {
    fn new() -> Self {
        let site = toml::from_str("partition.gpu.gpu-watts = [400, 250, 200]\npartition.cpu.cpu-mhz = [2000]").unwrap();
        let spool = tempfile::tempdir().unwrap();
        let machine = Self { spool, site, boot: 0, ledger: Ledger::default(), devices: Devices::default() };
        machine.folder().create().unwrap();
        machine
    }

    fn folder(&self) -> Folder {
        Folder::at(self.spool.path().into())
    }

    fn run(&mut self, occasion: Occasion, life: u32) -> Option<Done> {
        let (life, folder, boot_id) = (&Cell::new(life), &self.folder(), &self.boot.to_string());
        let (books, dials) = (&mut Mortal(&mut self.ledger, life), &mut Mortal(&mut self.devices, life));
        let tuner = Tuner { folder, site: &self.site, boot_id, books, dials, done: Done::default() };
        catch_unwind(AssertUnwindSafe(|| tuner.work(occasion).unwrap())).ok()
    }

    /// The first tuning process has `life`, and a second one does not die.
    fn start(&mut self, job: u32, held: &[u32], sent: &str, life: u32) {
        let partition = sent.split('=').next().unwrap();
        let order = Order::checked(sent, partition, &self.site).ok().flatten();
        let gpus = held.iter().map(|&card| GpuClaim { card, parts: 1, of: 1 }).collect();
        self.ledger.prolog(job, Attempt { restart: Some(0), gpus, order, ..Attempt::default() });
        let (kind, cores) = (StepKind::Extern, held.len() as u32);
        self.ledger.step_started(&StepStart { job, uid: 1, pid: job, kind, cores, memory_mb: 1, node_cores: 8 }, false);
        self.ledger.note_tuning(job, Some(held.iter().map(u32::to_string).collect::<Vec<_>>().join(",")), false);
        for life in [Some(life), Some(u32::MAX), None] {
            let changes = journal::load(&self.folder()).unwrap();
            match life {
                _ if !self.ledger.awaits_tuning(job, &changes, &self.site) => return,
                Some(life) => drop(self.run(Occasion::Start(job), life)),
                None => self.ledger.give_up_tuning(job, &changes),
            }
        }
    }

    /// The record's word.
    fn end(&mut self, job: u32, life: u32) -> Option<String> {
        self.run(Occasion::End(job), life);
        self.ledger.epilog(job, Attempt::default());
        self.ledger.receipts.pop()?.tuned.map(|tuned| tuned.to_string())
    }

    fn watts(&self, card: u32) -> u64 {
        self.devices.level(Knob::GpuWatts, card) / 1000
    }
}

const IMMORTAL: u32 = u32::MAX;

#[test]
fn the_record_names_what_the_hardware_made_of_a_setting() {
    let mut node = Machine::new();
    node.devices.step = 15_000;
    node.start(1, &[0, 1], "gpu=250W", IMMORTAL);
    assert_eq!([0, 1, 2].map(|card| node.watts(card)), [240, 240, 302]);
    assert_eq!(node.end(1, IMMORTAL).unwrap(), "240W");
    assert!(node.devices.are_as_they_began() && !node.folder().tuning_journal().exists());
}

#[test]
fn a_limit_is_never_raised_and_one_refusal_leaves_all_of_a_jobs_cards_alone() {
    let mut node = Machine::new();
    node.devices.refuses.insert(2);
    node.start(1, &[0], "gpu=400W", IMMORTAL);
    node.start(2, &[1, 2], "gpu=250W", IMMORTAL);
    assert!(node.devices.are_as_they_began() && !node.folder().tuning_journal().exists());
    assert_eq!([1, 2].map(|job| node.end(job, IMMORTAL)), [None, None]);
}

#[test]
fn a_job_with_a_slice_or_with_shards_of_a_card_gets_no_setting() {
    for (parts, of, shards) in [(3, 7, None), (4, 4, Some(4))] {
        let mut node = Machine::new();
        let order = Order::checked("gpu=250W", "gpu", &node.site).unwrap();
        let gpus = vec![GpuClaim { card: 0, parts: 1, of: 1 }, GpuClaim { card: 1, parts, of }];
        node.ledger.prolog(1, Attempt { restart: Some(0), gpus, shards, order, ..Attempt::default() });
        let start = StepStart { job: 1, uid: 1, pid: 1, kind: StepKind::Extern, cores: 1, memory_mb: 1, node_cores: 8 };
        node.ledger.step_started(&start, false);
        let done = node.run(Occasion::Start(1), IMMORTAL).unwrap();
        assert_eq!(done.changed, ["job 1 gets no setting: it has only part of a card"]);
        assert!(node.devices.are_as_they_began());
        assert_eq!(node.end(1, IMMORTAL), None);
    }
}

#[test]
fn a_value_that_someone_else_changed_makes_the_record_mixed() {
    let mut node = Machine::new();
    node.start(1, &[0], "gpu=250W", IMMORTAL);
    node.devices.levels.insert((Knob::GpuWatts, 0), 280_000);
    assert_eq!(node.end(1, IMMORTAL).unwrap(), "mixed");
    assert_eq!(node.watts(0), 300);
}

#[test]
fn a_card_that_is_stuck_keeps_its_first_value_in_the_journal_and_marks_the_next_job() {
    let mut node = Machine::new();
    node.start(1, &[0], "gpu=250W", IMMORTAL);
    node.devices.refuses.insert(0);
    assert_eq!(node.end(1, IMMORTAL).unwrap(), "250W");
    node.start(2, &[0], "gpu=200W", IMMORTAL);
    assert_eq!(node.end(2, IMMORTAL).unwrap(), "mixed");
    let faults = node.run(Occasion::Sweep, IMMORTAL).unwrap().faults;
    assert_eq!(faults, ["the power cap of card 0 could not be put back from 250W to 300W: refused"]);
    node.devices.refuses.clear();
    node.run(Occasion::ByHand, IMMORTAL);
    assert_eq!(node.watts(0), 300);
}

#[test]
fn a_card_that_hangs_keeps_no_cpu_slow() {
    let mut node = Machine::new();
    node.start(1, &[0], "gpu=250W", IMMORTAL);
    node.start(2, &[1], "cpu=2000MHz", IMMORTAL);
    node.devices.cards_hang = true;
    assert_eq!([1, 2].map(|job| node.end(job, IMMORTAL).unwrap()), ["250W", "2000MHz"]);
    assert_eq!(node.devices.level(Knob::CpuMhz, 1), first_level(Knob::CpuMhz, 1));
    assert_eq!(journal::load(&node.folder()).unwrap().len(), 1);
}

#[test]
fn a_whole_nodes_cap_comes_off_for_a_guest_with_no_card() {
    let mut node = Machine::new();
    node.start(1, &[0, 1, 2, 3, 4, 5, 6, 7], "gpu=250W", IMMORTAL);
    assert_eq!(node.watts(0), 250);
    node.start(2, &[], "plain", IMMORTAL);
    assert!(node.devices.are_as_they_began());
    assert_eq!([2, 1].map(|job| node.end(job, IMMORTAL)), [None, Some("mixed".into())]);
}

#[test]
fn after_a_reboot_only_a_value_that_is_still_ours_is_put_back() {
    let mut node = Machine::new();
    node.start(1, &[0, 1], "gpu=250W", IMMORTAL);
    node.boot += 1;
    node.ledger.rebooted(node.ledger.now());
    node.devices.levels.insert((Knob::GpuWatts, 1), 275_000);
    node.run(Occasion::Sweep, IMMORTAL);
    assert_eq!([0, 1].map(|card| node.watts(card)), [300, 275]);
    assert!(!node.folder().tuning_journal().exists());
}

#[test]
fn the_journal_of_the_first_version_opens() {
    let mut node = Machine::new();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/2/journal.json");
    std::fs::copy(sample, node.folder().tuning_journal()).unwrap();
    node.devices.levels.extend([((Knob::GpuWatts, 1), 250_000), ((Knob::CpuMhz, 2), 2_000_000)]);
    node.run(Occasion::Sweep, IMMORTAL);
    assert!(node.devices.are_as_they_began());
}

#[derive(Clone, Debug)]
enum Event {
    Start { first: u32, count: u32, sent: &'static str },
    End(usize),
    Sweep,
    Reboot,
    Unlist,
}

fn events() -> impl Strategy<Value = Vec<(Event, u32)>> {
    let sent = prop::sample::select(vec!["gpu=250W", "gpu=200W", "cpu=2000MHz", "plain"]);
    let event = prop_oneof![
        12 => (0..6_u32, 1..3_u32, sent).prop_map(|(first, count, sent)| Event::Start { first, count, sent }),
        12 => (0..8_usize).prop_map(Event::End),
        2 => Just(Event::Sweep),
        1 => Just(Event::Reboot),
        1 => Just(Event::Unlist),
    ];
    prop::collection::vec((event, 0..16_u32), 1..24)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whenever_it_is_killed_no_job_runs_under_anothers_setting_and_all_is_put_back(events in events()) {
        let mut node = Machine::new();
        // Each job's devices, and every level that they have had while it ran.
        type Levels = BTreeSet<Option<u64>>;
        let mut running: Vec<(u32, Vec<u32>, &str, Levels)> = Vec::new();
        for (job, (event, life)) in (1..).zip(events) {
            match event {
                Event::Start { first, count, sent } => {
                    let held: Vec<u32> = (first..first + count).collect();
                    node.start(job, &held, sent, life);
                    running.push((job, held, sent, BTreeSet::new()));
                }
                Event::End(index) if index < running.len() => {
                    let (job, _, sent, seen) = running.remove(index);
                    match node.end(job, life) {
                        None => prop_assert_eq!(seen, BTreeSet::from([None])),
                        Some(word) if word == "mixed" => {}
                        Some(word) => prop_assert!(sent.ends_with(&word) && seen.len() == 1 && !seen.contains(&None)),
                    }
                }
                Event::Reboot => {
                    (node.boot, running) = (node.boot + 1, Vec::new());
                    node.ledger.rebooted(node.ledger.now());
                }
                Event::Unlist => drop(node.site.partition.pop_first()),
                Event::Sweep | Event::End(_) => drop(node.run(Occasion::Sweep, life)),
            }
            for (job, held, sent, seen) in &mut running {
                let knob = if sent.starts_with("cpu") { Knob::CpuMhz } else { Knob::GpuWatts };
                for (kind, &device) in [Knob::GpuWatts, Knob::CpuMhz].into_iter().flat_map(|kind| held.iter().map(move |it| (kind, it))) {
                    let level = Some(node.devices.level(kind, device)).filter(|&level| level != first_level(kind, device));
                    let is_own = |level: u64| sent.ends_with(&format!("={}", kind.at((level / 1000) as u32)));
                    prop_assert!(level.is_none_or(is_own), "job {job} runs under {level:?}");
                    seen.extend((kind == knob).then_some(level));
                }
            }
        }
        running.iter().for_each(|(job, ..)| drop(node.end(*job, 3)));
        node.run(Occasion::Sweep, IMMORTAL);
        prop_assert!(node.devices.are_as_they_began() && !node.folder().tuning_journal().exists());
    }
}
