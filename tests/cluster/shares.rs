//! The `activity` rule on real cgroups and GRES, and the sensor processes under a real slurmd.

use serde_json::{Value, json};

use crate::harness::{Builder, Cluster, Job, Node, assert_near, wait_for, wait_until};
use crate::stand_ins;
use crate::stand_ins::bmc::{Bmc, around_power, make_certificates};

fn joules(microjoules: &Value) -> f64 {
    microjoules.as_f64().expect("an energy") / 1e6
}

pub fn share(job: &Job<'_>) -> Value {
    job.shares().remove(0)
}

/// Give or take what a card draws while its reading is on its way.
#[track_caller]
pub fn assert_gpus_drew(share: &Value, watts: f64) {
    let (drawn, seconds) = (joules(&share["tally"]["pools"]["gpu"]), share["seconds"].as_f64().expect("seconds"));
    assert!((drawn - watts * seconds).abs() <= watts * (0.03 * seconds + 0.3), "{drawn} J for {watts} W: {share:#}");
}

/// A node n1 with these cards, as tests/stand_ins/nvml.c reads them.
pub fn with_nvidia(node: Node, cards: &str, settings: &str) -> Builder {
    let builder = Cluster::builder()
        .node(node)
        .file("cards", cards)
        .file(
            "ratio.toml",
            &format!("attribution.idle-watts = 0\nsensors.nvml-library = '{{dir}}/nvml.so'\n{settings}"),
        )
        .before_daemon("n1", "export NVML_STAND_IN={dir}/etc/cards");
    stand_ins::build("nvml", &builder.dir().join("nvml.so"));
    builder
}

pub fn wait_for_sensor(cluster: &Cluster, id: &str) {
    wait_until(&format!("the first reading of {id}"), || cluster.read("nodes/n1/spool/ratio/ledger").contains(id));
}

pub fn sensor_process(cluster: &Cluster, source: &str) -> Option<u32> {
    let line = format!("pgrep --parent {} --full 'sensor-process {source}'", cluster.pid("n1"));
    cluster.run("root", &line).stdout.trim().parse().ok()
}

pub fn wait_for_successor(cluster: &Cluster, source: &str, old: u32) -> u32 {
    wait_for("a new sensor process", || sensor_process(cluster, source).filter(|&new| new != old))
}

#[test]
fn a_busy_job_pays_for_the_draw_above_idle_and_a_sleeping_one_does_not() {
    let node = Node::new("n1").rapl(100);
    let cluster = Cluster::builder().cgroups().node(node).file("ratio.toml", "attribution.idle-watts = 100").start();
    let sleeping = cluster.sbatch("-c2", "touch ../run/asleep.held; sleep 600");
    let busy = cluster.sbatch("-c1", "hold go; (ulimit -t 3; yes >/dev/null); hold done");
    cluster.wait_held("asleep");
    cluster.wait_held("go");
    cluster.set_watts("n1", 400);
    cluster.release("go");
    cluster.wait_held("done");
    cluster.set_watts("n1", 100);
    cluster.release("done");
    let busy_share = share(&busy);
    sleeping.cancel();
    let sleeping_share = share(&sleeping);

    let number = |share: &Value, pointer| share.pointer(pointer).and_then(Value::as_f64).expect(pointer);
    for (share, part) in [(&sleeping_share, 0.5), (&busy_share, 0.25)] {
        assert_near(joules(&share["tally"]["pools"]["reserved"]), part * 100.0 * number(share, "/seconds"), 0.1);
    }
    // Whatever else runs on this machine is the system's CPU time, and takes its part.
    let active = |share: &Value, pools| joules(&share["tally"][pools]["active"]);
    let least = number(&busy_share, "/tally/cpu_seconds") / number(&busy_share, "/tally/node_cpu_seconds");
    assert_near(number(&busy_share, "/tally/cpu_seconds"), 3.0, 0.2);
    assert!(active(&busy_share, "pools") >= 0.7 * least * active(&busy_share, "node_pools"), "{busy_share:#}");
    assert!(active(&busy_share, "node_pools") > 800.0);
    assert!(active(&sleeping_share, "pools") < 0.02 * active(&busy_share, "pools"), "{sleeping_share:#}");
    assert_eq!([busy.record().text("rule"), sleeping.record().text("rule")], ["activity"; 2]);
    cluster.assert_balanced("n1", &[&busy, &sleeping]);
}

#[test]
fn each_job_pays_for_its_own_gpu_and_for_no_other() {
    // Bus order is not file order, and the third card has no holder.
    let cards = "2 300 counter\n1 60 power\n0 250 counter\n";
    let cluster = with_nvidia(Node::new("n1").gpus(3).cray(2000), cards, "").cgroups().start();
    wait_for_sensor(&cluster, "nvml:0");
    let jobs = [0, 1].map(|_| {
        let job = cluster.sbatch("--gres=gpu:1", "hold");
        job.wait_held();
        job
    });
    cluster.wait_drawn("n1", 12_000.0);
    for (job, (card, watts)) in jobs.iter().zip([(0, 250.0), (1, 60.0)]) {
        job.release();
        let share = share(job);
        assert_eq!(share["held"]["gpus"], json!([{"card": card, "parts": 1, "of": 1}]));
        assert_gpus_drew(&share, watts);
        assert_eq!(["box", "rule"].map(|key| job.record().text(key).to_owned()), ["node", "activity"]);
    }
    cluster.assert_balanced("n1", &jobs.each_ref());
    let feeds = cluster.path("nodes/n1/spool/ratio/sensors");
    assert!(cluster.run("alice", &format!("cat {}/nvml", feeds.display())).err().contains("Permission denied"));
}

#[test]
fn shards_split_a_card_by_their_number() {
    let cluster = with_nvidia(Node::new("n1").gpus(1).shards(4).cray(1000), "0 400 counter\n", "").start();
    wait_for_sensor(&cluster, "nvml:0");
    let jobs =
        [2, 1].map(|shards| (shards, cluster.sbatch(&format!("--gres=shard:{shards}"), "srun --gres=shard:1 hold")));
    jobs.iter().for_each(|(_, job)| job.wait_held());
    cluster.wait_drawn("n1", 5000.0);
    for (shards, job) in &jobs {
        job.release();
        let share = share(job);
        assert_eq!(share["held"]["gpus"], json!([{"card": 0, "parts": shards, "of": 4}]));
        let expected = f64::from(*shards) * 100.0 * share["seconds"].as_f64().unwrap();
        assert_near(joules(&share["tally"]["pools"]["gpu"]), expected, 0.3);
    }
}

#[test]
fn a_job_pays_for_all_that_it_holds_though_its_steps_are_told_of_less() {
    let cluster = Cluster::builder()
        .node(Node::new("n1").gpus(1).shards(4).cray(400))
        .set("AllowSpecResourcesUsage", "YES")
        .start();
    let held = |line: &str| {
        cluster.run("alice", line).ok();
        let id = cluster.run("alice", "squeue -h -t all -S -i -o %i | head -1").ok();
        share(&cluster.job(&id))["held"].clone()
    };
    let forged = held("SLURM_SHARDS_ON_NODE=1 srun --gres=gpu:1 true");
    assert_eq!(forged["gpus"], json!([{"card": 0, "parts": 1, "of": 1}]));
    let small_step = held("salloc --gres=shard:3 srun --gres=shard:1 true");
    assert_eq!(small_step["gpus"], json!([{"card": 0, "parts": 3, "of": 4}]));
    if cluster.slurm_release() >= (24, 11) {
        let untold = held("SLURM_SPANK_SRATIO_SHARDS=1 salloc -n1 --tres-per-task=gres/shard:3 true");
        assert_eq!(untold["gpus"], json!([{"card": 0, "parts": 1, "of": 1}]));
    }
    assert_eq!([&forged["cores"], &held("srun --core-spec=3 true")["cores"]], [1, 4]);
}

#[test]
fn a_mig_slice_is_found_by_the_drivers_list() {
    let cluster = with_nvidia(Node::new("n1").gpus(3).cray(1000), "0 280 counter 4 2 1\n", "").start();
    wait_for_sensor(&cluster, "nvml:0");
    // Debian's Slurm cannot detect GPUs, so only we are shown the file that a site with MIG has.
    cluster.write("etc/gres.conf", "AutoDetect=nvml\n");
    let job = cluster.sbatch("--gres=gpu:2", "hold");
    job.wait_held();
    cluster.wait_drawn("n1", 3000.0);
    job.release();
    assert_eq!(share(&job)["held"]["gpus"], json!([{"card": 0, "parts": 6, "of": 7}]));
    assert_gpus_drew(&share(&job), 240.0);
}

#[test]
fn a_killed_or_hung_sensor_process_is_replaced_and_its_gap_is_labelled() {
    let node = Node::new("n1").gpus(1).rapl(100);
    let cluster = with_nvidia(node, "0 300 counter\n", "sensors.timeout-seconds = 5").start();
    wait_for_sensor(&cluster, "nvml:0");
    let slurmd = cluster.pid("n1");
    let job = cluster.sbatch("--exclusive --gres=gpu:1", "hold");
    job.wait_held();
    cluster.wait_drawn("n1", 300.0);

    let first = wait_for_successor(&cluster, "nvml", 0);
    cluster.run("root", &format!("kill -KILL {first}")).ok();
    let second = wait_for_successor(&cluster, "nvml", first);
    cluster.wait_for_log("n1", "sensor nvml: its process died of SIGKILL");
    cluster.write("etc/cards", "0 300 hang\n");
    cluster.wait_for_log("n1", "sensor nvml: it gave no answer within 5 s");
    cluster.write("etc/cards", "0 300 counter\n");
    wait_for_successor(&cluster, "nvml", second);
    cluster.wait_drawn("n1", 200.0);
    job.release();

    let share = share(&job);
    let seconds = share["seconds"].as_f64().unwrap();
    assert_near(job.record().number("j"), 400.0 * seconds, 0.05);
    assert_near(joules(&share["tally"]["cpu"]), 100.0 * seconds, 0.05);
    assert!(joules(&share["tally"]["energy"]["inferred"]) > 300.0, "{share:#}");
    assert_eq!(["box", "src"].map(|key| job.record().text(key).to_owned()), ["cpu+gpu", "inferred"]);
    cluster.assert_balanced("n1", &[&job]);

    let last = wait_for_successor(&cluster, "nvml", second);
    assert_eq!(cluster.pid("n1"), slurmd);
    cluster.kill("n1");
    wait_until("the sensor process to end with slurmd", || !cluster.inner_path(&format!("/proc/{last}/exe")).exists());
}

#[test]
fn sratio_sensors_shows_root_the_watts_and_a_user_the_fix() {
    let cluster = Cluster::builder().node(Node::new("n1").rapl(250)).without_service().start();
    let line = format!("sratio sensors --json --root {}", cluster.path("nodes/n1").display());
    // One second on a loaded machine can catch the simulated counter asleep.
    wait_until("a survey to find 250 W", || {
        let survey = cluster.run("root", &line).json();
        assert_eq!([&survey["box"], &survey["src"]], ["cpu", "metered"]);
        survey["watts"].as_f64().is_some_and(|watts| (watts - 250.0).abs() < 5.0)
    });
    let survey = cluster.run("alice", &line).json();
    assert_eq!([&survey["box"], &survey["sensors"][0]["counted"]], [&json!("model"), &json!(false)]);
    assert!(survey["sensors"][0]["why"].as_str().unwrap().contains("run as root"), "{survey:#}");
}

#[test]
fn a_sentinel_from_the_nodes_meter_costs_the_job_only_its_label() {
    let settings = "[[sensors.site]]\nname = 'pdu'\nboundary = 'node'\nunit = 'W'\nfile = '{dir}/etc/watts'";
    let cluster = Cluster::builder().node(Node::new("n1")).file("ratio.toml", settings).file("watts", "300").start();
    wait_for_sensor(&cluster, "site:pdu");
    let job = cluster.sbatch("--exclusive", "hold");
    job.wait_held();
    for (reading, complaint) in [
        ("65535", "it reads 65535 W, an impossible value for this node"),
        ("0", "it reads zero"),
        ("300", "it read 65535 W, which was rejected"),
    ] {
        cluster.run("root", &format!("echo {reading} >../etc/next && mv ../etc/next ../etc/watts")).ok();
        cluster.wait_for_log("n1", &format!("sensor site:pdu: {complaint}"));
    }
    job.release();
    job.assert_drew(300.0);
    assert_eq!(["box", "src"].map(|key| job.record().text(key).to_owned()), ["node", "inferred"]);
    assert!(cluster.run("root", "sratio ledger").ok().contains("n1: site:pdu: it read 65535 W"));
}

#[test]
fn a_bmc_meters_the_node_and_no_user_can_read_its_password() {
    let cluster = Cluster::builder().node(Node::new("n1")).start();
    let keys = cluster.path("etc");
    make_certificates(&keys);
    let power = r#"{"PowerControl": [{"PowerConsumedWatts": 410}]}"#;
    let bmc = cluster.in_network(|| Bmc::serving(Some(&keys), around_power(power.into())));
    let (keys, url) = (keys.display(), &bmc.url);
    cluster.run("root", &format!("umask 077; echo s3cret >{keys}/password")).ok();
    let login = format!("user = 'meter'\npassword-file = '{keys}/password'\nca-file = '{keys}/ca.pem'");
    cluster.write("etc/ratio.toml", &format!("[sensors.redfish]\nurl = '{url}'\n{login}\n"));
    cluster.restart("n1");
    wait_for_sensor(&cluster, "redfish:1");
    let job = cluster.sbatch("--exclusive --ntasks-per-node=4", "srun sleep 1");
    job.assert_drew(410.0);
    assert_eq!(["box", "src"].map(|key| job.record().text(key).to_owned()), ["node", "metered"]);
    let header = "bWV0ZXI6czNjcmV0";
    assert!(bmc.requests.lock().unwrap().iter().all(|head| head.contains(header)));

    // Even root finds it nowhere else: in no log, spool, database, command line or environment.
    let process = format!("/proc/{}", wait_for_successor(&cluster, "redfish", 0));
    let search = format!(
        "grep -rls -D skip -e s3cret -e {header} ../{{etc,log,state,work,nodes/n1/spool}} {process}/{{cmdline,environ}}"
    );
    assert_eq!(cluster.run("root", &search).stdout, "../etc/password\n");
    assert_eq!(cluster.run("alice", &search).stdout, "");
    let table = cluster.run("alice", "sratio sensors --node n1").ok();
    assert!(table.contains("password: Permission denied") && !table.contains("s3cret"), "{table}");
}

#[test]
fn routine_polls_reuse_the_nodes_sample_and_the_edges_stay_exact() {
    let builder = Cluster::builder().node(Node::new("n1").cray(400)).set("JobAcctGatherFrequency", "1");
    let cluster = builder.file("ratio.toml", crate::harness::RESERVED).start();
    let job = cluster.sbatch("-c2", "echo $PPID; srun hold");
    job.wait_held();
    // A sample ends in a save, and the thread that polls writes nothing else of that size.
    let poller = format!("$(dirname $(grep -lx acctg /proc/{}/task/*/comm))/io", job.output().lines().next().unwrap());
    let counted = |key| cluster.run("root", &format!("sed -n 's/{key}: //p' {poller}")).ok().parse::<u64>().unwrap();
    wait_until("a routine poll that saves nothing", || {
        let before = ["rchar", "wchar"].map(counted);
        cluster.wait_drawn("n1", 500.0);
        counted("rchar") > before[0] && counted("wchar") - before[1] < 500
    });
    job.release();
    job.assert_drew(200.0);
}

#[test]
fn steps_in_pid_namespaces_of_their_own_keep_their_shares_and_everyone_elses() {
    // As `namespace/linux` does with CLONE_NEWPID. The shell is the namespace's init, and waits for the step.
    let stepd = "#!/bin/bash\nreal=$(command -v slurmstepd)\n[[ $# == 0 ]] || exec $real \"$@\"\n\
        unshare --pid --fork --mount-proc bash -c \"$real; exec <&- >&-; while pgrep slurmstepd >/dev/null; do sleep 0.2; done\" <&0 &";
    let builder =
        Cluster::builder().cgroups().node(Node::new("n1").cray(400)).file("ratio.toml", crate::harness::RESERVED);
    let cluster = builder.program("apart", stepd).before_daemon("n1", "naming+=(-d {dir}/bin/apart)").start();
    let jobs = [1, 2]
        .map(|cores| cluster.sbatch(&format!("-c{cores}"), "echo $PPID; (ulimit -t 1; yes >/dev/null); srun hold"));
    jobs.iter().for_each(Job::wait_held);
    // Longer than slurmd takes to look for dead steps.
    cluster.wait_drawn("n1", 400.0 * 7.0);
    for (job, watts) in jobs.iter().zip([100.0, 200.0]) {
        job.release();
        let joules = job.assert_drew(watts);
        assert!(job.output().lines().next().unwrap().parse::<u32>().unwrap() < 50, "{}", job.output());
        assert!((7.0 * watts..=joules).contains(&job.step("0").consumed_joules()));
        assert_near(job.step("batch").consumed_joules(), joules, 0.3);
        assert!(share(job)["tally"]["cpu_seconds"].as_f64().unwrap() > 0.8);
    }
}
