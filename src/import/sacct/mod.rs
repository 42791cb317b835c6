//! The output of `sacct -P` and `sacct --json`.

mod columns;
mod dump;
mod fuller;
mod json;
mod layout;
mod news;
mod own_record;
mod parsable;
mod partitions;
mod resources;
mod sharing;
mod spelling;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use self::columns::{Cells, Field};
use self::dump::Dump;
use self::spelling::Spelling;
use super::{Import, Summary};
use crate::domain::accounting::Attempt;
use crate::domain::job::Outcome;
use crate::domain::time::Timestamp;
use crate::store::Store;
use crate::table::{self, Input, InputError, Table};

pub enum Format {
    Json,
    /// As sacct prints it, with nothing quoted. The header is on the line of that number.
    Parsable(Spelling, u64),
    /// With commas, semicolons or tabs, as when a spreadsheet has saved it again.
    Table,
}

impl Format {
    /// None for text that is no sacct dump.
    pub fn of(input: &Input) -> Option<Self> {
        if input.head().trim_start().starts_with('{') {
            return Some(Self::Json);
        }
        let lines = input.head_lines();
        (0..lines.len().min(2 * table::MAX_TITLE_LINES as usize)).find_map(|at| {
            let (line, number) = (lines[at], at as u64 + 1);
            if let Some(spelling) = Spelling::of(line, lines.get(at + 1).unwrap_or(&"")) {
                return Some(Some(Self::Parsable(spelling, number)));
            }
            let (known, delimiter, keys) = table::as_header(line, |key| Field::named(key).is_some());
            let has = |key: &str| keys.iter().any(|heading| heading == key);
            let is_dump = (known > 1 && (has("jobid") || has("jobidraw")))
                || keys.iter().any(|key| key.contains("consumedenergy"));
            let is_raw = delimiter == '|' && !line.contains('"');
            match (has("energyj"), is_dump, is_raw) {
                (true, ..) => Some(None),
                (_, true, true) => Some(Some(Self::Parsable(Spelling::Pipes, number))),
                (_, true, false) => Some(Some(Self::Table)),
                _ => None,
            }
        })?
    }
}

/// What is wrong with a dump that sacct printed in a form that cannot be read.
pub fn misprint(input: &Input) -> Option<&'static str> {
    let first = input.head().lines().next()?;
    let times = first.split('|').filter(|cell| cell.contains('T') && layout::is_time(cell)).count();
    (times > 1 && Format::of(input).is_none()).then_some("the dump has no header: leave out sacct's -n")
}

/// What one row of a dump says.
enum Entry {
    Attempt(Box<Recorded>),
    ExternStep { label: String, start: Timestamp, joules: f64 },
    OtherStep,
    NeverRan,
    Unfinished,
}

#[derive(Default, Serialize, Deserialize)]
struct Recorded {
    attempt: Attempt,
    /// The line that slurm-ratio wrote into the job's comments, if it ran on that cluster.
    record: String,
    cluster: String,
}

impl Entry {
    /// Completes an allocation row from its state and times.
    fn of(mut row: Recorded, state: &str, start: Option<Timestamp>, end: Option<Timestamp>) -> Result<Self, String> {
        let state = state.split(' ').next().unwrap_or_default().trim_end_matches(['+', '.']).to_ascii_uppercase();
        let attempt = &mut row.attempt;
        attempt.resized = state == "RESIZING";
        attempt.outcome = match state.as_str() {
            "" => Outcome::Completed,
            "PENDING" | "RUNNING" | "SUSPENDED" | "COMPLETING" | "CONFIGURING" => return Ok(Self::Unfinished),
            // Its twin on another cluster of the federation ran instead.
            "REVOKED" => return Ok(Self::NeverRan),
            // As the default table cuts them.
            "OUT_OF_ME" | "LAUNCH_FA" => Outcome::Failed,
            "REQUEUE_H" | "REQUEUE_F" | "SPECIAL_E" => Outcome::Requeued,
            ended => Outcome::of_state(ended)
                .ok_or_else(|| table::complaint("State", ended, "is not one of Slurm's job states"))?,
        };
        (attempt.start, attempt.end) = match (start, end) {
            (_, None) => return Ok(Self::Unfinished),
            (None, _) => return Ok(Self::NeverRan),
            (Some(start), Some(end)) => (start, end),
        };
        let seconds = attempt.end.seconds_since(attempt.start);
        // Older releases give a job that was cancelled while it waited a start at its end.
        let was_dropped = seconds == 0.0 && attempt.outcome == Outcome::Cancelled && attempt.node_list.is_empty();
        if attempt.measured_joules().is_none() && (was_dropped || attempt.node_list == "None assigned") {
            return Ok(Self::NeverRan);
        }
        match seconds {
            ..0.0 => Err("End is before Start".into()),
            0.0..=super::MAX_SECONDS => Ok(Self::Attempt(Box::new(row))),
            _ => Err("End is more than five years after Start".into()),
        }
    }
}

pub fn import(
    format: Format,
    input: Input,
    import: &Import<'_>,
    store: &Store,
    summary: &mut Summary,
) -> anyhow::Result<()> {
    let zone = import.time_zone.clone().unwrap_or_else(TimeZone::system);
    let mut dump = Dump::new()?;
    let mut take = |entry: Result<Entry, InputError>| match entry {
        Ok(entry) => dump.add(entry, summary),
        Err(error) => import.note_bad(error, summary),
    };
    let warning = match format {
        Format::Json => json::read(input, &mut take).map(|()| None)?,
        Format::Parsable(spelling, header) => parsable::read(input, spelling, header, &zone, &mut take)?,
        Format::Table => {
            let mut table = Table::new(input, &Field::columns())?;
            columns::require(|field| table.has(field.name())).map_err(|problem| table.input().error(problem))?;
            let has_lists = table.delimiter() == ',' && (table.has("AllocTRES") || table.has("NodeList"));
            while let Some(row) = table.next_row().transpose() {
                let row = row.map_err(|error| if has_lists { blame_commas(error) } else { error });
                take(row.and_then(|row| row.entry(&zone)))?;
            }
            table.input().warning()
        }
    };
    import.refuse_bad(summary)?;
    summary.warnings.extend(warning);
    dump.store(import, store, summary)
}

fn blame_commas(mut error: InputError) -> InputError {
    if let InputError::Row { problem, .. } = &mut error {
        problem.push_str(": sacct does not quote the commas in AllocTRES or NodeList, so leave out --delimiter=,");
    }
    error
}
