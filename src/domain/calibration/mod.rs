//! Estimates a job from the metered jobs of its partition that are most like it.

mod fit;
mod revision;
mod sample;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use self::fit::{PeerFit, PeerPoint};
use self::sample::BRIEF_SECONDS;
pub(crate) use self::sample::{JobSample, rank};
use super::energy::{Boundary, Sourced};
use super::job::Outcome;
use super::median::median;
use super::model::{CORE_WATTS, Figure, Fitted, GPU_WATTS, Load, Model, Use};

const MIN_SAMPLES: usize = 10;
const MAX_SAMPLES: usize = 500;
/// How much wider the range is for a job that holds another amount of a node than its peers did.
const UNLIKE: f64 = 2.0;

/// One partition's samples, by rank.
#[derive(Default)]
pub(crate) struct Calibration {
    samples: BTreeMap<u64, JobSample>,
    by_kind: HashMap<JobKind, Option<Peers>>,
}

/// All of a job that decides which samples it is estimated from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct JobKind {
    node_cpus: u32,
    is_size_exact: bool,
    has_gpus: bool,
    /// On each node, where it holds whole ones.
    gpus: Option<u32>,
    is_brief: bool,
    failed: bool,
    has_cpu_time: bool,
}

struct Peers {
    /// In watts for each unit of [`size`].
    fit: PeerFit,
    has_gpus: bool,
    /// Of one node.
    size: f64,
    fitted: Fitted,
}

impl Calibration {
    pub fn add(&mut self, rank: u64, sample: JobSample) {
        self.samples.insert(rank, sample);
        if self.samples.len() > MAX_SAMPLES {
            self.samples.pop_last();
        }
        self.by_kind.clear();
    }

    /// Whether a sample of this rank, or of any later one, would still be kept.
    pub fn has_room_for(&self, rank: u64) -> bool {
        self.samples.len() < MAX_SAMPLES || self.samples.last_key_value().is_some_and(|(&last, _)| rank < last)
    }

    /// None where too few samples are like the job.
    fn figure(&mut self, load: &Load, outcome: Outcome, model: &Model) -> Option<Figure> {
        if self.samples.len() < MIN_SAMPLES || load.node_seconds == 0.0 {
            return None;
        }
        let kind = JobKind::of(load, outcome);
        let peers = self.by_kind.entry(kind).or_insert_with(|| Peers::among(self.samples.values(), kind)).as_ref()?;
        let (own_gpus, added_gpus) = if peers.has_gpus { (load.gpu_seconds, 0.0) } else { (0.0, load.gpu_seconds) };
        let held = size(load.held_cpu_seconds, own_gpus);
        // A job's GPUs may be busy while its processors wait.
        let cpu_use = load.used_cpu_seconds.map(|used| used / load.held_cpu_seconds);
        let watts = peers.fit.at(cpu_use.filter(|_| !peers.has_gpus || peers.fitted.by_cpu_time));
        let is_alike = (0.9..=1.1).contains(&(load.on_a_node(held) / peers.size));
        let widening = if is_alike { [1.0; 3] } else { [1.0 / UNLIKE, 1.0, UNLIKE] };
        let gpus = model.joules(Use { gpu_seconds: added_gpus, ..Use::default() });
        let [low, best, high] = load.capped([0, 1, 2].map(|end| held * watts[end] * widening[end] + gpus[end]));
        Some(Figure {
            joules: Sourced { inferred: best, ..Sourced::default() },
            range: Some((low, high)),
            threads_unknown: false,
            fitted: Some(Fitted { gpus_added: added_gpus > 0.0, ..peers.fitted.clone() }),
        })
    }
}

/// Puts CPUs and GPUs on one scale, by which a node's draw is carried over to more or less of a node.
fn size(cpus: f64, gpus: f64) -> f64 {
    cpus * CORE_WATTS + gpus * GPU_WATTS
}

impl JobKind {
    fn of(load: &Load, outcome: Outcome) -> Self {
        let node_cpus = load.node_cpus().round();
        let is_whole = load.on_a_node(load.held_cpu_seconds).round() >= node_cpus;
        Self {
            node_cpus: node_cpus as u32,
            is_size_exact: load.hardware.is_exact,
            has_gpus: load.gpu_seconds > 0.0,
            gpus: is_whole.then(|| load.on_a_node(load.gpu_seconds).round() as u32),
            is_brief: load.seconds < BRIEF_SECONDS,
            failed: outcome == Outcome::Failed,
            has_cpu_time: load.used_cpu_seconds.is_some(),
        }
    }
}

impl Peers {
    fn among<'a>(samples: impl Iterator<Item = &'a JobSample>, kind: JobKind) -> Option<Self> {
        let mut peers: Vec<_> = samples.collect();
        keep_one_boundary(&mut peers)?;
        narrow(&mut peers, |peer| (peer.gpus > 0) == kind.has_gpus);
        if !kind.has_gpus && peers.iter().all(|peer| peer.gpus > 0) {
            return None;
        }
        keep_like_nodes(&mut peers, kind)?;
        narrow(&mut peers, |peer| !peer.alone.presumed);
        narrow(&mut peers, |peer| kind.gpus.is_none_or(|gpus| peer.gpus == gpus));
        narrow(&mut peers, |peer| (peer.seconds < BRIEF_SECONDS) == kind.is_brief);
        narrow(&mut peers, |peer| peer.failed == kind.failed);

        let size_of = |peer: &&JobSample| size(peer.cpus.into(), peer.gpus.into());
        let point = |peer: &&JobSample| PeerPoint {
            watts: peer.watts / size_of(peer),
            cpu_use: peer.alone.cpu_use.filter(|_| kind.has_cpu_time),
            weight: peer.weight(),
        };
        let (fit, size) = (PeerFit::through(peers.iter().map(point).collect())?, median(peers.iter().map(size_of))?);
        let fitted = Fitted {
            jobs: peers.len() as u32,
            boundary: peers[0].boundary.clone(),
            node_watts: fit.typical_watts * size,
            by_cpu_time: fit.rises(),
            presumed_whole: peers.iter().any(|peer| peer.alone.presumed),
            gpus_added: false,
        };
        Some(Self { fit, has_gpus: peers.iter().any(|peer| peer.gpus > 0), size, fitted })
    }
}

/// Keeps only the peers that are `alike`, if there are enough of those.
fn narrow(peers: &mut Vec<&JobSample>, alike: impl Fn(&JobSample) -> bool) -> bool {
    let is_enough = peers.iter().filter(|peer| alike(peer)).count() >= MIN_SAMPLES;
    if is_enough {
        peers.retain(|peer| alike(peer));
    }
    is_enough
}

/// The whole node, else the most common.
fn keep_one_boundary(peers: &mut Vec<&JobSample>) -> Option<()> {
    let mut counts = BTreeMap::<_, usize>::new();
    peers.iter().for_each(|peer| *counts.entry(&peer.boundary).or_default() += 1);
    let most_common = counts.into_iter().max_by_key(|&(_, count)| count)?.0.clone();
    [Boundary::NODE, most_common].iter().any(|boundary| narrow(peers, |peer| peer.boundary == *boundary)).then_some(())
}

/// Nodes of the job's size, else the largest. In a dump of only some jobs, a small job can seem to have had a node to
/// itself, and Slurm has billed it all of that node. So far smaller ones than the largest are not believed.
fn keep_like_nodes(peers: &mut Vec<&JobSample>, kind: JobKind) -> Option<()> {
    let mut sizes: Vec<_> = peers.iter().map(|peer| u64::from(peer.cpus)).collect();
    sizes.sort_unstable_by_key(|&cpus| Reverse(cpus));
    // One or two jobs on a very large node do not set the measure.
    let (large, least) = (sizes[2], sizes[MIN_SAMPLES - 1]);
    let is_believed = |cpus: u64| kind.is_size_exact || cpus * 4 > large;
    if is_believed(kind.node_cpus.into()) && narrow(peers, |peer| peer.cpus == kind.node_cpus) {
        return Some(());
    }
    peers.retain(|peer| u64::from(peer.cpus) >= least);
    (is_believed(least) && u64::from(kind.node_cpus) <= large * 2).then_some(())
}
