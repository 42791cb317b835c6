//! What the database keeps as JSON, besides messages. Every version of it has these keys.

use super::job_labels::Outcome;
use super::{choice, record};
use crate::domain::{factors, metric, settlement};

record! {
    Settlement = settlement::Settlement {
        "attempts" => attempts: Vec<Settled>,
        "recorded_on" => recorded_on: Option<i64>,
    }

    Settled = settlement::Settled {
        "start" => start: i64,
        "end" => end: i64,
        "outcome" => outcome: Outcome,
        "basis" => basis: Basis,
        "joules" => joules: Option<f64>,
        "receipts" => receipts: Vec<i64>,
        "silent" => silent: Vec<String>,
        "estimated_joules" => estimated_joules: f64,
    }

    Factor = factors::Factor {
        "number" => number: Option<u32>,
        "kind" => kind: Kind,
        "partition" => partition: Option<String>,
        "source" => source: String,
        "added" => added: Option<String>,
        "value" => value: Option<f64>,
        "currency" => currency: Option<String>,
        "from" => from: Option<String>,
        "until" => until: Option<String>,
        "years" => years: Option<f64>,
    }

    Reference = metric::Reference {
        "label" => label: String,
        "partition" => partition: String,
        "work" => work: f64,
        "seconds" => seconds: f64,
        "latency_seconds" => latency_seconds: Option<f64>,
        "size" => size: Size,
        "named" => named: bool,
    }

    Size = metric::Size {
        "gpus" => gpus: u32,
        "cores" => cores: u32,
        "nodes" => nodes: u32,
    }
}

choice! {
    Basis = settlement::Basis {
        "unknown" => Unknown,
        "receipts" => Receipts,
        "slurm" => Slurm,
        "model" => Model,
    }

    Kind = factors::Kind {
        "carbon" => Carbon,
        "price" => Price,
        "pue" => Pue,
        "embodied" => Embodied,
        "facility" => Facility,
    }
}
