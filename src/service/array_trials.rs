//! Sends the one task of an array that the submit hook has chosen to its trial, and lets the array begin.

use std::sync::Mutex;
use std::time::Duration;

use super::schedule::now;
use super::threads::lock;
use super::worker::{Bell, Worker};
use crate::domain::advice::ArrayTrial;
use crate::slurm::libslurm::{Libslurm, SlurmError};

const WHILE_WAITING: Duration = Duration::from_secs(1);
const WHILE_IDLE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Orders {
    trials: Mutex<Vec<ArrayTrial>>,
    pub bell: Bell,
}

impl Orders {
    pub fn add(&self, trials: Vec<ArrayTrial>) {
        if !trials.is_empty() {
            lock(&self.trials).extend(trials);
            self.bell.ring();
        }
    }
}

pub struct TaskMover {
    pub slurm: &'static Libslurm,
    pub orders: &'static Orders,
}

impl TaskMover {
    /// False while the array is not there.
    fn carry_out(&self, trial: &ArrayTrial) -> Result<bool, SlurmError> {
        let Some(array) = self.slurm.waiting_array(trial)? else { return Ok(false) };
        let moved = self.slurm.move_task(array, trial.task, &trial.partition);
        self.slurm.end_wait(array, now().seconds()).and(moved).map(|()| true)
    }
}

impl Worker for TaskMover {
    const NAME: &'static str = "array trials";
    const DUTY: &'static str = "send a task to its trial";

    fn turn(&mut self) -> anyhow::Result<Duration> {
        let mut trials = std::mem::take(&mut *lock(&self.orders.trials));
        // An array whose trial is lost begins by itself.
        trials.retain(|trial| match self.carry_out(trial) {
            Ok(is_done) => !is_done && now().seconds() < trial.begin,
            Err(cause) => {
                log::warn!("cannot send a task of uid {} to {:?} for a trial: {cause}", trial.uid, trial.partition);
                false
            }
        });
        let rest = if trials.is_empty() { WHILE_IDLE } else { WHILE_WAITING };
        lock(&self.orders.trials).extend(trials);
        Ok(rest)
    }
}
