//! A disk or a database that fails under the service. The nodes keep what it cannot take.

use super::{assert_joules, metered_job, status, wait_for_problem, with_nodes};
use crate::harness::{Cluster, wait_until};

const STATE: &str = "/var/lib/slurm-ratio";

fn shell(cluster: &Cluster, line: &str) -> String {
    cluster.run("root", &format!("cd {STATE} && {line}")).ok()
}

#[test]
fn a_full_or_read_only_disk_or_a_corrupt_database_loses_no_job() {
    let cluster = with_nodes(&["n1"]).without_service().start();
    cluster.run("root", &format!("mount -t tmpfs -o size=8m,uid=slurm tmpfs {STATE}")).ok();
    cluster.start_daemon("service");

    shell(&cluster, "! cat /dev/zero >filler");
    let (full, full_joules) = metered_job(&cluster, "");
    wait_for_problem(&cluster, "cannot store what nodes send: database error: database or disk is full");
    cluster.wait_for_log("n1", "disk is full");
    shell(&cluster, "rm filler");
    assert_joules(&cluster, &full, &full.record(), full_joules);
    wait_until("the problem to pass", || status(&cluster)["service"]["problems"] == serde_json::json!([]));

    cluster.stop("service");
    assert!(cluster.log("service").ends_with("info: stopped\n"));
    shell(&cluster, &format!("cp -a . {0} && mount -o remount,ro {STATE}", cluster.path("backup").display()));
    let refusal = cluster.run("slurm", "sratio serve").err();
    assert!(refusal.contains("ratio.db") && refusal.to_lowercase().replace('-', "").contains("readonly"), "{refusal}");
    let (read_only, read_only_joules) = metered_job(&cluster, "");
    read_only.wait_ended();
    shell(&cluster, &format!("mount -o remount,rw {STATE}"));
    cluster.start_daemon("service");
    let read_only_record = read_only.record();
    assert_joules(&cluster, &read_only, &read_only_record, read_only_joules);

    // Everything after the first page turns to noise while the service runs.
    cluster.stop("service");
    shell(&cluster, "cluster as slurm sratio prune --before 2000");
    cluster.start_daemon("service");
    shell(&cluster, "yes | head -c $(($(stat -c %s ratio.db) - 4096)) | dd of=ratio.db bs=4096 seek=1 conv=notrunc");
    let (corrupt, corrupt_joules) = metered_job(&cluster, "");
    cluster.wait_for_log("service", "cannot store what nodes send: database error: database disk image is malformed");
    cluster.stop("service");
    assert!(cluster.run("slurm", "sratio serve").err().contains("is damaged"));

    // The backup lacks the second job's receipts, and its record from them has to stand.
    shell(&cluster, &format!("rm ratio.db* && cp -a {}/. .", cluster.path("backup").display()));
    cluster.write("etc/ratio.toml", "[service]\npartial-after-seconds = 0");
    cluster.start_daemon("service");
    assert_joules(&cluster, &corrupt, &corrupt.record_where(|record| record.text("box") == "node"), corrupt_joules);
    let refilled = super::wait_shown(&cluster, &read_only.id);
    assert_eq!(refilled["attempts"][0]["basis"], "slurm");
    wait_until("every record to be seen to", || status(&cluster)["records_to_write"] == 0);
    assert_eq!(read_only.record(), read_only_record);
}
