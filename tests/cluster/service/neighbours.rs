//! Other tools' text in a job's row, and other energy plugins.

use super::{assert_joules, metered_job, reconfigure, wait_for_problem, wait_shown, with_nodes};
use crate::harness::{Cluster, Job, assert_near, wait_until};

const JOBSTATS: &str = "JS1:H4sIAAAAAAAA/6tWyk+MT8nPS1WyUorOzEtJrVCq5QIA3z9Bc==";
/// With all that SQL, a shell or sacct would treat specially.
const BURST_BUFFER: &str =
    "2026-01-05T10:00:00 burst_buffer/lua: stage_out: can't copy \"C:\\new\\\" | 5% é\n', derived_ec='9";

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02X}")).collect()
}

/// Straight into the table, since sacctmgr changes quotes and letter case.
fn put(cluster: &Cluster, job: &Job, column: &str, text: &str) {
    let filter = format!("WHERE id_job = {}", job.id);
    wait_until("the job's row", || cluster.sql(&format!("SELECT count(*) FROM trial_job_table {filter}")) == "1");
    cluster.sql(&format!("UPDATE trial_job_table SET {column} = UNHEX('{}') {filter}", hex(text)));
}

#[track_caller]
fn wait_for_text(cluster: &Cluster, job: &Job, column: &str, text: &str) {
    let query = format!("SELECT ifnull(HEX({column}), '') FROM trial_job_table WHERE id_job = {}", job.id);
    wait_until(&format!("{column} to be {text:?}"), || cluster.sql(&query) == hex(text));
}

fn line(cluster: &Cluster, job: &Job) -> String {
    wait_shown(cluster, &job.id)["record"].as_str().unwrap().into()
}

#[test]
fn other_tools_text_stays_byte_for_byte_and_an_overwritten_record_comes_back() {
    let cluster = with_nodes(&["n1"]).start();
    let job = cluster.sbatch("", "hold");
    job.wait_held();
    put(&cluster, &job, "system_comment", BURST_BUFFER);
    put(&cluster, &job, "admin_comment", JOBSTATS);
    job.release();
    wait_for_text(&cluster, &job, "system_comment", &format!("{BURST_BUFFER} {}", line(&cluster, &job)));
    wait_for_text(&cluster, &job, "admin_comment", JOBSTATS);
    assert_eq!(job.field("DerivedExitCode"), "0:0");

    put(&cluster, &job, "system_comment", "teardown done");
    wait_for_text(&cluster, &job, "system_comment", &format!("teardown done {}", line(&cluster, &job)));

    reconfigure(&cluster, "[record]\nfield = \"admin-comment\"");
    reconfigure(&cluster, "[record]\nfield = \"comment\"");
    cluster.wait_for_log("service", "ratio.toml, line 2, at `field`");
    cluster.restart("service");
    let moved = cluster.sbatch("", "true");
    wait_until("the record", || moved.field("AdminComment").starts_with("cr="));
    wait_for_text(&cluster, &moved, "system_comment", "");
}

#[test]
fn shadow_mode_scores_from_slurms_own_plugin_and_says_so() {
    let cluster = with_nodes(&["n1"]).set("AcctGatherEnergyType", "acct_gather_energy/pm_counters").start();
    let (job, joules) = metered_job(&cluster, "--ra=0.9");
    let record = job.record();
    assert_joules(&cluster, &job, &record, joules);
    assert_eq!(["ra", "src", "box", "rule"].map(|key| record.text(key)), ["0.9", "metered", "unknown", "slurm"]);
    assert_near(record.number("cr"), 3600.0 / record.number("j") / 0.9, 0.002);
    assert_eq!(wait_shown(&cluster, &job.id)["job"]["energy"]["maybe_shared"], false);
}

#[test]
fn with_no_plugin_of_ours_the_service_finds_jobs_and_takes_in_history() {
    let settings = "[service]\nbackfill-days = 30\nsweep-seconds = 1\npartial-after-seconds = 1";
    let cluster = with_nodes(&["n1"]).stock_plugin().file("ratio.toml", settings).start();
    let (old, _) = metered_job(&cluster, "");
    let old_joules = old.consumed_joules();
    let ten_days = 10 * 86_400;
    let earlier =
        |columns: &[&str]| columns.iter().map(|it| format!("{it} = {it} - {ten_days}")).collect::<Vec<_>>().join(",");
    cluster.sql(&format!(
        "UPDATE trial_job_table SET {}",
        earlier(&["time_submit", "time_eligible", "time_start", "time_end"])
    ));
    cluster.start_daemon("service");

    let (new, new_joules) = metered_job(&cluster, "--comment=ra:0.9");
    let record = new.record_where(|record| record.text("rule") == "slurm");
    assert_joules(&cluster, &new, &record, new_joules);
    assert_eq!((record.text("ra"), record.get("note")), ("0.9", None));
    assert_eq!(wait_shown(&cluster, &old.id)["joules"], old_joules);
    assert_eq!(old.field("SystemComment"), "");
}

#[test]
fn a_stacked_plugin_is_reported_and_nothing_is_summed() {
    let stacked = "acct_gather_energy/ratio,acct_gather_energy/pm_counters";
    let cluster = with_nodes(&["n1"]).set("AcctGatherEnergyType", stacked).start();
    let (job, joules) = metered_job(&cluster, "");
    let record = job.record();
    assert_joules(&cluster, &job, &record, joules);
    assert_eq!(record.text("box"), "node");
    job.wait_ended();
    // In a list of plugins, Slurm 22.05 loses pm_counters' own figure too.
    let most = if cluster.slurm_release() == (22, 5) { 0.0 } else { 1.7 * record.number("j") };
    assert!(job.step("extern").field("ConsumedEnergyRaw").parse().unwrap_or(0.0) <= most, "{record:?}");
    wait_for_problem(&cluster, "ours reports 0");
    cluster.wait_for_log("n1", "ours reports 0");
}
