//! `sratio top`.

use std::io::{self, IsTerminal};
use std::thread::sleep;
use std::time::Duration;

use clap::Args;

use super::Global;
use super::output::{self, local_time, table};
use crate::clock;
use crate::domain::live::FRESH_SECONDS;
use crate::domain::report::units;
use crate::domain::text::printable;
use crate::query::Request;
use crate::query::top::{self, Drawing, JobNow, NodePower, Sum};

const REFRESH: Duration = Duration::from_secs(2);
/// What is on the screen must not stand for long while the service says nothing.
const PATIENCE: Duration = Duration::from_secs(5);
const USUAL_ROWS: usize = 20;
/// All that a screen holds besides the rows.
const OTHER_LINES: usize = 11;
const NAME_CHARS: usize = 16;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Debug, Args)]
pub struct Top {
    /// List at most N jobs and N nodes [default: what fits the terminal, else 20; all with --json]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Only these users' jobs
    #[arg(long, short = 'u', value_delimiter = ',')]
    user: Vec<String>,
    /// Only these accounts' jobs
    #[arg(long, short = 'A', value_delimiter = ',')]
    account: Vec<String>,
    /// Only these partitions' jobs
    #[arg(long, short = 'p', value_delimiter = ',')]
    partition: Vec<String>,
    /// Print once, also on a terminal
    #[arg(long)]
    once: bool,
}

impl Top {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let [users, accounts, partitions] = [self.user, self.account, self.partition].map(FromIterator::from_iter);
        let mut query = top::Top { rows: self.top, users, accounts, partitions };
        if self.once || global.json || global.db.is_some() || !io::stdout().is_terminal() {
            query.rows = query.rows.or((!global.json).then_some(USUAL_ROWS));
            return global.report(&global.ask(&query)?, readable);
        }
        let client = super::ask::client(&global.config()?)?.with_patience(PATIENCE);
        loop {
            let size = console::Term::stdout().size_checked().map(|(lines, columns)| (lines.into(), columns.into()));
            let (lines, columns): (usize, usize) = size.unwrap_or((2 * USUAL_ROWS + OTHER_LINES, usize::MAX));
            let room = lines.saturating_sub(OTHER_LINES).max(2);
            query.rows = self.top.or(Some(room));
            let text = match client.ask::<Drawing>(&Request::new(&query)?) {
                Ok(drawing) => readable(&if self.top.is_none() { fitted(drawing, room) } else { drawing }),
                Err(error) => printable(&error.to_string()),
            };
            let is_table = text.contains('\n');
            let cut =
                text.lines().map(|line| if is_table { console::truncate_str(line, columns, "") } else { line.into() });
            let (time, text) = (local_time(clock::now().wall, 0), cut.collect::<Vec<_>>().join("\n"));
            output::print(&format!("{CLEAR_SCREEN}{time}  (Ctrl-C ends)\n{text}"))?;
            sleep(REFRESH);
        }
    }
}

/// Nodes get a third of the rows, and any that the jobs leave.
fn fitted(mut drawing: Drawing, room: usize) -> Drawing {
    drawing.nodes.truncate((room / 3).max(room.saturating_sub(drawing.jobs.len())));
    drawing.jobs.truncate(room - drawing.nodes.len());
    drawing
}

fn readable(drawing: &Drawing) -> String {
    let Drawing { jobs, nodes, all_jobs, all_nodes, silent_nodes, restricted } = drawing;
    let mut head = vec![format!("Jobs   {}", total(all_jobs, jobs.len()))];
    if *restricted {
        head[0] += "; PrivateData hides other users' jobs";
    }
    let silent = silent_nodes.filter(|&count| count > 0).map(|count| format!("; {count} silent for {FRESH_SECONDS} s"));
    head.extend(
        all_nodes.iter().map(|all| format!("Nodes  {}{}", total(all, nodes.len()), silent.as_deref().unwrap_or(""))),
    );

    let mut parts = vec![head.join("\n")];
    if !jobs.is_empty() {
        let headings =
            ["Job", "User", ">Watts", ">Energy", ">Time", ">CPU", ">GPU", ">Mem", "Box", "Partition", "Name"];
        let is_partial = jobs.iter().any(|job| job.partial);
        let note = if is_partial { "\n+ at least: a node has not reported, or missed some of the job" } else { "" };
        parts.push(table(&headings, jobs.iter().map(job_row)) + note);
    }
    if !nodes.is_empty() {
        parts.push(table(&["Node", ">Watts", ">Jobs", "Box", "Source"], nodes.iter().map(node_row)));
    }
    parts.join("\n\n")
}

fn total(Sum { count, watts, boundary }: &Sum, listed: usize) -> String {
    let Some(boundary) = boundary else { return "none has reported".into() };
    let cut = if listed < *count { format!("; the top {listed} are listed") } else { String::new() };
    format!("{count}, drawing {watts:.0} W (box={boundary}){cut}")
}

fn job_row(job: &JobNow) -> [String; 11] {
    let at_least = if job.partial { "+" } else { "" };
    let [cpu, gpu, memory] =
        [job.cpu_use, job.gpu_use, job.memory_use].map(|part| part.map_or("-".into(), units::percent));
    [
        job.job.clone(),
        job.user.clone(),
        job.watts.map_or("-".into(), |watts| format!("{watts:.0}{at_least}")),
        units::energy(job.joules) + at_least,
        units::duration(job.seconds),
        cpu,
        gpu,
        memory,
        job.boundary.to_string(),
        job.partition.clone(),
        console::truncate_str(&printable(&job.name), NAME_CHARS, "+").into(),
    ]
}

fn node_row(NodePower { node, watts, boundary, src, jobs, .. }: &NodePower) -> [String; 5] {
    let jobs = jobs.map_or("-".into(), |count| count.to_string());
    [node.clone(), format!("{watts:.0}"), jobs, boundary.to_string(), src.to_string()]
}
