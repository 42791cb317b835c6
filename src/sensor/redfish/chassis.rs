//! Where one chassis gives its power. Power supplies repeat the node, so nothing is added up here.

use serde_json::Value;

use super::search::{Search, last_segment, link};
use super::{FAMILY, Probe, Spot, is_gone};
use crate::config::Unit;
use crate::domain::meter::{Rank, Sensor, Zone};
use crate::sensor::site::unit_named;
use crate::sensor::source::Failure;

/// How makers name the node's sensor, in lower case without punctuation.
const NODE_SENSORS: [&str; 6] =
    ["pwrsystem", "totalpower", "powertotalpower", "syspower", "systempower", "systemboardpwrconsumption"];

impl Search<'_> {
    pub(super) fn node(&self, id: &str, chassis: &Value) -> Result<Vec<Probe>, Failure> {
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

    /// The first entry is the node's, and the others lie inside it, unless one takes the place of a disabled first.
    fn power_control(&self, id: &str, chassis: &Value) -> Result<(Option<Spot>, Vec<Probe>), Failure> {
        let (path, power) = self.follow(&chassis["Power"])?;
        let watts = |entry: &str| spot(path, &power, &format!("/PowerControl{entry}/PowerConsumedWatts"), Unit::Watts);
        let entries = power["PowerControl"].as_array().into_iter().flatten();
        let part = |(context, name, zone)| {
            let index = entries.clone().position(|entry| entry["PhysicalContext"] == context)?;
            Some(probe(&format!("{id}/{name}"), zone, Rank::Last, vec![watts(&format!("/{index}"))?]))
        };
        let parts = [("CPUSubsystem", "cpu", Zone::Cpu), ("MemorySubsystem", "memory", Zone::Dram)];
        let in_use = entries.clone().enumerate().find(|(_, entry)| !is_gone(entry));
        let whole = in_use.filter(|&(index, entry)| index == 0 || !is_part(entry));
        let whole = whole.map_or_else(String::new, |(index, _)| format!("/{index}"));
        Ok((watts(&whole), parts.into_iter().filter_map(part).collect()))
    }

    fn node_sensor(&self, chassis: &Value) -> Result<Option<Spot>, Failure> {
        let is_named = |name: &str| NODE_SENSORS.contains(&plain(name).as_str());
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
    pub(super) fn module(&self, id: &str, chassis: &Value) -> Result<Vec<Spot>, Failure> {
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

pub(super) fn probe(name: &str, zone: Zone, rank: Rank, spots: Vec<Spot>) -> Probe {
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

/// An entry of `PowerControl` that is for something inside the node.
fn is_part(entry: &Value) -> bool {
    let context = entry["PhysicalContext"].as_str();
    context.is_some_and(|context| !["Chassis", "Intake", "SystemBoard"].contains(&context))
        || is_called(entry, &["cpu", "processor", "memory", "gpu", "subsystem"])
}

pub(super) fn is_called(resource: &Value, words: &[&str]) -> bool {
    let names = ["Id", "Name"].map(|key| plain(resource[key].as_str().unwrap_or_default()));
    names.iter().any(|name| words.iter().any(|word| name.contains(word)))
}

fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}
