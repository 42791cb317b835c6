//! Backup, restore and retention.

use std::fs;

use crate::import::{import, total};
use crate::report::filled;

#[test]
fn a_restore_brings_the_backup_back_and_keeps_what_it_replaced() {
    let sandbox = filled();
    let before = sandbox.ok(&["report"]);
    sandbox.ok(&["backup", "copy"]);
    assert!(sandbox.error(&["backup", "copy"]).contains("exists already"));
    import(&sandbox, "app,partition,elapsed_s,energy_j\na,p,1,1\n");
    let after = sandbox.ok(&["report"]);

    let replaced = sandbox.json(&["restore", "copy"])["replaced"].take();
    assert_eq!(sandbox.ok(&["report"]), before);
    sandbox.ok(&["restore", replaced.as_str().unwrap()]);
    assert_eq!(sandbox.ok(&["report"]), after);
}

#[test]
fn a_damaged_database_is_replaced_and_a_damaged_backup_is_refused() {
    let sandbox = filled();
    sandbox.ok(&["backup", "copy"]);
    let cut = &fs::read(sandbox.path("copy")).unwrap()[..20_000];
    for (content, cause) in [(cut, "is damaged"), (b"", "is empty"), (&[b'x'; 999], "not a slurm-ratio database")] {
        assert!(sandbox.write("bad", content).error(&["restore", "bad"]).contains(cause), "{cause}");
    }
    assert_eq!(total(&sandbox)["jobs"], 4);

    assert!(sandbox.write("db", cut).error(&["report"]).contains("restore a backup"));
    let restored = sandbox.json(&["restore", "copy"]);
    assert_eq!(fs::read(sandbox.path(restored["replaced"].as_str().unwrap())).unwrap(), cut);
    assert_eq!(total(&sandbox)["jobs"], 4);
}

#[test]
fn pruning_drops_detail_and_changes_no_report() {
    let sandbox = filled();
    sandbox.write("series", "time,value\n2024-12-31,100\n2025-01-01,300\n").ok(&["factor", "add", "carbon", "series"]);
    let reports = || ["app", "month", "rule"].map(|by| sandbox.ok(&["report", "--json", "--by", by]));
    let before = reports();
    assert_eq!(sandbox.json(&["prune", "--before", "2025-02"])["jobs"], 1);
    assert_eq!(sandbox.json(&["import", "dump"])["added"], 0);
    assert_eq!(reports(), before);
    assert!(sandbox.error(&["show", "1"]).contains("retention has dropped"));
    assert_eq!(sandbox.json(&["show", "2"])["joules"], 3.6e6);
    assert!(sandbox.error(&["prune", "--before", "2199"]).contains("always kept"));
}
