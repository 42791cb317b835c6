//! Jobs that do more than start and end.

use super::*;
use crate::domain::metric::{MetricSettings, Note, Score};
use crate::domain::receipt::GpuClaim;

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
fn a_node_that_slurm_suspends_late_does_not_lengthen_the_run() {
    let seconds = |suspended, counted: [f64; 2]| {
        let mut row = done("n[1-2]", 0, 37);
        row.attempt.suspended_seconds = suspended;
        let mut receipts = ["n1", "n2"].map(|node| receipt(node, 0, Some(0), 900.0));
        for (filed, seconds) in receipts.iter_mut().zip(counted) {
            let share = filed.receipt.share.as_mut().unwrap();
            (share.start.at, share.end.at, share.seconds) = (at(0), at(37), seconds);
        }
        decide(&[row], &receipts, 37).jobs[0].0.seconds
    };
    assert_eq!([seconds(30.0, [9.0, 19.0]), seconds(0.0, [9.0, 19.0])], [9.0, 19.0]);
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

/// As slurmctld leaves a run of `* * * * *`: submitted again as the one before ends, and requeued at its own end.
fn cron_row(minute: i64) -> Row {
    let mut row = row("n1", minute * 60 + 1, minute * 60 + 11, Outcome::Requeued);
    (row.attempt.submit, row.eligible) = (Some(at(minute * 60 - 49)), at(minute * 60));
    row
}

fn waiting(row: Row) -> Row {
    Row { stage: Stage::Waiting, ..row }
}

fn cron_receipt(minute: i64) -> Filed {
    Filed { key: minute, ..receipt("n1", minute * 60 + 1, Some(minute as u32), 207.0) }
}

#[test]
fn each_run_of_a_scrontab_entry_is_a_job_with_its_own_outcome_and_record() {
    let mut rows: Vec<_> = (0..200).map(cron_row).chain([waiting(cron_row(200))]).collect();
    rows[3].script_outcome = Outcome::Failed;
    let decision = decide(&rows, &(0..200).map(cron_receipt).collect::<Vec<_>>(), 11_960);
    assert_eq!((totals(&decision), decision.awaits_slurm), (vec![(1, 207.0); 200], false));
    for (minute, (job, settlement)) in decision.jobs.iter().enumerate() {
        assert_eq!(job.outcome, if minute == 3 { Outcome::Failed } else { Outcome::Completed });
        assert_eq!((job.queued_seconds, settlement.recorded_on), (Some(1.0), rows[minute].attempt.submit));
    }
}

#[test]
fn a_scrontab_run_that_was_interrupted_is_one_job_with_its_next_attempt() {
    let mut again = cron_row(2);
    (again.attempt.submit, again.eligible) = (Some(at(11)), at(11 + 110));
    let second = Filed { key: 2, ..receipt("n1", 121, Some(1), 100.0) };
    // Preemption and a node's failure leave their own states on the row.
    for outcome in [Outcome::Requeued, Outcome::Cancelled, Outcome::Failed] {
        let mut rows = [cron_row(0), again.clone(), waiting(cron_row(3))];
        rows[0].attempt.outcome = outcome;
        let decision = decide(&rows, &[cron_receipt(0), second.clone()], 140);
        assert_eq!((totals(&decision), decision.jobs[0].0.outcome), (vec![(2, 307.0)], Outcome::Completed));
    }
}

#[test]
fn a_job_that_is_requeued_to_a_whole_minute_by_chance_stays_one_job() {
    let tries = |rows: &[Row]| totals(&decide(rows, &[0, 1].map(cron_receipt), 80));
    let from_sbatch = [0, 1].map(|minute| Row { has_command_line: true, ..cron_row(minute) });
    let from_the_api = [Row { eligible: at(-49), ..cron_row(0) }, cron_row(1)];
    assert_eq!([tries(&from_sbatch), tries(&from_the_api)], [[(2, 414.0)]; 2]);
}

#[test]
fn a_script_that_slurm_repeats_because_it_succeeded_is_a_job_each_time() {
    let jobs = |is_requeued_on_success, script_outcome| {
        let repeated =
            |minute| Row { has_command_line: true, is_requeued_on_success, script_outcome, ..cron_row(minute) };
        let rows: Vec<_> = (0..10).map(repeated).chain([waiting(repeated(10))]).collect();
        totals(&decide(&rows, &(0..10).map(cron_receipt).collect::<Vec<_>>(), 560))
    };
    assert_eq!(jobs(true, Outcome::Completed), [(1, 207.0); 10]);
    // One that asks to go on from a checkpoint, by another exit code or by `scontrol requeue`, is not done.
    assert_eq!([jobs(true, Outcome::Failed), jobs(false, Outcome::Completed)], [[(10, 2070.0)]; 2]);
}

/// Settles an entry as the service does, once a minute. Gives each run's joules, and the most rows that it read.
fn follow_entry(minutes: i64, receipt_of: impl Fn(i64) -> Option<Filed>) -> (Vec<Option<f64>>, usize) {
    let (mut horizon, mut most_rows, mut stored) = (None, 0, BTreeMap::new());
    for minute in 1..=minutes {
        let mut rows: Vec<_> = (0..minute).map(cron_row).chain([waiting(cron_row(minute))]).collect();
        rows.retain(|row| row.attempt.submit >= horizon);
        let receipts: Vec<_> =
            (0..minute).filter_map(&receipt_of).filter(|it| Some(it.receipt.opened) >= horizon).collect();
        let decision = decide(&rows, &receipts, minute * 60 - 40);
        stored
            .extend(decision.jobs.iter().map(|(job, _)| (job.start, job.energy.as_ref().map(|it| it.joules.total()))));
        (horizon, most_rows) = (decision.horizon.or(horizon), most_rows.max(rows.len()));
    }
    (stored.into_values().collect(), most_rows)
}

#[test]
fn an_old_entry_is_settled_from_its_latest_rows_alone() {
    assert_eq!(follow_entry(200, |minute| Some(cron_receipt(minute))), (vec![Some(207.0); 200], 12));
}

#[test]
fn the_horizon_waits_for_a_run_whose_node_is_silent() {
    let (joules, most_rows) = follow_entry(200, |minute| (minute != 5).then(|| cron_receipt(minute)));
    // The model stands in after an hour.
    assert_eq!((joules.iter().flatten().count(), most_rows), (200, 62));
}

#[test]
fn the_horizon_parts_no_run_from_a_receipt_whose_clock_is_off() {
    for skew in [-55, -20, 12] {
        let skewed = |minute| {
            let mut filed = cron_receipt(minute);
            filed.receipt.opened = filed.receipt.opened.plus_seconds(if minute % 3 == 0 { skew.into() } else { 0.0 });
            Some(filed)
        };
        let rows: Vec<_> = (0..40).map(cron_row).chain([waiting(cron_row(40))]).collect();
        let whole = decide(&rows, &(0..40).filter_map(skewed).collect::<Vec<_>>(), 2360);
        let joules: Vec<_> =
            whole.jobs.iter().map(|(job, _)| job.energy.as_ref().map(|it| it.joules.total())).collect();
        assert_eq!(follow_entry(40, skewed).0, joules, "{skew} s");
    }
}

#[test]
fn each_account_pays_for_the_attempts_that_ran_under_it() {
    let mut rows = [row("n1", 0, 10, Outcome::Requeued), done("n1", 20, 30)];
    (rows[0].attempt.account, rows[1].attempt.account) = ("physics".into(), "chemistry".into());
    let decision = decide(&rows, &[receipt("n1", 0, Some(0), 4000.0), receipt("n1", 20, Some(1), 70.0)], 30);
    let accounts: Vec<_> = decision.jobs.iter().map(|(job, _)| job.account.as_str()).collect();
    assert_eq!((accounts, totals(&decision)), (vec!["physics", "chemistry"], vec![(1, 4000.0), (1, 70.0)]));
    assert!(!decision.awaits_slurm && decision.jobs.iter().all(|(_, settlement)| settlement.recorded_on.is_some()));
    assert!(!rows[1].attempt.continues(&rows[0].attempt), "as an import sees them");
}

#[test]
fn a_row_that_lost_its_uid_takes_its_owner_from_the_receipts() {
    let settled = |user: &str| {
        let mut row = Row { uid: 0, ..with_figure(done("n1", 0, 10), 400.0) };
        row.attempt.user = user.into();
        let mut earlier_jobs = receipt("n1", -500, Some(0), 9.0);
        earlier_jobs.receipt.uid = 2002;
        let (job, _) = decide(&[row], &[earlier_jobs, receipt("n1", 0, Some(0), 399.0)], 100).jobs.remove(0);
        (job.user, job.energy.unwrap().joules.total())
    };
    assert_eq!(settled("alice"), ("alice".into(), 399.0));
    assert_eq!(settled(""), ("2001".into(), 399.0));
    assert_eq!(settled("root"), ("root".into(), 400.0));
}

#[test]
fn slurms_figure_is_in_the_ledgers_only_if_our_plugin_gave_it() {
    let in_ledgers = |start, figure| {
        energy(&settle(&[with_figure(done("n1", start, start + 10), 400.0)], &[], &terms(100, figure))).in_ledgers
    };
    assert!(in_ledgers(0, SlurmFigure::Share));
    assert!(!in_ledgers(0, SlurmFigure::WholeNodes) && !in_ledgers(-5000, SlurmFigure::Share));
}

#[test]
fn a_job_without_a_receipt_says_that_its_tags_are_unknown_and_sets_no_standard() {
    let score = |start, receipts: &[Filed]| {
        let decision = decide(&[with_figure(done("n1", start, start + 10), 400.0)], receipts, 100);
        Score::alone(&decision.jobs[0].0, &MetricSettings::default())
    };
    let lost = score(0, &[]);
    assert_eq!((lost.is_good(), lost.notes), (false, vec![Note::TagsUnknown]));
    assert!(score(0, &[without_share(receipt("n1", 0, None, 0.0))]).is_good());
    assert!(score(-5000, &[]).is_good(), "a job from before the service had no such tags");
}

#[test]
fn gpus_that_slurm_does_not_count_are_counted_from_the_receipts() {
    let holding = |node, opened, claims: &[(u32, u32, u32)]| {
        let mut filed = receipt(node, opened, None, 400.0);
        let share = filed.receipt.share.as_mut().unwrap();
        (share.partial, share.held.gpus) =
            (true, claims.iter().map(|&(card, parts, of)| GpuClaim { card, parts, of }).collect());
        filed
    };
    let gpus = |row: Row, receipts: &[Filed]| decide(&[row], receipts, 10).jobs[0].0.gpus;
    let two = [(0, 1, 1), (1, 1, 1)];
    // The second receipt of n1 is from after it lost its ledger.
    let receipts = [holding("n1", 0, &two), holding("n1", 5, &two), holding("n2", 0, &[(0, 3, 7)])];
    assert_eq!(gpus(done("n[1-2]", 0, 10), &receipts), 3);
    assert_eq!(gpus(done("n1", 0, 10), &[holding("n1", 0, &[(128, 2, 2), (130, 1, 2)])]), 3);
    let mut counted = done("n[1-2]", 0, 10);
    counted.attempt.gpus = 4;
    assert_eq!(gpus(counted, &receipts), 4);
}
