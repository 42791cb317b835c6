//! Job lives drawn at random, each held against the simulated meter and the job's own clock. `make test-soak` draws more.

use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::harness::{Builder, Cluster, Job, Node, RESERVED, setting, wait_until};

/// Of each core, on every node.
const WATTS: f64 = 100.0;
/// A longer gap in a job's clock is a suspension.
const GAP_SECONDS: f64 = 2.0;
/// An attempt holds its node a little before and after its script, and for longer on a busy machine.
const AROUND_SCRIPT: RangeInclusive<f64> = -0.5..=4.0;
/// The node looks once a second at each end of a suspension.
const AROUND_SUSPENSION: RangeInclusive<f64> = -1.5..=2.5;
/// Slurm counts a job as suspended from its notice, which comes this long before the stop.
const NOTICE_SECONDS: f64 = 2.0;
/// From 24.05, a job that is slow to end keeps the node until its extern step, and then slurmd, each look again.
const EXTERN_PAUSE_SECONDS: f64 = 2.0 * 10.0;
/// Well above all of these, so that a stretch which is wrongly billed or spared shows.
const STRETCH_SECONDS: f64 = 9.0;
/// The one-core nodes, each with a partition of its name.
const CONTESTED: [(&str, &str); 4] = [
    ("cancel", "PreemptMode=CANCEL GraceTime=8"),
    ("requeue", "PreemptMode=REQUEUE"),
    ("suspend", "PreemptMode=SUSPEND"),
    ("gang", "OverSubscribe=FORCE:2"),
];

#[derive(Clone, Copy, Debug)]
enum Life {
    Signalled,
    SignalledOnTwoNodes,
    StoppedByItsOwner,
    Suspended,
    CancelledWithSlowHandler,
    Requeued,
    Shrunk,
    TimedOut,
    Preempted(&'static str),
    GangScheduled,
}

const LIVES: [Life; 12] = [
    Life::Signalled,
    Life::SignalledOnTwoNodes,
    Life::StoppedByItsOwner,
    Life::Suspended,
    Life::CancelledWithSlowHandler,
    Life::Requeued,
    Life::Shrunk,
    Life::TimedOut,
    Life::Preempted("cancel"),
    Life::Preempted("requeue"),
    Life::Preempted("suspend"),
    Life::GangScheduled,
];

/// What a job's own clock says.
#[derive(Debug)]
struct Truth {
    seconds: RangeInclusive<f64>,
    joules: RangeInclusive<f64>,
    work: f64,
}

struct Living<'a> {
    cluster: &'a Cluster,
    job: Job<'a>,
    ticks: usize,
}

impl<'a> Living<'a> {
    fn submit(cluster: &'a Cluster, options: &str, ticks: usize, script: &str) -> Self {
        let options = format!("--comment=app:life,work:{ticks}rows {options}");
        Self { cluster, job: cluster.sbatch(&options, &script.replace("TICKS", &ticks.to_string())), ticks }
    }

    fn notes(&self, attempt: usize) -> String {
        self.cluster.read(&format!("work/clock.{}.{attempt}", self.job.id))
    }

    fn clock(&self, attempt: usize) -> Vec<f64> {
        self.notes(attempt).lines().filter_map(|line| line.parse().ok()).collect()
    }

    fn clocks(&self) -> Vec<Vec<f64>> {
        (0..4).map(|attempt| self.clock(attempt)).filter(|clock| !clock.is_empty()).collect()
    }

    fn wait_ticks(&self, ticks: usize) {
        wait_until(&format!("job {} to tick", self.job.id), || self.clock(0).len() > ticks);
    }

    fn run(&self, user: &str, line: &str) {
        self.cluster.run(user, &line.replace("JOB", &self.job.id)).ok();
    }

    /// `pays_for_gaps` where it was not Slurm that stopped it.
    fn truth(&self, nodes: f64, pays_for_gaps: bool) -> Truth {
        self.job.record_where(|record| record.get("note") != Some("partial"));
        let (mut least, mut most) = (-NOTICE_SECONDS * self.notes(0).matches("notice").count() as f64, 0.0);
        for clock in self.clocks() {
            let spans = clock.windows(2).map(|pair| pair[1] - pair[0]);
            let spans =
                spans.map(|span| if span < GAP_SECONDS || pays_for_gaps { span..=span } else { AROUND_SUSPENSION });
            for span in spans.chain([AROUND_SCRIPT]) {
                (least, most) = (least + span.start(), most + span.end());
            }
        }
        Truth { seconds: least..=most, joules: least * nodes * WATTS..=most * nodes * WATTS, work: self.ticks as f64 }
    }
}

/// While both run on their one core, as in a grace time, each pays half.
fn rivals(both: [Living<'_>; 2]) -> Vec<(Truth, Job<'_>)> {
    let truths = both.each_ref().map(|living| living.truth(1.0, false));
    let [first, second] = both.each_ref().map(|living| living.clocks().concat());
    let is_shared =
        |tick: &&[f64]| tick[1] - tick[0] < GAP_SECONDS && second.iter().any(|at| (at - tick[0]).abs() < 0.5);
    let together: f64 = first.windows(2).filter(is_shared).map(|tick| tick[1] - tick[0]).sum();
    let spared = |seconds: f64| seconds.max(0.0) * WATTS / 2.0;
    let halve = |truth: Truth| {
        let [least, most] =
            [truth.joules.start() - spared(together + 1.0), truth.joules.end() - spared(together - 6.0)];
        Truth { joules: least..=most, ..truth }
    };
    truths.into_iter().map(halve).zip(both.map(|living| living.job)).collect()
}

fn pass_a_stretch(cluster: &Cluster) {
    cluster.wait_drawn("gang", STRETCH_SECONDS * WATTS);
}

/// Something happens to the job at the tick `at`.
fn live(cluster: &Cluster, life: Life, at: usize, ticks: usize) -> Vec<(Truth, Job<'_>)> {
    let begin = |options: &str, script: &str| {
        let living = Living::submit(cluster, options, ticks, script);
        living.wait_ticks(at);
        living
    };
    let (plain, two_nodes) = ("exec live TICKS", "-N2 -w n1,n2");
    let (living, nodes) = match life {
        Life::Signalled | Life::SignalledOnTwoNodes => {
            let is_wide = matches!(life, Life::SignalledOnTwoNodes);
            let living = begin(if is_wide { two_nodes } else { "-w n1" }, plain);
            living.run("alice", "scancel -s USR1 JOB");
            (living, if is_wide { 2.0 } else { 1.0 })
        }
        Life::StoppedByItsOwner => {
            let living = begin("-w n1", "srun live TICKS");
            living.run("alice", "scancel -s STOP JOB");
            pass_a_stretch(cluster);
            living.run("alice", "scancel -s CONT JOB");
            let truth = living.truth(1.0, true);
            return vec![(truth, living.job)];
        }
        Life::Suspended => {
            let living = begin("-w n1", plain);
            living.run("root", "scontrol suspend JOB");
            pass_a_stretch(cluster);
            living.run("root", "scontrol resume JOB");
            (living, 1.0)
        }
        Life::CancelledWithSlowHandler => {
            let living = begin("-w n1", "exec live 9000 TICKS");
            living.run("alice", "scancel JOB");
            (living, 1.0)
        }
        Life::Requeued => {
            let living = begin("-w n1 --requeue", plain);
            living.run("root", "scontrol requeue JOB");
            (living, 1.0)
        }
        Life::Shrunk => {
            let living = begin(two_nodes, plain);
            let so_far = || living.clock(0).last().unwrap() - living.clock(0)[0];
            let before = so_far() + AROUND_SCRIPT.start();
            living.run("alice", "scontrol update job=JOB NumNodes=1");
            let after = so_far() + AROUND_SCRIPT.end();
            let truth = living.truth(1.0, false);
            let joules = truth.joules.start() + before * WATTS..=truth.joules.end() + after * WATTS;
            return vec![(Truth { joules, ..truth }, living.job)];
        }
        Life::TimedOut => {
            let living = begin("-w n1 --time=10", "exec live 9000 TICKS");
            living.run("root", "scontrol update job=JOB EndTime=now+1");
            (living, 1.0)
        }
        Life::Preempted(mode) => {
            let script = if mode == "cancel" { "GRACE=yes exec live 9000" } else { plain };
            let victim = begin(&format!("-p {mode} --requeue"), script);
            let urgent = Living::submit(cluster, &format!("-p urgent -w {mode}"), ticks, plain);
            return rivals([victim, urgent]);
        }
        Life::GangScheduled => {
            return rivals([begin("-p gang", plain), Living::submit(cluster, "-p gang", ticks, plain)]);
        }
    };
    let mut truth = living.truth(nodes, false);
    let outlives_extern =
        matches!(life, Life::CancelledWithSlowHandler | Life::TimedOut | Life::Signalled | Life::SignalledOnTwoNodes);
    if outlives_extern && cluster.slurm_release() >= (24, 5) {
        truth.seconds = *truth.seconds.start()..=truth.seconds.end() + EXTERN_PAUSE_SECONDS;
        truth.joules = *truth.joules.start()..=truth.joules.end() + EXTERN_PAUSE_SECONDS * WATTS;
    }
    vec![(truth, living.job)]
}

/// CR by the manual's formula, at the two ends of what the clocks allow.
fn assert_right(cluster: &Cluster, job: &Job<'_>, truth: &Truth, reference: &Truth, life: Life) {
    let record = job.record();
    let shown = cluster.run("root", &format!("sratio show --json {}", job.id)).json();
    let seconds = shown["job"]["seconds"].as_f64().unwrap_or_else(|| panic!("{life:?} has no run time: {shown:#}"));
    let context = format!("{life:?}, job {}: {seconds} s and {record:?} for {truth:?}", job.id);
    assert!(truth.joules.contains(&record.number("j")) && truth.seconds.contains(&seconds), "{context}");
    assert_eq!(record.text("src"), "metered", "{context}");
    let rows = cluster.run("root", &format!("sacct -DXPn -o SystemComment -j {}", job.id)).ok();
    assert_eq!(rows.matches("cr=").count(), 1, "{context}: {rows}");
    if job.field("State") != "COMPLETED" {
        return assert_eq!((record.number("cr"), record.text("note")), (0.0, "failed"), "{context}");
    }
    let speed = |own: &f64, theirs: &f64| truth.work / own / (reference.work / theirs);
    let fastest = speed(truth.seconds.start(), reference.seconds.end());
    let slowest = speed(truth.seconds.end(), reference.seconds.start());
    let cr = |a: f64, joules: &f64| a * truth.work / (joules / 3600.0);
    let right = cr(2.0 * slowest / 3.0, truth.joules.end())..=cr((2.0 * fastest + 1.0) / 3.0, truth.joules.start());
    assert!(right.contains(&record.number("cr")) && record.get("note").is_none(), "{context}: CR in {right:?}");
}

fn each_life_is_billed_rightly(builder: fn() -> Builder, lives: &[Life]) {
    let cluster = start(builder().with_brief_hangs());
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| draw_lives(&cluster, lives))) {
        // No job's clock can know that slurmstepd hung.
        let has_hung = |node| cluster.log(node).contains("NOT ENDING WITH SIGNALS");
        if !["n1", "n2"].into_iter().chain(CONTESTED.map(|(node, _)| node)).any(has_hung) {
            resume_unwind(panic);
        }
        drop(cluster);
        draw_lives(&start(builder().with_brief_hangs()), lives);
    }
}

fn start(builder: Builder) -> Cluster {
    let mut builder = builder
        .node(Node::new("n1").cores(12).cray(1200))
        .node(Node::new("n2").cores(2).cray(200))
        .partition("all", "Nodes=n1,n2 Default=YES PreemptMode=OFF")
        .partition("urgent", "Nodes=cancel,requeue,suspend PriorityTier=9 PreemptMode=OFF");
    for (name, settings) in CONTESTED {
        builder = builder.node(Node::new(name).cores(1).cray(100)).partition(name, &format!("Nodes={name} {settings}"));
    }
    let settings = [
        ("PreemptType", "preempt/partition_prio"),
        ("PreemptMode", "SUSPEND,GANG"),
        ("SchedulerTimeSlice", "8"),
        ("KillWait", "30"),
        ("AuthInfo", "cred_expire=10"),
    ];
    let builder = settings.into_iter().fold(builder, |builder, (key, value)| builder.set(key, value));
    builder.program("live", include_str!("fixtures/live")).file("ratio.toml", RESERVED).start()
}

fn draw_lives(cluster: &Cluster, lives: &[Life]) {
    let (rounds, seed) = (setting("RATIO_LIFE_ROUNDS", 1), setting("RATIO_SOAK_SEED", 1));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let reference = Living::submit(cluster, "-w n1", 60, "exec live TICKS").truth(1.0, false);
    for _ in 0..rounds {
        thread::scope(|scope| {
            for &life in lives {
                let at = 5 + random.next_u32() as usize % 30;
                let ticks = at + (STRETCH_SECONDS * 10.0) as usize + random.next_u32() as usize % 30;
                let reference = &reference;
                scope.spawn(move || {
                    live(cluster, life, at, ticks)
                        .iter()
                        .for_each(|(truth, job)| assert_right(cluster, job, truth, reference, life));
                });
            }
        });
    }
}

#[test]
fn a_job_pays_for_as_long_as_it_holds_the_node_in_cgroups() {
    each_life_is_billed_rightly(|| Cluster::builder().cgroups(), &LIVES);
}

#[test]
fn a_job_pays_for_as_long_as_it_holds_the_node_without_cgroups() {
    each_life_is_billed_rightly(Cluster::builder, &LIVES);
}

/// Two lives are left out. A node whose extern step a signal has ended learns of the job's end only after minutes. And
/// under this flag, Slurm never ends the extern step of a job that completes just as its time slice does.
pub fn each_is_billed_rightly_through_the_job_hook() {
    let lives: Vec<_> =
        LIVES.into_iter().filter(|life| !matches!(life, Life::SignalledOnTwoNodes | Life::GangScheduled)).collect();
    each_life_is_billed_rightly(|| Cluster::builder().set("PrologFlags", "Contain,RunInJob").with_job_hook(), &lives);
}
