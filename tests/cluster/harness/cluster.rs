use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use tempfile::TempDir;

use super::wait::PATIENCE;
use super::{Builder, Job, wait_until};

/// A running cluster. Dropping it ends every process in it; if the test is failing, the ends of
/// the logs are printed first.
///
/// Its users are `alice` (account `physics`), `bob` (`chemistry`), `slurm` (SlurmUser) and `root`.
/// Its daemons are `munged`, `mariadb`, `slurmdbd`, `slurmctld`, `service` and the nodes' names.
pub struct Cluster {
    dir: TempDir,
    launcher: Child,
    /// The process that holds the namespaces.
    holder: u32,
}

/// What a command did.
#[derive(Debug)]
pub struct Output {
    pub line: String,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.status == Some(0)
    }

    /// Asserts success and gives the trimmed standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded(), "{self:#?}");
        self.stdout.trim().to_owned()
    }

    /// Asserts failure and gives standard error.
    #[track_caller]
    pub fn err(self) -> String {
        assert!(!self.succeeded(), "should have failed: {self:#?}");
        self.stderr
    }

    /// Asserts success and parses standard output.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        let text = self.ok();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text}"))
    }
}

impl Cluster {
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// The builder's default cluster.
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub(super) fn launch(dir: TempDir, options: &[String]) -> Self {
        let errors = dir.path().join("launcher.log");
        // The cluster lives until `cat` finds the pipe closed, so also no longer than this process.
        let launcher = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tools/cluster/cluster"))
            .args(["run", "--dir"])
            .arg(dir.path())
            .args(options)
            .args(["--", "sh", "-c", "echo ready; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(errors).expect("the launcher's log"))
            .spawn()
            .expect("the launcher");
        let mut cluster = Self { dir, launcher, holder: 0 };
        let stdout = cluster.launcher.stdout.take().expect("a pipe");
        let ready = BufReader::new(stdout).lines().map_while(Result::ok).any(|line| line == "ready");
        assert!(ready, "the cluster did not start: {}", cluster.read("launcher.log"));
        cluster.holder = cluster.pid("namespaces");
        cluster
    }

    /// A path in the cluster's folder, the same inside and outside: `etc/slurm.conf`, `state`
    /// (the default state-dir), `nodes/n1/spool`, `nodes/n1/sys`, `work` (where commands run).
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// The way from outside to a path that exists only inside, such as `/run/munge` or `/proc/7`.
    pub fn inner_path(&self, path: &str) -> PathBuf {
        Path::new(&format!("/proc/{}/root", self.holder)).join(path.trim_start_matches('/'))
    }

    /// A file in the cluster's folder; empty if there is none.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Replaces a file in the cluster's folder in one step.
    pub fn write(&self, name: &str, text: &str) {
        let draft = self.path(&format!("{name}.new"));
        fs::write(&draft, text).expect("a file in the cluster's folder");
        fs::rename(draft, self.path(name)).expect("a rename");
    }

    /// The release of Slurm that runs here, such as `(24, 11)`.
    pub fn slurm_release(&self) -> (u32, u32) {
        let version = self.run("root", "sinfo --version").ok();
        let mut numbers = version.split([' ', '.']).filter_map(|word| word.parse().ok());
        numbers.next().zip(numbers.next()).expect("a version")
    }

    /// A command for a user inside the cluster, to add a program and arguments to.
    pub fn command(&self, user: &str) -> Command {
        let mut command = self.enter();
        command.args(["as", user]);
        command
    }

    /// Runs a shell line as a user.
    pub fn run(&self, user: &str, line: &str) -> Output {
        shell(self.command(user), line)
    }

    /// Runs a shell line as root, with a node's view of `/sys`.
    pub fn run_on(&self, node: &str, line: &str) -> Output {
        let mut command = self.enter();
        command.args(["on", node]);
        shell(command, line)
    }

    /// Runs `work` on the cluster's network. Sockets that it opens stay on that loopback.
    #[allow(unsafe_code)]
    pub fn in_network<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let network = File::open(format!("/proc/{}/ns/net", self.holder)).expect("the network");
        let enter_and_work = || {
            // SAFETY: the descriptor is open, and the call changes only this short-lived thread.
            let status = unsafe { libc::setns(network.as_raw_fd(), libc::CLONE_NEWNET) };
            assert_eq!(status, 0);
            work()
        };
        thread::scope(|scope| scope.spawn(enter_and_work).join()).expect("work on the network")
    }

    /// Submits a bash script as alice. In it, `hold` waits until the test releases the job.
    #[track_caller]
    pub fn sbatch(&self, options: &str, script: &str) -> Job<'_> {
        self.sbatch_as("alice", options, script)
    }

    #[track_caller]
    pub fn sbatch_as(&self, user: &str, options: &str, script: &str) -> Job<'_> {
        let line = format!("sbatch --parsable {options} <<'END_OF_SCRIPT'\n#!/bin/bash\n{script}\nEND_OF_SCRIPT");
        let output = self.run(user, &line);
        let message = output.stderr.clone();
        Job::new(self, output.ok(), message)
    }

    /// A job by the id that sacct shows: `7`, `7_2`, `7+1`, or for its fields a step, `7.extern`.
    pub fn job(&self, id: &str) -> Job<'_> {
        Job::new(self, id.to_owned(), String::new())
    }

    /// Waits until some job has reached `hold GATE`.
    #[track_caller]
    pub fn wait_held(&self, gate: &str) {
        let mark = self.path(&format!("run/{gate}.held"));
        wait_until(&format!("a job to hold at {gate}"), || mark.exists());
    }

    /// Lets every job pass `hold GATE`, now and later.
    pub fn release(&self, gate: &str) {
        self.write(&format!("run/{gate}.open"), "");
    }

    /// The true joules that a node has drawn since the cluster started.
    pub fn meter_joules(&self, node: &str) -> f64 {
        let text = self.read(&format!("nodes/{node}/total_uj"));
        text.trim().parse::<f64>().expect("a node with a meter") / 1e6
    }

    /// Changes a node's draw, and returns once its counter runs at the new rate.
    pub fn set_watts(&self, node: &str, watts: u32) {
        self.write(&format!("nodes/{node}/watts"), &format!("{watts}\n"));
        let in_force = format!("nodes/{node}/watts_in_force");
        wait_until("the meter", || self.read(&in_force).trim() == watts.to_string());
    }

    /// A daemon's pid inside the cluster.
    pub fn pid(&self, daemon: &str) -> u32 {
        let text = self.read(&format!("run/{daemon}.pid"));
        text.trim().parse().expect("a daemon that has been started")
    }

    pub fn is_running(&self, daemon: &str) -> bool {
        self.inner_path(&format!("/proc/{}/exe", self.pid(daemon))).exists()
    }

    /// Starts a stopped daemon and waits until it listens.
    #[track_caller]
    pub fn start_daemon(&self, daemon: &str) {
        self.run("root", &format!("cluster start {daemon}")).ok();
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn stop(&self, daemon: &str) {
        self.run("root", &format!("cluster stop {daemon}")).ok();
    }

    /// Sends SIGKILL and waits for the end.
    #[track_caller]
    pub fn kill(&self, daemon: &str) {
        self.run("root", &format!("cluster stop {daemon} KILL")).ok();
    }

    #[track_caller]
    pub fn restart(&self, daemon: &str) {
        self.stop(daemon);
        self.start_daemon(daemon);
    }

    /// All that a daemon has logged, over all its starts. A node's holds its slurmstepds' too.
    pub fn log(&self, daemon: &str) -> String {
        self.read(&format!("log/{daemon}.log"))
    }

    #[track_caller]
    pub fn wait_for_log(&self, daemon: &str, text: &str) {
        wait_until(&format!("{daemon} to log {text:?}"), || self.log(daemon).contains(text));
    }

    fn enter(&self) -> Command {
        let mut command = Command::new(self.path("bin/cluster"));
        command.arg("enter").arg(self.dir.path());
        command
    }

    fn print_logs(&self) {
        let entries = fs::read_dir(self.path("log")).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.path().extension() == Some("log".as_ref())) {
            let name = format!("log/{}", entry.file_name().to_string_lossy());
            let text = self.read(&name);
            let lines: Vec<_> = text.lines().filter(|line| !line.contains("pmix")).collect();
            if let Some(tail) = lines.rchunks(30).next() {
                eprintln!("---- {name}\n{}", tail.join("\n"));
            }
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_logs();
        }
        // Waiting closes the launcher's standard input first.
        let _ = self.launcher.wait();
    }
}

fn shell(mut command: Command, line: &str) -> Output {
    let output = command
        .args(["timeout", "--verbose", "--kill-after=5", &PATIENCE.as_secs().to_string()])
        .args(["bash", "-c", line])
        .stdin(Stdio::null())
        .output()
        .expect("the launcher");
    Output {
        line: line.to_owned(),
        status: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}
