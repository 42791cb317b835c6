//! Tests of `sratio` that need no Slurm: one module a topic.

#![allow(clippy::unwrap_used)]

mod replay;
mod sandbox;
