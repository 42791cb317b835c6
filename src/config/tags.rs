//! `[tags]`.

use serde::{Deserialize, Serialize};

use crate::domain::tags::SiteRule;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct TagSettings {
    /// Refuse a job with a bad tag, where the default is to warn and run it.
    pub refuse_bad: bool,
    #[serde(rename = "rule")]
    pub rules: Vec<SiteRule>,
}
