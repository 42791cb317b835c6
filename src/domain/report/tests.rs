use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::domain::energy::Microjoules;
use crate::domain::factors::Factors;
use crate::domain::receipt::Accounts;
use crate::domain::time::{HalfHour, Interval, Timestamp};

fn job(key: &str, start: i64, end: i64, joules: f64) -> Usage<'_> {
    let during = Some(Interval::new(Timestamp::from_seconds(start), Timestamp::from_seconds(end)));
    let sourced = Sourced { metered: joules, ..Sourced::default() };
    Usage { key, during, joules: Some(sourced), booked_joules: joules, boundary: "node", ..Usage::default() }
}

fn totals(window: Interval, step: Option<Step>, spread: Option<Spread>, fill: impl Fn(&mut Tally<'_>)) -> Totals {
    let factors = Factors::new(Vec::new());
    let mut tally = Tally::new(&factors, Calendar::new(window, step, TimeZone::UTC));
    fill(&mut tally);
    tally.finish(spread, usize::MAX)
}

#[test]
fn measured_half_hours_decide_the_split_and_not_the_run_time() {
    let by_half_hour = [(HalfHour(47), 100.0), (HalfHour(48), 900.0)];
    let job = Usage { by_half_hour: &by_half_hour, ..job("a", 86_000, 86_800, 1000.0) };
    let rows = totals(Interval::ALWAYS, Some(Step::Day), None, |tally| tally.add_job(&job)).rows;
    let found: Vec<_> = rows.iter().map(|row| (row.period.as_deref().unwrap(), row.amount.joules.unwrap())).collect();
    assert_eq!(found, [("1970-01-01", 100.0), ("1970-01-02", 900.0)]);
}

#[test]
fn spreading_idle_charges_the_rows_with_all_that_is_settled() {
    let joules = Microjoules::from_joules;
    let meter = Sourced { metered: joules(1000.0), ..Sourced::default() };
    let accounts = Accounts { meter, jobs: joules(500.0), idle: joules(520.0), system: joules(-20.0) };
    for (spread, expected) in
        [(Spread::Energy, [675.0, 225.0]), (Spread::CoreHours, [400.0, 500.0]), (Spread::Equal, [550.0, 350.0])]
    {
        let totals = totals(Interval::ALWAYS, None, Some(spread), |tally| {
            tally.add_job(&Usage { core_hours: 1.0, ..job("a", 0, 60, 300.0) });
            tally.add_job(&Usage { core_hours: 4.0, ..job("b", 0, 60, 100.0) });
            tally.add_books(HalfHour(0), &accounts);
        });
        assert_eq!(totals.rows.iter().map(|row| row.charged.unwrap().joules.unwrap()).collect::<Vec<_>>(), expected);
        let books = totals.cluster.unwrap();
        assert_eq!(
            [books.jobs_j, books.unsettled_j, books.idle_j, books.system_j, books.meter_j],
            [400.0, 100.0, 520.0, -20.0, 1000.0]
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn however_time_is_cut_every_joule_is_counted_once(
        jobs in prop::collection::vec((0..9_000_000i64, prop_oneof![Just(0), 0..5_000_000i64], 1.0..1e9), 1..20),
        cut in 0..14_000_000i64,
    ) {
        let cut = Some(Timestamp::from_seconds(cut));
        let fill = |tally: &mut Tally<'_>| jobs.iter().for_each(|&(start, length, joules)| tally.add_job(&job("a", start, start + length, joules)));
        let halves = [Interval::between(None, cut), Interval::between(cut, None)];
        let rows = halves.into_iter().flat_map(|window| totals(window, Some(Step::Month), None, fill).rows);
        let (counted, used) = (rows.map(|row| row.amount.joules.unwrap()).sum::<f64>(), jobs.iter().map(|job| job.2).sum::<f64>());
        prop_assert!((counted / used - 1.0).abs() < 1e-9);
    }
}
