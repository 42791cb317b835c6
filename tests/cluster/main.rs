//! Tests on real Slurm. Each starts a private cluster; only the energy hardware is simulated.

#![allow(clippy::unwrap_used)]

mod guest;
mod harness;

mod advice;
mod budgets;
mod doctor;
mod gpu_order;
mod gpus;
mod job_shapes;
mod launcher;
mod lives;
mod main_job;
mod model;
mod node_faults;
mod releases;
mod reports;
mod service;
mod settling;
mod shares;
mod sites;
#[path = "../stand_ins/mod.rs"]
mod stand_ins;
mod submit_neighbours;
mod tags;
mod tuning;
mod upgrade;
mod waste;
mod watching;
