//! What a released format stored opens whole. The files in `tests/formats` never change.

use std::fs;

use serde_json::Value;

use crate::read_only::{assert_reading_changes_nothing, report_within_modes};
use crate::sandbox::{Sandbox, assert_near};

const VERSIONS: [u32; 2] = [1, 2];

pub fn stored(name: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/formats/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_first_database_gives_the_same_answers() {
    let sandbox = Sandbox::new();
    let db = rusqlite::Connection::open(sandbox.path("db")).unwrap();
    db.execute_batch(include_str!("../../src/store/schema-1.sql")).unwrap();
    db.execute_batch(&String::from_utf8(stored("1/rows.sql")).unwrap()).unwrap();
    drop(db);

    let shown = sandbox.json(&["show", "1"]);
    let record = "cr=17.6 ra=0.98 cf=1 a=1 eerc=17.25 unit=MB j=1044 box=mixed src=metered rule=reserved acc=0.99 v=1";
    assert_eq!(shown["record"], record);
    assert_eq!(shown["attempts"][0]["nodes"].as_array().unwrap().len(), 2);
    assert_near(&sandbox.json(&["ledger"])["rows"][0]["meter_j"], 4010.406);
    assert_near(&sandbox.json(&["report", "--by", "account"])["rows"][0]["co2e_g"], 1043.6132 / 3.6e6 * 200.0);
}

/// What `tests/formats/make-database` made with a build that writes this version.
pub fn sample(version: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("db", stored(&format!("{version}/cluster/ratio.db")));
    for name in ["ratio.toml", "old.dump", "new.dump", "runs.csv"] {
        sandbox.write(name, stored(&format!("{version}/cluster/{name}")));
    }
    sandbox
}

/// A command that writes, and has nothing to change in a sample.
pub const UPGRADE: [&str; 3] = ["prune", "--before", "2000"];

pub fn upgraded_sample(version: u32) -> Sandbox {
    let sandbox = sample(version);
    sandbox.ok(&UPGRADE);
    sandbox
}

/// Later releases may add fields.
#[track_caller]
fn assert_holds(actual: &Value, expected: &Value, place: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (key, expected) in expected {
                let place = format!("{place}.{key}");
                assert_holds(actual.get(key).unwrap_or_else(|| panic!("{place} is gone")), expected, &place);
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            actual.iter().zip(expected).for_each(|(actual, expected)| assert_holds(actual, expected, place));
        }
        _ => assert_eq!(actual, expected, "{place}"),
    }
}

#[track_caller]
pub fn assert_answers_as_its_maker(sandbox: &Sandbox, version: u32) {
    let answers = String::from_utf8(stored(&format!("{version}/cluster/answers.jsonl"))).unwrap();
    assert!(answers.lines().count() > 30);
    for line in answers.lines() {
        let (question, mut answer): (String, Value) = serde_json::from_str(line).unwrap();
        // Version 1 spread a month's idle energy over the jobs of other months too.
        if version == 1 && question.ends_with("account --spread-idle") {
            for row in answer["rows"].as_array_mut().unwrap() {
                row.as_object_mut().unwrap().retain(|field, _| field != "spread" && field != "charged");
            }
        }
        assert_holds(&sandbox.json(&question.split(' ').collect::<Vec<_>>()), &answer, &question);
    }
}

#[test]
fn a_clusters_database_gives_its_makers_answers_and_is_not_changed_by_that() {
    for version in VERSIONS {
        let sandbox = sample(version);
        assert_answers_as_its_maker(&sandbox, version);
        assert_reading_changes_nothing(&sandbox);
        assert_eq!(report_within_modes(&sandbox, 0o400, 0o500), sandbox.ok(&["report"]));
        assert!(fs::read(sandbox.path("db")).unwrap() == stored(&format!("{version}/cluster/ratio.db")));
    }
}

#[test]
fn once_upgraded_it_gives_them_too_and_knows_what_it_has_imported() {
    for version in VERSIONS {
        let sandbox = upgraded_sample(version);
        for (file, jobs) in [("old.dump", 3), ("new.dump", 6), ("runs.csv", 8)] {
            assert_eq!(sandbox.json(&["import", file])["already_stored"], jobs, "{file}");
        }
        assert_answers_as_its_maker(&sandbox, version);
    }
}

/// Scoring again reads every reference, and writes every job anew in today's form.
#[test]
fn its_jobs_keep_all_their_inputs_when_they_are_written_again() {
    let sandbox = upgraded_sample(1);
    let show = || ["1", "2", "3", "5", "13", "910", "911", "912", "913"].map(|job| sandbox.json(&["show", job]));
    // Scored again, a Nextflow sample joins the app of its process.
    let before = show().map(|job| job.to_string().replace(r#""app":"nf-sort_(s1)""#, r#""app":"nf-sort""#));
    assert_eq!(sandbox.json(&["rescore"])["jobs"], 27);
    assert_eq!(show().map(|job| job.to_string()), before);
}
