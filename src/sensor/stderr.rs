//! Carries what a sensor process prints to its standard error into the log, which it must not fill.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::process::Stdio;
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::domain::text::printable;

const MAX_LINES: usize = 20;
const MAX_LINES_WITHIN: Duration = Duration::from_secs(3600);
const MAX_LINE_BYTES: usize = 300;
/// The pipe is emptied once a second, and a process that fills it has to wait.
const PIPE_BYTES: i32 = 1 << 20;

/// One for all the processes that a source has in turn, so that one that keeps dying gets no more lines.
pub(super) struct Stderr {
    reader: PipeReader,
    writer: PipeWriter,
    /// Since when lines are counted, in uptime.
    since: Duration,
    lines: usize,
}

impl Stderr {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        // The usual size will do where this is refused.
        let _ = fcntl(&reader, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
        Ok(Self { reader, writer, since: Duration::ZERO, lines: 0 })
    }

    pub fn for_process(&self) -> io::Result<Stdio> {
        self.writer.try_clone().map(Stdio::from)
    }

    /// What has come since the last call and is to be logged. It never waits.
    pub fn lines(&mut self, now: Duration) -> Vec<String> {
        let mut bytes = Vec::new();
        // It ends in `WouldBlock`, and keeps what it has read.
        let _ = (&self.reader).take(PIPE_BYTES as u64).read_to_end(&mut bytes);
        if self.lines == 0 || now >= self.since + MAX_LINES_WITHIN {
            (self.since, self.lines) = (now, 0);
        }
        let printed = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
        let text = |(line, number): (&[u8], usize)| match number {
            MAX_LINES => "more, which is left out for up to an hour".into(),
            _ => printable(&String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)])),
        };
        let lines: Vec<_> = printed.zip(self.lines..=MAX_LINES).map(text).collect();
        self.lines += lines.len();
        lines
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn lines_stay_text_and_only_so_many_pass_in_an_hour() {
        let mut stderr = Stderr::new().unwrap();
        let mut after = |printed: &[u8], seconds| {
            stderr.writer.write_all(printed).unwrap();
            stderr.lines(Duration::from_secs(seconds))
        };
        assert!(after(b"", 5).is_empty());
        assert_eq!(after(b"no route\r\n\n\x1b[2J\xff %s\n", 10), ["no route", "\\u{1b}[2J\u{fffd} %s"]);
        assert_eq!(after(&[b'x'; 1000], 11), ["x".repeat(300)]);
        let flood = after(&b"y\n".repeat(1000), 12);
        assert_eq!((flood.len(), flood[16].as_str()), (18, "y"));
        assert!(flood[17].contains("left out"));
        assert!(after(b"unheard\n", 3609).is_empty());
        assert_eq!(after(b"heard\n", 3610), ["heard"]);
    }
}
