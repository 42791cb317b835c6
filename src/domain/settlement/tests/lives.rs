//! Jobs that do more than start and end.

use super::*;

/// The run time of a job that Slurm calls suspended for `suspended` of its `span`, and its node counted `seconds` of.
fn run_time(span: i64, suspended: f64, seconds: f64) -> f64 {
    let (mut row, mut filed) = (done("n1", 0, span), receipt("n1", 0, Some(0), 8240.0));
    row.attempt.suspended_seconds = suspended;
    let share = filed.receipt.share.as_mut().unwrap();
    (share.start.at, share.end.at, share.seconds) = (at(0), at(span), seconds);
    decide(&[row], &[filed], span).jobs[0].0.seconds
}

#[test]
fn a_suspension_is_taken_off_the_run_time_once() {
    assert_eq!(run_time(38, 17.0, 20.6), 20.6);
    // Twenty time slices of 30 s, each with two seconds' notice.
    assert_eq!(run_time(1200, 600.0, 640.0), 640.0);
    // Resumed within the notice.
    assert_eq!(run_time(20, 2.0, 20.0), 20.0);
}

#[test]
fn a_suspension_that_the_node_missed_is_taken_from_slurm() {
    assert_eq!([57.0, 55.0].map(|counted| run_time(57, 30.0, counted)), [27.0; 2]);
}

#[test]
fn a_date_in_place_of_the_suspended_time_is_passed_over() {
    assert_eq!(run_time(38, 1_798_227_784.0, 20.6), 20.6);
}

#[test]
fn a_job_that_shrank_was_suspended_for_as_long_as_all_its_rows() {
    let (mut large, mut small) = (row("n[1-2]", 0, 50, Outcome::Requeued), with_figure(done("n1", 50, 100), 900.0));
    (large.attempt.resized, large.attempt.suspended_seconds, small.attempt.suspended_seconds) = (true, 30.0, 10.0);
    assert_eq!(decide(&[large, small], &[], 200).jobs[0].0.seconds, 60.0);
}
