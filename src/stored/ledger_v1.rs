//! Version 1 of the ledger: postcard, which knows a field only by its place. Nothing here may change.
//!
//! The names are the keys of today's forms, so that each version converts to the other by name.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

macro_rules! frozen {
    ($($item:item)+) => {$(#[derive(Serialize, Deserialize)] $item)+};
}

frozen! {
    pub struct State { boot_id: String, ledger: Ledger, sampling: Sampling, last_balance: Option<Told> }
    struct Told { at: Clock, faults: Vec<SensorFault>, knew_idle_level: bool, dropped: u64 }
    struct SensorFault { sensor: String, fault: String }
    struct Clock { wall: i64, uptime: Duration }

    struct Ledger {
        begun: i64, now: Clock, jobs: BTreeMap<u32, Entry>, lately_closed: Vec<u32>, books: Books, idle: IdleLevel,
        other_idle_levels: Vec<(String, IdleLevel)>, meter: String, boundary: String, receipts: Vec<Receipt>,
        dropped: u64, balance_sequence: u64,
    }
    struct Books { periods: BTreeMap<i64, Accounts>, changed: Vec<i64>, sealed_until: Option<i64>, meter_total: i64 }
    struct Accounts { meter: Sourced, jobs: i64, idle: i64, system: i64 }
    struct Sourced { metered: i64, inferred: i64, assigned: i64 }
    struct IdleLevel {
        window: Window, seen: Vec<(f32, f32)>, learned: Option<(f64, f64)>, in_use: Option<f64>, owed: i64,
    }
    struct Window { seconds: f64, rest: i64, gpus: i64 }

    struct Entry {
        opened: i64, attempt: Attempt, stage: Stage, steps: Vec<Step>, leaving: Vec<u32>, stepless_since: Duration,
        share: Share,
    }
    struct Attempt { uid: u32, restart: Option<u32>, tags: Channels, gpus: Vec<GpuClaim> }
    struct Channels { reported: String, options: String, comment: Option<String>, variable: String }
    struct GpuClaim { card: u32, parts: u32, of: u32 }
    #[serde(rename_all = "kebab-case")]
    enum Stage { Announced, Charged, Ended }
    struct Step { pid: u32, kind: StepKind, energy: i64 }
    #[serde(rename_all = "kebab-case")]
    enum StepKind { Extern, Shell, Parallel { cpus: u32 } }

    struct Receipt {
        node: String, job: u32, opened: i64, restart: Option<u32>, uid: u32, tags: Channels, share: Option<Share>,
    }
    struct Share {
        start: Edge, end: Edge, seconds: f64, partial: bool, meter: String, boundary: String,
        fallback: Option<Fallback>, node_cores: u32, held: Holding, tally: Tally, before: Phase, after: Phase,
    }
    struct Edge { at: i64, event: EdgeEvent }
    #[serde(rename_all = "kebab-case")]
    enum EdgeEvent { ExternStepStart, FirstStepStart, ExternStepEnd, Epilog, LastSeen }
    #[serde(rename_all = "kebab-case")]
    enum Fallback { NoIdleLevel, NoCpuTime, UnmeteredGpus }
    struct Holding { cores: u32, memory_mb: u64, gpus: Vec<GpuClaim> }
    struct Phase { seconds: f64, energy: i64 }
    struct Tally {
        energy: Sourced, by_rule: BTreeMap<Rule, i64>, by_half_hour: BTreeMap<i64, i64>, pools: Pools, node: Sourced,
        node_pools: Pools, cpu: Option<i64>, dram: Option<i64>, gpus: BTreeMap<u32, i64>, idle_watts: Option<f64>,
        above_idle: Option<i64>, range: Option<(i64, i64)>, cpu_seconds: Option<f64>, node_cpu_seconds: f64,
        peak_memory_bytes: Option<u64>, network_bytes: Option<u64>,
    }
    struct Pools { gpu: i64, reserved: i64, active: i64, equal: i64 }
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "kebab-case")]
    enum Rule { Activity, Reserved, Time, Model, Slurm, Mixed, Unknown }

    struct Sampling { meter: MeterState, usage: Usage }
    struct MeterState { last: Option<Clock>, tracks: Vec<Track>, clock_step: Option<(f64, f64)>, pin_failed: bool }
    struct Track {
        sensor: Sensor, role: Role, counter: Option<Counter>, shown: Option<(f64, f64)>, read_at: f64, drift: f64,
        trouble: Option<(Trouble, f64)>, incident: Option<(Incident, f64)>, likeness: i8, comparison: Comparison,
    }
    struct Sensor { id: String, zone: Zone, rank: Rank, range: Option<u64>, period: f64, window: f64, twin: Option<String> }
    enum Zone { Node, Platform, Module, Cpu, CpuRail, Dram, Gpu(u32), GpuRail, Unknown }
    enum Rank { Declared, First, Second, Third, Last }
    enum Role { Counted, Part, Spare }
    struct Counter {
        value: u64, epoch: u64, moved_at: f64, read_at: f64, booked_to: f64, advanced: i64, guessed: bool,
        on_the_books: bool, pauses: [f64; 2], poll_seconds: f64, stretch: Option<(i64, f64)>, watts: Option<f64>,
    }
    enum Trouble { Unreadable(String), Silent, Zero, Absurd, Stuck }
    enum Incident { Reset, Leap { joules: f64 }, Unwatched { seconds: f64 } }
    struct Comparison { own: f64, parts: f64, seconds: f64, too_small: bool }

    struct Usage { node_busy_micros: Option<u64>, jobs_lead_micros: u64, jobs: BTreeMap<u32, Probe> }
    struct Probe {
        cpu: Option<(CgroupFile, u64)>, memory: Option<CgroupFile>, trees: BTreeMap<u32, u64>, counted_from_trees: u64,
        suspension: Option<Suspension>, ran_at: Duration, asked_at: Duration, suspended: bool,
        network_bytes: Option<u64>,
    }
    struct CgroupFile { path: String, format: Format }
    enum Format { Number, Nanoseconds, CpuStat, Events, FreezerState }
    enum Suspension { Freezer(CgroupFile), Process(u32) }
}
