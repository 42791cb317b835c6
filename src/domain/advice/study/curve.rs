//! An app's energy and time against the setting, as `tradeoff` shows them.

use serde::{Deserialize, Serialize};

use super::{Fault, SettingRuns, Study};
use crate::domain::energy::Boundary;
use crate::domain::metric::Size;
use crate::domain::tuning::Setting;

/// Of runs that compare with each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SettingCurve {
    pub partition: String,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    pub size: Size,
    pub ra: Option<f64>,
    /// The hardware's own first, and then the highest.
    pub points: Vec<SettingPoint>,
}

/// The mean of the recent runs at one setting. The figures are None where none of them completed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SettingPoint {
    /// None is the hardware's own.
    pub tune: Option<Setting>,
    pub joules: Option<f64>,
    pub seconds: Option<f64>,
    pub runs: u32,
    pub out: Option<Fault>,
}

impl SettingCurve {
    /// For so much `work` at the accuracy `ra`. None if no such run was tuned.
    pub(crate) fn of(study: Study, work: f64, ra: Option<f64>) -> Option<Self> {
        let shown = |point: &SettingRuns| {
            let [joules, seconds] =
                [point.cost.energy, point.cost.time].map(|cost| (point.runs > 0).then(|| cost.exp() * work));
            let out = point.fault_at(ra);
            (point.runs > 0 || out.is_some()).then_some(SettingPoint {
                tune: point.setting,
                joules,
                seconds,
                runs: point.runs,
                out,
            })
        };
        let points: Vec<_> = [&study.own].into_iter().chain(&study.points).filter_map(shown).collect();
        let Study { partition, boundary, size, ra, .. } = study;
        points.iter().any(|point| point.tune.is_some()).then_some(Self { partition, boundary, size, ra, points })
    }

    /// The point's joules and seconds as multiples of those at the hardware's own setting.
    pub fn against_own(&self, point: &SettingPoint) -> Option<[f64; 2]> {
        let own = self.points.first().filter(|own| own.tune.is_none())?;
        Some([point.joules? / own.joules?, point.seconds? / own.seconds?])
    }
}
