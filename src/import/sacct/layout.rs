//! Cuts a row of `sacct -P` into its columns. sacct escapes nothing, so a name may hold pipes and line breaks;
//! what the other columns must look like tells which pipes are the real ones.

use std::ops::Range;

use foldhash::HashSet;

use super::columns::is_no_time;
use crate::table::date::Written;

/// Pipes within the free text of one row.
pub const MAX_EXTRA_PIPES: usize = 1000;
const MAX_KNOWN_WORDS: usize = 50_000;
const FREE_TEXT: [&str; 14] = [
    "jobname",
    "comment",
    "admincomment",
    "systemcomment",
    "submitline",
    "workdir",
    "constraints",
    "extra",
    "stdin",
    "stdout",
    "stderr",
    "container",
    "wckey",
    "licenses",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Id,
    Time,
    Amount,
    State,
    /// A user, an account or a partition: any word, but likelier one that was seen before.
    Name,
    /// Written by Slurm, with no pipe in it.
    Word,
    Text,
    /// After the last pipe of `sacct -p`.
    Nothing,
}

impl Shape {
    fn of(key: &str) -> Self {
        match key {
            "" => Self::Nothing,
            "jobid" | "jobidraw" => Self::Id,
            "submit" | "eligible" | "start" | "end" => Self::Time,
            "state" => Self::State,
            "user" | "account" | "partition" | "group" | "qos" | "cluster" => Self::Name,
            "consumedenergyraw" | "consumedenergy" | "elapsed" | "elapsedraw" | "suspended" | "nnodes"
            | "allocnodes" | "ncpus" | "alloccpus" | "reqcpus" | "totalcpu" | "usercpu" | "systemcpu" | "exitcode" => {
                Self::Amount
            }
            _ if FREE_TEXT.contains(&key) => Self::Text,
            _ => Self::Word,
        }
    }

    fn fits(self, cell: &str) -> bool {
        if self == Self::Text {
            return true;
        }
        let cell = cell.trim_matches(' ');
        !cell.bytes().any(|byte| byte == b'\n')
            && match self {
                Self::Id => cell.starts_with(|c: char| c.is_ascii_digit()) && !cell.contains([' ', ':']),
                Self::Time => is_no_time(cell) || is_time(cell),
                Self::Amount => {
                    matches!(cell, "" | "INVALID") || cell.starts_with(|c: char| c.is_ascii_digit() || c == '-')
                }
                Self::State => cell.bytes().take(4).all(|byte| byte.is_ascii_uppercase() || byte == b'_'),
                Self::Nothing => cell.is_empty(),
                Self::Name | Self::Word | Self::Text => true,
            }
    }

    fn is_strict(self) -> bool {
        matches!(self, Self::Id | Self::Time | Self::Amount | Self::State)
    }
}

pub fn is_time(cell: &str) -> bool {
    matches!(cell.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _])
        || Written::parse(cell, Some(crate::table::date::DateOrder::DayFirst)).is_ok()
}

pub struct Layout {
    shapes: Vec<Shape>,
    /// The column of the job's name.
    name: Option<usize>,
    /// By column, from rows that had no extra pipe.
    known_words: Vec<HashSet<String>>,
}

impl Layout {
    pub fn new(keys: &[String]) -> Self {
        Self {
            name: keys.iter().position(|key| key == "jobname"),
            shapes: keys.iter().map(|key| Shape::of(key)).collect(),
            known_words: vec![HashSet::default(); keys.len()],
        }
    }

    pub fn width(&self) -> usize {
        self.shapes.len()
    }

    pub fn begins_with_text(&self) -> bool {
        self.shapes[0] == Shape::Text
    }

    pub fn could_begin_row(&self, line: &str) -> bool {
        self.begins_with_text() || line.split_once('|').is_some_and(|(first, _)| self.shapes[0].fits(first))
    }

    /// Any word fits a user's or an account's column, so there only one that was seen before is a sign.
    pub fn likely_begins_row(&self, line: &str) -> bool {
        let is_known = line.split('|').next().is_some_and(|first| self.known_words[0].contains(first));
        self.could_begin_row(line) && (self.shapes[0] != Shape::Name || is_known)
    }

    /// Whether a line that is no row is a broken one, and not just a piece of some name.
    pub fn is_broken_row(&self, line: &str) -> bool {
        (self.shapes[0] == Shape::Id && self.could_begin_row(line))
            || (line.contains('|') && line.split('|').any(|cell| cell.contains(':') && is_time(cell.trim())))
    }

    /// Where each column lies in `text`, if that is one whole row.
    pub fn cut(&mut self, text: &str) -> Option<Vec<Range<usize>>> {
        let mut pieces = Vec::with_capacity(self.width());
        let mut start = 0;
        for end in
            memchr::memchr_iter(b'|', text.as_bytes()).chain([text.len()]).take(self.width() + MAX_EXTRA_PIPES + 1)
        {
            pieces.push(start..end);
            start = end + 1;
        }
        match pieces.len().checked_sub(self.width())? {
            0 if !text.contains('\n') => self.is_mostly_right(text, &pieces).then_some(pieces),
            extra @ ..=MAX_EXTRA_PIPES => self.align(text, &pieces, extra),
            _ => None,
        }
    }

    /// A line of the right width with a bad cell is still a row, so that the error can name the cell.
    fn is_mostly_right(&mut self, text: &str, pieces: &[Range<usize>]) -> bool {
        let mut balance = 0;
        for ((shape, piece), known) in self.shapes.iter().zip(pieces).zip(&mut self.known_words) {
            let cell = &text[piece.clone()];
            if shape.is_strict() {
                balance += if shape.fits(cell) { 1 } else { -1 };
            } else if *shape == Shape::Name
                && !cell.is_empty()
                && known.len() < MAX_KNOWN_WORDS
                && !known.contains(cell)
            {
                known.insert(cell.chars().take(64).collect());
            }
        }
        balance > 0
    }

    /// Shares the `extra` pipes among the columns of free text so that every other column fits, and fits best.
    fn align(&self, text: &str, pieces: &[Range<usize>], extra: usize) -> Option<Vec<Range<usize>>> {
        // best[column][taken]: the score of the columns before, when they take that many extra pipes, and how many
        // had been taken before the last of them.
        let mut best = vec![vec![None; extra + 1]; self.width() + 1];
        best[0][0] = Some((0, 0));
        for (column, &shape) in self.shapes.iter().enumerate() {
            let mut running_on = None;
            for taken in 0..=extra {
                let cell = &text[pieces[column + taken].clone()];
                let score = best[column][taken].filter(|_| shape.fits(cell)).map(|(score, _)| score);
                let alone = score.map(|score: i32| (score + self.likelihood(column, cell), taken));
                best[column + 1][taken] = alone.max(running_on);
                if shape == Shape::Text {
                    // Text seldom begins with a pipe, and a toss-up goes to the job's name.
                    let doubt = 1 + 2 * i32::from(cell.is_empty()) + i32::from(Some(column) != self.name);
                    running_on = running_on.max(score.map(|score| (score - doubt, taken)));
                }
            }
        }
        let mut cells = Vec::with_capacity(self.width());
        let mut taken = extra;
        for column in (0..self.width()).rev() {
            let (_, before) = best[column + 1][taken]?;
            cells.push(pieces[column + before].start..pieces[column + taken].end);
            taken = before;
        }
        cells.reverse();
        Some(cells)
    }

    fn likelihood(&self, column: usize, cell: &str) -> i32 {
        match self.shapes[column] {
            Shape::Name if self.known_words[column].contains(cell) => 4,
            Shape::Name if cell.contains([' ', ':', '=']) => -4,
            shape => i32::from(shape.is_strict() && !cell.is_empty()),
        }
    }
}
