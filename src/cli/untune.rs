//! `sratio untune`, and the hidden command that is the tuning process.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;

use super::Global;
use super::sensors::folder_of_node;
use crate::node::Folder;
use crate::node::tuning::{Occasion, process};

const LINES_TOLD: usize = 32;

#[derive(Debug, Args)]
pub struct Untune {
    /// This node's name, if slurmd runs with -N [default: $SLURMD_NODENAME, else the host's name]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

impl Untune {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        ensure!(nix::unistd::geteuid().is_root(), "only root can put the hardware's settings back");
        let (node, folder) = folder_of_node(self.node)?;
        let is_a_node = folder.path().exists();
        ensure!(is_a_node, "there is no {}: run this on a node, with --node if slurmd has -N", folder.path().display());
        let done = process::run(&folder, &node, Occasion::ByHand)?;
        global.report(&done, |done| match done.changed.as_slice() {
            [] if done.faults.is_empty() => format!("No power cap or clock is changed on {node}."),
            [] => "Nothing was put back.".into(),
            changed => changed.join("\n"),
        })?;
        ensure!(done.faults.is_empty(), "{}", done.faults.join("; "));
        Ok(())
    }
}

/// A slurmstepd of an earlier release may start it, so these arguments never change.
#[derive(Debug, Args)]
pub struct TuningProcess {
    node: String,
    occasion: String,
    folder: PathBuf,
}

impl TuningProcess {
    pub fn run(self) -> anyhow::Result<()> {
        crate::sensor::process::shed_inheritance()?;
        let occasion = serde_json::from_str(&self.occasion).context("only Slurm's daemons start this")?;
        let done = process::run(&Folder::at(self.folder), &self.node, occasion)?;
        // The pipes are read only at the end, and must not fill.
        done.changed.iter().take(LINES_TOLD).for_each(|line| println!("{line}"));
        done.faults.iter().take(LINES_TOLD).for_each(|line| eprintln!("{line}"));
        Ok(())
    }
}
