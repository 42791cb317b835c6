//! The table behind a suggestion.

use anyhow::{Context as _, bail};
use serde::{Deserialize, Serialize};

use super::{Preferences, Shelf, recorded_cluster, subject, tidy};
use crate::advisor::published_cluster;
use crate::domain::advice::autotune::{Choice, Turns};
use crate::domain::advice::comparison;
use crate::domain::advice::{Assessment, Bar, Basis, Forecast, Objective, Overkill, Oversize, Question, Request};
use crate::domain::energy::Boundary;
use crate::domain::metric::Size;
use crate::domain::tags::{Channel, Tags};
use crate::domain::tuning::{Setting, TuningSettings, Wish};
use crate::query::{Context, Query};

const APPS_LISTED: u32 = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Advise {
    pub tags: String,
    pub partition: String,
    pub size: Size,
    pub account: String,
    pub qos: String,
    pub preferences: Preferences,
    pub user: Option<String>,
    /// The uid and gid to try against the cluster's partitions. None takes the partitions in the history instead.
    pub submitter: Option<(u32, u32)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Advice {
    pub app: Option<String>,
    pub objective: Objective,
    /// Where the job would go unadvised.
    pub current: Option<String>,
    /// None is: stay.
    pub best: Option<String>,
    /// The gain of `best`, or why there is none.
    pub reason: String,
    /// A partition that is worth one run, and what that run may cost.
    #[serde(default)]
    pub trial: Option<String>,
    #[serde(default)]
    pub trial_reason: Option<String>,
    /// What would be best but for the bound on extra energy, and how it compares.
    #[serde(default)]
    pub beyond_bound: Option<String>,
    #[serde(default)]
    pub beyond_bound_reason: Option<String>,
    /// What the figures are for.
    pub work: Option<f64>,
    pub unit: Option<String>,
    pub ra: Option<f64>,
    /// Best first.
    pub partitions: Vec<PartitionAdvice>,
    pub overkill: Option<Overkill>,
    #[serde(default)]
    pub oversize: Option<Oversize>,
    /// The next run's power cap or clock. None is the hardware's own.
    #[serde(default)]
    pub tune: Option<Setting>,
    /// What its submitter would be told.
    #[serde(default)]
    pub tune_reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionAdvice {
    pub name: String,
    pub cr: f64,
    pub joules: f64,
    /// The part of `joules` above what the nodes draw when idle. None where that is not known.
    #[serde(default)]
    pub above_idle_j: Option<f64>,
    pub seconds: f64,
    /// The app's own runs there.
    pub runs: u32,
    pub similar_apps: u32,
    pub basis: Basis,
    pub cr_range: [f64; 2],
    pub joules_range: [f64; 2],
    pub seconds_range: [f64; 2],
    /// The energy-delay product, in joule-seconds.
    pub edp: f64,
    pub co2e_g: Option<f64>,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    pub size: Size,
    pub wait_seconds: Option<f64>,
    /// Why the partition is not advised, whatever its figures.
    pub out: Option<Bar>,
}

impl Query for Advise {
    const NAME: &'static str = "advise";
    type Answer = Advice;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Advice> {
        let user = subject(self.user.as_deref(), context)?;
        let uid = self.submitter.map_or(0, |(uid, _)| uid);
        let mut advice = self.answer_from(&mut Shelf::for_users([(user.into(), uid)]), context)?;
        if advice.partitions.is_empty() {
            advice.reason = known_apps(&advice.reason, user, context)?;
        }
        Ok(advice)
    }
}

impl Advise {
    pub(in crate::query) fn answer_from(&self, shelf: &mut Shelf, context: &Context<'_>) -> anyhow::Result<Advice> {
        let (store, config) = (context.store, context.config);
        let (user, settings) = (subject(self.user.as_deref(), context)?, self.preferences.settings(context)?);
        let request = Request {
            uid: shelf.uid(user).context("this user's histories were not asked for")?,
            gid: self.submitter.map_or(0, |(_, gid)| gid),
            account: self.account.clone(),
            qos: self.qos.clone(),
            partition: self.partition.clone(),
            tags: Tags::parse_strictly(&self.tags, Channel::Option)?,
            ..Request::of_size(self.size)
        };
        let mut advice = Advice {
            app: request.tags.app.clone(),
            objective: settings.objective,
            ra: request.tags.ra,
            ..Advice::default()
        };
        let Some(app) = &request.tags.app else {
            return Ok(Advice { reason: "name an app, as in app:lstm".into(), ..advice });
        };

        let cluster = match self.submitter {
            Some(_) => {
                published_cluster(&config.service.state_dir).context("the service does not know the partitions yet")?
            }
            None => recorded_cluster(store.partitions_with_history()?.iter().map(String::as_str), context)?,
        };
        let current = request.current(&cluster);
        if let Some(unknown) = current.filter(|&name| cluster.partitions.is_some() && cluster.partition(name).is_none())
        {
            bail!("the cluster has no partition named {unknown:?}");
        }
        let question = Question {
            request: &request,
            catalogue: shelf.catalogue_for(app, user, current, context)?,
            cluster: &cluster,
            metric: &config.metric,
            advice: &settings,
        };
        let histories = question.histories();
        advice.current = current.map(Into::into);
        let assessment = question.assess(&histories);
        let best = assessment.as_ref().and_then(|assessment| assessment.best(|_| true));
        let placed = best.filter(|_| request.tags.auto_partition || current.is_none()).map(|best| best.partition);
        if let Some(partition) = placed.or(current).or(assessment.as_ref().map(|it| it.forecasts[0].partition)) {
            (advice.tune, advice.tune_reason) = next_setting(question, partition, &config.tuning);
        }
        let Some(assessment) = &assessment else {
            let unit =
                request.tags.work.as_ref().map(|work| format!(" with work in {}", work.unit)).unwrap_or_default();
            return Ok(Advice { reason: no_run(user, app, &unit, context)?, ..advice });
        };
        let mut forecasts: Vec<_> = assessment.forecasts.iter().collect();
        forecasts.sort_by(|left, right| left.cost.total_cmp(&right.cost));
        let (trial, beyond) = (assessment.trial(best, |_| true), assessment.beyond_bound(best));
        let mut partitions: Vec<_> =
            forecasts.into_iter().map(|forecast| row(question, assessment, forecast)).collect();
        for row in &mut partitions {
            let part = store.part_above_idle(assessment.entry.id, &row.name, &row.boundary)?;
            (row.above_idle_j, row.out) =
                (part.map(|part| tidy(part * row.joules)), self.preferences.readable(row.out));
        }
        Ok(Advice {
            trial: trial.map(|trial| trial.partition.into()),
            trial_reason: trial.map(|trial| assessment.cost_of_trial(&trial)),
            beyond_bound: beyond.map(|beyond| beyond.partition.into()),
            beyond_bound_reason: beyond.map(|beyond| against(assessment.here().or(best), beyond)),
            oversize: assessment.oversize(),
            best: best.map(|best| best.partition.into()),
            reason: reason(assessment, best, current),
            work: Some(tidy(assessment.work())),
            unit: Some(assessment.entry.unit.clone()),
            partitions,
            overkill: assessment.overkill(),
            ..advice
        })
    }
}

/// A size that is left unsaid is that of past runs, so the job is taken to hold whatever they held.
fn next_setting(question: Question<'_>, partition: &str, site: &TuningSettings) -> (Option<Setting>, Option<String>) {
    let exclusive = question.request.cpus == 0;
    let mut request = Request { partition: partition.into(), exclusive, ..question.request.clone() };
    let usual = site.partition.get(partition).map(|tuning| tuning.default).filter(|_| request.tags.tune.is_none());
    if let Some(Wish::Off | Wish::Auto) = usual {
        // Only a job that asks is told why nothing happens.
        request.tags.tune = Some(Wish::Auto);
    }
    let mut choice = Choice::of(Question { request: &request, ..question }, site, &Turns::default());
    let (setting, line) = (choice.settings.pop().map(|(_, setting)| setting), choice.lines.pop());
    match usual {
        Some(Wish::Off) => (None, line.map(|line| format!("none without a tag. With tune:auto, {line}"))),
        _ => (setting, line),
    }
}

pub(super) fn no_run(user: &str, app: &str, unit: &str, context: &Context<'_>) -> anyhow::Result<String> {
    let mut remark = "";
    for stored in context.store.histories_of(app, user)? {
        if !context.store.tuned_partitions(stored.id)?.is_empty() {
            remark = " on untuned hardware, which tune:off gives";
        }
    }
    Ok(format!("{user} has no completed run of {app}{unit}{remark}"))
}

pub(super) fn known_apps(lead: &str, user: &str, context: &Context<'_>) -> anyhow::Result<String> {
    let apps = context.store.recent_apps(user, APPS_LISTED)?;
    let hint = if context.viewer.jobs_hidden { "" } else { " (--user reads another user's history)" };
    Ok(if apps.is_empty() {
        format!("{lead}{hint}")
    } else {
        format!("{lead}; apps with runs: {}{hint}", apps.join(", "))
    })
}

fn reason(assessment: &Assessment<'_>, best: Option<&Forecast<'_>>, current: Option<&str>) -> String {
    match (best, current, assessment.here(), assessment.unfit_here()) {
        (Some(best), _, here, _) => comparison(here, best) + &assessment.remark(best),
        (None, Some(_), _, Some(_)) => {
            "it is not known to reach the required accuracy, but no other partition can be advised".into()
        }
        (None, Some(current), None, None) => {
            format!("the app has not run on {current}, so there is nothing to compare with")
        }
        (None, _, Some(_), None) if assessment.forecasts.len() > 1 => {
            "no usable partition is known to be better".into()
        }
        (None, ..) => "too few runs and similar apps to compare partitions".into(),
    }
}

fn against(base: Option<&Forecast<'_>>, there: &Forecast<'_>) -> String {
    let named = base.map(|base| format!("against {}, ", base.partition));
    named.unwrap_or_default() + &comparison(base, there)
}

fn row(question: Question<'_>, assessment: &Assessment<'_>, forecast: &Forecast<'_>) -> PartitionAdvice {
    PartitionAdvice {
        name: forecast.partition.into(),
        cr: tidy(forecast.cr),
        joules: tidy(forecast.joules()),
        above_idle_j: None,
        seconds: tidy(forecast.seconds()),
        runs: forecast.runs,
        similar_apps: forecast.similar_apps,
        basis: forecast.basis(),
        cr_range: forecast.cr_range().map(tidy),
        joules_range: forecast.joules_range().map(tidy),
        seconds_range: forecast.seconds_range().map(tidy),
        edp: tidy(forecast.joules() * forecast.seconds()),
        co2e_g: question.cluster.carbon.get(forecast.partition).map(|grams| tidy(grams * forecast.joules())),
        boundary: assessment.boundary(forecast).clone(),
        size: forecast.size,
        wait_seconds: question.cluster.partition(forecast.partition).and_then(|live| live.typical_wait_seconds),
        out: assessment.bar(forecast),
    }
}
