//! The site's rules, which tag jobs by account, partition or name.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Channel, Tags, TagsError};

/// One `[[tags.rule]]`. It applies when all of its patterns, which take `*` and `?`, match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SiteRule {
    pub account: Option<String>,
    pub partition: Option<String>,
    pub job_name: Option<String>,
    pub tags: SiteTags,
}

/// Tags that were checked when the settings were loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SiteTags(String);

impl TryFrom<String> for SiteTags {
    type Error = TagsError;

    fn try_from(text: String) -> Result<Self, TagsError> {
        Tags::parse_strictly(&text, Channel::SiteRule)?;
        Ok(Self(text))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct JobNames<'a> {
    pub account: &'a str,
    pub partition: &'a str,
    pub job_name: &'a str,
}

/// The tags of every rule that matches, in order, so that a later rule overrides an earlier one.
pub fn site_tags(rules: &[SiteRule], job: JobNames<'_>) -> String {
    let fits = |pattern: &Option<String>, name| pattern.as_ref().is_none_or(|p| WildMatch::new(p).matches(name));
    let matching = rules.iter().filter(|rule| {
        fits(&rule.account, job.account) && fits(&rule.partition, job.partition) && fits(&rule.job_name, job.job_name)
    });
    matching.map(|rule| rule.tags.0.as_str()).collect::<Vec<_>>().join(";")
}
