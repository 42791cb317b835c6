//! `sratio import` of what real releases of sacct have printed.
//!
//! `fixtures/sacct` holds the jobs of `tests/cluster/fixtures/mixed-jobs`. Its JSON lacks paths and the steps' usage.

use std::fs;

use serde_json::{Value, json};

use crate::import::{import, joules_by, total};
use crate::sandbox::{Sandbox, public_data};

#[test]
fn both_dumps_of_each_release_give_the_sum_of_the_extern_steps() {
    for release in ["22.05", "24.11", "26.05"] {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/offline/fixtures/sacct");
        let [text, json] =
            ["txt", "json"].map(|form| fs::read_to_string(format!("{folder}/{release}.{form}")).unwrap());
        let steps = text.lines().filter(|row| row.contains("|extern|"));
        let joules: f64 = steps.map(|row| row.rsplit('|').nth(1).unwrap().parse::<f64>().unwrap()).sum();

        let [from_text, from_json] = [text, json.replace("cr=", "")].map(|dump| {
            let sandbox = Sandbox::new();
            assert_eq!(import(&sandbox, &dump)["added"], 7, "{release}");
            assert_eq!(total(&sandbox)["metered_j"], joules, "{release}");
            let mut total = total(&sandbox);
            // Text has CPU time to a millisecond, and JSON to a microsecond.
            let waste = ["idle_cores_j", "wasted_j"].map(|name| total[name].take().as_f64().unwrap());
            let found = ([joules_by(&sandbox, &["app"]), joules_by(&sandbox, &["array"]), total], waste);
            // Our records, which only this dump has, add their labels.
            assert_eq!(import(&sandbox, &json)["updated"], 7, "{release}");
            assert_eq!(import(&sandbox, &dump)["already_stored"], 7, "{release}");
            found
        });
        assert_eq!(from_text.0, from_json.0, "{release}");
        assert!(from_text.1.iter().zip(from_json.1).all(|(text, json)| (text / json - 1.0).abs() < 0.01), "{release}");
    }
}

#[test]
fn json_from_other_sites_is_read_and_its_marker_for_no_energy_is_not() {
    for release in ["21_8_8", "22_5_9", "23_2_6", "23_11_5"] {
        let Some(path) = public_data(&format!("sacct/sarc-slurm_{release}.json")) else { return };
        let mut dump: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
        // Two of these jobs were still running.
        let job = &mut dump["jobs"][0];
        job["state"] = serde_json::from_str(&job["state"].to_string().replace("RUNNING", "COMPLETED")).unwrap();
        job["time"]["end"] = json!(job["time"]["start"].as_u64().unwrap() + 100);

        let sandbox = Sandbox::new();
        let summary = sandbox.write("dump", dump.to_string()).json(&["import", "dump"]);
        let markers = u32::from(release.starts_with("23"));
        assert_eq!([&summary["added"], &summary["modelled"], &summary["impossible_energy"]], [1, 1, markers]);
        assert_eq!(total(&sandbox)["metered_j"], 0.0);
        assert!(total(&sandbox)["joules"].as_f64() > Some(100.0 * 200.0), "each job held a GPU");
    }
}

#[test]
fn rows_from_other_sites_are_each_accounted_for() {
    for name in ["slurm2sql-1", "slurm2sql-2", "sonar-2024", "sonar-2025"] {
        let Some(path) = public_data(&format!("sacct/{name}.txt")) else { return };
        let mut dump = fs::read_to_string(path).unwrap();
        if name.starts_with("sonar") {
            dump = dump.replace('\n', "|\n").replacen('\n', "ConsumedEnergyRaw\n", 1);
        }
        let jobs = dump.lines().skip(1).filter(|row| !row.split('|').next().unwrap().contains('.')).count();
        let sandbox = Sandbox::new();
        let summary = sandbox.write("dump", &dump).json(&["import", "dump"]);
        let counts = ["added", "never_ran", "unfinished"].map(|kind| summary[kind].as_u64().unwrap());
        assert_eq!(counts.iter().sum::<u64>(), jobs as u64, "{name}: {summary}");
        assert_eq!(total(&sandbox)["metered_j"], if name.starts_with("sonar") { 0.0 } else { 54_156.0 }, "{name}");
        assert!(counts[0] > 0 && total(&sandbox)["unknown"] == 0, "{name}: {summary}");
    }
}
