//! Which partition is worth one run, to find out whether it is better.

use super::verdict::change;
use super::{Assessment, Bar, Forecast, Question};
use crate::domain::energy::Boundary;
use crate::domain::report::units;

/// A smaller gain is not worth a trial. It is a logarithm.
const WORTH_TRYING: f64 = 0.03;
/// A doubt is worth another run while one chance in four is left. This is the normal distribution's upper quartile.
const HOPE: f64 = 0.674;
/// A doubt that so many runs there have not settled is left.
const MAX_TRIAL_RUNS: u32 = 6;
/// A run where the app has never been must have time to be this many times slower than a slow one at home.
const ROOM: f64 = 2.0;

/// In the order of trying.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Prospect {
    LooksBetter,
    Untried,
    InDoubt,
}

impl<'a> Assessment<'a> {
    /// The most promising of those `allowed`, when `best` is what the job would otherwise follow.
    /// With no runs and no similar apps, its figures are only those of the app's home.
    pub fn trial(&self, best: Option<&Forecast<'a>>, allowed: impl Fn(&Forecast<'_>) -> bool) -> Option<Forecast<'a>> {
        let home = self.home().filter(|_| self.is_settled())?;
        let leader = best.unwrap_or(home);
        if leader.runs == 0 {
            return Some(*leader).filter(allowed);
        }
        let is_possible = |there: &Forecast<'_>| self.can_try(there) && allowed(there);
        let blind = |partition| self.unseen(partition).filter(is_possible);
        let untried = |cost: f64| {
            if (leader.cost / cost).ln() > WORTH_TRYING { Prospect::LooksBetter } else { Prospect::Untried }
        };
        let mut first: Option<((Prospect, f64), Forecast<'a>)> = None;
        let mut consider = |rank, there: &dyn Fn() -> Option<Forecast<'a>>| {
            if first.is_none_or(|(ahead, _)| rank < ahead) {
                first = there().map(|there| (rank, there)).or(first);
            }
        };
        for there in self.forecasts.iter().skip(1).filter(|there| there.partition != leader.partition) {
            let prospect = if there.runs > 0 {
                self.doubt_left(leader, there)
            } else {
                self.may_beat(leader, there).then(|| untried(there.cost))
            };
            prospect
                .into_iter()
                .for_each(|prospect| consider((prospect, there.cost), &|| Some(*there).filter(is_possible)));
        }
        let mut hints: Vec<_> = self.hints().collect();
        hints.sort_by(|left, right| left.1.total_cmp(&right.1));
        hints.iter().for_each(|&(partition, cost)| consider((untried(cost), cost), &|| blind(partition)));
        consider((Prospect::Untried, home.cost), &|| {
            let is_new = |name: &&str| self.forecast_for(name).is_none() && hints.iter().all(|hint| hint.0 != *name);
            self.partitions().filter(is_new).find_map(blind)
        });
        first.map(|(_, there)| there)
    }

    /// What a run on `trial` may cost, against one at home.
    pub fn cost_of_trial(&self, trial: &Forecast<'_>) -> String {
        let home = &self.forecasts[0];
        let evidence = match (trial.runs, trial.similar_apps) {
            (0, 0) => {
                let (energy, time) = (units::energy(home.joules()), units::rough_duration(home.seconds()));
                return format!(
                    "it has never run there, and may cost more than the {energy} and {time} of a run on {}",
                    home.partition
                );
            }
            (0, apps) => format!("by {apps} similar apps"),
            (1, _) => "one run there was not enough to tell".into(),
            (runs, _) => format!("{runs} runs there were not enough to tell"),
        };
        let range = |ends: [f64; 2], base| ends.map(|end| change(end, base)).join(" to ");
        let (energy, time) = (range(trial.joules_range(), home.joules()), range(trial.seconds_range(), home.seconds()));
        format!("energy {energy}, time {time} against {}; {evidence}", home.partition)
    }

    /// The time that a trial must have room for.
    pub(super) fn seconds_to_allow(&self, trial: &Forecast<'_>) -> f64 {
        let unknown = if trial.runs == 0 { self.forecasts[0].seconds_range()[1] * ROOM } else { 0.0 };
        trial.seconds_range()[1].max(unknown)
    }

    /// Whether the app has enough runs somewhere to show what one more elsewhere is worth.
    pub(super) fn is_settled(&self) -> bool {
        let boundary = self.boundary(&self.forecasts[0]);
        *boundary != Boundary::MIXED
            && self.entry.digest.places.iter().any(|place| place.is_enough() && place.boundary == *boundary)
    }

    /// Where the job would go or, if it would go nowhere, where the app has run most.
    fn home(&self) -> Option<&Forecast<'a>> {
        let Question { request, .. } = self.question;
        let home = if self.question.current().is_some() { self.here() } else { self.forecasts.first() };
        home.filter(|home| !request.pinned && !request.unchecked_needs && home.doubt != Some(Bar::NoCarbonFactor))
    }

    /// Whether the good end of its range is better than `leader`, and within the site's bounds.
    fn may_beat(&self, leader: &Forecast<'_>, there: &Forecast<'_>) -> bool {
        let (home, advice) = (&self.forecasts[0], self.question.advice);
        let (joules, seconds) = (there.joules_range()[0], there.seconds_range()[0]);
        let carbon = self.question.carbon(there.partition).unwrap_or(1.0);
        let cost = self.goal.cost_scaled(there, joules / there.joules(), seconds / there.seconds(), carbon);
        // The range is for one run, whose own luck is no gain.
        let luck = self.goal.cost_scaled(home, (-home.energy.margin).exp(), (-home.time.margin).exp(), 1.0)
            / self.goal.cost_scaled(home, 1.0, 1.0, 1.0);
        let reach = ((there.cost / cost).ln().powi(2) - luck.ln().powi(2)).max(0.0).sqrt();
        (leader.cost / there.cost).ln() + reach > WORTH_TRYING
            && !advice.is_too_hungry(joules / home.joules())
            && !advice.is_too_slow(seconds / home.seconds())
    }

    /// Whether another run could still show that `there` beats `leader`. A gain within the spread would take too many.
    fn doubt_left(&self, leader: &Forecast<'_>, there: &Forecast<'_>) -> Option<Prospect> {
        let (home, advice, gap) = (&self.forecasts[0], self.question.advice, self.goal.gap(leader, there));
        let is_open = there.runs < MAX_TRIAL_RUNS
            && there.runs <= leader.runs
            && gap.gain + HOPE * gap.error > gap.spread.max(WORTH_TRYING)
            && self.accuracy_bar(there).is_none()
            && !advice.is_too_hungry(there.joules() / home.joules())
            && !advice.is_too_slow(there.seconds() / home.seconds());
        is_open.then_some(if gap.gain > gap.error { Prospect::LooksBetter } else { Prospect::InDoubt })
    }

    fn can_try(&self, there: &Forecast<'_>) -> bool {
        there.doubt != Some(Bar::Boundary)
            && self.question.carbon(there.partition).is_some()
            && !self.question.lacks_accuracy(there.partition)
            && !self.has_failed_on(there.partition)
            && self.missing_gpus(there).is_none()
            && self.site_bar(there).is_none()
    }

    /// The cluster's. Away from one, those where something has run, and those that the site groups with the app's home.
    fn partitions(&self) -> impl Iterator<Item = &'a str> {
        let Question { cluster, catalogue, advice, .. } = self.question;
        let (home, on_gpus) = (self.forecasts[0].partition, self.forecasts[0].size.gpus > 0);
        let used = catalogue.venues().iter().filter(move |venue| venue.2 == on_gpus).map(|venue| &venue.0);
        let grouped =
            advice.interchangeable.iter().filter(move |group| group.iter().any(|name| name == home)).flatten();
        let recorded = cluster.partitions.is_none().then(|| used.chain(grouped));
        let live = cluster.partitions.iter().flatten().map(|live| &live.name);
        live.chain(recorded.into_iter().flatten()).map(String::as_str)
    }

    /// A stand-in for a partition of which too little is known. None where a run there could teach nothing.
    fn unseen(&self, partition: &'a str) -> Option<Forecast<'a>> {
        let (Question { cluster, catalogue, .. }, home) = (self.question, &self.forecasts[0]);
        let nodes = |name| cluster.partition(name)?.node_list;
        let is_twin = nodes(partition)
            .is_some_and(|list| self.entry.digest.places.iter().any(|place| nodes(&place.partition) == Some(list)));
        let mut boundaries =
            catalogue.venues().iter().filter(|venue| venue.0 == partition).map(|venue| &venue.1).peekable();
        let compares = boundaries.peek().is_none() || boundaries.any(|boundary| boundary == self.boundary(home));
        (compares && !is_twin).then(|| Forecast { partition, ..self.goal.moved(home, home.energy, home.time, 1.0) })
    }
}
