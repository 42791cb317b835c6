//! Estimates from the metered jobs of the same partition. The watts are made up, so that each right answer is known.

use rusqlite::Connection;
use serde_json::{Value, json};
use slurm_ratio::store::Store;

use super::{HOUR, Row, dump, imported, metered, shown, unmetered, watts};
use crate::import::{import, total};
use crate::sandbox::{Sandbox, assert_near};

/// 355 W to 445 W, with a median of 400.
fn ten() -> impl Iterator<Item = Row> + Clone {
    (1..=10).map(|id| metered(id, 345.0 + 10.0 * f64::from(id)))
}

fn fitted(sandbox: &Sandbox, id: u32) -> Value {
    shown(sandbox, id)["job"]["energy"]["estimated"]["figure"]["fitted"].take()
}

#[test]
fn ten_metered_jobs_anywhere_in_the_dump_give_an_inferred_figure_that_names_them() {
    let others = [unmetered(99), Row { partition: "other", ..unmetered(98) }];
    for rows in [Vec::from_iter(others.clone().into_iter().chain(ten())), ten().chain(others).collect()] {
        let sandbox = Sandbox::new();
        let summary = import(&sandbox, &dump(rows));
        assert_eq!([&summary["modelled"], &summary["calibrated"]], [2, 1]);
        let [low, best, high] = watts(&sandbox, 99);
        assert!(best == 400.0 && (330.0..355.0).contains(&low) && (445.0..470.0).contains(&high), "{low} {high}");
        let text = sandbox.ok(&["show", "99"]);
        assert!(text.contains("j=1440000 box=model src=inferred rule=model"), "{text}");
        assert_eq!(text.matches("fitted on 10 whole-node jobs of partition cpu").count(), 2, "{text}");
        assert_eq!(fitted(&sandbox, 98), Value::Null);
        assert_near(&total(&sandbox)["calibrated_j"], 400.0 * HOUR);
        let report = sandbox.ok(&["report", "--partition", "cpu"]).replace('\n', " ");
        assert!(report.contains("9% estimated with a model fitted on metered whole-node jobs"), "{report}");
    }
}

#[test]
fn nine_jobs_are_too_few_however_often_they_are_imported_and_shared_nodes_do_not_count() {
    let sandbox = imported(ten().skip(1));
    let sharing = (20..40).map(|id| Row { node_list: Some("n20"), ..metered(id, 400.0) });
    let summary = import(&sandbox, &dump(ten().skip(1).chain(sharing).chain([unmetered(99)])));
    assert_eq!([&summary["modelled"], &summary["calibrated"]], [1, 0]);
    assert_eq!(sandbox.json(&["rescore"])["estimates_changed"], 0);
}

#[test]
fn a_stored_figure_changes_only_through_rescore() {
    let sandbox = imported(ten().take(5).chain([unmetered(99)]));
    let before = shown(&sandbox, 99);
    let named = dump(ten().skip(5).chain([unmetered(98), unmetered(99)])).replace('\n', "|a\n").replacen(
        "|a\n",
        "|Account\n",
        1,
    );
    assert_eq!(import(&sandbox, &named)["updated"], 1);
    assert_eq!((watts(&sandbox, 98)[1], &shown(&sandbox, 99)["record"]), (400.0, &before["record"]));

    assert_eq!(sandbox.json(&["rescore"]), json!({"jobs": 12, "changed": 1, "estimates_changed": 1}));
    assert_eq!(shown(&sandbox, 99)["record"], shown(&sandbox, 98)["record"]);
    assert_eq!([&total(&sandbox)["inferred_j"], &total(&sandbox)["assigned_j"]], [800.0 * HOUR, 0.0]);
    let db = Connection::open(sandbox.path("db")).unwrap();
    for sql in [
        "SELECT sum(inferred_j + assigned_j) FROM job_totals",
        "SELECT sum(joules) FROM job_records WHERE src = 'inferred'",
    ] {
        assert_near(&db.query_row(sql, [], |row| row.get::<_, f64>(0)).unwrap().into(), 800.0 * HOUR);
    }
    assert_eq!(sandbox.json(&["rescore"])["changed"], 0);
    assert_eq!(import(&sandbox, &named)["already_stored"], 7);
}

#[test]
fn of_many_jobs_the_same_are_drawn_from_a_dump_and_from_the_database() {
    let many = (1..=1200).map(|id| metered(id, 300.0 + f64::from(id * 7 % 200)));
    let sandbox = imported(many.chain([unmetered(9999)]));
    assert_eq!((&fitted(&sandbox, 9999)["jobs"], &sandbox.json(&["rescore"])["changed"]), (&json!(500), &json!(0)));
}

#[test]
fn rescore_calibrates_what_the_first_release_stored() {
    let sandbox = Sandbox::new();
    import(sandbox.write("ratio.toml", "model.core-watts = 12"), &dump(ten().chain([unmetered(99)])));
    let store = Store::open(&sandbox.path("db")).unwrap();
    for (key, mut job) in (1..=99).flat_map(|id| store.jobs_with_id(id).unwrap()) {
        let energy = job.energy.as_mut().unwrap();
        (energy.estimated, energy.alone) = (None, None);
        store.replace_job(key, &job).unwrap();
    }
    Connection::open(sandbox.path("db")).unwrap().execute_batch("UPDATE jobs SET marks = marks & 7").unwrap();
    for (settings, expected) in [
        ("[[node]]\nnames = 'n99'\nmodel.core-watts = 12", 128.0 * 12.0),
        ("", 400.0),
        ("model.calibrate = false", 128.0 * 12.0),
    ] {
        sandbox.write("ratio.toml", settings).ok(&["rescore"]);
        assert_near(&shown(&sandbox, 99)["joules"], expected * HOUR);
    }
}

#[test]
fn brief_failed_and_broken_jobs_do_not_move_the_figure() {
    let brief = |id| Row { seconds: 3, ..metered(id, 4000.0 * f64::from(id % 2) + 20.0) };
    let idle = |id| Row { state: "FAILED", seconds: 200, ..metered(id, 120.0) };
    let good = |count| (1..=count).map(|id| metered(id, 400.0));
    let sets: [Vec<Row>; 4] = [
        good(4).chain((20..26).map(brief)).collect(),
        good(4).chain((20..26).map(idle)).collect(),
        good(7).chain([metered(20, 20_000.0), metered(21, 9000.0), metered(22, 6.0)]).collect(),
        good(10).chain((20..90).map(|id| metered(id, 0.01))).collect(),
    ];
    for rows in sets {
        let [_, best, high] = watts(&imported(rows.into_iter().chain([unmetered(99)])), 99);
        assert_eq!([best, high], [400.0, 420.0]);
    }
    let both = imported(good(10).chain((20..30).map(idle)).chain([Row { watts: None, ..idle(98) }, unmetered(99)]));
    assert_eq!([98, 99].map(|id| watts(&both, id)[1]), [120.0, 400.0]);
}

#[test]
fn cpu_time_counts_only_as_far_as_the_metered_jobs_show_that_it_does() {
    let using = |part: f64, row| Row { cpu_use: Some(part), ..row };
    let targets = [using(0.25, unmetered(97)), using(0.001, unmetered(98)), unmetered(99)];
    let estimates = |draw: fn(f64) -> (f64, f64)| {
        let rows = (1..=10)
            .map(|id| (id, draw(f64::from(id) / 10.0)))
            .map(|(id, (part, watts))| using(part, metered(id, watts)));
        let sandbox = imported(rows.chain(targets.clone()));
        [97, 98, 99].map(|id| watts(&sandbox, id)[1].round())
    };
    assert_eq!(estimates(|part| (part, 100.0 + 400.0 * part)), [200.0, 100.0, 320.0]);
    // Slurm misses the CPU time of ranks that were not started by srun.
    assert_eq!(estimates(|part| (part, 400.0)), [400.0; 3]);
    assert_eq!(estimates(|_| (1.0, 400.0)), [300.0, 200.0, 400.0]);
}

#[test]
fn a_job_on_part_of_a_node_gets_that_part_and_each_size_of_node_has_its_own_level() {
    let small = (20..30).map(|id| Row { cpus: 48, ..metered(id, 300.0) });
    let targets = [(97, 32, Some("n1")), (98, 48, None), (99, 1024, None)];
    let targets = targets.map(|(id, cpus, node_list)| Row { cpus, node_list, ..unmetered(id) });
    let sandbox = imported(ten().chain([metered(11, 400.0)]).chain(small).chain(targets));
    assert!((100.0..102.0).contains(&watts(&sandbox, 97)[1]) && watts(&sandbox, 97)[2] > 200.0);
    assert_eq!((watts(&sandbox, 98)[1], fitted(&sandbox, 99)), (300.0, Value::Null));
}

#[test]
fn in_a_sample_of_jobs_small_ones_that_were_billed_whole_nodes_set_no_level() {
    let small = (20..60).map(|id| Row { cpus: 4, ..metered(id, 400.0) });
    let sandbox = imported(ten().chain(small).chain([Row { cpus: 4, ..unmetered(98) }, unmetered(99)]));
    assert_eq!([98, 99].map(|id| watts(&sandbox, id)[1]), [12.5, 400.0]);
}

#[test]
fn with_no_node_list_the_largest_jobs_are_presumed_whole_and_show_says_so() {
    let halves = (20..40).map(|id| Row { cpus: 64, ..metered(id, 900.0) });
    let sandbox = imported(ten().chain(halves).chain([unmetered(99)]).map(|row| Row { node_list: Some(""), ..row }));
    assert_eq!((watts(&sandbox, 99)[1], &sandbox.json(&["rescore"])["changed"]), (400.0, &json!(0)));
    assert!(sandbox.ok(&["show", "99"]).contains("they had no node list"));
}

#[test]
fn gpu_nodes_are_shared_out_by_gpus_and_tell_nothing_of_a_job_with_none() {
    let whole = (1..=10).map(|id| Row { gpus: 4, ..metered(id, 2000.0) });
    let targets = [(97, 32, 1), (98, 128, 0), (99, 128, 4)].map(|(id, cpus, gpus)| Row { cpus, gpus, ..unmetered(id) });
    let sandbox = imported(whole.chain(targets));
    assert_eq!(([97, 99].map(|id| watts(&sandbox, id)[1]), fitted(&sandbox, 98)), ([500.0, 2000.0], Value::Null));
}

#[test]
fn meters_that_miss_the_gpus_are_named_and_the_model_adds_the_gpus() {
    let rows = dump((1..=10).map(|id| Row { gpus: 4, ..metered(id, 200.0) }).chain([Row { gpus: 4, ..unmetered(99) }]));
    let record = "|720000|cr=1 ra=1 j=720000 box=cpu+dram src=metered rule=reserved v=1\n";
    let sandbox = Sandbox::new();
    import(
        &sandbox,
        &rows.replace("|720000\n", record).replace("|0\n", "|0|\n").replace("Raw\n", "Raw|SystemComment\n"),
    );
    assert_eq!(watts(&sandbox, 99)[1], 200.0 + 4.0 * 200.0);
    let text = sandbox.ok(&["show", "99"]);
    assert!(text.contains("metered for CPU + DRAM only") && text.contains("the model gives this job's GPUs"), "{text}");
}

#[test]
fn a_requeued_job_keeps_its_metered_attempt_and_each_day_its_own_energy() {
    let sandbox = Sandbox::new();
    let attempt = |day: u32, state, joules: u32| {
        format!("99|cpu|{state}|2025-04-0{day}T10:00:00|2025-04-0{day}T11:00:00|n99|cpu=128,node=1||{joules}\n")
    };
    import(&sandbox, &(dump([]) + &attempt(1, "REQUEUED", 0) + &attempt(2, "COMPLETED", 1_000_000)));
    import(&sandbox, &dump(ten()));
    sandbox.ok(&["rescore"]);
    let days = crate::import::joules_by(&sandbox, &["day", "--since", "2025-04"]);
    assert_eq!(days, json!({"2025-04-01": 400.0 * HOUR, "2025-04-02": 1e6}));
    let methods = shown(&sandbox, 99)["methods"].to_string();
    assert!(
        methods.contains("41% metered at several boundaries, 59% estimated with a model fitted on 10"),
        "{methods}"
    );
}

#[test]
fn one_job_on_a_fat_node_does_not_stop_the_calibration_of_a_dump_with_no_node_list() {
    let sandbox = Sandbox::new();
    let row = |id, cpus, joules: &str| format!("{id}|cpu|@10:00:00|@11:00:00|1|{cpus}|{joules}\n");
    let metered: String = (1..=60).map(|id| row(id, 48, "1080000")).collect();
    let rows = metered + &row(61, 192, "5000000") + &row(62, 48, "");
    assert_eq!(
        import(&sandbox, &format!("JobID|Partition|Start|End|NNodes|NCPUS|ConsumedEnergyRaw\n{rows}"))["calibrated"],
        1
    );
    let joules = sandbox.json(&["show", "62"])["joules"].as_f64().unwrap();
    assert!((joules / 1_080_000.0 - 1.0).abs() < 0.02, "{joules}");
}
