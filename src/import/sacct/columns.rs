//! The columns of a dump that we use, and how sacct writes their values.

use jiff::tz::TimeZone;

use super::resources::Resources;
use super::{Entry, Recorded};
use crate::domain::accounting::Attempt;
use crate::domain::record::Record;
use crate::domain::time::Timestamp;
use crate::table::date::Written;
use crate::table::{self, Column, InputError, Row};

macro_rules! fields {
    ($($field:ident),*) => {
        /// Each is named as sacct heads it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(clippy::upper_case_acronyms, reason = "the names are sacct's")]
        pub enum Field { $($field),* }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$field),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$field => stringify!($field)),* }
            }
        }
    };
}

fields! {
    JobID, JobIDRaw, JobName, User, Account, Partition, Cluster, Comment, SystemComment, AdminComment, State,
    Submit, Start, End, Elapsed, ElapsedRaw, Suspended, NodeList, NNodes, AllocNodes, NCPUS, AllocCPUS, ReqCPUS,
    ReqMem, AllocTRES, TotalCPU, UserCPU, SystemCPU, ConsumedEnergyRaw, ConsumedEnergy
}

impl Field {
    pub fn named(key: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|field| field.name().eq_ignore_ascii_case(key))
    }

    pub fn columns() -> Vec<Column> {
        let column = |field: &Self| match field {
            Self::Start | Self::End => Column::required(field.name()),
            _ => Column::optional(field.name()),
        };
        Self::ALL.iter().map(column).collect()
    }
}

pub fn require(has: impl Fn(Field) -> bool) -> Result<(), String> {
    use Field::*;
    let needed: [&[Field]; 3] = [&[JobID, JobIDRaw], &[Start], &[End]];
    let missing: Vec<_> = needed.iter().filter(|any| !any.iter().copied().any(&has)).map(|any| any[0].name()).collect();
    match missing.join(", ").as_str() {
        "" => Ok(()),
        missing => Err(format!("the dump lacks the column {missing}: add it to sacct's --format")),
    }
}

/// A row of a dump, however it was cut into cells.
pub trait Cells {
    /// Empty also where the dump lacks the column.
    fn cell(&self, field: Field) -> &str;
    fn whole_number(&self, field: Field) -> Result<Option<f64>, InputError>;
    fn written(&self, field: Field) -> Result<Option<Written>, InputError>;
    fn fault(&self, problem: String) -> InputError;

    fn entry(&self, zone: &TimeZone) -> Result<Entry, InputError> {
        use Field::*;
        let id_field = if self.cell(JobID).is_empty() && !self.cell(JobIDRaw).is_empty() { JobIDRaw } else { JobID };
        let id = self.cell(id_field);
        let (label, step) = id.split_once('.').map_or((id, None), |(label, step)| (label, Some(step)));
        let labelled_id = raw_id(label).ok_or_else(|| bad(self, id_field, "is not a job id"))?;
        if step.is_some_and(|step| !is_extern(step)) {
            return Ok(Entry::OtherStep);
        }
        let held = Resources::parse(self.cell(AllocTRES));
        let joules = energy(self, held.joules, step.is_some())?;
        let suspended = duration(self, Suspended)?;
        let (start, end) = span(self, zone, suspended.unwrap_or(0.0))?;
        if step.is_some() {
            let step =
                start.zip(joules).map(|(start, joules)| Entry::ExternStep { label: label.into(), start, joules });
            return Ok(step.unwrap_or(Entry::OtherStep));
        }

        let count = |fields: &[Field], otherwise| {
            let first = fields.iter().find(|&&field| !self.cell(field).is_empty());
            let given = first.map_or(Ok(None), |&field| scaled(self, field, 1024.0))?;
            Ok(if otherwise > 0 { otherwise } else { given.map_or(0, |count| count as u32) })
        };
        let (nodes, cores) =
            (count(&[NNodes, AllocNodes], held.nodes)?, count(&[AllocCPUS, NCPUS, ReqCPUS], held.cores)?);
        let cpu_seconds = match (duration(self, TotalCPU)?, duration(self, UserCPU)?) {
            (None, Some(user)) => Some(user + duration(self, SystemCPU)?.unwrap_or(0.0)),
            (total, _) => total,
        };
        // Elapsed leaves out the time for which the job was suspended.
        let not_elapsed = || Some((end?.seconds_since(start?) - elapsed(self)?).max(0.0));
        let suspended_seconds = suspended.or_else(not_elapsed).unwrap_or(0.0);
        let text = |field| table::tidy(self.cell(field)).into_owned();
        let attempt = Attempt {
            id: self.cell(JobIDRaw).parse().unwrap_or(labelled_id),
            label: label.into(),
            name: text(JobName),
            user: text(User),
            account: text(Account),
            partition: text(Partition),
            comment: text(Comment),
            submit: time(self, Submit)?.map(|written| written.instant(zone)),
            suspended_seconds,
            node_list: text(NodeList),
            nodes,
            cores,
            gpus: held.gpus,
            memory_mb: if held.memory_mb > 0.0 {
                held.memory_mb
            } else {
                requested_mb(self.cell(ReqMem), nodes, cores)
            },
            cpu_seconds,
            joules,
            ..Attempt::default()
        };
        let record = Record::find(self.cell(SystemComment)).or_else(|| Record::find(self.cell(AdminComment)));
        let row = Recorded { attempt, record: record.map_or("", Record::as_str).into(), cluster: text(Cluster) };
        Entry::of(row, self.cell(State), start, end).map_err(|problem| self.fault(problem))
    }
}

impl Cells for Row<'_> {
    fn cell(&self, field: Field) -> &str {
        self.text(field.name())
    }

    fn whole_number(&self, field: Field) -> Result<Option<f64>, InputError> {
        self.whole_number(field.name())
    }

    fn written(&self, field: Field) -> Result<Option<Written>, InputError> {
        self.written_time(field.name())
    }

    fn fault(&self, problem: String) -> InputError {
        self.error(problem)
    }
}

pub fn bad(row: &(impl Cells + ?Sized), field: Field, problem: &str) -> InputError {
    row.fault(table::complaint(field.name(), row.cell(field), problem))
}

/// The default table may have cut the word short.
fn is_extern(step: &str) -> bool {
    step.eq_ignore_ascii_case("extern")
        || step.strip_suffix('+').is_some_and(|start| !start.is_empty() && "extern".starts_with(start))
}

/// The most exact figure in the row. sacct rounds ConsumedEnergy to two decimals of its prefix, which `--units` can make huge.
fn energy(row: &(impl Cells + ?Sized), in_tres: Option<f64>, is_step: bool) -> Result<Option<f64>, InputError> {
    let raw = scaled(row, Field::ConsumedEnergyRaw, 1000.0)?;
    if let Some(exact) = raw.filter(|&joules| joules != 0.0).or(in_tres).or(raw) {
        return Ok(Some(exact));
    }
    let cell = row.cell(Field::ConsumedEnergy);
    let is_too_coarse = cell.starts_with(['0']) && cell.ends_with(|c: char| c.is_ascii_alphabetic()) && cell.len() <= 5;
    match scaled(row, Field::ConsumedEnergy, 1000.0)? {
        _ if is_too_coarse && is_step => Ok(None),
        _ if is_too_coarse => Err(bad(
            row,
            Field::ConsumedEnergy,
            "is rounded too far: leave out sacct's --units, or add ConsumedEnergyRaw",
        )),
        joules => Ok(joules),
    }
}

/// The raw id that a label implies: 0 for an array's task, whose own id it does not tell.
fn raw_id(label: &str) -> Option<u32> {
    if let Some((array, task)) = label.split_once('_') {
        return (array.parse::<u32>().is_ok() && (task.parse::<u32>().is_ok() || task.starts_with('['))).then_some(0);
    }
    let (leader, offset) = label.split_once('+').unwrap_or((label, "0"));
    leader.parse::<u32>().ok()?.checked_add(offset.parse().ok()?).filter(|&id| id > 0)
}

pub fn is_no_time(cell: &str) -> bool {
    ["", "Unknown", "None"].iter().any(|word| word.eq_ignore_ascii_case(cell))
}

fn time(row: &(impl Cells + ?Sized), field: Field) -> Result<Option<Written>, InputError> {
    if is_no_time(row.cell(field)) { Ok(None) } else { row.written(field) }
}

/// Start and End. In the hour that repeats each autumn, Elapsed or their order tells which reading is meant.
fn span(
    row: &(impl Cells + ?Sized),
    zone: &TimeZone,
    suspended: f64,
) -> Result<(Option<Timestamp>, Option<Timestamp>), InputError> {
    let readings = |field| time(row, field).map(|written| written.map(|written| written.instants(zone)));
    match (readings(Field::Start)?, readings(Field::End)?) {
        (Some(starts), Some(ends)) if starts[0] != starts[1] || ends[0] != ends[1] => {
            let elapsed = duration(row, Field::Elapsed)?.or(row.whole_number(Field::ElapsedRaw)?).unwrap_or(0.0);
            let pairs = starts.into_iter().flat_map(|start| ends.map(|end| (start, end)));
            let misfit = |&(start, end): &(Timestamp, Timestamp)| {
                (end < start, (end.seconds_since(start) - elapsed - suspended).abs() as i64)
            };
            Ok(pairs.min_by_key(misfit).unzip())
        }
        (starts, ends) => Ok((starts.map(|[start, _]| start), ends.map(|[end, _]| end))),
    }
}

/// Only as sacct writes it, with the hours: a spreadsheet may have made `1:00` of an hour.
fn elapsed(row: &(impl Cells + ?Sized)) -> Option<f64> {
    let has_hours = row.cell(Field::Elapsed).matches(':').count() == 2;
    let written = || duration(row, Field::Elapsed).ok()?.filter(|_| has_hours);
    row.whole_number(Field::ElapsedRaw).ok().flatten().or_else(written).filter(|&seconds| seconds > 0.0)
}

/// A number that sacct may have shortened, as in `1.25K`.
fn scaled(row: &(impl Cells + ?Sized), field: Field, base: f64) -> Result<Option<f64>, InputError> {
    let cell = row.cell(field);
    let Some(power) = cell.chars().next_back().and_then(|prefix| "KMGTPE".find(prefix.to_ascii_uppercase())) else {
        return row.whole_number(field);
    };
    let amount = cell[..cell.len() - 1].replace(',', ".").parse::<f64>().ok().filter(|amount| amount.is_finite());
    let amount = amount.ok_or_else(|| bad(row, field, "is not a number"))?;
    Ok(Some((amount * base.powi(power as i32 + 1)).round()))
}

/// `[days-][hours:]minutes:seconds[.fraction]`.
fn duration(row: &(impl Cells + ?Sized), field: Field) -> Result<Option<f64>, InputError> {
    let cell = row.cell(field);
    if cell.is_empty() || cell == "INVALID" {
        return Ok(None);
    }
    let (days, clock) = cell.split_once('-').unwrap_or(("0", cell));
    let part = |text: &str| text.parse::<f64>().ok().filter(|part| (0.0..1e12).contains(part));
    let seconds =
        clock.split(':').try_fold(0.0, |sum, text| Some(sum * 60.0 + part(text)?)).filter(|_| clock.contains(':'));
    let total = seconds.zip(part(days)).map(|(seconds, days)| Some(seconds + days * 86_400.0));
    total.ok_or_else(|| bad(row, field, "is not a duration, such as 1-02:03:04"))
}

/// Before 21.08, ReqMem ends in `n` for each node or `c` for each CPU.
fn requested_mb(cell: &str, nodes: u32, cores: u32) -> f64 {
    let times = if cell.ends_with('c') {
        cores
    } else if cell.ends_with('n') {
        nodes.max(1)
    } else {
        1
    };
    Resources::megabytes(cell.trim_end_matches(['c', 'n'])) * f64::from(times)
}
