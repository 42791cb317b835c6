//! A job's detail in the database: MessagePack, with keys of one letter.

use std::collections::BTreeMap;

use super::estimate::{Alone, Estimated};
use super::job_labels::{Channel, Given, Key, Note, Origin, Outcome};
use super::quantities::{Boundary, Joules, LiveWorkInput, Rule};
use super::sparse::sparse_record;
use super::tuning::{Tuned, Wish};
use super::{Form, job_v1};
use crate::domain::{gpu_use, job, metric, tags, utilisation};

type LiveGpuUse = gpu_use::GpuUse<f64>;

pub fn pack(job: &job::Job) -> Result<Vec<u8>, rmp_serde::encode::Error> {
    let mut bytes = Vec::with_capacity(1024);
    rmp_serde::encode::write(&mut bytes, &Job::of(job)).map(|()| bytes)
}

/// A database keeps the details that version 1 wrote. Each is an array, where later ones are maps.
pub fn unpack(bytes: &[u8]) -> Result<job::Job, rmp_serde::decode::Error> {
    if bytes.starts_with(&job_v1::START) {
        rmp_serde::from_slice(bytes).map(job_v1::Job::live)
    } else {
        rmp_serde::from_slice(bytes).map(Job::live)
    }
}

sparse_record! {
    Job = job::Job {
        "a" => origin: Origin,
        "b" => id: u32,
        "c" => label: String,
        "d" => name: String,
        "e" => user: String,
        "f" => account: String,
        "g" => partition: String,
        "h" => comment: String,
        "i" => outcome: Outcome,
        "j" => start: Option<i64>,
        "k" => end: Option<i64>,
        "l" => seconds: f64,
        "m" => queued_seconds: Option<f64>,
        "n" => tries: u32,
        "o" => nodes: u32,
        "p" => cores: u32,
        "q" => gpus: u32,
        "r" => energy: Option<JobEnergy>,
        "s" => tags: Tags,
        "t" => score: Option<Score>,
        "u" => utilisation: Option<Utilisation>,
        "w" => node_list: String,
        "x" => node_seconds: Option<f64>,
        "y" => tuned: Option<Tuned>,
        "z" => moved_from: Option<String>,
    }

    Utilisation = utilisation::Utilisation {
        "a" => core_seconds: f64,
        "b" => busy_seconds: f64,
        "c" => idle_core_part: Option<f64>,
        "d" => memory: Option<MemoryUse>,
    }

    MemoryUse = utilisation::MemoryUse {
        "a" => peak_mb: f64,
        "b" => held_mb: f64,
    }

    JobEnergy = job::JobEnergy {
        "a" => joules: Joules,
        "b" => boundary: Boundary,
        "c" => rule: Rule,
        "d" => partial: bool,
        "e" => maybe_shared: bool,
        "f" => cryogenic_joules: f64,
        "g" => by_half_hour: BTreeMap<i64, f64>,
        "m" => estimated: Option<Estimated>,
        "n" => alone: Option<Alone>,
        "h" => in_ledgers: bool,
        "u" => gpus: Option<GpuUse>,
    }

    GpuUse = LiveGpuUse {
        "a" => held_seconds: f64,
        "b" => seen_seconds: f64,
        "c" => busy_seconds: f64,
        "d" => peak_memory_bytes: Option<u64>,
        "e" => seen_energy: f64,
        "f" => unused_energy: f64,
        "g" => modelled_energy: f64,
    }

    Tags = tags::Tags {
        "a" => ra: Option<f64>,
        "b" => cf: Option<f64>,
        "c" => app: Option<String>,
        "d" => work: Option<Work>,
        "e" => acc: Option<f64>,
        "f" => latency_seconds: Option<f64>,
        "g" => auto_partition: bool,
        "h" => advice_off: bool,
        "i" => edge_beta: Option<f64>,
        "j" => q_fidelity: Option<f64>,
        "k" => q_t1_seconds: Option<f64>,
        "l" => q_depth: Option<f64>,
        "m" => q_qubits: Option<f64>,
        "n" => channels: BTreeMap<Key, Channel>,
        "o" => bad: Vec<BadTag>,
        "p" => incomplete: bool,
        "q" => project: Option<String>,
        "r" => tune: Option<Wish>,
    }

    Work = tags::Work {
        "a" => amount: f64,
        "b" => unit: String,
    }

    BadTag = tags::BadTag {
        "a" => key: Key,
        "b" => value: String,
        "c" => problem: String,
    }

    Score = metric::Score {
        "a" => cr: Option<f64>,
        "b" => ra: Input,
        "c" => cf: Input,
        "d" => work: WorkInput,
        "e" => a: f64,
        "f" => performance: Option<Performance>,
        "g" => eerc: Option<f64>,
        "h" => edge_watts: Option<f64>,
        "i" => edp: Option<f64>,
        "j" => history: Option<History>,
        "k" => overkill_joules: Option<f64>,
        "l" => notes: Vec<Note>,
    }

    Input = metric::Input {
        "a" => value: f64,
        "b" => from: Given,
    }

    WorkInput = LiveWorkInput {
        "a" => value: Work,
        "b" => from: Given,
    }

    Performance = metric::Performance {
        "a" => throughput: f64,
        "b" => latency: f64,
        "c" => latency_tagged: bool,
        "d" => scalability: f64,
        "e" => weights: Weights,
        "f" => references: References,
    }

    Weights = metric::Weights {
        "a" => throughput: f64,
        "b" => latency: f64,
        "c" => scalability: f64,
    }

    References = metric::References {
        "a" => app: Reference,
        "b" => partition: Option<Reference>,
    }

    Reference = metric::Reference {
        "a" => label: String,
        "b" => partition: String,
        "c" => work: f64,
        "d" => seconds: f64,
        "e" => latency_seconds: Option<f64>,
        "f" => size: Size,
        "g" => named: bool,
    }

    Size = metric::Size {
        "a" => gpus: u32,
        "b" => cores: u32,
        "c" => nodes: u32,
    }

    History = metric::History {
        "a" => owner: String,
        "b" => app: String,
        "c" => unit: String,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn sample() -> job::Job {
        serde_json::from_str(include_str!("../../tests/formats/1/job.json")).unwrap()
    }

    #[test]
    fn each_version_gives_the_same_job() {
        assert_eq!(unpack(include_bytes!("../../tests/formats/1/job.msgpack")).unwrap(), sample());
        assert_eq!(unpack(&pack(&sample()).unwrap()).unwrap(), sample());
    }

    #[test]
    fn keys_come_in_any_order_and_unknown_ones_are_passed_over() {
        let later: Value = json!({"A": [1, {"x": 2}], "r": {"zz": "new", "a": {"b": 2.5}}, "c": "7_1"});
        let job = unpack(&rmp_serde::to_vec(&later).unwrap()).unwrap();
        assert_eq!((job.label.as_str(), job.start), ("7_1", None));
        assert_eq!(
            job.energy.unwrap().joules,
            crate::domain::energy::Sourced { metered: 0.0, inferred: 2.5, assigned: 0.0 }
        );
    }

    #[test]
    fn no_energy_and_an_energy_of_zero_stay_apart() {
        for energy in [None, Some(job::JobEnergy::default())] {
            let job = job::Job { energy, queued_seconds: Some(0.0), ..job::Job::default() };
            assert_eq!(unpack(&pack(&job).unwrap()).unwrap(), job);
        }
    }
}
