//! The upgrade of a version 1 database is all or nothing, and can be rolled back.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use rusqlite::Connection;
use rusqlite::types::Value;

use crate::formats::{UPGRADE, assert_answers_as_its_maker, sample, stored};
use crate::import::total;
use crate::read_only::files;
use crate::sandbox::Sandbox;

const SAMPLE_JOBS: i64 = 30;
/// Enough that the upgrade's pages spill into the log long before it ends.
const COPIES: i64 = 60_000;

fn number(path: &Path, sql: &str) -> i64 {
    Connection::open(path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
}

fn version(path: &Path) -> i64 {
    number(path, "PRAGMA user_version")
}

/// The schema, and then every row of every table.
fn contents(path: &Path) -> Vec<Vec<Value>> {
    let db = Connection::open(path).unwrap();
    let rows = |sql: &str| -> Vec<Vec<Value>> {
        let mut all = db.prepare(sql).unwrap();
        let columns = all.column_count();
        all.query_map([], |row| (0..columns).map(|column| row.get(column)).collect()).unwrap().flatten().collect()
    };
    let schema = rows("SELECT name, type, sql FROM sqlite_schema ORDER BY name");
    let tables = schema.iter().filter_map(|entry| match &entry[..] {
        [Value::Text(name), Value::Text(kind), _] if kind == "table" => Some(format!("SELECT * FROM {name}")),
        _ => None,
    });
    schema.iter().cloned().chain(tables.flat_map(|sql| rows(&sql))).collect()
}

fn copies(sandbox: &Sandbox) -> Vec<PathBuf> {
    files(sandbox).into_keys().filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with("db.")).collect()
}

fn large_sample() -> Sandbox {
    let sandbox = sample(1);
    let sql = format!(
        "CREATE TEMP TABLE n AS WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n LIMIT {COPIES}) SELECT i FROM n;
         INSERT INTO jobs (key, booked_j, overkill_j, marks, boundary, core_hours, user, account, partition, origin)
            SELECT i, 0, 0, 0, '', 0, '', '', '', 'sacct' FROM n;
         INSERT INTO job_details SELECT i, job FROM n, job_details WHERE key = (SELECT key FROM jobs WHERE id = 911)"
    );
    Connection::open(sandbox.path("db")).unwrap().execute_batch(&sql).unwrap();
    sandbox
}

fn start_upgrade(sandbox: &Sandbox) -> Child {
    sandbox.command(&["--db", "db"]).args(UPGRADE).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn an_upgrade_shows_its_progress_and_leaves_a_copy_to_roll_back_to() {
    let sandbox = sample(1);
    let (db, before) = (sandbox.path("db"), contents(&sandbox.path("db")));
    fs::set_permissions(&db, fs::Permissions::from_mode(0o600)).unwrap();
    if nix::unistd::geteuid().is_root() {
        std::os::unix::fs::chown(&db, Some(64030), Some(64030)).unwrap();
    }
    let said = String::from_utf8(start_upgrade(&sandbox).wait_with_output().unwrap().stderr).unwrap();
    let [copy] = copies(&sandbox).try_into().unwrap();
    for news in ["copying it, 0%", "indexing its jobs, 0%", &format!("{} is the old copy", copy.display())] {
        assert!(said.contains(news), "{said}");
    }
    let rights = |path| fs::metadata(path).map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    assert_eq!((version(&db), rights(&copy)), (2, rights(&db)));
    assert_eq!(start_upgrade(&sandbox).wait_with_output().unwrap().stderr, b"");

    fs::rename(copy, &db).unwrap();
    assert!(version(&db) == 1 && contents(&db) == before);
}

#[test]
fn a_killed_upgrade_changes_nothing_and_the_next_one_finishes() {
    let sandbox = large_sample();
    let (db, log) = (sandbox.path("db"), sandbox.path("db-wal"));
    let before = fs::read(&db).unwrap();
    for (stage, has_begun) in [("copying", sandbox.path("db.upgrade-draft")), ("indexing", log)] {
        let mut upgrade = start_upgrade(&sandbox);
        let mut said = BufReader::new(upgrade.stderr.take().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().contains(stage)));
        while fs::metadata(&has_begun).map_or(0, |file| file.len()) == 0 && upgrade.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        upgrade.kill().unwrap();
        assert_eq!(upgrade.wait().unwrap().signal(), Some(libc::SIGKILL), "{stage}");
        assert_eq!(total(&sandbox)["jobs"], SAMPLE_JOBS + COPIES);
        assert!(version(&db) == 1 && fs::read(&db).unwrap() == before, "{stage}");
    }
    sandbox.ok(&UPGRADE);
    assert_eq!(number(&db, "SELECT count(*) FROM job_records WHERE job = '911'"), 1 + COPIES);
    let [copy] = copies(&sandbox).try_into().unwrap();
    assert_eq!((version(&copy), number(&copy, "SELECT count(*) FROM jobs")), (1, SAMPLE_JOBS + COPIES));
}

#[test]
fn a_file_that_a_service_has_open_is_read_but_not_upgraded_and_its_last_words_are_copied() {
    let sandbox = sample(1);
    let service = Connection::open(sandbox.path("db")).unwrap();
    service.execute_batch("INSERT INTO marks VALUES ('first', 1)").unwrap();
    assert!(sandbox.error(&UPGRADE).contains("another program has it open"));
    assert_eq!(total(&sandbox)["jobs"], SAMPLE_JOBS);
    service.execute_batch("INSERT INTO marks VALUES ('last', 2)").unwrap();
    assert_eq!(version(&sandbox.path("db")), 1);

    // As a service that is killed leaves it.
    service.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    drop(service);
    sandbox.ok(&UPGRADE);
    let [copy] = copies(&sandbox).try_into().unwrap();
    for file in [copy, sandbox.path("db")] {
        assert_eq!(number(&file, "SELECT sum(at) FROM marks WHERE name IN ('first', 'last')"), 3);
    }
}

#[test]
fn of_several_that_start_at_once_one_upgrades() {
    let sandbox = sample(1);
    for upgrade in [(); 4].map(|()| start_upgrade(&sandbox)) {
        let output = upgrade.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    assert_eq!((copies(&sandbox).len(), version(&sandbox.path("db"))), (1, 2));
}

#[test]
fn a_damaged_job_is_counted_and_keeps_no_other_out() {
    let sandbox = sample(1);
    let damage =
        "UPDATE job_details SET job = x'dc0014' WHERE key = 1; UPDATE settlements SET body = '{' WHERE key = 2";
    Connection::open(sandbox.path("db")).unwrap().execute_batch(damage).unwrap();
    let said = String::from_utf8(start_upgrade(&sandbox).wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("damaged, and missing from the views: 2"), "{said}");
    assert_eq!(number(&sandbox.path("db"), "SELECT count(*) FROM job_records WHERE job IS NOT NULL"), SAMPLE_JOBS - 8);
}

#[test]
fn a_backup_keeps_its_version_and_a_restore_upgrades_it() {
    let old = sample(1);
    old.ok(&["backup", "copy"]);
    assert_eq!(version(&old.path("copy")), 1);

    let sandbox = sample(2);
    sandbox.write("backup", stored("1/cluster/ratio.db")).ok(&["restore", "backup"]);
    assert_eq!(number(&sandbox.path("db"), "SELECT count(*) FROM job_records"), SAMPLE_JOBS);
    assert_answers_as_its_maker(&sandbox, 1);
}
