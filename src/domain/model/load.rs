//! From Slurm's account of a job, which counts threads and does not describe the nodes, to the model's terms.

use serde::{Deserialize, Serialize};

use super::{Figure, Model, Use};
use crate::domain::energy::Sourced;

/// A dump may show only small jobs on a node. Few nodes have fewer CPUs than this.
pub const SMALL_NODE_CPUS: u32 = 16;
/// Up to this many CPUs on a node are guessed to be cores, and from twice as many, pairs of threads.
const USUAL_NODE_CORES: f64 = 64.0;

/// What is known of a job's nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hardware {
    /// Of one node; 0 where unknown. Unless `is_exact`, only the most that any job was seen to hold.
    pub cpus: u32,
    pub is_exact: bool,
    pub threads_per_core: Option<u32>,
    /// The site's ceiling for one node.
    pub max_watts: Option<f64>,
}

/// What a job held and used while no meter saw it, each multiplied by its time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// The first node, whose settings apply. Empty where unknown.
    pub node: String,
    pub hardware: Hardware,
    pub seconds: f64,
    pub node_seconds: f64,
    pub held_cpu_seconds: f64,
    pub used_cpu_seconds: Option<f64>,
    pub gpu_seconds: f64,
    pub gb_seconds: f64,
}

impl Load {
    /// Adds a later attempt. The CPU time counts as measured if that of the larger one was.
    pub(crate) fn add(&mut self, later: &Self) {
        let larger = if later.held_cpu_seconds > self.held_cpu_seconds { later } else { &*self };
        self.used_cpu_seconds = larger.used_cpu_seconds.map(|_| self.cpu_seconds() + later.cpu_seconds());
        self.seconds += later.seconds;
        self.node_seconds += later.node_seconds;
        self.held_cpu_seconds += later.held_cpu_seconds;
        self.gpu_seconds += later.gpu_seconds;
        self.gb_seconds += later.gb_seconds;
    }

    /// The same on only `part` of its nodes, whose CPU time is known apart.
    pub(crate) fn on_part_of_nodes(self, part: f64, used_cpu_seconds: Option<f64>) -> Self {
        let held_cpu_seconds = self.held_cpu_seconds * part;
        Self {
            node_seconds: self.node_seconds * part,
            held_cpu_seconds,
            used_cpu_seconds: used_cpu_seconds.map(|used| used.min(held_cpu_seconds)),
            gpu_seconds: self.gpu_seconds * part,
            gb_seconds: self.gb_seconds * part,
            ..self
        }
    }

    /// The mean for one node of a sum over time.
    pub(crate) fn on_a_node(&self, sum: f64) -> f64 {
        if self.node_seconds > 0.0 { sum / self.node_seconds } else { 0.0 }
    }

    /// The CPUs of one node, as far as they are known.
    pub(crate) fn node_cpus(&self) -> f64 {
        self.on_a_node(self.held_cpu_seconds).max(self.hardware.cpus.into())
    }

    /// By the model alone. Where threads cannot be told from cores, the range runs from two a core to one.
    pub(crate) fn figure(&self, model: &Model) -> Figure {
        let known = model.threads().or(self.hardware.threads_per_core).map(f64::from);
        let guess = (self.node_cpus() / USUAL_NODE_CORES).clamp(1.0, 2.0);
        let threads = known.map_or([2.0, guess, 1.0], |threads| [threads; 3]);
        let uses = threads.map(|threads| self.with_threads(threads));
        let [low, best, high] = self.capped([0, 1, 2].map(|end| model.joules(uses[end])[end]));
        let (inferred, assigned) = if self.used_cpu_seconds.is_some() { (best, 0.0) } else { (0.0, best) };
        Figure {
            joules: Sourced { metered: 0.0, inferred, assigned },
            range: Some((low, high)),
            threads_unknown: uses[0].cpu_seconds < uses[2].cpu_seconds,
            fitted: None,
        }
    }

    pub(crate) fn capped(&self, joules: [f64; 3]) -> [f64; 3] {
        let most = self.hardware.max_watts.filter(|_| self.node_seconds > 0.0).map(|watts| watts * self.node_seconds);
        joules.map(|joules| most.map_or(joules, |most| joules.min(most)))
    }

    /// What the defaults give for all that it holds, to tell a count that cannot be.
    pub(crate) fn default_joules(&self) -> f64 {
        Model::default().joules(self.with_threads(1.0))[1]
    }

    fn cpu_seconds(&self) -> f64 {
        self.used_cpu_seconds.unwrap_or(self.held_cpu_seconds)
    }

    fn with_threads(&self, threads: f64) -> Use {
        // A job with one thread on a node still keeps a core busy.
        let held_cores = (self.held_cpu_seconds / threads).max(self.node_seconds.min(self.held_cpu_seconds));
        let least = if self.hardware.is_exact { 1 } else { SMALL_NODE_CPUS };
        Use {
            node_seconds: self.held_cpu_seconds / self.node_cpus().max(least.into()),
            cpu_seconds: self.cpu_seconds().min(held_cores),
            gpu_seconds: self.gpu_seconds,
            gb_seconds: self.gb_seconds,
        }
    }
}
