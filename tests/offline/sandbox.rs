//! Runs `sratio` in a folder of its own, apart from any Slurm on this machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A file named ratio.toml becomes the configuration.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// `sratio ARGS`, in this folder and in UTC.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sratio"));
        command.args(args).current_dir(self.0.path()).env("TZ", "UTC").env_remove("SRATIO_CONF");
        command.env("SLURM_CONF", self.path("slurm.conf"));
        command
    }

    /// The standard output of `sratio --db db ARGS`, which must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let output = self.command(&["--db", "db"]).args(args).output().unwrap();
        assert!(output.status.success(), "sratio {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&["--json"], args].concat())).unwrap()
    }

    /// The standard error of `sratio --db db ARGS`, which must refuse and not crash.
    #[track_caller]
    pub fn error(&self, args: &[&str]) -> String {
        let output = self.command(&["--db", "db"]).args(args).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "sratio {args:?} gave {}: {stderr}", output.status);
        stderr
    }
}

/// A path under `RATIO_TEST_DATA`. Without it the test says that it skips.
pub fn public_data(path: &str) -> Option<PathBuf> {
    let found = env::var_os("RATIO_TEST_DATA").and_then(|root| Path::new(&root).join(path).canonicalize().ok());
    if found.is_none() {
        eprintln!("skipped: RATIO_TEST_DATA does not hold {path}");
    }
    found
}

#[track_caller]
pub fn assert_near(actual: &Value, expected: f64) {
    let near = actual.as_f64().is_some_and(|actual| (actual - expected).abs() <= expected.abs() * 1e-6);
    assert!(near, "{actual} is not {expected}");
}
