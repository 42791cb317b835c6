//! `[sensors]`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, de};
use wildmatch::WildMatch;

use crate::domain::energy::Boundary;
use crate::domain::meter::Setup;
use crate::domain::model::watts;

/// Each costs a process.
const MAX_SITE_SENSORS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SensorSettings {
    /// Patterns of the sensor ids that may be counted.
    #[serde(rename = "use")]
    pub pinned: Vec<String>,
    pub ignore: Vec<String>,
    #[serde(deserialize_with = "watts")]
    pub extra_watts: f64,
    #[serde(deserialize_with = "percent")]
    pub loss_percent: f64,
    /// What the figure encloses once the declared watts and losses are in it.
    pub boundary: Option<Boundary>,
    /// The most that the node can draw. Unset, it is not written: an earlier release would refuse the key.
    #[serde(deserialize_with = "ceiling", skip_serializing_if = "Option::is_none")]
    pub max_node_watts: Option<f64>,
    #[serde(deserialize_with = "seconds")]
    pub timeout_seconds: f64,
    pub nvml_library: Option<PathBuf>,
    /// Some BMCs call their power reading deactivated and give good watts all the same.
    pub ipmi_accept_deactivated: bool,
    pub redfish: RedfishSettings,
    #[serde(deserialize_with = "site_sensors")]
    pub site: Vec<SiteSensor>,
}

impl Default for SensorSettings {
    fn default() -> Self {
        Self {
            pinned: Vec::new(),
            ignore: Vec::new(),
            extra_watts: 0.0,
            loss_percent: 0.0,
            boundary: None,
            max_node_watts: None,
            timeout_seconds: 10.0,
            nvml_library: None,
            ipmi_accept_deactivated: false,
            redfish: RedfishSettings::default(),
            site: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RedfishSettings {
    /// Redfish is off without one.
    pub url: Option<String>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub pinned_certificate: Option<PathBuf>,
    /// The id of this node's chassis, where one BMC serves several nodes.
    pub chassis: Option<String>,
    #[serde(deserialize_with = "seconds")]
    pub poll_seconds: f64,
}

impl Default for RedfishSettings {
    fn default() -> Self {
        Self {
            url: None,
            user: None,
            password_file: None,
            ca_file: None,
            pinned_certificate: None,
            chassis: None,
            poll_seconds: 2.0,
        }
    }
}

/// A command or a file of the site's that gives watts or joules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SiteSensor {
    pub name: String,
    pub boundary: SiteBoundary,
    /// For `gpu`: the minor number of the card's device file.
    #[serde(default)]
    pub card: u32,
    pub unit: Unit,
    /// A program and its arguments; no shell reads them.
    #[serde(default)]
    pub command: Vec<String>,
    pub file: Option<PathBuf>,
    /// The text that stands before the number, where there is more than a number.
    pub after: Option<String>,
    #[serde(default = "one", deserialize_with = "seconds")]
    pub poll_seconds: f64,
    /// A file that was last written longer ago holds no reading.
    #[serde(default, deserialize_with = "some_seconds")]
    pub max_age_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SiteBoundary {
    Node,
    Cpu,
    Dram,
    Gpu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    #[serde(rename = "uW")]
    Microwatts,
    #[serde(rename = "mW")]
    Milliwatts,
    #[serde(rename = "W", alias = "watts", alias = "Watts", alias = "w")]
    Watts,
    #[serde(rename = "kW", alias = "KW", alias = "kw")]
    Kilowatts,
    #[serde(rename = "uJ")]
    Microjoules,
    #[serde(rename = "mJ")]
    Millijoules,
    #[serde(rename = "J", alias = "joules", alias = "Joules")]
    Joules,
    #[serde(rename = "Wh", alias = "W.h")]
    WattHours,
    #[serde(rename = "kWh", alias = "kW.h", alias = "KWh", alias = "KWH", alias = "kwh")]
    KilowattHours,
}

impl SensorSettings {
    pub fn setup(&self) -> Setup {
        let patterns = |ids: &[String]| {
            // A family's name stands for all its sensors.
            let forms = ids.iter().flat_map(|id| [id.clone(), format!("{id}:*")]);
            forms.map(|pattern| WildMatch::new(&pattern)).collect()
        };
        Setup {
            pinned: patterns(&self.pinned),
            ignored: patterns(&self.ignore),
            extra_watts: self.extra_watts,
            loss: self.loss_percent / 100.0,
            boundary: self.boundary.clone(),
            max_watts: self.max_node_watts,
            ..Setup::default()
        }
    }

    /// Puts the node's name for `{node}`, so that one line serves a whole cluster.
    pub(super) fn name_node(&mut self, node: &str) {
        let redfish = &mut self.redfish;
        let mut texts: Vec<_> = redfish.url.iter_mut().chain(&mut redfish.chassis).collect();
        let mut paths: Vec<_> = redfish.password_file.iter_mut().chain(&mut redfish.pinned_certificate).collect();
        for sensor in &mut self.site {
            texts.extend(sensor.command.iter_mut().chain(&mut sensor.after));
            paths.extend(&mut sensor.file);
        }
        texts.into_iter().for_each(|text| *text = text.replace("{node}", node));
        paths.into_iter().for_each(|path| *path = path.to_string_lossy().replace("{node}", node).into());
    }
}

fn site_sensors<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<SiteSensor>, D::Error> {
    let sensors = Vec::<SiteSensor>::deserialize(input)?;
    if sensors.len() > MAX_SITE_SENSORS {
        return Err(de::Error::custom(format!("a node can have at most {MAX_SITE_SENSORS} site sensors")));
    }
    for (index, SiteSensor { name, command, file, .. }) in sensors.iter().enumerate() {
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let problem = if !plain || !(1..=32).contains(&name.len()) {
            "needs a name of up to 32 letters, digits, - and _"
        } else if sensors[..index].iter().any(|earlier| earlier.name == *name) {
            "is named twice"
        } else if command.is_empty() == file.is_none() {
            "needs either a command or a file"
        } else {
            continue;
        };
        return Err(de::Error::custom(format!("the site sensor {name:?} {problem}")));
    }
    Ok(sensors)
}

fn one() -> f64 {
    1.0
}

pub(super) fn within<'de, D: Deserializer<'de>>(
    input: D,
    range: RangeInclusive<f64>,
    unit: &str,
) -> Result<f64, D::Error> {
    Some(f64::deserialize(input)?)
        .filter(|value| range.contains(value))
        .ok_or_else(|| de::Error::custom(format!("must be from {} to {} {unit}", range.start(), range.end())))
}

fn percent<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(input, 0.0..=100.0, "percent")
}

fn ceiling<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    within(input, 1.0..=1e6, "watts").map(Some)
}

fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(input, 0.1..=3600.0, "seconds")
}

fn some_seconds<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Seconds(#[serde(deserialize_with = "seconds")] f64);
    Ok(Option::<Seconds>::deserialize(input)?.map(|Seconds(seconds)| seconds))
}
