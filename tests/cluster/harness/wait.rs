use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine; only a failing test ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value. The pauses grow, since most probes start a process.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(10);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
