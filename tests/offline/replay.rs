//! `sratio replay`.

use serde_json::json;

use crate::sandbox::Sandbox;

const HEADER: &str = "start_s,end_s,node_j,job,cpus,cpu_s\n";
const TRACE: &str = "10,20,4000,a,32,360\n0,10,1000,,,\n10,20,4000,b,16,40\n";

fn with_trace(rows: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("trace.csv", format!("{HEADER}{rows}"));
    sandbox
}

#[test]
fn each_rule_gives_its_shares_and_they_add_up() {
    let sandbox = with_trace(TRACE);
    let cases: [(&[&str], _, _); 4] = [
        (&[], json!({"a": 3200.0, "b": 550.0}), 1250.0),
        (&["--idle-watts", "200"], json!({"a": 2800.0, "b": 700.0}), 1500.0),
        (&["--rule", "reserved"], json!({"a": 2000.0, "b": 1000.0}), 2000.0),
        (&["--rule", "time"], json!({"a": 2000.0, "b": 2000.0}), 1000.0),
    ];
    for (options, jobs, idle) in cases {
        let answer = sandbox.json(&[&["replay", "trace.csv", "--cpus", "64"], options].concat());
        let accounts = json!([answer["jobs"], answer["idle_j"], answer["system_j"], answer["meter_j"]]);
        assert_eq!(accounts, json!([jobs, idle, 0.0, 5000.0]), "{options:?}");
    }
}

#[test]
fn cpu_time_is_never_taken_for_the_count_of_cpus() {
    for headings in ["CPUs,CPU (s)", "Cpus,CpuS", "CPUS,cpu_seconds"] {
        let sandbox = Sandbox::new();
        sandbox.write("trace.csv", HEADER.replace("cpus,cpu_s", headings) + TRACE);
        assert_eq!(sandbox.json(&["replay", "trace.csv", "--cpus", "64"])["jobs"], json!({"a": 3200.0, "b": 550.0}));
    }
}

#[test]
fn a_fallback_is_named() {
    let text = with_trace("0,10,4000,a,32,360\n").ok(&["replay", "trace.csv", "--cpus", "64"]);
    assert!(text.contains("Rule reserved split 4000 J") && text.contains("idle power was not known"), "{text}");
}

#[test]
fn a_trace_that_cannot_be_true_is_refused_with_its_line() {
    let cases = [
        ("15,25,1,c,1,1", "overlaps"),
        ("10,20,4001,c,1,1", "differs"),
        ("10,20,4000,a,1,1", "two rows"),
        ("30,30,1,c,1,1", "not after"),
        ("20,30,-1,c,1,1", "node_j"),
        ("20,30,1,c,1,-1", "cpu_s"),
    ];
    for (row, cause) in cases {
        let error = with_trace(&format!("{TRACE}{row}\n")).error(&["replay", "trace.csv", "--cpus", "64"]);
        assert!(error.contains("line 5") && error.contains(cause), "{error}");
    }
}
