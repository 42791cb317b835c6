//! This machine's two clocks.

use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};

use crate::domain::time::Clock;

pub fn now() -> Clock {
    let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default();
    Clock { wall: SystemTime::now().into(), uptime }
}
