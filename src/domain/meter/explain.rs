//! Says what counts, why the rest does not, and what is wrong.

use serde::Serialize;

use super::counter::Counter;
use super::history::Standing;
use super::sensor::Zone;
use super::track::Track;
use super::tree::Role;
use super::trouble::Trouble;
use super::{MeterState, Setup};
use crate::domain::energy::{Boundary, Source, Sourced};
use crate::domain::receipt::SensorFault;

/// As long as from one balance to the next, so that the service hears of every incident.
const INCIDENT_SECONDS: f64 = 1800.0;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    #[serde(rename = "box")]
    pub boundary: Boundary,
    #[serde(rename = "src")]
    pub source: Source,
    /// None until every counted sensor has shown its draw.
    pub watts: Option<f64>,
    /// The part of `watts` that the site declares.
    pub declared_watts: Option<f64>,
    pub sensors: Vec<Verdict>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub id: String,
    #[serde(rename = "box")]
    pub boundary: String,
    /// The number of boundaries with a sensor that enclose this one.
    pub depth: usize,
    pub counted: bool,
    pub watts: Option<f64>,
    /// Where its counter stands.
    pub counter_j: Option<f64>,
    pub why: String,
}

impl MeterState {
    /// What is wrong with the node's sensors now, and what went wrong in the last half-hour.
    pub fn faults(&self) -> Vec<SensorFault> {
        let now = self.last.unwrap_or_default().uptime.as_secs_f64();
        let recent = |at: f64| now - at <= INCIDENT_SECONDS;
        let past = |track: &Track| {
            let incident = track.incident.filter(|&(_, at)| recent(at)).map(|(incident, _)| incident.to_string());
            let disbelieved = track.disbelieved.filter(|&(_, at)| recent(at));
            incident.or(disbelieved.map(|(watts, _)| format!("it read {} W, which was rejected", number(watts))))
        };
        let of_track = |track: &Track| match &track.trouble {
            // Many boards list a meter that they do not have.
            Some((Trouble::Zero, _)) if track.watts().is_none() => None,
            None if track.comparison.too_small => Some(TOO_SMALL.into()),
            // A first heavy job is no fault.
            None if is_on_probation(track) => past(track),
            _ => complaint(track).or_else(|| past(track)),
        };
        let matters = |track: &&Track| !matches!(track.sensor.zone, Zone::CpuRail | Zone::GpuRail);
        let of_tracks = self.tracks.iter().filter(matters).map(|track| (track.sensor.id.as_str(), of_track(track)));
        let stepped = self.clock_step.filter(|&(_, at)| recent(at));
        let others = [
            ("clock", stepped.map(|(step, _)| format!("the clock jumped by {step:+.0} s; no energy was lost"))),
            ("sensors.use", self.pin_failed.then(|| PIN_FAILED.into())),
        ];
        let fault =
            |(sensor, fault): (&str, Option<String>)| Some(SensorFault { fault: fault?, sensor: sensor.into() });
        of_tracks.chain(others).filter_map(fault).collect()
    }

    /// Whether every counter has been watched for long enough to tell its watts.
    pub fn knows_every_rate(&self) -> bool {
        self.tracks.iter().filter_map(Track::counting).all(|counter| counter.watts.is_some())
    }

    pub fn explain(&self, setup: &Setup) -> Explanation {
        let sensors = self.tracks.iter().map(|track| self.verdict(track, setup)).collect();
        let warnings = self.pin_failed.then(|| format!("[sensors] use: {PIN_FAILED}")).into_iter().collect();
        let counted = || self.in_role(Role::Counted);
        if counted().next().is_none() {
            let (boundary, source) = (Boundary::MODEL, Source::Inferred);
            return Explanation { boundary, source, watts: None, declared_watts: None, sensors, warnings };
        }
        let sensed: Option<f64> = counted().map(booked_watts).sum();
        let mut shares = Sourced { assigned: self.declared(setup, sensed.unwrap_or(0.0), 1.0), ..Sourced::default() };
        for track in counted() {
            let exact = complaint(track).is_none() && !track.sensor.is_blurred();
            *(if exact { &mut shares.metered } else { &mut shares.inferred }) += booked_watts(track).unwrap_or(0.0);
        }
        Explanation {
            boundary: self.boundary(setup),
            source: shares.source(),
            watts: sensed.map(|_| shares.total()),
            declared_watts: Some(shares.assigned).filter(|&watts| watts > 0.0),
            sensors,
            warnings,
        }
    }

    fn verdict(&self, track: &Track, setup: &Setup) -> Verdict {
        let zone = track.sensor.zone;
        let has = |wanted: &dyn Fn(Zone) -> bool| self.tracks.iter().any(|other| wanted(other.sensor.zone));
        let wholes = Zone::WHOLES.into_iter().filter(|&whole| whole < zone && has(&|other| other == whole)).count();
        let depth = match zone {
            Zone::Unknown => 0,
            Zone::CpuRail => wholes + usize::from(has(&|other| other == Zone::Cpu)),
            Zone::GpuRail => wholes + usize::from(has(&|other| matches!(other, Zone::Gpu(_)))),
            _ => wholes,
        };
        let mut why = self.reason(track, setup);
        match &track.counter {
            Some(_) if track.on_watts => why.push_str("; its watts are used in place of its counter"),
            Some(counter) if !counter.has_moved() && track.is_healthy() => why.push_str("; its counter has not moved"),
            _ => why.extend(track.slow_period().map(|period| format!("; it moves every {period:.0} s"))),
        }
        Verdict {
            id: track.sensor.id.clone(),
            boundary: zone.to_string(),
            depth,
            counted: track.role == Role::Counted,
            watts: booked_watts(track).filter(|_| track.is_healthy()),
            counter_j: track.counter.as_ref().map(|counter| counter.value as f64 / 1e6),
            why,
        }
    }

    fn reason(&self, track: &Track, setup: &Setup) -> String {
        let sensor = &track.sensor;
        let pinning = !setup.pinned.is_empty() && !self.pin_failed;
        let whole = self.in_role(Role::Counted).find(|counted| counted.sensor.zone.is_whole());
        let rival = self.tracks.iter().find(|other| other.role != Role::Spare && other.sensor.zone == sensor.zone);
        let failing_sibling = self.tracks.iter().find(|other| other.sensor.is_sibling(sensor) && !other.is_healthy());
        if let Some(complaint) = complaint(track) {
            let effect = match track.role {
                Role::Counted if track.is_healthy() => "; it counts as inferred",
                Role::Counted => "; the gap is filled and counts as inferred",
                _ => "",
            };
            return format!("{complaint}{effect}");
        }
        match (track.role, sensor.zone) {
            (Role::Counted, _) if pinning => "listed in [sensors] use".into(),
            (Role::Counted, zone) if zone.is_whole() => "the widest meter that can be trusted".into(),
            (Role::Counted, _) => "a separate part, which no trusted meter includes".into(),
            (_, Zone::Unknown) => "what it measures is unknown; if you know, add it to [[sensors.site]]".into(),
            (_, Zone::CpuRail) => "inside the processor".into(),
            (_, Zone::GpuRail) => "inside a GPU's own reading".into(),
            _ if track.is_mirror() => format!("the same counter as {}", sensor.twin.as_deref().unwrap_or_default()),
            _ if track.comparison.too_small => TOO_SMALL.into(),
            _ if sensor.is_blurred() => format!("its average over {:.0} s cannot tell jobs apart", sensor.window),
            (role, zone) => match (whole, rival, failing_sibling) {
                (Some(whole), ..) if role == Role::Part => format!("inside {}; kept as a part", whole.sensor.id),
                (_, _, Some(sibling)) => format!("incomplete without {}", sibling.sensor.id),
                (_, Some(rival), _) => format!("the same boundary as {}, which is preferred", rival.sensor.id),
                (Some(whole), ..) if whole.sensor.zone < zone => format!("inside {}", whole.sensor.id),
                _ if pinning => "not listed in [sensors] use".into(),
                _ => "the GPUs' own driver is preferred".into(),
            },
        }
    }
}

/// What is wrong with it now. The words do not change while it lasts, since each change is sent to the service.
fn complaint(track: &Track) -> Option<String> {
    let doubt = track.doubt.filter(|_| !track.is_healthy() || is_on_probation(track));
    let has_stopped =
        |counter: &Counter| counter.is_stuck() && counter.watts.is_some() && counter.slow_period().is_none();
    Some(match (&track.trouble, doubt) {
        (Some((Trouble::Absurd, _)), Some(doubt)) => {
            format!("it reads {} W, an impossible value for this node", number(doubt.first))
        }
        (Some((trouble, _)), _) => trouble.to_string(),
        (None, Some(doubt)) => {
            format!("it reads {} W, which is new for this node and has not lasted yet", number(doubt.first))
        }
        _ if track.is_behind() && track.slow_period().is_none() => {
            "its watts stay the same while the parts inside it change".into()
        }
        _ if track.on_watts && track.counter.as_ref().is_some_and(has_stopped) => "its counter is stuck".into(),
        _ => format!("its counter rises at {:.0}% of its own watts", 100.0 * track.disagreement()?),
    })
}

fn is_on_probation(track: &Track) -> bool {
    track.counting().is_none() && track.doubt.is_some_and(|doubt| doubt.standing == Standing::Unusual)
}

/// Watts on probation are booked, though they are not kept as the sensor's draw.
fn booked_watts(track: &Track) -> Option<f64> {
    let on_probation = track.doubt.filter(|_| track.is_healthy() && track.counting().is_none());
    on_probation.map(|doubt| doubt.level).or(track.watts())
}

/// Garbage can have hundreds of digits.
fn number(watts: f64) -> String {
    if watts.abs() < 1e9 { format!("{watts:.0}") } else { format!("{watts:.1e}") }
}

const TOO_SMALL: &str = "it reads less than the parts inside it";
const PIN_FAILED: &str = "these sensors fail or are incomplete, so others are chosen";
