//! The setting that a job gets at submit, and what its submitter is told.

mod turns;

use std::cell::LazyCell;

use self::turns::Turn;
pub use self::turns::Turns;
use super::study::{Needs, Plan, Study, Unready};
use super::verdict::runs;
use super::{Copies, ENOUGH, Entry, Question, Request, change};
use crate::domain::tags::{Channel, Key};
use crate::domain::text::printable;
use crate::domain::tuning::{Knob, PartitionTuning, Setting, TuningSettings, Wish};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// For each partition that the job may start on. One that is absent leaves the hardware as it is.
    pub settings: Vec<(String, Setting)>,
    /// For the submitter: safe to print, with no prefix.
    pub lines: Vec<String>,
}

/// What happens on one partition, and why.
enum Decision {
    Set(Setting, String),
    /// A run on untouched hardware among tuned ones.
    Control,
    /// `tune:auto` has no setting for now.
    Left(String),
    /// The wish cannot be met.
    Denied(String),
}

struct Chooser<'a> {
    question: Question<'a>,
    partition: &'a str,
    tuning: &'a PartitionTuning,
}

impl Choice {
    pub fn of(question: Question<'_>, site: &TuningSettings, turns: &Turns) -> Self {
        let Request { tags, partition: named, .. } = question.request;
        let is_asked = tags.tune.is_some() && tags.channels.get(&Key::Tune) != Some(&Channel::SiteRule);
        let histories = LazyCell::new(|| question.histories());
        let partitions = named.split(',').filter(|name| !name.is_empty());
        let usual = question.current().filter(|_| partitions.clone().next().is_none());
        let mut choice = Self::default();
        let mut untuned = Vec::new();
        for partition in partitions.chain(usual) {
            let Some(tuning) = site.partition.get(partition) else {
                untuned.extend(is_asked.then_some(partition));
                continue;
            };
            let (chooser, wish) = (Chooser { question, partition, tuning }, tags.tune.unwrap_or(tuning.default));
            let decision = match (wish, chooser.obstacle(wish)) {
                (Wish::Off, _) => continue,
                _ if choice.settings.iter().any(|(name, _)| name == partition) => continue,
                (_, Some(obstacle)) => Decision::Denied(obstacle),
                (Wish::Fixed(setting), None) if is_asked => Decision::Set(setting, "as tagged".into()),
                (Wish::Fixed(setting), None) => Decision::Set(setting, "by the site's default".into()),
                (Wish::Auto, None) => chooser.learn(&histories, turns),
            };
            let line = match decision {
                Decision::Set(setting, why) => {
                    choice.settings.push((partition.into(), setting));
                    let way_out = if is_asked { "" } else { "; tune:off leaves the hardware as it is" };
                    format!("{} {setting} on {partition}, {why}{way_out}", tuning.knob.in_words())
                }
                Decision::Control if !tags.advice_off => {
                    format!("no {} on {partition} this time: it is a control run", tuning.knob.in_words())
                }
                Decision::Left(why) if is_asked && !tags.advice_off => {
                    format!("no {} on {partition}: {why}", tuning.knob.in_words())
                }
                Decision::Denied(why) if is_asked => format!("tune:{wish} is not applied on {partition}: {why}"),
                _ => continue,
            };
            choice.lines.push(printable(&line));
        }
        if let Some(wish) = tags.tune.filter(|&wish| is_asked && wish != Wish::Off) {
            if !untuned.is_empty() {
                let line =
                    format!("tune:{wish} is not applied on {}: the site lists no settings there", untuned.join(", "));
                choice.lines.push(printable(&line));
            } else if question.current().is_none() {
                choice.lines.push(format!("tune:{wish} is not applied: name the partition with -p"));
            }
        }
        choice
    }
}

impl Chooser<'_> {
    fn has_whole_nodes(&self) -> bool {
        self.question.has_whole_nodes_on(self.partition)
    }

    fn obstacle(&self, wish: Wish) -> Option<String> {
        let request = self.question.request;
        let mut gres = request.gres_per_node.iter().chain(&request.gres_per_job);
        let turns_gpus = self.tuning.knob != Knob::CpuMhz;
        Some(match wish {
            Wish::Off => return None,
            Wish::Fixed(setting) if !self.tuning.allows(setting) => format!("the site allows {}", self.tuning.listed()),
            _ if request.sets_own_clock => "the job's own --cpu-freq or --gpu-freq wins".into(),
            _ if turns_gpus && gres.any(|gres| ["shard", "mps"].contains(&gres.name.as_str())) => {
                "a job with shards or MPS shares its GPU with others".into()
            }
            // Whole nodes come with their GPUs, and not every way to ask for one shows in the size.
            _ if turns_gpus && request.size().gpus == 0 && !self.has_whole_nodes() && !request.unchecked_needs => {
                "the job asks for no GPU".into()
            }
            _ => return None,
        })
    }

    fn learn(&self, histories: &[Entry], turns: &Turns) -> Decision {
        let Question { request, metric, .. } = self.question;
        let Some(app) = metric.app_of(&request.tags, &request.job_name) else {
            return Decision::Denied("it learns for each app, so name one, as in app:lstm".into());
        };
        let too_few = || format!("{app} first needs {ENOUGH} measured runs of this size on the hardware as it is");
        let Some((history, study)) = histories.iter().find_map(|entry| Some((entry.id, self.study_in(entry)?))) else {
            let shares_nodes = self.tuning.knob == Knob::CpuMhz && !self.has_whole_nodes();
            return Decision::Left(too_few() + if shares_nodes { ", with whole nodes (--exclusive)" } else { "" });
        };
        let plan = match Plan::of(study, self.tuning, self.needs()) {
            Ok(plan) => plan,
            Err(Unready::TooFewControls) => return Decision::Left(too_few()),
            Err(Unready::UnlikeRuns) => {
                return Decision::Left(format!("the runs of {app} differ too much to compare; a work tag may help"));
            }
        };
        // All tasks of an array get one setting, and a job with a bad tag would teach nothing.
        let is_lone = request.copies == Copies::One && request.tags.bad.is_empty();
        let turn = if is_lone {
            turns.next(history, study, plan, request.is_test)
        } else {
            plan.learned.map_or(Turn::Own, Turn::Learned)
        };
        match turn {
            Turn::Trial(setting) => Decision::Set(setting, format!("as a trial: {app} may take longer this time")),
            Turn::Learned(learned) => {
                let [energy, time] = [learned.change.energy, learned.change.time].map(|by| change(by.exp(), 1.0));
                let runs = runs(learned.runs);
                Decision::Set(
                    learned.setting,
                    format!("the best so far for {app}: energy {energy}, time {time} in {runs}"),
                )
            }
            Turn::Control => Decision::Control,
            Turn::Own => Decision::Left(match plan.trial {
                Some(_) if is_lone => format!("a trial of {app} has not ended yet"),
                Some(_) => "trials are made only on single jobs with no bad tag".into(),
                None if plan.lacks_room => format!("the time limit leaves {app} too little room to run slower"),
                None => format!("no listed setting has saved {app} energy within the site's bound on time"),
            }),
        }
    }

    /// The runs that are most like this job. A size of 0 is unknown or unsaid.
    fn study_in<'e>(&self, entry: &'e Entry) -> Option<&'e Study> {
        let (asked, ra) = (self.question.request.size(), self.question.request.tags.ra);
        let agree = |asked: u32, had: u32| asked == 0 || had == 0 || asked == had;
        // Slurm rounds CPUs up to whole cores, and fills them in for a job that names none.
        let has_its_cores = |study: &Study| (asked.cores..=asked.cores.saturating_mul(2)).contains(&study.size.cores);
        let cores_fit = |study: &Study| match self.tuning.knob {
            _ if self.has_whole_nodes() => study.size.cores == 0 || asked.cores <= study.size.cores,
            Knob::CpuMhz => asked.cores == study.size.cores,
            _ => study.size.cores == 0 || asked.cores <= asked.nodes.max(1) || has_its_cores(study),
        };
        let fits = |study: &&Study| {
            study.partition == self.partition
                && agree(asked.gpus, study.size.gpus)
                && agree(asked.nodes, study.size.nodes)
                && cores_fit(study)
                && ra.zip(study.ra).is_none_or(|(asked, had)| asked == had)
        };
        let unlikeness = |study: &&Study| {
            (!self.has_whole_nodes()).then(|| (!has_its_cores(study), study.size.cores != asked.cores))
        };
        entry.digest.studies.iter().filter(fits).min_by_key(unlikeness)
    }

    fn needs(&self) -> Needs {
        let Question { request, cluster, .. } = self.question;
        let usual = || cluster.partition(self.partition).and_then(|live| live.default_minutes.or(live.max_minutes));
        Needs {
            ra: request.tags.ra,
            work: request.tags.work.as_ref().map(|work| work.amount),
            limit_seconds: request.time_limit_minutes.or_else(usual).map(|minutes| f64::from(minutes) * 60.0),
        }
    }
}
