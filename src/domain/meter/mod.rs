//! Turns the readings of a node's sensors into one figure: the widest meter that can be trusted,
//! else a sum of disjoint parts, with gaps filled and labelled.

mod agreement;
mod cards;
mod counter;
mod doubt;
mod explain;
mod history;
mod outcome;
mod pace;
mod sensor;
mod span;
#[cfg(test)]
mod tests;
mod track;
mod tree;
mod trouble;
mod witness;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

pub use self::explain::{Explanation, Verdict};
use self::outcome::{Outcome, Tick};
pub use self::sensor::{Observation, Rank, Reading, Sensor, Zone};
use self::span::Lately;
use self::track::Track;
use self::tree::{Role, Tree};
use super::energy::{Boundary, Microjoules};
use super::measurement::{GpuEnergy, LONGEST_HOLD_SECONDS, Measurement};
use super::time::Clock;

/// Several times what the largest node has, and a bound on the ledger's size.
const MAX_SENSORS: usize = 256;
/// The two clocks drift by far less between samples.
const CLOCK_STEP_SECONDS: f64 = 2.0;

/// What the site has said about a node's meter.
#[derive(Clone, Debug)]
pub struct Setup {
    /// Only these may be counted. Empty: any.
    pub pinned: Vec<WildMatch>,
    pub ignored: Vec<WildMatch>,
    pub extra_watts: f64,
    /// Added to what the sensors show, as a part of it.
    pub loss: f64,
    pub boundary: Option<Boundary>,
    /// The most that the node can draw.
    pub max_watts: Option<f64>,
    /// How long a meter is watched before it may be found smaller than its own parts.
    pub evidence_seconds: f64,
}

impl Default for Setup {
    fn default() -> Self {
        let (pinned, ignored) = (Vec::new(), Vec::new());
        Self { pinned, ignored, extra_watts: 0.0, loss: 0.0, boundary: None, max_watts: None, evidence_seconds: 10.0 }
    }
}

impl Setup {
    fn pins(&self, sensor: &Sensor) -> bool {
        self.pinned.iter().any(|pattern| pattern.matches(&sensor.id))
    }

    pub fn ignores(&self, id: &str) -> bool {
        self.ignored.iter().any(|pattern| pattern.matches(id))
    }
}

/// All that must be remembered from one measurement to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MeterState {
    last: Option<Clock>,
    /// In the order of the tree.
    tracks: Vec<Track>,
    /// The size of the wall clock's latest step, and when it was seen.
    clock_step: Option<(f64, f64)>,
    pin_failed: bool,
    /// The watts of the processors, the memory and the GPUs together.
    recent_parts: Option<Lately>,
}

impl MeterState {
    /// The energy since the previous call. None where no sensor can be used.
    pub fn advance(&mut self, seen: &[Observation], setup: &Setup, now: Clock) -> Option<Measurement> {
        let interval = self.tick(now);
        self.enrol(seen, setup, interval.end);
        let before: Vec<_> = self.tracks.iter().map(|track| track.watts().filter(|_| track.is_healthy())).collect();
        let (mut outcomes, news, parts) = self.observe(seen, &before, setup, interval);
        self.compare_with_parts(parts, interval, setup);
        self.choose(setup, interval.end);
        self.follow_witnesses(&before, &news, parts, &mut outcomes, interval);
        self.add_up(&outcomes, setup, interval)
    }

    /// Whether a slow sensor is counted, so that [`awaits`](Self::awaits) is worth asking.
    pub fn is_slow(&self) -> bool {
        self.slow_tracks().next().is_some()
    }

    /// True while a slow sensor has nothing new. A sample that can wait should: its interval will
    /// then be metered rather than extrapolated.
    pub fn awaits(&self, seen: &[Observation], now: Clock) -> bool {
        let waited = self.last.map_or(f64::INFINITY, |last| now.uptime.saturating_sub(last.uptime).as_secs_f64());
        let stands = |track: &Track| find(seen, &track.sensor.id).is_some_and(|seen| track.repeats(seen));
        waited < LONGEST_HOLD_SECONDS - 4.0 && self.is_slow() && self.slow_tracks().all(stands)
    }

    fn slow_tracks(&self) -> impl Iterator<Item = &Track> {
        self.in_role(Role::Counted).filter(|track| track.is_healthy() && track.slow_period().is_some())
    }

    fn in_role(&self, role: Role) -> impl Iterator<Item = &Track> {
        self.tracks.iter().filter(move |track| track.role == role)
    }

    /// Only the uptime measures time, so a step of the wall clock is noted and changes nothing.
    fn tick(&mut self, now: Clock) -> Tick {
        let last = self.last.unwrap_or(now);
        let uptime = now.uptime.max(last.uptime);
        let interval = Tick { start: last.uptime.as_secs_f64(), end: uptime.as_secs_f64() };
        let step = now.wall.seconds_since(last.wall) - interval.seconds();
        if step.abs() > CLOCK_STEP_SECONDS {
            self.clock_step = Some((step, interval.end));
        }
        self.last = Some(Clock { uptime, ..now });
        interval
    }

    fn enrol(&mut self, seen: &[Observation], setup: &Setup, now: f64) {
        self.tracks.retain(|track| {
            let missed = || track.watts().is_some() && track.is_usable(now);
            !setup.ignores(&track.sensor.id) && (find(seen, &track.sensor.id).is_some() || missed())
        });
        let mut changed = false;
        for Observation { sensor, .. } in seen.iter().filter(|seen| !setup.ignores(&seen.sensor.id)) {
            match self.tracks.iter().position(|track| track.sensor.id == sensor.id) {
                Some(index) if self.tracks[index].sensor == *sensor => continue,
                Some(index) => self.tracks[index].sensor = sensor.clone(),
                None if self.tracks.len() < MAX_SENSORS => self.tracks.push(Track::new(sensor.clone())),
                None => {}
            }
            changed = true;
        }
        if changed {
            self.tracks.sort_by_cached_key(|track| (track.sensor.zone, track.sensor.rank, track.sensor.id.clone()));
        }
    }

    fn choose(&mut self, setup: &Setup, now: f64) {
        let tracks = &self.tracks;
        let cover = |admits: &dyn Fn(&Track) -> bool| {
            Some(Tree { tracks, admits }.cover(Zone::Node)).filter(|cover| !cover.is_empty())
        };
        let believed = |track: &Track| track.is_usable(now) && !track.comparison.too_small;
        let pinned = cover(&|track| setup.pins(&track.sensor) && track.is_usable(now));
        self.pin_failed = pinned.is_none() && !setup.pinned.is_empty();
        let counted = pinned
            .or_else(|| cover(&|track| believed(track) && !track.sensor.is_blurred()))
            .or_else(|| cover(&believed))
            .unwrap_or_default();
        let whole = counted.first().is_some_and(|&index| tracks[index].sensor.zone.is_whole());
        let parts = if whole { Tree { tracks, admits: Track::is_healthy }.parts() } else { Vec::new() };
        for (index, track) in self.tracks.iter_mut().enumerate() {
            track.role = match (counted.contains(&index), parts.contains(&index)) {
                (true, _) => Role::Counted,
                (_, true) => Role::Part,
                _ => Role::Spare,
            };
            if let Some(counter) = &mut track.counter {
                counter.on_the_books &= track.role == Role::Counted;
            }
        }
    }

    fn add_up(&mut self, outcomes: &[Outcome], setup: &Setup, interval: Tick) -> Option<Measurement> {
        let mut sum = Measurement::default();
        for (track, &outcome) in self.tracks.iter_mut().zip(outcomes) {
            let Outcome { metered, inferred, correction, missing } = outcome;
            let inferred = inferred + missing.map_or(Microjoules::ZERO, |seconds| track.fill(seconds));
            if track.role == Role::Counted {
                sum.energy.metered += metered;
                sum.energy.inferred += inferred;
                sum.correction += correction;
            }
            let energy = metered + inferred;
            sum.apus.extend(track.sensor.as_apu(energy).filter(|_| track.is_usable(interval.end)));
            match track.sensor.zone {
                _ if track.role == Role::Spare => {}
                Zone::Cpu => *sum.cpu.get_or_insert_default() += energy,
                Zone::Dram => *sum.dram.get_or_insert_default() += energy,
                Zone::Gpu(card) => match sum.gpus.last_mut() {
                    Some(gpu) if gpu.card == card => gpu.energy += energy,
                    _ => sum.gpus.push(GpuEnergy { card, energy }),
                },
                _ => {}
            }
        }
        let whole = self.in_role(Role::Counted).next()?.sensor.zone.is_whole();
        fit_parts(&mut sum);
        sum.energy.assigned =
            Microjoules::from_joules(self.declared(setup, sum.energy.total().joules(), interval.seconds()));
        sum.encloses_gpus = whole;
        sum.unmetered_gpus = whole && self.lacks_a_gpu(&sum.gpus);
        (sum.meter, sum.boundary) = (self.meter_name(), self.boundary(setup));
        self.place_cards(&mut sum);
        Some(sum)
    }

    fn lacks_a_gpu(&self, metered: &[GpuEnergy]) -> bool {
        // The driver's list of cards is complete by itself.
        let by_driver =
            self.in_role(Role::Part).any(|t| matches!(t.sensor.zone, Zone::Gpu(_)) && t.sensor.rank < Rank::Last);
        self.tracks
            .iter()
            .filter(|track| !by_driver || track.sensor.rank < Rank::Last)
            .any(|track| matches!(track.sensor.zone, Zone::Gpu(card) if metered.iter().all(|gpu| gpu.card != card)))
    }

    fn meter_name(&self) -> String {
        self.in_role(Role::Counted).map(|track| track.sensor.id.as_str()).collect::<Vec<_>>().join("+")
    }

    /// What the site declares on top of `sensed` over `seconds`, both in joules. It is what the pinned
    /// sensors miss, which a meter that stands in for them may well hold.
    fn declared(&self, setup: &Setup, sensed: f64, seconds: f64) -> f64 {
        if self.pin_failed { 0.0 } else { sensed * setup.loss + setup.extra_watts * seconds }
    }

    fn boundary(&self, setup: &Setup) -> Boundary {
        setup.boundary.clone().filter(|_| !self.pin_failed).unwrap_or_else(|| {
            let mut zones: Vec<_> = self.in_role(Role::Counted).map(|track| track.sensor.zone.to_string()).collect();
            zones.dedup();
            zones.join("+").try_into().unwrap_or_default()
        })
    }
}

fn find<'a>(seen: &'a [Observation], id: &str) -> Option<&'a Observation> {
    seen.iter().find(|seen| seen.sensor.id == id)
}

/// Sensors tick at different moments, so over a short interval the parts can exceed their whole.
fn fit_parts(sum: &mut Measurement) {
    let whole = sum.energy.total();
    let gpus = sum.gpus.iter_mut().map(|gpu| &mut gpu.energy);
    let parts: Vec<_> = sum.cpu.iter_mut().chain(&mut sum.dram).chain(gpus).collect();
    let together: Microjoules = parts.iter().map(|part| **part).sum();
    if together > whole {
        for part in parts {
            *part = part.scaled(whole, together);
        }
    }
}
