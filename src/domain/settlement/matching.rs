//! Which attempt a receipt belongs to, and which job an attempt.

use super::run::{Run, SLACK_SECONDS};
use super::{Filed, Row, Stage, crontab};
use crate::domain::accounting::Attempt;
use crate::domain::hostlist;
use crate::domain::job::Outcome;

/// The runs, oldest first, and whether a receipt fits none of them.
pub(super) fn runs<'a>(rows: &'a [Row], receipts: &'a [Filed]) -> (Vec<Run<'a>>, bool) {
    let mut runs = without_receipts(rows);
    let nearest = |filed: &'a Filed| {
        // A scrontab entry has thousands of runs. Each has ended by the time that the next is submitted.
        let submitted_by =
            |slack| runs.partition_point(|run| run.attempt.submit <= Some(filed.receipt.opened.plus_seconds(slack)));
        let near = submitted_by(-SLACK_SECONDS - 1.0).saturating_sub(1)..submitted_by(SLACK_SECONDS);
        let fits = near.filter_map(|index| Some((runs[index].distance(&filed.receipt)?, index, filed)));
        // Of two that fit alike, the earlier is a row that slurmctld forgot to close.
        fits.rev().min_by(|a, b| a.0.total_cmp(&b.0))
    };
    let mut fits: Vec<_> = receipts.iter().filter_map(nearest).collect();
    fits.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut matched = 0;
    for (_, index, filed) in fits {
        if !runs[index].is_anothers(&filed.receipt) {
            runs[index].take(filed);
            matched += 1;
        }
    }
    for run in &mut runs {
        run.receipts.sort_by_key(|filed| (&filed.receipt.node, filed.receipt.opened));
    }
    (runs, matched < receipts.len())
}

fn without_receipts(rows: &[Row]) -> Vec<Run<'_>> {
    let mut runs: Vec<Run<'_>> = Vec::new();
    for sizes in rows.split_inclusive(|row| !row.attempt.resized) {
        let (Some(first), Some(row)) = (sizes.first(), sizes.last()) else { continue };
        let started = sizes.iter().filter(|size| matches!(size.stage, Stage::Running | Stage::Ended));
        let requeued = runs.last().filter(|earlier| earlier.attempt.outcome == Outcome::Requeued);
        runs.push(Run {
            row,
            stage: row.stage,
            attempt: Attempt {
                start: first.attempt.start,
                submit: first.attempt.submit,
                suspended_seconds: sizes.iter().map(|size| size.attempt.suspended_seconds).sum(),
                ..row.attempt.clone()
            },
            nodes: started.flat_map(|size| hostlist::expand(&size.attempt.node_list).unwrap_or_default()).collect(),
            receipts: Vec::new(),
            owner: row.owner(),
            due: None,
            restart: row.restart,
            least_restart: requeued.map_or(0, |earlier| earlier.least_restart + 1),
        });
    }
    crontab::mark(&mut runs);
    runs
}
