//! Series of carbon and prices, as publishers write them.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::thread;

use serde_json::{Value, json};

use crate::import::{import, total};
use crate::sandbox::{Sandbox, assert_near};

/// One kWh, from 10:00 to 11:00 UTC.
fn with_a_job() -> Sandbox {
    let sandbox = Sandbox::new();
    import(&sandbox, "JobID|Start|End|ConsumedEnergyRaw\n1|@10:00:00|@11:00:00|3600000\n");
    sandbox
}

fn add(sandbox: &Sandbox, kind: &str, file: &str, options: &[&str]) -> Value {
    sandbox
        .write("series", file.replace('@', "2025-03-04"))
        .json(&[&["factor", "add", kind, "series"], options].concat())
}

#[test]
fn a_time_and_a_value_are_found_under_any_names_and_converted() {
    let oslo = &["--time-zone", "Europe/Oslo"][..];
    for (kind, file, options, expected) in [
        ("carbon", "When,Intensity\n@ 10:00,100\n@ 10:30,300\n", &[][..], 200.0),
        ("carbon", "Réseau;Jour;Heure;Émissions (kg/kWh)\nx;@;11:00;0,1\nx;@;11:30;0,3\n", oslo, 200.0),
        ("carbon", "time,value,unit\n@T10:00Z,1000,lbs/MWh\n@T11:00Z,0.5,t/MWh\n", &[], 453.59237),
        ("carbon", "Export,@\n\nstamp,load,co2\n,MW,kg/MWh\n@ 10:00,7,80\n@ 11:00,9,90\n", &[], 80.0),
        (
            "carbon",
            "Local,UTC,Seen,Forecast\n@ 11:00,@ 10:00,50,60\n@ 12:00,@ 11:00,70,80\n",
            &["--column", "fore"],
            60.0,
        ),
        ("carbon", "epoch_time,x\n1741082400,0.25\n1741086000,0.3\n", &["--unit", "kg/kWh"], 250.0),
        (
            "price",
            "\"Slot (CET/CEST)\",\"Spot [EUR/MWh]\",\"Area\"\n\"04.03.2025 11:00 - 04.03.2025 12:00\",\"-20.50\"\n",
            &[],
            -0.0205,
        ),
        ("price", "Beginn von;Zeit bis;Preis [€/MWh]\n04.03.2025 11:00;04.03.2025 12:00;1.150,00\n", oslo, 1.15),
        ("price", "valid_from,valid_to,rate (p/kWh)\n@T10:00Z,@T11:00Z,24.5\n", &[], 0.245),
        ("price", "time (UTC+9),JPY/kWh\n@ 19:00,31\n@ 20:00,32\n", &[], 31.0),
        (
            "price",
            "time,value\n@ 10:00,0.1\n@ 09:00,9\n@ 11:00,0.2\n@ 11:15,0.2\n@ 11:30,0.2\n@ 11:45,0.2\n",
            &["--unit", "EUR/kWh"],
            0.1,
        ),
        (
            "price",
            "time,value\n03/03/2025 23:00,0.5\n03/03/2025 23:30,0.5\n04/03/2025 09:30,0.5\n04/03/2025 10:00,0.1\n04/03/2025 10:30,0.3\n04/03/2025 11:00,0.3\n",
            &[],
            0.2,
        ),
    ] {
        let sandbox = with_a_job();
        println!("{file}");
        add(&sandbox, kind, file, options);
        assert_near(&total(&sandbox)[if kind == "price" { "cost" } else { "co2e_g" }], expected);
    }
}

#[test]
fn the_hour_is_taken_from_the_right_column_and_in_its_own_zone() {
    for file in [
        "Date,End,Start,g/kWh\n@,11:00,10:00,100\n@,12:00,11:00,300\n",
        "Date,Time (CET),g/kWh\n@,11:00,100\n@,12:00,300\n",
        "Date,Time,g/kWh\n@,9:00 AM,300\n@,10:00 AM,100\n",
        "Date;Heure;Date - Heure;g/kWh\n@;11:00;@T11:00+01:00;100\n@;12:00;@T12:00+01:00;300\n",
        "time,g/kWh\n@ 11:00 (CET),100\n@ 12:00 (CET),300\n",
        "Datum (MEZ),g/kWh\n@ 11:00,100\n@ 12:00,300\n",
        "Start (UTC),End (CET),g/kWh\n@ 10:00,@ 12:00,100\n@ 11:00,@ 13:00,300\n",
        "INTERVALSTARTTIME_GMT,INTERVALENDTIME_GMT,DAY,g/kWh\n@ 10:00,@ 11:00,@,100\n@ 11:00,@ 12:00,@,300\n",
    ] {
        let sandbox = with_a_job();
        add(&sandbox, "carbon", file, &[]);
        assert_eq!(total(&sandbox)["co2e_g"], 100.0, "{file}");
    }
}

#[test]
fn what_stands_beside_plain_headings_changes_nothing() {
    let late: String = (0..7000).map(|hour| format!("{},,\n", 1_600_000_000 + hour * 3600)).collect();
    for file in [
        "from,updated_utc,value\n@ 10:00,@ 11:00,100\n@ 11:00,@ 12:00,300\n",
        "date,value,read at\n@,100,12:00\n2025-03-05,300,12:00\n",
        "time,value,note\n@ 10:00,100,was 0.1 kg/kWh\n@ 11:00,300,\n",
        "time,value,unit\n@ 10:00,100,gCO2e\n@ 11:00,300,gCO2e\n",
        "time,value,2024\n# checked\n@ 10:00,100,5\n@ 11:00,300,5\n",
        &format!("time,until,direct\n{late}@ 10:00,@ 11:00,100\n"),
    ] {
        let sandbox = with_a_job();
        add(&sandbox, "carbon", file, &[]);
        assert_eq!(total(&sandbox)["co2e_g"], 100.0, "{}", &file[..20]);
    }
    let clean_grid = "Datetime (UTC),Carbon intensity gCO₂eq/kWh (direct)\n@ 10:00,0.5\n@ 11:00,0.5\n";
    assert_eq!(add(&Sandbox::new(), "carbon", clean_grid, &[])["series"]["mean"], 0.5);
}

#[test]
fn half_hours_in_a_table_of_quarter_hours_leave_no_gaps() {
    let rows = (0..24).map(|hour| format!("@ {hour:02}:00,30\n@ {hour:02}:15,\n@ {hour:02}:30,50\n@ {hour:02}:45,\n"));
    let sandbox = with_a_job();
    add(&sandbox, "carbon", &format!("time,g/kWh\n{}", rows.collect::<String>()), &[]);
    assert_near(&total(&sandbox)["co2e_g"], 40.0);
}

#[test]
fn the_newest_row_may_come_first_when_an_hour_repeats() {
    let file = "Hour (CET),g/kWh\n2025-10-26 03:00,400\n2025-10-26 02:00,300\n2025-10-26 02:00,200\n";
    assert_eq!(add(&Sandbox::new(), "carbon", file, &["--until", "2025-10-26T01:00Z"])["series"]["mean"], 200.0);
}

#[test]
fn each_bill_covers_its_own_days() {
    // 1 kW.
    for (file, gaps) in [
        ("Month,kWh in period\nJan 2025,744\nFeb 2025,672\nApr 2025,720\n", 1),
        ("From,To,kWh\n2025-03-01,2025-03-31,744\n2025-04-01,2025-04-30,720\n", 0),
    ] {
        let stored = add(&Sandbox::new(), "facility", file, &[])["series"].take();
        assert_near(&stored["mean"], 1000.0);
        assert_eq!([&stored["until"], &stored["gaps"]], [&json!("2025-05-01T00:00:00Z"), &json!(gaps)]);
    }
}

#[test]
fn months_are_those_of_the_zone_in_the_heading() {
    // 1 kW, and March is an hour short.
    let file = "Month (CET),kWh in period\nJan 2025,744\nFeb 2025,672\nMar 2025,743\n";
    let stored = add(&Sandbox::new(), "facility", file, &[])["series"].take();
    assert_near(&stored["mean"], 1000.0);
    assert_eq!(stored["until"], "2025-03-31T22:00:00Z");
}

#[test]
fn an_offset_in_the_heading_is_named_as_the_zone() {
    let added = add(&Sandbox::new(), "carbon", "time (UTC+9),g/kWh\n@ 19:00,100\n@ 20:00,300\n", &[]);
    assert_eq!(added["notes"][1], "Times with no offset were read as UTC+09.");
}

#[test]
fn the_days_on_which_clocks_change_lose_and_double_nothing() {
    let spring = "30.03.2025 01:00 - 30.03.2025 02:00,10\n30.03.2025 02:00 - 30.03.2025 03:00,\n30.03.2025 03:00 - 30.03.2025 04:00,30\n";
    let autumn = "26.10.2025 02:00 - 26.10.2025 03:00,10\n26.10.2025 02:00 - 26.10.2025 03:00,30\n";
    for (rows, from, until) in [(spring, "2025-03-30T00", "2025-03-30T02"), (autumn, "2025-10-26T00", "2025-10-26T02")]
    {
        let mut stored = add(&Sandbox::new(), "price", &format!("Slot (CET),EUR/MWh\n{rows}"), &[])["series"].take();
        assert_near(&stored["mean"].take(), 0.02);
        let [from, until] = [from, until].map(|hour| format!("{hour}:00:00Z"));
        assert_eq!([&stored["from"], &stored["until"], &stored["gaps"]], [&json!(from), &json!(until), &json!(0)]);
    }
}

#[test]
fn what_is_unclear_or_unlikely_is_asked_about_and_not_stored() {
    let sandbox = with_a_job();
    for (kind, file, options, words) in [
        ("carbon", "time,Seen,Forecast\n@ 10:00,50,60\n", &[][..], "\"Seen\", \"Forecast\". Choose one with --column"),
        ("carbon", "time,Seen\n@ 10:00,50\n", &["--column", "other"], "its columns are \"time\", \"Seen\""),
        ("carbon", "time,value\n@ 10:00,0.2\n@ 11:00,0.3\n", &[], "--unit kg/kWh"),
        ("carbon", "time,EUR/MWh\n@ 10:00,90\n", &[], "not one of carbon"),
        ("carbon", "time,value,unit\n@ 10:00,90,furlongs\n", &[], "give --unit"),
        ("carbon", "time,value\n@ 10:00,90\n", &["--unit", "MW"], "not a unit of carbon"),
        ("price", "time,value\n@ 10:00,95.5\n@ 11:00,80\n", &[], "--unit EUR/MWh"),
        ("price", "time,USD/MWh\n@ 10:00,95.5\n@ 11:00,80\n", &["--currency", "EUR"], "in \"USD\""),
        ("price", "Hour ending,value\n@ 10:00,0.1\n@ 11:00,0.2\n", &[], "when each value ends"),
        ("price", "Date,Hour Ending,$/MWh\n@,01:00,20\n@,02:00,30\n", &[], "when each value ends"),
        ("price", "Date,Time at End of Hour,$/MWh\n@,@ 01:00,20\n@,@ 02:00,30\n", &[], "when each value ends"),
        ("price", "SETTLEMENTDATE,$/MWh\n@ 00:05,20\n@ 00:10,30\n", &[], "when each value ends"),
        ("price", "Date,Local,UTC,$/MWh\n@,11:00,10:00,20\n", &[], "several columns may hold the time of day"),
        ("price", "Date,Hour,$/MWh\n@,1,20\n@,2,30\n", &[], "write each as a time of day"),
        ("price", "Time (EST),$/MWh\n@ 10:00,20\n@ 11:00,30\n", &[], "give --time-zone"),
        ("price", "Start (CET),Price (EUR)\n@ 10:00,2.1\n@ 11:00,1.1\n", &[], "names no unit"),
        ("carbon", "time,gCO2/MJ\n@ 10:00,60\n@ 11:00,70\n", &[], "not seem to be in a unit of carbon"),
        ("carbon", "time,MOER\n@ 10:00,950\n@ 11:00,900\n", &[], "not seem to be in a unit of carbon"),
        ("facility", "time,Power (kW)\n@ 10:00,400\n@ 10:15,400\n", &[], "not seem to be in a unit"),
        ("facility", "Date,Reading (kWh)\n2025-01,9000\n2025-02,9700\n2025-03,10400\n", &[], "running total"),
    ] {
        sandbox.write("series", file.replace('@', "2025-03-04"));
        let error = sandbox.error(&[&["factor", "add", kind, "series"], options].concat());
        assert!(error.contains(words), "{file}: {error}");
    }
    assert!(sandbox.error(&["factor", "add", "price", "95", "--currency", "EUR"]).contains("unlikely"));
    assert_eq!(sandbox.json(&["factor", "list"])["factors"], json!([]));
}

#[test]
fn it_says_what_it_stored() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "series",
        "time,EUR/MWh\n2025-03-04 10:00,100\n2025-03-04 11:00,200\n2025-03-04 12:00,300\n2025-03-04 15:00,400\n",
    );
    let said = sandbox.ok(&["factor", "add", "price", "series"]);
    let words = [
        "from 2025-03-04T10:00:00Z until 2025-03-04T16:00:00Z",
        "mean of 0.25 EUR/kWh",
        "1 gap(s) of 2 h",
        "in EUR/MWh",
        "read as UTC",
    ];
    assert!(words.iter().all(|words| said.contains(words)), "{said}");
}

#[test]
fn an_overlapping_file_adds_only_what_is_new_and_another_sources_values_are_refused() {
    let sandbox = with_a_job();
    add(&sandbox, "carbon", "time,value\n@ 09:00,50\n@ 10:00,100\n", &[]);
    let later = add(&sandbox, "carbon", "time,value\n@ 10:00,100\n@ 11:00,300\n", &["--source", "other"]);
    assert_eq!([&later["series"]["values"], &later["added"]["from"]], [&json!(1), &json!("2025-03-04T11:00:00Z")]);
    sandbox.write("series", "time,value\n2025-03-04 10:00,111\n2025-03-04 11:00,300\n2025-03-04 12:00,9\n");
    assert!(sandbox.error(&["factor", "add", "carbon", "series", "--source", "third"]).contains("--restate"));
    assert_eq!(total(&sandbox)["co2e_g"], 100.0);
}

/// The shipped unit's own command, against a server whose window moves and which revises its last value.
#[test]
fn the_example_feed_follows_a_server() {
    let (sandbox, server) = (with_a_job(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = server.local_addr().unwrap();
    let serving = thread::spawn(move || {
        for first in [6, 7, 8, 9, 9, 10] {
            let rows =
                (first..first + 2).map(|hour| format!("2025-03-04T{hour:02}:00Z,{}\n", hour * 10 + hour - first));
            let body = format!("from,intensity (gCO2/kWh)\n{}", rows.collect::<String>());
            let (mut stream, _) = server.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        }
    });
    let unit = include_str!("../../slurm-conf/carbon-feed.service");
    let line =
        unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap().replace("sratio ", "sratio --db db ");
    let programs = Path::new(env!("CARGO_BIN_EXE_sratio")).parent().unwrap().display();
    let fetch = || {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &line])
            .current_dir(sandbox.path(""))
            .env_clear()
            .env("PATH", format!("{programs}:/usr/bin:/bin"));
        shell.env("SLURM_CONF", sandbox.path("slurm.conf")).env("FEED", format!("http://{address}/")).output().unwrap()
    };
    for output in [(); 6].map(|()| fetch()) {
        assert!(output.status.success(), "{output:?}");
    }
    serving.join().unwrap();
    assert!(!fetch().status.success(), "a server that is gone must fail the unit");

    assert_eq!(total(&sandbox)["co2e_g"], 101.0);
    assert_eq!(sandbox.json(&["factor", "list"])["factors"].as_array().unwrap().len(), 5);
    import(&sandbox, "JobID|Start|End|ConsumedEnergyRaw\n2|@06:00:00|@12:00:00|3600000\n");
    assert!(sandbox.ok(&["report"]).contains("Uses 5 factors from 1 to 5, carbon: a series"));
}
