//! Which of a BMC's chassis speaks for this node. Chassis nest, so only one is taken.

use serde_json::{Value, json};

use super::chassis::{is_called, probe};
use super::search::{Search, last_segment, link};
use super::{Probe, ROOT};
use crate::domain::meter::{Rank, Zone};
use crate::domain::text::printable;
use crate::sensor::source::Failure;

/// Types of chassis that lie inside a node. Some makers also give one of them to the main board.
const PARTS: [&str; 3] = ["Card", "Component", "Module"];
const NOT_A_NODE: [&str; 6] = ["Zone", "StorageEnclosure", "Rack", "RackGroup", "Row", "Pod"];

/// Its id and its resource.
type Chassis = (String, Value);

pub(super) fn probes(search: &Search<'_>, chassis_id: Option<&str>) -> Result<Vec<Probe>, Failure> {
    let or_failure = |cause: String| search.first_failure().unwrap_or(cause);
    let root = search.get(ROOT)?;
    let collection = link(&root["Chassis"])
        .ok_or_else(|| or_failure(format!("{} is not a Redfish service", search.service.base())))?;
    let mut chassis = Vec::new();
    for path in search.members(collection)?.iter().filter(|path| chassis_id.is_none_or(|id| id == last_segment(path))) {
        chassis.push((printable(last_segment(path)), search.get(path)?));
    }
    // A sled comes before its enclosure, and otherwise the outermost first.
    chassis.sort_by_key(|(_, body)| {
        (systems(body).is_empty(), !is_of_type(body, &["Sled", "Blade"]), link(&body["Links"]["ContainedBy"]).is_some())
    });
    let mut probes = one_node(search, chassis.iter().filter(|(_, body)| chassis_id.is_some() || may_be_node(body)))?;
    if probes.is_empty() {
        for (id, body) in chassis.iter().filter(|(id, _)| id.contains("ProcessorModule")) {
            probes.push(probe(id, Zone::Module, Rank::Second, search.module(id, body)?));
        }
    }
    if probes.is_empty() {
        let boards: Vec<_> = chassis.iter().filter_map(|one| as_main_board(one, chassis.len() == 1)).collect();
        probes = one_node(search, boards.iter())?;
    }
    if probes.is_empty() || probes.iter().any(|probe| probe.spots.is_empty()) {
        let which = chassis_id.map_or("no chassis".into(), |id| format!("no chassis called {id}"));
        return Err(or_failure(format!("{which} of the BMC gives this account the node's power")).into());
    }
    if let Some(cause) = search.first_failure().filter(|_| chassis_id.is_none())
        && may_serve_several(search, &root, &chassis)?
    {
        return Err(format!("{cause}, and that may be this node's; set [sensors.redfish] chassis").into());
    }
    Ok(probes)
}

fn one_node<'c>(search: &Search<'_>, candidates: impl Iterator<Item = &'c Chassis>) -> Result<Vec<Probe>, Failure> {
    let mut probes = Vec::new();
    let mut chosen: Option<&Chassis> = None;
    for candidate @ (id, body) in candidates {
        let rival = chosen.filter(|(_, first)| !systems(body).is_empty() && systems(first) != systems(body));
        let found = if chosen.is_none() || rival.is_some() { search.node(id, body)? } else { Vec::new() };
        if let Some((first, _)) = rival.filter(|_| !found.is_empty()) {
            return Err(format!("the BMC serves several nodes ({first}, {id}); set [sensors.redfish] chassis").into());
        } else if !found.is_empty() {
            (probes, chosen) = (found, Some(candidate));
        }
    }
    Ok(probes)
}

/// A GPU tray is listed as a system too, so their number alone does not tell.
fn may_serve_several(search: &Search<'_>, root: &Value, chassis: &[Chassis]) -> Result<bool, Failure> {
    if !chassis.iter().any(|(_, body)| is_of_type(body, &["Sled", "Blade", "Enclosure"])) {
        return Ok(false);
    }
    Ok(link(&root["Systems"]).map(|systems| search.members(systems)).transpose()?.is_none_or(|all| all.len() != 1))
}

fn may_be_node(chassis: &Value) -> bool {
    systems(chassis).len() <= 1 && !is_of_type(chassis, &PARTS) && !is_of_type(chassis, &NOT_A_NODE)
}

/// An adapter is a card of the same system too, so one that may be an adapter counts only through `PowerControl`.
fn as_main_board((id, body): &Chassis, is_alone: bool) -> Option<Chassis> {
    let names = json!({"Id": id, "Name": body["Name"]});
    if !is_of_type(body, &PARTS) || systems(body).len() > 1 || is_called(&names, &["hgx", "gpu"]) {
        None
    } else if is_alone || is_called(&names, &["baseboard", "motherboard", "mainboard", "systemboard"]) {
        Some((id.clone(), body.clone()))
    } else {
        (systems(body).len() == 1).then(|| (id.clone(), json!({"Links": body["Links"], "Power": body["Power"]})))
    }
}

fn is_of_type(chassis: &Value, types: &[&str]) -> bool {
    chassis["ChassisType"].as_str().is_some_and(|kind| types.contains(&kind))
}

fn systems(chassis: &Value) -> Vec<&str> {
    chassis["Links"]["ComputerSystems"].as_array().into_iter().flatten().filter_map(link).collect()
}
