//! What the sensors of a node say about each other.

use super::history::{Context, Parts};
use super::outcome::{Outcome, Tick};
use super::sensor::{Observation, Zone};
use super::span::{Lately, WattSpan};
use super::track::Track;
use super::tree::{Role, Tree, sum_watts, witnesses};
use super::trouble::Trouble;
use super::{MeterState, Setup, find};

impl MeterState {
    /// Reads the parts first, since the meters around them are judged by them. Gives each track's outcome and whether
    /// it had news.
    pub(super) fn observe(
        &mut self,
        seen: &[Observation],
        before: &[Option<f64>],
        setup: &Setup,
        interval: Tick,
    ) -> (Vec<Outcome>, Vec<bool>, Option<Parts>) {
        let wholes = self.tracks.partition_point(|track| track.sensor.zone.is_whole());
        let mut told = vec![Default::default(); self.tracks.len()];
        let context = Context { ceiling: setup.max_watts, ..Context::default() };
        for (track, told) in self.tracks.iter_mut().zip(&mut told).skip(wholes) {
            *told = track.observe(find(seen, &track.sensor.id), interval, &context);
        }
        self.find_mirrors();
        let parts = if wholes > 0 { self.sum_parts(before, interval) } else { None };
        for (index, told) in told.iter_mut().enumerate().take(wholes) {
            let context = Context { parts, has_siblings: self.has_siblings(&self.tracks[index]), ..context };
            let track = &mut self.tracks[index];
            *told = track.observe(find(seen, &track.sensor.id), interval, &context);
        }
        let (outcomes, news) = told.into_iter().unzip();
        (outcomes, news, parts)
    }

    fn has_siblings(&self, track: &Track) -> bool {
        self.tracks.iter().filter(|other| other.sensor.is_sibling(&track.sensor)).count() > 1
    }

    /// None while one of them is failing, doubted or slow: their sum then says nothing about the present.
    fn sum_parts(&mut self, before: &[Option<f64>], interval: Tick) -> Option<Parts> {
        let all = || self.tracks.iter().filter(|track| track.sensor.zone.is_part());
        let indices = Tree { tracks: &self.tracks, admits: Track::is_healthy }.parts();
        let chosen = || indices.iter().map(|&index| &self.tracks[index]);
        if indices.is_empty()
            || all().any(|track| !track.is_healthy() && track.is_usable(interval.end))
            || chosen().any(|track| track.doubt.is_some() || track.slow_period().is_some())
        {
            return None;
        }
        let watts = sum_watts(chosen())?;
        let has = |wanted: fn(Zone) -> bool| chosen().any(|track| wanted(track.sensor.zone));
        let are_complete =
            has(|zone| zone == Zone::Cpu) && has(|zone| matches!(zone, Zone::Gpu(_))) && all().all(Track::is_healthy);
        let now = WattSpan { low: watts, high: chosen().map(Track::highest_watts).sum() };
        let lately = self.recent_parts.insert(Lately::after(self.recent_parts, now, interval.end)).span();
        Some(Parts { watts, change: self.change(&indices, before), lately, are_complete })
    }

    fn change(&self, indices: &[usize], before: &[Option<f64>]) -> f64 {
        indices.iter().filter_map(|&index| Some(self.tracks[index].watts()? - before[index]?)).sum()
    }

    /// Votes, so that neither a chance meeting of two counters nor a pause between two reads decides.
    fn find_mirrors(&mut self) {
        for index in 0..self.tracks.len() {
            let track = &self.tracks[index];
            let Some(twin) = &track.sensor.twin else { continue };
            let value = |track: &Track| track.counter.as_ref().map(|counter| counter.value);
            let twin = self.tracks.iter().find(|other| other.sensor.id == *twin);
            let Some((own, other)) = value(track).zip(twin.and_then(value)) else { continue };
            let tenth_of_a_second = 0.1 * track.watts().unwrap_or(0.0).max(200.0) * 1e6;
            let vote = if own.abs_diff(other) as f64 <= tenth_of_a_second { 1 } else { -1 };
            self.tracks[index].likeness = (track.likeness + vote).clamp(-8, 8);
        }
    }

    pub(super) fn compare_with_parts(&mut self, sum: Option<Parts>, interval: Tick, setup: &Setup) {
        if !self.tracks.iter().any(|track| track.sensor.zone.is_whole()) {
            return;
        }
        let parts = Tree { tracks: &self.tracks, admits: Track::is_healthy }.parts();
        let parts_watts = parts.iter().filter_map(|&index| self.tracks[index].watts()).sum();
        // A survey lasts a second, and has no time to wait for a late meter.
        let swing = sum.filter(|_| setup.evidence_seconds > 0.0).map_or(0.0, |sum| sum.lately.high - sum.lately.low);
        // Watts that are late, or on probation, are not too small for that.
        let shown = |track: &Track| match track.doubt {
            Some(doubt) if !doubt.is_fall && track.counting().is_none() => Some(doubt.level),
            _ if track.role == Role::Counted && track.stands_since(interval.start) => {
                Some(track.watts()? + track.drift + sum.map_or(0.0, |sum| sum.change))
            }
            _ => track.watts(),
        };
        for index in 0..self.tracks.len() {
            let sensor = &self.tracks[index].sensor;
            let family = || self.tracks.iter().filter(|other| other.sensor.is_sibling(sensor));
            if sensor.zone.is_whole()
                && !sensor.is_blurred()
                && family().all(Track::is_healthy)
                && let Some(own) =
                    family().map(shown).sum::<Option<f64>>().or(family().all(Track::is_frozen).then_some(0.0))
            {
                self.tracks[index].comparison.add(own, parts_watts, swing, interval.seconds(), setup.evidence_seconds);
            }
        }
    }

    /// Moves each counted sensor that had no news by its share of the change that its witnesses saw.
    pub(super) fn follow_witnesses(
        &mut self,
        before: &[Option<f64>],
        news: &[bool],
        parts: Option<Parts>,
        outcomes: &mut [Outcome],
        interval: Tick,
    ) {
        for (index, outcome) in outcomes.iter_mut().enumerate() {
            let track = &self.tracks[index];
            if track.role != Role::Counted || (news[index] && track.counting().is_some()) {
                continue;
            }
            // A rival meter may lag or lie, so it is only asked to fill a gap.
            let speaks = matches!(track.trouble, None | Some((Trouble::Stuck, _)));
            let parts = parts.filter(|_| track.sensor.zone.is_whole() && speaks);
            let change =
                parts.map_or_else(|| self.change(&witnesses(&self.tracks, track), before), |parts| parts.change);
            let family = sum_watts(self.in_role(Role::Counted).filter(|other| other.sensor.is_sibling(&track.sensor)));
            let Some((own, family)) = track.watts().zip(family.filter(|&watts| watts > 0.0)) else { continue };
            let is_watched = parts.is_some() && !self.has_siblings(track);
            self.tracks[index].follow(change * own / family, news[index]);
            if is_watched {
                self.tracks[index].catch_up(outcome, interval);
            }
        }
    }
}
