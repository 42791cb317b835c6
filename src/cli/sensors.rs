//! `sratio sensors`, and the hidden command that is a sensor process.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::json;

use super::Global;
use super::output::table;
use crate::config::slurm_conf::{self, SlurmConf};
use crate::domain::energy::Boundary;
use crate::domain::meter::{Explanation, Verdict};
use crate::domain::text::significant;
use crate::node::{Folder, own_node_name};
use crate::sensor;

#[derive(Debug, Args)]
pub struct Sensors {
    /// Read the sensors under this folder, which holds sys/
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Ask the BMC at this address, with the login and certificates of [sensors.redfish]
    #[arg(long, value_name = "URL")]
    redfish: Option<String>,
    /// Use this node's settings [default: $SLURMD_NODENAME, else the host's name]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Make slurmd release NVIDIA's driver, for a reset, a MIG change or an upgrade; 0 ends the release
    #[arg(long, value_name = "MINUTES", num_args = 0..=1, default_missing_value = "60")]
    #[arg(value_parser = clap::value_parser!(u64).range(..=10_080), conflicts_with_all = ["root", "redfish"])]
    release_gpus: Option<u64>,
}

impl Sensors {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        if let Some(minutes) = self.release_gpus {
            return release_gpus(global, self.node, minutes);
        }
        let has_sensors = self.root.join("sys").is_dir() || (self.root.is_dir() && self.redfish.is_some());
        ensure!(has_sensors, "{:?} has no sys/ folder; --root takes the folder above it", self.root);
        let node = self.node.or_else(|| env::var("SLURMD_NODENAME").ok()).unwrap_or_else(|| {
            let host = nix::unistd::gethostname().unwrap_or_default();
            host.to_string_lossy().split('.').next().unwrap_or_default().into()
        });
        let mut settings = global.config()?.node(&node).sensors;
        if let Some(url) = self.redfish {
            if url.starts_with("http://") {
                (settings.redfish.user, settings.redfish.password_file) = (None, None);
            }
            settings.redfish.url = Some(url);
        }
        global.report(&sensor::survey(&settings, &self.root).context("cannot check the sensors")?, readable)
    }
}

/// The name and the folder of the node that this command runs on.
pub(super) fn folder_of_node(named: Option<String>) -> anyhow::Result<(String, Folder)> {
    let slurm = SlurmConf::load(&slurm_conf::path())?;
    let node = named.or_else(|| env::var("SLURMD_NODENAME").ok()).unwrap_or_else(|| own_node_name(&slurm));
    let folder = Folder::new(slurm.spool_dir(), &node);
    Ok((node, folder))
}

fn release_gpus(global: &Global, node: Option<String>, minutes: u64) -> anyhow::Result<()> {
    let feeds = folder_of_node(node)?.1.sensors();
    let is_used = sensor::release_gpus(&feeds, Duration::from_secs(60 * minutes))?;
    global.report(&json!({"released_minutes": minutes}), |_| match minutes {
        _ if !is_used => "slurmd does not use NVIDIA's driver on this node.".into(),
        0 => "slurmd will read the GPUs again.".into(),
        _ => format!("slurmd has released the GPUs for {minutes} minutes, or until a job starts here."),
    })
}

fn readable(node: &Explanation) -> String {
    let watts = |watts: Option<f64>| watts.map_or("-".into(), significant);
    let mut lines = vec![match node.watts {
        _ if node.boundary == Boundary::MODEL => {
            "No sensor can be used, so jobs here get an estimate: box=model src=inferred".into()
        }
        Some(watts) => format!("{} W, box={} src={}", significant(watts), node.boundary, node.source),
        None => format!("No watts, as a counted sensor did not move: box={} src={}", node.boundary, node.source),
    }];
    lines.extend(
        node.declared_watts
            .map(|declared| format!("{} W of it comes from settings, and is not measured.", significant(declared))),
    );
    lines.extend(node.warnings.iter().cloned());
    if !node.sensors.is_empty() {
        let row = |sensor: &Verdict| {
            let counted = if sensor.counted { "yes" } else { "no" };
            let id = format!("{}{}", "  ".repeat(sensor.depth), sensor.id);
            [id, sensor.boundary.clone(), watts(sensor.watts), counted.into(), sensor.why.clone()]
        };
        lines.extend([
            String::new(),
            table(&["SENSOR", "BOX", ">WATTS", "COUNTED", "WHY"], node.sensors.iter().map(row)),
        ]);
    }
    lines.join("\n")
}

#[derive(Debug, Args)]
pub struct SensorProcess {
    /// Only for whoever reads the list of processes; the task comes in the environment.
    source: String,
}

impl SensorProcess {
    pub fn run(self) -> anyhow::Result<()> {
        sensor::process::run().with_context(|| format!("the process for {:?}", self.source))
    }
}
