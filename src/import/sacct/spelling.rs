//! The other ways in which sacct separates cells. Each line is respelled with pipes, and then read as `sacct -P` is.

use std::ops::Range;

use super::columns::Field;
use crate::table::{self, DELIMITERS};

/// Stands for a pipe in a cell. Unicode keeps this code out of all text.
const PIPE: &str = "\u{fdd0}";
const LONGEST_DELIMITER: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Spelling {
    Pipes,
    /// `--delimiter`.
    Delimited(String),
    /// The default table: each column's bytes, and its field if it is one of ours.
    Ruled(Vec<(Range<usize>, Option<Field>)>),
}

impl Spelling {
    /// Of a header that has neither pipes nor the delimiters of a spreadsheet. `next` is the line below it.
    pub fn of(header: &str, next: &str) -> Option<Self> {
        let spelling = if is_rule(next) { Self::ruled(header, next) } else { Self::delimited(header)? };
        let fields: Vec<_> = spelling.cells(header).into_iter().filter_map(|cell| Field::named(cell.trim())).collect();
        (fields.len() > 1 && fields.iter().any(|field| matches!(field, Field::JobID | Field::JobIDRaw)))
            .then_some(spelling)
    }

    fn ruled(header: &str, rule: &str) -> Self {
        let mut start = 0;
        let columns = rule.split(' ').filter_map(|dashes| {
            let bytes = start..start + dashes.len();
            start = bytes.end + 1;
            (!dashes.is_empty()).then(|| (bytes.clone(), Field::named(cell(header, &bytes).trim())))
        });
        Self::Ruled(columns.collect())
    }

    fn delimited(header: &str) -> Option<Self> {
        let delimiter = header.trim().split(|c: char| c.is_ascii_alphanumeric()).find(|between| !between.is_empty())?;
        let core = delimiter.trim_matches([' ', '"']);
        let is_usual = core.len() == 1 && core.starts_with(DELIMITERS);
        let has_only_headings =
            header.trim().split(delimiter).all(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        (!is_usual && has_only_headings && delimiter.len() <= LONGEST_DELIMITER)
            .then(|| Self::Delimited(delimiter.into()))
    }

    /// Says so if the delimiter also occurs in ids or times, as in `7_1`.
    pub fn check(&self) -> Result<(), String> {
        match self {
            Self::Delimited(delimiter) if ["_", "+", ".", ":", "-"].contains(&delimiter.as_str()) => {
                Err(format!("its delimiter {delimiter} also occurs in ids or times: leave out --delimiter"))
            }
            _ => Ok(()),
        }
    }

    fn cells<'a>(&self, line: &'a str) -> Vec<&'a str> {
        match self {
            Self::Pipes => line.split('|').collect(),
            Self::Delimited(delimiter) => line.split(delimiter.as_str()).collect(),
            Self::Ruled(columns) => columns.iter().map(|(bytes, _)| cell(line, bytes).trim()).collect(),
        }
    }

    /// Fails where the default table has cut short a cell that is needed.
    pub fn to_pipes(&self, line: &mut String) -> Result<(), String> {
        if *self == Self::Pipes || line.trim().is_empty() || line == "```" {
            return Ok(());
        }
        let mut cells = self.cells(line);
        if let Self::Ruled(columns) = self {
            if !keeps_to(columns, line.len(), |at| line.as_bytes()[at] == b' ') {
                cells =
                    cells_by_letter(columns, line).ok_or("the row is not in the header's columns: add -P to sacct")?;
            }
            if is_rule(line) {
                cells.fill("");
            }
            let id = columns.iter().zip(&cells).find(|((_, field), _)| *field == Some(Field::JobID));
            let is_step = id.is_some_and(|(_, id)| id.contains('.'));
            for (text, (bytes, field)) in cells.iter_mut().zip(columns) {
                if let Some(field) = field.filter(|_| text.len() == bytes.len() && text.ends_with('+')) {
                    *text = of_cut_cell(field, text, is_step)?;
                }
            }
        }
        *line = cells.iter().map(|cell| cell.replace('|', PIPE)).collect::<Vec<_>>().join("|");
        Ok(())
    }

    /// A cell as it was written.
    pub fn restore(&self, cell: &str) -> String {
        let delimiter = if let Self::Delimited(delimiter) = self { delimiter } else { "|" };
        cell.replace('|', delimiter).replace(PIPE, "|")
    }
}

/// What is left to use of a cell that sacct has ended with a plus.
fn of_cut_cell(field: Field, text: &str, is_step: bool) -> Result<&str, String> {
    use Field::*;
    match field {
        JobName | State => Ok(text),
        JobID if is_step => Ok(text),
        Comment | SystemComment | AdminComment | NodeList | AllocTRES | ReqMem => Ok(""),
        JobIDRaw | User | Account | Partition | Cluster if is_step => Ok(""),
        _ => Err(table::complaint(field.name(), text, "is cut short: add -P to sacct")),
    }
}

fn keeps_to(columns: &[(Range<usize>, Option<Field>)], length: usize, is_space: impl Fn(usize) -> bool) -> bool {
    columns.iter().all(|(bytes, _)| bytes.end >= length || is_space(bytes.end))
}

/// sacct may cut a name within a letter. That line is no UTF-8, and each of its bytes has become a letter.
fn cells_by_letter<'a>(columns: &[(Range<usize>, Option<Field>)], line: &'a str) -> Option<Vec<&'a str>> {
    let letters: Vec<_> = line.char_indices().collect();
    let byte = |letter: usize| letters.get(letter).map_or(line.len(), |(at, _)| *at);
    let cells = columns.iter().map(|(place, _)| line[byte(place.start)..byte(place.end)].trim());
    keeps_to(columns, letters.len(), |at| letters[at].1 == ' ').then(|| cells.collect())
}

fn is_rule(line: &str) -> bool {
    line.starts_with('-') && line.contains(' ') && line.trim_matches(['-', ' ']).is_empty()
}

fn cell<'a>(line: &'a str, bytes: &Range<usize>) -> &'a str {
    line.get(bytes.start..bytes.end.min(line.len())).unwrap_or_default()
}
