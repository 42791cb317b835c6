//! A job's detail as version 1 of the database wrote it: MessagePack that knows a field only by its place.
//!
//! No list here may change its order, length or forms. A field that the domain gains goes after `+`, with the value
//! that is true of these old jobs.

use std::collections::BTreeMap;

use serde::ser::SerializeTuple;
use serde::{Deserialize, Serializer};

use super::Form;
use super::job_labels::{Channel, Given, Key, Note, Origin, Outcome};
use super::quantities::{Boundary, LiveJoules, LiveWorkInput, Rule};
use crate::domain::{job, metric, tags};

/// An array of twenty.
pub const START: [u8; 3] = [0xdc, 0, 20];

macro_rules! by_position {
    ($($form:ident = $($live:ident)::+ { $($field:ident: $kind:ty),+ $(,)? } $(+ { $($later:tt)+ })?)+) => {$(
        #[derive(Deserialize)]
        pub struct $form($($kind),+);

        impl Form<$($live)::+> for $form {
            fn write<S: Serializer>(live: &$($live)::+, to: S) -> Result<S::Ok, S::Error> {
                let mut fields = to.serialize_tuple([$(stringify!($field)),+].len())?;
                $(fields.serialize_element(&<$kind as Form<_>>::of(&live.$field))?;)+
                fields.end()
            }

            fn live(self) -> $($live)::+ {
                let Self($($field),+) = self;
                $($live)::+ { $($field: $field.live(),)+ $($($later)+)? }
            }
        }
    )+};
}

by_position! {
    Job = job::Job {
        origin: Origin, id: u32, label: String, name: String, user: String, account: String, partition: String,
        comment: String, outcome: Outcome, start: Option<i64>, end: Option<i64>, seconds: f64,
        queued_seconds: Option<f64>, tries: u32, nodes: u32, cores: u32, gpus: u32, energy: Option<JobEnergy>,
        tags: Tags, score: Option<Score>,
    } + { utilisation: None, node_list: String::new(), node_seconds: None, tuned: None, moved_from: None }
    JobEnergy = job::JobEnergy {
        joules: Joules, boundary: Boundary, rule: Rule, partial: bool, maybe_shared: bool, cryogenic_joules: f64,
        by_half_hour: BTreeMap<i64, f64>,
    } + { in_ledgers: false, gpus: None, estimated: None, alone: None }
    Joules = LiveJoules { metered: f64, inferred: f64, assigned: f64 }

    Tags = tags::Tags {
        ra: Option<f64>, cf: Option<f64>, app: Option<String>, work: Option<Work>, acc: Option<f64>,
        latency_seconds: Option<f64>, auto_partition: bool, advice_off: bool, edge_beta: Option<f64>,
        q_fidelity: Option<f64>, q_t1_seconds: Option<f64>, q_depth: Option<f64>, q_qubits: Option<f64>,
        channels: BTreeMap<Key, Channel>, bad: Vec<BadTag>,
    } + { incomplete: false, project: None, tune: None }
    Work = tags::Work { amount: f64, unit: String }
    BadTag = tags::BadTag { key: Key, value: String, problem: String }

    Score = metric::Score {
        cr: Option<f64>, ra: Input, cf: Input, work: WorkInput, a: f64, performance: Option<Performance>,
        eerc: Option<f64>, edge_watts: Option<f64>, edp: Option<f64>, history: Option<History>,
        overkill_joules: Option<f64>, notes: Vec<Note>,
    }
    Input = metric::Input { value: f64, from: Given }
    WorkInput = LiveWorkInput { value: Work, from: Given }
    Performance = metric::Performance {
        throughput: f64, latency: f64, latency_tagged: bool, scalability: f64, weights: Weights, references: References,
    }
    Weights = metric::Weights { throughput: f64, latency: f64, scalability: f64 }
    References = metric::References { app: Reference, partition: Option<Reference> }
    Reference = metric::Reference {
        label: String, partition: String, work: f64, seconds: f64, latency_seconds: Option<f64>, size: Size, named: bool,
    }
    Size = metric::Size { gpus: u32, cores: u32, nodes: u32 }
    History = metric::History { owner: String, app: String, unit: String }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_account_for_every_byte_that_was_released() {
        let released = include_bytes!("../../tests/formats/1/job.msgpack");
        let job = rmp_serde::from_slice::<Job>(released).unwrap().live();
        assert_eq!(rmp_serde::to_vec(&Job::of(&job)).unwrap(), released);
    }
}
