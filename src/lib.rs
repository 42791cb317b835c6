//! Per-job energy accounting and the Characteristic Ratio for Slurm.
//!
//! Imports point inward: no module uses one in a group below its own.
//!
//! 1. `domain` takes values and returns decisions; it does no I/O.
//! 2. `clock`, `config`, `decode`, `files`, `table`, `stored` and `slurm` are thin layers over settings, the disk and Slurm's
//!    C interface.
//! 3. `sensor`, `wire` and `store` read meters, carry messages and keep jobs.
//! 4. `node`, `advisor`, `import` and `query` do the work on a node and on the database.
//! 5. `plugin`, `service`, `doctor` and `cli` are the entry points.

pub mod advisor;
pub mod cli;
pub mod clock;
pub mod config;
mod decode;
pub mod doctor;
pub mod domain;
pub mod files;
pub mod import;
pub mod node;
mod plugin;
pub mod query;
pub mod sensor;
pub mod service;
pub mod slurm;
pub mod store;
mod stored;
pub mod table;
pub mod wire;
