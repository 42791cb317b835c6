//! The uids of the histories' owners, since the hook knows a submitter by uid alone.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use nix::unistd::User;

use crate::domain::advice::Owner;

/// The site's directory may only be down. But an imported history can name thousands who have left for good.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(600);
/// Advice waits while a slow directory is asked.
const RETRIES_AT_ONCE: usize = 20;

#[derive(Debug)]
pub struct Owners {
    look_up: fn(&str) -> Option<u32>,
    uids: HashMap<String, u32>,
    /// When each is asked for again, and the pause before that.
    unknown: HashMap<String, (Instant, Duration)>,
}

impl Default for Owners {
    fn default() -> Self {
        Self::with(|name| User::from_name(name).ok().flatten().map(|user| user.uid.as_raw()).or(name.parse().ok()))
    }
}

impl Owners {
    pub fn with(look_up: fn(&str) -> Option<u32>) -> Self {
        Self { look_up, uids: HashMap::new(), unknown: HashMap::new() }
    }

    /// None for a name that does not resolve, until [`Owners::retry`] has given it.
    pub fn named(&mut self, name: &str) -> Option<Owner> {
        if name.is_empty() {
            return Some(Owner::Site);
        }
        if !self.uids.contains_key(name) && !self.unknown.contains_key(name) {
            self.ask(name, Instant::now(), FIRST_RETRY);
        }
        self.uids.get(name).copied().map(Owner::User)
    }

    /// Asks again for the names whose time has come, and gives those that resolve now.
    pub fn retry(&mut self, now: Instant) -> HashSet<String> {
        let due = self.unknown.extract_if(|_, (due, _)| *due <= now).take(RETRIES_AT_ONCE).collect::<Vec<_>>();
        let resolves = |(name, (_, pause)): (String, (_, Duration))| {
            self.ask(&name, now, (2 * pause).min(SLOWEST_RETRY)).then_some(name)
        };
        due.into_iter().filter_map(resolves).collect()
    }

    fn ask(&mut self, name: &str, now: Instant, pause: Duration) -> bool {
        let found = (self.look_up)(name);
        match found {
            Some(uid) => drop(self.uids.insert(name.into(), uid)),
            None => drop(self.unknown.insert(name.into(), (now + pause, pause))),
        }
        found.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;

    #[test]
    fn a_name_that_is_gone_is_asked_for_ever_more_rarely_but_never_given_up() {
        static ASKED: AtomicU32 = AtomicU32::new(0);
        let mut owners = Owners::with(|_| (ASKED.fetch_add(1, Relaxed) == 12).then_some(2001));
        assert!(owners.named("carol").is_none() && owners.named("carol").is_none());
        let start = owners.unknown["carol"].0 - FIRST_RETRY;
        let found = (0..5000).find(|&second| !owners.retry(start + Duration::from_secs(second)).is_empty());
        // 1 + 2 + ... + 512, and twice 600.
        assert_eq!(found, Some(2223));
        assert!(matches!(owners.named("carol"), Some(Owner::User(2001))));
    }
}
