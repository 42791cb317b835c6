//! `sratio replay`: reads a trace, and prints how a rule splits it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::ensure;
use serde::Serialize;

use super::{Global, output};
use crate::domain::attribution::Claim;
use crate::domain::energy::{Microjoules, Policy, Rule};
use crate::domain::receipt::Fallback;
use crate::domain::replay::{TracedInterval, replay};
use crate::domain::text::significant;
use crate::table::{Column, Input, InputError, Row, Table};

/// Three weeks of one row a second. The trace is held in memory, so that its rows may come in any order.
const MAX_ROWS: usize = 2_000_000;
const MAX_JOB_BYTES: usize = 128;
/// What the integer microjoules of the sums can hold.
const MAX_JOULES: f64 = 9e12;
const MAX_SECONDS: f64 = 1e11;
const COLUMNS: [Column; 6] = [
    Column::required("start_s").unit("s"),
    Column::required("end_s").unit("s"),
    Column::required("node_j").unit("J"),
    Column::required("job"),
    Column::required("cpus"),
    Column::optional("cpu_s").unit("s"),
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// CSV with a row for each interval and job: start_s,end_s,node_j,job,cpus,cpu_s
    file: PathBuf,
    /// The node's cores
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cpus: u32,
    /// The node's idle power [default: learned from the trace's idle rows]
    #[arg(long, value_name = "W")]
    idle_watts: Option<f64>,
    #[arg(long, value_enum, default_value_t, value_name = "R")]
    rule: Policy,
}

#[derive(Serialize)]
struct Answer {
    jobs: BTreeMap<String, f64>,
    idle_j: f64,
    system_j: f64,
    meter_j: f64,
    /// The meter's joules by the rule that really split them, while a job was present.
    rules: BTreeMap<Rule, f64>,
    fallback: Option<Fallback>,
    idle_watts: Option<f64>,
}

/// Intervals by their start and end in microseconds.
#[derive(Default)]
struct Trace {
    intervals: BTreeMap<(i64, i64), TracedInterval>,
    joules: f64,
}

impl Args {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        ensure!(
            self.idle_watts.is_none_or(|watts| (0.0..=1e6).contains(&watts)),
            "--idle-watts must be from 0 to 1000000"
        );
        let mut table = Table::new(Input::open(&self.file)?, &COLUMNS)?;
        let (mut trace, mut rows) = (Trace::default(), 0);
        while let Some(row) = table.next_row()? {
            rows += 1;
            ensure!(rows <= MAX_ROWS, row.error(format_args!("a trace may have {MAX_ROWS} rows: replay it in parts")));
            trace.add(&row)?;
        }
        ensure!(rows > 0, "{} has no rows", self.file.display());
        table.input().warning().inspect(|warning| output::remark(warning));

        let total = replay(trace.intervals.into_values(), self.rule, self.cpus, self.idle_watts);
        let answer = Answer {
            jobs: total.jobs.into_iter().map(|(job, energy)| (job, energy.joules())).collect(),
            idle_j: total.idle.joules(),
            system_j: total.system.joules(),
            meter_j: total.meter.joules(),
            rules: total.by_rule.into_iter().map(|(rule, energy)| (rule, energy.joules())).collect(),
            fallback: total.fallback,
            idle_watts: total.idle_watts,
        };
        global.report(&answer, readable)
    }
}

impl Trace {
    fn add(&mut self, row: &Row<'_>) -> Result<(), InputError> {
        let within = |column: &str, value: f64, low: f64, high: f64| {
            if (low..=high).contains(&value) {
                Ok(value)
            } else {
                Err(row.bad(column, format_args!("is not from {low:e} to {high:e}")))
            }
        };
        let micros = |column| {
            Ok((within(column, row.required_number(column)?, -MAX_SECONDS, MAX_SECONDS)? * 1e6).round() as i64)
        };
        let span @ (start, end) = (micros("start_s")?, micros("end_s")?);
        if end <= start {
            return Err(row.bad("end_s", "is not after start_s"));
        }
        let joules = within("node_j", row.required_number("node_j")?, 0.0, MAX_JOULES)?;
        let energy = Microjoules::from_joules(joules);
        if !self.intervals.contains_key(&span) {
            if self.intervals.range(..(end, i64::MIN)).next_back().is_some_and(|((_, other_end), _)| *other_end > start)
            {
                return Err(row.error("this interval overlaps another, which would count joules twice"));
            }
            self.joules += joules;
            if self.joules > MAX_JOULES {
                return Err(row.error(format_args!("a trace may hold {MAX_JOULES:e} J: replay it in parts")));
            }
        }
        let seconds = (end - start) as f64 / 1e6;
        let interval = self.intervals.entry(span).or_insert(TracedInterval { seconds, energy, jobs: BTreeMap::new() });
        if interval.energy != energy {
            return Err(row.bad(
                "node_j",
                format_args!("differs from this interval's other rows, which say {}", interval.energy.joules()),
            ));
        }
        let Some(job) = row.value("job") else { return Ok(()) };
        if job.len() > MAX_JOB_BYTES {
            return Err(row.bad("job", format_args!("is longer than {MAX_JOB_BYTES} bytes")));
        }
        let cores = row.count("cpus")?.ok_or_else(|| row.bad("cpus", "is not a number"))?;
        let cpu_seconds = row.number("cpu_s")?.map(|seconds| within("cpu_s", seconds, 0.0, MAX_SECONDS)).transpose()?;
        let claim = Claim { cores, gpus: &[], cpu_micros: cpu_seconds.map(|seconds| (seconds * 1e6).round() as u64) };
        match interval.jobs.insert(job.into(), claim) {
            Some(_) => Err(row.bad("job", "has two rows in this interval")),
            None => Ok(()),
        }
    }
}

fn readable(answer: &Answer) -> String {
    let jobs = answer.jobs.iter().map(|(job, &joules)| (format!("job {job}"), joules));
    let rest = [("idle", answer.idle_j), ("system", answer.system_j), ("meter", answer.meter_j)];
    let rows = jobs.chain(rest.map(|(name, joules)| (name.to_owned(), joules))).map(|(account, joules)| {
        let share =
            if answer.meter_j > 0.0 { format!("{:.1}%", 100.0 * joules / answer.meter_j) } else { String::new() };
        [account, format!("{joules:.3}"), share]
    });
    let mut text = output::table(&["ACCOUNT", ">JOULES", ">SHARE"], rows) + "\n";
    for (rule, joules) in &answer.rules {
        text += &format!("\nRule {rule} split {joules:.0} J.");
    }
    if let Some(why) = answer.fallback {
        text += &format!("\nRule activity could not be used throughout: {why}.");
    }
    if let Some(watts) = answer.idle_watts {
        text += &format!("\nIdle power: {} W.", significant(watts));
    }
    text
}
