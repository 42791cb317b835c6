//! The way from the service's database to the submit hook's memory.

mod publisher;

use std::path::Path;

pub use self::publisher::Publisher;
use crate::config::Config;
use crate::domain::advice::{Request, Verdict};

/// The submit hook's copy of what the service has published.
#[derive(Debug, Default)]
pub struct Advisor {}

impl Advisor {
    /// Takes in whatever is new in `state_dir`. For a thread of its own, a few times a second.
    pub fn refresh(&self, _state_dir: &Path) {}

    /// Reads memory only, and never waits for [`Advisor::refresh`].
    pub fn review(&self, _request: &Request, _config: &Config) -> Verdict {
        Verdict::default()
    }
}
