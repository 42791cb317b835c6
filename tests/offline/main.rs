//! Tests of `sratio` that need no Slurm: one module a topic.

#![allow(clippy::unwrap_used)]

mod advice;
mod bill;
mod dumps;
mod formats;
mod import;
mod jobs;
mod limits;
mod manual;
mod metric;
mod model;
mod packaging;
mod read_only;
mod replay;
mod report;
mod sandbox;
mod savings;
mod sensors;
mod series;
mod spellings;
#[path = "../stand_ins/mod.rs"]
mod stand_ins;
mod tuning;
mod upgrade;
mod upkeep;
mod views;
