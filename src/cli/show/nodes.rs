//! How each node's share was cut from its meter: enough to redo the sum by hand.

use crate::cli::output::{local_time, table};
use crate::domain::energy::Microjoules;
use crate::domain::gpu_use::GpuUse;
use crate::domain::receipt::{Edge, EdgeEvent, Share, Tally};
use crate::domain::settlement::Basis;
use crate::domain::text::printable;
use crate::query::show::{ExplainedAttempt, NodePart};

const WORKED_NODES: usize = 4;

pub fn explain(number: usize, attempt: &ExplainedAttempt, all_nodes: bool) -> Vec<String> {
    let ExplainedAttempt { settled, nodes } = attempt;
    let amount = settled.joules.map_or("unknown energy".into(), |joules| format!("{joules:.1} J"));
    let basis = match settled.basis {
        Basis::Receipts => " from its nodes' receipts",
        Basis::Slurm => " from Slurm's ConsumedEnergy",
        Basis::Model => " estimated from Slurm's accounting",
        Basis::Unknown => "",
    };
    let (start, end) = (local_time(settled.start, 0), local_time(settled.end, 0));
    let mut head = format!("Attempt {number}: {}, {start} to {end}, {amount}{basis}", super::outcome(settled.outcome));
    if !settled.silent.is_empty() {
        head += &format!("\nNo receipt from {}", printable(&settled.silent.join(",")));
    }
    if settled.estimated_joules > 0.0 {
        head += &format!(": {:.1} J are inferred in its place", settled.estimated_joules);
    }
    if settled.basis != Basis::Receipts || nodes.is_empty() {
        return vec![head];
    }
    let headings =
        ["Node", "Box", "Rule", ">Seconds", ">Node J", ">Share", ">Job J", ">Metered", ">Inferred", ">Assigned"];
    let mut parts = vec![head, table(&headings, nodes.iter().map(summary))];
    let shares = nodes.iter().filter_map(|part| Some((&part.node, part.share.as_ref()?)));
    parts.extend(
        shares.take(if all_nodes { usize::MAX } else { WORKED_NODES }).map(|(node, share)| working(node, share)),
    );
    if !all_nodes && nodes.len() > WORKED_NODES {
        parts.push("--all-nodes shows the calculation for the other nodes too.".into());
    }
    parts
}

fn summary(part: &NodePart) -> Vec<String> {
    let Some(Share { tally, boundary, seconds, .. }) = &part.share else {
        return vec![part.node.clone(), "not reached".into()];
    };
    let (job, node) = (tally.energy, tally.node.total());
    let labels = [part.node.clone(), boundary.to_string(), tally.rule().to_string(), format!("{seconds:.3}")];
    let parts = [job.total(), job.metered, job.inferred, job.assigned].map(joules);
    labels.into_iter().chain([joules(node), percent(job.total(), node)]).chain(parts).collect()
}

fn working(node: &str, share: &Share) -> String {
    let Share { tally, before, after, .. } = share;
    let mut lines = vec![("meter", share.meter.clone()), ("from", edge(share.start)), ("to", edge(share.end))];
    let phase = |seconds: f64, energy| format!("{} J in {seconds:.3} s", joules(energy));
    let outside =
        format!("prolog {}, epilog {}", phase(before.seconds, before.energy), phase(after.seconds, after.energy));
    lines.push(("left out", outside));
    if share.partial {
        lines.push(("partial", "some of the job's time here was not observed".into()));
    }
    let rules: Vec<_> = tally.by_rule.iter().map(|(rule, energy)| format!("{} J by {rule}", joules(*energy))).collect();
    let fallback = share.fallback.map(|why| format!(" (the site's rule could not be used throughout: {why})"));
    lines.push(("rule", rules.join(", ") + &fallback.unwrap_or_default()));
    lines.extend(pools(share).into_iter().map(|pool| ("share", pool)));
    let modelled = tally.cards.iter().filter(|(_, used)| used.modelled_energy > Microjoules::ZERO);
    lines.extend(modelled.map(|(card, used)| {
        ("share", format!("{} J estimated for card {card}, which had no sensor", joules(used.modelled_energy)))
    }));
    if let Some((low, high)) = tally.range {
        lines.push(("model", format!("between {} and {} J", joules(low), joules(high))));
    }
    if let Some((watts, above)) = tally.idle_watts.zip(tally.above_idle) {
        lines.push(("above idle", format!("{} J, over a node's {watts:.1} W", joules(above))));
    }
    lines.extend(components(tally).map(|parts| ("parts", parts)));
    lines.push(("use", usage(share)));
    lines.extend(tally.cards.iter().map(|(card, used)| ("GPU use", format!("card {card}: {}", gpu_use(used)))));
    let lines = lines.iter().map(|(name, text)| format!("\n  {name:<12}{}", printable(text)));
    printable(node) + &lines.collect::<String>()
}

/// Each pool of the node's energy, the job's part of it, and what that part was measured by.
fn pools(share: &Share) -> Vec<String> {
    let Tally { pools, node_pools, cpu_seconds, node_cpu_seconds, .. } = &share.tally;
    let cards: Vec<_> =
        share.held.gpus.iter().map(|claim| format!("{}/{} of card {}", claim.parts, claim.of, claim.card)).collect();
    let used = cpu_seconds.unwrap_or(0.0);
    let all = [
        (pools.reserved, node_pools.reserved, format!("reserved cores: {} of {}", share.held.cores, share.node_cores)),
        (pools.active, node_pools.active, format!("CPU time: {used:.2} of {node_cpu_seconds:.2} s, sample by sample")),
        (
            pools.gpu,
            node_pools.gpu,
            format!("GPUs held: {}", if cards.is_empty() { "none".into() } else { cards.join(", ") }),
        ),
        (pools.equal, node_pools.equal, "equal parts among the jobs present".into()),
    ];
    let split = all.into_iter().filter(|(_, whole, _)| *whole != Microjoules::ZERO);
    split
        .map(|(own, whole, by)| format!("{} of {} J = {} J, by {by}", percent(own, whole), joules(whole), joules(own)))
        .collect()
}

fn components(tally: &Tally) -> Option<String> {
    let named =
        [("CPU", tally.cpu), ("DRAM", tally.dram)].into_iter().filter_map(|(name, part)| Some((name.into(), part?)));
    let mut parts: Vec<_> = named.chain(tally.gpus.iter().map(|(card, &part)| (format!("GPU {card}"), part))).collect();
    parts.extend(Some(("estimated GPUs".into(), tally.modelled_gpus())).filter(|(_, part)| *part > Microjoules::ZERO));
    let known = parts.iter().map(|&(_, part)| part).reduce(|sum, part| sum + part)?;
    parts.push(("the rest".into(), tally.energy.total() - known));
    Some(parts.iter().map(|(name, part)| format!("{name} {} J", joules(*part))).collect::<Vec<_>>().join(", "))
}

fn usage(share: &Share) -> String {
    let Share { tally, held, .. } = share;
    let cpu = tally.cpu_seconds.map_or("unknown".into(), |seconds| format!("{seconds:.2} s"));
    let (memory, network) = (megabytes(tally.peak_memory_bytes), megabytes(tally.network_bytes));
    format!("CPU time {cpu} on {} cores, peak memory {memory} of {} MB, network {network}", held.cores, held.memory_mb)
}

pub fn gpu_use<T>(used: &GpuUse<T>) -> String {
    let busy = used.mean().map_or("use unknown".into(), |mean| {
        let seen = 100.0 * used.seen_seconds / used.held_seconds;
        format!("{:.0}% busy (known for {seen:.0}% of the time reserved)", 100.0 * mean)
    });
    format!("{busy}, peak memory {}", megabytes(used.peak_memory_bytes))
}

fn megabytes(bytes: Option<u64>) -> String {
    bytes.map_or("unknown".into(), |bytes| format!("{:.1} MB", bytes as f64 / f64::from(1 << 20)))
}

fn edge(edge: Edge) -> String {
    let event = match edge.event {
        EdgeEvent::ExternStepStart => "the extern step's start",
        EdgeEvent::FirstStepStart => "the first step's start",
        EdgeEvent::ExternStepEnd => "the extern step's end",
        EdgeEvent::Epilog => "the epilog",
        EdgeEvent::LastSeen => "the last sample that saw the job",
    };
    format!("{}, {event}", local_time(edge.at, 3))
}

fn joules(energy: Microjoules) -> String {
    format!("{:.1}", energy.joules())
}

fn percent(part: Microjoules, whole: Microjoules) -> String {
    if whole > Microjoules::ZERO { format!("{:.2}%", 100.0 * part.joules() / whole.joules()) } else { "-".into() }
}
