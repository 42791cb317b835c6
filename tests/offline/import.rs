//! `sratio import` of runs tables and of dumps written for the purpose.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_near};

/// Imports `dump`, in which `@` stands for the day, and gives the summary.
pub fn import(sandbox: &Sandbox, dump: &str) -> Value {
    sandbox.write("dump", dump.replace('@', "2025-03-04T")).json(&["import", "dump"])
}

pub fn total(sandbox: &Sandbox) -> Value {
    sandbox.json(&["report"])["total"].take()
}

/// Each row's key and joules.
pub fn joules_by(sandbox: &Sandbox, args: &[&str]) -> Value {
    let report = sandbox.json(&[&["report", "--by"], args].concat());
    report["rows"].as_array().unwrap().iter().map(|row| (row["key"].as_str().unwrap(), row["joules"].clone())).collect()
}

#[test]
fn steps_are_never_added_to_their_job() {
    let sandbox = Sandbox::new();
    import(
        &sandbox,
        "ConsumedEnergyRaw|End|JobID|Start\n\
         30000|@10:01:40|7|@10:00:00\n\
         30000|@10:01:40|7.batch|@10:00:00\n\
         30000|@10:01:40|7.extern|@10:00:00\n\
         29000|@10:01:40|7.0|@10:00:01\n",
    );
    assert_eq!((&total(&sandbox)["jobs"], &total(&sandbox)["joules"]), (&json!(1), &json!(30000.0)));
}

#[test]
fn a_sentinel_is_left_out_and_counted() {
    let sandbox = Sandbox::new();
    let dump = "JobID|Start|End|ConsumedEnergyRaw\n\
        1|@10:00:00|@10:01:00|1000\n2|@10:00:00|@10:01:00|18446744073709551614\n3|@10:00:00|@10:01:00|2000\n";
    assert_eq!(import(&sandbox, dump)["impossible_energy"], 1);
    assert_near(&total(&sandbox)["joules"], 3000.0);
    assert!(sandbox.ok(&["report"]).contains("1 of 3 jobs have unknown energy"));
}

#[test]
fn watts_in_a_usage_column_are_not_read_as_joules() {
    let sandbox = Sandbox::new();
    import(
        &sandbox,
        "JobID|Start|End|TRESUsageInMax|ConsumedEnergy|ConsumedEnergyRaw\n1|@10:00:00|@10:02:02|energy=794|101.63K|101630\n",
    );
    import(&sandbox, "JobID|Start|End|TRESUsageInMax|ConsumedEnergy\n2|@10:00:00|@10:02:02|energy=794|101.63K\n");
    assert_near(&total(&sandbox)["joules"], 2.0 * 101_630.0);
}

const HEADER: &str = "JobID|State|Start|End|ConsumedEnergyRaw\n";
const FIRST_TRY: &str = "7|REQUEUED|@10:00:00|@10:01:40|0\n7.extern|COMPLETED|@10:00:00|@10:01:40|30000\n";
const SECOND_TRY: &str = "7|REQUEUED|@11:00:00|@11:00:50|15000\n";
const THIRD_TRY: &str = "7|COMPLETED|@12:00:00|@12:00:10|3000\n";

#[test]
fn requeued_attempts_make_one_job_wherever_their_rows_stand() {
    let sandbox = Sandbox::new();
    let backwards: String = [FIRST_TRY, SECOND_TRY].concat().lines().rev().map(|line| format!("{line}\n")).collect();
    import(&sandbox, &[HEADER, &backwards].concat());
    let record = sandbox.json(&["show", "7"])["record"].to_string();
    assert!(record.contains("j=45000 box=unknown src=metered rule=slurm tries=2"), "{record}");
}

#[test]
fn dumps_of_overlapping_periods_count_each_attempt_once() {
    let [a, b, c] = [FIRST_TRY, SECOND_TRY, THIRD_TRY];
    let dumps: [[&[&str]; 2]; 5] =
        [[&[a], &[a, b, c]], [&[a, b, c], &[b]], [&[a, b], &[b, c]], [&[b, c], &[a, b]], [&[a, b, HEADER, b, c], &[c]]];
    for pair in dumps {
        let sandbox = Sandbox::new();
        for rows in pair.iter().chain(&pair) {
            import(&sandbox, &[HEADER, &rows.concat()].concat());
        }
        assert_eq!(total(&sandbox)["joules"], 48_000.0, "{pair:?}");
    }
}

#[test]
fn a_reused_id_is_another_job_and_another_time_zone_is_not() {
    let sandbox = Sandbox::new();
    import(&sandbox, &[HEADER, THIRD_TRY, "7|COMPLETED|2025-09-01T12:00:00|2025-09-01T12:00:10|500\n"].concat());
    assert_eq!(sandbox.json(&["import", "dump", "--time-zone", "Asia/Kathmandu"])["already_stored"], 2);
    assert_eq!(total(&sandbox)["jobs"], 2);
}

#[test]
fn runs_under_one_id_at_even_intervals_are_not_taken_for_another_time_zone() {
    let run = |day: u32, hour: u32, joules: u32| {
        format!("9|COMPLETED|2025-03-0{day}T{hour}:00:00|2025-03-0{day}T{hour}:10:00|{joules}\n")
    };
    let sandbox = Sandbox::new();
    for rows in [run(1, 10, 1000) + &run(1, 12, 1000), run(2, 12, 1000), run(2, 14, 2000)] {
        assert_eq!(import(&sandbox, &[HEADER, &rows].concat())["already_stored"], 0, "{rows}");
        assert_eq!(import(&sandbox, &[HEADER, &rows].concat())["added"], 0, "{rows}");
    }
    assert_eq!(total(&sandbox)["joules"], 5000.0);
}

#[test]
fn a_job_keeps_the_best_of_each_dump_in_any_order() {
    let header = "JobID|State|Start|End|ConsumedEnergyRaw|AllocCPUS\n";
    let without_steps = "7|REQUEUED|@10:00:00|@10:01:40|0|1\n7|COMPLETED|@12:00:00|@12:00:10|3000|1\n";
    let dumps = [
        format!("{}{}", header.replace("AllocCPUS", "Account"), without_steps.replace("|1\n", "|physics\n")),
        [header, without_steps].concat(),
        [HEADER, FIRST_TRY, THIRD_TRY].concat(),
    ];
    for (order, updates) in [([0, 1, 2], [0, 1, 1]), ([2, 1, 0], [0, 0, 1]), ([1, 0, 2], [0, 1, 1])] {
        let sandbox = Sandbox::new();
        assert_eq!(order.map(|dump| import(&sandbox, &dumps[dump])["updated"].take()), updates, "{order:?}");
        assert_eq!(joules_by(&sandbox, &["account"]), json!({"physics": 33_000.0}), "{order:?}");
        assert!(dumps.iter().all(|dump| import(&sandbox, dump)["already_stored"] == 1), "{order:?}");
    }
}

#[test]
fn a_dump_made_with_the_wrong_options_names_the_right_ones() {
    let sandbox = Sandbox::new();
    for (dump, fix) in [
        (THIRD_TRY, "leave out sacct's -n"),
        ("JobID  Start\n------ ----- \n7  Unknown\n", "add it to sacct's --format"),
    ] {
        let error = sandbox.write("dump", dump.replace('@', "2025-03-04T")).error(&["import", "dump"]);
        assert!(error.contains(fix), "{error}");
    }
}

#[test]
fn a_job_in_the_hour_that_repeats_keeps_its_length() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "dump",
        "JobID|Start|End|Elapsed|ConsumedEnergyRaw\n7|2025-10-26T02:50:00|2025-10-26T02:10:00|00:20:00|9\n",
    );
    sandbox.ok(&["import", "dump", "--time-zone", "Europe/Oslo"]);
    assert_eq!(sandbox.json(&["show", "7"])["job"]["seconds"], 1200.0);
}

#[test]
fn array_tasks_stay_apart_with_or_without_their_raw_ids() {
    let sandbox = Sandbox::new();
    let rows = |raw: [&str; 3]| -> String {
        (0..3).map(|task| format!("100_{task}|{}|@10:00:00|@10:00:01|{}\n", raw[task], 10 * (task + 1))).collect()
    };
    import(
        &sandbox,
        &format!("JobID|Other|Start|End|ConsumedEnergyRaw\n{}100_[3-9]||Unknown|Unknown|0\n", rows([""; 3])),
    );
    let again =
        import(&sandbox, &format!("JobID|JobIDRaw|Start|End|ConsumedEnergyRaw\n{}", rows(["101", "102", "100"])));
    assert_eq!(again["already_stored"], 3);
    assert_eq!(joules_by(&sandbox, &["array"]), json!({"100": 60.0}));
    assert_eq!(sandbox.json(&["show", "100_2"])["joules"], 30.0);
}

#[test]
fn odd_history_stops_nothing() {
    let sandbox = Sandbox::new();
    let summary = import(
        &sandbox,
        "JobID|Partition|State|Start|End|NodeList|AllocCPUS|TotalCPU|ConsumedEnergyRaw\n\
         1||COMPLETED|@10:00:00|@10:00:10||1|10:00:00|1000\n\
         2|retired|COMPLETED|@10:00:00|@10:00:00|n1|1||500\n\
         3|cpu|CANCELLED by 1001|None|@10:00:00|None assigned|0|00:00:00|0\n\
         4|cpu|CANCELLED by 1001|@10:00:00|@10:00:00|None assigned|0|00:00:00|\n\
         5|cpu|RUNNING|@10:00:00|Unknown|n1|1|00:00:00|0\n",
    );
    assert_eq!([&summary["added"], &summary["never_ran"], &summary["unfinished"]], [2, 2, 1]);
    assert_near(&total(&sandbox)["joules"], 1500.0);
    assert!(sandbox.error(&["show", "3"]).contains("no job 3"));
}

#[test]
fn a_job_with_no_energy_is_modelled_with_its_nodes_settings_and_labelled() {
    let sandbox = Sandbox::new();
    sandbox.write("ratio.toml", "[[node]]\nnames = 'g[1-2]'\nmodel.gpu-watts = 300\n");
    let dump = "JobID|Start|End|NodeList|AllocTRES|TotalCPU|ConsumedEnergyRaw\n\
        1|@10:00:00|@10:01:40|g1|cpu=4,gres/gpu=1,mem=8G,node=1|03:20.000|0\n";
    assert_eq!(import(&sandbox, dump)["modelled"], 1);
    let total = total(&sandbox);
    assert_eq!((&total["boundaries"][0]["box"], &total["metered_j"]), (&json!("model"), &json!(0.0)));
    assert_near(&total["inferred_j"], 200.0 * 3.8 + 100.0 * 40.0 * 4.0 / 16.0 + 100.0 * 300.0 + 100.0 * 8.0 * 0.3725);
}

#[test]
fn only_jobs_that_may_have_shared_a_node_are_flagged() {
    let sandbox = Sandbox::new();
    import(
        &sandbox,
        "JobID|Start|End|NodeList|AllocCPUS|ConsumedEnergyRaw\n\
         1|@10:00:00|@11:00:00|n[1-2]|8|1\n\
         2|@10:30:00|@10:40:00|n2|4|10\n\
         3|@11:00:00|@12:00:00|n1|4|100\n\
         4|@12:00:00|@13:00:00|n1|1|1000\n",
    );
    assert_near(&total(&sandbox)["maybe_shared_j"], 1011.0);
}

#[test]
fn our_own_record_gives_a_dumped_job_its_labels() {
    let sandbox = Sandbox::new();
    let record = "cr=1.8 ra=1 cf=1 a=1 eerc=1.8 unit=run j=2000 box=cpu+dram src=metered rule=activity v=1";
    let summary = import(
        &sandbox,
        &format!("JobID|Start|End|ConsumedEnergyRaw|SystemComment\n1|@10:00:00|@10:00:05|2001|{record}\n"),
    );
    assert_eq!((&summary["maybe_shared"], &sandbox.json(&["show", "1"])["record"]), (&json!(0), &json!(record)));
}

#[test]
fn pipes_and_line_breaks_in_names_lose_no_job_in_any_order_of_columns() {
    let names = ["plain", "a|b", "a\nb", "a\nb", "x|1|2|3|4|5|6|7", "a|b\n\nc|d\n12 e|f", "\"open", "last|"];
    let columns = ["JobID", "JobName", "User", "Start", "End", "Comment", "ConsumedEnergyRaw"];
    for (turn, backwards) in (0..columns.len()).flat_map(|turn| [(turn, false), (turn, true)]) {
        let line = |mut cells: [&str; 7]| {
            cells.rotate_left(turn);
            if backwards {
                cells.reverse();
            }
            cells.join("|") + "\n"
        };
        let row = |(index, name)| line([&format!("{}", index + 1), name, "ann", "@10:00:00", "@10:01:00", "", "100"]);
        let dump = line(columns) + &names.into_iter().enumerate().map(row).collect::<String>();
        let sandbox = Sandbox::new();
        import(&sandbox, &dump);
        assert_eq!(joules_by(&sandbox, &["user"]), json!({"ann": 800.0}), "{dump}");
        if turn == 0 && !backwards {
            assert_eq!(sandbox.json(&["show", "6"])["job"]["name"], names[5]);
        }
    }
}

#[test]
fn a_missing_column_is_named() {
    let sandbox = Sandbox::new();
    for (header, missing) in [("JobID|End|User", "Start"), ("ConsumedEnergy|Start", "JobID, End")] {
        let error = sandbox.write("dump", header).error(&["import", "dump"]);
        assert!(error.contains(&format!("lacks the column {missing}")), "{error}");
    }
}

#[test]
fn a_bad_row_stops_the_import_unless_it_is_to_be_skipped() {
    let sandbox = Sandbox::new();
    let dump = "JobID|Start|End|ConsumedEnergyRaw|JobName\n\
        1|@10:00:00|@10:01:00|10|a\n2|@10:00:00|soon|10|b\n3|@10:00:00|@09:00:00|10|c\n4|@10:00:00|@10:01:00|10|d\n5|@10:0";
    let error = sandbox.write("dump", dump.replace('@', "2025-03-04T")).error(&["import", "dump"]);
    for part in [
        "line 3: End \"soon\" is not a date",
        "line 4: End is before Start",
        "line 6: the row has 2 cells",
        "--skip-bad",
    ] {
        assert!(error.contains(part), "{error}");
    }
    assert_eq!(total(&sandbox)["jobs"], 0);
    assert_eq!(sandbox.json(&["import", "dump", "--skip-bad"])["bad_rows"], 3);
    assert_eq!(total(&sandbox)["jobs"], 2);
}

#[test]
fn a_dump_saved_by_a_spreadsheet_reads_the_same() {
    let sandbox = Sandbox::new();
    import(
        &sandbox,
        "March\r\n\r\nJobID;Account;Start;End;ConsumedEnergyRaw\r\n7;\"a;b\";04.03.2025 10:00;04.03.2025 11:00;1.234.567\r\n",
    );
    assert_eq!(joules_by(&sandbox, &["account"]), json!({"a;b": 1_234_567.0}));
}

#[test]
fn a_dump_that_kept_its_pipes_through_a_spreadsheet_reads_the_same() {
    let sandbox = Sandbox::new();
    let dump = "JobID|Start|End|ConsumedEnergyRaw\n|||J\n\
        1|04/03/2025 10:00|04/03/2025 11:00|9.876\n\
        2|14/03/2025 10:00|14/03/2025 11:00|1\u{a0}000\u{a0}000\n\
        Total|||1.009.876\n";
    import(&sandbox, dump);
    assert_eq!(joules_by(&sandbox, &["day"]), json!({"2025-03-04": 9876.0, "2025-03-14": 1e6}));
}

#[test]
fn equal_rows_of_a_runs_table_are_separate_runs_and_a_repeat_adds_nothing() {
    let sandbox = Sandbox::new();
    let table = "app,partition,elapsed_s,energy_j\nlstm,gpu,10,500\nlstm,gpu,10,500\n";
    assert_eq!(import(&sandbox, table)["added"], 2);
    let before = sandbox.ok(&["report", "--by", "app", "--json"]);
    assert_eq!(
        import(&sandbox, "Energy (J);App;Partition;Elapsed (s)\n500,0;LSTM;gpu;10\n5e2;lstm;gpu;10\n")["added"],
        0
    );
    assert_eq!(sandbox.ok(&["report", "--by", "app", "--json"]), before);
    assert_eq!(import(&sandbox, &format!("{table}lstm,gpu,10,500\n"))["added"], 1);
}

#[test]
fn a_bad_value_in_a_runs_table_names_its_line_and_column() {
    let sandbox = Sandbox::new();
    sandbox.write("runs.csv", "app,partition,elapsed_s,energy_j,ra\na,p,0,5,\na,p,1,5,98\na,,1,5,\na,p,1,5,98%\n");
    let error = sandbox.error(&["import", "runs.csv"]);
    for part in
        ["line 2: elapsed_s \"0\" must be above 0", "line 3: ra \"98\" is above 1", "line 4: partition is empty"]
    {
        assert!(error.contains(part), "{error}");
    }
    assert!(!error.contains("line 5"), "{error}");
}
