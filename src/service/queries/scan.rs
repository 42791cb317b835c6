//! Answers a query that reads every job, in a process of its own.
//!
//! An allocator keeps much of what such a query frees. A process gives all of it back, can be held to a limit without
//! risk to the receipts, and can be ended when nobody waits for it any more.

use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};

use anyhow::{Context as _, bail, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::query::{self, Context, Request, Viewer};
use crate::service::settings;
use crate::store::{self, Store};
use crate::wire::Kind;

/// The running program, even once an upgrade has replaced its file.
const PROGRAM: &str = "/proc/self/exe";
const MAX_MEMORY_GIB: u64 = 2;
/// The exit status of a process whose output is the cause of a failure, not an answer.
const REFUSED: i32 = 3;
const CHUNK_BYTES: usize = 64 << 10;
const HANG_UP_CHECK_MILLIS: u8 = 100;
const FIX: &str = "ask for a shorter time or fewer rows, or use --db on a backup";

#[derive(Serialize, Deserialize)]
pub struct Scan {
    pub request: Request,
    pub viewer: Viewer,
    pub state_dir: PathBuf,
}

impl Scan {
    pub fn run_in_child(
        &self,
        json: &mut (impl Read + Write + Seek),
        has_hung_up: impl Fn() -> bool,
    ) -> anyhow::Result<()> {
        let mut command = Command::new(PROGRAM);
        command.arg0("sratio").arg("scan-process").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("the service cannot start a process for this request")?;
        let collected = self.collect(&mut child, json, has_hung_up);
        if collected.is_err() {
            child.kill()?;
        }
        let status = child.wait()?;
        collected?;
        if status.code() == Some(REFUSED) {
            json.rewind()?;
            bail!("{}", io::read_to_string(json)?);
        }
        // Which is how Rust ends when an allocation fails.
        ensure!(status.signal() != Some(libc::SIGABRT), "this needs more memory than a query may have: {FIX}");
        ensure!(status.success(), "the service's process for this request has failed ({status}): its log may say why");
        Ok(())
    }

    fn collect(&self, child: &mut Child, json: &mut impl Write, has_hung_up: impl Fn() -> bool) -> anyhow::Result<()> {
        let (mut input, mut output) =
            child.stdin.take().zip(child.stdout.take()).context("the process has no pipes")?;
        input.write_all(&serde_json::to_vec(self)?)?;
        drop(input);
        let (mut chunk, mut length, limit) = ([0; CHUNK_BYTES], 0, Kind::Answer.limit());
        loop {
            ensure!(!has_hung_up(), "the caller has hung up");
            let ready = poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLIN)], HANG_UP_CHECK_MILLIS);
            if let Ok(0) | Err(Errno::EINTR) = ready {
                continue;
            }
            let count @ 1.. = output.read(&mut chunk)? else { return Ok(()) };
            length += count;
            ensure!(length <= limit, "the answer is over {} MiB: {FIX}", limit >> 20);
            json.write_all(&chunk[..count]).context("the service cannot keep its answer in its state-dir")?;
        }
    }

    fn run(self, output: &mut impl Write) -> anyhow::Result<()> {
        let store = Store::open(&self.state_dir.join(store::FILE_NAME))?;
        let config = settings::config_in_force(&self.state_dir);
        query::write_answer(self.request, &Context { store: &store, config: &config, viewer: &self.viewer }, output)
    }
}

/// The body of the hidden `sratio scan-process`. It has no rights but those of whoever starts it.
pub(crate) fn scan_process() -> anyhow::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    let (inherited, ceiling) = getrlimit(Resource::RLIMIT_DATA)?;
    setrlimit(Resource::RLIMIT_DATA, inherited.min(MAX_MEMORY_GIB << 30), ceiling)?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let scan: Scan = serde_json::from_reader(io::stdin().lock()).context("only `sratio serve` starts this")?;
    let mut output = BufWriter::with_capacity(CHUNK_BYTES, io::stdout().lock());
    if let Err(error) = scan.run(&mut output) {
        write!(output, "{error:#}")?;
        output.flush()?;
        process::exit(REFUSED);
    }
    Ok(output.flush()?)
}
