//! From `sbatch --comment=ra:0.98` to CR in `sacct`.

use crate::harness::{Cluster, Job, Node, RESERVED, assert_near, wait_until};

#[test]
fn a_two_node_job_gets_the_meters_energy_and_a_cr_that_recomputes() {
    let cluster = Cluster::builder().set("AcctGatherNodeFreq", "1").start();
    let meters = || cluster.meter_joules("n1") + cluster.meter_joules("n2");
    let before = meters();
    let job = cluster.sbatch("--nodes=2 --exclusive --job-name=solver --comment='ra:0.98 cf:n2 work:5GB'", "srun hold");
    job.wait_held();
    let started = meters();
    cluster.wait_drawn("n1", 2000.0);
    let running = cluster.run("root", &format!("sstat -nP -o ConsumedEnergyRaw -j {}.0", job.id)).ok();
    let released = meters();
    job.release();

    // Half of the node-seconds are at 400 W and half at 100 W.
    let joules = job.assert_drew(250.0);
    assert!((released - started) * 0.98 <= joules && joules <= (meters() - before) * 1.02);
    assert!((2400.0..=joules).contains(&running.parse().unwrap()), "sstat said {running}");

    let record = job.record();
    let number = |key| record.number(key);
    assert!(record.line.starts_with("cr="));
    assert_eq!([number("ra"), number("cf"), number("a")], [0.98, 1.5, 1.0]);
    assert_eq!(["unit", "box", "src", "v"].map(|key| record.text(key)), ["MB", "node", "metered", "1"]);
    assert_near(number("eerc"), 5000.0 / (joules / 3600.0), 0.002);
    assert_near(number("cr"), number("a") * number("eerc") / (number("cf") * number("ra")), 0.002);
    assert_eq!(job.field("Comment"), "ra:0.98 cf:n2 work:5GB");

    wait_until("scontrol to show the node's watts", || {
        let node = cluster.run("alice", "scontrol show node n1").ok();
        let watts = node.split_whitespace().find_map(|word| word.strip_prefix("CurrentWatts=")?.parse().ok());
        watts.is_some_and(|watts: u32| watts.abs_diff(400) <= 8)
    });

    // A restarted slurmctld sends the job's end to slurmdbd again, ahead of any later job's.
    cluster.restart("slurmctld");
    cluster.sbatch("", "true").record();
    assert_eq!(job.record(), record);
}

#[test]
fn jobs_on_one_node_share_its_energy_and_add_up() {
    let cluster = Cluster::builder().node(Node::new("n1").cray(400)).file("ratio.toml", RESERVED).start();
    let jobs = [2, 1, 1].map(|cores| {
        let job = cluster.sbatch(&format!("--cpus-per-task={cores}"), "hold");
        job.wait_held();
        cluster.wait_drawn("n1", 400.0);
        job
    });
    for index in [1, 0, 2] {
        cluster.wait_drawn("n1", 400.0);
        jobs[index].release();
    }
    for (job, watts) in jobs.iter().zip([200.0, 100.0, 100.0]) {
        job.assert_drew(watts);
        assert_eq!(job.record().text("rule"), "reserved");
    }
    let ledger = cluster.assert_balanced("n1", &jobs.each_ref());
    assert!(ledger["meter_j"].as_f64().unwrap() <= cluster.meter_joules("n1") + 1.0);
}

#[test]
fn slurms_own_plugin_bills_each_of_those_jobs_the_whole_node() {
    let cluster = Cluster::builder().node(Node::new("n1").cray(0)).stock_plugin().start();
    let jobs = [2, 1, 1].map(|cores| cluster.sbatch(&format!("--cpus-per-task={cores}"), "hold"));
    jobs.iter().for_each(|job| job.wait_held());
    cluster.set_watts("n1", 400);
    cluster.wait_drawn("n1", 800.0);
    cluster.set_watts("n1", 0);
    for job in jobs {
        job.release();
        assert_near(job.consumed_joules(), cluster.meter_joules("n1"), 0.01);
    }
}

#[test]
fn a_node_with_no_sensor_is_modelled_on_cpu_time_and_says_so() {
    let settings = "[model]\nmemory-watts-per-gb = 0\n[[node]]\nnames = \"n1\"\nmodel.node-watts = 0\n\
        [[node]]\nnames = \"n2\"\nmodel = { core-watts = 100, consumed-energy = true }";
    let cluster = Cluster::builder().node(Node::new("n1")).node(Node::new("n2")).file("ratio.toml", settings).start();
    let script = "TIMEFORMAT='cpu %U %S'; time (ulimit -t 1; yes >/dev/null); true";
    let [hidden, shown] = ["n1", "n2"].map(|node| cluster.sbatch(&format!("-w {node}"), script));
    for job in [&hidden, &shown] {
        assert_eq!(["box", "src", "rule"].map(|key| job.record().text(key).to_owned()), ["model", "inferred", "model"]);
    }
    // The limit counts clock ticks, so on a busy machine the script burns more or less than a second.
    let cpu_seconds = |job: &Job| -> f64 {
        let output = job.output();
        let times = output.lines().find_map(|line| line.strip_prefix("cpu ")).unwrap();
        times.split(' ').map(|seconds| seconds.parse::<f64>().unwrap()).sum()
    };
    assert_near(hidden.record().number("j"), 3.8 * cpu_seconds(&hidden), 0.4);
    assert_near(shown.record().number("j"), 100.0 * cpu_seconds(&shown), 0.15);
    shown.assert_agrees_with_slurm();
    assert_eq!(hidden.field("ConsumedEnergyRaw").trim_start_matches('0'), "");
}

#[test]
fn a_missing_plugstack_line_or_service_is_named_and_nothing_is_guessed() {
    let cluster = Cluster::builder().without_plugstack().without_service().start();
    let job = cluster.sbatch("-w n1 --comment=ra:0.9", "echo $SRATIO_RA; sratio tag acc:1; hold");
    job.wait_held();
    cluster.wait_for_log("n1", "to plugstack.conf");
    cluster.wait_for_log("n1", "start `sratio serve`");
    job.release();
    assert_eq!(job.wait_ended(), "COMPLETED");
    assert!(job.output().starts_with("0.9\n") && job.output().contains("plugstack.conf"), "{}", job.output());
    assert_eq!(job.step("extern").field("ConsumedEnergyRaw").trim_start_matches('0'), "");
}
