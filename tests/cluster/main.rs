//! Tests on real Slurm. Each starts a private cluster; only the energy hardware is simulated.

mod harness;

mod launcher;
