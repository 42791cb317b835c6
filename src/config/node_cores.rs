//! How many cores of a node jobs can reserve. A job that has them all pays for the whole node.

use std::collections::BTreeSet;

use super::slurm_conf::{Line, SlurmConf, pairs};
use crate::domain::hostlist;

/// With any of these in its `--conf`, a dynamic node is not sized by its hardware.
const SIZES: [&str; 5] = ["CPUs", "Boards", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore"];

impl SlurmConf {
    /// The cores that jobs can reserve on a node. None for a node that slurm.conf does not size.
    pub fn node_cores(&self, node: &str) -> Option<u32> {
        let number = |key| self.node_value(node, key).and_then(|value| value.parse::<u32>().ok()).filter(|&n| n > 0);
        let threads = number("ThreadsPerCore").unwrap_or(1);
        let (per_socket, cpus) = (number("CoresPerSocket"), number("CPUs").or(number("Procs")));
        let sockets = number("SocketsPerBoard").map(|each| each.saturating_mul(number("Boards").unwrap_or(1)));
        let cores = match (sockets.or(number("Sockets")), cpus) {
            (Some(sockets), _) => sockets.saturating_mul(per_socket.unwrap_or(1)),
            (None, Some(cpus)) => (cpus / threads).max(per_socket.unwrap_or(1)),
            (None, None) => per_socket?,
        };
        // A site may count each core as one CPU, whatever its threads.
        let cpus_a_core = if cpus.is_some_and(|cpus| cpus <= cores) { 1 } else { threads };
        let touched = |list: &str| {
            let cores = hostlist::cpu_list(list)?.into_iter().map(|cpu| cpu / cpus_a_core);
            Some(cores.collect::<BTreeSet<_>>().len() as u32)
        };
        let special = self.node_value(node, "CpuSpecList").and_then(touched).or(number("CoreSpecCount"));
        Some(cores.saturating_sub(special.unwrap_or(0)).max(1))
    }

    /// The same for a node that slurm.conf does not size: one that slurmd's `arguments` describe with `--conf`, on
    /// hardware that has so many `cores` and `cpus`.
    pub(crate) fn dynamic_node_cores(&self, mut arguments: impl Iterator<Item = String>, cores: u32, cpus: u32) -> u32 {
        const NODE: &str = "dynamic";
        let mut given = String::new();
        while let Some(argument) = arguments.next() {
            match argument.strip_prefix("--conf") {
                Some("") => given = arguments.next().unwrap_or_default(),
                Some(joined) if joined.starts_with('=') => given = joined[1..].into(),
                _ => {}
            }
        }
        let line = |text: String| Line { file: "slurmd --conf".into(), number: 1, pairs: pairs(&text) };
        let own = line(given.clone());
        let hardware = if SIZES.iter().any(|key| own.get(key).is_some()) {
            String::new()
        } else {
            let threads = (cpus / cores.max(1)).max(1);
            format!("CPUs={cpus} Boards=1 SocketsPerBoard=1 CoresPerSocket={cores} ThreadsPerCore={threads}")
        };
        let is_default = |line: &&Line| line.get("NodeName").is_some_and(|name| name.eq_ignore_ascii_case("DEFAULT"));
        let mut conf = Self::default();
        conf.lines.extend(self.lines.iter().filter(is_default).cloned());
        conf.lines.push(line(format!("NodeName={NODE} {hardware} {given}")));
        conf.node_cores(NODE).unwrap_or(cores)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conf(text: &str) -> SlurmConf {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        SlurmConf::load(file.path()).unwrap()
    }

    #[test]
    fn a_special_cpu_takes_its_whole_core() {
        let cores =
            |keys| conf(&format!("NodeName=n Sockets=1 CoresPerSocket=8 ThreadsPerCore=2 {keys}")).node_cores("n");
        let lists = ["CpuSpecList=0", "CpuSpecList=0-1", "CpuSpecList=1-2,15", "CPUs=8 CpuSpecList=0-1"];
        assert_eq!(lists.map(cores), [7, 7, 5, 6].map(Some));
    }

    #[test]
    fn a_dynamic_node_has_the_cores_that_its_slurmd_was_told() {
        let cores = |slurm_conf, arguments: &[&str]| {
            conf(slurm_conf).dynamic_node_cores(arguments.iter().map(|&word| word.into()), 16, 32)
        };
        assert_eq!(cores("", &["slurmd", "-Z", "--conf-server", "ctl"]), 16);
        assert_eq!(cores("", &["slurmd", "-Z", "--conf", "Feature=a CoreSpecCount=2", "--conf-server=ctl"]), 14);
        assert_eq!(cores("", &["slurmd", "-Z", "--conf=cpuspeclist=0,2,3"]), 14);
        assert_eq!(cores("", &["slurmd", "-Z", "--conf", "CPUs=8 ThreadsPerCore=2 CoreSpecCount=1"]), 3);
        assert_eq!(cores("NodeName=DEFAULT CoreSpecCount=4\nNodeName=dynamic CPUs=2", &["slurmd", "-Z"]), 12);
    }
}
