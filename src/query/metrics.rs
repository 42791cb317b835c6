//! The text of /metrics. Nothing here reads a table that grows with the jobs.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use super::Context;
use super::status::{Health, NodeHealth};
use crate::clock;
use crate::domain::hostlist;
use crate::domain::text::printable;
use crate::domain::time::Interval;
use crate::domain::waste::Waste;
use crate::store::Board;

/// Samples by their labels. Those with the same labels add up, since a series may appear only once.
#[derive(Default)]
struct Family(BTreeMap<String, f64>);

impl Family {
    fn single(value: f64) -> Self {
        Self([(String::new(), value)].into())
    }

    fn add(&mut self, labels: &[(&str, &str)], value: f64) {
        let escaped = |value: &str| printable(value).replace('\\', "\\\\").replace('"', "\\\"");
        let labels: Vec<_> = labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
        *self.0.entry(format!("{{{}}}", labels.join(","))).or_default() += value;
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// Prometheus's convention makes a name that ends in `_total` a counter.
    fn put(&mut self, name: &str, help: &str, family: Family) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP sratio_{name} {help}\n# TYPE sratio_{name} {kind}");
        for (labels, value) in family.0 {
            let _ = writeln!(self.0, "sratio_{name}{labels} {value}");
        }
    }

    fn single(&mut self, name: &str, help: &str, value: f64) {
        self.put(name, help, Family::single(value));
    }
}

/// In Prometheus's text format. What the viewer may not see is left out whole, since even sums would tell of it.
pub fn page(context: &Context<'_>, health: &Health) -> anyhow::Result<String> {
    let mut page = Page::default();
    service(&mut page, health);
    if !context.viewer.jobs_hidden {
        jobs(&mut page, context)?;
        running_jobs(&mut page, context)?;
    }
    if !context.viewer.nodes_hidden {
        nodes(&mut page, &health.nodes);
        context.store.board().into_iter().for_each(|board| watts(&mut page, board));
    }
    if !context.viewer.jobs_hidden && !context.viewer.nodes_hidden {
        let mut books = Family::default();
        let periods = context.store.cluster_periods(Interval::ALWAYS)?;
        let sums = periods.iter().fold([0.0; 3], |[jobs, idle, system], (_, accounts)| {
            [jobs + accounts.jobs.joules(), idle + accounts.idle.joules(), system + accounts.system.joules()]
        });
        ["jobs", "idle", "system"]
            .into_iter()
            .zip(sums)
            .for_each(|(part, joules)| books.add(&[("part", part)], joules));
        page.put("ledger_energy_joules", "Energy in all nodes' ledgers. The parts add up to the meters.", books);
    }
    Ok(page.0)
}

fn service(page: &mut Page, health: &Health) {
    let mut backlog = Family::default();
    backlog.add(&[("queue", "score")], health.jobs_to_score as f64);
    backlog.add(&[("queue", "record")], health.records_to_write as f64);
    page.put("backlog_jobs", "Jobs that wait to be scored, or for their record to be written to slurmdbd.", backlog);
    page.single("lag_seconds", "For how long the oldest work in the backlog has been due.", health.lag_seconds);
    let Some(service) = &health.service else { return };
    let mut build = Family::default();
    build.add(&[("version", &service.version), ("slurm", &service.slurm_release)], 1.0);
    page.put("build_info", "The service's version, and the Slurm release that it was built for.", build);
    page.single("uptime_seconds", "Time since the service started.", service.uptime_seconds);
    page.single("slurmdbd_up", "1 if slurmdbd answers.", f64::from(service.slurmdbd_reachable));
    if let Some(is_up) = service.slurmctld_reachable {
        page.single("slurmctld_up", "1 if slurmctld answers.", f64::from(is_up));
    }
    page.single("problems", "How many problems `sratio status` lists.", service.problems.len() as f64);
    page.single("messages_total", "Receipts and ledger totals received from nodes.", service.messages_taken as f64);
    let passed_over = service.messages_passed_over as f64;
    page.single("messages_passed_over_total", "Messages that only a later release can read.", passed_over);
    page.single("records_written_total", "Records written to slurmdbd.", service.records_written as f64);
    page.single("requests_refused_total", "Requests that were refused.", service.requests_refused as f64);
}

/// Gauges, since a late receipt can lower a sum, and Prometheus would take that for a counter's reset.
fn jobs(page: &mut Page, context: &Context<'_>) -> anyhow::Result<()> {
    let [mut energy, mut jobs, mut unknown, mut wasted] = <[Family; 4]>::default();
    for total in context.store.job_totals()? {
        let labels = [("partition", total.partition.as_str()), ("account", &total.account)];
        jobs.add(&labels, total.jobs as f64);
        unknown.add(&labels, total.unknown as f64);
        let sources = [
            ("metered", total.joules.metered),
            ("inferred", total.joules.inferred),
            ("assigned", total.joules.assigned),
        ];
        for (source, joules) in sources {
            energy.add(&[labels[0], labels[1], ("source", source)], joules.max(0.0));
        }
        for ((kind, _), joules) in Waste::NAMES.into_iter().zip(total.waste.kinds()) {
            wasted.add(&[labels[0], labels[1], ("kind", kind)], joules.max(0.0));
        }
    }
    page.put("job_energy_joules", "Energy of all finished jobs in the database, without PUE.", energy);
    page.put("wasted_joules", "The part of that energy that was wasted, in kinds that do not overlap.", wasted);
    page.put("jobs", "Finished jobs in the database.", jobs);
    page.put("jobs_without_energy", "Finished jobs whose energy is unknown.", unknown);
    Ok(())
}

/// A job that slurmdbd has not named yet has an empty partition.
fn running_jobs(page: &mut Page, context: &Context<'_>) -> anyhow::Result<()> {
    let mut sums = BTreeMap::<_, (f64, f64)>::new();
    let running = context.drawing(|_| true)?;
    for (job, watts) in running.iter().filter_map(|job| Some((job, job.watts()?))) {
        let sum = sums.entry((job.identity.partition.as_str(), job.boundary())).or_default();
        *sum = (sum.0 + 1.0, sum.1 + watts);
    }
    let [mut count, mut drawn] = <[Family; 2]>::default();
    for ((partition, boundary), (jobs, watts)) in sums {
        count.add(&[("partition", partition)], jobs);
        drawn.add(&[("partition", partition), ("box", boundary.as_str())], watts);
    }
    page.put("running_jobs", "Jobs for which a node has given watts within 30 s.", count);
    page.put("job_watts", "What those jobs draw now.", drawn);
    Ok(())
}

/// A node whose figure is not fresh has no series, and is in no sum.
fn watts(page: &mut Page, board: &Board) {
    let [mut by_node, mut by_partition] = <[Family; 2]>::default();
    let (heard, cluster) = (board.nodes(clock::now().uptime), board.cluster());
    let draws: HashMap<_, _> = heard.iter().filter_map(|now| Some((&*now.node, now.draw.as_ref()?))).collect();
    for (node, draw) in &draws {
        by_node.add(&[("node", node), ("box", draw.boundary.as_str())], draw.watts);
    }
    for (partition, nodes) in &cluster.partitions {
        let mut sums = BTreeMap::<_, f64>::new();
        for draw in hostlist::expand(nodes).unwrap_or_default().iter().filter_map(|node| draws.get(node.as_str())) {
            *sums.entry(draw.boundary.as_str()).or_default() += draw.watts;
        }
        for (boundary, watts) in sums {
            by_partition.add(&[("partition", partition), ("box", boundary)], watts);
        }
    }
    page.put(
        "node_watts",
        "What a node draws now. Its box is its meter's boundary, or model for an estimate.",
        by_node,
    );
    page.put(
        "partition_watts",
        "What a partition's nodes draw now. A node counts in each of its partitions.",
        by_partition,
    );
    let silent = cluster.nodes_on.saturating_sub(heard.len());
    page.single(
        "nodes_not_reporting",
        "Nodes that are not powered down, and have not reported within 30 s.",
        silent as f64,
    );
}

/// A node has series here only while something is wrong with it.
fn nodes(page: &mut Page, nodes: &[NodeHealth]) {
    let [mut count, mut faults, mut silent, mut dropped] = <[Family; 4]>::default();
    for node in nodes {
        let name = ("node", node.node.as_str());
        count.add(&[("box", node.boundary.as_str())], 1.0);
        node.faults.iter().for_each(|fault| faults.add(&[name, ("sensor", &fault.sensor)], 1.0));
        if node.is_silent() {
            silent.add(&[name], node.silent_seconds);
        }
        if node.dropped > 0 {
            dropped.add(&[name], node.dropped as f64);
        }
    }
    page.put("nodes", "Nodes that have sent ledger totals, by their meter's boundary.", count);
    let faulty = nodes.iter().filter(|node| !node.faults.is_empty()).count();
    page.single("nodes_with_sensor_faults", "Nodes with a sensor that is failing now.", faulty as f64);
    page.put("sensor_faults", "What is wrong with a sensor now: `sratio status` says what.", faults);
    page.put(
        "node_silent_seconds",
        "Time since the last ledger totals, for nodes that are silent for over an hour and not powered down.",
        silent,
    );
    page.put("node_dropped_messages", "Messages that a node's full spool has dropped.", dropped);
}
