//! The edge to Slurm's C interface. C's conventions stop here.

#![allow(unsafe_code)]

pub mod munge;

/// Types and constants from Slurm's public headers. Functions are looked up at run time instead,
/// so that the library loads into any Slurm process and `sratio` starts without libslurm.
#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/slurm.rs"));
}
