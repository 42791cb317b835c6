//! Input past a limit is refused with its cause, within a small allowance of memory and CPU time.

use std::fs::File;
use std::process::{Command, Output};

use crate::sandbox::Sandbox;

const CAPS: [&str; 2] = ["--data=268435456", "--cpu=10"];

fn run_capped(sandbox: &Sandbox, args: &[&str]) -> Output {
    let plain = sandbox.command(args);
    let mut capped = Command::new("prlimit");
    capped.args(CAPS).arg(plain.get_program()).args(args).current_dir(sandbox.path("")).env_clear();
    capped.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?)))).output().unwrap()
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, args: &[&str], cause: &str) {
    let output = run_capped(sandbox, args);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains(cause), "{args:?} gave {}: {said}", output.status);
}

/// 64 GB of zeroes that take no room.
fn write_huge(sandbox: &Sandbox, name: &str) {
    File::create(sandbox.path(name)).unwrap().set_len(64 << 30).unwrap();
}

#[test]
fn huge_files_are_refused_unread() {
    let sandbox = Sandbox::new();
    write_huge(&sandbox, "huge");
    assert_refused(&sandbox, &["--db", "huge", "status"], "not a slurm-ratio database");
    assert_refused(&sandbox, &["--db", "db", "restore", "huge"], "not a slurm-ratio database");
    assert_refused(&sandbox, &["--db", "db", "import", "huge"], "huge");
    assert_refused(&sandbox, &["--db", "db", "factor", "add", "carbon", "huge"], "huge");
    assert_refused(&sandbox, &["replay", "huge", "--cpus", "1"], "huge");
    write_huge(&sandbox, "slurm.conf");
    assert_refused(&sandbox, &["status"], "larger than 16777216 bytes");
    write_huge(&sandbox, "ratio.toml");
    assert_refused(&sandbox, &["--db", "db", "status"], "larger than 1048576 bytes");
}

#[test]
fn huge_host_lists_and_tags_are_refused_unexpanded() {
    let sandbox = Sandbox::new();
    assert_refused(&sandbox, &["tag", &"acc:1 ".repeat(20_000)], "longer than 4096 bytes");
    let lists = ["n[1-9999999999]".into(), "n[1-999]x[1-999]y[1-999]".into(), "n[1-99999],".repeat(50_000)];
    for names in lists {
        sandbox.write("ratio.toml", format!("[[node]]\nnames = \"{names}\""));
        assert_refused(&sandbox, &["--db", "db", "status"], "more than 262144 hosts");
    }
}

#[test]
fn jobs_of_many_nodes_are_imported_unexpanded() {
    let sandbox = Sandbox::new();
    // All run at once. Only the first two meet, on n100001.
    let row = |id: u32| {
        let nodes = if id < 3 {
            format!("n[{:06}-{}]", id * 100_000 - 99_999, id * 100_000 + 1)
        } else {
            format!("r{id}n[1-200000]")
        };
        format!("{id}|2025-01-01T00:00:00|2025-01-01T01:00:00|{nodes}|cpu=200000|{}\n", u32::from(id < 500) * 1000)
    };
    let rows: String = (1..=1000).map(row).collect();
    sandbox.write("dump", format!("JobID|Start|End|NodeList|AllocTRES|ConsumedEnergyRaw\n{rows}"));
    let output = run_capped(&sandbox, &["--db", "db", "--json", "import", "dump"]);
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(["added", "modelled", "maybe_shared"].map(|count| &summary[count]), [1000, 501, 2]);
}
