//! Checks an installation, and says for each fault the line to change and why.

pub(crate) mod commands;
mod controllers;
mod daemons;
mod finding;
mod library;
mod limits;
mod names;
mod service;
mod settings;

use std::path::PathBuf;
use std::thread;

use self::finding::Check;
pub use self::finding::{Finding, Fix, Status};
use crate::config::Config;
use crate::config::slurm_conf::{self, SlurmConf};
use crate::slurm::munge::Munge;

const NAMES_SHOWN: usize = 8;

/// The files that the checks judge.
struct Site {
    /// Of slurm.conf.
    path: PathBuf,
    slurm: SlurmConf,
    config: Config,
}

impl Site {
    /// Adds the fix of giving slurm.conf's `key` this value, in whichever included file sets it now.
    fn set(&self, finding: Finding, key: &str, value: &str) -> Finding {
        let Some(line) = self.slurm.lines.iter().rfind(|line| line.get(key).is_some()) else {
            return finding.edit(&self.path, None, format!("{key}={value}"));
        };
        let words = line.pairs.iter().map(|(name, old)| match name.eq_ignore_ascii_case(key) {
            true => format!("{key}={value}"),
            false if old.contains(' ') => format!("{name}=\"{old}\""),
            false => format!("{name}={old}"),
        });
        finding.edit(&line.file, Some(line.number), words.collect::<Vec<_>>().join(" "))
    }
}

/// Every finding, good or bad. Unless `live`, no daemon is asked.
pub fn examine(live: bool) -> Vec<Finding> {
    let path = slurm_conf::path();
    let slurm = match SlurmConf::load(&path) {
        Ok(slurm) => slurm,
        Err(error) => return vec![Check("slurm.conf").problem(format!("{error}; if it is elsewhere, set SLURM_CONF"))],
    };
    let (config, of_config) = ratio_toml();
    let site = Site { path, slurm, config };
    let mut findings = settings::check(&site);
    findings.extend(of_config);
    findings.extend(library::check(&site));
    findings.extend(limits::in_files(&site));
    findings.extend(controllers::placement(&site));
    findings.extend(if live { ask_daemons(&site) } else { names::in_files(&site) });
    findings
}

fn ratio_toml() -> (Config, Vec<Finding>) {
    let (check, path) = (Check("ratio.toml"), Config::path());
    match Config::load(&path) {
        Ok(config) if path.exists() => (config, vec![check.ok(path.display())]),
        Ok(config) => (config, vec![check.ok(format!("there is no {}, so the defaults apply", path.display()))]),
        Err(_) => (Config::default(), Config::faults(&path).iter().map(|fault| check.problem(fault)).collect()),
    }
}

fn ask_daemons(site: &Site) -> Vec<Finding> {
    let check = Check("munge");
    let munge = Munge::new(site.slurm.munge_socket());
    if let Err(error) = munge.encode(b"").and_then(|credential| munge.decode(&credential)) {
        let message = format!("{error}; without it nothing can be signed, and no daemon can be asked");
        return vec![check.problem(message).run("systemctl start munge")];
    }
    // Side by side, since each may wait for a daemon that is down.
    let answers = thread::scope(|scope| {
        let asked = [daemons::slurmctld, daemons::slurmdbd, service::check, names::in_cluster]
            .map(|ask| scope.spawn(move || ask(site)));
        asked.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    [check.ok("it signs and verifies")].into_iter().chain(answers.into_iter().flatten()).collect()
}

fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(NAMES_SHOWN).collect::<Vec<_>>().join(",");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
