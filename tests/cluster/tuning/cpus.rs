use super::*;
use crate::harness::assert_near;

const CLOCKS: &str = "tuning.partition.all.cpu-mhz = [2400, 2000]\n";
const READ: &str = "cat /sys/devices/system/cpu/cpu[01]/cpufreq/scaling_max_freq | paste -sd,";
const FOUND: &str = "3000000,3000000";

fn two_cores() -> Builder {
    Cluster::builder().node(Node::new("n1").cores(2).cray(200).clock(3000)).file("ratio.toml", CLOCKS)
}

fn clocks(cluster: &Cluster) -> String {
    cluster.run_on("n1", READ).ok()
}

#[test]
fn a_clock_limit_covers_the_jobs_own_cores_and_gives_way_to_another_job_and_to_its_user() {
    let cluster = two_cores().set("TaskPlugin", "task/affinity").start();
    let own_cpu = "taskset --cpu-list --pid $$ | sed 's/.*: //'";
    let neighbour = held(&cluster, "-c1", own_cpu);
    let tuned = held(&cluster, "-c1 --comment=tune:2000MHz", &format!("{own_cpu}; {READ}"));
    assert_eq!([neighbour.output(), tuned.output()], ["0\n", "1\n3000000,2000000\n"]);

    cluster.run("root", &format!("scontrol suspend {}", tuned.id)).ok();
    let guest = cluster.sbatch("-c1 --comment=tune:2400MHz", READ);
    assert_eq!((word(&guest), guest.output().trim()), (None, FOUND));
    cluster.run("root", &format!("scontrol resume {}", tuned.id)).ok();
    tuned.release();
    neighbour.release();
    assert_eq!([word(&tuned), word(&neighbour)], [Some("mixed".into()), None]);

    let direct = cluster.run("alice", &format!("srun -c2 --comment=tune:2.4GHz bash -c '{READ}'")).ok();
    assert_eq!(direct, "2400000,2400000");
    let script = format!("{READ}; srun --cpu-freq=high bash -c '{READ}' 2>/dev/null");
    let in_a_step = cluster.sbatch("-c2 --comment=tune:2000MHz", &script);
    let at_submit = cluster.sbatch("-c2 --comment=tune:2000MHz --cpu-freq=high", READ);
    assert_eq!([word(&in_a_step), word(&at_submit)], [Some("mixed".into()), None]);
    assert_eq!(in_a_step.output(), format!("2000000,2000000\n{FOUND}\n"));
    assert_eq!([at_submit.output().trim(), &clocks(&cluster)], [FOUND; 2]);
}

#[test]
fn where_jobs_are_not_bound_only_a_whole_node_is_set_and_a_setting_goes_when_it_is_no_longer_listed() {
    let cluster = two_cores().without_contain().start();
    let roaming = cluster.sbatch("-c1 --comment=tune:2000MHz", READ);
    assert_eq!((word(&roaming), roaming.output().trim()), (None, FOUND));
    cluster.wait_for_log("n1", "no TaskPlugin keeps it on its cores");

    let whole = held(&cluster, "--exclusive --comment=tune:2000MHz", READ);
    let waiting = cluster.sbatch("--exclusive --comment=tune:2000MHz", READ);
    assert_eq!(whole.output(), "2000000,2000000\n");
    cluster.write("etc/ratio.toml", "");
    cluster.run("root", "scontrol reconfigure").ok();
    wait_until("the clocks to come back", || clocks(&cluster) == FOUND);
    whole.release();
    assert_eq!([word(&whole), word(&waiting)], [Some("mixed".into()), None]);
    assert_eq!(waiting.output().trim(), FOUND);
}

#[test]
fn auto_finds_a_clock_at_which_the_demos_solver_takes_less_energy() {
    let node = Node::new("n1").cores(2).cray(200).clock(3000);
    let cluster = Cluster::builder()
        .node(node)
        .file("ratio.toml", "[tuning.partition.all]\ncpu-mhz = [1500]\nmax-slowdown = 2")
        .program("solve.sh", include_str!("../../../tools/demo/jobs/solve.sh"))
        .start();
    let options = "--exclusive --comment=tune:auto -J solve";
    let controls = [(); 3].map(|()| cluster.sbatch(options, "solve.sh; solve.sh"));
    assert_eq!(controls.each_ref().map(word), [None, None, None]);
    let told = || cluster.run("alice", &format!("sbatch --test-only {options} --wrap true")).stderr;
    wait_until("a trial to be due", || told().contains("1500MHz on all, as a trial"));
    let trial = cluster.sbatch(options, "solve.sh; solve.sh");
    assert_eq!(word(&trial).unwrap(), "1500MHz");

    // At half the clock the simulated node draws 47.5% of its watts, for 1.2 times as long.
    let least = controls.iter().map(Job::consumed_joules).fold(f64::INFINITY, f64::min);
    assert!(trial.record().number("j") < 0.85 * least);
    assert_near(trial.record().number("j"), 95.0 * trial.node_seconds(), 0.15);
    wait_until("the setting to be learned", || told().contains("1500MHz on all, the best so far"));
    assert_eq!(clocks(&cluster), FOUND);
}

#[test]
fn a_default_reaches_a_job_that_names_no_partition_or_several_and_no_job_elsewhere() {
    let cluster = two_cores()
        .partition("all", "Nodes=n1 Default=YES")
        .partition("plain", "Nodes=n1")
        .partition("down", "Nodes=n1 State=DOWN")
        .file("ratio.toml", &format!("{CLOCKS}tuning.partition.all.default = '2000MHz'"))
        .start();
    let jobs = ["", "-p down,all", "-p plain"].map(|partition| cluster.sbatch(&format!("-c2 {partition}"), READ));
    assert_eq!(jobs.each_ref().map(word), [Some("2000MHz".into()), Some("2000MHz".into()), None]);
    assert_eq!(jobs[2].output().trim(), FOUND);
}
