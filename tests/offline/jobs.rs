//! `sratio jobs`, waste and the top of `sratio show`, from a dump alone.

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::import::{import, joules_by, total};
use crate::sandbox::{Sandbox, assert_near};

/// Each job runs for an hour at 1 kW, but for job 4 at 500 W. Job 2 keeps one of its 32 cores busy.
const DUMP: &str = "JobID|JobName|User|Account|Partition|State|Start|End|NodeList|AllocTRES|TotalCPU|ConsumedEnergyRaw|Comment\n\
    1|cfd|ann|physics|cpu|COMPLETED|@01:00:00|@02:00:00|c1|cpu=32,node=1|1-08:00:00|3600000|project:Thesis\n\
    2|serial|bob|biology|cpu|COMPLETED|@02:00:00|@03:00:00|c1|cpu=32,node=1|01:00:00|3600000|\n\
    3_7|cfd|ann|physics|cpu|TIMEOUT|@03:00:00|@04:00:00|c1|cpu=32,node=1|01:00:00|3600000|rule_x project=thesis\n\
    4|cfd|ann|physics|cpu|COMPLETED|@04:00:00|@05:00:00|c1|cpu=32,node=1|1-08:00:00|1800000|\n\
    5|=a,b|eve|ml|gpu|COMPLETED|@05:00:00|@06:00:00|g1|cpu=32,gres/gpu=4,node=1|01:00:00|3600000|project:llm\n";
/// At 0.22 of a busy core each, 31 idle cores beside a busy one draw this part of the whole.
const IDLE_CORES_J: f64 = 3.6e6 * (31.0 * 0.22) / (31.0 * 0.22 + 1.0);

fn filled() -> Sandbox {
    let sandbox = Sandbox::new();
    import(&sandbox, DUMP);
    sandbox
}

fn ids(sandbox: &Sandbox, args: &[&str]) -> String {
    let list = sandbox.json(&[&["jobs"], args].concat());
    list["rows"].as_array().unwrap().iter().map(|row| row["job"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn jobs_are_chosen_and_sorted() {
    let sandbox = filled();
    for (args, expected) in [
        (&[][..], "5 4 3_7 2 1"),
        (&["--sort", "waste", "--top", "2"], "3_7 2"),
        (&["--sort", "energy", "-u", "ann"], "3_7 1 4"),
        (&["-u", "bob,eve"], "5 2"),
        (&["-A", "ml", "-A", "biology", "-p", "cpu"], "2"),
        (&["--app", "=A,b"], "5"),
        (&["--project", "THESIS"], "3_7 1"),
        (&["--since", "2025-03-04T02:30", "--until", "2025-03-04T04:00"], "3_7 2"),
        (&["-u", "ann' OR 1 --"], ""),
    ] {
        assert_eq!(ids(&sandbox, args), expected, "{args:?}");
    }
    assert!(sandbox.ok(&["jobs", "--top", "1"]).contains("There are more"));
    assert!(sandbox.error(&["jobs", "--top", "100001"]).contains("at most 100000"));
    assert!(sandbox.error(&["jobs", "--top", "0"]).contains("0 is not in 1.."));
    assert!(sandbox.error(&["jobs", "-u", &"u,".repeat(1001)]).contains("--user takes at most 1000 names"));
}

#[test]
fn the_default_is_my_own_and_dates_count_from_now() {
    let (sandbox, me) = (filled(), nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name);
    let row = |id, hours: i64| {
        let [start, end] = [hours + 1, hours].map(|ago| (Timestamp::now() - ago.hours()).as_second());
        format!("{id}|{me}|{start}|{end}|1000\n")
    };
    import(&sandbox, &format!("JobID|User|Start|End|ConsumedEnergyRaw\n{}{}", row(8, 240), row(9, 72)));
    assert_eq!([ids(&sandbox, &[]), ids(&sandbox, &["-a", "--top", "3"])], ["9 8", "9 8 5"]);
    assert_eq!([ids(&sandbox, &["-S", "7d"]), ids(&sandbox, &["-E", "now-7days"])], ["9", "8"]);
    assert_eq!(ids(&sandbox, &["-S", "today"]), "");
    assert_eq!(sandbox.json(&["report", "--since", "2w", "--until", "yesterday"])["total"]["jobs"], 2);
    assert!(sandbox.error(&["jobs", "-S", "3m"]).contains("7d"));
}

#[test]
fn a_row_has_each_figure_in_json_and_csv_also_after_pruning() {
    let sandbox = filled();
    sandbox.ok(&["factor", "add", "carbon", "200", "--source", "grid"]);
    sandbox.ok(&["factor", "add", "price", "0.25", "--currency", "EUR", "--source", "contract"]);
    let row = sandbox.json(&["jobs", "-u", "bob"])["rows"][0].take();
    let texts = ["job", "user", "account", "app", "partition", "state"].map(|name| row[name].as_str().unwrap());
    assert_eq!(texts, ["2", "bob", "biology", "serial", "cpu", "COMPLETED"]);
    let figures = [("seconds", 3600.0), ("joules", 3.6e6), ("mean_watts", 1000.0), ("cpu_use", 1.0 / 32.0)];
    for (name, value) in figures.into_iter().chain([("wasted_j", IDLE_CORES_J), ("co2e_g", 200.0), ("cost", 0.25)]) {
        assert_near(&row[name], value);
    }
    assert_eq!([&row["gpu_use"], &row["cr"]], [&Value::Null, &json!(0.001)]);

    let csv = sandbox.ok(&["jobs", "--csv"]);
    assert!(csv.contains("\n2,bob,biology,serial,cpu,COMPLETED,3600.0,3600000.0,1000.0,0.03125,,"), "{csv}");
    assert!(csv.contains("\"'=a,b\"") && csv.contains(",0.25,EUR,"), "{csv}");
    sandbox.ok(&["prune", "--before", "2025-04"]);
    assert_eq!(sandbox.ok(&["jobs", "--csv"]), csv);
}

#[test]
fn waste_adds_up_by_kind_job_user_and_account() {
    let sandbox = filled();
    let total = total(&sandbox);
    // A dump does not tell the GPUs' energy from that of the cores, so job 5 adds none.
    for (name, joules) in [("failed_j", 3.6e6), ("idle_cores_j", IDLE_CORES_J), ("wasted_j", 3.6e6 + IDLE_CORES_J)] {
        assert_near(&total[name], joules);
    }
    for by in ["user", "account"] {
        let rows = sandbox.json(&["report", "--by", by])["rows"].take();
        assert_near(&rows[0]["wasted_j"], 3.6e6);
        assert_near(
            &json!(rows[1]["wasted_j"].as_f64().unwrap() + rows[2]["wasted_j"].as_f64().unwrap()),
            IDLE_CORES_J,
        );
    }
    let half = sandbox.json(&["report", "-u", "bob", "--until", "2025-03-04T02:30"]);
    assert_near(&half["total"]["wasted_j"], IDLE_CORES_J / 2.0);

    let db = rusqlite::Connection::open(sandbox.path("db")).unwrap();
    for sql in ["SELECT sum(wasted_j) FROM job_records", "SELECT sum(failed_j + idle_cores_j) FROM job_totals"] {
        assert_near(&db.query_row(sql, [], |row| row.get::<_, f64>(0)).unwrap().into(), 3.6e6 + IDLE_CORES_J);
    }
    sandbox.ok(&["report", "--html", "page"]);
    let page = std::fs::read_to_string(sandbox.path("page")).unwrap();
    for tip in ["physics, jobs that did not complete: 1 kWh", "bob, cores reserved", "2 serial bob, cores reserved"] {
        assert!(page.contains(tip), "{tip}");
    }
}

#[test]
fn a_later_dump_adds_the_cpu_time_and_known_threads_are_not_cores() {
    let sandbox = Sandbox::new();
    let dump =
        |cpu| format!("JobID|Start|End|NCPUS|TotalCPU|ConsumedEnergyRaw\n1|@01:00:00|@02:00:00|32|{cpu}|3600000\n");
    import(&sandbox, &dump("00:00:00"));
    assert_eq!((&sandbox.json(&["show", "1"])["cpu_use"], &total(&sandbox)["wasted_j"]), (&Value::Null, &json!(0.0)));
    import(sandbox.write("ratio.toml", "model.threads-per-core = 2"), &dump("16:00:00"));
    assert_eq!((&sandbox.json(&["show", "1"])["cpu_use"], &total(&sandbox)["wasted_j"]), (&json!(1.0), &json!(0.0)));
}

#[test]
fn a_project_is_totalled() {
    let sandbox = filled();
    assert_eq!(joules_by(&sandbox, &["project"]), json!({"thesis": 7.2e6, "llm": 3.6e6}));
    assert!(sandbox.ok(&["report", "--project", "thesis"]).contains("Methods: The 2 jobs used 2 kWh"));
}

#[test]
fn show_answers_in_words_before_the_working() {
    let sandbox = filled();
    for (job, words) in [
        ("1", "no earlier run of cfd"),
        ("2", "used 1 of 32 cores: ask for fewer"),
        ("2", "mean 1000 W"),
        ("3_7", "100%: 1 kWh since it did not complete"),
        ("4", "2.0 times better than the one earlier run of cfd (0.001)"),
    ] {
        let text = sandbox.ok(&["show", job]);
        assert!(text.find(words).is_some_and(|at| Some(at) < text.find("Input")), "{words}: {text}");
    }
    assert_eq!(sandbox.json(&["show", "4"])["hints"], json!([]));
}

#[test]
fn two_jobs_are_compared() {
    let sandbox = filled();
    let text = sandbox.ok(&["show", "1", "4"]);
    let energy = text.lines().find(|line| line.starts_with("Energy")).unwrap();
    assert_eq!(energy.split_whitespace().collect::<Vec<_>>(), ["Energy", "1", "kWh", "500", "Wh", "0.5", "x"]);
    assert!(!text.contains("not comparable") && sandbox.ok(&["show", "1", "2"]).contains("CR is not comparable"));
    assert_eq!(sandbox.json(&["show", "1", "4"])["jobs"][1]["id"], "4");
    assert!(sandbox.error(&["show", "1", "99"]).contains("no job 99"));
}

#[test]
fn a_database_of_the_first_release_is_listed_as_it_is() {
    let sandbox = Sandbox::new();
    let released = include_bytes!("../formats/1/cluster/ratio.db");
    let before = sandbox.write("db", released).json(&["jobs", "-a", "--top", "100"]);
    assert!(std::fs::read(sandbox.path("db")).unwrap() == released);
    assert_eq!(before["rows"].as_array().unwrap().len() as u64, total(&sandbox)["jobs"].as_u64().unwrap());
    let failed = total(&sandbox)["failed_j"].as_f64().unwrap();

    sandbox.ok(&["factor", "add", "pue", "1.5", "--from", "2100", "--source", "an upgrade"]);
    assert_eq!(sandbox.json(&["jobs", "-a", "--top", "100"]), before);
    let db = rusqlite::Connection::open(sandbox.path("db")).unwrap();
    let summed: f64 = db.query_row("SELECT sum(failed_j) FROM job_totals", [], |row| row.get(0)).unwrap();
    assert!(failed > 0.0 && (summed - failed).abs() < 1e-3, "{summed} {failed}");
}
