//! Ids in `[sensors] ignore` that match nothing, so that the sensor which was meant still counts.

use wildmatch::WildMatch;

use super::{Sensors, site};
use crate::domain::time::Clock;

impl Sensors {
    /// Only of families that this node has: one ratio.toml serves all kinds of node. An ignored sensor of the site's
    /// is never started, and so cannot be looked for.
    pub(crate) fn unmatched_ignores(&mut self, now: Clock) -> Vec<String> {
        let mut patterns = self.host.settings.ignore.clone();
        patterns.retain(|pattern| family(pattern).is_some_and(|family| family != site::FAMILY));
        if !patterns.is_empty() {
            let seen = self.observe(now);
            let ids = || seen.iter().map(|seen| seen.sensor.id.as_str());
            patterns.retain(|pattern| {
                let forms = [pattern, &format!("{pattern}:*")].map(|form| WildMatch::new(form));
                ids().any(|id| family(id) == family(pattern))
                    && !ids().any(|id| forms.iter().any(|form| form.matches(id)))
            });
        }
        patterns
    }
}

fn family(id: &str) -> Option<&str> {
    id.split_once(':').map(|(family, _)| family)
}
