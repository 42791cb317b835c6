//! A job's power cap or clock, and where it was moved from, on their way from the submit hook to its nodes.

use std::cell::LazyCell;

use super::lock;
use super::slurmctld::Controller;
use crate::config::{Config, TuningSettings};
use crate::domain::advice::autotune::Choice;
use crate::domain::advice::{Placement, Request};
use crate::domain::tags::{Channels, Tags};
use crate::domain::tuning::{Order, Wish};
use crate::slurm::submission::{Submission, Variables};

const SETTINGS: &str = "SRATIO_TUNE";
const PLACEMENT: &str = "SRATIO_PLACEMENT";
/// srun takes `--cpu-freq` and `--gpu-freq` from these, and puts them there.
const OWN_CLOCKS: [&str; 2] = ["SLURM_CPU_FREQ_REQ", "SLURM_GPU_FREQ"];
const MAX_PLACEMENT_BYTES: usize = 1024;

/// Whether a job with no `tune` tag can get a setting on one of `partitions`, which is a list as the job gave it.
pub fn has_default(partitions: &str, controller: &Controller, site: &TuningSettings) -> bool {
    let mut tuned = site.partition.iter().filter(|(_, tuning)| tuning.default != Wish::Off).map(|(name, _)| name);
    if partitions.contains(|character| character != ',') {
        return tuned.any(|name| partitions.split(',').any(|named| named == name));
    }
    let usual = LazyCell::new(|| usual_partition(controller));
    tuned.any(|name| *name == *usual)
}

pub fn choose(job: &Submission<'_>, mut request: Request, controller: &Controller, config: &Config) -> Choice {
    request.sets_own_clock |= sets_own_clock(|name| job.variable(Variables::Environment, name));
    if request.partition.is_empty() {
        request.partition = usual_partition(controller);
    }
    controller.advisor.tune(&request, config)
}

/// The service sees what `scontrol` has changed, and slurm.conf stands in while it is away.
fn usual_partition(controller: &Controller) -> String {
    controller.advisor.default_partition().unwrap_or_else(|| lock(&controller.default_partition).clone())
}

/// Whatever the client has put under these names is overwritten.
pub fn send(job: &mut Submission<'_>, choice: &Choice, placement: Option<&Placement>) {
    for (name, text) in
        [(SETTINGS, Order::text(&choice.settings)), (PLACEMENT, placement.map(Placement::text).unwrap_or_default())]
    {
        if !text.is_empty() || job.variable(Variables::Spank, name).is_some() {
            job.set_variable(Variables::Spank, name, Some(&text));
        }
    }
}

/// `variable` looks in the prolog's environment.
pub fn order(
    job: u32,
    variable: impl Fn(&str) -> Option<String>,
    tags: &Channels,
    site: &TuningSettings,
) -> Option<Order> {
    let sent = variable(&format!("SPANK_{SETTINGS}"))?;
    // The owner may have changed the comment while the job waited.
    if Tags::resolve(tags, "").tune == Some(Wish::Off) {
        return None;
    }
    let checked = Order::checked(&sent, &variable("SLURM_JOB_PARTITION")?, site);
    checked.inspect_err(|cause| log::error!("job {job} gets no setting: {cause}")).ok().flatten()
}

pub fn placement(variable: impl Fn(&str) -> Option<String>) -> String {
    variable(&format!("SPANK_{PLACEMENT}")).filter(|text| text.len() <= MAX_PLACEMENT_BYTES).unwrap_or_default()
}

pub fn sets_own_clock(variable: impl Fn(&str) -> Option<String>) -> bool {
    OWN_CLOCKS.into_iter().any(|name| variable(name).is_some_and(|value| !value.is_empty()))
}
