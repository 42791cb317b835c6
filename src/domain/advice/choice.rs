//! Which of the predicted partitions a job can use, and which of those is best.

use super::{Assessment, Bar, ENOUGH, Forecast, Question};

/// A smaller gain than this part of the cost is rounding.
const LEAST_GAIN: f64 = 1e-4;

impl<'a> Assessment<'a> {
    /// Why the job cannot reach its RA where it would go.
    pub fn unfit_here(&self) -> Option<Bar> {
        match self.here() {
            Some(here) => self.accuracy_bar(here),
            None => self.question.lacks_accuracy(self.question.current()?).then_some(Bar::DeclaredAccuracy),
        }
    }

    /// Why the job should not be sent to the partition of `forecast`.
    pub fn bar(&self, forecast: &Forecast<'_>) -> Option<Bar> {
        if self.here().is_some_and(|here| here.partition == forecast.partition) {
            return self.accuracy_bar(forecast);
        }
        self.bar_but_energy(forecast).or_else(|| self.burns_more(forecast).then_some(Bar::ExtraEnergy))
    }

    fn bar_but_energy(&self, forecast: &Forecast<'_>) -> Option<Bar> {
        self.site_bar(forecast).or_else(|| self.accuracy_bar(forecast)).or_else(|| self.doubt(forecast))
    }

    /// Against where the job would go. Where that is no choice, against the thriftiest one.
    fn burns_more(&self, forecast: &Forecast<'_>) -> bool {
        let here = self.here().map_or(0.0, Forecast::joules);
        let thriftiest = || {
            let choices = self.forecasts.iter().filter(|other| self.bar_but_energy(other).is_none());
            choices.map(Forecast::joules).fold(f64::INFINITY, f64::min)
        };
        let exceeds = |base: f64| self.question.advice.is_too_hungry(forecast.joules() / base);
        exceeds(here) && (self.here().is_some() && self.unfit_here().is_none() || exceeds(thriftiest()))
    }

    /// Whether the job could run there and reach its RA, however little evidence there is.
    pub(super) fn is_open(&self, forecast: &Forecast<'_>) -> bool {
        let is_current = self.question.current() == Some(forecast.partition);
        (is_current || self.site_bar(forecast).is_none()) && self.accuracy_bar(forecast).is_none()
    }

    /// The partition to move to, among those `allowed`. None means stay.
    pub fn best(&self, allowed: impl Fn(&Forecast<'_>) -> bool) -> Option<&Forecast<'a>> {
        let to_beat = match (self.here(), self.unfit_here(), self.question.current()) {
            (_, Some(_), _) => f64::INFINITY,
            (Some(here), None, _) => here.cost * (1.0 - LEAST_GAIN),
            (None, None, Some(_)) => return None,
            // With nowhere to stay, the best is named if anything could be compared with it, or was ruled out.
            (None, None, None) if self.firm().next().is_some() => f64::INFINITY,
            (None, None, None) if self.forecasts.iter().any(|other| self.accuracy_bar(other).is_some()) => {
                f64::INFINITY
            }
            (None, None, None) => return None,
        };
        let mut candidates: Vec<&Forecast<'a>> = Vec::with_capacity(self.forecasts.len());
        candidates.extend(self.forecasts.iter().filter(|forecast| forecast.cost < to_beat));
        // The first is nearly always taken, so they are not sorted.
        loop {
            let cheapest =
                (0..candidates.len()).min_by(|&left, &right| candidates[left].cost.total_cmp(&candidates[right].cost));
            let forecast = candidates.remove(cheapest?);
            if allowed(forecast) && self.bar(forecast).is_none() {
                return Some(forecast);
            }
        }
    }

    /// What would be better than `best` or staying, but for the bound on extra energy.
    pub fn beyond_bound(&self, best: Option<&Forecast<'_>>) -> Option<&Forecast<'a>> {
        let to_beat = best.or(self.here())?.cost;
        let barred =
            self.forecasts.iter().filter(|other| other.cost < to_beat && self.bar(other) == Some(Bar::ExtraEnergy));
        barred.min_by(|left, right| left.cost.total_cmp(&right.cost))
    }

    /// Whether the app has left `there` for where the job would go, and last ran here.
    pub fn is_way_back(&self, there: &Forecast<'_>) -> bool {
        let places = self.here().and_then(|here| self.place(here)).zip(self.place(there));
        places.is_some_and(|(here, there)| there.earlier < here.earlier && here.later == 0 && there.later > 0)
    }

    /// The GPUs that `forecast` counts on, where the job asks for none.
    pub fn missing_gpus(&self, forecast: &Forecast<'_>) -> Option<u32> {
        (self.goal.demand.size.gpus == 0 && forecast.size.gpus > 0).then_some(forecast.size.gpus)
    }

    /// Whether `forecast` takes a job that asks for no GPU to GPU nodes from elsewhere.
    pub(super) fn newly_on_gpus(&self, forecast: &Forecast<'_>) -> bool {
        let only_gpus = |name| self.question.cluster.partition(name).is_some_and(|live| live.has_only_gpu_nodes());
        self.goal.demand.size.gpus == 0
            && only_gpus(forecast.partition)
            && !self.question.current().is_some_and(only_gpus)
    }

    fn doubt(&self, forecast: &Forecast<'_>) -> Option<Bar> {
        let usable_here = self.here().filter(|here| self.accuracy_bar(here).is_none());
        match (self.weakness(forecast), usable_here) {
            // A job that has to leave needs no comparison with the partition that it leaves.
            (Some(Bar::TooFewRuns | Bar::Spread | Bar::Noise), None)
                if forecast.runs >= ENOUGH && self.unfit_here().is_some() =>
            {
                None
            }
            (None, Some(here)) => {
                let cap = self.question.advice.max_slowdown?;
                (forecast.seconds() > here.seconds() * cap).then_some(Bar::Slowdown)
            }
            (None, None) if self.question.current().is_none() => {
                let cap = self.question.advice.max_slowdown?;
                let mut usable =
                    self.forecasts.iter().filter(|other| self.is_open(other) && self.weakness(other).is_none());
                usable.any(|other| forecast.seconds() > other.seconds() * cap).then_some(Bar::Slowdown)
            }
            (doubt, _) => doubt,
        }
    }

    pub(super) fn site_bar(&self, forecast: &Forecast<'_>) -> Option<Bar> {
        let Question { request, cluster, advice, .. } = self.question;
        if advice.exclude.iter().any(|name| name == forecast.partition) {
            return Some(Bar::Excluded);
        }
        // Failed runs are no evidence of cost, so one lucky run would stand for ever.
        if forecast.runs < ENOUGH && self.has_failed_on(forecast.partition) {
            return Some(Bar::Failed);
        }
        cluster.partitions.as_ref()?;
        let Some(live) = cluster.partition(forecast.partition) else { return Some(Bar::Down) };
        // An imported run does not say what it held. That the site ran it on GPU nodes is taken as a sign.
        let uses_gpus = forecast.size.gpus > 0
            || forecast.place.is_some_and(|index| self.entry.digest.places[index].size.cores == 0);
        let gpus = self.missing_gpus(forecast).unwrap_or(0);
        live.bar(request, cluster.defaults.get(&request.uid), gpus, forecast.seconds())
            .or_else(|| (!uses_gpus && self.newly_on_gpus(forecast)).then_some(Bar::Gpus))
    }

    pub(super) fn accuracy_bar(&self, forecast: &Forecast<'_>) -> Option<Bar> {
        if self.question.lacks_accuracy(forecast.partition) {
            return Some(Bar::DeclaredAccuracy);
        }
        let (required, places) = (self.question.request.tags.ra?, &self.entry.digest.places);
        let mut reported = places.iter().filter_map(|place| Some((&place.partition, place.accuracy?.best))).peekable();
        reported.peek()?;
        (!reported.any(|(partition, best)| partition == forecast.partition && best >= required))
            .then_some(Bar::AccuracyNotSeen)
    }
}
