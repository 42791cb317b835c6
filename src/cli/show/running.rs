//! A job that has not ended.

use crate::cli::output::{local_time, table};
use crate::domain::live::FRESH_SECONDS;
use crate::domain::report::units;
use crate::domain::text::{figure, printable};
use crate::query::show::{OnNode, Running, Shown};
use crate::query::top::JobNow;

const LISTED_NODES: usize = 8;

pub fn explain(Running { now, start, tries, by_node }: &Running, shown: &Shown, all_nodes: bool) -> String {
    let JobNow { job, name, user, account, partition, joules, seconds, boundary, src, .. } = now;
    let named = [("(", name, ")"), ("of ", user, ","), ("account ", account, ","), ("partition ", partition, "")];
    let named = named
        .iter()
        .filter(|(_, text, _)| !text.is_empty())
        .map(|(before, text, after)| format!(" {before}{text}{after}"));
    let attempt =
        if *tries > 1 { format!(", in attempt {tries}; the figures are of all attempts") } else { String::new() };
    let at_least = if now.partial { "at least " } else { "" };
    let power =
        [(now.watts, "now"), (shown.insight.mean_watts, "on average"), (shown.timeline.peak_watts, "at the peak")];
    let power = power.iter().filter_map(|(watts, when)| Some(format!("{} W {when}", figure((*watts)?))));
    let used = [("CPU", now.cpu_use), ("GPU", now.gpu_use), ("memory", now.memory_use)];
    let used: Vec<_> =
        used.iter().filter_map(|(what, part)| Some(format!("{what} {}", units::percent((*part)?)))).collect();

    let mut lines = vec![
        format!("Job {job}{}", named.collect::<String>().trim_end_matches(',')),
        format!("Running since {}{attempt}", local_time(*start, 0)),
        String::new(),
        format!(
            "So far  {at_least}{joules:.0} J ({}) in {}; box={boundary} src={src}",
            units::energy(*joules),
            units::duration(*seconds)
        ),
    ];
    lines.extend(shown.citation.co2e_g.map(|grams| format!("Carbon  {at_least}{}", units::carbon(grams))));
    lines.extend(super::summary::cost(&shown.citation).map(|cost| format!("Cost    {at_least}{cost}")));
    lines.push(format!("Power   {at_least}{}", power.collect::<Vec<_>>().join(", ")));
    lines.extend((!used.is_empty()).then(|| format!("Use     {} of what it reserved", used.join(", "))));
    lines.extend(now.partial.then(|| format!("Partial {}", what_is_missing(now))));
    lines.extend((now.age_s >= 1.0).then(|| format!("Age     its oldest figure is from {:.0} s ago", now.age_s)));
    lines.extend(shown.insight.hints.iter().map(|hint| format!("Hint    So far, this job {hint}.")));
    let mut parts = vec![lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")];
    parts.extend(super::curve::plot(&shown.timeline));
    if by_node.len() > 1 {
        let listed = by_node.iter().take(if all_nodes { usize::MAX } else { LISTED_NODES });
        let rest = if all_nodes || by_node.len() <= LISTED_NODES { "" } else { "\n--all-nodes lists the others too." };
        parts.push(table(&["Node", ">Watts", ">Job J", "As of"], listed.map(node_row)) + rest);
    }
    parts.join("\n\n")
}

fn what_is_missing(&JobNow { nodes_heard, nodes, .. }: &JobNow) -> String {
    match nodes {
        _ if nodes_heard == 0 => format!("no node has reported for {FRESH_SECONDS} s, so the job may have ended"),
        None => "slurmdbd has not yet said how many nodes the job has".into(),
        Some(nodes) if nodes_heard < nodes => {
            format!("there is a fresh figure from {nodes_heard} of its {nodes} nodes")
        }
        Some(_) => "some of the job's time was not observed".into(),
    }
}

fn node_row(OnNode { node, watts, joules, age_s }: &OnNode) -> [String; 4] {
    let when = age_s.map_or("when the job left it".into(), |seconds| format!("{seconds:.0} s ago"));
    [node.clone(), watts.map_or("-".into(), |watts| format!("{watts:.0}")), format!("{joules:.0}"), when]
}
