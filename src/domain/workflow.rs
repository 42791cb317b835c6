//! The rule and the run of a workflow, from the marks that its engine leaves on a job.

use super::job::Job;
use super::tags::without_sample;

/// Snakemake writes `rule_NAME[_wildcards_VALUES]` as the comment; Nextflow names a job `nf-PROCESS[_(TAG)]`.
pub fn rule(job: &Job) -> Option<&str> {
    let nextflow = || without_sample(&job.name).strip_prefix("nf-");
    snakemake_rule(job).or_else(nextflow).filter(|rule| !rule.is_empty())
}

/// Snakemake gives all jobs of a run the same name.
pub fn run(job: &Job) -> Option<&str> {
    snakemake_rule(job).map(|_| job.name.as_str())
}

fn snakemake_rule(job: &Job) -> Option<&str> {
    job.comment.strip_prefix("rule_")?.split("_wildcards_").next()?.split_whitespace().next()
}
