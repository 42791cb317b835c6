//! Starts the tuning process from one of Slurm's, and logs what it says.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, thread};

use super::{COMMAND, Occasion};
use crate::node::{Folder, NodeError};
use crate::{files, sensor};

const MAX_ENVIRONMENT_BYTES: u64 = 1 << 20;

/// For slurmd. An epilog has none of its environment, which may be what finds a vendor's library.
pub(in crate::node) fn leave_environment(folder: &Folder) -> Result<(), NodeError> {
    let text =
        |(name, value): (std::ffi::OsString, std::ffi::OsString)| name.into_string().ok().zip(value.into_string().ok());
    let variables: BTreeMap<String, String> = env::vars_os().filter_map(text).collect();
    let json = serde_json::to_vec(&variables).map_err(io::Error::from);
    json.and_then(|json| files::replace(&folder.environment(), &json, 0o600))
        .map_err(NodeError::at(folder.environment()))
}

/// False if it died, and another try may do better.
pub(super) fn run(folder: &Folder, node: &str, occasion: Occasion, deadline: Instant) -> bool {
    let mut child = match spawn(folder, node, occasion) {
        Ok(child) => child,
        Err(cause) => {
            log::error!("cannot start the tuning process: {cause}; install sratio on this node");
            return true;
        }
    };
    let status = loop {
        match child.try_wait() {
            Ok(None) if Instant::now() > deadline => {
                log::error!("the tuning process hangs, and is ended: a driver does not answer");
                let _ = child.kill();
                // A process that is stuck in a driver does not end until that lets go.
                let _ = thread::Builder::new().spawn(move || child.wait());
                return true;
            }
            Ok(None) => sleep(Duration::from_millis(2)),
            ended => break ended.ok().flatten(),
        }
    };
    lines(child.stdout.take()).for_each(|line| log::info!("{line}"));
    lines(child.stderr.take()).for_each(|line| log::error!("{line}"));
    if let Some(status) = status.filter(|status| status.code().is_none()) {
        log::error!("the tuning process died, of {status}");
    }
    status.is_some_and(|status| status.code().is_some())
}

fn spawn(folder: &Folder, node: &str, occasion: Occasion) -> io::Result<Child> {
    let mut command = Command::new(sensor::sratio_program());
    let left = files::read_limited(&folder.environment(), MAX_ENVIRONMENT_BYTES);
    if let Some(variables) = left.ok().and_then(|json| serde_json::from_slice::<BTreeMap<String, String>>(&json).ok()) {
        command.env_clear().envs(variables);
    }
    command.args([COMMAND, node, &serde_json::to_string(&occasion)?]).arg(folder.path());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

fn lines(pipe: Option<impl Read>) -> impl Iterator<Item = String> {
    pipe.into_iter().flat_map(|pipe| BufReader::new(pipe).lines().map_while(Result::ok))
}
