//! What each lever is said to offer.

use serde_json::Value;
use slurm_ratio::domain::energy::{Microjoules, Sourced};
use slurm_ratio::domain::job::{Job, Outcome};
use slurm_ratio::domain::receipt::{Accounts, Balance, Message};
use slurm_ratio::domain::time::{HalfHour, Timestamp};
use slurm_ratio::store::Store;

use super::{KWH, NEW_YEAR, capped, lever, on, run, savings, stored};
use crate::sandbox::{Sandbox, assert_near};

fn offer(sandbox: &Sandbox, name: &str, args: &[&str]) -> Value {
    lever(&savings(sandbox, args)["on_offer"], name)["kwh"].clone()
}

/// Ten runs of 10 kWh, five of 9 kWh at 250 W, and five of 7 kWh at 150 W that take 30% longer.
fn tried() -> impl Iterator<Item = Job> {
    (0..20).map(|day| match day % 4 {
        1 => capped(250, 1.05, run(day, 9.0)),
        3 => capped(150, 1.3, run(day, 7.0)),
        _ => run(day, 10.0),
    })
}

#[test]
fn what_was_never_tried_is_unknown() {
    let sandbox = stored((0..5).map(|day| run(day, 10.0)));
    for name in ["other_partitions", "operating_points", "idle_nodes"] {
        assert_eq!(offer(&sandbox, name, &[]), Value::Null, "{name}");
    }
    let sandbox =
        stored((0..10).map(|day| if day % 2 == 0 { run(day, 10.0) } else { capped(200, 1.0, run(day, 10.0)) }));
    assert_eq!(offer(&sandbox, "operating_points", &[]), 0.0);
}

#[test]
fn a_setting_is_offered_within_the_partitions_slowdown() {
    let sandbox = stored(tried());
    assert_near(&offer(&sandbox, "operating_points", &[]), 10.0);
    sandbox.write("ratio.toml", "[tuning.partition.gpu]\ngpu-watts = [250, 150]\nmax-slowdown = 1.5");
    assert_near(&offer(&sandbox, "operating_points", &[]), 10.0 * 3.0 + 5.0 * 2.0);
    assert_eq!(savings(&sandbox, &[])["largest"][0]["setting"], "150W");
}

#[test]
fn no_joule_is_offered_twice() {
    let failed = Job { outcome: Outcome::Failed, ..run(20, 50.0) };
    let sandbox = stored(tried().chain([failed]).chain((21..25).map(|day| on("new", run(day, 6.0)))));
    // The ten plain runs do best to move. Their cap is not offered too, nor is a move for the failed job.
    for (name, kwh) in [("unfinished", 50.0), ("other_partitions", 40.0), ("operating_points", 0.0)] {
        assert_near(&offer(&sandbox, name, &[]), kwh);
    }
    let answer = savings(&sandbox, &[]);
    assert_near(&answer["on_offer"]["total"]["kwh"], 90.0);
    assert_near(&answer["used"]["kwh"], 254.0);
    assert_near(&offer(&sandbox, "unfinished", &["-E", "2025-01-21T11:30"]), 25.0);
}

#[test]
fn only_half_hours_with_no_job_count_for_powering_down() {
    let sandbox = stored([run(0, 1.0)]);
    let store = Store::open(&sandbox.path("db")).unwrap();
    // Each half-hour has its kWh of jobs and of idle. The node n2 began a new ledger in its second.
    let books = [("n1", 0, [(0.0, 0.1), (0.5, 0.05), (0.0, 0.1)]), ("n2", 0, [(0.0, 0.2), (0.0, 0.1), (0.0, 0.0)])];
    for (node, ledger, periods) in books.into_iter().chain([("n2", 1, [(0.0, 0.0), (0.3, 0.0), (0.0, 0.2)])]) {
        let periods = periods.into_iter().zip(NEW_YEAR / 1800..).map(|(kwh, half_hour)| {
            let [jobs, idle] = <[f64; 2]>::from(kwh).map(|kwh| Microjoules::from_joules(kwh * KWH));
            let meter = Sourced { metered: jobs + idle, ..Sourced::default() };
            (HalfHour(half_hour), Accounts { meter, jobs, idle, ..Accounts::default() })
        });
        let balance =
            Balance { node: node.into(), ledger: Timestamp(ledger), periods: periods.collect(), ..Balance::default() };
        store.take(&Message::Balance(Box::new(balance)), Timestamp(0)).unwrap();
    }
    assert_near(&offer(&sandbox, "idle_nodes", &[]), 0.6);
    assert_near(&offer(&sandbox, "idle_nodes", &["-S", "2025-01-01T00:15"]), 0.45);
    assert_eq!(offer(&sandbox, "idle_nodes", &["-A", "physics"]), Value::Null);
    sandbox.ok(&["prune", "--before", "2025-01-01T01:00"]);
    assert_near(&offer(&sandbox, "idle_nodes", &[]), 0.3);
    assert!(sandbox.ok(&["savings"]).contains("Idle nodes count only since 2025-01-01T01:00"));
    assert_eq!(offer(&sandbox, "idle_nodes", &["-E", "2025-01-01T01:00"]), Value::Null);
}

#[test]
fn a_table_of_identical_hardware_offers_nothing_and_achieves_nothing() {
    let mut state = 15_u64;
    let mut draw = |below: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % below
    };
    let mut table = String::from("app,partition,tune,elapsed_s,energy_j,end\n");
    for (hour, app) in (0..60).flat_map(|hour| (0..30).map(move |app| (hour, app))) {
        let (partition, tune) = if hour < 4 { (0, 0) } else { (draw(2), draw(3)) };
        let (tune, seconds) = (["", "250W", "200W"][tune as usize], 600 + draw(20 * (app + 1)));
        table += &format!("app{app},p{partition},{tune},{seconds},{},{}\n", 300 * seconds, NEW_YEAR + hour * 3600);
    }
    let sandbox = Sandbox::new();
    sandbox.write("runs.csv", table).ok(&["import", "runs.csv"]);
    let answer = savings(&sandbox, &[]);
    for name in ["other_partitions", "operating_points"] {
        assert_eq!(lever(&answer["on_offer"], name)["joules"], 0.0, "{answer:#}");
    }
    for name in ["tuning", "manual_moves"] {
        assert_eq!(lever(&answer["achieved"], name)["verdict"], "unproven", "{answer:#}");
    }
    assert!(answer["achieved"]["total"]["joules"].is_null() && answer["achieved"]["apps"][0].is_null());
}

#[test]
fn a_trend_is_not_offered_as_a_better_partition() {
    let falling = |day| run(day, 10.0 - 0.08 * f64::from(day));
    let sandbox = stored((0..60).map(|day| if day < 30 { falling(day) } else { on("new", falling(day)) }));
    assert_eq!(offer(&sandbox, "other_partitions", &[]), 0.0);
}

#[test]
fn energy_that_may_be_other_jobs_too_is_named() {
    let mut shared = run(0, 2.0);
    shared.energy.as_mut().unwrap().maybe_shared = true;
    assert_near(&savings(&stored([shared, run(1, 5.0)]), &[])["maybe_shared_j"], 2.0 * KWH);
}
