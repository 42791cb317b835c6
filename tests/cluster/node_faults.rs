//! What goes wrong on a node costs no job, no daemon and, where it can be helped, no joule.

use std::fs::{self, File};

use crate::harness::{Builder, Cluster, Job, Node, RESERVED, assert_near, wait_until};

const STATE: &str = "nodes/n1/spool/ratio";

fn one_node() -> Builder {
    Cluster::builder().node(Node::new("n1").cray(400)).file("ratio.toml", RESERVED)
}

fn held<'a>(cluster: &'a Cluster, options: &str) -> Job<'a> {
    let job = cluster.sbatch(options, "echo $PPID; hold");
    job.wait_held();
    job
}

fn assert_in_service(cluster: &Cluster) {
    wait_until("the node to be idle", || cluster.run("root", "sinfo -h -o %T").ok() == "idle");
}

#[test]
fn a_job_outlives_slurmd_a_reconfigure_and_one_of_its_own_slurmstepds() {
    let cluster = one_node().start();
    cluster.kill("n1");
    cluster.start_daemon("n1");
    let [survivor, ends_meanwhile, loses_its_step] = ["-c2", "-c1", "-c1"].map(|cores| held(&cluster, cores));
    cluster.run("root", "scontrol reconfigure").ok();
    cluster.kill("n1");
    cluster.wait_drawn("n1", 800.0);
    ends_meanwhile.release();
    cluster.wait_drawn("n1", 400.0);
    cluster.start_daemon("n1");
    ends_meanwhile.assert_drew(100.0);

    cluster.run("root", &format!("kill -9 {}", loses_its_step.output().trim())).ok();
    loses_its_step.release();
    loses_its_step.cancel();
    assert_near(loses_its_step.record().number("j"), 100.0 * loses_its_step.node_seconds(), 0.03);

    survivor.release();
    survivor.assert_drew(200.0);
    assert_eq!((survivor.record().text("src"), survivor.record().get("note")), ("metered", None));
    cluster.kill("n1");
    cluster.start_daemon("n1");
    cluster.assert_balanced("n1", &[&survivor, &ends_meanwhile, &loses_its_step]);
}

#[test]
fn a_reboot_keeps_what_was_measured_until_then() {
    let cluster = one_node()
        .file("boot_id", "first\n")
        .before_daemon("n1", "mount --bind {dir}/etc/boot_id /proc/sys/kernel/random/boot_id")
        .start();
    let job = held(&cluster, "--exclusive --no-requeue");
    cluster.wait_drawn("n1", 1200.0);
    cluster.kill("n1");
    // Only this cluster's processes are in its pid namespace.
    cluster
        .run("root", "kill -9 $(ps -eo pid=,user=,comm= | awk '$2 == \"alice\" || $3 ~ /^slurmstepd/ { print $1 }')")
        .ok();
    let at_the_cut = cluster.meter_joules("n1");
    cluster.wait_drawn("n1", 800.0);
    fs::write(cluster.path("etc/boot_id"), "second\n").unwrap();
    cluster.start_daemon("n1");
    job.cancel();

    let record = job.record();
    assert!(record.text("note").contains("partial"), "{record:?}");
    assert!((400.0..at_the_cut).contains(&record.number("j")), "{record:?}");
    cluster.assert_balanced("n1", &[&job]);
}

#[test]
fn a_suspended_job_is_not_charged() {
    let clusters = [one_node().start(), one_node().cgroups().start()];
    let jobs = clusters.each_ref().map(|cluster| held(cluster, "--exclusive"));
    for (cluster, job) in clusters.iter().zip(&jobs) {
        cluster.run("root", &format!("scontrol suspend {}", job.id)).ok();
    }
    // Slurm gives tasks two seconds' notice, and the node looks at a sleeping job every five.
    clusters[0].wait_drawn("n1", 400.0 * 15.0);
    for (cluster, job) in clusters.iter().zip(&jobs) {
        cluster.run("root", &format!("scontrol resume {}", job.id)).ok();
        job.release();
        job.assert_drew(400.0);
        let share = &job.shares()[0];
        let span = (share["end"]["at"].as_f64().unwrap() - share["start"]["at"].as_f64().unwrap()) / 1e6;
        assert!(span - job.node_seconds() > 2.0, "{share}");
    }
}

#[test]
fn a_damaged_or_locked_ledger_is_survived_and_owned_up_to() {
    let cluster = one_node().start();
    let ledger = cluster.path(&format!("{STATE}/ledger"));
    for (round, remains) in ["", "SRLEDGER\u{1}\0\0\0 and then nonsense"].into_iter().enumerate() {
        let job = held(&cluster, "--comment=ra:0.9");
        let file = File::open(&ledger).unwrap();
        file.lock().unwrap();
        fs::write(&ledger, remains).unwrap();
        drop(file);
        wait_until("the damage to be seen", || cluster.log("n1").matches("starting a new ledger").count() > round);
        job.release();
        assert_eq!((job.wait_ended().as_str(), job.record().number("ra")), ("COMPLETED", 0.9));
        assert!(job.record().text("note").contains("partial"), "{:?}", job.record());
    }

    let bystander = held(&cluster, "-c2");
    let stopped_holder = File::open(&ledger).unwrap();
    stopped_holder.lock().unwrap();
    let blocked = cluster.sbatch("--ra=0.8", "true");
    assert_eq!(blocked.wait_ended(), "COMPLETED");
    cluster.wait_for_log("n1", "is it stopped?");
    drop(stopped_holder);
    assert_eq!([blocked.record().text("cr"), blocked.record().text("ra")], ["n/a", "0.8"]);
    bystander.release();
    bystander.assert_drew(200.0);
    assert_in_service(&cluster);
}

#[test]
fn a_full_or_read_only_disk_fails_no_job() {
    let small_disk = format!("mkdir -p {{dir}}/{STATE}; mount -t tmpfs -o size=2m,mode=711 ratio {{dir}}/{STATE}");
    let cluster = one_node().before_daemon("n1", &small_disk).start();
    let on_node = |line: &str| {
        cluster.run(
            "root",
            &format!("nsenter -t {} -m sh -c 'cd {}; {line}'", cluster.pid("n1"), cluster.path(STATE).display()),
        )
    };
    cluster.sbatch("", "true").record();
    on_node("cat /dev/zero >filler").err();
    let job = cluster.sbatch("-c2", "sleep 1");
    assert_eq!(job.wait_ended(), "COMPLETED");
    cluster.wait_for_log("n1", "No space left on device");
    on_node("rm filler").ok();
    job.assert_drew(200.0);

    // A file system that is open for writing cannot be remounted, so a read-only view covers it.
    on_node("mount --bind -o ro . \"$PWD\"").ok();
    let unmeasured = cluster.sbatch("", "sleep 0.2");
    assert_eq!(unmeasured.wait_ended(), "COMPLETED");
    cluster.wait_for_log("n1", "Read-only file system");
    assert_eq!(unmeasured.step("extern").field("ConsumedEnergyRaw").trim_start_matches('0'), "");
    assert_in_service(&cluster);
}

#[test]
fn the_spool_is_bounded_and_says_what_it_dropped() {
    let cluster = one_node().file("ratio.toml", "[spool]\nmax-messages = 3\n").without_service().start();
    let jobs = [(); 5].map(|()| {
        let job = cluster.sbatch("--ra=0.9", "sleep 0.1");
        job.wait_ended();
        job
    });
    cluster.wait_for_log("n1", &format!("as the spool is full; the receipt of job {} (", jobs[0].id));
    wait_until("the bound", || fs::read_dir(cluster.path(&format!("{STATE}/outbox"))).unwrap().count() <= 3);
    let last = cluster.sbatch("--ra=0.9", "sleep 0.1");
    last.wait_ended();
    // A balance that told of each drop would cause the next.
    cluster.run("root", &format!("! grep -rs '\"dropped\":[1-9]' ../{STATE}/outbox")).ok();
    cluster.start_daemon("service");
    last.assert_agrees_with_slurm();

    cluster.write(&format!("{STATE}/outbox/99999999999999999999.json"), "{\"version\":1,\"mess");
    let (later, later_format) = (format!("{STATE}/outbox/99999999999999999998.json"), r#"{"version":2,"messages":7}"#);
    cluster.write(&later, later_format);
    cluster.sbatch("", "true");
    cluster.wait_for_log("n1", "as it is damaged");
    assert_eq!(cluster.read(&later), later_format);
    wait_until("the ledger to count the loss", || {
        cluster.run("root", "sratio ledger --json n1").json()["rows"][0]["dropped"].as_u64() >= Some(4)
    });
    assert!(cluster.run("root", "sratio status").ok().contains("n1: its spool has dropped"));
}

#[test]
fn a_clock_step_changes_neither_energy_nor_time() {
    let cluster = one_node()
        .file("clock_step.c", include_str!("fixtures/clock_step.c"))
        .before_daemon(
            "n1",
            "cc -shared -fPIC -o {dir}/lib/step.so -DOFFSET_FILE='\"{dir}/etc/offset\"' {dir}/etc/clock_step.c\n\
             export LD_PRELOAD={dir}/lib/step.so",
        )
        .start();
    let start = cluster.meter_joules("n1");
    let job = held(&cluster, "--exclusive");
    for offset in ["7200", "-86400", "0"] {
        cluster.write("etc/offset", offset);
        cluster.wait_drawn("n1", 800.0);
    }
    job.release();
    assert!(job.assert_drew(400.0) <= cluster.meter_joules("n1") - start);
    assert!(job.shares()[0]["tally"]["by_half_hour"].as_object().unwrap().len() > 1, "the node never saw the step");
    cluster.assert_balanced("n1", &[&job]);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build panics on request")]
fn a_panic_in_any_hook_or_thread_costs_slurm_nothing() {
    let hooks = "init fini job_submit option get_data conf_set slurm_spank_init slurm_spank_init_post_opt \
                 slurm_spank_job_prolog slurm_spank_job_epilog slurm_spank_exit ratio-sampler ratio-courier ratio-advice";
    let cluster = one_node().start();
    for hook in hooks.split(' ') {
        cluster.write("etc/ratio.panic", hook);
        let tag = if hook == "option" { "--ra=0.9" } else { "--comment=ra:0.9" };
        let output = cluster.run("alice", &format!("srun {tag} echo ran"));
        assert_eq!(output.stdout, "ran\n", "{hook}: {output:?}");
        let said = format!("{hook} was cut short");
        wait_until(&said, || {
            [&output.stderr, &cluster.log("n1"), &cluster.log("slurmctld")].iter().any(|log| log.contains(&said))
        });
        assert_in_service(&cluster);
    }
    cluster.write("etc/ratio.panic", "");
    cluster.sbatch("-c2", "sleep 1").assert_drew(200.0);
}

#[test]
fn a_job_cannot_reach_the_nodes_books() {
    let cluster = one_node().start();
    let neighbour = cluster.sbatch_as("bob", "", "sratio tag acc:0.5; hold");
    neighbour.wait_held();
    let state = cluster.path(STATE).display().to_string();
    let forbidden = ["ledger", "site.json", "last-good.toml", "doorbell", "outbox", "deferred", "sensors"];
    let forbidden = forbidden.map(String::from).into_iter().chain([
        String::new(),
        "results".into(),
        format!("results/{}", neighbour.id),
    ]);
    let probes: String =
        forbidden.map(|name| format!("f={state}/{name}; [[ -e $f && ! -r $f && ! -w $f ]] || echo $f; ")).collect();
    let job = cluster.sbatch(
        "",
        &format!("{probes} (ls -l /proc/self/fd; srun ls -l /proc/self/fd) | grep -E 'ratio/|/sys/'; true"),
    );
    assert_eq!((job.wait_ended().as_str(), job.output().as_str()), ("COMPLETED", ""));

    let forger =
        cluster.sbatch("--ra=0.9", "sleep 0.2; { echo 'ra:0.1 acc:1 j=1'; head -c 9M /dev/zero; } >$SRATIO_RESULTS");
    assert_eq!(forger.record().number("ra"), 0.9);
    forger.assert_agrees_with_slurm();
    cluster.run("alice", &format!("sacctmgr -i modify job jobid={} set SystemComment=cr=9", forger.id));
    assert_ne!(forger.record().text("cr"), "9");
}

#[test]
fn a_message_that_the_service_is_too_old_for_waits_and_delays_nothing() {
    let cluster = one_node().start();
    let held = cluster.assert_holds_only_the_unknown_message();
    cluster.sbatch("", "true").record();
    assert!(cluster.path(&held).exists());

    cluster.make_readable(&held, "x3");
    cluster.restart("n1");
    cluster.wait_heard_of("x3");
    wait_until("the held file to go", || !cluster.path(&held).exists());
}

#[test]
fn a_node_that_is_powered_down_with_its_spool_has_sent_a_last_balance() {
    let cluster = one_node().start();
    let job = cluster.sbatch("", "true");
    let ledger_joules =
        || cluster.run("root", "sratio ledger --json n1").json()["rows"][0]["meter_j"].as_f64().unwrap();
    cluster.assert_balanced("n1", &[&job]);
    let (booked, drawn) = (ledger_joules(), cluster.meter_joules("n1"));
    cluster.wait_drawn("n1", 2400.0);
    let drawn_since = cluster.meter_joules("n1") - drawn;
    cluster.stop("n1");
    fs::remove_dir_all(cluster.path(STATE)).unwrap();
    assert!(ledger_joules() - booked >= drawn_since, "{booked} J, then {} J", ledger_joules());
}

#[test]
fn a_pipe_in_place_of_the_results_file_hangs_nothing() {
    let cluster = one_node().start();
    let job = cluster.sbatch_as("root", "-c2", "rm $SRATIO_RESULTS; mkfifo $SRATIO_RESULTS; srun sleep 1");
    job.assert_drew(200.0);
    assert_in_service(&cluster);
}

#[test]
fn a_node_that_slurmd_finds_through_the_name_service_goes_by_slurms_name() {
    // slurmd takes the host's aliases for a name last of all, and tells only its steps what it found.
    let on_another_host = "naming=(); wrapper=(unshare --uts sh -c 'hostname alias && exec \"$@\"' sh)";
    let hosts = "127.0.0.1 ctl localhost alias";
    let builder = one_node();
    let spool = builder.dir().join("nodes/n1/spool").display().to_string();
    let builder = builder.set("SlurmdSpoolDir", &spool).before_daemon("n1", on_another_host);
    let cluster = builder.before_daemon("munged", &format!("echo {hosts} >{{dir}}/etc/hosts")).start();
    let job = cluster.sbatch("-c2 --ra=0.9", "sleep 1");
    job.assert_drew(200.0);
    assert_eq!([job.record().text("ra"), job.record().text("rule")], ["0.9", "reserved"]);
    cluster.assert_balanced("n1", &[&job]);
    assert_eq!(cluster.run("root", "sratio ledger --json").json()["rows"].as_array().unwrap().len(), 1);
}
