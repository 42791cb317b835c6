//! A command that only reads leaves a database, and the folder that it is in, as they were.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use rusqlite::Connection;

use crate::import::total;
use crate::report::filled;
use crate::sandbox::Sandbox;

const READERS: [&[&str]; 8] = [
    &["report", "--by", "app"],
    &["report", "--html", "/dev/null"],
    &["show", "1"],
    &["ledger"],
    &["status"],
    &["factor", "list"],
    &["advise", "app:fit"],
    &["backtest"],
];

pub fn files(sandbox: &Sandbox) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[track_caller]
pub fn assert_reading_changes_nothing(sandbox: &Sandbox) {
    let (before, elsewhere) = (files(sandbox), Sandbox::new());
    let copy = elsewhere.path("copy");
    for args in READERS.into_iter().chain([&["backup", copy.to_str().unwrap()][..]]) {
        sandbox.ok(args);
        assert!(files(sandbox) == before, "{args:?} left {:?}", files(sandbox).keys());
    }
    elsewhere.ok(&["restore", sandbox.path("db").to_str().unwrap()]);
    assert!(files(sandbox) == before, "a restore from it left {:?}", files(sandbox).keys());
}

/// Root gives up its right to ignore permissions.
#[track_caller]
pub fn report_within_modes(sandbox: &Sandbox, file: u32, folder: u32) -> String {
    let set = |name, mode| fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap();
    let plain = sandbox.command(&[]);
    let mut command = Command::new("setpriv");
    command.args(nix::unistd::geteuid().is_root().then_some("--bounding-set=-all"));
    command.arg(plain.get_program()).args(["--db", "db", "report"]).current_dir(sandbox.path("")).env_clear();
    command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let before = files(sandbox);
    set("db", file);
    set("", folder);
    let output = command.output().unwrap();
    set("", 0o700);
    set("db", 0o600);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(files(sandbox) == before, "it left {:?}", files(sandbox).keys());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_database_and_its_backup_keep_every_byte() {
    let sandbox = filled();
    assert_reading_changes_nothing(&sandbox);
    sandbox.ok(&["backup", "copy"]);
    fs::rename(sandbox.path("copy"), sandbox.path("db")).unwrap();
    assert_reading_changes_nothing(&sandbox);
}

#[test]
fn a_read_only_file_or_folder_is_read() {
    let sandbox = filled();
    let report = sandbox.ok(&["report"]);
    for (file, folder) in [(0o400, 0o700), (0o600, 0o500), (0o400, 0o500)] {
        assert_eq!(report_within_modes(&sandbox, file, folder), report);
    }
}

/// A copy of the files of a writer at work, which is what its death would leave.
fn left_by_a_crash(sql: &str, names: &[&str]) -> Sandbox {
    let (live, left) = (filled(), Sandbox::new());
    let writer = Connection::open(live.path("db")).unwrap();
    writer.execute_batch(sql).unwrap();
    for name in names {
        fs::copy(live.path(name), left.path(name)).unwrap();
    }
    left
}

#[test]
fn what_a_killed_service_left_in_its_log_is_read_and_stays_there() {
    for names in [&["db", "db-wal"][..], &["db", "db-wal", "db-shm"]] {
        let sandbox = left_by_a_crash("DELETE FROM jobs WHERE id = 2", names);
        let lasting = || ["db", "db-wal"].map(|name| fs::read(sandbox.path(name)).unwrap());
        let before = lasting();
        assert_eq!(total(&sandbox)["jobs"], 3);
        assert!(lasting() == before && files(&sandbox).len() == names.len(), "{names:?}");
    }
}

#[test]
fn the_last_of_several_readers_removes_their_files() {
    let sandbox = left_by_a_crash("SELECT count(*) FROM jobs", &["db", "db-wal", "db-shm"]);
    let before = fs::read(sandbox.path("db")).unwrap();
    assert_eq!(total(&sandbox)["jobs"], 4);
    assert!(files(&sandbox).into_values().eq([before]));
}

#[test]
fn a_killed_import_is_not_read() {
    let sql = "PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1; BEGIN; DELETE FROM jobs;
        INSERT INTO job_details VALUES (99, zeroblob(1000000))";
    assert_eq!(total(&left_by_a_crash(sql, &["db", "db-journal"]))["jobs"], 4);
}

#[test]
fn a_mistyped_name_gets_one_warning_and_makes_no_file() {
    let sandbox = Sandbox::new();
    for args in READERS.into_iter().chain([&["rescore"][..], &["prune", "--before", "2020"]]) {
        let output = sandbox.command(&["--db", "typo.db"]).args(args).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(said.matches("typo.db does not exist").count(), 1, "{args:?}: {said}");
        assert_eq!(output.status.success(), args[0] != "show", "{args:?}: {said}");
        assert_eq!(files(&sandbox).len(), 0, "{args:?}");
    }
}
