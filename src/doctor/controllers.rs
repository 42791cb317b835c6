//! Each slurmctld, the backups too: whether it is up, and gets its advice.

use super::finding::{Check, Finding};
use super::settings::SUBMIT;
use super::{Site, commands};
use crate::query::status::ServiceHealth;

const CHECK: Check = Check("controllers");
/// By then every controller has asked a service that has just started.
const SETTLED_SECONDS: f64 = 5.0;

/// A service on a controller's host is lost just when the backup is needed.
pub fn placement(site: &Site) -> Option<Finding> {
    let mut hosts: Vec<_> = site.slurm.lines.iter().filter_map(|line| line.get("SlurmctldHost")).collect();
    if hosts.is_empty() {
        hosts.extend(["ControlMachine", "BackupController"].into_iter().filter_map(|key| site.slurm.get(key)));
    }
    let address = site.config.service.address(&site.slurm);
    let (service, _) = address.rsplit_once(':')?;
    let [primary, _, ..] = hosts[..] else { return None };
    let shares_host = service == site.slurm.controller() || primary.split('(').next() == Some(service);
    shares_host.then(|| {
        CHECK.warning(format!(
            "the service is on the primary controller, {service}: if that host fails, records wait and advice stops. \
             Run it on another host, and name that as [service] address in ratio.toml"
        ))
    })
}

pub fn check(site: &Site, service: &ServiceHealth) -> Vec<Finding> {
    // The check of slurmctld tells of a failure here.
    let pings = commands::output_of_any_status("scontrol", &["ping"]).unwrap_or_default();
    let advised = service.controllers_advised.as_ref();
    let advised = advised.filter(|_| site.slurm.has(SUBMIT, "ratio") && service.uptime_seconds >= SETTLED_SECONDS);
    let judge = |(host, state): (&str, &str)| match advised {
        _ if state != "UP" => CHECK.warning(format!("the slurmctld on {host} is down")),
        None => CHECK.ok(format!("the slurmctld on {host} is up")),
        Some(advised) if advised.iter().any(|asker| is_named(asker, host)) => {
            CHECK.ok(format!("the slurmctld on {host} gets advice"))
        }
        Some(_) => CHECK.problem(format!(
            "the slurmctld on {host} gets no advice from the service: give it this release and the same ratio.toml, \
             restart it, and look for `ratio:` in its log"
        )),
    };
    let lines = pings.lines().filter_map(|line| line.strip_prefix("Slurmctld(")?.split_once(") at "));
    lines.filter_map(|(_, rest)| rest.trim().split_once(" is ")).map(judge).collect()
}

/// slurm.conf may give a controller's short name, its full one, `localhost`, or a list of such.
fn is_named(host: &str, names: &str) -> bool {
    names.split(',').any(|name| name == "localhost" || name.split('.').next() == host.split('.').next())
}
