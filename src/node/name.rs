//! The node's name. Slurm tells it to steps and prologs, but not to a plugin in slurmd.

use std::env;

use super::Folder;
use super::host::{host_name, short, short_host_name};
use crate::config::slurm_conf::SlurmConf;
use crate::domain::hostlist;
use crate::files;

const MAX_BYTES: u64 = 1024;
/// slurmd's flags that take no value, and so may stand before another in one word, as in -DN.
const PLAIN_FLAGS: &str = "bcDMsvZ";

/// The name that this slurmd goes by, or failing that the host's.
pub fn own_node_name(slurm: &SlurmConf) -> String {
    deduced(slurm).unwrap_or_else(short_host_name)
}

/// As slurmd finds it. None where it asks the name service, or slurmctld as under `-F`.
pub(super) fn deduced(slurm: &SlurmConf) -> Option<String> {
    let arguments: Vec<String> = env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    deduce(&arguments, &host_name(), slurm)
}

/// The rest of one of slurmd's arguments, if that has the short flag `wanted`.
pub(crate) fn after_flag(word: &str, wanted: char) -> Option<&str> {
    let (before, rest) = word.strip_prefix('-')?.split_once(wanted)?;
    before.chars().all(|flag| PLAIN_FLAGS.contains(flag)).then_some(rest)
}

fn deduce(arguments: &[String], host: &str, slurm: &SlurmConf) -> Option<String> {
    let flag = |wanted| arguments.iter().enumerate().find_map(|(index, word)| Some((index, after_flag(word, wanted)?)));
    if flag('F').is_some() {
        return None;
    }
    if let Some((index, rest)) = flag('N') {
        return if rest.is_empty() { arguments.get(index + 1).cloned() } else { Some(rest.into()) };
    }
    if flag('Z').is_some() {
        return Some(host.into());
    }
    let node_on = |host: &str| {
        slurm.lines.iter().find_map(|line| {
            let names = line.get("NodeName")?;
            let hosts = hostlist::expand(line.get("NodeHostname").unwrap_or(names)).ok()?;
            hostlist::expand(names).ok()?.into_iter().nth(hosts.iter().position(|listed| listed == host)?)
        })
    };
    [short(host), host, "localhost"].into_iter().find_map(node_on)
}

/// What a step or a prolog has been told.
pub(super) fn learned(folder: &Folder) -> Option<String> {
    String::from_utf8(files::read_limited(&folder.name(), MAX_BYTES).ok()?).ok()
}

pub(super) fn teach(folder: &Folder, name: &str) {
    let _ = files::replace(&folder.name(), name.as_bytes(), 0o600);
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_name_is_the_one_that_slurmd_finds() {
        let cases = [
            ("-DN x9", "NodeName=a7", Some("x9")),
            ("-D", "NodeName=a[1-9]", Some("a7")),
            ("-D", "NodeName=n[1-2] NodeHostname=a[6-7]", Some("n2")),
            ("-D", "NodeName=localhost\nNodeName=a7.example.org", Some("a7.example.org")),
            ("--systemd", "NodeName=localhost", Some("localhost")),
            ("-DZ", "", Some("a7.example.org")),
            ("-Fbig", "NodeName=a7", None),
            ("-D", "NodeName=alias", None),
        ];
        for (arguments, nodes, name) in cases {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, nodes).unwrap();
            let arguments: Vec<String> = arguments.split(' ').map(String::from).collect();
            let deduced = deduce(&arguments, "a7.example.org", &SlurmConf::load(file.path()).unwrap());
            assert_eq!(deduced.as_deref(), name, "{arguments:?} {nodes}");
        }
    }
}
