//! Slurm's figure for whole nodes is a job's own only if the job held all of their CPUs, which slurmctld knows.
//! It also knows how many of them are one core, for the model.

use super::surveyor::Survey;
use crate::domain::accounting::Attempt;
use crate::domain::hostlist;
use crate::domain::job::JobEnergy;
use crate::domain::settlement::{Decision, Row, Stage};
use crate::domain::time::Timestamp;

pub fn describe_nodes(rows: &mut [Row], survey: &Survey) {
    for attempt in rows.iter_mut().map(|row| &mut row.attempt) {
        let Some(cpus) = cpus_of_nodes(attempt, survey) else { continue };
        attempt.exclusive = u64::from(attempt.cores) >= cpus;
        attempt.hardware.cpus = (cpus / u64::from(attempt.nodes.max(1))) as u32;
        attempt.hardware.is_exact = true;
        let first = hostlist::first(&attempt.node_list);
        attempt.hardware.threads_per_core = first.and_then(|node| survey.layout.node_threads.get(&node).copied());
    }
}

/// Whether a job would be called `maybe_shared`, or be modelled on a guess, only because slurmctld has not described
/// its nodes yet. A node that a survey from after `queued` lacks is gone, and there is nothing to wait for.
pub fn awaits_survey(decision: &Decision, rows: &[Row], survey: Option<&Survey>, queued: Timestamp) -> bool {
    let lacks_a_node = |survey: &Survey| {
        rows.iter().any(|row| row.stage == Stage::Ended && cpus_of_nodes(&row.attempt, survey).is_none())
    };
    let needs_nodes =
        |energy: &JobEnergy| energy.maybe_shared || energy.estimated.iter().any(|it| it.original.is_none());
    decision.jobs.iter().any(|(job, _)| job.energy.as_ref().is_some_and(needs_nodes))
        && survey.is_none_or(|survey| survey.asked < queued && lacks_a_node(survey))
}

fn cpus_of_nodes(attempt: &Attempt, survey: &Survey) -> Option<u64> {
    let nodes = hostlist::expand(&attempt.node_list).ok().filter(|nodes| !nodes.is_empty())?;
    nodes.iter().map(|node| survey.layout.node_cpus.get(node).copied().map(u64::from)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::job::Job;
    use crate::slurm::libslurm::Layout;

    #[test]
    fn a_job_waits_for_a_new_node_to_be_described_but_not_for_one_that_is_gone() {
        let layout = Layout { node_cpus: [("n1".into(), 4)].into(), ..Layout::default() };
        let survey = Survey { asked: Timestamp(100), layout };
        let waits = |nodes: &str, maybe_shared, survey, queued| {
            let job = Job { energy: Some(JobEnergy { maybe_shared, ..JobEnergy::default() }), ..Job::default() };
            let decision = Decision { jobs: vec![(job, Default::default())], ..Decision::default() };
            let row = Row { attempt: Attempt { node_list: nodes.into(), ..Attempt::default() }, ..Row::default() };
            awaits_survey(&decision, &[row], survey, Timestamp(queued))
        };
        assert!(waits("n1", true, None, 0) && !waits("n1", false, None, 0));
        assert!(waits("n[1-2]", true, Some(&survey), 101));
        assert!(!waits("n[1-2]", true, Some(&survey), 99) && !waits("n1", true, Some(&survey), 101));
    }
}
