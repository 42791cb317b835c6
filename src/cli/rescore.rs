//! `sratio rescore`.

use anyhow::{Context, ensure};
use serde::Serialize;

use super::Global;
use crate::domain::metric::{MetricSettings, Score};
use crate::domain::tags::app_name;
use crate::store::Store;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only this app's jobs [default: the app of --reference, else all]
    app: Option<String>,
    /// First make this job the reference of its history; as sacct prints it, such as 4242 or 100_2
    #[arg(long, value_name = "JOB")]
    reference: Option<String>,
}

#[derive(Debug, Serialize)]
struct Summary {
    jobs: usize,
    changed: usize,
    estimates_changed: usize,
}

impl Args {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let config = global.config()?;
        let store = global.open_existing_store(&config)?;
        let mut app = self.app.as_deref().map(app_name);
        if let Some(label) = &self.reference {
            app = Some(name_reference(&store, label, app.as_deref(), &config.metric)?);
        }
        let (jobs, changed, estimates_changed) = store.estimate_and_rescore(app.as_deref(), &config)?;
        if let Some(app) = app {
            ensure!(jobs > 0, "no stored job belongs to the app {app:?}");
        }
        global.report(&Summary { jobs, changed, estimates_changed }, |_| {
            let estimates = (estimates_changed > 0).then(|| format!(" Estimates changed: {estimates_changed}."));
            format!("Jobs scored again: {jobs}. Scores changed: {changed}.{}", estimates.unwrap_or_default())
        })
    }
}

/// Returns the job's app.
fn name_reference(store: &Store, label: &str, app: Option<&str>, site: &MetricSettings) -> anyhow::Result<String> {
    let number = label.split(['_', '+']).next().and_then(|id| id.parse().ok());
    let number =
        number.with_context(|| format!("{label:?} is not a job id: write it as sacct does, such as 4242 or 100_2"))?;
    let mut found =
        if label.contains(['_', '+']) { store.jobs_with_parent(number)? } else { store.jobs_with_id(number)? };
    found.retain(|(_, job)| job.label == label || job.id.to_string() == label);
    let (key, job) = found.pop().with_context(|| format!("job {label} is not in the database"))?;
    let score = Score::alone(&job, site);
    ensure!(
        score.is_good(),
        "job {label} is not a good run: it must be completed, meet its RA, and have no bad tag or missing energy"
    );
    ensure!(job.tuned.is_none(), "job {label} was tuned: a reference must have run on the hardware as it is");
    let history = score.history.with_context(|| format!("job {label} has no app: its name is generic"))?;
    ensure!(app.is_none_or(|app| app == history.app), "job {label} belongs to the app {:?}", history.app);
    ensure!(
        site.reference(&history).is_none(),
        "ratio.toml names a reference for {:?}: remove that first",
        history.app
    );
    store.name_reference(&history, key, &job)?;
    Ok(history.app)
}
