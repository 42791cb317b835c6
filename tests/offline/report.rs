//! `sratio report`, the factors, and the end of `sratio show`.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::import::{import, joules_by, total};
use crate::sandbox::{Sandbox, assert_near, public_data};

/// Job 1 uses 1 kW over New Year: one kWh before it and three after.
const DUMP: &str = "JobID|JobName|User|Account|Partition|State|Start|End|NodeList|ConsumedEnergyRaw|Comment\n\
    1|lstm|ann|physics|gpu|COMPLETED|2024-12-31T23:00:00|2025-01-01T03:00:00|g1|14400000|\n\
    2|f00d|bob|biology|cpu|TIMEOUT|@10:00:00|@11:00:00|c1|3600000|rule_align_wildcards_s1\n\
    3|f00d|bob|biology|cpu|COMPLETED|@11:00:00|@12:00:00|c1|7200000|rule_align_wildcards_s1\n\
    4|nf-SORT_(s1)|bob|physics|cpu|COMPLETED|@12:00:00|@13:00:00|c1|3600000|\n";

pub fn filled() -> Sandbox {
    let sandbox = Sandbox::new();
    import(&sandbox, DUMP);
    sandbox
}

fn kwh(rows: Value) -> Value {
    rows.as_object()
        .unwrap()
        .iter()
        .map(|(key, joules)| (key, (joules.as_f64().unwrap() / 3.6e6).round() as u32))
        .collect()
}

#[test]
fn every_grouping_adds_up() {
    let sandbox = filled();
    for (args, expected) in [
        (&["account"][..], json!({"physics": 5, "biology": 3})),
        (&["user"], json!({"ann": 4, "bob": 4})),
        (&["partition"], json!({"gpu": 4, "cpu": 4})),
        (&["app", "--top", "1"], json!({"lstm": 4, "(others)": 4})),
        (&["rule"], json!({"align": 3, "SORT": 1})),
        (&["workflow"], json!({"f00d": 3})),
        (&["account", "--user", "bob", "-p", "cpu"], json!({"physics": 1, "biology": 3})),
    ] {
        assert_eq!(kwh(joules_by(&sandbox, args)), expected, "{args:?}");
    }
    assert_near(&total(&sandbox)["failed_j"], 3.6e6);
}

#[test]
fn a_job_is_split_at_the_edge_of_a_period() {
    let sandbox = filled();
    for (args, expected) in [
        (&["month"][..], json!({"2024-12": 1, "2025-01": 3, "2025-03": 4})),
        (&["month", "--time-zone", "Europe/Oslo"], json!({"2025-01": 4, "2025-03": 4})),
        (&["user", "--until", "2025"], json!({"ann": 1})),
        (&["user", "--since", "2025-01-01T01:00", "--until", "2025-02"], json!({"ann": 2})),
    ] {
        assert_eq!(kwh(joules_by(&sandbox, args)), expected, "{args:?}");
    }
    let both = sandbox.json(&["report", "--by", "account,month"]);
    assert_eq!((both["rows"].as_array().unwrap().len(), &both["total"]["jobs"]), (4, &json!(4)));
    assert_eq!([&both["rows"][0]["key"], &both["rows"][0]["period"]], ["physics", "2024-12"]);
}

#[test]
fn cr_is_summarised_only_within_one_owners_app() {
    let sandbox = Sandbox::new();
    import(
        &sandbox,
        "app,partition,elapsed_s,energy_j,user\na,p,9,3600,ann\na,p,9,1800,ann\na,p,9,900,ann\na,p,9,36,bob\n",
    );
    let by_app = sandbox.json(&["report", "--by", "app"]);
    let sets = &by_app["rows"][0]["cr"];
    assert_eq!([&sets[0]["median"], &sets[1]["median"]], [2.0, 100.0]);
    assert!(by_app["total"]["cr"].is_null() && sandbox.json(&["report", "--by", "user"])["rows"][0]["cr"].is_null());
}

#[test]
fn overkill_is_totalled_as_the_advisor_found_it() {
    let sandbox = Sandbox::new();
    let runs = "a,p,75,7500,0.98,0.98\n".repeat(3) + &"a,p,100,10000,0.995,0.98\n".repeat(3);
    import(&sandbox, &format!("app,partition,elapsed_s,energy_j,accuracy,ra\n{runs}"));
    assert!((total(&sandbox)["overkill_j"].as_f64().unwrap() - 7500.0).abs() < 10.0);
}

#[test]
fn missing_factors_are_unknown_and_pue_is_applied_once() {
    let sandbox = filled();
    assert!(["co2e_g", "cost", "facility_kwh"].iter().all(|field| total(&sandbox)[field].is_null()));
    sandbox.ok(&["factor", "add", "carbon", "100", "--from", "2025"]);
    sandbox.ok(&["factor", "add", "price", "0,25", "--currency", "EUR"]);
    assert!(sandbox.ok(&["factor", "add", "pue", "1.5"]).contains("With --factors 2 they come out as before"));
    let all = total(&sandbox);
    assert_eq!([&all["kwh"], &all["facility_kwh"], &all["cost"], &all["no_carbon_j"]], [8.0, 12.0, 3.0, 3.6e6]);
    assert!(all["co2e_g"].is_null());
    assert_near(&sandbox.json(&["report", "--since", "2025"])["total"]["co2e_g"], 7.0 * 1.5 * 100.0);
    assert_near(&sandbox.json(&["report", "--carbon", "10", "--pue", "2"])["total"]["co2e_g"], 160.0);
    sandbox.ok(&["factor", "add", "pue", "1.25", "--partition", "gpu", "--restate"]);
    assert_near(&total(&sandbox)["facility_kwh"], 4.0 * 1.25 + 4.0 * 1.5);
}

#[test]
fn a_factors_year_begins_when_a_reports_year_does() {
    let sandbox = filled();
    let mut add = sandbox.command(&["--db", "db", "factor", "add", "price", "0.5", "--from", "2025"]);
    assert!(add.env("TZ", "Europe/Oslo").output().unwrap().status.success());
    assert_eq!(sandbox.json(&["report", "--since", "2025", "--time-zone", "Europe/Oslo"])["total"]["cost"], 4.0);
}

#[test]
fn a_files_only_value_holds_for_the_time_that_it_is_given() {
    let sandbox = filled();
    sandbox.write("year", "time,value\n2024-01-01,100\n");
    assert!(sandbox.error(&["factor", "add", "carbon", "year"]).contains("give --until"));
    sandbox.ok(&["factor", "add", "carbon", "year", "--until", "2025"]);
    assert_eq!(total(&sandbox)["no_carbon_j"], 7.0 * 3.6e6);
}

#[test]
fn each_kind_of_series_is_matched_to_when_the_energy_was_used() {
    let hours = [("10:00", "11:00", 100), ("11:00", "12:00", 200), ("12:00", "13:00", 50)];
    let plain = hours.map(|(from, _, grams)| format!("2025-03-04 {from},{grams}\n")).concat();
    let maps = hours.map(|(from, _, grams)| format!("2025-03-04 {from}:00,NO-NO1,1,{grams}\n")).concat();
    let period = |(from, to, grams)| json!({"from": format!("2025-03-04T{from}Z"), "to": format!("2025-03-04T{to}Z"), "intensity": {"forecast": 9, "actual": grams}});
    let maps_header =
        "Datetime (UTC),Zone id,Carbon intensity gCO₂eq/kWh (direct),Carbon intensity gCO₂eq/kWh (Life cycle)";
    for (file, options) in [
        (format!("time,value\n{plain}"), &[][..]),
        (format!("{maps_header}\n{maps}"), &["--basis", "life-cycle", "--time-zone", "Asia/Tokyo"]),
        (json!({"data": hours.map(period)}).to_string(), &[]),
    ] {
        let sandbox = filled();
        sandbox.write("series", &file);
        if !options.is_empty() {
            assert!(sandbox.error(&["factor", "add", "carbon", "series"]).contains("--basis direct"));
        }
        sandbox.ok(&[&["factor", "add", "carbon", "series"], options].concat());
        assert_eq!(sandbox.json(&["report", "--user", "bob"])["total"]["co2e_g"], 100.0 + 2.0 * 200.0 + 50.0, "{file}");
    }
}

#[test]
fn a_series_from_a_spreadsheet_keeps_its_signs_and_gaps_and_drops_its_total() {
    let sandbox = filled();
    let rows = "2025-03-04 10:00;0,5;\n2025-03-04 11:00;(0,125);\n2025-03-04 12:00;n/a;\nTotal;0,375;\n";
    sandbox.write("prices", format!("time;value;note\n{rows}"));
    assert!(sandbox.ok(&["factor", "add", "price", "prices"]).contains("1 of 3 values missing"));
    assert_eq!(sandbox.json(&["report", "--account", "biology"])["total"]["cost"], 0.25);
    assert_eq!(sandbox.json(&["report", "--user", "bob"])["total"]["no_price_j"], 3.6e6);
}

#[test]
fn published_uk_series_give_their_known_totals() {
    let Some(folder) = public_data("captures/carbon/uk-carbonintensity") else { return };
    for (file, end, grams) in
        [("national.json", "2017-10-01T12:30", 141.5), ("regional.json", "2020-05-19T21:00", 309.0)]
    {
        let sandbox = Sandbox::new();
        import(&sandbox, &format!("app,partition,elapsed_s,energy_j,end\na,p,3600,3600000,{end}\n"));
        sandbox.ok(&["factor", "add", "carbon", folder.join(file).to_str().unwrap()]);
        assert_near(&total(&sandbox)["co2e_g"], grams);
    }
}

#[test]
fn a_past_report_is_made_again_to_the_byte() {
    let sandbox = filled();
    sandbox.ok(&["factor", "add", "carbon", "123.4", "--source", "the grid's annual report"]);
    let forms = |more: &[&str]| {
        let report = |form: &[&str]| sandbox.ok(&[&["report", "--until", "2025-04"], form, more].concat());
        let printed = [report(&["--csv"]), report(&["--json"]), report(&["--html", "page"])];
        (printed, std::fs::read(sandbox.path("page")).unwrap())
    };
    let filed = forms(&[]);
    assert!(filed.0[2].contains("(the grid's annual report; added 2") && filed.0[2].contains("--factors 1"));

    assert!(sandbox.error(&["factor", "add", "carbon", "50"]).contains("--restate"));
    sandbox.ok(&["factor", "add", "carbon", "70", "--from", "2025-04", "--restate"]);
    import(&sandbox, "JobID|Start|End|ConsumedEnergyRaw\n9|2025-06-01T00:00:00|2025-06-01T01:00:00|5\n");
    assert!(forms(&[]) == filed, "what came later changed the report");

    sandbox.ok(&["factor", "add", "carbon", "50", "--restate"]);
    assert!(forms(&[]) != filed && forms(&["--factors", "1"]) == filed);
    assert_eq!(sandbox.json(&["factor", "list"])["factors"].as_array().unwrap().len(), 3);
}

#[test]
fn show_ends_with_carbon_cost_and_a_sentence_for_a_paper() {
    let sandbox = filled();
    assert!(sandbox.ok(&["show", "1"]).contains("Carbon  unknown"));
    sandbox.ok(&["factor", "add", "carbon", "50", "--source", "grid mean 2024"]);
    sandbox.ok(&["factor", "add", "pue", "1.2", "--source", "site meter"]);
    sandbox.ok(&["factor", "add", "price", "0.25", "--currency", "EUR"]);
    let shown = sandbox.ok(&["show", "1"]);
    assert!(shown.contains("Carbon  240 gCO2e\nCost    1.2 EUR\n"), "{shown}");
    let sentence = "The job used 4 kWh of electricity (metered at an unstated boundary; taken from Slurm's accounting; \
        computed with slurm-ratio), or 4.8 kWh at a PUE of 1.2 (site meter), which corresponds to 240 gCO2e at a mean \
        carbon intensity of 50 gCO2e/kWh (grid mean 2024).\n";
    assert!(shown.ends_with(sentence), "{shown}");
}

#[test]
fn a_workflows_report_lines_up_and_ends_with_its_sentence() {
    let sandbox = filled();
    import(&sandbox, "JobID|JobName|Start|End|ConsumedEnergyRaw|Comment\n5|f00d|@13:00:00|@13:00:01|90|rule_tiny\n");
    let line = ["report", "--workflow", "f00d", "--by", "rule", "--since", "2025", "--carbon", "500"];
    let report = sandbox.ok(&line);
    let cells = |rule| report.lines().find(|row| row.starts_with(rule)).unwrap().split_whitespace().skip(2).take(2);
    assert!(cells("align").eq(["3.000", "1500"]) && cells("tiny").eq(["<0.001", "<1"]), "{report}");
    assert!(report.starts_with("Energy by rule, workflow f00d, since 2025-01-01 (UTC)\n"), "{report}");
    assert!(report.contains("Methods: The 3 jobs used at most 3 kWh") && report.contains("1.5 kgCO2e"), "{report}");
}

fn with_hostile_names() -> Sandbox {
    let sandbox = filled();
    let names = ["=1+1", "x;+cmd", "\"\"><script>document.title='ran'</script>", "\u{1b}[2J", "'); DROP TABLE jobs;--"];
    let rows = names.map(|name| format!("app,p,60,1e6,\"{name}\",\"{name}\",2025-03-04\n")).concat();
    import(&sandbox, &format!("app,partition,elapsed_s,energy_j,account,user,end\n{rows}"));
    sandbox
}

#[test]
fn names_stay_text_in_csv_and_on_the_terminal() {
    let sandbox = with_hostile_names();
    let csv = sandbox.ok(&["report", "--csv"]);
    assert!(
        csv.starts_with("key,jobs,joules,metered_j,kwh,co2e_g,cost,")
            && csv.contains("\nphysics,2,18000000,18000000,5,,,"),
        "{csv}"
    );
    assert!(csv.contains("\n'=1+1,") && csv.contains("\nx;'+cmd,"), "{csv}");
    assert!(!(csv + &sandbox.ok(&["report"])).contains('\u{1b}'));
    assert_eq!(sandbox.json(&["report", "--account", "'); DROP TABLE jobs;--"])["total"]["jobs"], 1);
}

#[test]
fn the_page_draws_its_charts_in_a_browser_and_runs_nothing() {
    let sandbox = with_hostile_names();
    let runs = ["solver,old,100,9e7\n".repeat(3), "solver,new,100,3e7\n".repeat(3)].concat();
    import(&sandbox, &format!("app,partition,elapsed_s,energy_j\n{runs}"));
    sandbox.ok(&["report", "--html", "page.html"]);
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    assert!(["<script", "src=", "href=", "url("].iter().all(|outside| !page.contains(outside)));
    assert!(page.contains("solver, old → new, on another partition: 50 kWh"), "{page}");

    // The page allows no script, so a second one frames it and measures what was drawn.
    let probe = "<iframe src=page.html width=1200 height=2000 onload=\"const page = this.contentDocument;
        const drawn = id => [...page.querySelectorAll(`#${id} i[title]`)].filter(bar => bar.offsetWidth && bar.offsetHeight).length;
        document.body.textContent = JSON.stringify([['over-time', 'by-account', 'by-source', 'savings'].map(drawn), page.title]);\"></iframe>";
    sandbox.write("probe.html", probe);
    let browser = Command::new("chromium")
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"])
        .args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"])
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .arg(sandbox.path("probe.html"))
        .env("HOME", sandbox.path(""))
        .output();
    if browser.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
        return eprintln!("skipped: chromium is not installed; `tools/setup test` installs it");
    }
    let browser = browser.unwrap();
    let seen = String::from_utf8_lossy(&browser.stdout);
    assert!(
        seen.contains("[[4,8,1,2],\"Energy by account (UTC)\"]"),
        "{seen}{}",
        String::from_utf8_lossy(&browser.stderr)
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = filled();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        sandbox.command(&["--db", "db", "report", "--csv"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn mistaken_requests_name_their_cause() {
    let sandbox = filled();
    sandbox.write("series", "time,value\n2025-01-01,100\n2025-01-02,9000\n");
    for (args, cause) in [
        (&["report", "--by", "user,account,app"][..], "up to two groupings"),
        (&["report", "--since", "01/02/2025"], "day or the month"),
        (&["report", "--since", "2025", "--until", "2024"], "must be before"),
        (&["report", "--pue", "0.5"], "from 1 to 10"),
        (&["report", "--spread-idle"], "the nodes' ledgers"),
        (&["factor", "add", "pue", "1,200"], "thousands or decimals"),
        (&["factor", "add", "carbon", "series"], "series, line 3: value \"9000\" must be from 0 to 5000"),
    ] {
        assert!(sandbox.error(args).contains(cause), "{args:?}");
    }
}

#[test]
fn the_manuals_commands_run() {
    let sandbox = filled();
    sandbox.write("jobs.txt", DUMP.replace('@', "2025-03-04T"));
    sandbox.write("grid.csv", "time,value\n2024-01-01,200\n2025-01-01,180\n");
    sandbox.write("prices.csv", "time,Day-ahead,Intraday\n2023-01-01 10:00,90,95\n2023-01-01 11:00,80,85\n");
    let pages = [
        include_str!("../../docs/reports.md"),
        include_str!("../../docs/factors.md"),
        include_str!("../../docs/jobs.md"),
    ];
    let lines = pages
        .iter()
        .flat_map(|page| page.lines())
        .filter(|line| !line.contains("show 42"))
        .filter_map(|line| line.strip_prefix("$ sratio "));
    let lines: Vec<_> = lines.map(|line| line.trim_start_matches("--db preview.db ")).collect();
    for line in &lines {
        let quoted = line.split('\'').enumerate();
        let words = quoted
            .flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
        sandbox.ok(&words.collect::<Vec<_>>());
    }
    assert_eq!(sandbox.json(&["report", "--since", "2025"])["last_factor"], 3, "{lines:?}");
}

#[test]
fn each_owners_saving_comes_from_their_own_similar_apps() {
    let sandbox = Sandbox::new();
    // Ann's apps halve their energy on `lean` and Bob's on `thrifty`. Each one's largest app has run only on `fast`.
    let runs = [("ann", "lean"), ("bob", "thrifty")].map(|(user, better)| {
        let tried = (0..4).map(|app| format!("a{app},fast,100,1000,{user}\na{app},{better},100,500,{user}\n"));
        (tried.collect::<String>() + &format!("big,fast,1000,10000,{user}\n")).repeat(3)
    });
    import(&sandbox, &format!("app,partition,elapsed_s,energy_j,user\n{}", runs.concat()));
    sandbox.ok(&["report", "--html", "page"]);
    let page = std::fs::read_to_string(sandbox.path("page")).unwrap();
    assert!(page.contains("only an estimate, and is in no total: big (ann), fast; big (bob), fast."), "{page}");
    // Half of 30 kJ.
    for bar in ["big (ann), fast → lean", "big (bob), fast → thrifty"] {
        assert!(page.contains(&format!("{bar}, on another partition: 4.167 Wh")), "{bar}: {page}");
    }
}

#[test]
fn the_services_answer_is_the_files() {
    use slurm_ratio::query::report::{Answer, Report};
    use slurm_ratio::query::{self, Context, Request, Viewer};

    let sandbox = crate::formats::upgraded_sample(1);
    let store = slurm_ratio::store::Store::open(&sandbox.path("db")).unwrap();
    let context = Context { store: &store, config: &Default::default(), viewer: &Viewer::unrestricted("root".into()) };
    let report: Report = serde_json::from_value(json!({"by": ["app", "day"], "top": 3, "spread": "equal"})).unwrap();
    let streamed = query::answer(Request::new(&report).unwrap(), &context).unwrap();
    assert_eq!(streamed, sandbox.json(&["report", "--by", "app,day", "--top", "3", "--spread-idle", "equal"]));
    assert_eq!(serde_json::to_value(serde_json::from_value::<Answer>(streamed.clone()).unwrap()).unwrap(), streamed);
}
