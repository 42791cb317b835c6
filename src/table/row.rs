//! One row of a table, and the values in its cells.

use std::borrow::Cow;
use std::fmt::Display;

use jiff::tz::TimeZone;
use unicode_normalization::UnicodeNormalization;

use super::date::Written;
use super::{InputError, Table, number};
use crate::domain::text::printable;
use crate::domain::time::Timestamp;

/// A quoted cell that runs on over more lines than this holds is a quote left open.
pub(super) const MAX_QUOTED_BYTES: usize = 64 << 10;
const ABSENT: [&str; 10] = ["", "-", "n/a", "n/e", "nd", "na", "#n/a", "nan", "null", "none"];

pub struct Row<'a> {
    table: &'a Table,
    pub line: u64,
    cells: Vec<String>,
}

impl<'a> Row<'a> {
    pub(super) fn new(table: &'a Table, line: u64, cells: Vec<String>) -> Self {
        Self { table, line, cells }
    }

    /// Empty also where the table lacks the column.
    pub fn text(&self, column: &str) -> &str {
        self.table.column(column).and_then(|(_, place)| self.cells.get(*place)).map_or("", String::as_str)
    }

    /// None for an empty cell, `n/a` and the like.
    pub fn value(&self, column: &str) -> Option<&str> {
        Some(self.text(column)).filter(|text| !is_absent(text))
    }

    /// Always finite.
    pub fn number(&self, column: &str) -> Result<Option<f64>, InputError> {
        self.parse(column, |text| number::parse(text, self.table.decimal_mark))
    }

    /// As [`number::parse_whole`] reads it.
    pub fn whole_number(&self, column: &str) -> Result<Option<f64>, InputError> {
        self.parse(column, |text| number::parse_whole(text, self.table.decimal_mark))
    }

    pub fn required_number(&self, column: &str) -> Result<f64, InputError> {
        self.number(column)?.ok_or_else(|| self.bad(column, "is not a number"))
    }

    /// A whole number, 0 or above.
    pub fn count(&self, column: &str) -> Result<Option<u32>, InputError> {
        match self.number(column)? {
            Some(number) if number != f64::from(number as u32) => {
                Err(self.bad(column, "is not a whole number, 0 or above"))
            }
            number => Ok(number.map(|number| number as u32)),
        }
    }

    /// `zone` holds for a time that has no offset of its own.
    pub fn time(&self, column: &str, zone: &TimeZone) -> Result<Option<Timestamp>, InputError> {
        Ok(self.written_time(column)?.map(|written| written.instant(zone)))
    }

    pub fn written_time(&self, column: &str) -> Result<Option<Written>, InputError> {
        self.parse(column, |text| Written::parse(text, self.table.date_order))
    }

    pub fn error(&self, problem: impl Display) -> InputError {
        self.table.input.error_at(self.line, problem)
    }

    /// `problem` continues a sentence that the column and its cell begin.
    pub fn bad(&self, column: &str, problem: impl Display) -> InputError {
        self.error(complaint(column, self.text(column), problem))
    }

    fn parse<T>(&self, column: &str, parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<Option<T>, InputError> {
        let bare = self.table.column(column).zip(self.value(column)).map(|((column, _), cell)| column.bare(cell));
        bare.map(|text| parse(&text).map_err(|problem| self.bad(column, problem))).transpose()
    }
}

pub(crate) fn is_absent(cell: &str) -> bool {
    ABSENT.iter().any(|absent| absent.eq_ignore_ascii_case(cell))
}

/// A sentence about a cell, safe to print.
pub fn complaint(column: &str, cell: &str, problem: impl Display) -> String {
    match cell {
        "" => format!("{column} is empty"),
        _ => format!("{column} \"{}\" {problem}", printable(&cell.chars().take(40).collect::<String>())),
    }
}

/// With full-width digits, no-break spaces and the like made plain.
pub fn plain(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfkc().collect::<String>().replace('−', "-").into() }
}

/// Whether a cell names a row that a spreadsheet has summed.
pub fn is_total(cell: &str) -> bool {
    ["total", "totals", "sum", "grand total"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Trimmed, and with accents composed, so that names that look alike are alike.
pub fn tidy(text: &str) -> Cow<'_, str> {
    let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{feff}'));
    if text.is_ascii() { text.into() } else { text.nfc().collect::<String>().into() }
}
