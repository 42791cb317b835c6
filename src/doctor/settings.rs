//! The lines of slurm.conf that we need, and those of acct_gather.conf that have to go.

use super::Site;
use super::finding::{Check, Finding};
use crate::config::slurm_conf::{self, SlurmConf, matching_files};
use crate::files;

pub const SUBMIT: &str = "JobSubmitPlugins";
pub const ENERGY: &str = "AcctGatherEnergyType";
const OUR_ENERGY_PLUGIN: &str = "acct_gather_energy/ratio";
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

pub fn check(site: &Site) -> Vec<Finding> {
    let checks = [submit_plugin, energy_plugin, job_accounting, contain, job_comment, storage, node_watts];
    checks.into_iter().map(|check| check(site)).chain(job_hook(site)).chain(orphaned_key(site)).collect()
}

/// The plugins that a key lists besides ours.
fn others<'a>(site: &'a Site, key: &str) -> Vec<&'a str> {
    site.slurm.list(key).filter(|name| !matches!(name.rsplit('/').next(), Some("ratio" | "none"))).collect()
}

fn appended(mut items: Vec<&str>, item: &'static str) -> String {
    items.push(item);
    items.join(",")
}

fn submit_plugin(site: &Site) -> Finding {
    let check = Check("submit-plugin");
    let finding = if !site.slurm.has(SUBMIT, "ratio") {
        check.problem("slurmctld does not load the submit plugin, so no tag is read and no advice given")
    } else if site.slurm.list(SUBMIT).last().is_some_and(|last| !last.ends_with("ratio")) {
        check.problem("ratio must come last: a later plugin can overwrite its advice, or move the job after it")
    } else {
        return check.ok("ratio is the last submit plugin");
    };
    site.set(finding, SUBMIT, &appended(others(site, SUBMIT), "ratio"))
}

fn energy_plugin(site: &Site) -> Finding {
    let check = Check("energy-plugin");
    let others = others(site, ENERGY).join(" and ");
    let finding = match (site.slurm.has(ENERGY, "ratio"), others.is_empty()) {
        (true, true) => return check.ok("ours is the only energy plugin"),
        (true, false) => check.problem(format!(
            "Slurm would add {others} to ours, so ours reports 0, and ConsumedEnergy is not a job's share"
        )),
        (false, true) => check.problem("no energy plugin is loaded, so no job has any energy"),
        (false, false) => check.warning(format!(
            "shadow mode: scores use {others}, which bills the whole node to each job that shares it"
        )),
    };
    site.set(finding, ENERGY, OUR_ENERGY_PLUGIN)
}

/// Slurm takes a key in acct_gather.conf only while the plugin that it belongs to is loaded.
fn orphaned_key(site: &Site) -> Option<Finding> {
    let check = Check("acct-gather");
    let conf = SlurmConf::load(&site.path.with_file_name("acct_gather.conf")).ok()?;
    let mut keys = conf.lines.iter().flat_map(|line| line.pairs.iter().map(|(key, _)| (key, line.file.display())));
    let (key, file) = keys.find(|(key, _)| key.to_ascii_lowercase().starts_with("energy"))?;
    if !site.slurm.has(ENERGY, "ratio") && !others(site, ENERGY).is_empty() {
        return Some(
            check.warning(format!("{key} in {file} must be removed together with its plugin, or no daemon will start")),
        );
    }
    let finding = check.problem(format!("{key} belongs to another energy plugin, without which no daemon will start"));
    // A command, since the lines may hold the BMC's password.
    Some(finding.run(format!(r"sed -i -E 's/\bEnergy\w+ *=/#&/I' {file}")))
}

fn job_accounting(site: &Site) -> Finding {
    let (check, key) = (Check("job-accounting"), "JobAcctGatherType");
    if !others(site, key).is_empty() {
        return check.ok("Slurm gathers each step's use");
    }
    let plugin = if site.slurm.has("ProctrackType", "cgroup") { "cgroup" } else { "linux" };
    let finding = check.problem("Slurm gathers nothing from steps, so ConsumedEnergy stays empty");
    site.set(finding, key, &format!("jobacct_gather/{plugin}"))
}

fn contain(site: &Site) -> Finding {
    let (check, key) = (Check("contain"), "PrologFlags");
    // The last two imply the first.
    if ["Contain", "X11", "RunInJob"].iter().any(|flag| site.slurm.has(key, flag)) {
        return check.ok("each job has a step that lasts its whole run on every node");
    }
    let finding = check.problem(
        "without Contain, a job's ConsumedEnergy is the sum of its srun steps: nothing for a plain script, \
         double for steps that overlap",
    );
    // Slurm refuses NoHold beside Contain.
    let flags = site.slurm.list(key).filter(|flag| !flag.eq_ignore_ascii_case("NoHold"));
    site.set(finding, key, &appended(flags.collect(), "Contain"))
}

fn job_hook(site: &Site) -> Option<Finding> {
    if !site.slurm.has("PrologFlags", "RunInJob") {
        return None;
    }
    // None where the scripts are only on the nodes.
    let calls_it = |key: &str| {
        let patterns: Vec<&str> = site.slurm.lines.iter().filter_map(|line| line.get(key)).collect();
        let scripts = patterns.iter().flat_map(|pattern| matching_files(&slurm_conf::path().with_file_name(pattern)));
        let texts: Vec<String> = scripts.filter_map(|path| files::read_text(&path, MAX_SCRIPT_BYTES).ok()).collect();
        let is_call = |line: &str| line.split('#').next().is_some_and(|code| code.contains("sratio job-hook"));
        (patterns.is_empty() || !texts.is_empty()).then(|| texts.iter().any(|text| text.lines().any(is_call)))
    };
    let (check, need) =
        (Check("job-hook"), "under RunInJob, both the Prolog and the Epilog must run `sratio job-hook`");
    Some(match ["Prolog", "Epilog"].map(calls_it) {
        [Some(true), Some(true)] => check.ok("the Prolog and the Epilog tell each node of its jobs"),
        found if found.contains(&Some(false)) => {
            check.problem(format!("{need}, or jobs get late and wrong shares, and lose their GPUs and tags"))
        }
        _ => check.warning(format!("{need}; this host cannot read them, so run doctor on a node")),
    })
}

fn job_comment(site: &Site) -> Finding {
    let (check, key) = (Check("job-comment"), "AccountingStoreFlags");
    if site.slurm.has(key, "job_comment") {
        return check.ok("slurmdbd keeps comments");
    }
    let finding = check.problem("slurmdbd drops comments, so a job whose nodes do not report loses its tags");
    site.set(finding, key, &appended(site.slurm.list(key).collect(), "job_comment"))
}

fn storage(site: &Site) -> Finding {
    let (check, key) = (Check("storage"), "AccountingStorageType");
    if site.slurm.has(key, "slurmdbd") {
        return check.ok("jobs are stored through slurmdbd");
    }
    site.set(check.problem("without slurmdbd there is no sacct to write to"), key, "accounting_storage/slurmdbd")
}

fn node_watts(site: &Site) -> Finding {
    let (check, key) = (Check("node-watts"), "AcctGatherNodeFreq");
    if site.slurm.get(key).is_some_and(|seconds| seconds != "0") {
        return check.ok("slurmctld polls the nodes' watts");
    }
    site.set(check.warning("slurmctld polls no node, so `scontrol show node` has no current watts"), key, "30")
}
