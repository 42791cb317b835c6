//! Drives a private Slurm cluster (`tools/cluster`) through the commands that users type.
//!
//! ```ignore
//! let cluster = Cluster::builder().node(Node::new("n1").cray(400)).start();
//! let job = cluster.sbatch("--comment=ra:0.98 -c2", "hold");
//! job.wait_held();
//! cluster.kill("service");
//! job.release();
//! cluster.start_daemon("service");
//! assert_eq!(job.record().number("ra"), 0.98);
//! ```
//!
//! A benchmark includes it with `#[path = "../tests/cluster/harness/mod.rs"] mod harness;` and
//! so runs the release build. With `RATIO_KEEP` set, a cluster's folder outlives it.

// Each program that includes the harness uses a different part of it.
#![allow(dead_code, unused_imports)]

mod books;
mod builder;
mod cluster;
mod job;
mod load;
mod peer;
mod spool;
mod wait;

pub use builder::{Builder, Node};
pub use cluster::{Cluster, Output};
pub use job::{Job, Record};
pub use load::quantile;
pub use peer::{SERVICE_ADDRESS, receipt};
pub use wait::{wait_for, wait_until};

/// From the environment, by which `make test-soak` draws more.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

/// Asserts that `actual` is within `fraction` of `expected`.
#[track_caller]
pub fn assert_near(actual: f64, expected: f64, fraction: f64) {
    assert!(
        (actual - expected).abs() <= expected.abs() * fraction,
        "{actual} is not within {}% of {expected}",
        fraction * 100.0
    );
}

/// Settings under which a job's share depends on its cores alone, not on what else this machine runs.
pub const RESERVED: &str = "[attribution]\nrule = \"reserved\"\n";
