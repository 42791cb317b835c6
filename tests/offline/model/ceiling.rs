//! Figures and counts that no node could have.

use serde_json::json;

use super::{HOUR, Row, dump, metered, shown, unmetered, watts};
use crate::import::{import, total};
use crate::sandbox::{Sandbox, assert_near};

#[test]
fn five_megajoules_in_a_minute_are_left_out_and_a_large_gpu_node_is_not() {
    let record = "cr=1 ra=1 cf=1 a=1 eerc=1 unit=run j=5000000 box=node src=metered rule=activity v=1";
    let sandbox = Sandbox::new();
    let rows = format!(
        "JobID|Start|End|NodeList|ConsumedEnergyRaw|SystemComment\n1|@10:00:00|@10:01:00|n1|5000000|\n\
         2|@10:00:00|@10:01:00|n2||{record}\n3|@10:00:00|@10:01:00|n3|900000|\n4|@10:00:00|@10:01:00|m[1-100]|5000000|\n"
    );
    assert_eq!(import(&sandbox, &rows)["impossible_energy"], 2);
    assert_eq!([&total(&sandbox)["joules"], &total(&sandbox)["unknown"]], [&json!(5_900_000.0), &json!(2)]);
}

#[test]
fn a_sites_ceiling_holds_for_figures_and_estimates_and_the_flag_wins() {
    let settings = "sensors.max-node-watts = 200\n[[node]]\nnames = 'n2'\nsensors.max-node-watts = 1000";
    let rows = dump([metered(1, 900.0), metered(2, 900.0), Row { node_list: Some("n[1-2]"), ..metered(3, 1800.0) }]);
    let rows = rows.replace("node=1||6480000", "node=2||6480000");
    let sandbox = Sandbox::new();
    assert_eq!(import(sandbox.write("ratio.toml", settings), &rows)["impossible_energy"], 1);
    assert_eq!(watts(&sandbox, 1)[1..], [200.0; 2]);
    assert_eq!(sandbox.json(&["import", "dump", "--max-node-watts", "950"])["updated"], 1);
    assert_near(&total(&sandbox)["metered_j"], 3600.0 * HOUR);

    let strict = Sandbox::new();
    strict.write("ratio.toml", settings).write("dump", rows);
    assert_eq!(strict.json(&["import", "dump", "--max-node-watts", "500"])["impossible_energy"], 3);
}

#[test]
fn memory_that_bears_slurms_mark_is_read_by_the_cpu_and_other_absurd_amounts_are_left_out() {
    let (cores, memory) = (8.0 * 12.0 * HOUR, 8.0 * 3000.0 / 1024.0 * 0.3725 * HOUR);
    let cells = [("2147486648Mn", memory), ("2147486648M", memory), ("2147486648Mc", memory), ("3000Mc", memory)];
    for (cell, joules) in cells.into_iter().chain([("9223372036854778808M", 0.0), ("900T", 0.0)]) {
        let sandbox = Sandbox::new();
        sandbox.write("ratio.toml", "model.core-watts = 12");
        let header = "JobID|Start|End|NNodes|NCPUS|ReqMem|TotalCPU|ConsumedEnergyRaw";
        import(&sandbox, &format!("{header}\n1|@10:00:00|@11:00:00|1|8|{cell}|08:00:00|\n"));
        assert_near(&shown(&sandbox, 1)["joules"], cores + joules);
    }
}

#[test]
fn a_job_that_holds_more_than_a_node_can_have_is_unknown() {
    let sandbox = Sandbox::new();
    let summary =
        import(&sandbox, &dump([Row { cpus: 4_294_967_294, ..unmetered(1) }, Row { gpus: 65_534, ..unmetered(2) }]));
    assert_eq!([&summary["impossible_energy"], &summary["unknown_energy"]], [2, 2]);
}

#[test]
fn a_runs_table_has_the_same_ceiling() {
    let sandbox = Sandbox::new();
    let table = "app,partition,elapsed_s,energy_j,nodes\na,p,60,5000000,1\na,p,60,5000000,100\na,p,60,5000000,\n";
    let summary = import(&sandbox, table);
    assert_eq!([&summary["added"], &summary["impossible_energy"]], [2, 1]);
    assert!(summary["warnings"][0].as_str().unwrap().contains("add the column nodes"), "{summary}");
    assert_eq!(sandbox.json(&["import", "dump", "--max-node-watts", "100000"])["added"], 1);

    let strict = Sandbox::new();
    assert_eq!(
        strict.write("runs", table).json(&["import", "runs", "--max-node-watts", "1000"])["impossible_energy"],
        2
    );
}
