//! Settings of Slurm's that seem to act on energy and do not, and what its own columns cannot show.

use super::finding::{Check, Finding};
use super::settings::ENERGY;
use super::{Site, commands, listed};

pub fn in_files(site: &Site) -> Vec<Finding> {
    let ours = [Some(columns()), profile(site), threads(site)].into_iter().filter(|_| site.slurm.has(ENERGY, "ratio"));
    ours.chain([billing_weight(site)]).flatten().collect()
}

pub fn in_slurmdbd() -> Option<Finding> {
    let mut limited = Vec::new();
    for (entity, fields) in [("assoc", "format=GrpTRESMins,Account,User"), ("qos", "format=GrpTRESMins,Name")] {
        let rows = commands::output("sacctmgr", &["-nP", "show", entity, fields]).unwrap_or_default();
        let rows = rows.lines().filter_map(|row| row.split_once('|')).filter(|(limits, _)| names_energy(limits));
        limited.extend(rows.map(|(_, owner)| format!("{entity} {}", owner.trim_end_matches('|').replace('|', "/"))));
    }
    let owners = listed(limited.iter().map(String::as_str));
    (!limited.is_empty()).then(|| {
        Check("energy-limit").warning(format!("Slurm accepts GrpTRESMins=energy and never enforces it; see {owners}"))
    })
}

fn names_energy(list: &str) -> bool {
    list.split(',').any(|item| item.split('=').next().is_some_and(|name| name.trim().eq_ignore_ascii_case("energy")))
}

fn billing_weight(site: &Site) -> Option<Finding> {
    let lines = site.slurm.lines.iter().filter(|line| line.get("TRESBillingWeights").is_some_and(names_energy));
    let partitions = listed(lines.filter_map(|line| line.get("PartitionName")));
    (!partitions.is_empty()).then(|| {
        Check("billing").problem(format!(
            "with an Energy weight Slurm bills a job nothing at all: take it out of TRESBillingWeights for {partitions}"
        ))
    })
}

fn columns() -> Finding {
    Check("slurm-limits").ok("bill by `sratio report`: sreport can count a job's energy several times, \
         and a shrunk job's ConsumedEnergy lacks the nodes that it gave up")
}

fn profile(site: &Site) -> Option<Finding> {
    let is_profiling = site.slurm.list("AcctGatherProfileType").any(|plugin| !plugin.ends_with("none"));
    is_profiling
        .then(|| Check("profile").warning("this plugin does not support --profile=energy, so profiles have no power"))
}

fn threads(site: &Site) -> Option<Finding> {
    let lines = || site.slurm.lines.iter();
    let mut parameters = lines().filter_map(|line| line.get("SelectTypeParameters")).flat_map(|list| list.split(','));
    let by_thread = parameters.any(|item| item.to_ascii_uppercase().starts_with("CR_CPU"));
    let has_threads = lines().any(|line| line.get("ThreadsPerCore").is_some_and(|count| count != "1"));
    (by_thread && has_threads)
        .then(|| Check("threads").warning("under CR_CPU a job that has one thread of a core pays for the whole core"))
}
