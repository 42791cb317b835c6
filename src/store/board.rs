//! What runs now. The service keeps it in memory only, and nodes fill it again within seconds of a restart.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::{HashMap, HashMapExt};

use super::Store;
use crate::domain::live::{Draw, FRESH_SECONDS, Identity, NodePart, PULSE_SECONDS, Progress, Pulse};
use crate::domain::receipt::Receipt;
use crate::domain::time::Timestamp;

/// A silent node's jobs keep the joules that it last told for this long.
const MEMORY: Duration = Duration::from_secs(600);
/// What the cluster's nodes may send together, until each sends as seldom as it can.
const PULSES_A_SECOND: f64 = 400.0;
const ENDED_KEPT: usize = 1024;

/// Its times are the uptime of the service's host.
#[derive(Debug, Default)]
pub struct Board {
    nodes: Mutex<HashMap<Arc<str>, Heard>>,
    identities: Mutex<HashMap<u32, Named>>,
    cluster: Mutex<Arc<ClusterNodes>>,
}

#[derive(Debug, Default)]
struct Heard {
    sampled: Duration,
    draw: Option<Draw>,
    /// Each with its id, and the time of its sample.
    jobs: Vec<(u32, Duration, Arc<Progress>)>,
    /// Attempts whose receipt has come, and which a pulse that was on its way must not bring back.
    ended: Vec<(u32, Timestamp)>,
}

#[derive(Debug)]
struct Named {
    restart: Option<u32>,
    parent: Option<u32>,
    identity: Arc<Identity>,
}

/// What slurmctld says of the nodes.
#[derive(Debug, Default)]
pub struct ClusterNodes {
    /// Those that are not powered down.
    pub nodes_on: usize,
    /// Each with its host list.
    pub partitions: Vec<(String, String)>,
}

/// The latest attempt of a job, as its nodes have told of it.
pub struct Sighting {
    pub id: u32,
    pub restart: Option<u32>,
    pub identity: Option<Arc<Identity>>,
    /// Never empty.
    pub parts: Vec<NodePart>,
}

pub struct Headcount {
    pub jobs: usize,
    /// The ids whose latest attempt has no identity yet.
    pub unnamed: HashSet<u32>,
}

pub struct NodeNow {
    pub node: Arc<str>,
    pub age: Duration,
    pub draw: Option<Draw>,
    pub jobs: usize,
}

impl Store {
    /// For the service's readers.
    pub(crate) fn with_board(self, board: &'static Board) -> Self {
        Self { board: Some(board), ..self }
    }

    /// None for a file, which knows nothing of the present.
    pub(crate) fn board(&self) -> Option<&Board> {
        self.board
    }
}

impl Board {
    /// Gives the seconds after which the node should send its next one.
    pub fn take(&self, Pulse { node, age_seconds, draw, jobs, covers }: Pulse, now: Duration) -> f64 {
        let age = Duration::try_from_secs_f64(age_seconds).unwrap_or(Duration::MAX);
        let mut nodes = lock(&self.nodes);
        let pause = (nodes.len() as f64 / PULSES_A_SECOND).clamp(*PULSE_SECONDS.start(), *PULSE_SECONDS.end());
        let Some(sampled) = now.checked_sub(age) else { return pause };
        let heard = nodes.entry(node.into()).or_default();
        let (lowest, highest) = covers.unwrap_or((0, u32::MAX));
        let is_kept = |id: &u32| !(lowest..=highest).contains(id);
        heard.ended.retain(|(id, opened)| is_kept(id) || jobs.iter().any(|it| (it.job, it.opened) == (*id, *opened)));
        heard.jobs.retain(|(id, ..)| is_kept(id));
        let running = jobs.into_iter().filter(|it| !heard.ended.contains(&(it.job, it.opened)));
        heard.jobs.extend(running.map(|progress| (progress.job, sampled, Arc::new(progress))));
        (heard.sampled, heard.draw) = (sampled, draw);
        pause
    }

    pub fn note_end(&self, Receipt { node, job, opened, .. }: &Receipt) {
        if let Some(heard) = lock(&self.nodes).get_mut(node.as_str()) {
            heard.jobs.retain(|(id, _, progress)| (id, &progress.opened) != (job, opened));
            heard.ended.drain(..heard.ended.len().saturating_sub(ENDED_KEPT));
            heard.ended.push((*job, *opened));
        }
    }

    pub fn name(&self, id: u32, restart: Option<u32>, identity: Identity) {
        lock(&self.identities).insert(id, Named { restart, parent: identity.parent(), identity: identity.into() });
    }

    pub fn set_cluster(&self, cluster: ClusterNodes) {
        *lock(&self.cluster) = cluster.into();
    }

    pub fn cluster(&self) -> Arc<ClusterNodes> {
        lock(&self.cluster).clone()
    }

    /// Forgets the nodes that have long been silent, and the names of jobs that are gone.
    pub fn tidy(&self, now: Duration) -> Headcount {
        let mut nodes = lock(&self.nodes);
        nodes.retain(|_, heard| now.saturating_sub(heard.sampled) <= MEMORY);
        let mut latest_restarts = HashMap::with_capacity(nodes.values().map(|heard| heard.jobs.len()).sum());
        for (id, _, progress) in nodes.values().flat_map(|heard| &heard.jobs) {
            let latest = latest_restarts.entry(*id).or_default();
            *latest = progress.restart.max(*latest);
        }
        drop(nodes);
        let (jobs, mut identities) = (latest_restarts.len(), lock(&self.identities));
        identities.retain(|id, _| latest_restarts.contains_key(id));
        latest_restarts.retain(|id, restart| identities.get(id).is_none_or(|named| named.restart != *restart));
        Headcount { jobs, unnamed: latest_restarts.into_keys().collect() }
    }

    /// The raw ids of the running members of an array or heterogeneous job.
    pub fn members(&self, parent: u32) -> HashSet<u32> {
        lock(&self.identities).iter().filter(|(_, named)| named.parent == Some(parent)).map(|(&id, _)| id).collect()
    }

    /// By id.
    pub fn jobs(&self, now: Duration, is_wanted: impl Fn(u32) -> bool) -> Vec<Sighting> {
        let mut parts = Vec::new();
        for (node, heard) in lock(&self.nodes).iter() {
            for (id, sampled, progress) in heard.jobs.iter().filter(|(id, ..)| is_wanted(*id)) {
                let age = Some(now.saturating_sub(*sampled));
                parts.push((*id, NodePart { node: node.clone(), age, progress: progress.clone() }));
            }
        }
        parts.sort_unstable_by_key(|&(id, _)| id);
        let count = parts.chunk_by(|one, other| one.0 == other.0).count();
        let (identities, mut sightings) = (lock(&self.identities), Vec::<Sighting>::with_capacity(count));
        for (id, part) in parts {
            match sightings.last_mut().filter(|last| last.id == id) {
                Some(last) => last.parts.push(part),
                None => sightings.push(Sighting { id, restart: None, identity: None, parts: vec![part] }),
            }
        }
        for Sighting { id, restart, identity, parts } in &mut sightings {
            // A node that fell silent still has the attempt before.
            *restart = parts.iter().filter_map(|part| part.progress.restart).max();
            parts.retain(|part| part.progress.restart.is_none_or(|own| Some(own) == *restart));
            *identity =
                identities.get(id).filter(|named| named.restart == *restart).map(|named| named.identity.clone());
        }
        sightings
    }

    /// Those whose figures are fresh.
    pub fn nodes(&self, now: Duration) -> Vec<NodeNow> {
        let of = |(node, heard): (&Arc<str>, &Heard)| NodeNow {
            node: node.clone(),
            age: now.saturating_sub(heard.sampled),
            draw: heard.draw.clone(),
            jobs: heard.jobs.len(),
        };
        lock(&self.nodes).iter().map(of).filter(|node| node.age.as_secs_f64() <= FRESH_SECONDS).collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::live::RunningJob;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(1000 + seconds)
    }

    /// Each job is its id and its restart count, and draws 100 W.
    fn pulse(node: &str, jobs: &[(u32, u32)]) -> Pulse {
        let job = |&(job, restart)| Progress { job, restart: Some(restart), watts: Some(100.0), ..Progress::default() };
        Pulse { node: node.into(), jobs: jobs.iter().map(job).collect(), ..Pulse::default() }
    }

    fn ids(board: &Board) -> Vec<u32> {
        board.jobs(at(0), |_| true).iter().map(|job| job.id).collect()
    }

    /// The watts of a job of two nodes, and whether they are partial.
    fn drawn(board: &Board, now: Duration) -> (Option<f64>, bool) {
        let Sighting { id, parts, .. } = board.jobs(now, |_| true).pop().unwrap();
        let identity = Identity { nodes: 2, ..Identity::default() }.into();
        let job = RunningJob { id, identity, parts, earlier: None };
        (job.watts(), job.is_partial())
    }

    #[test]
    fn a_figure_counts_for_thirty_seconds_from_its_sample() {
        let board = Board::default();
        board.take(pulse("n1", &[(7, 0)]), at(10));
        assert_eq!(drawn(&board, at(10)), (Some(100.0), true));
        board.take(Pulse { age_seconds: 10.0, ..pulse("n2", &[(7, 0)]) }, at(10));
        let seen = [30, 31, 41].map(|seconds| (drawn(&board, at(seconds)), board.nodes(at(seconds)).len()));
        assert_eq!(seen, [((Some(200.0), false), 2), ((Some(100.0), true), 1), ((None, true), 0)]);
        board.tidy(at(611));
        assert_eq!(ids(&board), [0; 0]);
    }

    #[test]
    fn an_age_that_cannot_be_is_not_taken() {
        let board = Board::default();
        for age_seconds in [-1.0, 1e300, f64::NAN] {
            board.take(Pulse { age_seconds, ..pulse("n1", &[(7, 0)]) }, at(0));
        }
        assert!(board.nodes(at(0)).is_empty());
    }

    #[test]
    fn a_pulse_that_a_receipt_overtook_does_not_bring_the_job_back() {
        let board = Board::default();
        board.take(pulse("n1", &[(7, 0), (8, 0)]), at(0));
        board.note_end(&Receipt { node: "n1".into(), job: 7, ..Receipt::default() });
        assert_eq!(ids(&board), [8]);
        board.take(pulse("n1", &[(7, 0), (8, 0)]), at(0));
        assert_eq!(ids(&board), [8]);
    }

    #[test]
    fn a_pulse_replaces_only_the_ids_that_it_covers() {
        let board = Board::default();
        board.take(pulse("n1", &[(1, 0), (5, 0), (9, 0)]), at(0));
        board.take(Pulse { covers: Some((0, 5)), ..pulse("n1", &[(2, 0)]) }, at(0));
        assert_eq!(ids(&board), [2, 9]);
    }

    #[test]
    fn a_requeued_job_has_neither_the_nodes_nor_the_name_of_its_attempt_before() {
        let board = Board::default();
        board.take(pulse("n1", &[(7, 0)]), at(0));
        board.name(7, Some(0), Identity::default());
        assert!(board.jobs(at(0), |_| true)[0].identity.is_some());
        assert!(board.tidy(at(0)).unnamed.is_empty());
        board.take(pulse("n2", &[(7, 1)]), at(0));
        assert_eq!(board.tidy(at(0)).unnamed, [7].into());
        let Sighting { identity, parts, .. } = board.jobs(at(0), |_| true).pop().unwrap();
        assert_eq!((identity, parts.len(), &*parts[0].node), (None, 1, "n2"));
    }
}
