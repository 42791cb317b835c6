//! Brings past runs into the database: sacct dumps and runs tables. Also reads account trees and series of factors.
//!
//! An import reads and checks the whole input into a temporary file, and only then writes, in one
//! transaction and in the order in which the jobs ended. So memory stays small, and a bad file changes nothing.

pub mod accounts;
mod runs;
mod sacct;
pub mod series;
mod spool;

use anyhow::bail;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::config::Config;
use crate::domain::energy::Rule;
use crate::domain::job::Job;
use crate::store::Store;
use crate::table::{Input, InputError};

/// Years of the busiest cluster. Each takes about 50 bytes of memory.
pub const MAX_JOBS: usize = 50_000_000;
/// Longer than any job, and short enough to list its half-hours.
const MAX_SECONDS: f64 = 5.0 * 365.0 * 86_400.0;
const BAD_ROWS_SHOWN: usize = 10;

pub struct Import<'a> {
    pub config: &'a Config,
    /// Of the times that carry no offset. None is this machine's for a dump, and UTC for a runs table.
    pub time_zone: Option<TimeZone>,
    pub skip_bad: bool,
    /// Told how many of all the jobs have been stored.
    pub progress: &'a dyn Fn(usize, usize),
}

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub added: u64,
    /// Imported before, with fewer attempts, a weaker figure or fewer names.
    pub updated: u64,
    pub already_stored: u64,
    pub never_ran: u64,
    pub unfinished: u64,
    /// These six count among the jobs added or updated. Only a run with an impossible energy is left out whole.
    pub modelled: u64,
    pub calibrated: u64,
    pub threads_unknown: u64,
    pub unknown_energy: u64,
    pub impossible_energy: u64,
    pub maybe_shared: u64,
    pub bad_rows: u64,
    /// Rows of steps, which are never added to their job.
    pub steps: u64,
    /// The first few bad rows, and whatever had to be guessed.
    pub warnings: Vec<String>,
}

impl Import<'_> {
    /// Tells the kind of `input` from its content.
    pub fn run(&self, input: Input, store: &Store) -> anyhow::Result<Summary> {
        if let Some(problem) = sacct::misprint(&input).or_else(|| accounts::misprint(&input)) {
            return Err(input.error(problem).into());
        }
        let mut summary = Summary::default();
        match sacct::Format::of(&input) {
            Some(format) => sacct::import(format, input, self, store, &mut summary)?,
            None => runs::import(input, self, store, &mut summary)?,
        }
        let Summary { added, updated, already_stored, never_ran, unfinished, impossible_energy, bad_rows, .. } =
            summary;
        if added + updated + already_stored + never_ran + unfinished + impossible_energy + bad_rows == 0 {
            summary.warnings.push(match summary.steps {
                0 => "The file has no rows. For other users' jobs, or earlier ones, give sacct -a and -S.".into(),
                steps => format!(
                    "All {steps} row(s) are steps, whose ids have a point, and none is a job. If another program has \
                     written the id 101 as 101.0, save that column as text."
                ),
            });
        }
        Ok(summary)
    }

    /// Counts a bad row. Reading stops at a fault of the whole file, or when there are enough rows to show.
    fn note_bad(&self, error: InputError, summary: &mut Summary) -> anyhow::Result<()> {
        if let InputError::File { .. } = error {
            self.refuse_bad(summary)?;
            return Err(error.into());
        }
        summary.bad_rows += 1;
        if summary.warnings.len() < BAD_ROWS_SHOWN {
            summary.warnings.push(error.to_string());
            return Ok(());
        }
        self.refuse_bad(summary)
    }

    fn refuse_bad(&self, summary: &Summary) -> anyhow::Result<()> {
        if summary.bad_rows > 0 && !self.skip_bad {
            let rows = summary.warnings.join("\n");
            bail!("{rows}\nNothing was imported. Fix the rows, or leave them out with --skip-bad.");
        }
        Ok(())
    }
}

impl Summary {
    fn count_energy(&mut self, job: &Job) {
        match &job.energy {
            Some(energy) => {
                self.modelled += u64::from(energy.rule == Rule::Model || energy.estimated.is_some());
                self.calibrated += u64::from(energy.fitted().is_some());
                self.threads_unknown += u64::from(energy.estimated.iter().any(|it| it.figure.threads_unknown));
                self.maybe_shared += u64::from(energy.maybe_shared);
            }
            None => self.unknown_energy += 1,
        }
    }
}
