//! A stream of text as editors, spreadsheets and Windows save it.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use crate::decode;
use crate::domain::text::printable;

/// Above the megabyte that Slurm allows a job's command line.
pub const MAX_LINE_BYTES: usize = 4 << 20;
const HEAD_BYTES: usize = 64 << 10;
const NOT_TEXT: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "it is a workbook or a zip archive: save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "it is a workbook: save it as CSV"),
    (b"\x1f\x8b", "it is compressed: pipe it through zcat, and give - as the file"),
    (b"\xfd7zXZ", "it is compressed: pipe it through xzcat, and give - as the file"),
    (b"\x28\xb5\x2f\xfd", "it is compressed: pipe it through zstdcat, and give - as the file"),
    (b"BZh9", "it is compressed: pipe it through bzcat, and give - as the file"),
    (b"SQLite format 3", "it is a database: name it with --db"),
];

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("{file}: {problem}")]
    File { file: String, problem: String },
    /// Reading can go on behind it.
    #[error("{file}, {place}: {problem}")]
    Row { file: String, place: String, problem: String },
}

pub struct Input {
    name: String,
    head: String,
    reader: BufReader<Box<dyn Read>>,
    /// The line last read, and its number.
    raw_line: Vec<u8>,
    line: u64,
    after_return: bool,
    first_legacy_line: Option<u64>,
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, InputError> {
        Self::open_through(path, |source| source)
    }

    /// `watch` wraps the raw bytes, to show progress.
    pub fn open_through(path: &Path, watch: impl FnOnce(Box<dyn Read>) -> Box<dyn Read>) -> Result<Self, InputError> {
        if path == Path::new("-") {
            return Self::new("standard input", watch(Box::new(io::stdin())));
        }
        let name = printable(&path.to_string_lossy());
        match File::open(path) {
            Ok(file) => Self::new(&name, watch(Box::new(file))),
            Err(cause) => Err(InputError::File { file: name, problem: cause.to_string() }),
        }
    }

    pub fn new(name: &str, source: impl Read + 'static) -> Result<Self, InputError> {
        let refuse = |problem: &dyn Display| InputError::File { file: name.into(), problem: problem.to_string() };
        let (mut source, mut start) = (decode::unmarked(source), Vec::new());
        source.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut start).map_err(|cause| refuse(&cause))?;
        if let Some((_, problem)) = NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(refuse(problem));
        }
        let head: String = start.split_inclusive(|&byte| byte == b'\n').map(decode).collect();
        if head.split(['\n', '\r']).next().is_some_and(|line| line.trim_matches('\0').contains('\0')) {
            return Err(refuse(&"it is not text, or is UTF-16 without a byte-order mark: save it as UTF-8"));
        }
        if head.len() < HEAD_BYTES && head.trim().is_empty() {
            return Err(refuse(&"it is empty"));
        }
        let reader = BufReader::with_capacity(HEAD_BYTES, Box::new(Cursor::new(start).chain(source)) as Box<dyn Read>);
        Ok(Self {
            name: name.into(),
            head,
            reader,
            raw_line: Vec::new(),
            line: 0,
            after_return: false,
            first_legacy_line: None,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// How the text begins, to tell its kind by.
    pub fn head(&self) -> &str {
        &self.head
    }

    /// The same, cut as [`Input::read_line`] cuts it.
    pub(crate) fn head_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.head.lines().flat_map(|line| line.split('\r')).collect();
        if self.head.len() >= HEAD_BYTES && lines.len() > 1 {
            lines.pop();
        }
        lines
    }

    /// The number of the line last read.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn error(&self, problem: impl Display) -> InputError {
        InputError::File { file: self.name.clone(), problem: problem.to_string() }
    }

    pub fn error_at(&self, line: u64, problem: impl Display) -> InputError {
        InputError::Row { file: self.name.clone(), place: format!("line {line}"), problem: problem.to_string() }
    }

    /// Says so if an encoding had to be guessed.
    pub fn warning(&self) -> Option<String> {
        let line = self.first_legacy_line?;
        Some(format!(
            "line {line} is not UTF-8 and was read as Windows-1252; if names look wrong, save the file as UTF-8"
        ))
    }

    /// The bytes not yet read, for a parser that finds its own lines.
    pub fn bytes(&mut self) -> &mut impl BufRead {
        &mut self.reader
    }

    /// Puts the next line, without its ending, in `line`. False at the end of the input.
    pub fn read_line(&mut self, line: &mut String) -> Result<bool, InputError> {
        line.clear();
        if !self.read_raw_line().map_err(|cause| self.error(cause))? {
            return Ok(false);
        }
        self.line += 1;
        let (text, is_utf8) = decode::line(&self.raw_line);
        if !is_utf8 {
            self.first_legacy_line.get_or_insert(self.line);
        }
        // Files that were joined keep their marks, and DOS ends a file with Ctrl-Z.
        line.push_str(text.trim_start_matches(['\u{feff}', '\u{1a}', '\0']));
        Ok(true)
    }

    fn read_raw_line(&mut self) -> io::Result<bool> {
        let bytes = &mut self.raw_line;
        bytes.clear();
        loop {
            if std::mem::take(&mut self.after_return) && self.reader.fill_buf()?.starts_with(b"\n") {
                self.reader.consume(1);
            }
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                return Ok(!bytes.is_empty());
            }
            let ending = memchr::memchr2(b'\n', b'\r', buffer);
            let length = ending.unwrap_or(buffer.len());
            bytes.extend_from_slice(&buffer[..length]);
            self.after_return = buffer.get(length) == Some(&b'\r');
            self.reader.consume(length + usize::from(ending.is_some()));
            if bytes.len() > MAX_LINE_BYTES {
                return Err(io::Error::other(format!("line {} is longer than {MAX_LINE_BYTES} bytes", self.line + 1)));
            }
            if ending.is_some() {
                return Ok(true);
            }
        }
    }
}

/// A name or a line, in whatever encoding it was typed.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    decode::line(bytes).0
}
