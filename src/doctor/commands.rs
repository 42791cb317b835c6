//! Asks Slurm through its own commands, which work whatever release we were built for.

use std::process::{Command, Stdio};

use anyhow::{Context, bail};

/// Slurm's clients retry a dead daemon for minutes.
const PATIENCE_SECONDS: &str = "20";
const TIMED_OUT: i32 = 124;

pub fn output(program: &str, arguments: &[&str]) -> anyhow::Result<String> {
    output_within(PATIENCE_SECONDS, program, arguments)
}

pub fn output_within(seconds: &str, program: &str, arguments: &[&str]) -> anyhow::Result<String> {
    run(seconds, program, arguments, false)
}

/// For a command whose status is a part of its answer.
pub fn output_of_any_status(program: &str, arguments: &[&str]) -> anyhow::Result<String> {
    run(PATIENCE_SECONDS, program, arguments, true)
}

fn run(seconds: &str, program: &str, arguments: &[&str], may_fail: bool) -> anyhow::Result<String> {
    let line = format!("{program} {}", arguments.join(" "));
    let mut command = Command::new("timeout");
    command.args([seconds, program]).args(arguments).stdin(Stdio::null());
    let output = command.output().with_context(|| format!("cannot run `{line}`"))?;
    match output.status.code() {
        Some(TIMED_OUT) => bail!("`{line}` got no answer in {seconds} s"),
        Some(code) if code == 0 || may_fail => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        _ => bail!("`{line}` failed: {}", String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default()),
    }
}

/// What `PROGRAM show config` printed.
pub struct Running(String);

impl Running {
    pub fn ask(program: &str) -> anyhow::Result<Self> {
        output(program, &["show", "config"]).map(Self)
    }

    /// Empty for a key that it did not print.
    pub fn get(&self, key: &str) -> &str {
        let mut pairs = self.0.lines().filter_map(|line| line.split_once('='));
        pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map_or("", |(_, value)| value.trim())
    }
}
