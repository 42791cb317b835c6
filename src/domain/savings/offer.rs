//! What each lever could have saved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Comparison, Judge, MeteredRun, Name};
use crate::domain::factors::{Factors, Footprint};
use crate::domain::report::{Amount, tidy};
use crate::domain::tuning::Setting;

/// The part of some energy that a change would save: the low end of its range, the best figure and the high end.
pub type Gain = [f64; 3];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub lever: String,
    #[serde(flatten)]
    pub amount: Amount,
    /// These two are for a lever that rests on comparisons: its 90% range, and the energy that has any.
    pub range_j: Option<[f64; 2]>,
    pub compared_j: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OnOffer {
    pub levers: Vec<Offer>,
    /// Of the levers that are known.
    pub total: Amount,
}

impl OnOffer {
    pub const PARTITIONS: &str = "other_partitions";
    pub const POINTS: &str = "operating_points";
    pub const IDLE: &str = "idle_nodes";

    pub fn of<'a>(levers: impl Iterator<Item = (&'a str, Potential)>) -> Self {
        let mut total = None::<Footprint>;
        let levers = levers.map(|(lever, Potential { saved, range, compared })| {
            saved.iter().for_each(|saved| total.get_or_insert_default().add(saved, 1.0));
            Offer {
                lever: lever.into(),
                amount: saved.as_ref().map(Amount::from).unwrap_or_default(),
                range_j: compared.map(|_| range.map(tidy)),
                compared_j: compared.map(tidy),
            }
        });
        Self { levers: levers.collect(), total: total.as_ref().map(Amount::from).unwrap_or_default() }
    }
}

/// The running sum of one lever. It is unknown until something is added.
#[derive(Clone, Copy, Debug, Default)]
pub struct Potential {
    saved: Option<Footprint>,
    range: [f64; 2],
    compared: Option<f64>,
}

impl Potential {
    pub fn add(&mut self, footprint: &Footprint, times: f64) {
        self.saved.get_or_insert_default().add(footprint, times);
    }

    /// `saved` is what the best figure of `gain` comes to, on so many `joules`.
    pub fn add_compared(&mut self, joules: f64, [low, _, high]: Gain, saved: &Footprint) {
        self.add(saved, 1.0);
        self.range = [self.range[0] + low * joules, self.range[1] + high * joules];
        *self.compared.get_or_insert(0.0) += joules;
    }
}

impl Judge<'_> {
    /// Advice does not tell a trend from a move. Where the runs contradict its `gain` once the trend is removed, theirs
    /// counts, if it is clear among so many `apps`.
    pub fn confirm(&self, gain: Gain, runs: &[MeteredRun], [home, other]: [Name; 2], apps: usize) -> Option<Gain> {
        let unpriced = Factors::new(Vec::new());
        let Comparison { energy, .. } = Judge { factors: &unpriced, ..*self }.partitions(runs, home, other);
        let seen = [-1.0, 0.0, 1.0].map(|side| (energy.saved() + side * energy.margin()) / energy.untouched);
        if energy.untouched > 0.0 && seen[2] < gain[0] {
            return (energy.saved() > energy.bar(apps)).then_some(seen);
        }
        Some(gain)
    }
}

/// The settings that one app has tried on one partition, each against the hardware's own.
pub struct Points(BTreeMap<Setting, Comparison>);

impl Points {
    pub fn of(runs: &[MeteredRun], partition: Name, judge: &Judge<'_>) -> Self {
        // Runs from beside the period must not count as uses of the factors of their time.
        let unpriced = Factors::new(Vec::new());
        let mut tried = Judge { factors: &unpriced, ..*judge }.settings(runs, partition);
        tried.retain(|_, comparison| comparison.runs > 0 && comparison.energy.untouched > 0.0);
        Self(tried)
    }

    /// The best setting for runs at `now`, with its gain. None where nothing is known, and no setting where none is
    /// clearly better. The more `apps` are asked, the more of them are lucky.
    pub fn best(&self, now: Option<Setting>, max_slowdown: f64, apps: usize) -> Option<(Option<Setting>, Gain)> {
        let parts = |Comparison { energy, .. }: &Comparison| {
            [energy.used, energy.margin(), energy.bar(apps * self.0.len())].map(|joules| joules / energy.untouched)
        };
        let [from, its_margin, its_bar] = match now {
            Some(setting) => parts(self.0.get(&setting)?),
            None => self.0.values().next().map(|_| [1.0, 0.0, 0.0])?,
        };
        let is_fit = |Comparison { time, forfeited, .. }: &Comparison| {
            forfeited.joules == 0.0 && time.used <= time.untouched * max_slowdown * (1.0 + 1e-9)
        };
        let gains = self.0.iter().filter(|(_, comparison)| is_fit(comparison)).filter_map(|(&setting, comparison)| {
            let [to, margin, bar] = parts(comparison);
            let gain = [-1.0, 0.0, 1.0].map(|side| ((from - to + side * margin.hypot(its_margin)) / from).min(1.0));
            (from - to > bar.hypot(its_bar)).then_some((Some(setting), gain))
        });
        Some(gains.max_by(|(_, one), (_, other)| one[1].total_cmp(&other[1])).unwrap_or_default())
    }
}
