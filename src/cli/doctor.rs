//! `sratio doctor`

use std::fmt::Write;

use anyhow::ensure;
use clap::Args;
use serde::Serialize;

use super::Global;
use crate::doctor::{self, Finding, Fix, Status};
use crate::domain::text::printable;

#[derive(Debug, Args)]
pub struct Doctor {
    /// Check only the files, and ask no daemon: for a node image, or before a restart
    #[arg(long)]
    offline: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    findings: Vec<Finding>,
}

impl Doctor {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let diagnosis = Diagnosis { findings: doctor::examine(!self.offline) };
        global.report(&diagnosis, readable)?;
        let problems = diagnosis.findings.iter().filter(|finding| finding.status == Status::Problem).count();
        ensure!(problems == 0, "{problems} {} to fix", if problems == 1 { "problem" } else { "problems" });
        Ok(())
    }
}

fn readable(diagnosis: &Diagnosis) -> String {
    let mut text = String::new();
    for Finding { check, status, message, fix } in &diagnosis.findings {
        let status = match status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Problem => "PROBLEM",
        };
        let _ = writeln!(text, "{status:8} {check:15} {}", printable(message));
        let (action, lines) = match fix {
            None => continue,
            Some(Fix::Run(command)) => ("run".into(), command),
            Some(Fix::Edit { file, line: None, text }) => (format!("add to {}", file.display()), text),
            Some(Fix::Edit { file, line: Some(line), text }) => {
                (format!("change line {line} of {} to", file.display()), text)
            }
        };
        let _ = writeln!(text, "{:24} {}:", "", printable(&action));
        for line in lines.lines() {
            let _ = writeln!(text, "{:28} {}", "", printable(line));
        }
    }
    text
}
