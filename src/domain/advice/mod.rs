//! Where a job would run best, for the accuracy that it needs.
//!
//! An app's [`Run`]s are boiled down to a [`Digest`], and the digests gathered in a [`Catalogue`]. A [`Question`]
//! put to the catalogue gives an [`Assessment`] of each partition. The submit hook, `advise` and `backtest` all ask so.

mod accounts;
mod admission;
mod assessment;
pub mod autotune;
pub mod backtest;
mod catalogue;
mod choice;
mod cost;
mod curve;
mod digest;
mod failures;
mod fair_share;
mod features;
mod forecast;
mod moves;
mod neighbours;
mod noise;
mod offers;
mod oversize;
mod partition;
mod place;
mod placement;
mod request;
mod run;
mod settings;
mod similar;
mod sizes;
mod stats;
pub mod study;
pub mod tradeoff;
mod trial;
mod verdict;

pub(crate) use self::accounts::AccountParents;
pub use self::admission::Bar;
pub use self::assessment::{Assessment, Question};
pub use self::catalogue::{Catalogue, Entry, Owner, Update};
pub use self::digest::{Digest, Evidence, MAX_RUNS, Runs};
pub use self::failures::Failures;
pub use self::forecast::{Basis, Forecast};
pub(crate) use self::moves::Move;
pub(crate) use self::offers::Offers;
pub use self::oversize::Oversize;
pub use self::partition::{Cluster, Defaults, Gres, Group, NodeShape, Partition};
pub use self::place::Overkill;
pub use self::placement::Placement;
pub(crate) use self::request::ArrayTrial;
pub use self::request::{Copies, Memory, Request, Verdict};
pub use self::run::{MAX_ARRAY_TASKS, Run};
pub use self::settings::{AdviceSettings, ExtraEnergy, Objective};
pub(crate) use self::stats::{LEAST_NOISE, real_among, student, student_95};
pub(crate) use self::verdict::change;
pub use self::verdict::comparison;

/// Runs on a partition, or similar apps, that are enough to speak from.
pub const ENOUGH: u32 = 3;
