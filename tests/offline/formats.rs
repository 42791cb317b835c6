//! What a released format stored opens whole. The files in `tests/formats` never change.

use std::fs;

use slurm_ratio::domain::job::Job;

use crate::sandbox::{Sandbox, assert_near};

fn stored(name: &str) -> Vec<u8> {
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

/// Fields are stored by position, so one that is moved or put among others would spoil every database.
#[test]
fn each_field_of_a_job_keeps_its_place() {
    let job: Job = rmp_serde::from_slice(&stored("1/job.msgpack")).unwrap();
    assert_eq!(job, serde_json::from_slice(&stored("1/job.json")).unwrap());
}
