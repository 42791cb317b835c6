//! What the submitter is told, and whether the job is moved.

use std::fmt;

use super::{Assessment, Bar, Forecast, Objective, Overkill, Partition, Question, Verdict};
use crate::domain::record::accuracy;
use crate::domain::tags::{Channel, Key};
use crate::domain::text::{printable, significant};

/// A submit is interrupted only for a gain of this part of the objective.
const WORTH_SAYING: f64 = 0.1;
/// A queue is much longer when it is both this many times and this many seconds longer.
const LONGER_QUEUE: (f64, f64) = (2.0, 300.0);

impl Question<'_> {
    pub fn verdict(self) -> Verdict {
        let tags = &self.request.tags;
        if !self.advice.speaks_to(tags) || tags.advice_off && !tags.auto_partition {
            return Verdict::default();
        }
        let histories = self.histories();
        let mut lines: Vec<String> =
            histories.iter().filter_map(|entry| entry.digest.failures.as_ref()?.warning(&entry.app)).collect();
        let partition = self.assess(&histories).and_then(|assessment| self.advise(&assessment, &mut lines));
        let lines: Vec<String> = lines.iter().map(|line| printable(line)).collect();
        Verdict { message: (!tags.advice_off && !lines.is_empty()).then(|| lines.join("\n")), partition }
    }

    /// Gives the partition to put the job on.
    fn advise(&self, assessment: &Assessment<'_>, lines: &mut Vec<String>) -> Option<String> {
        let current = self.current()?;
        let movable = !self.request.pinned;
        let may_place = movable && !self.request.unchecked_needs && self.may_place(current);
        let placed = may_place.then(|| assessment.best(|there| assessment.can_place(current, there))).flatten();
        if let Some(there) = placed {
            lines.push(format!("placed on {} instead of {current}{}", there.partition, assessment.reasons(there)));
        } else if let Some(there) = assessment.best(|_| true).filter(|there| movable && assessment.is_news(there)) {
            let gpus = assessment.missing_gpus(there).map(|gpus| format!(" --gpus={gpus}")).unwrap_or_default();
            let (app, reasons) = (&assessment.entry.app, assessment.reasons(there));
            lines.push(format!("{app} would do better with -p {}{gpus} than on {current}{reasons}", there.partition));
        } else if assessment.unfit_here() == Some(Bar::DeclaredAccuracy) {
            lines.push(format!("{current} {}", Bar::DeclaredAccuracy));
        }
        lines.extend(
            assessment
                .overkill()
                .filter(|overkill| overkill.saving >= WORTH_SAYING)
                .map(|overkill| format!("overkill: {overkill}")),
        );
        placed.map(|there| there.partition.into())
    }

    /// A site's rule gives way to `-p`; the job's own tag does not.
    fn may_place(&self, current: &str) -> bool {
        let tags = &self.request.tags;
        let own_wish = tags.channels.get(&Key::Part) != Some(&Channel::SiteRule);
        tags.auto_partition && (own_wish || self.request.partition.is_empty()) && self.interchangeable(current, current)
    }

    fn interchangeable(&self, one: &str, other: &str) -> bool {
        let holds_both =
            |group: &Vec<String>| [one, other].iter().all(|name| group.iter().any(|member| member == name));
        self.advice.interchangeable.iter().any(holds_both)
    }
}

impl Assessment<'_> {
    /// Nobody checks a move that is made for them, so it must work as submitted, and even a slow run must fit.
    fn can_place(&self, current: &str, there: &Forecast<'_>) -> bool {
        let Question { request, cluster, .. } = self.question;
        let in_time = |live: &Partition| live.has_time_for(request, there.seconds_range()[1]);
        self.question.interchangeable(current, there.partition)
            && self.missing_gpus(there).is_none()
            && !self.newly_on_gpus(there)
            && cluster.partition(there.partition).is_some_and(in_time)
    }

    fn is_news(&self, there: &Forecast<'_>) -> bool {
        let gain = |here: &Forecast<'_>| match self.question.advice.objective {
            Objective::Cr => there.cr / here.cr - 1.0,
            _ => 1.0 - there.cost / here.cost,
        };
        // Forecasts keep seven digits, so a gain of exactly a tenth may come out a hair short.
        let worth_it = self.unfit_here().is_some() || self.here().is_some_and(|here| gain(here) >= WORTH_SAYING - 1e-6);
        worth_it && !self.question.request.partition.split(',').any(|named| named == there.partition)
    }

    /// Continues a sentence that ends with the name of the partition where the job would go.
    fn reasons(&self, there: &Forecast<'_>) -> String {
        let unfit = match self.unfit_here() {
            Some(Bar::AccuracyNotSeen) => ", where it has not been seen to reach the required accuracy",
            Some(_) => ", which cannot deliver the required accuracy",
            None => "",
        };
        let queue = self.longer_queue(there).map(|wait| format!("; jobs there wait about {}", duration(wait)));
        format!("{unfit}: {}{}", comparison(self.here(), there), queue.unwrap_or_default())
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
    let runs = |count: u32| format!("{count} run{}", if count == 1 { "" } else { "s" });
    let Some(here) = here else {
        let evidence = if there.runs > 0 { runs(there.runs) } else { format!("{} similar apps", there.similar_apps) };
        let energy = significant(there.joules());
        return format!("energy {energy} J, time {}, from {evidence}", duration(there.seconds()));
    };
    let evidence = match (there.runs, there.similar_apps) {
        (own, 0) => format!("{} there and {} here", runs(own), here.runs),
        (0, apps) => format!("{} here and {apps} similar apps", runs(here.runs)),
        (own, apps) => format!("{} there, {} here and {apps} similar apps", runs(own), here.runs),
    };
    let change = |there: f64, here: f64| format!("{:+}%", ((there / here - 1.0) * 100.0).round() as i64);
    let (cr, energy) = (change(there.cr, here.cr), change(there.joules(), here.joules()));
    format!("CR {cr}, energy {energy}, time {}, from {evidence}", change(there.seconds(), here.seconds()))
}

pub(super) fn duration(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.2} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.0} h", seconds / 3600.0),
    }
}

impl fmt::Display for Overkill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (reached, required, saving) = (accuracy(self.reached), accuracy(self.required), self.saving * 100.0);
        write!(f, "recent runs went on to {reached}; stopping at {required} would save {saving:.0}% of the energy")
    }
}
