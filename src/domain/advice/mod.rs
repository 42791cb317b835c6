//! Where a job would run best, for the accuracy that it needs.

mod partition;
mod request;
mod run;
mod settings;

pub use self::partition::{Gres, Group, NodeShape, Partition};
pub use self::request::{Memory, Request, Verdict};
pub use self::run::{Run, Size};
pub use self::settings::{AdviceSettings, Objective};
