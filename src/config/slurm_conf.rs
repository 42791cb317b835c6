//! Reads slurm.conf and its kin without libslurm, which exits the process on a file that it dislikes.

use std::path::{Path, PathBuf};
use std::{env, io};

use nix::unistd::{Uid, User};

use super::ConfigError;
use crate::domain::hostlist;
use crate::files;
use crate::slurm::release::Release;

const MAX_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 1000;
const MAX_INCLUDE_DEPTH: usize = 16;
const PACKAGED_PATH: &str = "/etc/slurm/slurm.conf";
const USUAL_PATHS: [&str; 5] = [
    // Slurm's own default, for the Slurm that this build is for.
    concat!(env!("SLURM_PREFIX"), "/etc/slurm.conf"),
    PACKAGED_PATH,
    "/usr/local/etc/slurm.conf",
    // Where a configless slurmd keeps what it fetched.
    "/run/slurm/conf/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
];
/// From here on, a nested `Include` starts from the top file's folder, and not from its own.
const INCLUDES_FROM_TOP: Release = Release::new(23, 2, 0);
/// A line that begins with one of these describes a thing, and its other keys are not global.
const ENTITIES: [&str; 5] = ["NodeName", "PartitionName", "NodeSet", "DownNodes", "FrontendName"];

/// `$SLURM_CONF`, else the first of the usual places that has one.
pub fn path() -> PathBuf {
    let named = env::var_os("SLURM_CONF").filter(|path| !path.is_empty()).map(PathBuf::from);
    named.unwrap_or_else(|| {
        USUAL_PATHS.into_iter().find(|path| Path::new(path).exists()).unwrap_or(PACKAGED_PATH).into()
    })
}

/// Where a file of ours is: beside slurm.conf, unless that is only a configless host's copy, which comes without it.
pub(super) fn neighbour(slurm_conf: &Path, name: &str) -> PathBuf {
    let (beside, folder) = (slurm_conf.with_file_name(name), slurm_conf.with_file_name(""));
    // slurmd's cache, and its link or sackd's cache.
    let is_fetched = folder.ends_with("conf-cache") || (folder.starts_with("/run") && folder.ends_with("conf"));
    if !is_fetched || beside.exists() {
        return beside;
    }
    let mut usual = USUAL_PATHS.into_iter().map(|path| Path::new(path).with_file_name(name));
    usual.find(|path| path.exists()).unwrap_or_else(|| Path::new(PACKAGED_PATH).with_file_name(name))
}

/// A file of `Key=value` lines with its includes: slurm.conf, or gres.conf and the like.
#[derive(Clone, Debug, Default)]
pub struct SlurmConf {
    pub lines: Vec<Line>,
    files_read: usize,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub file: PathBuf,
    pub number: usize,
    pub pairs: Vec<(String, String)>,
}

impl Line {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs.iter().rev().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
    }

    fn is_global(&self) -> bool {
        self.pairs.first().is_some_and(|(key, _)| !ENTITIES.iter().any(|entity| entity.eq_ignore_ascii_case(key)))
    }
}

fn is_yes(value: &str) -> bool {
    ["yes", "up", "true", "1"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
}

impl SlurmConf {
    /// A switch that is off unless it is set.
    pub(crate) fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(is_yes)
    }

    /// Empty where there is none. The last one wins, as in Slurm.
    pub(crate) fn default_partition(&self) -> String {
        let mut defaults = self.lines.iter().filter(|line| line.get("Default").is_some_and(is_yes));
        defaults.next_back().and_then(|line| line.get("PartitionName")).unwrap_or_default().into()
    }

    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::load_as(path, Release::BUILT_FOR)
    }

    pub(super) fn load_as(path: &Path, release: Release) -> Result<Self, ConfigError> {
        let mut conf = Self::default();
        conf.include(path, (release >= INCLUDES_FROM_TOP).then_some(path), 0)?;
        Ok(conf)
    }

    /// The last value given for a global key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.lines.iter().rev().filter(|line| line.is_global()).find_map(|line| line.get(key))
    }

    /// The items of a comma-separated value.
    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        self.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    /// Whether a list holds `item`, in any letter case and with or without a `type/` before it.
    pub fn has(&self, key: &str, item: &str) -> bool {
        self.list(key).any(|listed| listed.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(item)))
    }

    pub fn cluster(&self) -> String {
        self.get("ClusterName").unwrap_or_default().to_lowercase()
    }

    /// The primary controller's address, or its name where it has none.
    pub fn controller(&self) -> &str {
        let primary = self.lines.iter().find_map(|line| line.get("SlurmctldHost"));
        let host = primary.or(self.get("ControlAddr")).or(self.get("ControlMachine")).unwrap_or("localhost");
        let host = host.split(',').next().unwrap_or(host);
        host.split_once('(').map_or(host, |(_, address)| address.trim_end_matches(')'))
    }

    /// With its `%n` and `%h` as they were written.
    pub fn spool_dir(&self) -> &str {
        self.get("SlurmdSpoolDir").unwrap_or("/var/spool/slurmd")
    }

    /// None where MUNGE's own default holds.
    pub fn munge_socket(&self) -> Option<PathBuf> {
        let mut options = self.list("AuthInfo");
        options
            .find_map(|option| option.strip_prefix("socket=").or(option.starts_with('/').then_some(option)))
            .map(PathBuf::from)
    }

    /// SlurmUser's id; root's where the name is unset or unknown here.
    pub fn slurm_uid(&self) -> Uid {
        let user = self.get("SlurmUser").unwrap_or("root");
        let named = || User::from_name(user).ok().flatten().map_or(0, |user| user.uid.as_raw());
        Uid::from_raw(user.parse().unwrap_or_else(|_| named()))
    }

    /// A key of a node's line, or of the `NodeName=DEFAULT` in force above it.
    pub fn node_value(&self, node: &str, key: &str) -> Option<&str> {
        let mut default = None;
        for line in &self.lines {
            match line.get("NodeName") {
                Some(names) if names.eq_ignore_ascii_case("DEFAULT") => default = line.get(key).or(default),
                Some(names) if may_list(names, node) && hostlist::contains(names, node) => {
                    return line.get(key).or(default);
                }
                _ => {}
            }
        }
        None
    }

    fn include(&mut self, path: &Path, top: Option<&Path>, depth: usize) -> Result<(), ConfigError> {
        let unreadable = |cause| ConfigError::Read { path: path.into(), cause };
        self.files_read += 1;
        if depth > MAX_INCLUDE_DEPTH || self.files_read > MAX_FILES {
            return Err(unreadable(io::Error::other("the Include lines form a loop")));
        }
        let text = files::read_text(path, MAX_BYTES).map_err(unreadable)?;
        let mut joined = String::new();
        for (index, line) in text.lines().enumerate() {
            let line = without_comment(line);
            joined.push_str(line.strip_suffix('\\').unwrap_or(line));
            if line.ends_with('\\') {
                continue;
            }
            match joined.trim().split_once(char::is_whitespace) {
                Some((word, pattern)) if word.eq_ignore_ascii_case("include") => {
                    let pattern = pattern.trim().replace("%c", &self.cluster());
                    for included in matching_files(&top.unwrap_or(path).with_file_name(pattern)) {
                        self.include(&included, top, depth + 1)?;
                    }
                }
                _ if joined.contains('=') => {
                    self.lines.push(Line { file: path.into(), number: index + 1, pairs: pairs(&joined) })
                }
                _ => {}
            }
            joined.clear();
        }
        Ok(())
    }
}

/// A cheap test that spares expanding every node line of a large cluster.
fn may_list(names: &str, node: &str) -> bool {
    names.split(',').any(|pattern| node.starts_with(pattern.split('[').next().unwrap_or(pattern)))
}

fn without_comment(line: &str) -> &str {
    let unescaped = line.match_indices('#').map(|(at, _)| line.split_at(at).0).find(|before| !before.ends_with('\\'));
    unescaped.unwrap_or(line).trim_end()
}

pub(super) fn pairs(line: &str) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    let mut rest = line;
    while let Some((key, after)) = rest.split_once('=') {
        let after = after.trim_start();
        let (value, after) = match after.strip_prefix('"').and_then(|quoted| quoted.split_once('"')) {
            Some(quoted) => quoted,
            None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
        };
        pairs.push((key.trim().to_owned(), value.to_owned()));
        rest = after;
    }
    pairs
}

/// The files that a path names, where its last part may hold `*`.
pub fn matching_files(pattern: &Path) -> Vec<PathBuf> {
    let name = pattern.file_name().unwrap_or_default().to_string_lossy();
    let (true, Some(folder)) = (name.contains('*'), pattern.parent()) else {
        return vec![pattern.into()];
    };
    let wanted = wildmatch::WildMatch::new(&name);
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter(|entry| wanted.matches(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    files.sort();
    files
}
