//! The forms of a job's enums, which every version of its detail shares.

use serde::{Deserialize, Serialize, Serializer};

use super::{Form, choice};
use crate::domain::{job, metric, tags};

choice! {
    Origin = job::Origin {
        "service" => Service,
        "sacct" => Sacct,
        "runs-table" => RunsTable,
    }

    Outcome = job::Outcome {
        "completed" => Completed,
        "failed" => Failed,
        "cancelled" => Cancelled,
        "timed-out" => TimedOut,
        "requeued" => Requeued,
    }

    Key = tags::Key {
        "ra" => Ra,
        "cf" => Cf,
        "app" => App,
        "work" => Work,
        "acc" => Acc,
        "latency" => Latency,
        "part" => Part,
        "advice" => Advice,
        "edge-beta" => EdgeBeta,
        "q-fidelity" => QFidelity,
        "q-t1" => QT1,
        "q-depth" => QDepth,
        "q-qubits" => QQubits,
        "project" => Project,
        "tune" => Tune,
    }

    Channel = tags::Channel {
        "reported" => Reported,
        "option" => Option,
        "comment" => Comment,
        "variable" => Variable,
        "site-rule" => SiteRule,
        "imported" => Imported,
    }

    Note = metric::Note {
        "bad-tag" => BadTag,
        "below-ra" => BelowRa,
        "failed" => Failed,
        "no-energy" => NoEnergy,
        "partial" => Partial,
        "overkill" => Overkill,
        "tags-unknown" => TagsUnknown,
    }
}

#[derive(Default, Serialize, Deserialize)]
pub enum Given {
    #[default]
    #[serde(rename = "default")]
    Default,
    #[serde(rename = "quantum")]
    Quantum,
    #[serde(rename = "tag")]
    Tag(Channel),
}

impl Form<metric::Given> for Given {
    fn write<S: Serializer>(live: &metric::Given, to: S) -> Result<S::Ok, S::Error> {
        match live {
            metric::Given::Default => Self::Default.serialize(to),
            metric::Given::Quantum => Self::Quantum.serialize(to),
            metric::Given::Tag(channel) => to.collect_map([("tag", Channel::of(channel))]),
        }
    }

    fn live(self) -> metric::Given {
        match self {
            Self::Default => metric::Given::Default,
            Self::Quantum => metric::Given::Quantum,
            Self::Tag(channel) => metric::Given::Tag(channel.live()),
        }
    }
}
