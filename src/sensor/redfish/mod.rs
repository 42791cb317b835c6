//! The BMC's figures over Redfish.

mod chassis;
mod client;
mod discover;
mod search;
mod tls;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use self::client::Client;
use self::search::Search;
use super::source::{Failure, Host, Opened, Plan, Source};
use crate::config::Unit;
use crate::domain::meter::{Observation, Reading, Sensor};

pub(super) const FAMILY: &str = "redfish";
const ROOT: &str = "/redfish/v1/";
/// A resource that is missing from this many polls in a row is gone, and the BMC is searched anew.
const MOST_MISSES: u32 = 3;
/// A large server lists dozens of chassis and hundreds of sensors, at several requests a second.
const DISCOVERY: Duration = Duration::from_secs(120);

pub(super) fn plan(host: &Host) -> Option<Plan> {
    let settings = &host.settings.redfish;
    let plan = Plan::new(host, FAMILY, settings.poll_seconds);
    // Each request has its own time-out.
    settings.url.as_ref().map(|_| Plan { patience: DISCOVERY + 2 * plan.patience, ..plan })
}

/// Where a value stands: a resource, and a JSON pointer into it.
#[derive(Clone, Debug)]
struct Spot {
    path: String,
    pointer: String,
    unit: Unit,
}

struct Probe {
    sensor: Sensor,
    /// Watts, a counter, or one of each.
    spots: Vec<Spot>,
}

/// A tree of Redfish resources.
pub trait Service {
    /// Its address, for messages.
    fn base(&self) -> &str;

    /// None where it has no such resource.
    fn get(&self, path: &str) -> Result<Option<Value>, Failure>;
}

pub struct Bmc<S> {
    service: S,
    probes: Vec<Probe>,
    /// Resources that failed during the search, and may have held a better figure.
    unread: Vec<String>,
    misses: u32,
}

pub(super) fn open(host: &Host) -> Opened {
    let client = Client::new(&host.settings.redfish, host.timeout())?;
    Ok(Box::new(Bmc::discover(client, host.settings.redfish.chassis.as_deref())?))
}

impl<S: Service> Bmc<S> {
    pub fn discover(service: S, chassis: Option<&str>) -> Result<Self, Failure> {
        let search = Search::of(&service);
        let probes = discover::probes(&search, chassis)?;
        let unread = search.into_unread();
        Ok(Self { service, probes, unread, misses: 0 })
    }
}

impl<S: Service> Source for Bmc<S> {
    fn read(&mut self) -> Result<Vec<Observation>, Failure> {
        let mut resources = BTreeMap::new();
        let earlier_misses = std::mem::take(&mut self.misses);
        for Spot { path, .. } in self.probes.iter().flat_map(|probe| &probe.spots) {
            if !resources.contains_key(path) {
                let resource = match self.service.get(path) {
                    Ok(Some(resource)) => Ok(resource),
                    Ok(None) => {
                        self.misses = earlier_misses + 1;
                        let cause = format!("the BMC no longer has {path}");
                        if self.misses >= MOST_MISSES {
                            return Err(cause.into());
                        }
                        Err(cause)
                    }
                    // A busy BMC drops a request now and then, which is no reason to search it again.
                    Err(failure) if failure.pause.is_zero() => Err(failure.cause),
                    Err(refused) => return Err(refused),
                };
                resources.insert(path, resource);
            }
        }
        let observe = |probe: &Probe| {
            let reading = probe.spots.iter().try_fold(Reading::default(), |reading, spot| {
                let resource = resources[&spot.path].as_ref().map_err(Clone::clone)?;
                let value = spot.value(resource).ok_or_else(|| format!("{} has no reading now", spot.path))?;
                let Reading { microjoules, watts, .. } = spot.unit.reading(value);
                let reset = resource["SensorResetTime"].as_str().map_or(0, |time| crc32fast::hash(time.as_bytes()));
                let epoch = if microjoules.is_some() { reset.into() } else { reading.epoch };
                Ok(Reading { microjoules: microjoules.or(reading.microjoules), watts: watts.or(reading.watts), epoch })
            });
            Observation::new(probe.sensor.clone(), reading)
        };
        Ok(self.probes.iter().map(observe).collect())
    }

    /// Only the first is tried, since a broken resource may take the whole time-out.
    fn is_outdated(&self) -> bool {
        self.unread.first().is_some_and(|path| self.service.get(path).is_ok())
    }
}

impl Spot {
    /// BMCs also send numbers as strings, and keep the last value of a sensor that is gone.
    fn value(&self, resource: &Value) -> Option<f64> {
        let entry = self.pointer.rsplit_once('/').and_then(|(entry, _)| resource.pointer(entry))?;
        let value = resource.pointer(&self.pointer).filter(|_| !is_gone(resource) && !is_gone(entry))?;
        value
            .as_f64()
            .or_else(|| value.as_str()?.trim().parse().ok())
            .filter(|value| value.is_finite() && *value >= 0.0)
    }
}

fn is_gone(resource: &Value) -> bool {
    matches!(resource["Status"]["State"].as_str(), Some("Absent" | "Disabled" | "UnavailableOffline"))
}
