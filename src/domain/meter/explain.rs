//! Says what counts, why the rest does not, and what is wrong.

use serde::Serialize;

use super::sensor::Zone;
use super::track::Track;
use super::tree::{Role, sum_watts};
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
        let of_track = |track: &Track| match (&track.trouble, track.incident) {
            // Many boards list a meter that they do not have.
            (Some((Trouble::Zero, _)), _) if track.watts().is_none() => None,
            (Some((trouble, _)), _) => Some(trouble.to_string()),
            _ if track.comparison.too_small => Some(TOO_SMALL.into()),
            (_, incident) => incident.filter(|&(_, at)| recent(at)).map(|(incident, _)| incident.to_string()),
        };
        let matters = |track: &&Track| !matches!(track.sensor.zone, Zone::CpuRail | Zone::GpuRail);
        let of_tracks = self.tracks.iter().filter(matters).map(|track| (track.sensor.id.as_str(), of_track(track)));
        let stepped = self.clock_step.filter(|&(_, at)| recent(at));
        let others = [
            ("clock", stepped.map(|(step, _)| format!("the wall clock stepped by {step:+.0} s; no energy was lost"))),
            ("sensors.use", self.pin_failed.then(|| PIN_FAILED.into())),
        ];
        let fault =
            |(sensor, fault): (&str, Option<String>)| Some(SensorFault { fault: fault?, sensor: sensor.into() });
        of_tracks.chain(others).filter_map(fault).collect()
    }

    /// Whether every counter has been watched for long enough to tell its watts.
    pub fn knows_every_rate(&self) -> bool {
        self.tracks.iter().filter_map(|track| track.counter.as_ref()).all(|counter| counter.watts.is_some())
    }

    pub fn explain(&self, setup: &Setup) -> Explanation {
        let sensors = self.tracks.iter().map(|track| self.verdict(track, setup)).collect();
        let warnings = self.pin_failed.then(|| format!("[sensors] use: {PIN_FAILED}")).into_iter().collect();
        let counted = || self.in_role(Role::Counted);
        if counted().next().is_none() {
            let (boundary, source) = (Boundary::MODEL, Source::Inferred);
            return Explanation { boundary, source, watts: None, declared_watts: None, sensors, warnings };
        }
        let sensed = sum_watts(counted());
        let mut shares = Sourced { assigned: self.declared(setup, sensed.unwrap_or(0.0), 1.0), ..Sourced::default() };
        for track in counted() {
            let exact = track.is_healthy() && !track.sensor.is_blurred();
            *(if exact { &mut shares.metered } else { &mut shares.inferred }) += track.watts().unwrap_or(0.0);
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
            Some(counter) if !counter.has_moved() && track.is_healthy() => why.push_str("; its counter has not moved"),
            Some(counter) => why.extend(counter.slow_period().map(|period| format!("; it moves every {period:.0} s"))),
            None => {}
        }
        Verdict {
            id: track.sensor.id.clone(),
            boundary: zone.to_string(),
            depth,
            counted: track.role == Role::Counted,
            watts: track.watts().filter(|_| track.is_healthy()),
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
        if let Some((trouble, _)) = &track.trouble {
            let filled = if track.role == Role::Counted { "; the gap is filled and counts as inferred" } else { "" };
            return format!("{trouble}{filled}");
        }
        match (track.role, sensor.zone) {
            (Role::Counted, _) if pinning => "pinned by [sensors] use".into(),
            (Role::Counted, zone) if zone.is_whole() => "the widest meter that can be trusted".into(),
            (Role::Counted, _) => "a disjoint part, with no trusted meter around it".into(),
            (_, Zone::Unknown) => "what it encloses is unknown; if you know, declare it in [[sensors.site]]".into(),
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
                _ if pinning => "not among those pinned by [sensors] use".into(),
                _ => "the GPUs' own driver is preferred".into(),
            },
        }
    }
}

const TOO_SMALL: &str = "it reads less than the parts inside it";
const PIN_FAILED: &str = "it names no complete set of working sensors, so the choice is automatic";
