//! Every way in which a job can be made up, and can end.

use crate::harness::{Cluster, Node, RESERVED, assert_near, wait_until};

#[test]
fn steps_short_jobs_and_a_wrapping_counter_are_each_counted_once() {
    let range_uj = 30_000_000_000;
    let cluster = Cluster::builder()
        .node(Node::new("n1").cray(400))
        .node(Node::new("n2").rapl(1).counter(range_uj - 500_000_000, range_uj))
        .file("ratio.toml", RESERVED)
        .start();
    let no_srun = cluster.sbatch("-w n1 -c1", "hold");
    let overlapping = cluster.sbatch("-w n1 -n2", "srun -n2 --overlap hold one & srun -n2 --overlap hold two & wait");
    let short = cluster.sbatch("-w n1 -c1", "sleep 0.2");
    let wrapping = cluster.sbatch("-w n2 --exclusive", "hold");
    ["one", "two", &no_srun.id, &wrapping.id].iter().for_each(|gate| cluster.wait_held(gate));

    let before = cluster.meter_joules("n2");
    assert!(before < 500.0, "the counter must wrap during the job");
    cluster.set_watts("n2", 400);
    cluster.wait_drawn("n2", 1500.0);
    cluster.set_watts("n2", 1);
    let burst = cluster.meter_joules("n2") - before;
    ["one", "two", &no_srun.id, &wrapping.id].iter().for_each(|gate| cluster.release(gate));

    no_srun.assert_drew(100.0);
    assert!(short.assert_drew(100.0) >= 15.0);
    let whole = overlapping.assert_drew(200.0);
    assert!(["0", "1"].map(|step| overlapping.step(step).consumed_joules()).iter().sum::<f64>() <= whole + 1.0);
    let record = wrapping.record();
    assert!((burst * 0.99..=cluster.meter_joules("n2") + 1.0).contains(&record.number("j")), "{burst} J: {record:?}");
    assert_eq!([record.text("box"), record.text("src")], ["cpu", "metered"]);
    cluster.assert_balanced("n1", &[&no_srun, &overlapping, &short]);
}

#[test]
fn tasks_components_attempts_and_failures_each_keep_their_energy() {
    let cluster = Cluster::builder()
        .node(Node::new("n1").cores(16).cray(1600))
        .node(Node::new("n2").cores(16).cray(1600))
        .file("ratio.toml", RESERVED)
        .set("AuthInfo", "cred_expire=5")
        .start();
    let timed_out = cluster.sbatch("--time=10 --comment=ra:0.9", "hold");
    timed_out.wait_held();
    cluster.run("root", &format!("scontrol update job={} EndTime=now+1", timed_out.id)).ok();

    let requeued = cluster.sbatch("--requeue", "sleep 0.5; [[ $SLURM_RESTART_COUNT ]] || hold");
    requeued.wait_held();
    cluster.run("root", &format!("scontrol requeue {}", requeued.id)).ok();

    let array = cluster.sbatch(
        "--array=1-3 --comment=ra:0.9",
        "sleep 0.$SLURM_ARRAY_TASK_ID; sratio tag work:${SLURM_ARRAY_TASK_ID}rows",
    );
    let mixed = cluster.sbatch("-w n1 -c1 --comment=ra:0.7 : -w n2 -c3 --comment=ra:0.8", "sleep 1");
    let failed = cluster.sbatch("--comment=ra:0.9", "sleep 0.5; false");
    // It outlives its extern step, as a job that writes a checkpoint does.
    let cancelled = cluster.sbatch("--comment=ra:0.9", "trap 'sleep 0.5; exit' TERM; sleep 0.2; hold");
    let never_ran = cluster.sbatch("--hold --comment=ra:0.9", "true");
    never_ran.cancel();
    cancelled.wait_held();
    cancelled.cancel();

    for index in 1..=3 {
        let task = array.task(index);
        let watt_hours = task.assert_drew(100.0) / 3600.0;
        assert_near(task.record().number("eerc") * watt_hours, index.into(), 0.06);
    }
    assert_eq!(array.task(3).field("JobIDRaw"), array.id);
    for (offset, watts, ra) in [(0, 100.0, 0.7), (1, 300.0, 0.8)] {
        mixed.component(offset).assert_drew(watts);
        assert_eq!(mixed.component(offset).record().number("ra"), ra);
    }
    for (job, state) in [(&failed, "FAILED"), (&cancelled, "CANCELLED"), (&timed_out, "TIMEOUT")] {
        job.assert_drew(100.0);
        assert_eq!([job.record().text("cr"), job.record().text("note")], ["0", "failed"]);
        assert!(job.field("State").starts_with(state));
    }
    let record = requeued.record_where(|record| record.get("tries") == Some("2"));
    assert_eq!(requeued.shares().len(), 2);
    assert_near(record.number("j"), 100.0 * requeued.node_seconds(), 0.1);
    assert!(record.number("j") > requeued.consumed_joules() + 40.0, "Slurm's row has the last attempt only");
    assert_eq!(never_ran.field("SystemComment"), "");
}

#[test]
fn without_contain_a_node_counts_from_the_jobs_first_step_there() {
    let cluster = Cluster::builder().without_contain().start();
    let both = cluster.sbatch(
        "-N2 --exclusive",
        "hold late; srun true; hold gap; srun --overlap sleep 1 & srun --overlap sleep 1; wait",
    );
    for gate in ["late", "gap"] {
        cluster.wait_held(gate);
        cluster.wait_drawn("n2", 150.0);
        cluster.release(gate);
    }
    let record = both.record();
    let seconds = both.shares().iter().map(|share| share["seconds"].as_f64().unwrap()).collect::<Vec<_>>();
    assert!(seconds[0] > seconds[1] + 1.0 && seconds[1] > 2.4, "{seconds:?}");
    assert_near(record.number("j"), 400.0 * seconds[0] + 100.0 * seconds[1], 0.02);
    assert_eq!(record.get("note"), None);
    assert!(both.consumed_joules() < record.number("j"), "Slurm adds the steps, and overlapping ones count once");

    let unreached = cluster.sbatch("-N2", "sleep 0.5");
    assert_eq!((unreached.record().text("note"), unreached.shares().len()), ("partial", 1));
    wait_until("both nodes to be idle", || cluster.run("root", "sinfo -h -p all -o %T").ok() == "idle");
}
