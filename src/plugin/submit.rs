//! The job_submit role. It runs under slurmctld's locks, so it reads memory only.
//!
//! Its code is never in the CPU's cache, so its time goes by how much of it runs: skip what a job does not need.

use super::slurmctld::controller;
use super::{holding, tuning};
use crate::clock;
use crate::config::Enforcement;
use crate::domain::advice::autotune::Choice;
use crate::domain::advice::{ArrayTrial, Placement, Verdict};
use crate::domain::tags::{self, Channels, MAX_TAG_BYTES, Tags};
use crate::domain::tuning::Wish;
use crate::slurm::spank::option_variable;
use crate::slurm::submission::{Submission, Variables};

/// False refuses the job. Everything is decided before anything is changed, so a panic admits it as it came.
pub fn review(job: &mut Submission<'_>, submit_uid: u32) -> bool {
    let controller = controller();
    let config = controller.config();
    let options = match Channels::options(|key| job.variable(Variables::Spank, option_variable(key))) {
        Ok(options) => options,
        Err(bad) => {
            job.tell(&format!("--{}={} {}", bad.key, bad.value, bad.problem));
            return false;
        }
    };
    let notices = controller.budgets.notices();
    let uid = job.uid(submit_uid);
    let notice = notices.as_deref().and_then(|notices| job.with_names(|names| notices.for_job(names.account, uid)));
    if let Some(spent) = notice.filter(|notice| notice.is_spent && config.budget.enforce == Enforcement::Refuse) {
        job.tell(&spent.text);
        return false;
    }
    let sent = job.variable(Variables::Spank, Channels::VARIABLE);
    let must_send = sent.is_none();
    let variable = sent.or_else(|| job.variable(Variables::Environment, Channels::VARIABLE)).unwrap_or_default();
    let channels = Channels { options, comment: Some(job.comment().into()), variable, ..Channels::default() };
    let rules = &config.tags.rules;
    let site = if rules.is_empty() {
        String::new()
    } else {
        job.with_names(|names| controller.advisor.site_tags(rules, uid, names))
    };
    let tags = Tags::resolve(&channels, &site);

    let refused = config.tags.refuse_bad && !tags.bad.is_empty();
    let consequence = if refused { "" } else { "; the job will run, with cr=n/a" };
    let mut lines: Vec<String> = tags.bad.iter().map(|bad| format!("{bad}{consequence}")).collect();
    if channels.variable.len() > MAX_TAG_BYTES {
        lines.push(format!("only the first {MAX_TAG_BYTES} bytes of {} are read", Channels::VARIABLE));
    }
    lines.extend(notice.map(|notice| notice.text.clone()));
    lines.extend(tags::did_you_mean(&channels, &tags));
    let environment = tags.environment();
    let (is_advised, wish) = (config.advice.speaks_to(&tags), tags.tune);
    let is_tuned_on = |partitions: &str| match wish {
        Some(wish) => wish != Wish::Off,
        None => tuning::has_default(partitions, controller, &config.tuning),
    };
    let is_tuned = is_tuned_on(&job.partition());
    let (mut verdict, mut choice) = (Verdict::default(), Choice::default());
    if !refused && (is_advised || is_tuned) {
        let mut request = job.request(submit_uid, tags);
        if is_advised {
            verdict = controller.advisor.review(&request, &config);
        }
        if verdict.partition.as_deref().map_or(is_tuned, is_tuned_on) {
            request.partition = verdict.partition.clone().unwrap_or(request.partition);
            choice = tuning::choose(job, request, controller, &config);
        }
    }

    lines.iter().for_each(|line| job.tell(line));
    verdict.message.iter().flat_map(|message| message.lines()).for_each(|line| job.tell(line));
    choice.lines.iter().for_each(|line| job.tell(line));
    tuning::send(job, &choice, Placement::of(&verdict).as_ref());
    if let Some(partition) = verdict.partition {
        job.set_partition(&partition);
    }
    if let Some((task, partition)) = verdict.trial_task.filter(|_| !job.is_test()) {
        let (name, begin) =
            (job.with_names(|names| names.job_name.into()), clock::now().wall.seconds() + ArrayTrial::WAIT_SECONDS);
        job.set_begin(controller.advisor.order_trial(ArrayTrial { uid, name, begin, task, partition }));
    }
    // The prolog cannot start with a variable of any length, and a client of the first release cuts none.
    if (must_send || channels.variable.len() > MAX_TAG_BYTES) && !channels.variable.is_empty() {
        job.set_variable(Variables::Spank, Channels::VARIABLE, Some(&tags::latest(&channels.variable)));
    }
    holding::send(job);
    for (name, value) in environment {
        job.set_variable(Variables::Environment, name, value.as_deref());
    }
    !refused
}
