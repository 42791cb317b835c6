//! What the service makes of rows that are not the usual one for each job.

use crate::harness::{Cluster, Job, Node, Record, assert_near, wait_for};

fn shown(cluster: &Cluster, job: &Job) -> serde_json::Value {
    job.record();
    cluster.run("root", &format!("sratio show --json {}", job.id)).json()
}

#[test]
fn a_suspended_job_has_the_run_time_of_its_own_clock() {
    let cluster = Cluster::builder().node(Node::new("n1").cray(400)).start();
    let job = cluster.sbatch("--exclusive", "while echo $EPOCHREALTIME; do sleep 0.1; done & hold; kill $!");
    job.wait_held();
    cluster.wait_drawn("n1", 400.0 * 6.0);
    cluster.run("root", &format!("scontrol suspend {}", job.id)).ok();
    cluster.wait_drawn("n1", 400.0 * 8.0);
    cluster.run("root", &format!("scontrol resume {}", job.id)).ok();
    cluster.wait_drawn("n1", 400.0 * 2.0);
    job.release();

    let seconds = shown(&cluster, &job)["job"]["seconds"].as_f64().unwrap();
    let ticks: Vec<f64> = job.output().lines().filter_map(|line| line.parse().ok()).collect();
    let gaps = || ticks.windows(2).map(|pair| pair[1] - pair[0]);
    let stopped = gaps().fold(0.0, f64::max);
    let ran = gaps().sum::<f64>() - stopped;
    // The node is held a little longer than the script runs.
    assert!(stopped > 4.0 && (ran - 3.0..ran + stopped * 0.75).contains(&seconds), "{seconds} s for {ran} s");
}

/// The records on a job's two rows.
fn both_records(cluster: &Cluster, job: &Job) -> [Record; 2] {
    wait_for("two records", || {
        let fields = cluster.run("root", &format!("sacct -DXnP -j {} -o SystemComment", job.id)).ok();
        fields.lines().filter_map(Record::parse).collect::<Vec<_>>().try_into().ok()
    })
}

#[test]
fn each_run_of_a_scrontab_entry_or_of_a_script_that_slurm_repeats_gets_its_own_record() {
    let builder = Cluster::builder().node(Node::new("n1").cray(1600)).without_service();
    let cluster = builder.set("RequeueExit", "0,3").set("AuthInfo", "cred_expire=5").start();
    let [entry, repeated] =
        [3, 0].map(|code| cluster.sbatch("", &format!("sleep 1; [[ $SLURM_RESTART_COUNT ]] && exit 1; exit {code}")));
    for job in [&entry, &repeated] {
        job.wait_state("FAILED");
        job.wait_ended();
    }
    // Debian's Slurm 22.05 has no scrontab, and a real entry would take minutes.
    cluster.sql(&format!(
        "UPDATE trial_job_table SET submit_line = NULL, time_eligible = (time_start DIV 60 - (exit_code > 256)) * 60,
            time_submit = time_eligible - 1 WHERE id_job = {}",
        entry.id
    ));
    cluster.start_daemon("service");

    let records = [&entry, &repeated].map(|job| both_records(&cluster, job)).concat();
    let notes: Vec<_> = records.iter().map(|record| record.get("note")).collect();
    assert_eq!(notes, [Some("failed"), Some("failed"), None, Some("failed")]);
    assert!(records.iter().all(|record| record.number("j") > 350.0 && record.get("tries").is_none()), "{records:?}");
    assert_counted_once(&cluster, 4, records.iter().map(|record| record.number("j")).sum());
}

#[test]
fn a_job_whose_uid_or_receipt_is_lost_is_counted_once() {
    let cluster = Cluster::builder()
        .node(Node::new("n1").gpus(2).cray(400))
        .set("AccountingStorageTRES", "")
        .file("ratio.toml", "[service]\npartial-after-seconds = 5\nsweep-seconds = 1")
        .start();
    cluster.stop("service");
    let [ownerless, unheard] = ["--gpus=2", ""].map(|gpus| {
        let job = cluster.sbatch(&format!("--exclusive --ra=0.9 {gpus}"), "sleep 1.5");
        job.consumed_joules();
        job
    });
    assert!(!ownerless.field("AllocTRES").contains("gpu"));
    // What slurmdbd makes of an end whose start it never heard of, at a site without associations.
    cluster.sql(&format!(
        "UPDATE trial_job_table SET id_user = 0, id_assoc = 0, job_name = 'allocation', `partition` = '', nodes_alloc = 0
            WHERE id_job = {}",
        ownerless.id
    ));
    let outbox = cluster.path("nodes/n1/spool/ratio/outbox");
    let spooled = format!("grep -l '\"job\":{},' {}/*.json", unheard.id, outbox.display());
    let file = wait_for("the receipt", || Some(cluster.run("root", &spooled)).filter(|found| found.succeeded())).ok();
    let mut batch: serde_json::Value = serde_json::from_str(&cluster.read(&file)).unwrap();
    let id: u32 = unheard.id.parse().unwrap();
    batch["messages"].as_array_mut().unwrap().retain(|message| message["receipt"]["job"] != id);
    cluster.write(&file, &batch.to_string());
    cluster.start_daemon("service");

    let measured = ownerless.record_where(|record| record.text("rule") != "slurm");
    assert_eq!((measured.text("ra"), measured.get("note")), ("0.9", None));
    let job = &shown(&cluster, &ownerless)["job"];
    assert_eq!((job["user"].as_str(), job["gpus"].as_u64()), (Some("alice"), Some(2)));
    let lost = unheard.record();
    assert_eq!([lost.text("rule"), lost.text("note")], ["slurm", "tags-unknown"]);
    assert_counted_once(&cluster, 2, measured.number("j") + lost.number("j"));
}

/// The report has these jobs, all within the nodes' books, and the books have no others.
#[track_caller]
fn assert_counted_once(cluster: &Cluster, jobs: u32, joules: f64) {
    let report = wait_for("the node's last balance", || {
        let report = cluster.run("root", "sratio report --json").json();
        // Slurm's figure is from the job's last poll, moments before its end.
        (report["cluster"]["unsettled_j"].as_f64()?.abs() < joules * 0.2).then_some(report)
    });
    assert!(report["total"]["jobs"] == jobs && report["cluster"]["outside_j"] == 0.0, "{report:#}");
    assert_near(report["total"]["joules"].as_f64().unwrap(), joules, 0.01);
}
