//! Gathers the lines of `sacct -P` into rows.

use std::ops::Range;

use jiff::tz::TimeZone;

use super::Entry;
use super::columns::{self, Cells, Field, is_no_time};
use super::layout::{Layout, is_time};
use super::spelling::Spelling;
use crate::table::date::{DateOrder, Written};
use crate::table::number;
use crate::table::{self, Input, InputError, MAX_LINE_BYTES};

/// The lines that one row may span: a script given to `--wrap` is printed whole in SubmitLine.
const MAX_ROW_LINES: usize = 10_000;
/// How many of them are tried as the row's first.
const MAX_BEGINNINGS: usize = 64;
const MAX_COLUMNS: usize = 500;

/// A row, held back until the next one shows that no more of its text follows.
struct Held {
    line: u64,
    text: String,
    cells: Vec<Range<usize>>,
}

impl Held {
    fn restore(&mut self, spelling: &Spelling) {
        let respelled = std::mem::take(&mut self.text);
        for cell in &mut self.cells {
            let start = self.text.len();
            self.text += &spelling.restore(&respelled[cell.clone()]);
            *cell = start..self.text.len();
        }
    }
}

struct Reader<'a, F> {
    input: Input,
    spelling: Spelling,
    zone: &'a TimeZone,
    /// Of a dump whose dates are not in sacct's usual form.
    date_order: Option<DateOrder>,
    layout: Layout,
    /// By [`Field`].
    places: Vec<Option<usize>>,
    held: Option<Held>,
    /// The lines since, which make no row yet, each with its number.
    loose: Vec<(u64, String)>,
    loose_bytes: usize,
    take: F,
}

/// Hands each row to `take`. Gives the input's warning, if it has one.
pub fn read(
    mut input: Input,
    spelling: Spelling,
    header_line: u64,
    zone: &TimeZone,
    take: impl FnMut(Result<Entry, InputError>) -> anyhow::Result<()>,
) -> anyhow::Result<Option<String>> {
    spelling.check().map_err(|problem| input.error(problem))?;
    let mut header = String::new();
    while input.line() < header_line && input.read_line(&mut header)? {}
    spelling.to_pipes(&mut header).map_err(|problem| input.error(problem))?;
    let keys: Vec<_> = header.split('|').take(MAX_COLUMNS + 1).map(table::heading_key).collect();
    if keys.len() > MAX_COLUMNS {
        return Err(input.error(format!("the header has more than {MAX_COLUMNS} columns")).into());
    }
    let places: Vec<_> =
        Field::ALL.iter().map(|&field| keys.iter().position(|key| Field::named(key) == Some(field))).collect();
    columns::require(|field| places[field as usize].is_some()).map_err(|problem| input.error(problem))?;

    let layout = Layout::new(&keys);
    let respelled = |line: &str| {
        let mut line = line.to_owned();
        spelling.to_pipes(&mut line).map_or(String::new(), |()| line)
    };
    let head: Vec<_> = input.head_lines().into_iter().skip(header_line as usize).map(respelled).collect();
    let rows = head.iter().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let whole_rows = rows.clone().filter(|cells| cells.len() == keys.len());
    let starts: Vec<_> = whole_rows.filter_map(|cells| cells.get(places[Field::Start as usize]?).copied()).collect();
    if starts.iter().filter(|cell| is_relative(cell)).count() * 2 > starts.iter().filter(|it| !is_no_time(it)).count() {
        let problem = "its times lack their day or their hour, as when SLURM_TIME_FORMAT is relative: \
                       run sacct with SLURM_TIME_FORMAT=standard";
        return Err(input.error(problem).into());
    }
    let date_order = DateOrder::of_all(rows.flatten().filter(|cell| cell.contains(':') && !cell.contains('T')));
    let (held, loose) = (None, Vec::new());
    let mut reader = Reader { input, spelling, zone, date_order, layout, places, held, loose, loose_bytes: 0, take };
    let mut line = String::new();
    while reader.input.read_line(&mut line)? {
        if let Err(problem) = reader.spelling.to_pipes(&mut line) {
            (reader.take)(Err(reader.input.error_at(reader.input.line(), problem)))?;
            continue;
        }
        // Dumps that were joined repeat the header.
        if line != header && !is_decoration(&line, keys.len()) {
            reader.add(line.clone())?;
        }
    }
    reader.settle(None)?;
    Ok(reader.input.warning())
}

/// As in `16:12:04`, `Ystday 10:00`, `Mon 10:00`, `5 Mar 10:00` or `5 Mar 2024`.
fn is_relative(cell: &str) -> bool {
    let has_month =
        cell.split(' ').nth(1).is_some_and(|month| month.len() == 3 && month.starts_with(char::is_alphabetic));
    if cell.contains(':') { cell.len() <= 12 && !is_time(cell) } else { has_month }
}

/// A whole row that is blank, or holds only units or a spreadsheet's sums. A job's row has an id and times.
fn is_decoration(line: &str, width: usize) -> bool {
    let mut cells = line.split('|');
    let is_empty = |cell: &str| matches!(cell, "" | "-" | "J" | "s");
    cells.find(|cell| !is_empty(cell)).is_none_or(|first| table::is_total(first) && !line.contains(':'))
        && line.split('|').count() >= width
}

impl<F: FnMut(Result<Entry, InputError>) -> anyhow::Result<()>> Reader<'_, F> {
    fn add(&mut self, text: String) -> anyhow::Result<()> {
        let line = self.input.line();
        let is_likely_row = self.loose.is_empty() || self.layout.likely_begins_row(&text);
        let mut alone = self.layout.cut(&text);
        let may_end_row = !self.loose.is_empty() && text.contains('|');
        if let Some(cells) = alone.take_if(|_| is_likely_row) {
            return self.settle(Some(Held { line, text, cells }));
        }
        self.loose_bytes += text.len();
        self.loose.push((line, text));
        if may_end_row && let Some(row) = self.last_loose_lines_as_row() {
            return self.settle(Some(row));
        }
        // It is not the end of a name, then.
        if let Some(cells) = alone {
            let row = self.loose.pop().map(|(line, text)| Held { line, text, cells });
            return self.settle(row);
        }
        if self.loose.len() > MAX_ROW_LINES || self.loose_bytes > MAX_LINE_BYTES {
            let problem = format!(
                "the row on line {} runs on for more than {MAX_ROW_LINES} lines or {MAX_LINE_BYTES} bytes",
                self.loose[0].0
            );
            return Err(self.input.error(problem).into());
        }
        Ok(())
    }

    fn last_loose_lines_as_row(&mut self) -> Option<Held> {
        // Where any word can begin a row, a piece of a name looks like a beginning too: the likely ones go first.
        let beginnings =
            (0..self.loose.len() - 1).rev().filter(|&first| self.layout.could_begin_row(&self.loose[first].1));
        let mut beginnings: Vec<_> = beginnings.take(MAX_BEGINNINGS).collect();
        beginnings.sort_by_key(|&first| !self.layout.likely_begins_row(&self.loose[first].1));
        for first in beginnings {
            let text = joined(&self.loose[first..]);
            if let Some(cells) = self.layout.cut(&text) {
                let line = self.loose[first].0;
                self.loose.truncate(first);
                return Some(Held { line, text, cells });
            }
        }
        None
    }

    /// Hands on the held row. The loose lines end its text, or begin that of `next`, or are bad rows.
    fn settle(&mut self, mut next: Option<Held>) -> anyhow::Result<()> {
        let mut loose = std::mem::take(&mut self.loose);
        self.loose_bytes = 0;
        loose.retain(|(_, text)| !text.trim().is_empty() && text != "```");
        let mut held = self.held.take();
        if !loose.is_empty() && !loose.iter().any(|(_, text)| self.layout.is_broken_row(text)) {
            let piece = joined(&loose);
            let begins_next = self.layout.begins_with_text();
            if held.as_mut().is_some_and(|held| self.retext(held, format!("{}\n{piece}", held.text)))
                || (begins_next
                    && next.as_mut().is_some_and(|next| self.retext(next, format!("{piece}\n{}", next.text))))
            {
                loose.clear();
            }
        }
        if let Some(mut held) = held {
            if self.spelling != Spelling::Pipes {
                held.restore(&self.spelling);
            }
            let entry = Cut { held: &held, places: &self.places, input: &self.input, date_order: self.date_order }
                .entry(self.zone);
            (self.take)(entry)?;
        }
        for (line, text) in loose {
            let (found, expected) = (text.split('|').count(), self.layout.width());
            let problem = match found == expected {
                true => "the row's cells do not fit the header".into(),
                false => format!("the row has {found} cells, and the header {expected}"),
            };
            (self.take)(Err(self.input.error_at(line, problem)))?;
        }
        self.held = next;
        Ok(())
    }

    /// Gives `row` this text, if it makes a row.
    fn retext(&mut self, row: &mut Held, text: String) -> bool {
        self.layout.cut(&text).map(|cells| (row.text, row.cells) = (text, cells)).is_some()
    }
}

fn joined(lines: &[(u64, String)]) -> String {
    lines.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("\n")
}

struct Cut<'a> {
    held: &'a Held,
    places: &'a [Option<usize>],
    input: &'a Input,
    date_order: Option<DateOrder>,
}

impl Cut<'_> {
    fn parse<T>(&self, field: Field, parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<Option<T>, InputError> {
        let cell = Some(self.cell(field)).filter(|cell| !cell.is_empty());
        cell.map(|cell| parse(&table::plain(cell)).map_err(|problem| columns::bad(self, field, problem))).transpose()
    }
}

impl Cells for Cut<'_> {
    fn cell(&self, field: Field) -> &str {
        self.places[field as usize].map_or("", |place| self.held.text[self.held.cells[place].clone()].trim_ascii())
    }

    fn whole_number(&self, field: Field) -> Result<Option<f64>, InputError> {
        self.parse(field, |cell| number::parse_whole(cell, None))
    }

    fn written(&self, field: Field) -> Result<Option<Written>, InputError> {
        self.parse(field, |cell| Written::parse(cell, self.date_order))
    }

    fn fault(&self, problem: String) -> InputError {
        self.input.error_at(self.held.line, problem)
    }
}
