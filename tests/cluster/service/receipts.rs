//! Receipts that are late, repeated or out of order. The nodes send none, so the test decides what comes when.

use super::{status, wait_shown, with_nodes};
use crate::harness::{receipt, wait_until};

#[test]
fn each_receipt_counts_once_whenever_it_comes() {
    let settings = "[service]\npartial-after-seconds = 2\nsweep-seconds = 1";
    let cluster = with_nodes(&["n1", "n2"]).without_plugstack().file("ratio.toml", settings).start();

    // Ahead of the job's row, and twice over.
    let early = [receipt(1, "n2", 100.0), receipt(1, "n1", 400.0)];
    cluster.deliver(&early);
    cluster.deliver(&early);
    cluster.kill("service");
    cluster.start_daemon("service");
    let job = cluster.sbatch("--nodes=2", "true");
    let record = job.record();
    assert_eq!((record.text("j"), record.get("note")), ("500", None));

    // No receipt at all, so only the sweep can find it; then one node's, then the other's.
    let late = cluster.sbatch("--nodes=2 --comment=app:late", "true");
    assert_eq!((late.record().text("j"), late.record().text("note")), ("n/a", "no-energy"));
    let [first, second] = [receipt(2, "n1", 5000.0), receipt(2, "n2", 5000.0)];
    cluster.deliver(std::slice::from_ref(&first));
    assert_eq!(late.record_where(|record| record.text("j") == "5000").text("note"), "partial");
    cluster.deliver(&[second, first]);
    let whole = late.record_where(|record| record.get("note").is_none());
    assert_eq!((whole.text("j"), whole.text("eerc"), whole.text("a")), ("10000", "0.36", "1"));

    cluster.deliver(&early);
    wait_until("the queue to empty", || status(&cluster)["jobs_to_score"] == 0);
    assert_eq!(job.record(), record);
    assert_eq!(wait_shown(&cluster, "1")["attempts"][0]["nodes"].as_array().unwrap().len(), 2);

    let shown = cluster.run("alice", "sratio show 2.batch").ok();
    for fact in ["10000.0 metered + 0.0 inferred", "the comment", "cray:energy", "5000.0 J by reserved"] {
        assert!(shown.contains(fact), "no {fact:?} in {shown}");
    }
    assert!(cluster.run("alice", "sratio show 99").err().contains("no job 99 is known"));
    assert!(cluster.run("alice", "sratio show 1-3").err().contains("is not a job id"));
}
