//! The CPUs' top clock. Unlike a fixed clock, it works under every governor and driver.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::domain::hostlist;
use crate::files;
use crate::sensor::sysfs;

const CPUS: &str = "sys/devices/system/cpu";
const MAX_LIST_BYTES: u64 = 1 << 16;

pub(super) fn limit(root: &Path, cpu: u32) -> PathBuf {
    root.join(format!("{CPUS}/cpu{cpu}/cpufreq/scaling_max_freq"))
}

/// One CPU for each limit that governs `held`, or all of the node. A limit can span CPUs, and the threads of a core
/// have a limit each but one clock.
pub(super) fn clocks(root: &Path, held: Option<&BTreeSet<u32>>) -> Result<Vec<u32>, String> {
    let folder = root.join(CPUS);
    let text = |name: String| files::read_text(&folder.join(name), MAX_LIST_BYTES).unwrap_or_default();
    let is_online = |cpu: &u32| text(format!("cpu{cpu}/online")).trim() != "0";
    let listed = |cpu: u32, file: &str| {
        let list = text(format!("cpu{cpu}/{file}")).split_whitespace().collect::<Vec<_>>().join(",");
        hostlist::cpu_list(&list).unwrap_or_default().into_iter().filter(is_online)
    };
    let all = || sysfs::names(&folder).into_iter().filter_map(|name| name.strip_prefix("cpu")?.parse().ok()).collect();
    let held: BTreeSet<u32> = held.cloned().unwrap_or_else(all);
    let (mut clocks, mut governed) = (Vec::new(), BTreeSet::new());
    for cpu in held.iter().copied().filter(is_online) {
        let related: Vec<u32> = listed(cpu, "cpufreq/related_cpus").collect();
        let mut tied = related.iter().copied().chain(listed(cpu, "topology/thread_siblings_list"));
        if let Some(other) = tied.find(|other| !held.contains(other)) {
            return Err(format!("CPU {cpu} shares its clock with CPU {other}, which the job has not reserved"));
        }
        if !governed.contains(&cpu) {
            clocks.push(cpu);
            governed.extend(related);
        }
    }
    Ok(clocks)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_job_gets_the_limits_of_its_cpus_only_if_no_other_cpu_has_their_clock() {
        let root = tempfile::tempdir().unwrap();
        // Two threads of a core, two cores under one limit, and a core whose second thread is offline.
        let cpus = [("0", "0-1", 1), ("1", "0-1", 1), ("2 3", "2", 1), ("2 3", "3", 1), ("4 5", "4", 1), ("", "", 0)];
        for (cpu, (related, siblings, online)) in cpus.into_iter().enumerate() {
            let online = online.to_string();
            let files =
                [("cpufreq/related_cpus", related), ("topology/thread_siblings_list", siblings), ("online", &online)];
            for (file, text) in files {
                let path = root.path().join(format!("{CPUS}/cpu{cpu}/{file}"));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, format!("{text}\n")).unwrap();
            }
        }
        let of = |held: &[u32]| clocks(root.path(), Some(&held.iter().copied().collect())).ok();
        assert_eq!([of(&[0, 1]), of(&[2, 3]), of(&[4])], [Some(vec![0, 1]), Some(vec![2]), Some(vec![4])]);
        assert_eq!([of(&[0]), of(&[0, 1, 3])], [None, None]);
        assert_eq!(clocks(root.path(), None).unwrap(), [0, 1, 2, 4]);
    }
}
