//! Slurm's daemons as they run now.

use std::fmt::Write;

use nix::unistd::User;

use super::commands::{self, Running};
use super::finding::{Check, Finding};
use super::settings::{ENERGY, SUBMIT};
use super::{Site, limits};
use crate::config::slurm_conf::SlurmConf;

pub fn slurmctld(site: &Site) -> Vec<Finding> {
    let check = Check("slurmctld");
    let running = match Running::ask("scontrol") {
        Ok(running) => running,
        Err(error) => return vec![check.problem(error)],
    };
    let ours =
        [(SUBMIT, "ratio"), (ENERGY, "ratio"), ("PrologFlags", "Contain"), ("AccountingStoreFlags", "job_comment")];
    let mut waiting = String::new();
    for (key, item) in ours {
        if site.slurm.has(key, item) && !running.get(key).contains(item) {
            let _ = write!(waiting, " {key}={}", running.get(key));
        }
    }
    vec![if waiting.is_empty() {
        check.ok("it runs with these settings")
    } else {
        check
            .problem(format!("it still runs with{waiting}; restart it, then slurmd on every node"))
            .run("systemctl restart slurmctld")
    }]
}

pub fn slurmdbd(site: &Site) -> Vec<Finding> {
    match Running::ask("sacctmgr") {
        // sacctmgr still succeeds then, with slurm.conf's settings alone.
        Ok(running) if running.get("SLURMDBD_VERSION").is_empty() => {
            vec![Check("slurmdbd").problem("it does not answer, so records wait").run("systemctl start slurmdbd")]
        }
        Ok(running) => {
            [rights(site, &running), transactions(&running)].into_iter().chain(limits::in_slurmdbd()).collect()
        }
        Err(error) => vec![Check("slurmdbd").problem(error)],
    }
}

/// The service runs as slurm.conf's SlurmUser, who need not be slurmdbd.conf's.
fn rights(site: &Site, running: &Running) -> Finding {
    let check = Check("slurmdbd");
    let uid = site.slurm.slurm_uid();
    let name = User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name);
    let may_write = check.ok(format!("{name} may write records"));
    // The file first, where it can be read: on 26.05, sacctmgr prints slurm.conf's user in this place.
    let is_its_own = match SlurmConf::load(running.get("SLURMDBD_CONF").as_ref()) {
        Ok(file) => file.slurm_uid() == uid,
        Err(_) => running.get("SlurmUser").ends_with(&format!("({uid})")),
    };
    if uid.is_root() || is_its_own {
        return may_write;
    }
    let level = commands::output("sacctmgr", &["-nP", "show", "user", &name, "format=AdminLevel"]).unwrap_or_default();
    let fix = match level.trim() {
        "Operator" | "Administrator" => return may_write,
        "" => format!("sacctmgr add user {name} account=root adminlevel=operator"),
        _ => format!("sacctmgr modify user {name} set adminlevel=operator"),
    };
    check.problem(format!("{name} may not change jobs in slurmdbd, so the service can write no record")).run(fix)
}

fn transactions(running: &Running) -> Finding {
    let check = Check("txn-purge");
    let after = running.get("PurgeTXNAfter");
    if !after.is_empty() && !after.eq_ignore_ascii_case("NONE") {
        return check.ok(format!("slurmdbd purges transactions after {after}"));
    }
    check.warning("each record adds a row to slurmdbd's transaction table, which nothing purges").edit(
        running.get("SLURMDBD_CONF"),
        None,
        "PurgeTXNAfter=12months",
    )
}
