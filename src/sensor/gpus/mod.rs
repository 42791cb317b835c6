//! Which part of which card a job holds.
//!
//! Slurm names a job's GPUs by their places in its own list, which follows the way in which it detects them,
//! or else slurm.conf's types and gres.conf's lines. Sensors know a card by its minor number.

pub mod amd_metrics;
mod detection;
mod gres;
#[cfg(test)]
mod tests;

use std::path::Path;

pub(super) use self::detection::FIRST_RENDER_NODE;
use self::gres::Gres;
pub use super::device::Device;
use super::feed::FeedReader;
use super::sysfs;
use crate::config::slurm_conf::{self, SlurmConf};
use crate::domain::receipt::GpuClaim;

/// More than any node has, MIG slices included.
const MAX_DEVICES: usize = 1024;

/// A job's cards, by its prolog's environment. `feed_dir` is that of [`Sensors`](super::Sensors).
pub fn claims(variable: impl Fn(&str) -> Option<String>, node: &str, feed_dir: &Path) -> Vec<GpuClaim> {
    if variable("SLURM_JOB_GPUS").is_none() {
        return Vec::new();
    }
    resolve(&variable, &gres(node), &detected(feed_dir))
}

/// A step's cards, by its environment, for a job whose prolog named none.
pub(crate) fn claims_of_step(variable: impl Fn(&str) -> Option<String>, node: &str, feed_dir: &Path) -> Vec<GpuClaim> {
    claims(as_for_prolog(variable), node, feed_dir)
}

/// Slurm sets or removes `SLURM_GPUS_ON_NODE` for every step. The step of an MPI launcher has the job's list in place
/// of its own. In any other, that list is inherited from the batch script's node.
fn as_for_prolog(variable: impl Fn(&str) -> Option<String>) -> impl Fn(&str) -> Option<String> {
    move |name| match name {
        "SLURM_JOB_GPUS" => {
            count(variable("SLURM_GPUS_ON_NODE"))?;
            variable("SLURM_STEP_GPUS").or_else(|| variable(name))
        }
        // The rest may be the user's own.
        _ => None,
    }
}

/// The prolog names the cards of a job's shards as if it held them whole. Only a step is told how many it has.
pub struct Shards {
    held: u32,
    on_card: Vec<(u32, u32)>,
}

impl Shards {
    /// None for a step without shards.
    pub fn of_step(variable: impl Fn(&str) -> Option<String>, node: &str, feed_dir: &Path) -> Option<Self> {
        let held = count(variable("SLURM_SHARDS_ON_NODE"))?;
        let mut gres = gres(node);
        if !gres.lists_shards() {
            gres.spread_shards(&configured(node)?);
        }
        Some(Self { held, on_card: gres.shards(&detected(feed_dir)) })
    }

    /// Slurm does not say how many lie on which card, so each card is held to the same part.
    pub fn narrow(&self, cards: &[GpuClaim]) -> Vec<GpuClaim> {
        let on_held_cards = self.on_card.iter().filter(|(card, _)| cards.iter().any(|claim| claim.card == *card));
        let all = on_held_cards.map(|&(_, shards)| shards).fold(0, u32::saturating_add);
        cards.iter().map(|&claim| if all == 0 { claim } else { part_of(claim, self.held, all) }).collect()
    }
}

fn gres(node: &str) -> Gres {
    let conf = SlurmConf::load(&slurm_conf::path().with_file_name("gres.conf")).unwrap_or_default();
    let mut gres = Gres::of_node(&conf, node);
    if let Some(types) = gres.has_several_types().then(|| configured(node)).flatten() {
        gres.order_by_types(&types);
    }
    gres
}

/// The node's `Gres=`. slurm.conf may be large, so it is read only where that matters.
fn configured(node: &str) -> Option<String> {
    Some(SlurmConf::load(&slurm_conf::path()).ok()?.node_value(node, "Gres")?.into())
}

fn detected(feed_dir: &Path) -> Vec<Device> {
    let feeds = sysfs::names(feed_dir).into_iter().filter_map(|name| FeedReader::open(feed_dir, &name).latest());
    // A graphics chip on the processor is not what Slurm hands out where there are NVIDIA cards.
    let (nvidia, others): (Vec<_>, Vec<_>) =
        feeds.flat_map(|feed| feed.devices).partition(|found| found.card < FIRST_RENDER_NODE);
    [nvidia, others].concat()
}

fn count(variable: Option<String>) -> Option<u32> {
    variable?.trim().parse().ok().filter(|&count| count > 0)
}

fn part_of(claim: GpuClaim, held: u32, all: u32) -> GpuClaim {
    GpuClaim { parts: claim.parts.saturating_mul(held.min(all)), of: claim.of.saturating_mul(all), ..claim }
}

fn resolve(variable: &impl Fn(&str) -> Option<String>, gres: &Gres, detected: &[Device]) -> Vec<GpuClaim> {
    let devices = gres.devices(detected);
    let [places, names] = ["SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"].map(|name| variable(name).unwrap_or_default());
    let names = names.split(',').map(Some).chain(std::iter::repeat(None));
    let mut claims: Vec<GpuClaim> = Vec::new();
    for (place, name) in places.split(',').zip(names).take(MAX_DEVICES) {
        let Ok(place) = place.trim().parse::<u32>() else { continue };
        let named = detected.iter().find(|device| name.is_some() && device.uuid.as_deref() == name);
        let Device { card, parts, of, .. } =
            named.or(devices.get(place as usize)).cloned().unwrap_or(Device::whole(place));
        match claims.iter_mut().find(|claim| claim.card == card) {
            Some(claim) => claim.parts = claim.parts.saturating_add(parts).min(claim.of),
            None => claims.push(GpuClaim { card, parts, of }),
        }
    }
    if let Some(percent) = count(variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")) {
        claims.iter_mut().for_each(|claim| *claim = part_of(*claim, percent, 100));
    }
    claims
}
