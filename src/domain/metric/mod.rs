//! The Characteristic Ratio, `cr = a * eerc / (cf * ra)`, and every input that went into it.

mod performance;
pub mod quantum;
mod site;
mod size;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::performance::{Performance, Reference, References, Weights, scalability};
pub use self::site::{AppSettings, History, MetricSettings, Module};
pub use self::size::{Measure, Size};
use super::energy::JOULES_PER_WATT_HOUR;
use super::job::{Job, JobEnergy, Outcome};
use super::tags::{Channel, Key, Tags, Work};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// None is `n/a`, and `notes` says why.
    pub cr: Option<f64>,
    pub ra: Input,
    pub cf: Input,
    pub work: Input<Work>,
    pub a: f64,
    /// The terms of `a`. None when there is nothing to compare with, and then `a` is 1.
    pub performance: Option<Performance>,
    /// Work per watt-hour.
    pub eerc: Option<f64>,
    /// `beta * latency`, which an edge job adds to its mean power.
    pub edge_watts: Option<f64>,
    /// The energy-delay product, in joule-seconds.
    pub edp: Option<f64>,
    /// None when the job has no app, because its name is generic.
    pub history: Option<History>,
    /// What stopping at RA would have saved, by the app's own curve.
    pub overkill_joules: Option<f64>,
    pub notes: Vec<Note>,
}

/// A value and who gave it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input<T = f64> {
    pub value: T,
    pub from: Given,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Given {
    Default,
    /// Derived from the `q-` tags.
    Quantum,
    Tag(Channel),
}

impl fmt::Display for Given {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Default => "the default",
            Self::Quantum => "the quantum tags",
            Self::Tag(Channel::Reported) => "sratio tag",
            Self::Tag(Channel::Option) => "a command-line option",
            Self::Tag(Channel::Comment) => "the comment",
            Self::Tag(Channel::Variable) => "SRATIO_TAGS",
            Self::Tag(Channel::SiteRule) => "a site rule",
            Self::Tag(Channel::Imported) => "the imported table",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Note {
    BadTag,
    BelowRa,
    Failed,
    NoEnergy,
    Partial,
    Overkill,
    TagsUnknown,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Input {
    /// The required accuracy: the `ra` tag, else what the quantum tags imply on `module`, else 1.
    pub fn ra(tags: &Tags, module: &Module) -> Self {
        Self::choose(tags, Key::Ra, tags.ra, quantum::required_accuracy(tags, module), 1.0)
    }

    pub fn cf(tags: &Tags) -> Self {
        Self::choose(tags, Key::Cf, tags.cf, quantum::complexity(tags), 1.0)
    }

    /// The value, unless it is only the default.
    pub fn declared(self) -> Option<f64> {
        (self.from != Given::Default).then_some(self.value)
    }
}

impl<T> Input<T> {
    fn choose(tags: &Tags, key: Key, tagged: Option<T>, derived: Option<T>, default: T) -> Self {
        let channel = tags.channels.get(&key).copied().unwrap_or(Channel::Imported);
        match (tagged, derived) {
            (Some(value), _) => Self { value, from: Given::Tag(channel) },
            (None, Some(value)) => Self { value, from: Given::Quantum },
            (None, None) => Self { value: default, from: Given::Default },
        }
    }
}

/// Work per watt-hour. With `edge_watts` of zero that is `work / energy`.
pub fn eerc(work: f64, joules: f64, seconds: f64, edge_watts: f64) -> f64 {
    work * JOULES_PER_WATT_HOUR / (joules + edge_watts * seconds)
}

pub fn ratio(a: f64, eerc: f64, cf: f64, ra: f64) -> f64 {
    a * eerc / (cf * ra)
}

/// Books the cryostat of the job's partition as `assigned` energy, in place of any booked before.
pub fn assign_cryogenic(job: &mut Job, site: &MetricSettings) {
    let wanted = site.module(&job.partition).cryo_watts * job.seconds;
    let Some(energy) = job.energy.as_mut().filter(|energy| energy.cryogenic_joules != wanted) else { return };
    let before = energy.joules.total();
    energy.joules.assigned = (energy.joules.assigned - energy.cryogenic_joules).max(0.0) + wanted;
    energy.cryogenic_joules = wanted;
    let growth = energy.joules.total() / before;
    if growth.is_finite() {
        energy.by_half_hour.values_mut().for_each(|joules| *joules *= growth);
    } else {
        energy.by_half_hour.clear();
    }
}

impl Score {
    /// The score with `a = 1`, as for an app's first run. [`Score::against`] compares it with earlier ones.
    pub fn alone(job: &Job, site: &MetricSettings) -> Self {
        let (tags, module) = (&job.tags, site.module(&job.partition));
        let (ra, cf) = (Input::ra(tags, module), Input::cf(tags));
        let work = Input::choose(tags, Key::Work, tags.work.clone(), None, Work::default());
        let history = site.history(job);
        let joules = job.energy.as_ref().map(|energy| energy.joules.total());
        let joules = joules.filter(|&joules| joules > 0.0 && job.seconds > 0.0);
        let beta = tags.edge_beta.or_else(|| site.app(&history.as_ref()?.app)?.edge_beta);
        let edge_watts = beta.zip(tags.latency_seconds).map(|(beta, latency)| beta * latency);
        let below_ra = match tags.acc {
            Some(reached) => ra.declared().is_some_and(|required| reached < required),
            None => quantum::falls_short(tags, module),
        };
        let notes = [
            (Note::BadTag, !tags.bad.is_empty()),
            (Note::BelowRa, below_ra),
            (Note::Failed, job.outcome != Outcome::Completed),
            (Note::NoEnergy, joules.is_none()),
            (Note::Partial, job.energy.as_ref().is_some_and(|energy| energy.partial)),
            // Without energy there is no score for a default to falsify.
            (Note::TagsUnknown, tags.incomplete && joules.is_some()),
        ];
        let mut score = Self {
            cr: None,
            ra,
            cf,
            a: 1.0,
            performance: None,
            eerc: joules.map(|joules| eerc(work.value.amount, joules, job.seconds, edge_watts.unwrap_or(0.0))),
            work,
            edge_watts,
            edp: joules.map(|joules| joules * job.seconds),
            history,
            overkill_joules: None,
            notes: notes.into_iter().filter_map(|(note, applies)| applies.then_some(note)).collect(),
        };
        score.cr = score.ratio();
        score
    }

    pub fn against(mut self, job: &Job, references: References, site: &MetricSettings) -> Self {
        if let Some(history) = self.history.as_ref().filter(|_| job.seconds > 0.0) {
            let performance = Performance::of(&Reference::of(job), references, site.weights(&history.app));
            self.a = performance.a();
            self.performance = Some(performance);
            self.cr = self.ratio();
        }
        self
    }

    pub fn mark_overkill(&mut self, joules: f64) {
        self.overkill_joules = Some(joules);
        self.notes.push(Note::Overkill);
    }

    /// Whether the run may become its app's reference.
    pub fn is_good(&self) -> bool {
        self.notes.iter().all(|&note| note == Note::Overkill)
    }

    /// Whether advice may learn from the run. One that missed its own RA still shows what less accuracy costs.
    pub fn is_evidence(&self, energy: &JobEnergy) -> bool {
        !energy.maybe_shared && self.notes.iter().all(|note| matches!(note, Note::BelowRa | Note::Overkill))
    }

    fn ratio(&self) -> Option<f64> {
        let eerc = self.eerc.filter(|_| !self.notes.contains(&Note::BadTag))?;
        let did_no_work = self.notes.contains(&Note::Failed) && self.work.from != Given::Tag(Channel::Reported);
        if did_no_work || self.notes.contains(&Note::BelowRa) {
            return Some(0.0);
        }
        Some(ratio(self.a, eerc, self.cf.value, self.ra.value)).filter(|cr| cr.is_finite())
    }
}
