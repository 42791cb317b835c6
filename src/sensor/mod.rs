//! Finds and reads a node's energy sensors.
//!
//! RAPL and Cray counters cannot block, so whoever measures reads them. Every other source can, and
//! has a process of its own: `supervisor` keeps it running, `process` is its body, and `feed` is the
//! file through which its readings come.

mod cray;
mod device;
pub(crate) mod dials;
mod feed;
mod feed_forms;
pub mod gpus;
mod hwmon;
mod ignores;
pub mod ipmi;
mod nvml;
pub mod process;
mod rapl;
pub mod redfish;
mod release;
pub mod site;
mod source;
mod stderr;
mod supervisor;
mod survey;
mod sysfs;
mod worker;

use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::Uid;

use self::feed::FeedReader;
pub(crate) use self::release::release_gpus;
use self::source::Host;
pub use self::source::{Failure, Source};
pub use self::supervisor::Supervisor;
pub(crate) use self::supervisor::sratio_program;
pub use self::survey::survey;
use crate::clock::now;
use crate::config::SensorSettings;
use crate::domain::gpu_use::CardLoad;
use crate::domain::measurement::Measurement;
pub use crate::domain::meter::MeterState;
use crate::domain::meter::{Observation, Setup};
use crate::domain::time::Clock;

/// Drivers can be loaded after slurmd starts. A new one takes two searches to count: for its process, and for its feed.
const SEARCH_EVERY: Duration = Duration::from_secs(25);
/// The longest that a source which keeps failing is left alone, unless it asks for more.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What can stand before the colon of a sensor's id.
pub(crate) fn families() -> impl Iterator<Item = &'static str> {
    let single =
        ["cray", "rapl", "rapl-mmio", nvml::FAMILY, ipmi::FAMILY, ipmi::xcc::FAMILY, redfish::FAMILY, site::FAMILY];
    single.into_iter().chain(hwmon::families())
}

pub struct Sensors {
    host: Host,
    setup: Setup,
    feed_dir: PathBuf,
    direct: Vec<Box<dyn Source + Send>>,
    feeds: Vec<FeedReader>,
    loads: Vec<(Duration, CardLoad)>,
    /// When the sensors were looked for, and as whom.
    searched: (Duration, Uid),
}

impl Sensors {
    /// Call it as root. The files stay open, for the moments in which slurmstepd is someone else.
    pub fn open(settings: &SensorSettings, feed_dir: &Path) -> Self {
        Self::on(Host::this_node(settings), feed_dir)
    }

    fn on(host: Host, feed_dir: &Path) -> Self {
        let mut sensors = Self {
            setup: host.settings.setup(),
            host,
            feed_dir: feed_dir.into(),
            direct: Vec::new(),
            feeds: Vec::new(),
            loads: Vec::new(),
            searched: (now().uptime, Uid::effective()),
        };
        sensors.search();
        sensors
    }

    /// None where the node has no usable sensor. The first call on a fresh state is a baseline.
    pub fn measure(&mut self, state: &mut MeterState, now: Clock) -> Option<Measurement> {
        let seen = self.observe(now);
        state.advance(&seen, &self.setup, now)
    }

    /// The GPUs' loads as the latest measurement found them, each with the uptime at which it was read.
    pub(crate) fn take_loads(&mut self) -> Vec<(Duration, CardLoad)> {
        std::mem::take(&mut self.loads)
    }

    /// True while a slow meter has nothing new, so that a sample on the timer is better left out.
    pub fn awaits_refresh(&mut self, state: &MeterState, now: Clock) -> bool {
        state.is_slow() && state.awaits(&self.observe(now), now)
    }

    fn search(&mut self) {
        self.direct = [cray::find(&self.host.root), rapl::find(&self.host.root)].into_iter().flatten().collect();
        let wanted = source::isolated(&self.host);
        self.feeds = wanted.iter().map(|plan| FeedReader::open(&self.feed_dir, &plan.name)).collect();
    }

    fn observe(&mut self, now: Clock) -> Vec<Observation> {
        let (searched_at, searcher) = self.searched;
        if now.uptime > searched_at + SEARCH_EVERY && Uid::effective() == searcher {
            self.searched.0 = now.uptime;
            self.search();
        }
        let mut seen: Vec<_> = self.direct.iter_mut().flat_map(|source| source.read().unwrap_or_default()).collect();
        seen.iter_mut().for_each(|observation| observation.at = now.uptime);
        self.loads.clear();
        for feed in self.feeds.iter_mut().filter_map(FeedReader::latest) {
            self.loads.extend(feed.loads.into_iter().map(|load| (feed.written, load)));
            seen.extend(feed.observations);
        }
        site::place(&self.host, &mut seen);
        seen
    }
}
