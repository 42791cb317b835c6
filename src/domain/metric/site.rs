//! `[metric]`: what the site declares about its apps and partitions.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Reference, Weights};
use crate::domain::job::Job;
use crate::domain::tags::{Channel, Key, Tags, Work, app_name, without_sample};

/// In `generic-names`, stands for every UUID.
const ANY_UUID: &str = "<uuid>";
const GENERIC_NAMES: [&str; 8] = ["wrap", "bash", "sh", "interactive", "submitit", "sbatch", "allocation", ANY_UUID];

/// The runs that compare with each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct History {
    /// Empty for a shared app, and for runs imported without a user.
    pub owner: String,
    pub app: String,
    pub unit: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct MetricSettings {
    generic_names: Vec<String>,
    weights: Weights,
    #[serde(rename = "app", deserialize_with = "by_app_name")]
    apps: BTreeMap<String, AppSettings>,
    #[serde(rename = "partition")]
    modules: BTreeMap<String, Module>,
}

impl Default for MetricSettings {
    fn default() -> Self {
        Self {
            generic_names: GENERIC_NAMES.map(String::from).into(),
            weights: Weights::default(),
            apps: BTreeMap::new(),
            modules: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AppSettings {
    /// All users' runs of the app form one history.
    pub shared: bool,
    pub weights: Option<Weights>,
    /// Watts per second of latency, for jobs that do not tag it.
    #[serde(deserialize_with = "edge_beta")]
    pub edge_beta: Option<f64>,
    reference: Option<NamedReference>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct NamedReference {
    #[serde(default, deserialize_with = "work")]
    work: Work,
    #[serde(deserialize_with = "duration")]
    time: f64,
    #[serde(default, deserialize_with = "some_duration")]
    latency: Option<f64>,
}

/// A partition's hardware, as far as it bears on accuracy.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Module {
    /// The most that any job can reach here.
    #[serde(deserialize_with = "fraction")]
    pub accuracy: Option<f64>,
    #[serde(deserialize_with = "fraction")]
    pub q_fidelity: Option<f64>,
    #[serde(rename = "q-t1", deserialize_with = "some_duration")]
    pub q_t1_seconds: Option<f64>,
    #[serde(rename = "q-gate-time", deserialize_with = "duration")]
    pub q_gate_seconds: f64,
    #[serde(deserialize_with = "crate::domain::model::watts")]
    pub cryo_watts: f64,
}

static UNDECLARED: Module =
    Module { accuracy: None, q_fidelity: None, q_t1_seconds: None, q_gate_seconds: 100.0 * 1e-9, cryo_watts: 0.0 };

impl Default for Module {
    fn default() -> Self {
        UNDECLARED.clone()
    }
}

impl MetricSettings {
    pub fn app(&self, name: &str) -> Option<&AppSettings> {
        self.apps.get(name)
    }

    pub fn module(&self, partition: &str) -> &Module {
        self.modules.get(partition).unwrap_or(&UNDECLARED)
    }

    pub fn weights(&self, app: &str) -> Weights {
        self.app(app).and_then(|app| app.weights).unwrap_or(self.weights)
    }

    pub fn is_shared(&self, app: &str) -> bool {
        self.app(app).is_some_and(|app| app.shared)
    }

    /// The `app` tag, else the job's name unless that is generic.
    pub fn app_of(&self, tags: &Tags, job_name: &str) -> Option<String> {
        let is_generic = |name: &str| {
            let matches = |generic: &String| generic.eq_ignore_ascii_case(name) || generic == ANY_UUID && is_uuid(name);
            name.is_empty() || self.generic_names.iter().any(matches)
        };
        tags.app.clone().or_else(|| Some(app_name(without_sample(job_name))).filter(|name| !is_generic(name)))
    }

    pub fn history(&self, job: &Job) -> Option<History> {
        let app = self.app_of(&job.tags, &job.name)?;
        let owner = if self.is_shared(&app) { String::new() } else { job.user.clone() };
        Some(History { owner, app, unit: job.tags.work.clone().unwrap_or_default().unit })
    }

    /// The figures that the site gives as the app's reference, if they are in this history's unit.
    pub fn reference(&self, history: &History) -> Option<Reference> {
        let named = self.app(&history.app)?.reference.as_ref().filter(|named| named.work.unit == history.unit)?;
        let (work, seconds, latency_seconds) = (named.work.amount, named.time, named.latency);
        Some(Reference { work, seconds, latency_seconds, named: true, ..Reference::default() })
    }
}

fn is_uuid(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && name.bytes().all(|b| b == b'-' || b.is_ascii_hexdigit())
}

fn by_app_name<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, AppSettings>, D::Error> {
    let written = BTreeMap::<String, AppSettings>::deserialize(input)?;
    Ok(written.into_iter().map(|(name, settings)| (app_name(&name), settings)).collect())
}

/// Reads a number or a string as the tag `key` would be read, so that settings and tags take the same values.
fn as_tag<'de, D: Deserializer<'de>>(input: D, key: Key) -> Result<Tags, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "must be a number or a string")]
    enum Written {
        Number(f64),
        Text(String),
    }
    let text = match Written::deserialize(input)? {
        Written::Number(number) => number.to_string(),
        Written::Text(text) => text,
    };
    let mut tags = Tags::default();
    tags.set(key, &text, Channel::SiteRule).map_err(|bad| de::Error::custom(bad.problem))?;
    Ok(tags)
}

fn fraction<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    Ok(as_tag(input, Key::Ra)?.ra)
}

fn edge_beta<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    Ok(as_tag(input, Key::EdgeBeta)?.edge_beta)
}

fn work<'de, D: Deserializer<'de>>(input: D) -> Result<Work, D::Error> {
    Ok(as_tag(input, Key::Work)?.work.unwrap_or_default())
}

fn some_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    Ok(as_tag(input, Key::Latency)?.latency_seconds)
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Ok(some_duration(input)?.unwrap_or_default())
}
