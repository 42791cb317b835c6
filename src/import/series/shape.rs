//! Finds a series' header by the rows below it, since its headings can be anything.

use jiff::civil::Time;

use crate::table::date::{DateOrder, Written};
use crate::table::number::{self, DecimalMark};
use crate::table::{self, DELIMITERS, MAX_TITLE_LINES};

/// Headings under which a bare number is a time, such as a year or seconds since 1970.
const TIME_WORDS: [&str; 9] = ["time", "date", "from", "start", "until", "to", "end", "year", "period"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Time,
    /// A time of day, beside a column of dates.
    Clock,
    Number,
    Text,
    Nothing,
}

pub struct TableShape {
    pub delimiter: char,
    /// As the header has them, and with what a row of units below it adds.
    pub names: Vec<String>,
    pub headings: Vec<String>,
    /// The lines above the first row.
    pub skipped: usize,
    pub rows: Vec<Vec<String>>,
}

impl TableShape {
    /// Of the readings that give a header above a row with a time, the one with the most such rows and columns.
    pub fn of(lines: &[&str]) -> Option<Self> {
        let readings = DELIMITERS.into_iter().rev().filter_map(|delimiter| {
            let cut: Vec<_> = lines.iter().map(|line| table::split(line, delimiter).unwrap_or_default()).collect();
            Self::with(delimiter, &cut)
        });
        readings.max_by_key(|shape| (shape.rows.len(), shape.names.len()))
    }

    fn with(delimiter: char, lines: &[Vec<String>]) -> Option<Self> {
        let is_header = |cells: &[String]| {
            let words = cells.iter().filter(|cell| !cell.is_empty());
            let is_plain = words.clone().any(|cell| cell.eq_ignore_ascii_case("value"));
            let has_only_words = words.clone().all(|cell| content("", cell) == Content::Text);
            cells.len() > 1 && words.count() > 0 && (is_plain || has_only_words)
        };
        let is_row = |names: &[String], cells: &[String]| {
            cells.len() > 1 && names.iter().zip(cells).any(|(name, cell)| content(name, cell) == Content::Time)
        };
        let titles = lines.len().min(MAX_TITLE_LINES as usize);
        let candidates = (0..titles).filter(|&at| is_header(&lines[at])).filter_map(|at| {
            let below = lines.iter().enumerate().skip(at + 1).filter(|(_, cells)| {
                let first = cells.iter().find(|it| !it.is_empty());
                first.is_some_and(|first| !first.starts_with(['#', '`']) || is_row(&lines[at], cells))
            });
            let (first, units) = match below.take(2).collect::<Vec<_>>()[..] {
                [(first, cells), ..] if is_row(&lines[at], cells) => (first, None),
                [(_, units), (first, cells)] if is_units(units) && is_row(&lines[at], cells) => (first, Some(units)),
                _ => return None,
            };
            let names = lines[at].clone();
            let unit = |place: usize| units.and_then(|units| units.get(place)).map_or("", String::as_str);
            let headings = names.iter().enumerate().map(|(place, name)| format!("{name} {}", unit(place)));
            let headings = headings.map(|heading| heading.trim().into()).collect();
            let rows = lines[first..].iter().filter(|cells| is_row(&names, cells)).cloned().collect();
            Some(Self { delimiter, headings, names, skipped: first, rows })
        });
        // A title may hold a date too, but it is narrower than the table.
        candidates.rev().max_by_key(|shape| shape.names.iter().filter(|name| !name.is_empty()).count())
    }

    pub fn cells(&self, place: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().filter_map(move |cells| Some(cells.get(place)?.as_str())).filter(|it| !table::is_absent(it))
    }

    /// What most of the column's cells hold.
    pub fn content(&self, place: usize) -> Content {
        let found: Vec<_> = self.cells(place).take(50).map(|cell| content(&self.names[place], cell)).collect();
        let kinds = [Content::Text, Content::Number, Content::Clock, Content::Time].into_iter();
        let counted = kinds.map(|kind| (kind, found.iter().filter(|&&other| other == kind).count()));
        counted.filter(|&(_, count)| count > 0).max_by_key(|&(_, count)| count).map_or(Content::Nothing, |most| most.0)
    }
}

/// A row below the header that has a unit, or a blank, where the others have their time.
fn is_units(cells: &[String]) -> bool {
    cells.iter().all(|cell| cell.is_empty() || content("", cell) == Content::Text)
        && cells.iter().any(|cell| table::is_absent(cell) || cell.contains('/') || cell.eq_ignore_ascii_case("UTC"))
}

fn content(heading: &str, cell: &str) -> Content {
    let cell = table::plain(cell);
    let (start, _) = ends(&cell);
    let is_date = || [DateOrder::DayFirst, DateOrder::MonthFirst].map(|it| Written::parse(start, Some(it)).is_ok());
    let is_number = [DecimalMark::Point, DecimalMark::Comma].iter().any(|&it| number::parse(&cell, Some(it)).is_ok());
    let key = table::heading_key(heading);
    let names_time = TIME_WORDS.iter().any(|word| key == *word || (word.len() > 3 && key.contains(word)))
        && !key.contains("kwh")
        && !key.contains("mwh");
    if (names_time || !is_number) && is_date().contains(&true) {
        Content::Time
    } else if is_number {
        Content::Number
    } else if ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"].iter().any(|form| Time::strptime(form, start).is_ok()) {
        Content::Clock
    } else {
        Content::Text
    }
}

/// One cell may hold both ends of a time, each with a zone in brackets for the hour that repeats.
pub fn ends(cell: &str) -> (&str, Option<&str>) {
    fn bare(time: &str) -> &str {
        time.split(" (").next().unwrap_or(time)
    }
    let both = cell.split_once(" - ").or_else(|| cell.split_once(" – "));
    both.filter(|(start, end)| start.contains(':') == end.contains(':'))
        .map_or((bare(cell), None), |(start, end)| (bare(start), Some(bare(end))))
}
