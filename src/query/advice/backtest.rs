//! What the advisor would have saved on the jobs that the caller may see.

use serde::{Deserialize, Serialize};

use super::{Preferences, recorded_cluster};
use crate::domain::advice::backtest;
use crate::query::{Context, Query};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Backtest {
    pub preferences: Preferences,
}

impl Query for Backtest {
    const NAME: &'static str = "backtest";
    type Answer = backtest::Outcome;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Self::Answer> {
        let advice = self.preferences.settings(context)?;
        let mut backtest = backtest::Backtest::new(&context.config.metric, &advice);
        context.store.each_job(|_, job| {
            if context.viewer.sees_job(&job.user, &job.account) {
                backtest.add(&job);
            }
            anyhow::Ok(())
        })?;
        Ok(backtest.run(&recorded_cluster(backtest.partitions().into_iter(), context)?))
    }
}
