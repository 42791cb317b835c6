//! An admin's work on the state folder, while the service and slurmctld run.

use super::{assert_joules, metered_job, status, wait_shown, with_nodes};
use crate::harness::{Cluster, Job, Record, wait_until};

const OLD_JOB: &str =
    "JobID|User|Start|End|ConsumedEnergyRaw\n9000|bob|2020-01-01T00:00:00|2020-01-01T01:00:00|720000\n";

fn totals(cluster: &Cluster) -> (u64, f64) {
    let report = cluster.run("root", "sratio report --json --by user").json();
    let rows = report["rows"].as_array().unwrap();
    let sum = |key: &str| rows.iter().map(|row| row[key].as_f64().unwrap_or(0.0)).sum::<f64>();
    (sum("jobs") as u64, sum("joules"))
}

fn recorded_job(cluster: &Cluster) -> (Job<'_>, Record) {
    let (job, joules) = metered_job(cluster, "");
    let record = job.record_where(|record| record.get("box") == Some("node") && record.get("note").is_none());
    assert_joules(cluster, &job, &record, joules);
    (job, record)
}

#[test]
fn backup_restore_and_retention_work_under_a_running_service() {
    let settings = "[service]\nsweep-seconds = 1\npartial-after-seconds = 1\n";
    let cluster = with_nodes(&["n1"]).file("ratio.toml", settings).start();
    let (kept, _) = recorded_job(&cluster);
    cluster.run("root", "sratio backup copy").ok();
    assert!(cluster.run("alice", "sratio backup mine").err().contains("Run this as root or SlurmUser"));
    let (later, later_record) = recorded_job(&cluster);
    later.consumed_joules();
    let (_, joules) = totals(&cluster);

    // The job that the backup lacks comes back from slurmdbd, and its record stands.
    let service = cluster.pid("service");
    cluster.run("root", "sratio restore copy").ok();
    assert_eq!(wait_shown(&cluster, &kept.id)["attempts"][0]["basis"], "receipts");
    assert_eq!(wait_shown(&cluster, &later.id)["attempts"][0]["basis"], "slurm");
    wait_until("every record to be seen to", || status(&cluster)["records_to_write"] == 0);
    assert_eq!(later.record(), later_record);
    assert!(totals(&cluster).0 == 2 && (totals(&cluster).1 - joules).abs() <= 1.0);
    recorded_job(&cluster);
    assert!(cluster.is_running("service") && cluster.pid("service") == service);

    cluster.write("work/old", OLD_JOB);
    cluster.run("root", "sratio import old && sratio show 9000").ok();
    let before = totals(&cluster);
    cluster.stop("service");
    cluster.write("etc/ratio.toml", "[retention]\ndetail-days = 30\n");
    cluster.start_daemon("service");
    cluster.wait_for_log("service", "dropped the detail of 1 jobs");
    assert!(cluster.run("root", "sratio show 9000").err().contains("retention has dropped"));
    assert_eq!(totals(&cluster), before);

    cluster.stop("service");
    let database = cluster.path("state/ratio.db");
    rusqlite::Connection::open(&database).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let bytes = std::fs::read(&database).unwrap();
    assert!(cluster.run("slurm", "sratio serve").err().contains("has schema version 99"));
    assert!(std::fs::read(&database).unwrap() == bytes, "the file was changed");

    // A first try as root leaves a database that SlurmUser can use.
    let as_root = "sratio serve 2>tried & until grep -qs listens tried; do sleep 0.1; done; kill $!; wait $!";
    cluster.run("root", &format!("rm ../state/ratio.db*; {as_root}")).ok();
    cluster.start_daemon("service");
    std::fs::remove_file(&database).unwrap();
    cluster.wait_for_log("service", "ratio.db was moved, removed or replaced");
    wait_until("the service to end", || !cluster.is_running("service"));
}

#[test]
fn a_damaged_snapshot_costs_only_the_advice_until_the_service_writes_it_anew() {
    let cluster = Cluster::start();
    let runs = "solver,fast,100,40000\nsolver,lean,110,11000\n".repeat(5);
    cluster.write("work/runs.csv", &format!("app,partition,elapsed_s,energy_j\n{runs}"));
    cluster.run("root", "sratio import runs.csv").ok();
    let is_advised = || cluster.sbatch("--hold -p fast --comment=app:solver", "true").message.contains("-p lean");
    wait_until("advice", is_advised);

    cluster.run("slurm", "yes | head -c 40 | dd of=../state/advice bs=1 seek=21 conv=notrunc").ok();
    cluster.restart("slurmctld");
    cluster.wait_for_log("slurmctld", "cannot get advice from the service: the snapshot is damaged");
    assert!(!is_advised());
    cluster.restart("service");
    wait_until("advice again", is_advised);
}
