//! Reads tables as people really save them, a row at a time, with the line in every error.

pub mod date;
mod input;
pub mod number;
mod row;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::VecDeque;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use unicode_normalization::UnicodeNormalization;

use self::date::DateOrder;
pub use self::input::{Input, InputError, MAX_LINE_BYTES, decode};
use self::number::DecimalMark;
pub(crate) use self::row::is_absent;
pub use self::row::{Row, complaint, is_total, plain, tidy};

pub(crate) const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// How far down the header may stand.
pub const MAX_TITLE_LINES: u64 = 50;
/// The rows read ahead, to learn how the file writes numbers and dates.
const SAMPLE_ROWS: usize = 2000;
const SAMPLE_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Column {
    name: &'static str,
    required: bool,
    aliases: &'static [&'static str],
    unit: &'static str,
}

impl Column {
    pub const fn required(name: &'static str) -> Self {
        Self { name, required: true, aliases: &[], unit: "" }
    }

    pub const fn optional(name: &'static str) -> Self {
        Self { required: false, ..Self::required(name) }
    }

    pub const fn or(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// The unit that may stand beside a number, or in a row under the header.
    pub const fn unit(self, unit: &'static str) -> Self {
        Self { unit, ..self }
    }

    /// A number or date without its unit.
    fn bare<'a>(&self, cell: &'a str) -> Cow<'a, str> {
        plain(cell.strip_suffix(self.unit).unwrap_or(cell).trim_end())
    }

    /// Where its name stands among `headings`, else its first alias that does.
    fn places(&self, headings: &[String]) -> Vec<usize> {
        let names = std::iter::once(&self.name).chain(self.aliases).map(|name| heading_key(name));
        let mut places = names.map(|name| (0..headings.len()).filter(|&at| headings[at] == name).collect::<Vec<_>>());
        places.find(|places| !places.is_empty()).unwrap_or_default()
    }
}

/// The form in which headings compare: `Energy (J)` is `energy_j`.
pub fn heading_key(heading: &str) -> String {
    let key: String = heading.nfkc().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    // Only punctuation or a capital tells `cpu_s` from `cpus`.
    let is_cpu_time = key == "cpus" && (heading.contains("uS") || !heading.to_lowercase().contains("us"));
    if is_cpu_time { "cpuseconds".into() } else { key }
}

/// The delimiter that cuts the most known headings out of `line`, with their count and all of the line's keys.
pub fn as_header(line: &str, is_known: impl Fn(&str) -> bool) -> (usize, char, Vec<String>) {
    let readings = DELIMITERS.iter().rev().map(|&delimiter| {
        let keys: Vec<_> = split(line, delimiter).unwrap_or_default().iter().map(|cell| heading_key(cell)).collect();
        (keys.iter().filter(|key| is_known(key)).count(), delimiter, keys)
    });
    readings.max_by_key(|(known, ..)| *known).unwrap_or_default()
}

pub struct Table {
    input: Input,
    delimiter: char,
    csv: Reader,
    headings: Vec<String>,
    least_cells: usize,
    /// The columns asked for that the file has, each with its place.
    columns: Vec<(Column, usize)>,
    ahead: VecDeque<(u64, Vec<String>)>,
    decimal_mark: Option<DecimalMark>,
    date_order: Option<DateOrder>,
}

impl Table {
    /// Finds the header, past any title. Columns may come in any order, and others are ignored.
    pub fn new(mut input: Input, wanted: &[Column]) -> Result<Self, InputError> {
        let (delimiter, headings) = find_header(&mut input, wanted)?;
        let mut columns = Vec::new();
        for column in wanted {
            match *column.places(&headings) {
                [] => {}
                [place] => columns.push((*column, place)),
                _ => return Err(input.error(format!("the header has the column {} twice", column.name))),
            }
        }
        Self::with_columns(input, delimiter, width(&headings), headings, columns)
    }

    /// For a caller that has found the header and the columns by itself. The rows begin after `skipped` lines.
    pub(crate) fn at(
        mut input: Input,
        skipped: usize,
        delimiter: char,
        headings: &[String],
        columns: Vec<(Column, usize)>,
    ) -> Result<Self, InputError> {
        for _ in 0..skipped {
            input.read_line(&mut String::new())?;
        }
        let least_cells = columns.iter().map(|(_, place)| place + 1).max().unwrap_or(0);
        Self::with_columns(input, delimiter, least_cells, headings.iter().map(|it| heading_key(it)).collect(), columns)
    }

    fn with_columns(
        input: Input,
        delimiter: char,
        least_cells: usize,
        headings: Vec<String>,
        columns: Vec<(Column, usize)>,
    ) -> Result<Self, InputError> {
        let (csv, ahead, decimal_mark, date_order) = (csv_reader(delimiter), VecDeque::new(), None, None);
        let mut table = Self { input, delimiter, csv, headings, least_cells, columns, ahead, decimal_mark, date_order };
        table.learn_habits()?;
        Ok(table)
    }

    pub(crate) fn delimiter(&self) -> char {
        self.delimiter
    }

    pub fn has(&self, column: &str) -> bool {
        self.column(column).is_some()
    }

    pub fn input(&self) -> &Input {
        &self.input
    }

    /// None at the end. After an [`InputError::Row`] the next call goes on with the row below.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, InputError> {
        let next = self.ahead.pop_front().map_or_else(|| self.read_cells(), |row| Ok(Some(row)));
        let Some((line, cells)) = next? else {
            return Ok(None);
        };
        if cells.len() < self.least_cells || width(&cells) > self.headings.len() {
            let (found, expected) = (cells.len(), self.headings.len());
            return Err(self.input.error_at(line, format!("the row has {found} cells, and the header {expected}")));
        }
        Ok(Some(Row::new(self, line, cells)))
    }

    fn column(&self, name: &str) -> Option<&(Column, usize)> {
        self.columns.iter().find(|(column, _)| column.name == name)
    }

    fn learn_habits(&mut self) -> Result<(), InputError> {
        let mut bytes = 0;
        while self.ahead.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES {
            let Some((line, cells)) = self.read_cells()? else { break };
            bytes += cells.iter().map(|cell| cell.len() + size_of::<String>()).sum::<usize>();
            self.ahead.push_back((line, cells));
        }
        let cells: Vec<_> = (self.ahead.iter())
            .flat_map(|(_, cells)| {
                self.columns.iter().filter_map(|(column, place)| Some(column.bare(cells.get(*place)?)))
            })
            .collect();
        // Semicolons are the sign of a country where 1.234 may be a thousand.
        let is_plain = self.delimiter != ';' && !cells.iter().any(|cell| is_comma_number(cell));
        let marks = cells.iter().filter_map(|cell| DecimalMark::shown_by(cell));
        self.decimal_mark = unanimous(marks.chain(is_plain.then_some(DecimalMark::Point)));
        self.date_order = DateOrder::of_all(cells.iter().map(AsRef::as_ref));
        Ok(())
    }

    /// The next row that holds data, and the line where it begins.
    fn read_cells(&mut self) -> Result<Option<(u64, Vec<String>)>, InputError> {
        let (mut text, mut more) = (String::new(), String::new());
        while self.input.read_line(&mut text)? {
            let line = self.input.line();
            let mut cells = cells_of(&text, &mut self.csv);
            while cells.is_none() && text.len() < row::MAX_QUOTED_BYTES && self.input.read_line(&mut more)? {
                text.extend(["\n", &more]);
                cells = more.contains('"').then(|| cells_of(&text, &mut self.csv)).flatten();
            }
            let cells = cells.ok_or_else(|| self.input.error(format!("a quote on line {line} is never closed")))?;
            if !self.is_decoration(&cells) {
                return Ok(Some((line, cells)));
            }
        }
        Ok(None)
    }

    /// A blank row, a comment, a code fence, the header again, a row of units, or a total.
    fn is_decoration(&self, cells: &[String]) -> bool {
        let Some(first) = cells.iter().find(|cell| !cell.is_empty()) else {
            return true;
        };
        let cell = |place: usize| cells.get(place).map_or("", String::as_str);
        let mut columns = self.columns.iter();
        let has_gap = columns.clone().any(|(column, place)| column.required && cell(*place).is_empty());
        (first.starts_with(['#', '`']) && cells.len() < self.headings.len())
            || (is_total(first) && has_gap)
            || columns.all(|(column, place)| {
                let key = heading_key(cell(*place));
                key.is_empty() || key == self.headings[*place] || key == heading_key(column.unit)
            })
    }
}

/// Without the empty cells at its end.
fn width(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

fn find_header(input: &mut Input, wanted: &[Column]) -> Result<(char, Vec<String>), InputError> {
    let names = wanted.iter().flat_map(|column| std::iter::once(&column.name).chain(column.aliases));
    let keys: Vec<_> = names.map(|name| heading_key(name)).collect();
    let required = || wanted.iter().filter(|column| column.required);
    let list =
        |columns: &mut dyn Iterator<Item = &Column>| columns.map(|column| column.name).collect::<Vec<_>>().join(", ");
    let mut closest = (0, format!("no line near the top is a header with the columns {}", list(&mut required())));
    let mut line = String::new();
    while input.line() < MAX_TITLE_LINES && input.read_line(&mut line)? {
        let (known, delimiter, headings) = as_header(&line, |key| keys.iter().any(|known| known == key));
        let missing = list(&mut required().filter(|column| column.places(&headings).is_empty()));
        if missing.is_empty() {
            return Ok((delimiter, headings));
        }
        if closest.0 == 0 && (line.starts_with("{\"") || line.trim_end() == "{") {
            return Err(
                input.error(format!("there is text before the JSON on line {}: keep only the JSON", input.line()))
            );
        }
        if known > closest.0 {
            closest = (known, format!("the header on line {} lacks the column {missing}", input.line()));
        }
    }
    Err(input.error(closest.1))
}

/// The cells of a line, trimmed and without their quotes. None while a quote is open. `delimiter` is ASCII.
pub fn split(line: &str, delimiter: char) -> Option<Vec<String>> {
    cells_of(line, &mut csv_reader(delimiter))
}

fn csv_reader(delimiter: char) -> Reader {
    ReaderBuilder::new().delimiter(delimiter as u8).build()
}

/// Asks for a field at a time: whole records would hide a quote that is left open, or that stands behind a space.
fn cells_of(line: &str, csv: &mut Reader) -> Option<Vec<String>> {
    // The space spares an empty line from being passed over.
    let record = [line.trim_start_matches(' '), " \n"].concat();
    let (mut rest, mut field, mut cells) = (record.as_str(), vec![0; record.len()], Vec::new());
    csv.reset();
    loop {
        let (ReadFieldResult::Field { record_end }, read, written) = csv.read_field(rest.as_bytes(), &mut field) else {
            return None;
        };
        cells.push(tidy(str::from_utf8(&field[..written]).ok()?).into_owned());
        if record_end {
            return Some(cells);
        }
        rest = rest.get(read..)?.trim_start_matches(' ');
    }
}

fn is_comma_number(cell: &str) -> bool {
    cell.contains(',') && number::parse(cell, Some(DecimalMark::Comma)).is_ok()
}

fn unanimous<T: PartialEq>(mut votes: impl Iterator<Item = T>) -> Option<T> {
    votes.next().filter(|first| votes.all(|vote| vote == *first))
}
