//! The model and the ceiling of each node, for those who ask about many jobs.

use std::collections::HashMap;

use toml::{Table, Value};

use super::Config;
use crate::domain::accounting::{Attempt, ceiling};
use crate::domain::hostlist;
use crate::domain::model::Model;

const MAX_NODES_ASKED: usize = 10_000;

pub(crate) struct Models<'a> {
    pub config: &'a Config,
    by_node: HashMap<String, (Model, Option<f64>)>,
}

impl<'a> Models<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self { config, by_node: HashMap::new() }
    }

    pub fn of_node(&mut self, node: &str) -> &Model {
        &self.settings(node).0
    }

    /// That of its first node.
    pub fn of(&mut self, attempt: &Attempt) -> Model {
        self.of_node(&self.first_node(attempt)).clone()
    }

    /// Tells the attempt what the site has said of its nodes.
    pub fn describe(&mut self, attempt: &mut Attempt) {
        let (model, max_watts) = self.settings(&self.first_node(attempt));
        attempt.hardware.threads_per_core = model.threads_per_core.or(attempt.hardware.threads_per_core);
        attempt.hardware.max_watts = *max_watts;
        // Its other nodes may be larger. They are listed only in this rare case.
        if attempt.nodes > 1 && self.config.has_node_groups() && attempt.has_impossible_energy() {
            for node in hostlist::expand(&attempt.node_list).unwrap_or_default().iter().take(MAX_NODES_ASKED) {
                let both = [attempt.hardware.max_watts, self.settings(node).1];
                attempt.hardware.max_watts =
                    both.into_iter().max_by(|&a, &b| ceiling(a).total_cmp(&ceiling(b))).flatten();
            }
        }
    }

    fn first_node(&self, attempt: &Attempt) -> String {
        self.config.has_node_groups().then(|| hostlist::first(&attempt.node_list)).flatten().unwrap_or_default()
    }

    fn settings(&mut self, node: &str) -> &(Model, Option<f64>) {
        let node = if self.config.has_node_groups() { node } else { "" };
        self.by_node.entry(node.into()).or_insert_with(|| {
            let settings = self.config.node(node);
            (settings.model, settings.sensors.max_node_watts)
        })
    }
}

impl Config {
    /// For a run whose nodes are not named. None where the site has stated no ceiling that could be theirs.
    pub(crate) fn highest_node_watts(&self) -> Option<f64> {
        let of_groups = self.sensor_sections().filter_map(|sensors| sensors.max_node_watts);
        let highest = of_groups.fold(ceiling(self.sensors.max_node_watts), f64::max);
        Some(highest).filter(|&watts| self.sensors.max_node_watts.is_some() || watts > ceiling(None))
    }

    /// For a flag, which holds on every node.
    pub(crate) fn set_max_node_watts(&mut self, watts: f64) {
        self.sensors.max_node_watts = Some(watts);
        self.node_groups.iter_mut().for_each(|group| group.sensors.max_node_watts = None);
        self.overrule("sensors", "max-node-watts", watts.into());
    }

    pub(crate) fn set_threads_per_core(&mut self, threads: u32) {
        self.model.threads_per_core = Some(threads);
        self.overrule("model", "threads-per-core", threads.into());
    }

    fn overrule(&mut self, section: &str, key: &str, value: Value) {
        for group in self.document.get_mut("node").and_then(Value::as_array_mut).into_iter().flatten() {
            group.get_mut(section).and_then(Value::as_table_mut).map(|keys| keys.remove(key));
        }
        if let Value::Table(keys) = self.document.entry(section).or_insert_with(|| Table::new().into()) {
            keys.insert(key.into(), value);
        }
    }
}
