//! What tuning and moves are said to have saved.

use serde_json::Value;
use slurm_ratio::domain::energy::Boundary;
use slurm_ratio::domain::job::{Job, Outcome};
use slurm_ratio::domain::tuning::{Setting, Tuned};

use super::{KWH, capped, lever, mostly_capped, on, placed, run, savings, stored, tags};
use crate::sandbox::assert_near;

fn total(jobs: impl IntoIterator<Item = Job>) -> Value {
    savings(&stored(jobs), &[])["achieved"]["total"].clone()
}

#[test]
fn tuning_is_credited_with_its_saving_and_charged_with_its_time() {
    let sandbox = stored(mostly_capped());
    for factor in [&["carbon", "200"][..], &["pue", "1.5"], &["price", "0.1", "--currency", "EUR"]] {
        sandbox.ok(&[&["factor", "add"], factor, &["--source", "a test", "--restate"]].concat());
    }
    let answer = savings(&sandbox, &[]);
    let tuning = lever(&answer["achieved"], "tuning");
    // Fifteen runs save 2 kWh each, which is 45 kWh with PUE, and take 180 s more.
    for (field, expected) in [("kwh", 30.0), ("co2e_g", 9000.0), ("cost", 4.5), ("extra_seconds", 2700.0)] {
        assert_near(&tuning[field], expected);
    }
    let [low, high] = [0, 1].map(|end| tuning["range_j"][end].as_f64().unwrap() / KWH);
    assert!(27.0 < low && low < 30.0 && 30.0 < high && high < 33.0, "{tuning:#}");
    assert_eq!([&tuning["runs"], &tuning["controls"], &tuning["not_compared"]], [15, 5, 0]);
    assert_eq!(answer["achieved"]["apps"][0]["app"], "solver");
    // These three days hold no control of their own.
    assert_near(&savings(&sandbox, &["-S", "2025-01-02", "-E", "2025-01-05"])["achieved"]["total"]["kwh"], 6.0);
    assert_eq!(savings(&sandbox, &["-u", "bob"])["achieved"]["total"]["verdict"], "unknown");
}

#[test]
fn trials_that_lost_and_runs_that_gave_nothing_count_against_it() {
    let with = |more: Vec<Job>| total(mostly_capped().chain([run(24, 10.0)]).chain(more));
    assert_near(&with(vec![capped(100, 2.0, run(21, 14.0))])["kwh"], 26.0);
    let timed_out = |day| Job { outcome: Outcome::TimedOut, ..run(day, 7.0) };
    assert_near(&with(vec![capped(100, 1.0, timed_out(21))])["kwh"], 23.0);
    assert_near(&with(vec![capped(100, 1.0, timed_out(21)), timed_out(22)])["kwh"], 30.0);
    let inexact = Job { tags: tags("ra:0.9 acc:0.5"), ..run(21, 5.0) };
    assert_near(&with(vec![capped(100, 1.0, inexact)])["kwh"], 25.0);
    let in_part = with(vec![Job { tuned: Some(Tuned::in_part(Setting::Watts(200))), ..run(21, 1.0) }]);
    assert_near(&in_part["kwh"], 30.0);
    assert_eq!(in_part["not_compared"], 1);
}

#[test]
fn only_like_runs_are_controls() {
    let measured = |boundary: Boundary, metered: f64, mut job: Job| {
        let energy = job.energy.as_mut().unwrap();
        (energy.joules.inferred, energy.boundary) = (energy.joules.metered * (1.0 - metered), boundary);
        energy.joules.metered *= metered;
        job
    };
    let unlike: [&dyn Fn(Job) -> Job; 6] = [
        &|job| Job { gpus: 2, ..job },
        &|job| Job { user: "bob".into(), ..job },
        &|job| Job { tags: tags("ra:0.9"), ..job },
        &|job| measured("gpu".parse().unwrap(), 1.0, job),
        &|job| measured(Boundary::NODE, 0.5, job),
        &|job| Job { start: run(100, 0.0).start, end: run(100, 0.0).end, ..job },
    ];
    for change in unlike {
        let total = total(mostly_capped().map(|job| if job.tuned.is_some() { change(job) } else { job }));
        assert!(total["verdict"] == "unknown" && total["joules"].is_null() && total["not_compared"] == 15, "{total}");
    }
}

#[test]
fn a_share_of_a_node_shows_nothing_of_a_cpu_clock() {
    let slowed = Some(Tuned::throughout(Setting::Megahertz(2000)));
    let total = total(mostly_capped().map(|job| Job { gpus: 0, cores: 4, tuned: job.tuned.and(slowed), ..job }));
    assert!(total["verdict"] == "unknown" && total["not_compared"] == 15, "{total}");
}

#[test]
fn more_work_for_the_same_energy_is_no_saving_of_tuning() {
    let doing = |work: u32, job: Job| Job { tags: tags(&format!("work:{work}steps")), ..job };
    let larger =
        |day| if day % 4 == 0 { doing(100, run(day, 10.0)) } else { capped(200, 1.0, doing(150, run(day, 10.0))) };
    assert_eq!(total((0..20).map(larger))["joules"], Value::Null);
    // Where energy follows work, the 12 runs of 100 or 150 steps save a fifth of 150 kWh.
    let varied = (0..18).map(|day| {
        let work = 100 + 50 * (day % 2);
        let kwh = f64::from(work) / 10.0;
        doing(work, if day % 3 == 0 { run(day, kwh) } else { capped(200, 1.0, run(day, 0.8 * kwh)) })
    });
    assert_near(&total(varied)["kwh"], 30.0);
}

#[test]
fn drift_is_not_claimed() {
    let cheaper = |day| run(day, 20.0 - 0.2 * f64::from(day));
    let total = total((0..40).map(|day| if day < 20 { cheaper(day) } else { on("new", cheaper(day)) }));
    assert!(total["verdict"] == "unproven" && total["estimate_j"].as_f64().unwrap().abs() < 1.0, "{total}");
}

#[test]
fn the_tasks_of_one_array_are_one_control() {
    let task = |array: u32, index: u32, kwh| Job { label: format!("{array}_{index}"), ..run(array, kwh) };
    let tasks =
        (0..10).map(|index| task(1, index, 10.0)).chain((0..10).map(|index| capped(200, 1.0, task(2, index, 5.0))));
    assert_eq!(total(tasks)["verdict"], "unknown");
}

#[test]
fn moves_are_told_apart_and_priced_where_they_ran() {
    let bobs = |job: Job| Job { user: "bob".into(), ..job };
    let anns = (0..15).map(|day| if day < 5 { run(day, 10.0) } else { placed("green", run(day, 7.0)) });
    let bobs = (0..10).map(|day| bobs(if day < 6 { run(day, 4.0) } else { on("old", run(day, 5.0)) }));
    let sandbox = stored(anns.chain(bobs));
    sandbox.ok(&["factor", "add", "carbon", "300", "--source", "a test", "--restate"]);
    sandbox.ok(&["factor", "add", "carbon", "100", "--source", "a test", "--partition", "green", "--restate"]);
    let achieved = &savings(&sandbox, &[])["achieved"];
    assert_near(&lever(achieved, "automatic_moves")["kwh"], 30.0);
    assert_near(&lever(achieved, "automatic_moves")["co2e_g"], 100.0 * 300.0 - 70.0 * 100.0);
    assert_near(&lever(achieved, "manual_moves")["kwh"], -4.0);
    assert_eq!(lever(achieved, "manual_moves")["verdict"], "lost");
    assert_near(&achieved["total"]["kwh"], 26.0);
    assert_near(&savings(&sandbox, &["-p", "green"])["achieved"]["total"]["kwh"], 30.0);
}

#[test]
fn a_benchmark_of_two_partitions_is_no_move() {
    let undated = |job: Job| Job { start: None, end: None, ..job };
    let benchmark = (0..10).map(|day| undated(if day < 5 { run(day, 10.0) } else { on("new", run(day, 5.0)) }));
    assert_eq!(total(benchmark)["runs"], 0);
    assert_eq!(
        total((0..20).map(|day| if day % 2 == 0 { run(day, 10.0) } else { on("new", run(day, 5.0)) }))["runs"],
        0
    );
}

#[test]
fn one_bad_control_does_not_excuse_a_setting_under_which_runs_keep_missing() {
    let reaching = |accuracy: &str, job| Job { tags: tags(&format!("ra:0.9 acc:{accuracy}")), ..job };
    let inexact = total(mostly_capped().enumerate().map(|(day, job)| match day % 4 {
        0 if day > 0 => reaching("0.9", job),
        _ => reaching("0.5", job),
    }));
    assert_eq!(inexact["kwh"], Value::Null);
    assert_near(&inexact["forfeited_j"], 120.0 * KWH);

    let timed_out = |day| Job { outcome: Outcome::TimedOut, ..run(day, 7.0) };
    let cut_short = (21..36).map(|day| capped(200, 1.0, timed_out(day)));
    let late = total(mostly_capped().chain([timed_out(20)]).chain(cut_short));
    assert_eq!(late["kwh"], Value::Null);
    assert_near(&late["forfeited_j"], 105.0 * KWH);
}

#[test]
fn an_app_that_was_still_settling_has_saved_nothing() {
    let settling = |day| run(day, 10.0 + 10.0 * (-f64::from(day) / 5.0).exp());
    let found = total((0..60).map(|day| if day < 10 { settling(day) } else { capped(200, 1.0, settling(day)) }));
    assert_eq!(found["kwh"], Value::Null, "{found}");
}
