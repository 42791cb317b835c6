//! Pure logic: values in, decisions out. Time is passed in, and nothing here touches a file.

pub mod accounting;
pub mod advice;
pub mod attribution;
pub mod energy;
pub mod factors;
pub mod gpu_use;
pub mod hostlist;
pub mod job;
pub mod ledger;
pub mod measurement;
pub mod median;
pub mod meter;
pub mod metric;
pub mod model;
pub mod receipt;
pub mod record;
pub mod replay;
pub mod report;
pub(crate) mod scoring;
pub mod settlement;
pub mod tags;
pub mod text;
pub mod time;
pub mod workflow;
