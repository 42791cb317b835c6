//! Partitions, nodes and sensors in ratio.toml that do not exist, so that their settings do nothing.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::finding::{Check, Finding};
use super::{Site, commands, listed};
use crate::domain::hostlist;
use crate::sensor;

pub fn in_files(site: &Site) -> Vec<Finding> {
    check(site, None)
}

/// Also knows the partitions and nodes that were added while slurmctld ran.
pub fn in_cluster(site: &Site) -> Vec<Finding> {
    check(site, commands::output("sinfo", &["--all", "--noheader", "--format=%R %N"]).ok().as_deref())
}

fn check(site: &Site, running: Option<&str>) -> Vec<Finding> {
    let in_conf = |key| site.slurm.lines.iter().filter_map(move |line| line.get(key));
    let rows = || running.unwrap_or_default().lines().filter_map(|line| line.split_once(' '));
    let hosts = |list| hostlist::expand(list).unwrap_or_default();

    let partitions: BTreeSet<_> = in_conf("PartitionName").chain(rows().map(|(name, _)| name)).collect();
    let patterns = site.config.tags.rules.iter().filter_map(|rule| rule.partition.as_deref());
    let unmatched = patterns.filter(|pattern| !partitions.iter().any(|name| WildMatch::new(pattern).matches(name)));
    let no_partitions = site.config.partitions_named().filter(|name| !partitions.contains(name)).chain(unmatched);

    let nodes: BTreeSet<_> = in_conf("NodeName").chain(rows().map(|(_, list)| list)).flat_map(hosts).collect();
    let may_be_dynamic = running.is_none() && site.slurm.get("MaxNodeCount").is_some();
    let no_nodes = site.config.node_lists().flat_map(hosts).filter(|name| !may_be_dynamic && !nodes.contains(name));

    let sections = || site.config.sensor_sections();
    let own: Vec<_> = sections().flat_map(|section| &section.site).map(|sensor| sensor.name.as_str()).collect();
    let ids = sections().flat_map(|section| section.pinned.iter().chain(&section.ignore));
    let no_sensors = ids.filter(|id| !may_be_sensor(id, &own)).cloned();

    let check = Check("names");
    let missing: [(_, BTreeSet<String>); 3] = [
        ("partitions", no_partitions.map(String::from).collect()),
        ("nodes", no_nodes.collect()),
        ("sensors", no_sensors.collect()),
    ];
    let warn = |(kind, names): &(_, BTreeSet<String>)| {
        check
            .warning(format!("ratio.toml names {kind} that do not exist: {}", listed(names.iter().map(String::as_str))))
    };
    missing.iter().filter(|(_, names)| !names.is_empty()).map(warn).collect()
}

/// Only a node knows its sensors' whole ids, and it reports a `use` or an `ignore` that matches none.
fn may_be_sensor(pattern: &str, site_sensors: &[&str]) -> bool {
    match pattern.split_once(':').unwrap_or((pattern, "*")) {
        (sensor::site::FAMILY, name) => site_sensors.iter().any(|own| WildMatch::new(name).matches(own)),
        (family, _) => family.contains(['*', '?']) || sensor::families().any(|known| known == family),
    }
}
