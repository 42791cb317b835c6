//! Tags such as `ra:0.98`: their grammar, and which channel wins.

mod key;
mod near_miss;
pub mod reports;
mod rules;
#[cfg(test)]
mod tests;
mod value;
mod words;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::key::Key;
pub(crate) use self::near_miss::did_you_mean;
pub use self::rules::{JobNames, SiteRule, SiteTags, site_tags};
pub(crate) use self::value::without_sample;
pub use self::value::{Work, app_name};
use super::text::{decimal, printable};
use super::tuning::{BadSetting, Wish};

/// Per channel. Slurm itself refuses a comment of more than 1,024 bytes.
pub const MAX_TAG_BYTES: usize = 4096;

/// Where a tag came from, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Channel {
    /// `sratio tag`, from the running job.
    Reported,
    /// `--ra` and `--cf`.
    Option,
    Comment,
    /// `SRATIO_TAGS`.
    Variable,
    SiteRule,
    /// A column of a runs table.
    Imported,
}

/// A job's tags as they were typed, by channel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Channels {
    /// In the form of [`reports`].
    pub reported: String,
    pub options: String,
    /// None when a node was not told the comment, which is not the same as an empty one.
    pub comment: Option<String>,
    pub variable: String,
}

impl Channels {
    /// The variable that a user sets, and under which its value travels to the nodes.
    pub const VARIABLE: &str = "SRATIO_TAGS";

    /// The text for [`Channels::options`], from the values of `--ra` and `--cf`.
    pub fn options(value_of: impl Fn(Key) -> Option<String>) -> Result<String, BadTag> {
        let values = [Key::Ra, Key::Cf].map(|key| (key, value_of(key)));
        if values.iter().all(|(_, value)| value.is_none()) {
            return Ok(String::new());
        }
        let mut tags = Tags::default();
        for (key, value) in values {
            if let Some(long) = value.as_ref().filter(|value| value.len() > MAX_TAG_BYTES) {
                return Err(BadTag::new(key, long, format!("is longer than {MAX_TAG_BYTES} bytes")));
            }
            value.map_or(Ok(()), |value| tags.set(key, value.trim(), Channel::Option))?;
        }
        let given = [(Key::Ra, tags.ra), (Key::Cf, tags.cf)].into_iter();
        Ok(given.filter_map(|(key, value)| Some(format!("{key}:{}", value?))).collect::<Vec<_>>().join(" "))
    }
}

/// What a job's tags say. None means that nobody said, and the default holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tags {
    pub ra: Option<f64>,
    pub cf: Option<f64>,
    pub app: Option<String>,
    pub work: Option<Work>,
    pub acc: Option<f64>,
    pub latency_seconds: Option<f64>,
    pub auto_partition: bool,
    pub advice_off: bool,
    pub edge_beta: Option<f64>,
    pub q_fidelity: Option<f64>,
    pub q_t1_seconds: Option<f64>,
    pub q_depth: Option<f64>,
    pub q_qubits: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tune: Option<Wish>,
    /// The channel that won each key, bad values included.
    pub channels: BTreeMap<Key, Channel>,
    pub bad: Vec<BadTag>,
    /// The channels that travel through the nodes were lost, so a default may stand where the job had a tag.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

/// A value that could not be read, with the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{key}:{value} {problem}")]
pub struct BadTag {
    pub key: Key,
    /// Shortened, and safe to print.
    pub value: String,
    pub problem: String,
}

impl BadTag {
    fn new(key: Key, value: &str, problem: String) -> Self {
        Self { key, value: printable(&value.chars().take(40).collect::<String>()), problem }
    }
}

/// A refusal of text that can only be meant as tags, such as `sratio tag`'s arguments.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TagsError {
    #[error(transparent)]
    Bad(#[from] BadTag),
    #[error("{0:?} is not a tag: {advice}", advice = near_miss::advice(.0, |_| true))]
    Unknown(String),
    #[error("the tags are longer than {MAX_TAG_BYTES} bytes")]
    TooLong,
}

impl Tags {
    /// Weighs a job's channels against each other and the site's rules (see [`site_tags`]).
    pub fn resolve(channels: &Channels, site: &str) -> Self {
        let mut tags = Self::default();
        let texts = [
            (Channel::Reported, channels.reported.as_str()),
            (Channel::Option, &channels.options),
            (Channel::Comment, channels.comment.as_deref().unwrap_or_default()),
            (Channel::Variable, &channels.variable),
            (Channel::SiteRule, site),
        ];
        for (channel, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            tags.fill(text, channel);
        }
        tags
    }

    /// Reads text in which every word has to be a good tag.
    pub fn parse_strictly(text: &str, channel: Channel) -> Result<Self, TagsError> {
        if text.len() > MAX_TAG_BYTES {
            return Err(TagsError::TooLong);
        }
        let mut tags = Self::default();
        for word in words::split(text) {
            match word {
                words::Word::Tag(key, value) => tags.set(key, value, channel)?,
                words::Word::Other(other) => {
                    return Err(TagsError::Unknown(other.chars().take(40).collect()));
                }
            }
        }
        Ok(tags)
    }

    /// Reads one value as its key demands, over any that the key had.
    pub fn set(&mut self, key: Key, value: &str, channel: Channel) -> Result<(), BadTag> {
        self.channels.insert(key, channel);
        self.assign(key, value).map_err(|problem| BadTag::new(key, value, problem))
    }

    /// A project alone only labels the job.
    pub fn is_tagged(&self) -> bool {
        self.channels.keys().any(|&key| key != Key::Project)
    }

    /// What a tagged job finds in `SRATIO_RA` and `SRATIO_CF`. A bad value is left out, not replaced.
    pub fn environment(&self) -> [(&'static str, Option<String>); 2] {
        let value = |key, declared: Option<f64>| {
            let is_good = self.is_tagged() && self.bad.iter().all(|bad| bad.key != key);
            is_good.then(|| decimal(declared.unwrap_or(1.0)))
        };
        [("SRATIO_RA", value(Key::Ra, self.ra)), ("SRATIO_CF", value(Key::Cf, self.cf))]
    }

    /// Sets the keys that no stronger channel has. Within a channel the last word wins.
    fn fill(&mut self, text: &str, channel: Channel) {
        let last = words::last(text);
        // Comments belong to other tools too, so only these four keys claim one.
        let is_ours = channel != Channel::Comment
            || [Key::Ra, Key::Cf, Key::App, Key::Tune].iter().any(|&key| last[key as usize].is_some());
        for &(key, value) in last.iter().flatten() {
            let allowed = if channel == Channel::Reported { key.is_result() } else { is_ours || key == Key::Project };
            if !allowed || self.channels.contains_key(&key) {
                continue;
            }
            match self.set(key, value, channel) {
                Ok(()) => {}
                // A label does not enter the score, so a bad one must not cost the job its score.
                Err(_) if key == Key::Project => _ = self.channels.remove(&key),
                Err(bad) => self.bad.push(bad),
            }
        }
    }

    fn assign(&mut self, key: Key, text: &str) -> Result<(), String> {
        match key {
            Key::Ra => self.ra = Some(value::required_fraction(text)?),
            Key::Cf => self.cf = Some(value::complexity(text)?),
            Key::App => self.app = Some(value::name(text, "app:lstm")?),
            Key::Project => self.project = Some(value::name(text, "project:thesis")?),
            Key::Work => self.work = Some(value::work(text)?),
            Key::Acc => self.acc = Some(value::fraction(text)?),
            Key::Latency => self.latency_seconds = Some(value::seconds(text)?),
            Key::Part => self.auto_partition = value::switch(text, "auto", "off")?,
            Key::Advice => self.advice_off = value::switch(text, "off", "on")?,
            Key::Tune => self.tune = Some(text.parse().map_err(|bad: BadSetting| bad.to_string())?),
            Key::EdgeBeta => self.edge_beta = Some(value::non_negative(text)?),
            Key::QFidelity => self.q_fidelity = Some(value::required_fraction(text)?),
            Key::QT1 => self.q_t1_seconds = Some(value::seconds(text)?),
            Key::QDepth => self.q_depth = Some(value::count(text)?),
            Key::QQubits => self.q_qubits = Some(value::count(text)?),
        }
        Ok(())
    }
}

impl TagsError {
    /// For `sratio tag`, which takes only results.
    pub(crate) fn for_results(&self) -> String {
        match self {
            Self::Unknown(word) => format!("{word:?} is not a tag: {}", near_miss::advice(word, Key::is_result)),
            other => other.to_string(),
        }
    }
}

/// The last word for each key in `text`: it means the same, without other tools' words.
pub fn latest(text: &str) -> String {
    let word = |&(key, value): &(Key, &str)| {
        let quote = if key.takes_a_name() && value.contains(words::is_separator) { "\"" } else { "" };
        format!("{key}:{quote}{value}{quote}")
    };
    words::last(text).iter().flatten().map(word).collect::<Vec<_>>().join(";")
}

/// The start of `text`, which says the same and is still seen to be too long. A variable that is too large to pass to
/// a program fails the prolog, and Slurm then drains the node.
pub(crate) fn for_prolog(text: &str) -> &str {
    let end = (2 * MAX_TAG_BYTES..text.len()).find(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(text.len())]
}
