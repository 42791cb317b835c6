mod lives;

use proptest::prelude::*;

use super::*;
use crate::domain::energy::{Boundary, Microjoules, Rule, Source, Sourced};
use crate::domain::gpu_use::GpuUse;
use crate::domain::job::JobEnergy;
use crate::domain::receipt::{Share, Tally};

const DAY: i64 = 86_400;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_seconds(DAY + seconds)
}

fn row(nodes: &str, start: i64, end: i64, outcome: Outcome) -> Row {
    let (submit, start, end) = (Some(at(start - 1)), at(start), at(end));
    let attempt =
        Attempt { id: 7, node_list: nodes.into(), cores: 1, submit, start, end, outcome, ..Attempt::default() };
    Row { attempt, uid: 2001, ..Row::default() }
}

fn done(nodes: &str, start: i64, end: i64) -> Row {
    row(nodes, start, end, Outcome::Completed)
}

fn with_figure(mut row: Row, joules: f64) -> Row {
    row.attempt.joules = Some(joules);
    row
}

fn receipt(node: &str, opened: i64, restart: Option<u32>, joules: f64) -> Filed {
    let metered = Microjoules::from_joules(joules);
    let energy = Sourced { metered, ..Sourced::default() };
    let tally = Tally { energy, by_rule: [(Rule::Reserved, metered)].into(), ..Tally::default() };
    let share = Some(Share { seconds: 9.5, boundary: Boundary::NODE, tally, ..Share::default() });
    let receipt =
        Receipt { node: node.into(), job: 7, opened: at(opened), restart, uid: 2001, share, ..Receipt::default() };
    Filed { key: joules as i64, receipt }
}

fn without_share(mut filed: Filed) -> Filed {
    filed.receipt.share = None;
    filed
}

fn terms(now: i64, figure: SlurmFigure) -> Terms<'static> {
    Terms {
        now: at(now),
        listening_since: at(-1000),
        began: at(-1000),
        partial_after_seconds: 60.0,
        estimate_after_seconds: 3600.0,
        figure,
        rules: &[],
        model_for: &|_| Model::default(),
    }
}

fn decide(rows: &[Row], receipts: &[Filed], now: i64) -> Decision {
    settle(rows, receipts, &terms(now, SlurmFigure::Share))
}

#[track_caller]
fn energy(decision: &Decision) -> &JobEnergy {
    assert_eq!(decision.jobs.len(), 1);
    decision.jobs[0].0.energy.as_ref().unwrap()
}

fn totals(decision: &Decision) -> Vec<(u32, f64)> {
    decision.jobs.iter().map(|(job, _)| (job.tries, job.energy.as_ref().unwrap().joules.total())).collect()
}

#[test]
fn a_job_that_slurm_lost_is_not_charged_to_the_next_with_its_id() {
    let (rows, lost) = ([done("n1", 100, 110)], receipt("n1", 30, Some(0), 9.0));
    assert_eq!(totals(&decide(&rows, &[lost.clone(), receipt("n1", 100, Some(0), 400.0)], 110)), [(1, 400.0)]);
    // On its own, it is from a node whose clock is behind.
    assert_eq!(totals(&decide(&rows, &[lost], 110)), [(1, 9.0)]);
}

#[test]
fn a_job_is_settled_at_once_when_every_node_has_reported() {
    let decision =
        decide(&[done("n[1-2]", 0, 10)], &[receipt("n1", 0, None, 400.0), receipt("n2", 0, None, 100.0)], 10);
    assert_eq!((energy(&decision).joules.metered, energy(&decision).partial), (500.0, false));
    assert_eq!((decision.jobs[0].0.seconds, decision.awaits_slurm, decision.deadline), (9.5, false, None));
}

#[test]
fn a_silent_node_is_awaited_then_left_out_then_estimated() {
    let (rows, receipts) = ([done("n[1-2]", 0, 10)], [receipt("n1", 0, None, 5000.0)]);
    assert_eq!(decide(&rows, &receipts, 69), Decision { deadline: Some(at(70)), ..Decision::default() });
    let partial = decide(&rows, &receipts, 70);
    assert_eq!((energy(&partial).joules.total(), energy(&partial).partial), (5000.0, true));
    assert_eq!(partial.deadline, Some(at(3610)));
    let best = decide(&rows, &receipts, 3610);
    assert_eq!((energy(&best).joules.inferred, energy(&best).partial, best.deadline), (5000.0, true, None));
    let told_by_slurm = decide(&[with_figure(rows[0].clone(), 6000.0)], &receipts, 3610);
    assert_eq!(energy(&told_by_slurm).joules.inferred, 1000.0);
}

#[test]
fn two_shares_from_one_node_do_not_stand_for_a_silent_nodes_time() {
    let piece = |opened, joules| {
        let mut filed = receipt("n1", opened, None, joules);
        let share = filed.receipt.share.as_mut().unwrap();
        (share.seconds, share.partial, share.held.cores, share.node_cores) = (5.0, true, 4, 4);
        filed
    };
    let mut row = done("n[1-2]", 0, 10);
    (row.attempt.nodes, row.attempt.node_share) = (2, Some(1.0));
    let decision = decide(&[row], &[piece(0, 400.0), piece(5, 500.0)], 70);
    assert_eq!((energy(&decision).joules.total(), decision.jobs[0].0.node_seconds), (900.0, Some(20.0)));
}

#[test]
fn gpu_use_is_summed_over_nodes_and_a_modelled_part_shows_in_the_box() {
    let with_card = |node, joules, seen_seconds, busy_seconds, peak_memory_bytes| {
        let mut filed = receipt(node, 0, None, joules);
        let share = filed.receipt.share.as_mut().unwrap();
        let modelled_energy = Microjoules::from_joules(2000.0);
        let used = GpuUse { seen_seconds, busy_seconds, peak_memory_bytes, modelled_energy, ..GpuUse::default() };
        (share.boundary, share.tally.energy.inferred) = ("cpu".parse().unwrap(), modelled_energy);
        share.tally.cards.insert(0, used);
        filed
    };
    let receipts = [
        with_card("n1", 400.0, 9.0, 9.0, Some(5)),
        with_card("n2", 100.0, 1.0, 0.0, Some(7)),
        with_card("n3", 200.0, 0.0, 0.0, None),
    ];
    let decision = decide(&[done("n[1-3]", 0, 10)], &receipts, 10);
    let (energy, gpus) = (energy(&decision), energy(&decision).gpus.unwrap());
    assert_eq!((gpus.mean(), gpus.peak_memory_bytes), (Some(0.9), Some(7)));
    assert_eq!((energy.boundary.as_str(), energy.modelled_gpu_joules()), ("cpu+model", Some(6000.0)));
}

#[test]
fn no_node_is_late_while_the_service_could_not_listen() {
    let terms = Terms { listening_since: at(5000), ..terms(5010, SlurmFigure::Share) };
    assert_eq!(settle(&[done("n1", 0, 10)], &[], &terms).deadline, Some(at(5060)));
}

#[test]
fn a_node_that_no_step_reached_makes_the_job_partial_without_a_wait() {
    let receipts = [receipt("n1", 0, None, 400.0), without_share(receipt("n2", 10, None, 0.0))];
    let decision = decide(&[done("n[1-2]", 0, 10)], &receipts, 10);
    assert_eq!((energy(&decision).joules.total(), energy(&decision).partial, decision.deadline), (400.0, true, None));
}

#[test]
fn with_no_word_from_anybody_the_energy_is_unknown_and_later_modelled() {
    assert_eq!(decide(&[done("n1", 0, 10)], &[], 70).jobs[0].0.energy, None);
    let modelled = decide(&[done("n1", 0, 10)], &[], 3610);
    let JobEnergy { joules, boundary, partial, .. } = energy(&modelled);
    assert_eq!((joules.source(), boundary, *partial), (Source::Assigned, &Boundary::MODEL, true));
}

#[test]
fn shadow_mode_waits_for_slurms_figure_and_a_stacked_figure_is_never_used() {
    let (row, receipts) = (done("n1", 0, 10), [without_share(receipt("n1", 0, None, 0.0))]);
    let early = settle(std::slice::from_ref(&row), &receipts, &terms(10, SlurmFigure::WholeNodes));
    assert!(early.jobs.is_empty() && early.awaits_slurm && early.wants_steps);
    let rows = [with_figure(row, 4000.0)];
    let shadow = settle(&rows, &receipts, &terms(10, SlurmFigure::WholeNodes));
    assert_eq!(
        (energy(&shadow).joules.metered, energy(&shadow).rule, energy(&shadow).maybe_shared),
        (4000.0, Rule::Slurm, true)
    );
    assert_eq!(settle(&rows, &receipts, &terms(100, SlurmFigure::Stacked)).jobs[0].0.energy, None);
}

#[test]
fn the_restart_count_tells_a_requeue_from_a_reused_id() {
    let rows = [done("n1", 0, 10), done("n1", 20, 30)];
    let second = |restart| [receipt("n1", 0, Some(0), 100.0), receipt("n1", 20, restart, 50.0)];
    assert_eq!(totals(&decide(&rows, &second(Some(1)), 30)), [(2, 150.0)]);
    assert_eq!(totals(&decide(&rows, &second(Some(0)), 30)), [(1, 100.0), (1, 50.0)]);
}

#[test]
fn without_a_count_the_earlier_rows_state_tells() {
    let receipts = [receipt("n1", 0, None, 100.0), receipt("n1", DAY, None, 50.0)];
    let after = |outcome| totals(&decide(&[row("n1", 0, 10, outcome), done("n1", DAY, DAY + 10)], &receipts, DAY + 10));
    assert_eq!(after(Outcome::Requeued), [(2, 150.0)]);
    assert_eq!(after(Outcome::Completed), [(1, 100.0), (1, 50.0)]);
}

#[test]
fn a_receipt_that_is_ahead_of_its_row_waits_for_it() {
    let receipts = [receipt("n1", 0, Some(0), 100.0), receipt("n1", 20, Some(1), 50.0)];
    let decision = decide(&[row("n1", 0, 10, Outcome::Requeued)], &receipts, 30);
    assert_eq!((totals(&decision), decision.awaits_slurm), (vec![(1, 100.0)], true));
    assert_eq!(decision.jobs[0].1.recorded_on, None);
}

#[test]
fn the_receipt_of_a_job_that_reuses_the_id_is_not_added_to_the_earlier_job() {
    let receipts = [receipt("n1", 0, Some(0), 100.0), receipt("n1", 20, Some(0), 50.0)];
    let decision = decide(&[done("n1", 0, 10)], &receipts, 30);
    assert_eq!((totals(&decision), decision.awaits_slurm), (vec![(1, 100.0)], true));
    let runaway = Row { stage: Stage::Running, ..done("n1", 0, 0) };
    assert_eq!(totals(&decide(&[runaway, done("n1", 20, 30)], &receipts, 30)), [(1, 50.0)]);
}

#[test]
fn a_job_whose_start_slurmctld_forgot_keeps_its_energy() {
    let forgotten = Row { stage: Stage::NeverRan, ..row("None assigned", 0, 10, Outcome::Cancelled) };
    assert_eq!(totals(&decide(&[forgotten], &[receipt("n1", 2, Some(0), 100.0)], 10)), [(1, 100.0)]);
}

#[test]
fn a_receipt_of_another_user_or_node_or_day_is_not_counted() {
    let mut other_user = receipt("n1", 0, None, 1.0);
    other_user.receipt.uid = 2002;
    let receipts =
        [other_user, receipt("n9", 0, None, 2.0), receipt("n1", DAY, None, 4.0), receipt("n1", 0, None, 8.0)];
    assert_eq!(totals(&decide(&[done("n1", 0, 10)], &receipts, 10)), [(1, 8.0)]);
}

#[test]
fn a_job_that_never_ran_is_no_job_unless_an_earlier_attempt_did() {
    let never = Row { stage: Stage::NeverRan, ..row("None assigned", 20, 20, Outcome::Cancelled) };
    assert_eq!(decide(std::slice::from_ref(&never), &[], 9999), Decision::default());
    let decision = decide(&[row("n1", 0, 10, Outcome::Requeued), never], &[receipt("n1", 0, Some(0), 100.0)], 20);
    let (job, settlement) = &decision.jobs[0];
    assert_eq!((job.outcome, job.tries, settlement.recorded_on), (Outcome::Cancelled, 1, Some(at(19))));
}

#[test]
fn a_job_that_shrank_is_one_attempt_on_all_the_nodes_that_it_had() {
    let mut large = row("n[1-2]", 0, 5, Outcome::Requeued);
    large.attempt.resized = true;
    let decision =
        decide(&[large, done("n1", 5, 10)], &[receipt("n1", 0, None, 400.0), receipt("n2", 0, None, 50.0)], 10);
    assert_eq!((totals(&decision), energy(&decision).partial), (vec![(1, 450.0)], false));
}

#[test]
fn history_is_taken_in_at_once_and_gets_no_record() {
    let decision = decide(&[with_figure(done("n1", -5000, -4000), 900.0)], &[], -1000);
    assert_eq!((energy(&decision).maybe_shared, decision.jobs[0].1.recorded_on, decision.deadline), (true, None, None));
}

#[test]
fn results_come_from_every_node_of_the_last_attempt_and_the_comment_from_the_start() {
    let mut rows = [row("n1", 0, 10, Outcome::Requeued), done("n[1-2]", 20, 30)];
    rows[1].attempt.comment = "ra:0.1".into();
    let mut receipts =
        [receipt("n1", 0, Some(0), 1.0), receipt("n1", 20, Some(1), 2.0), receipt("n2", 20, Some(1), 3.0)];
    for (filed, reported) in receipts.iter_mut().zip(["latency:1s", "acc:0.99", "work:5MB"]) {
        filed.receipt.tags.reported = reported.into();
    }
    assert_eq!(decide(&rows, &receipts, 30).jobs[0].0.tags.ra, Some(0.1));
    receipts[1].receipt.tags.comment = Some("ra:0.9".into());
    let tags = decide(&rows, &receipts, 30).jobs.remove(0).0.tags;
    assert_eq!(
        (tags.ra, tags.acc, tags.work.unwrap().amount, tags.latency_seconds),
        (Some(0.9), Some(0.99), 5.0, None)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn each_receipt_counts_once_whatever_the_order_and_the_skew(
        order in Just((0..6).collect::<Vec<i64>>()).prop_shuffle(),
        skews in [-4_i64..9, -4..9],
    ) {
        let rows = [row("n[0-1]", 0, 10, Outcome::Requeued), row("n[0-1]", 20, 30, Outcome::Requeued), done("n[0-1]", 40, 50)];
        let sent = |&index: &i64| {
            let (attempt, node) = (index / 2, index % 2);
            receipt(&format!("n{node}"), attempt * 20 + skews[node as usize], Some(attempt as u32), f64::from(1 << index))
        };
        let decision = decide(&rows, &order.iter().map(sent).collect::<Vec<_>>(), 50);
        let joules: Vec<_> = decision.jobs[0].1.attempts.iter().map(|attempt| attempt.joules).collect();
        prop_assert_eq!(joules, [Some(3.0), Some(12.0), Some(48.0)]);
    }
}
