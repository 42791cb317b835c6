use jiff::tz::TimeZone;

use super::*;

fn hours(from: i64, until: i64) -> Interval {
    Interval::new(Timestamp::from_seconds(from * 3600), Timestamp::from_seconds(until * 3600))
}

fn factor(number: u32, kind: Kind, partition: Option<&str>, during: Interval, value: f64) -> (Factor, Vec<Span>) {
    let spans = vec![Span { during, value }];
    let partition = partition.map(String::from);
    (Factor { number: Some(number), partition, ..Factor::new(kind, String::new(), &spans) }, spans)
}

fn one_kwh(factors: &Factors, partition: &str, during: Interval) -> Footprint {
    let mut footprint = Footprint::default();
    factors.of(partition).charge(JOULES_PER_KWH, during, &mut footprint);
    footprint
}

#[test]
fn a_later_factor_lies_over_an_earlier_and_a_partitions_own_over_both() {
    let factors = Factors::new(vec![
        factor(1, Kind::Carbon, Some("hydro"), Interval::ALWAYS, 10.0),
        factor(2, Kind::Carbon, None, Interval::ALWAYS, 100.0),
        factor(3, Kind::Carbon, None, hours(1, 2), 500.0),
        factor(4, Kind::Pue, None, Interval::ALWAYS, 1.5),
    ]);
    let grams = |partition| one_kwh(&factors, partition, hours(0, 4)).get(Kind::Carbon).unwrap().round();
    assert_eq!(grams("cpu"), 300.0);
    assert_eq!(factors.used().iter().map(|factor| factor.number.unwrap()).collect::<Vec<_>>(), [2, 3, 4]);
    assert_eq!(grams("hydro"), 15.0);
}

#[test]
fn time_without_a_factor_makes_the_sum_unknown() {
    let factors = Factors::new(vec![factor(1, Kind::Price, None, hours(0, 3), 0.2)]);
    let footprint = one_kwh(&factors, "", hours(0, 4));
    assert_eq!((footprint.get(Kind::Price), footprint.uncovered_joules(Kind::Price)), (None, 0.9e6));
    assert!(one_kwh(&factors, "", hours(0, 3)).get(Kind::Price).is_some());
}

#[test]
fn a_factor_of_zero_that_ends_does_not_cover_a_run_with_no_date() {
    let price = |during| {
        let mut sum = Footprint::default();
        Factors::new(vec![factor(1, Kind::Price, None, during, 0.0)]).of("").charge_undated(1.0, &mut sum);
        sum.get(Kind::Price)
    };
    assert_eq!([price(Interval::ALWAYS), price(Interval::between(None, Some(hours(0, 3).end)))], [Some(0.0), None]);
}

#[test]
fn only_a_change_to_the_past_restates() {
    let now = hours(10, 10).start;
    let effect = |during, value| {
        Effect::of_last(
            &[factor(1, Kind::Pue, None, hours(2, 20), 1.2), factor(2, Kind::Pue, None, during, value)],
            now,
        )
    };
    assert_eq!(effect(hours(3, 5), 1.2), Effect::Nothing);
    assert_eq!(effect(hours(0, 2), 1.3), Effect::Extends);
    assert_eq!(effect(hours(10, 30), 1.3), Effect::Extends);
    assert_eq!(effect(hours(0, 30), 1.3), Effect::Restates(hours(2, 2).start));
}

#[test]
fn hourly_readings_have_gaps_and_a_tariff_has_none() {
    let spans = |starts: &[i64]| -> Vec<_> {
        let samples =
            starts.iter().map(|&hour| Sample { from: hours(hour, hour).start, until: None, value: Some(1.0) });
        spans_of(&samples.collect::<Vec<_>>(), &TimeZone::UTC).iter().map(|span| span.during).collect()
    };
    assert_eq!(spans(&[0, 1, 5]), [hours(0, 1), hours(1, 2), hours(5, 6)]);
    assert_eq!(spans(&[0, 1, 2, 26, 50, 51])[2..4], [hours(2, 3), hours(26, 27)]);
    assert_eq!(spans(&[0, 1, 2, 26, 50])[2..4], [hours(2, 26), hours(26, 50)]);
    assert_eq!(spans(&[0, 31 * 24]), [hours(0, 31 * 24), hours(31 * 24, 59 * 24)]);
}
