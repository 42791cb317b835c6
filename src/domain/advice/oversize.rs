//! A job that asks for far more than pays off, by the sizes at which its app has run.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::place::Demand;
use super::verdict::change;
use super::{Assessment, Objective};
use crate::domain::metric::Measure;

/// A size pays off instead when it is at most this part of the job's, and takes at most this part of its energy.
const SMALLER: f64 = 0.5;
const THRIFTIER: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Oversize {
    pub measure: Measure,
    pub asked: u32,
    pub enough: u32,
    /// The size that `enough` is compared with: the one asked for, or the largest that has been run.
    pub against: u32,
    /// The factors by which energy and time change.
    pub energy: f64,
    pub time: f64,
    /// False where the runs have no `work` tag, so that the larger ones may have had larger inputs.
    pub same_work: bool,
}

impl Assessment<'_> {
    /// The measured size with the least energy times time, if that is far below the job's.
    pub fn oversize(&self) -> Option<Oversize> {
        let (here, advice) = (self.here()?, self.question.advice);
        let place = self.place(here).filter(|place| place.is_enough())?;
        let sizes = place.sizes.as_ref().filter(|sizes| !sizes.measured.is_empty())?;
        let request = self.question.request;
        let is_asked = match sizes.measure {
            Measure::Gpus => request.size().gpus > 1,
            Measure::Cores | Measure::Nodes => request.nodes.max(request.cpus) > 1,
        };
        let asked = here.size.get(sizes.measure);
        let against = asked.min(sizes.most);
        let at = |amount| {
            let demand = Demand { size: sizes.at(amount, place.size), whole_nodes: false, ..self.goal.demand };
            (place.joules(&demand), place.seconds(&demand))
        };
        let (joules, seconds) = is_asked.then(|| at(against))?;
        let smaller = sizes.measured.iter().filter(|(size, _)| f64::from(*size) <= f64::from(asked) * SMALLER);
        let paying = smaller.filter_map(|&(enough, _)| {
            let (fewer_joules, more_seconds) = at(enough);
            let (energy, time) = (fewer_joules.value / joules.value, more_seconds.value / seconds.value);
            let is_in_time = !advice.is_too_slow(time) && (advice.objective != Objective::Time || time <= 1.0);
            let pays = energy <= THRIFTIER && energy * time < 1.0 && joules.gap_to(fewer_joules).is_clear();
            let (measure, same_work) = (sizes.measure, !place.unlike);
            (pays && is_in_time).then_some(Oversize { measure, asked, enough, against, energy, time, same_work })
        });
        let found = paying.min_by(|left, right| (left.energy * left.time).total_cmp(&(right.energy * right.time)))?;
        Some(found.in_nodes(place.size.cores.checked_div(place.size.nodes).filter(|_| request.nodes > 1)))
    }
}

impl Oversize {
    /// In the words of a job that asked for nodes, where all sizes are whole nodes of so many `cores`.
    fn in_nodes(self, cores: Option<u32>) -> Self {
        let all = [self.asked, self.enough, self.against];
        let whole =
            |&cores: &u32| self.measure == Measure::Cores && all.iter().all(|size| size.checked_rem(cores) == Some(0));
        let Some(cores) = cores.filter(whole) else { return self };
        let [asked, enough, against] = all.map(|size| size / cores);
        Self { measure: Measure::Nodes, asked, enough, against, ..self }
    }
}

impl fmt::Display for Oversize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [asked, enough] = [self.asked, self.enough].map(|size| self.measure.count(size));
        let (energy, time) = (change(self.energy, 1.0), change(self.time, 1.0));
        write!(f, "{asked} are too many: with {enough}, energy {energy} and time {time}")?;
        if self.against < self.asked {
            write!(f, " against {}, the most that it has had", self.against)?;
        }
        f.write_str(if self.same_work { "" } else { ", if the input is the same" })
    }
}
