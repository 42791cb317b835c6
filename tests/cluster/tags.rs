//! Tags through every channel and client, and what bad ones cost.

use crate::harness::{Cluster, Job, Node};

fn ra_and_cf(job: &Job<'_>) -> [f64; 2] {
    [job.record().number("ra"), job.record().number("cf")]
}

/// Runs a client whose command prints the job's id and nothing else.
fn job_of<'a>(cluster: &'a Cluster, line: &str) -> Job<'a> {
    cluster.job(&cluster.run("alice", line).ok())
}

#[test]
fn every_channel_reaches_the_record_and_the_stronger_one_wins() {
    let rules = "[[tags.rule]]\naccount = \"chemistry\"\ntags = \"ra:0.6 cf:6\"\n\
                 [[tags.rule]]\njob-name = \"md-*\"\npartition = \"all\"\ntags = \"cf:7\"";
    let cluster = Cluster::builder().node(Node::new("n1").cores(16).cray(400)).file("ratio.toml", rules).start();
    let echo = "echo $SRATIO_RA $SRATIO_CF";
    let id = "printenv SLURM_JOB_ID";
    let edited = cluster.sbatch("--hold --comment=ra:0.1", &format!("{echo}; hold"));
    cluster.run("alice", &format!("scontrol update job={0} comment=ra:0.2; scontrol release {0}", edited.id)).ok();
    edited.wait_held();
    cluster.run("alice", &format!("scontrol update job={} comment=ra:0.3", edited.id)).ok();
    edited.release();

    let variable = "SRATIO_TAGS='ra:0.5 cf:5'";
    let batch = [
        (edited, [0.2, 1.0]),
        (cluster.sbatch("--comment='nightly run, RA=98%; cf:O(n^2)'", echo), [0.98, 1.5]),
        (cluster.sbatch("", &format!("#SBATCH --ra=0.8 --comment=ra:0.7,cf:2\n{echo}")), [0.8, 2.0]),
        (job_of(&cluster, &format!("{variable} sbatch --parsable --comment=cf:3 --wrap '{echo}'")), [0.5, 3.0]),
        (job_of(&cluster, &format!("{variable} sbatch --parsable --export=NONE --wrap '{echo}'")), [0.5, 5.0]),
        (cluster.sbatch_as("bob", "", echo), [0.6, 6.0]),
        (cluster.sbatch_as("bob", "--job-name=md-1 --comment=ra:0.9", echo), [0.9, 7.0]),
    ];
    for (job, [ra, cf]) in batch {
        assert_eq!((ra_and_cf(&job), job.output()), ([ra, cf], format!("{ra} {cf}\n")));
    }
    for client in ["srun", "salloc"] {
        let job = job_of(&cluster, &format!("{variable} {client} --cf=nlogn {id}"));
        assert_eq!(ra_and_cf(&job), [0.5, 1.0], "{client}");
        assert_eq!(ra_and_cf(&job_of(&cluster, &format!("{client} --comment=ra:0,4 {id}"))), [0.4, 1.0], "{client}");
    }

    let inner = "sbatch --parsable --comment=ra:0.4 --wrap true";
    let outer = cluster.sbatch("--ra=0.7 --cf=7", inner);
    outer.wait_ended();
    for child in [cluster.job(outer.output().trim()), job_of(&cluster, &format!("salloc --ra=0.7 --cf=7 {inner}"))] {
        assert_eq!(ra_and_cf(&child), [0.4, 1.0], "a job's options are not those of the jobs that it submits");
    }

    let untagged = cluster.sbatch("--comment=rule_x_wildcards_ultra:5", &format!("{echo}; sleep 0.2"));
    assert_eq!((ra_and_cf(&untagged), untagged.output(), untagged.message.as_str()), ([1.0, 1.0], "\n".into(), ""));
}

#[test]
fn a_job_reports_its_results_while_the_service_is_down() {
    let cluster = Cluster::builder().without_service().start();
    let good = cluster.sbatch("-N2 --ra=0.98", "set -e; srun sratio tag acc:0.5 work:4e6samples; sratio tag acc:99.1%");
    let poor = cluster.sbatch("--ra=0.98", "sleep 0.2; sratio tag acc:0.97");
    let greedy = cluster.sbatch("--ra=0.98", "sratio tag ra:0.5; sratio tag accuracy:1");
    let interactive = job_of(&cluster, "salloc --ra=0.5 sh -c 'sratio tag acc:0.75 && echo $SLURM_JOB_ID'");
    assert_eq!([&good, &poor, &greedy].map(Job::wait_ended), ["COMPLETED", "COMPLETED", "FAILED"]);
    assert!(greedy.output().contains("ra cannot change") && greedy.output().contains("\"accuracy:1\" is not a tag"));
    assert!(cluster.run("alice", "sratio tag acc:1").err().contains("not inside a job"));

    cluster.start_daemon("service");
    assert_eq!([good.record().text("acc"), good.record().text("unit")], ["0.991", "samples"]);
    assert!(good.record().number("cr") > 0.0);
    assert_eq!(["cr", "acc", "note"].map(|key| poor.record().text(key).to_owned()), ["0", "0.97", "below-ra"]);
    assert_eq!(greedy.record().number("ra"), 0.98);
    assert_eq!(interactive.record().number("acc"), 0.75);
}

#[test]
fn bad_tags_fields_and_settings_harm_neither_job_nor_daemon() {
    let cluster = Cluster::builder().file("ratio.toml", "[attribution]\nrule = \"fair\"\n").start();
    let daemons = ["slurmctld", "n1", "service"];
    for daemon in daemons {
        cluster.wait_for_log(daemon, "ratio.toml, line 2, at `rule`: unknown variant `fair`");
    }

    let stars = cluster.sbatch("--comment=ra:187.7,dec:12.3", "sleep 0.3");
    assert!(stars.message.contains("ra:187.7 must be a number from 0 to 1, such as 0.98"), "{}", stars.message);
    assert_eq!([stars.record().text("cr"), stars.record().text("note")], ["n/a", "bad-tag"]);
    stars.assert_agrees_with_slurm();
    for client in ["srun", "salloc"] {
        let output = cluster.run("alice", &format!("{client} --comment=ra:abc true"));
        assert!(output.succeeded() && output.stderr.contains("ra:abc must be"), "{output:?}");
        assert!(cluster.run("alice", &format!("{client} --ra=98 true")).err().contains("write 98%"));
    }
    assert!(cluster.run("alice", "sbatch --cf=-1 --wrap true").err().contains("--cf=-1 must be a number above 0"));
    let long = cluster.run("alice", "sbatch --ra=0.5$(printf %05000d 0) --wrap true").err();
    assert!(long.contains("is longer than 4096 bytes"), "{long}");

    let odd = [
        cluster.sbatch("--comment='%s%n ra:0.5' --job-name='%n|x'", "sleep 0.2"),
        cluster.sbatch(r"--comment=$'\xff\xfe ra:0.5' --job-name=$'\xc3\x28'", "sleep 0.2"),
        job_of(
            &cluster,
            r"SRATIO_TAGS=$'ra:0.5 \xff'$(head -c 9000 /dev/zero | tr '\0' x) sbatch --parsable --wrap 'sleep 0.2'",
        ),
        // Whole, and with each byte replaced by three, it would be too large for the prolog's environment.
        job_of(
            &cluster,
            r"SRATIO_TAGS='ra:0.5 '$(head -c 60000 /dev/zero | tr '\0' '\377') sbatch --parsable --wrap 'sleep 0.2'",
        ),
    ];
    for job in odd {
        assert_eq!((job.wait_ended().as_str(), job.record().number("ra")), ("COMPLETED", 0.5));
    }
    cluster.sbatch("--hold --array=1-1000 --comment=ra:0.9", "true").cancel();

    cluster.write("etc/ratio.toml", "[tags]\nrefuse-bad = true\n");
    let refuses = || cluster.run("alice", "sbatch --test-only --comment=ra:2 --wrap true");
    crate::harness::wait_until("the setting to hold", || !refuses().succeeded());
    cluster.write("etc/ratio.toml", "[tags\n");
    cluster.wait_for_log("slurmctld", "continuing with the last good settings");
    assert!(refuses().err().contains("ra:2 is above 1"));
    assert!(daemons.iter().all(|daemon| cluster.is_running(daemon)));
}
