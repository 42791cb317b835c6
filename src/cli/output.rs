//! How every command prints.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Context;
use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;

use super::Global;
use crate::domain::record::accuracy;
use crate::domain::text::printable;
use crate::domain::time::Timestamp;

#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct ClosedPipe;

pub fn print(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match writeln!(out, "{}", text.trim_end_matches('\n')).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// On standard error. There is nowhere to report a failure of that.
pub(super) fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "sratio: {text}");
}

pub(super) fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| remark(&format!("warning: {}", printable(warning))));
}

impl Global {
    /// Prints `answer` as JSON under `--json`, else as `readable` words it.
    pub fn report<T: Serialize>(&self, answer: &T, readable: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        print(&if self.json { serde_json::to_string_pretty(answer)? } else { readable(answer) })
    }
}

/// Shows on a terminal that `work` is going on.
pub fn spinner<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    let spinner = ProgressBar::new_spinner().with_message(doing).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(200));
    work()
}

/// Plain columns, with every cell made printable. A heading that starts with `>` aligns its column right.
pub fn table<R: IntoIterator<Item = String>>(headings: &[&str], rows: impl IntoIterator<Item = R>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell))));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// As sacct prints times, with `decimals` digits of a second.
pub fn local_time(at: Timestamp, decimals: usize) -> String {
    let Ok(instant) = jiff::Timestamp::from_microsecond(at.0) else { return "unknown".into() };
    format!("{:.decimals$}", jiff::tz::TimeZone::system().to_datetime(instant))
}

/// Follows the name of what is predicted. Empty where no accuracy is required.
pub(super) fn at_ra(ra: Option<f64>) -> String {
    ra.map(|ra| format!(" at ra {}", accuracy(ra))).unwrap_or_default()
}

/// Text that a spreadsheet will not run as a formula, even one that cuts rows at semicolons.
pub(super) fn inert(text: &str) -> String {
    let defused = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    printable(text).split(';').map(defused).collect::<Vec<_>>().join(";")
}
