use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;

use super::Cluster;

/// A node with 4 cores, 4000 MB and no meter, until told otherwise.
pub struct Node(String);

impl Node {
    pub fn new(name: &str) -> Self {
        Self(name.to_owned())
    }

    pub fn cores(self, count: u32) -> Self {
        self.with(format!("cores={count}"))
    }

    pub fn threads(self, each_core: u32) -> Self {
        self.with(format!("threads={each_core}"))
    }

    pub fn memory_mb(self, megabytes: u32) -> Self {
        self.with(format!("memory={megabytes}"))
    }

    /// GPUs as Slurm sees them: device files `nodes/NAME/dev/nvidiaN`, listed in gres.conf.
    pub fn gpus(self, count: u32) -> Self {
        self.with(format!("gpus={count}"))
    }

    /// Spread evenly over the GPUs.
    pub fn shards(self, count: u32) -> Self {
        self.with(format!("shards={count}"))
    }

    /// A simulated `/sys/cray/pm_counters`.
    pub fn cray(self, watts: u32) -> Self {
        self.with(format!("meter=cray watts={watts}"))
    }

    /// A simulated `/sys/class/powercap` with one package zone.
    pub fn rapl(self, watts: u32) -> Self {
        self.with(format!("meter=rapl watts={watts}"))
    }

    /// A simulated cpufreq, whose limit the meter's draw answers to.
    pub fn clock(self, megahertz: u32) -> Self {
        self.with(format!("mhz={megahertz}"))
    }

    /// Where the counter starts and, for RAPL, where it wraps.
    pub fn counter(self, start_uj: u64, range_uj: u64) -> Self {
        self.with(format!("start-uj={start_uj} range-uj={range_uj}"))
    }

    fn with(self, settings: String) -> Self {
        Self(format!("{} {settings}", self.0))
    }
}

/// Describes a cluster. Left alone, it has the Cray nodes `n1` (400 W) and `n2` (100 W) in the
/// partitions `fast` and `lean`, and both in the default, `all`. With nodes of its own and no
/// partition, it has `all` only.
pub struct Builder {
    dir: TempDir,
    nodes: Vec<Node>,
    partitions: Vec<String>,
    options: Vec<String>,
    build: Option<PathBuf>,
}

impl Builder {
    pub(super) fn new() -> Self {
        let dir = tempfile::Builder::new()
            .prefix("slurm-ratio.")
            .disable_cleanup(env::var_os("RATIO_KEEP").is_some())
            .tempdir_in("/tmp")
            .expect("a folder for the cluster");
        let builder = Self {
            dir,
            nodes: Vec::new(),
            partitions: Vec::new(),
            options: Vec::new(),
            build: env::var_os("RATIO_BUILD").map(PathBuf::from),
        };
        builder.program("hold", include_str!("hold"))
    }

    /// The cluster's folder, which has the same path inside and outside.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn node(mut self, node: Node) -> Self {
        self.nodes.push(node);
        self
    }

    /// `settings` are slurm.conf's: `Nodes=n1 Default=YES`.
    pub fn partition(mut self, name: &str, settings: &str) -> Self {
        self.partitions.push(format!("{name} {settings}"));
        self
    }

    /// Before 25.05's later releases, two of slurmstepd's threads can race to watch the end of a step on a node that
    /// its job gives up. The step then hangs for this long, where 24.11 would take longer than a test waits.
    pub fn with_brief_hangs(self) -> Self {
        self.set("UnkillableStepTimeout", "60")
    }

    /// A Prolog and an Epilog with the line that the manual gives for `PrologFlags=RunInJob`.
    pub fn with_job_hook(self) -> Self {
        let script = format!("{}/bin/site-script", self.dir().display());
        self.program("site-script", "#!/bin/sh\n{dir}/bin/sratio job-hook || true\n")
            .set("Prolog", &script)
            .set("Epilog", &script)
    }

    /// Adds or replaces a line of slurm.conf; an empty value removes it.
    pub fn set(self, key: &str, value: &str) -> Self {
        self.option("--set").option(&format!("{key}={value}"))
    }

    /// Puts a file beside slurm.conf, in place of the launcher's own of that name. Here and in
    /// the next three, `{dir}` stands for the cluster's folder.
    pub fn file(self, name: &str, text: &str) -> Self {
        self.write(&format!("etc/{name}"), text, 0o644)
    }

    /// Puts a script on everyone's PATH, as `{dir}/bin/NAME`.
    pub fn program(self, name: &str, text: &str) -> Self {
        self.write(&format!("bin/{name}"), text, 0o755)
    }

    /// Adds a file to a node's `/sys`, such as `class/hwmon/hwmon0/name`.
    pub fn sys_file(self, node: &str, path: &str, text: &str) -> Self {
        self.write(&format!("nodes/{node}/sys/{path}"), text, 0o644)
    }

    /// Shell lines to run before a daemon starts: `export LD_LIBRARY_PATH={dir}/lib`, or
    /// `wrapper=(valgrind --quiet)`.
    pub fn before_daemon(self, daemon: &str, lines: &str) -> Self {
        self.file(&format!("{daemon}.env"), lines)
    }

    pub fn without_plugstack(self) -> Self {
        self.option("--no-plugstack")
    }

    pub fn without_service(self) -> Self {
        self.option("--no-service")
    }

    pub fn without_contain(self) -> Self {
        self.set("PrologFlags", "")
    }

    /// `proctrack/cgroup` and `jobacct_gather/cgroup`, in a tree of each node's own.
    pub fn cgroups(self) -> Self {
        self.option("--cgroups")
    }

    /// A second slurmctld: the daemon `backup`, on the host `spare`.
    pub fn backup_controller(self) -> Self {
        self.option("--backup")
    }

    pub fn configless(self) -> Self {
        self.option("--configless")
    }

    /// Slurm's own pm_counters plugin, and nothing of ours.
    pub fn stock_plugin(self) -> Self {
        self.set("AcctGatherEnergyType", "acct_gather_energy/pm_counters")
            .set("JobSubmitPlugins", "")
            .without_plugstack()
            .without_service()
    }

    /// Runs the library and `sratio` in this folder, such as `target/release`, as `RATIO_BUILD`
    /// does for all clusters. The default is the build that this program is part of.
    pub fn build(mut self, dir: impl Into<PathBuf>) -> Self {
        self.build = Some(dir.into());
        self
    }

    /// Returns once every daemon listens and every node is idle.
    pub fn start(mut self) -> Cluster {
        let default_nodes = self.nodes.is_empty();
        if default_nodes {
            self.nodes = vec![Node::new("n1").cray(400), Node::new("n2").cray(100)];
        }
        if self.partitions.is_empty() {
            self = self.partition("all", "Nodes=ALL Default=YES");
            if default_nodes {
                self = self.partition("fast", "Nodes=n1").partition("lean", "Nodes=n2");
            }
        }
        let (build, library_dir) = match self.build {
            Some(dir) => (dir.clone(), dir),
            // `cargo test` leaves the fresh library in deps/ only.
            None => {
                let sratio = Path::new(env!("CARGO_BIN_EXE_sratio"));
                (sratio.with_file_name(""), sratio.with_file_name("deps"))
            }
        };
        let mut options = self.options;
        let mut add = |name: &str, value| options.extend([name.to_owned(), value]);
        add("--build", build.display().to_string());
        add("--library", format!("{}/libslurm_ratio.so", library_dir.display()));
        for node in self.nodes {
            add("--node", node.0);
        }
        for partition in self.partitions {
            add("--partition", partition);
        }
        Cluster::launch(self.dir, &options)
    }

    fn option(mut self, word: &str) -> Self {
        self.options.push(word.to_owned());
        self
    }

    fn write(self, name: &str, text: &str, mode: u32) -> Self {
        let path = self.dir().join(name);
        let text = text.replace("{dir}", &self.dir().to_string_lossy());
        fs::create_dir_all(path.with_file_name("")).expect("a folder in the cluster's");
        fs::write(&path, text).expect("a file in the cluster's folder");
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).expect("the file's mode");
        self
    }
}
