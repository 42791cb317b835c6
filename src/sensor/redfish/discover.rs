//! Finds, by following links, the few resources that speak for this node. Chassis nest and power
//! supplies repeat the node, so nothing is added up here.

use std::time::Instant;

use serde_json::Value;

use super::{DISCOVERY, FAMILY, Probe, Service, Spot};
use crate::config::Unit;
use crate::domain::meter::{Rank, Sensor, Zone};
use crate::domain::text::printable;
use crate::sensor::site::unit_named;
use crate::sensor::source::Failure;

const MAX_MEMBERS: usize = 1024;
/// Chassis that lie inside a node, or hold many.
const NOT_A_NODE: [&str; 9] =
    ["Card", "Component", "Module", "Zone", "StorageEnclosure", "Rack", "RackGroup", "Row", "Pod"];
/// How makers name the node's sensor, in lower case without punctuation.
const NODE_SENSORS: [&str; 6] =
    ["pwrsystem", "totalpower", "powertotalpower", "syspower", "systempower", "systemboardpwrconsumption"];

pub(super) fn probes(service: &dyn Service, chassis_id: Option<&str>) -> Result<Vec<Probe>, Failure> {
    let search = Search { service, started: Instant::now() };
    let root = search.get("/redfish/v1/")?;
    let collection = link(&root["Chassis"]).ok_or_else(|| format!("{} is no Redfish service", service.base()))?;
    let mut chassis = Vec::new();
    for path in search.members(collection)?.iter().filter(|path| chassis_id.is_none_or(|id| id == last_segment(path))) {
        chassis.push((printable(last_segment(path)), search.get(path)?));
    }
    // A sled comes before its enclosure, and otherwise the outermost first.
    chassis.sort_by_key(|(_, body)| {
        let sled = matches!(body["ChassisType"].as_str(), Some("Sled" | "Blade"));
        (systems(body).is_empty(), !sled, link(&body["Links"]["ContainedBy"]).is_some())
    });
    let mut probes = Vec::new();
    let mut chosen: Option<&(String, Value)> = None;
    for candidate @ (id, body) in chassis.iter().filter(|(_, body)| chassis_id.is_some() || may_be_node(body)) {
        let rival = chosen.filter(|(_, first)| !systems(body).is_empty() && systems(first) != systems(body));
        let found = if chosen.is_none() || rival.is_some() { search.node(id, body)? } else { Vec::new() };
        if let Some((first, _)) = rival.filter(|_| !found.is_empty()) {
            return Err(format!("the BMC serves several nodes ({first}, {id}); set [sensors.redfish] chassis").into());
        } else if !found.is_empty() {
            (probes, chosen) = (found, Some(candidate));
        }
    }
    if probes.is_empty() {
        for (id, body) in chassis.iter().filter(|(id, _)| id.contains("ProcessorModule")) {
            probes.push(probe(id, Zone::Module, Rank::Second, search.module(id, body)?));
        }
    }
    if probes.is_empty() || probes.iter().any(|probe| probe.spots.is_empty()) {
        let which = chassis_id.map_or("no chassis".into(), |id| format!("no chassis called {id}"));
        return Err(format!("{which} of the BMC gives this account the node's power").into());
    }
    Ok(probes)
}

struct Search<'a> {
    service: &'a dyn Service,
    started: Instant,
}

impl Search<'_> {
    /// Null for a link that leads nowhere.
    fn get(&self, path: &str) -> Result<Value, Failure> {
        if self.started.elapsed() > DISCOVERY {
            return Err("the BMC is too slow to search; set [sensors.redfish] chassis".to_owned().into());
        }
        Ok(self.service.get(path)?.unwrap_or_default())
    }

    fn follow<'v>(&self, reference: &'v Value) -> Result<(&'v str, Value), Failure> {
        link(reference).map_or(Ok(("", Value::Null)), |path| Ok((path, self.get(path)?)))
    }

    fn members(&self, collection: &str) -> Result<Vec<String>, Failure> {
        let mut members = Vec::new();
        let mut next = Some(collection.to_owned());
        while let Some(path) = next.filter(|_| members.len() < MAX_MEMBERS) {
            let page = self.get(&path)?;
            let known = members.len();
            members.extend(page["Members"].as_array().into_iter().flatten().filter_map(link).map(str::to_owned));
            next = page["Members@odata.nextLink"].as_str().filter(|_| members.len() > known).map(str::to_owned);
        }
        members.truncate(MAX_MEMBERS);
        Ok(members)
    }

    fn node(&self, id: &str, chassis: &Value) -> Result<Vec<Probe>, Failure> {
        let (path, metrics) = self.follow(&chassis["EnvironmentMetrics"])?;
        let modern = spot(path, &metrics, "/PowerWatts/Reading", Unit::Watts);
        let joules = spot(path, &metrics, "/EnergyJoules/Reading", Unit::Joules);
        let kwh = spot(path, &metrics, "/EnergykWh/Reading", Unit::KilowattHours);
        // The newer resource wins, unless it only repeats a coarse IPMI sensor, which is not typed as power.
        let origin = metrics["PowerWatts"]["DataSourceUri"].as_str().map(|path| self.get(path)).transpose()?;
        let coarse = origin.is_some_and(|origin| origin["ReadingType"].as_str().is_some_and(|kind| kind != "Power"));
        let (legacy, parts) = self.power_control(id, chassis)?;
        let watts = match if coarse { legacy.or(modern) } else { modern.or(legacy) } {
            None => self.node_sensor(chassis)?,
            watts => watts,
        };
        // Even whole watt-hours are many seconds apart, and then the watts tell jobs apart better.
        let splits_watt_hours = |kwh: f64| (kwh * 1e3 - (kwh * 1e3).round()).abs() > 1e-3;
        let fine = |kwh: &Spot| watts.is_none() || kwh.value(&metrics).is_some_and(splits_watt_hours);
        let counter = joules.or(kwh.filter(fine));
        let spots: Vec<_> = watts.into_iter().chain(counter).collect();
        let node = (!spots.is_empty()).then(|| probe(id, Zone::Node, Rank::Second, spots));
        Ok(node.map(|node| std::iter::once(node).chain(parts).collect()).unwrap_or_default())
    }

    /// The first entry is the node's, and the others lie inside it.
    fn power_control(&self, id: &str, chassis: &Value) -> Result<(Option<Spot>, Vec<Probe>), Failure> {
        let (path, power) = self.follow(&chassis["Power"])?;
        let watts = |entry: &str| spot(path, &power, &format!("/PowerControl{entry}/PowerConsumedWatts"), Unit::Watts);
        let entries = power["PowerControl"].as_array().into_iter().flatten();
        let part = |(context, name, zone)| {
            let index = entries.clone().position(|entry| entry["PhysicalContext"] == context)?;
            Some(probe(&format!("{id}/{name}"), zone, Rank::Last, vec![watts(&format!("/{index}"))?]))
        };
        let parts = [("CPUSubsystem", "cpu", Zone::Cpu), ("MemorySubsystem", "memory", Zone::Dram)];
        Ok((watts("/0").or_else(|| watts("")), parts.into_iter().filter_map(part).collect()))
    }

    fn node_sensor(&self, chassis: &Value) -> Result<Option<Spot>, Failure> {
        let is_named = |name: &str| {
            let plain: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
            NODE_SENSORS.contains(&plain.to_lowercase().as_str())
        };
        let mut paths = self.sensors(chassis)?;
        paths.sort_by_key(|path| !is_named(last_segment(path)));
        for path in paths {
            let body = self.get(&path)?;
            let whole = is_named(last_segment(&path))
                || body["Name"].as_str().is_some_and(is_named)
                || body["PhysicalContext"] == "Chassis";
            if let Some(spot) = sensor_spot(&path, &body).filter(|spot| whole && spot.unit == Unit::Watts) {
                return Ok(Some(spot));
            }
        }
        Ok(None)
    }

    /// A Grace Hopper or Grace Blackwell module. Its limits too are typed as power, so the name decides.
    fn module(&self, id: &str, chassis: &Value) -> Result<Vec<Spot>, Failure> {
        let stem = id.trim_start_matches("HGX_");
        let names = [format!("{stem}_Power_0"), format!("{stem}_Energy_0")];
        let mut spots = Vec::new();
        for path in self.sensors(chassis)?.iter().filter(|path| names.iter().any(|name| path.ends_with(name))) {
            spots.extend(sensor_spot(path, &self.get(path)?));
        }
        Ok(spots)
    }

    fn sensors(&self, chassis: &Value) -> Result<Vec<String>, Failure> {
        link(&chassis["Sensors"]).map_or(Ok(Vec::new()), |collection| self.members(collection))
    }
}

fn probe(name: &str, zone: Zone, rank: Rank, spots: Vec<Spot>) -> Probe {
    Probe { sensor: Sensor::new(format!("{FAMILY}:{name}"), zone, rank), spots }
}

/// Only where there is a reading now; a BMC that has none often says zero.
fn spot(path: &str, resource: &Value, pointer: &str, unit: Unit) -> Option<Spot> {
    let spot = Spot { path: path.into(), pointer: pointer.into(), unit };
    spot.value(resource).is_some_and(|value| value > 0.0).then_some(spot)
}

/// The unit is surer than the type: some makers type watts as current, and flags as power.
fn sensor_spot(path: &str, sensor: &Value) -> Option<Spot> {
    let unit = match (sensor["ReadingUnits"].as_str(), sensor["ReadingType"].as_str()) {
        (Some(units), _) => unit_named(units)?,
        (None, Some("Power")) => Unit::Watts,
        (None, Some("EnergyJoules")) => Unit::Joules,
        (None, _) => return None,
    };
    spot(path, sensor, "/Reading", unit)
}

fn may_be_node(chassis: &Value) -> bool {
    systems(chassis).len() <= 1 && chassis["ChassisType"].as_str().is_none_or(|kind| !NOT_A_NODE.contains(&kind))
}

fn systems(chassis: &Value) -> Vec<&str> {
    chassis["Links"]["ComputerSystems"].as_array().into_iter().flatten().filter_map(link).collect()
}

fn link(reference: &Value) -> Option<&str> {
    reference["@odata.id"].as_str()
}

fn last_segment(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}
