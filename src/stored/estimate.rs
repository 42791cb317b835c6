//! The forms of a job's estimate, and of its mark as a sample for others.

use std::collections::BTreeMap;

use super::quantities::{Boundary, Joules};
use super::sparse::sparse_record;
use crate::domain::model;

sparse_record! {
    Estimated = model::Estimated {
        "a" => load: Load,
        "b" => figure: Figure,
        "c" => original: Option<Figure>,
        "d" => by_half_hour: BTreeMap<i64, f64>,
    }

    Load = model::Load {
        "a" => node: String,
        "b" => hardware: Hardware,
        "c" => seconds: f64,
        "d" => node_seconds: f64,
        "e" => held_cpu_seconds: f64,
        "f" => used_cpu_seconds: Option<f64>,
        "g" => gpu_seconds: f64,
        "h" => gb_seconds: f64,
    }

    Hardware = model::Hardware {
        "a" => cpus: u32,
        "b" => is_exact: bool,
        "c" => threads_per_core: Option<u32>,
        "d" => max_watts: Option<f64>,
    }

    Figure = model::Figure {
        "a" => joules: Joules,
        "b" => range: Option<(f64, f64)>,
        "c" => threads_unknown: bool,
        "d" => fitted: Option<Fitted>,
    }

    Fitted = model::Fitted {
        "a" => jobs: u32,
        "b" => boundary: Boundary,
        "c" => node_watts: f64,
        "d" => by_cpu_time: bool,
        "e" => presumed_whole: bool,
        "f" => gpus_added: bool,
    }

    Alone = model::Alone {
        "a" => cpu_use: Option<f64>,
        "b" => presumed: bool,
    }
}
