//! What the submitter is told, and whether the job is moved.

use std::fmt;

use super::offers::{Manner, Offers};
use super::{Assessment, Bar, Copies, ENOUGH, Forecast, Objective, Overkill, Question, Request, Verdict};
use crate::domain::record::accuracy;
use crate::domain::report::units;
use crate::domain::tags::{Channel, Key};
use crate::domain::text::{printable, significant};

/// A submit is interrupted only for a gain of this part of the objective.
const WORTH_SAYING: f64 = 0.1;
/// A queue is much longer when it is both this many times and this many seconds longer.
const LONGER_QUEUE: (f64, f64) = (2.0, 300.0);
/// A few runs that are this many times quicker may only have had a smaller input.
const ODD_SPEEDUP: f64 = 1.5;

impl Question<'_> {
    /// As if no trial had been asked for before.
    pub fn verdict(self) -> Verdict {
        self.verdict_after(&Offers::default())
    }

    pub(crate) fn verdict_after(self, offers: &Offers) -> Verdict {
        let (tags, mut verdict) = (&self.request.tags, Verdict::default());
        if !self.advice.speaks_to(tags) || tags.advice_off && !tags.auto_partition {
            return verdict;
        }
        let histories = self.histories();
        let mut lines: Vec<String> =
            histories.iter().filter_map(|entry| entry.digest.failures.as_ref()?.warning(&entry.app)).collect();
        // A trial of an app that keeps failing would only blame the partition.
        let offers = lines.is_empty().then_some(offers);
        if let Some((assessment, current)) = self.assess(&histories).zip(self.current()) {
            let told = lines.len();
            if self.may_place(current) {
                verdict = assessment.place_job(current, offers, &mut lines);
                let is_moved = verdict.partition.is_some() || verdict.trial_task.is_some();
                verdict.moved_from = is_moved.then(|| current.into());
            }
            if lines.len() == told {
                lines.extend(assessment.suggestion(current, offers));
            }
            let overkill = assessment.overkill().filter(|overkill| overkill.saving >= WORTH_SAYING);
            lines.extend(overkill.map(|overkill| format!("overkill: {overkill}")));
            lines.extend(assessment.oversize().filter(|_| verdict.partition.is_none()).map(|size| size.to_string()));
        }
        let lines: Vec<String> = lines.iter().map(|line| printable(line)).collect();
        Verdict { message: (!tags.advice_off && !lines.is_empty()).then(|| lines.join("\n")), ..verdict }
    }

    /// A site's rule gives way to `-p`; the job's own tag does not.
    fn may_place(&self, current: &str) -> bool {
        let Request { tags, partition, pinned, unchecked_needs, .. } = self.request;
        let own_wish = || tags.channels.get(&Key::Part) != Some(&Channel::SiteRule);
        tags.auto_partition
            && !(*pinned || *unchecked_needs)
            && (partition.is_empty() || own_wish())
            && self.advice.are_interchangeable(current, current)
    }
}

impl Assessment<'_> {
    /// For `part:auto`. Each move adds a line.
    fn place_job(&self, current: &str, offers: Option<&Offers>, lines: &mut Vec<String>) -> Verdict {
        let copies = self.question.request.copies;
        let best = self.best(|there| self.can_place(current, there, there.seconds_range()[1]));
        let is_untried = best.is_some_and(|best| best.runs == 0) && self.is_settled();
        let needs_offer = if copies == Copies::One { !is_untried } else { copies != Copies::Inseparable };
        let trial = offers.filter(|_| needs_offer && self.is_settled()).and_then(|offers| {
            offers.next(self, Manner::Made, || self.trial(best, |there| self.can_make_trial(current, there)))
        });
        if let (Copies::One, Some(trial)) = (copies, &trial) {
            let (there, cost) = (trial.partition, self.cost_of_trial(trial));
            lines.push(format!("placed on {there} instead of {current}, as a trial: {cost}"));
            return Verdict { partition: Some(there.into()), ..Verdict::default() };
        }
        // Many runs do not all go where the app has never been.
        let placed = best.filter(|there| copies == Copies::One || there.runs > 0);
        lines.extend(
            placed.map(|there| format!("placed on {} instead of {current}{}", there.partition, self.reasons(there))),
        );
        let mut verdict = Verdict { partition: placed.map(|there| there.partition.into()), ..Verdict::default() };
        if let (Copies::Array { first_task }, Some(trial)) = (copies, &trial) {
            lines.push(format!(
                "task {first_task} goes to {}, as a trial: {}",
                trial.partition,
                self.cost_of_trial(trial)
            ));
            verdict.trial_task = Some((first_task, trial.partition.into()));
        }
        verdict
    }

    fn suggestion(&self, current: &str, offers: Option<&Offers>) -> Option<String> {
        let (app, request) = (&self.entry.app, self.question.request);
        let best = self.best(|_| true);
        if let Some(there) = best.filter(|there| !request.pinned && self.is_news(there)) {
            let gpus = self.missing_gpus(there).map(|gpus| format!(" --gpus={gpus}")).unwrap_or_default();
            return Some(format!(
                "{app} would do better with -p {}{gpus} than on {current}{}",
                there.partition,
                self.reasons(there)
            ));
        }
        if self.unfit_here() == Some(Bar::DeclaredAccuracy) {
            return Some(format!("{current} {}", Bar::DeclaredAccuracy));
        }
        let offers = offers.filter(|_| self.is_settled())?;
        // A job that can make a trial itself is not asked for it.
        let places_itself = self.question.may_place(current) && request.copies != Copies::Inseparable;
        let is_news =
            |there: &Forecast<'_>| !(self.is_named(there) || places_itself && self.can_make_trial(current, there));
        let trial = offers.next(self, Manner::Suggested, || self.trial(best, is_news))?;
        Some(format!(
            "{app} is worth one trial run with -p {}: {}{}",
            trial.partition,
            self.cost_of_trial(&trial),
            self.queue(&trial)
        ))
    }

    /// Nobody checks a move that is made for them, so it must work as submitted, and even a run of `seconds` must fit.
    fn can_place(&self, current: &str, there: &Forecast<'_>, seconds: f64) -> bool {
        let Question { request, cluster, advice, .. } = self.question;
        let at_home = self.here().filter(|_| self.may_be_small_input(there)).map(|here| here.seconds_range()[1]);
        let seconds = seconds.max(at_home.unwrap_or(0.0));
        advice.are_interchangeable(current, there.partition)
            && !self.keeps_failing_on(there.partition)
            && self.missing_gpus(there).is_none()
            && !self.newly_on_gpus(there)
            && cluster.partition(there.partition).is_some_and(|live| live.has_time_for(request, seconds))
    }

    /// Whether the app's runs on `there` are so few, and so much quicker, that they may only have been tests.
    fn may_be_small_input(&self, there: &Forecast<'_>) -> bool {
        there.runs < ENOUGH
            && self.place(there).is_some_and(|place| place.unlike)
            && self.here().is_some_and(|here| here.seconds() > there.seconds() * ODD_SPEEDUP)
    }

    fn can_make_trial(&self, current: &str, there: &Forecast<'_>) -> bool {
        self.can_place(current, there, self.seconds_to_allow(there)) && self.longer_queue(there).is_none()
    }

    fn is_named(&self, there: &Forecast<'_>) -> bool {
        self.question.request.partition.split(',').any(|named| named == there.partition)
    }

    fn is_news(&self, there: &Forecast<'_>) -> bool {
        let gain = |here: &Forecast<'_>| match self.question.advice.objective {
            Objective::Cr => here.cost / there.cost - 1.0,
            _ => 1.0 - there.cost / here.cost,
        };
        // Forecasts keep seven digits, so a gain of exactly a tenth may come out a hair short.
        let worth_it = self.unfit_here().is_some() || self.here().is_some_and(|here| gain(here) >= WORTH_SAYING - 1e-6);
        worth_it && !self.is_named(there)
    }

    /// Continues a sentence that ends with the name of the partition where the job would go.
    fn reasons(&self, there: &Forecast<'_>) -> String {
        let unfit = match self.unfit_here() {
            Some(Bar::AccuracyNotSeen) => ", where it has not been seen to reach the required accuracy",
            Some(_) => ", which cannot deliver the required accuracy",
            None => "",
        };
        format!("{unfit}: {}{}{}", comparison(self.here(), there), self.remark(there), self.queue(there))
    }

    /// Continues the reasons for a move, where that takes an earlier one back or may rest on a smaller input.
    pub(crate) fn remark(&self, there: &Forecast<'_>) -> String {
        if self.is_way_back(there) && self.unfit_here().is_none() {
            format!("; the move from {} has turned out worse", there.partition)
        } else if self.may_be_small_input(there) {
            ", if the input was the same".into()
        } else {
            String::new()
        }
    }

    fn queue(&self, there: &Forecast<'_>) -> String {
        self.longer_queue(there)
            .map(|wait| format!("; jobs there wait about {}", units::rough_duration(wait)))
            .unwrap_or_default()
    }

    /// The typical wait at `there`, if it is much longer than where the job would go.
    fn longer_queue(&self, there: &Forecast<'_>) -> Option<f64> {
        let wait = |name| self.question.cluster.partition(name)?.typical_wait_seconds;
        let here = self.question.current().and_then(wait).unwrap_or(0.0);
        wait(there.partition).filter(|&there| there >= here * LONGER_QUEUE.0 && there >= here + LONGER_QUEUE.1)
    }
}

/// The change in CR, energy and time, and the evidence for it.
pub fn comparison(here: Option<&Forecast<'_>>, there: &Forecast<'_>) -> String {
    let Some(here) = here else {
        let evidence = if there.runs > 0 { runs(there.runs) } else { format!("{} similar apps", there.similar_apps) };
        let energy = significant(there.joules());
        return format!("energy {energy} J, time {}, from {evidence}", units::rough_duration(there.seconds()));
    };
    let evidence = match (there.runs, there.similar_apps) {
        (own, 0) => format!("{} there and {} here", runs(own), here.runs),
        (0, apps) => format!("{} here and {apps} similar apps", runs(here.runs)),
        (own, apps) => format!("{} there, {} here and {apps} similar apps", runs(own), here.runs),
    };
    let (cr, energy) = (change(there.cr, here.cr), change(there.joules(), here.joules()));
    format!("CR {cr}, energy {energy}, time {}, from {evidence}", change(there.seconds(), here.seconds()))
}

pub(super) fn runs(count: u32) -> String {
    format!("{count} run{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn change(there: f64, here: f64) -> String {
    format!("{:+}%", ((there / here - 1.0) * 100.0).round() as i64)
}

impl fmt::Display for Overkill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (reached, required, saving) = (accuracy(self.reached), accuracy(self.required), self.saving * 100.0);
        write!(f, "recent runs went on to {reached}; stopping at {required} would save {saving:.0}% of the energy")
    }
}
