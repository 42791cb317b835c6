//! Measures a node for about a second, with the code and the processes that slurmd uses.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use super::source::Host;
use super::{MeterState, Sensors, Supervisor, now};
use crate::config::SensorSettings;
use crate::domain::meter::Explanation;

/// Often enough to time the ticks of a 10 Hz counter.
const STEP: Duration = Duration::from_millis(10);
const SHORTEST: Duration = Duration::from_millis(1050);
/// For counters that have not shown their rate by then.
const LONGEST: Duration = Duration::from_millis(1600);

/// `root` holds `sys`. The calling program must be `sratio`.
pub fn survey(settings: &SensorSettings, root: &Path) -> io::Result<Explanation> {
    let program = env::current_exe()?;
    let scratch = nix::unistd::mkdtemp(&env::temp_dir().join("sratio-sensors.XXXXXX"))?;
    let host = Host { root: root.into(), settings: settings.clone(), thorough: true };
    let explanation = watch(Supervisor::on(host.clone(), program, &scratch), Sensors::on(host, &scratch));
    fs::remove_dir_all(scratch)?;
    Ok(explanation)
}

fn watch(mut supervisor: Supervisor, mut sensors: Sensors) -> Explanation {
    let mut step = || {
        supervisor.tend();
        thread::sleep(STEP);
        supervisor.all_have_spoken()
    };
    while !step() {}
    sensors.setup.evidence_seconds = 0.0;
    let mut state = MeterState::default();
    let started = Instant::now();
    loop {
        let elapsed = started.elapsed();
        sensors.measure(&mut state, now());
        if elapsed >= LONGEST || (elapsed >= SHORTEST && state.knows_every_rate()) {
            return state.explain(&sensors.setup);
        }
        step();
    }
}
