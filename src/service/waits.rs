//! How long the latest jobs of each partition waited to start.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use super::threads::lock;
use crate::domain::job::Job;
use crate::domain::median::median;

const KEPT: usize = 101;

#[derive(Default)]
pub struct Waits(Mutex<HashMap<String, VecDeque<f64>>>);

impl Waits {
    pub fn note(&self, job: &Job) {
        let mut waits = lock(&self.0);
        let latest = waits.entry(job.partition.clone()).or_default();
        latest.extend(job.queued_seconds);
        if latest.len() > KEPT {
            latest.pop_front();
        }
    }

    pub fn typical_seconds(&self, partition: &str) -> Option<f64> {
        median(lock(&self.0).get(partition)?.iter().copied())
    }
}
