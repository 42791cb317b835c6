//! The edge to Slurm's C interface. C's conventions stop here.

#![allow(unsafe_code)]

pub(crate) mod client;
pub(crate) mod heap;
pub mod host;
pub mod libslurm;
pub mod munge;
pub mod release;
pub mod spank;
pub mod submission;

/// Slurm's public headers. Only a plugin calls these functions directly, in the process that loaded it.
/// `sratio` looks up its own at run time, so that it starts without libslurm.
#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/slurm.rs"));
}
