//! The keys of the tag grammar.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Key {
    Ra,
    Cf,
    App,
    Work,
    Acc,
    Latency,
    Part,
    Advice,
    EdgeBeta,
    QFidelity,
    QT1,
    QDepth,
    QQubits,
    Project,
    Tune,
}

impl Key {
    pub(super) const COUNT: usize = 15;
    pub(super) const NAMED: [(&'static str, Self); Self::COUNT] = [
        ("ra", Self::Ra),
        ("cf", Self::Cf),
        ("app", Self::App),
        ("work", Self::Work),
        ("acc", Self::Acc),
        ("latency", Self::Latency),
        ("part", Self::Part),
        ("advice", Self::Advice),
        ("edge-beta", Self::EdgeBeta),
        ("q-fidelity", Self::QFidelity),
        ("q-t1", Self::QT1),
        ("q-depth", Self::QDepth),
        ("q-qubits", Self::QQubits),
        ("project", Self::Project),
        ("tune", Self::Tune),
    ];

    pub(super) fn named(word: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|&(_, key)| key)
    }

    /// Whether its value is any text, and not a number or a fixed word.
    pub(super) fn takes_a_name(self) -> bool {
        matches!(self, Self::App | Self::Project)
    }

    /// Whether a running job may report it. The other keys are final once the job starts.
    pub fn is_result(self) -> bool {
        matches!(self, Self::Work | Self::Acc | Self::Latency)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
