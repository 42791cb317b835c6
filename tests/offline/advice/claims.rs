//! What `backtest` claims where there is nothing to gain, and where there is.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{advise, imported, on};

/// Twelve apps of 60 runs, each on a partition drawn by lot. Run times are about log-normal, with this `spread`.
/// The first partition takes `part` of the energy of the others. Also gives what always using it would have saved.
fn backtest(partitions: u64, spread: f64, part: f64, objective: &str) -> (Value, f64) {
    let mut state = partitions;
    let mut draw = |below: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % below
    };
    let (mut rows, mut ran, mut least) = (Vec::new(), 0.0, 0.0);
    for run in 0..720 {
        let (app, partition) = (run % 12, draw(partitions));
        let normal = (0..12).map(|_| draw(1000) as f64 / 1000.0).sum::<f64>() - 6.0;
        let seconds = 600.0 * (spread * normal).exp();
        let joules = seconds * f64::from(200 + 10 * app);
        let took = if partition == 0 { joules * part } else { joules };
        let end = Timestamp::UNIX_EPOCH + SignedDuration::from_hours(480_000 + i64::from(run));
        rows.push(format!("app{app},p{partition},{seconds:.1},{took:.0},1,run,{end}"));
        (ran, least) = (ran + took, least + joules * part);
    }
    (imported(",work,unit,end", 1, &rows).json(&["backtest", "--objective", objective]), 1.0 - least / ran)
}

fn saving(outcome: &Value, totals: &Value) -> f64 {
    1.0 - totals["joules"].as_f64().unwrap() / outcome["ran"]["joules"].as_f64().unwrap()
}

#[test]
fn on_identical_partitions_next_to_nothing_is_claimed() {
    for (partitions, spread, objective) in [(2, 0.08, "energy"), (2, 0.6, "cr"), (4, 0.4, "energy")] {
        let (outcome, _) = backtest(partitions, spread, 1.0, objective);
        assert!(saving(&outcome, &outcome["advised"]).abs() <= 0.005, "{outcome:#}");
        assert!(saving(&outcome, &outcome["best"]).abs() <= 0.02, "{outcome:#}");
        assert!(outcome["moved"].as_u64().unwrap() <= 720 / 30, "{outcome:#}");
        assert!((0.85..=0.95).contains(&outcome["range_held"].as_f64().unwrap()), "{outcome:#}");
    }
}

#[test]
fn short_runs_among_long_ones_are_no_saving_wherever_they_happen_to_fall() {
    // Of seven runs on each partition, two on `a` and five on `b` were only tests.
    let rows: Vec<_> = (0..14)
        .map(|run| {
            format!(
                "x,{},9,{},1",
                ["a", "b"][run % 2],
                if [0, 2, 1, 3, 5, 7, 9].contains(&run) { 10 + run } else { 600 + run }
            )
        })
        .collect();
    let sandbox = imported(",work", 1, &rows);
    assert_eq!(advise(&sandbox, "")["best"], Value::Null);
    let outcome = sandbox.json(&["backtest", "--objective", "energy"]);
    assert_eq!(outcome["best"], outcome["ran"]);
}

#[test]
fn a_real_saving_is_found_and_lies_in_its_range() {
    let (outcome, truth) = backtest(2, 0.2, 0.6, "energy");
    let [most, least] = [0, 1].map(|end| saving(&outcome, &outcome["best_range"][end]));
    assert!(least < truth && truth < most && most - least < truth, "{truth}: {outcome:#}");
    assert!(saving(&outcome, &outcome["advised"]) > 0.7 * truth, "{truth}: {outcome:#}");
}

#[test]
fn advice_must_clear_the_noise_of_its_runs() {
    let with = |there: [u32; 3]| {
        let runs = [900, 1000, 1100].map(|joules| ("a", joules)).into_iter().chain(there.map(|joules| ("b", joules)));
        let rows: Vec<_> = runs.map(|(partition, joules)| format!("x,{partition},9,{joules},1")).collect();
        advise(&imported(",work", 1, &rows), "")
    };
    let unclear = with([790, 880, 970]);
    assert!(unclear["best"].is_null() && on(&unclear, "b")["out"] == "noise", "{unclear:#}");
    assert_eq!(with([590, 660, 730])["best"], "b");
}
