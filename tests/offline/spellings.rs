//! The forms in which sacct prints a dump, and dumps that hold nothing to store.

use serde_json::json;

use crate::import::{import, joules_by, total};
use crate::sandbox::Sandbox;

fn refusal(dump: &str) -> String {
    Sandbox::new().write("dump", dump.replace('@', "2025-03-04T")).error(&["import", "dump"])
}

#[test]
fn any_delimiter_will_do_and_may_stand_in_a_name() {
    for delimiter in ["#", "^|^", "∆", "||", " ~ "] {
        let sandbox = Sandbox::new();
        let row = ["7", &format!("a{delimiter}b|c"), "@10:00:00", "@11:00:00", "cpu=4,node=1", "2500"].join(delimiter);
        let header = ["JobID", "JobName", "Start", "End", "AllocTRES", "ConsumedEnergyRaw"].join(delimiter);
        import(&sandbox, &format!("{header}\n{row}\n"));
        assert_eq!(joules_by(&sandbox, &["app"]), json!({format!("a{delimiter}b|c"): 2500.0}), "{delimiter}");
    }
    let commas = "JobID,Start,End,AllocTRES,ConsumedEnergyRaw\n7,@10:00:00,@11:00:00,cpu=4,node=1,2500\n";
    assert!(refusal(commas).contains("does not quote the commas in AllocTRES"));
    let tasks = "JobID_JobName_Start_End\n7_1_a_@10:00:00_@11:00:00\n7_2_a_@10:00:00_@11:00:00\n";
    assert!(refusal(tasks).contains("also occurs in ids"));
}

#[test]
fn a_name_that_is_cut_within_a_letter_moves_no_figure() {
    let top = "JobID Start               End                 JobName ConsumedEnergyRaw\n\
               ----- ------------------- ------------------- ------- -----------------\n\
               7     2025-03-04T10:00:00 2025-03-04T11:00:00 ";
    let sandbox = Sandbox::new();
    sandbox.write("dump", [top.as_bytes(), b"abcde\xc3+           1234567\n"].concat()).ok(&["import", "dump"]);
    assert_eq!(total(&sandbox)["joules"], 1234567.0);
    assert!(refusal(&format!("{top}abcdefg            1234567\n")).contains("not in the header's columns"));
}

#[test]
fn other_output_of_sacctmgr_is_told_from_a_tree() {
    for text in ["   Account ParentName \n---------- ---------- \n", "Cluster|Account|User|GrpTRES\nc|root||\n"] {
        assert!(refusal(text).contains("sacctmgr -P show assoc format=Account,ParentName"), "{text}");
    }
}

#[test]
fn the_default_table_is_read_unless_a_needed_cell_is_cut() {
    let table = |account: &str| {
        let rows = [
            ["JobID", "JobName", "Account", "State", "Start", "End", "AllocTRES", "ConsumedEn"],
            ["1234567", "a b | c", account, "OUT_OF_ME+", "@10:00:00", "@11:00:00", "billing=4+", "1.44M"],
            ["1234567.ext+", "extern", account, "COMPLETED", "@10:00:00", "@11:00:00", "billing=4+", "1.44M"],
        ];
        let widths = [12, 10, 10, 10, 19, 19, 10, 14];
        let line = |cells: [&str; 8]| -> String {
            let cells = cells.map(|cell| cell.replace('@', "2025-03-04T").replace("ConsumedEn", "ConsumedEnergy"));
            cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$} ")).chain(["\n".into()]).collect()
        };
        let rule = widths.map(|width| "-".repeat(width) + " ").concat();
        format!("{}{rule}\n{}{}", line(rows[0]), line(rows[1]), line(rows[2]))
    };
    let sandbox = Sandbox::new();
    import(&sandbox, &table("physics").repeat(2));
    assert_eq!(
        (joules_by(&sandbox, &["app"]), &total(&sandbox)["failed_j"]),
        (json!({"a b | c": 1.44e6}), &json!(1.44e6))
    );
    assert!(refusal(&table("astrophys+")).contains("Account \"astrophys+\" is cut short"));
}

#[test]
fn the_most_exact_figure_of_a_row_counts_and_none_is_needed() {
    let sandbox = Sandbox::new();
    let summary = import(
        &sandbox,
        "JobID|User|Start|End|AllocTRES\n1|ann|@10:00:00|@11:00:00|cpu=4,node=1\n2|bob|@10:00:00|@11:00:00|cpu=4,energy=1234567,node=1\n",
    );
    assert_eq!(
        [&summary["added"], &summary["modelled"], &total(&sandbox)["metered_j"]],
        [&json!(2), &json!(1), &json!(1234567.0)]
    );
    import(
        &sandbox,
        "JobID|User|Start|End|AllocTRES|ConsumedEnergy\n3|cy|@10:00:00|@11:00:00|cpu=4,energy=5400001|0.01G\n",
    );
    assert_eq!(joules_by(&sandbox, &["user"])["cy"], 5400001.0);
    assert!(refusal("JobID|Start|End|ConsumedEnergy\n3|@10:00:00|@11:00:00|0.01G\n").contains("--units"));
}

#[test]
fn an_import_that_stores_nothing_says_why() {
    for (rows, why) in [("", "no rows"), ("101.0,@10:00:00,@11:00:00,1000.0\n", "101 as 101.0")] {
        let summary = import(&Sandbox::new(), &format!("JobID,Start,End,ConsumedEnergyRaw\n{rows}"));
        assert!(summary["warnings"][0].as_str().unwrap().contains(why), "{summary}");
    }
    for times in ["Ystday 10:00|16:12:04", "Mon 09:00|Mon 10:00", "4 Mar 2023|5 Mar 2023"] {
        assert!(refusal(&format!("JobID|Start|End|ConsumedEnergyRaw\n1|{times}|9\n")).contains("SLURM_TIME_FORMAT"));
    }
}

#[test]
fn our_own_record_with_mixed_rules_is_metered() {
    let sandbox = Sandbox::new();
    let record = "cr=1 ra=1 cf=1 a=1 eerc=1 unit=run j=3600 box=node src=metered rule=mixed v=1";
    let summary = import(&sandbox, &format!("JobID|Start|End|NCPUS|SystemComment\n1|@10:00:00|@11:00:00|4|{record}\n"));
    assert_eq!([&summary["modelled"], &total(&sandbox)["metered_j"]], [&json!(0), &json!(3600.0)]);
}
