//! The SQL views, in the plain `sqlite3` shell, against sacct, the imported files and the simulated meters.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::formats::{stored, upgraded_sample};
use crate::import::import;
use crate::sandbox::Sandbox;

fn shell(sandbox: &Sandbox, mode: &str, sql: &str) -> String {
    let mut shell = Command::new("sqlite3");
    shell.args(["-init", "/dev/null", "-readonly", "-cmd", "PRAGMA trusted_schema = OFF", mode]);
    let output = shell.arg(sandbox.path("db")).arg(sql).output().expect("sqlite3, which `make test` installs");
    assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn select(sandbox: &Sandbox, sql: &str) -> Vec<Value> {
    let json = shell(sandbox, "-json", sql);
    if json.is_empty() { Vec::new() } else { serde_json::from_str(&json).unwrap() }
}

fn list(sandbox: &Sandbox, sql: &str) -> Vec<String> {
    shell(sandbox, "-list", sql).lines().map(String::from).collect()
}

#[track_caller]
fn assert_within(actual: &Value, expected: f64, slack: f64) {
    assert!(actual.as_f64().is_some_and(|actual| (actual - expected).abs() <= slack), "{actual} is not {expected}");
}

/// Each job's attempts, as sacct printed them on the sample's cluster.
fn sacct(version: u32) -> BTreeMap<String, Vec<BTreeMap<String, String>>> {
    let text = String::from_utf8(stored(&format!("{version}/cluster/sacct.txt"))).unwrap();
    let mut lines = text.lines().map(|line| line.split('|').map(String::from));
    let (names, mut jobs) = (lines.next().unwrap(), BTreeMap::<_, Vec<_>>::new());
    for row in lines.map(|cells| names.clone().zip(cells).collect::<BTreeMap<_, _>>()) {
        jobs.entry(row["JobID"].clone()).or_default().push(row);
    }
    jobs.retain(|id, _| !id.contains('.'));
    jobs
}

fn consumed(attempts: &[BTreeMap<String, String>]) -> f64 {
    attempts.iter().map(|attempt| attempt["ConsumedEnergyRaw"].parse().unwrap_or(0.0)).sum()
}

#[test]
fn job_records_agree_with_sacct() {
    for version in [1, 2] {
        let (sandbox, jobs) = (upgraded_sample(version), sacct(version));
        let rows = select(&sandbox, "SELECT * FROM job_records WHERE origin = 'service'");
        assert_eq!((rows.len(), jobs.len()), (13, 13));
        for row in rows {
            let attempts = &jobs[row["job"].as_str().unwrap()];
            let last = attempts.last().unwrap();
            for (column, cell) in
                [("name", "JobName"), ("user", "User"), ("account", "Account"), ("partition", "Partition")]
            {
                assert_eq!(row[column], last[cell]);
            }
            assert_eq!(row["state"], last["State"].split(' ').next().unwrap());
            assert_eq!(row["start"], format!("{}Z", attempts[0]["Start"]));
            assert_eq!((&row["end"], &row["tries"]), (&json!(format!("{}Z", last["End"])), &json!(attempts.len())));

            let record: BTreeMap<_, _> =
                last["SystemComment"].split(' ').filter_map(|word| word.split_once('=')).collect();
            ["box", "src", "rule"].into_iter().for_each(|word| assert_eq!(row[word], record[word]));
            for word in ["cr", "ra", "cf"] {
                let rounded: f64 = record[word].parse().unwrap();
                assert_within(&row[word], rounded, rounded * 1e-3);
            }
            assert_within(&row["joules"], record["j"].parse().unwrap(), 0.5);
            assert_eq!(row["partial"] == 1, row["name"] == "lost");
            // Slurm has no figure for a modelled job, a silent node, or an attempt whose extern step failed to start.
            if attempts.chunks(1).all(|attempt| consumed(attempt) > 0.0) {
                assert_within(&row["joules"], consumed(attempts), 1.0);
            }
        }
    }
}

#[test]
fn job_nodes_agree_with_the_meters() {
    for version in [1, 2] {
        let sandbox = upgraded_sample(version);
        let places = "SELECT job || '@' || node FROM job_nodes ORDER BY 1";
        let expected = "10+0@n1 10+1@n2 12@n3 13@n1 13@n2 1@n1 1@n2 2@gpu1 3@gpu1 4@n3 5@n1 6@n2 7_0@n2 7_1@n2 7_2@n2";
        assert_eq!(list(&sandbox, places).join(" "), expected);
        // A job's cores of the node's four; one with a GPU pays for that too.
        for (job, node, watts, boundary, part) in [
            ("1", "n1", 400.0, "node", 1.0),
            ("1", "n2", 100.0, "cpu", 1.0),
            ("5", "n1", 400.0, "node", 1.0),
            ("10+1", "n2", 100.0, "cpu", 1.0),
            ("7_1", "n2", 100.0, "cpu", 0.25),
        ] {
            let row = &select(&sandbox, &format!("SELECT * FROM job_nodes WHERE job = '{job}' AND node = '{node}'"))[0];
            let joules = watts * row["seconds"].as_f64().unwrap();
            assert_within(&row["meter_j"], joules, joules * 0.03);
            assert_within(&row["job_j"], joules * part, joules * 0.03);
            assert_eq!(row["box"], boundary);
        }
        let unequal = "SELECT r.job FROM job_records AS r JOIN job_nodes USING (key) GROUP BY key
            HAVING abs(sum(job_j) - joules) > 1e-6";
        assert_eq!(list(&sandbox, unequal), [""; 0]);
        let silent = "SELECT job, node, quote(meter_j), quote(job_j), quote(box) FROM job_nodes WHERE partial";
        assert_eq!(list(&sandbox, silent), ["13|n2|NULL|NULL|NULL"]);
    }
}

#[test]
fn imports_keep_their_values_when_pruned_and_unknown_is_null() {
    let sandbox = Sandbox::new();
    import(
        &sandbox,
        "JobID|JobIDRaw|JobName|User|State|Start|End|ConsumedEnergyRaw|Comment\n\
         7_3|9|it's; DROP|ann|TIMEOUT|2024-01-01T00:00:00|2024-01-01T01:00:00|3600|\n\
         20+1|21|bash|ann|COMPLETED|2024-01-02T00:00:00|2024-01-02T01:00:00|7200|ra:0.5 cf:2\n\
         30|30|dark|ann|COMPLETED|2024-01-03T00:00:00|2024-01-03T01:00:00|0|\n",
    );
    import(&sandbox, "app,partition,elapsed_s,energy_j\nhpl,p,10,1800\n");
    let sql = "SELECT quote(job), name, quote(user), quote(app), state, quote(end), quote(joules), quote(cr), ra, cf,
        quote(box), quote(src), quote(rule) FROM job_records ORDER BY key";
    // CR is runs a watt-hour, over CF times RA.
    let expected = [
        "'7_3'|it's; DROP|'ann'|'it''s; drop'|TIMEOUT|'2024-01-01T01:00:00Z'|3600.0|0.0|1.0|1.0|'unknown'|'metered'|'slurm'",
        "'20+1'|bash|'ann'|NULL|COMPLETED|'2024-01-02T01:00:00Z'|7200.0|0.5|0.5|2.0|'unknown'|'metered'|'slurm'",
        "'30'|dark|'ann'|'dark'|COMPLETED|'2024-01-03T01:00:00Z'|NULL|NULL|1.0|1.0|NULL|NULL|NULL",
        "NULL|hpl|NULL|'hpl'|COMPLETED|NULL|1800.0|2.0|1.0|1.0|'unknown'|'metered'|'unknown'",
    ];
    assert_eq!(list(&sandbox, sql), expected);
    assert_eq!(sandbox.json(&["prune", "--before", "2025"])["jobs"], 3);
    assert_eq!(list(&sandbox, sql), expected);
    let lenient = "SELECT job FROM job_records WHERE job = 30 AND state = 'completed' AND start >= 2024 AND end < 2025";
    assert_eq!(list(&sandbox, lenient), ["30"]);
}

#[test]
fn what_version_1_had_pruned_keeps_its_figures_and_guesses_nothing() {
    let sql = "SELECT job, quote(name), quote(state), quote(joules), quote(src), quote(ra) FROM job_records
        WHERE end < '2025' ORDER BY end";
    let expected = [
        "900|NULL|NULL|1440000.0|'metered'|NULL",
        "901_7|NULL|NULL|360000.0|'metered'|NULL",
        "904|NULL|NULL|NULL|NULL|NULL",
    ];
    assert_eq!(list(&upgraded_sample(1), sql), expected);
}

#[test]
fn pruning_empties_the_views_of_nodes_and_leaves_job_records() {
    let sandbox = upgraded_sample(1);
    let records = list(&sandbox, "SELECT * FROM job_records");
    let store = slurm_ratio::store::Store::open(&sandbox.path("db")).unwrap();
    let mut pass =
        slurm_ratio::store::Pruning::before(slurm_ratio::domain::time::Timestamp::from_seconds(4_000_000_000));
    while pass.drop_batch(&pass.next_batch(&store).unwrap(), &store).unwrap() {}
    assert_eq!(list(&sandbox, "SELECT * FROM job_records"), records);
    assert_eq!(
        list(&sandbox, "SELECT count(*) FROM job_nodes UNION ALL SELECT count(*) FROM node_half_hours"),
        ["0", "0"]
    );
}

#[test]
fn a_node_with_two_ledgers_in_a_half_hour_has_one_row() {
    let sandbox = upgraded_sample(1);
    let second = "INSERT INTO node_periods VALUES (48, 'n9', 1, 1, 5000000, 1000000, 0, 3000000, 4000000, -1000000),
        (48, 'n9', 2, 1, 10000000, 0, 2000000, 8000000, 4000000, 0); DELETE FROM marks WHERE name = 'pruned'";
    rusqlite::Connection::open(sandbox.path("db")).unwrap().execute_batch(second).unwrap();
    let sql = "SELECT start, meter_j, jobs_j, idle_j, system_j FROM node_half_hours WHERE node = 'n9'";
    assert_eq!(list(&sandbox, sql), ["1970-01-02T00:00:00Z|18.0|11.0|8.0|-1.0"]);
}

#[test]
fn the_manuals_audit_prints_what_it_shows_and_that_is_true() {
    let (sandbox, jobs) = (upgraded_sample(1), sacct(1));
    let cells = |table: &str| -> Vec<String> {
        let rows = table.trim().lines().take_while(|line| line.starts_with('|')).filter(|line| !line.starts_with("|-"));
        rows.flat_map(|row| row.split('|')).map(|cell| cell.trim().to_owned()).collect()
    };
    let run = |text: &str| {
        let (sql, after) = text.split_once("```").unwrap();
        assert_eq!(cells(&shell(&sandbox, "-markdown", sql)), cells(after), "{sql}");
        select(&sandbox, sql)
    };
    let steps: Vec<_> = include_str!("../../docs/database.md").split("```sql\n").skip(1).map(run).collect();
    let [month, its_jobs, nodes, books, sum] = &steps[..] else { panic!("the audit has five steps") };

    let physics = jobs.values().filter(|attempts| attempts[0]["Account"] == "physics");
    assert_eq!((&month[0]["jobs"], its_jobs.len()), (&json!(physics.clone().count()), physics.clone().count()));
    assert_within(&month[0]["joules"], physics.map(|attempts| consumed(attempts)).sum(), 3.0);
    its_jobs.iter().for_each(|row| assert_within(&row["joules"], consumed(&jobs[row["job"].as_str().unwrap()]), 1.0));
    for (row, watts) in nodes.iter().zip([400.0, 100.0]) {
        assert_within(&row["meter_j"], watts * row["seconds"].as_f64().unwrap(), watts * 0.1);
    }
    // n1 drew 400 W from the start of its ledger to its last balance, 28.917521 s later.
    assert_within(&books[0]["meter_j"], 400.0 * 28.917521, 5.0);
    assert_eq!((&books[0]["rest"], &sum[0]["jobs_j"]), (&json!(0.0), &books[0]["jobs_j"]));
}
