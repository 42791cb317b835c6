use std::fs;

use super::*;
use crate::harness::wait_for;
use crate::shares::wait_for_sensor;

#[test]
fn a_cap_is_on_the_jobs_own_cards_only_and_comes_off_however_the_job_ends() {
    let cluster = with_two_cards(Node::new("n1").shards(8), CAPS).start();
    // Slurm looks for jobs that are out of time only twice a minute, so this one waits beside the others.
    let overdue = held(&cluster, "--comment=tune:200W --gres=gpu:1 --time=5", "limits");
    cluster.run("root", &format!("scontrol update job {} EndTime=now+3", overdue.id)).ok();

    let ended = held(&cluster, "--comment=tune:250W --gres=gpu:1", "limits");
    assert_eq!([overdue.output(), ended.output()], ["200000\n", "250000\n"]);
    assert!(ended.message.contains("250W"), "{}", ended.message);
    ended.release();
    ended.wait_ended();
    assert_eq!(limits(&cluster)[1], FOUND_MILLIWATTS[1]);

    let cancelled = held(&cluster, "--comment=tune:200W --gres=gpu:1", "limits");
    cancelled.cancel();
    cancelled.wait_ended();
    assert_eq!(overdue.wait_ended(), "TIMEOUT");
    assert_eq!(limits(&cluster), FOUND_MILLIWATTS);

    let requeued = held(&cluster, "--comment=tune:250W --gres=gpu:2", "limits");
    cluster.run("root", &format!("scontrol requeuehold {}", requeued.id)).ok();
    wait_put_back(&cluster);
    requeued.cancel();

    let untouched = ["--comment=tune:225W --gres=gpu:1", "--comment=tune:250W --gres=shard:4", "--gres=gpu:1"];
    let others = ["--comment=tune:250W --gres=gpu:1 -p plain", "--comment=tune:250W --gres=gpu:1 --gpu-freq=high"];
    let untouched: Vec<_> = untouched.iter().chain(&others).map(|options| cluster.sbatch(options, "limits")).collect();
    for job in &untouched {
        assert_eq!(word(job), None, "job {}", job.id);
        assert!(job.output().lines().all(|limit| !["250000", "200000"].contains(&limit)), "{}", job.output());
    }
    let words = [&overdue, &ended, &cancelled].map(|job| word(job).unwrap());
    assert_eq!(words, ["200W", "250W", "200W"]);
    wait_put_back(&cluster);
}

#[test]
fn a_cap_that_cannot_be_put_back_is_reported_and_one_command_puts_it_back() {
    let cluster = with_two_cards(Node::new("n1"), CAPS).start();
    cluster.write("etc/cards.refuse1", "");
    let refused = cluster.sbatch("--comment=tune:250W --gres=gpu:2", "limits");
    assert_eq!((word(&refused), refused.wait_ended().as_str()), (None, "COMPLETED"));
    assert_eq!(refused.output().replace('\n', ""), FOUND_MILLIWATTS.concat());
    cluster.wait_for_log("n1", "runs without 250W: NVML cannot set the power cap of card 1");

    let job = held(&cluster, "--comment=tune:250W --gres=gpu:1", "");
    cluster.write("etc/cards.refuse0", "");
    job.release();
    let next = cluster.sbatch("--gres=gpu:2", "true");
    assert_eq!([word(&job).unwrap(), word(&next).unwrap()], ["250W", "mixed"]);
    let says = "the power cap of card 0 could not be put back from 250W to 301W";
    let doctor = || Some(cluster.run("root", "sratio doctor").stdout);
    assert!(wait_for("doctor", || doctor().filter(|text| text.contains(says))).contains("sratio untune"));

    // With no journal to go by, neither a job's own cap nor untouched hardware is certain.
    let untune = "NVML_STAND_IN=../etc/cards sratio untune --node n1";
    let journal = "nodes/n1/spool/ratio/tuning/journal.json";
    fs::remove_file(cluster.path("etc/cards.refuse1")).unwrap();
    let on_card_0 = held(&cluster, "--gres=gpu:1", "");
    let capped = held(&cluster, "--comment=tune:200W --gres=gpu:1", "limits");
    let intact = cluster.read(journal);
    cluster.write(journal, "{");
    capped.release();
    let plain = cluster.sbatch("--gres=gpu:1", "limits");
    assert_eq!([word(&capped).unwrap(), word(&plain).unwrap()], ["mixed"; 2]);
    assert_eq!([capped.output(), plain.output()], ["200000\n"; 2]);
    assert!(cluster.run_on("n1", untune).err().contains("by hand, then remove the file"));
    cluster.write(journal, &intact);
    on_card_0.release();
    on_card_0.wait_ended();

    cluster.stop("n1");
    assert!(cluster.run("alice", untune).err().contains("only root"));
    assert!(cluster.run_on("n1", untune).err().contains(says));
    fs::remove_file(cluster.path("etc/cards.refuse0")).unwrap();
    assert!(cluster.run_on("n1", untune).ok().contains("back to 301W"));
    assert_eq!(limits(&cluster), FOUND_MILLIWATTS);
}

#[test]
fn an_nvidia_clock_and_an_amd_cap_are_set_by_a_partitions_default() {
    let settings = "[tuning.partition.gpu]\ngpu-mhz = [1000]\ndefault = '1000MHz'\n\
        [tuning.partition.amd]\ngpu-watts = [400]\ndefault = '400W'\n";
    let chip = "class/hwmon/hwmon0";
    let mut builder = with_two_cards(Node::new("n1"), settings)
        .file("cards.clock0", "1410")
        .node(Node::new("n2").gpus(1).rapl(100))
        .partition("amd", "Nodes=n2");
    let files = [("name", "amdgpu"), ("power1_input", "90000000"), ("power1_cap", "560000000\n")];
    for (file, text) in files.into_iter().chain([("device/drm/renderD128/dev", "")]) {
        builder = builder.sys_file("n2", &format!("{chip}/{file}"), text);
    }
    let cluster = builder.start();
    wait_until("the AMD card", || cluster.read("nodes/n2/spool/ratio/ledger").contains("amdgpu:128"));
    // Debian's Slurm cannot detect GPUs, so only we are shown the file that such a site has.
    cluster.write("etc/gres.conf", "NodeName=n2 AutoDetect=rsmi\n");

    let nvidia = cluster.sbatch("-p gpu --gres=gpu:1", "cat ../etc/cards.{clock,boost}0");
    let amd = cluster.sbatch("-p amd --gres=gpu:1", &format!("cat /sys/{chip}/power1_cap"));
    let off = cluster.sbatch("-p amd --gres=gpu:1 --comment=tune:off", &format!("cat /sys/{chip}/power1_cap"));
    assert_eq!([&nvidia, &amd, &off].map(word), [Some("990MHz".into()), Some("400W".into()), None]);
    assert_eq!([&nvidia, &amd, &off].map(Job::output), ["990\n0\n", "400000000\n", "560000000\n"]);
    assert_eq!(["clock0", "boost0"].map(|dial| cluster.read(&format!("etc/cards.{dial}"))), ["1410\n", "1\n"]);
}

#[test]
#[cfg_attr(not(slurm_24_11), ignore = "needs the RunInJob flag of a newer Slurm")]
fn where_the_prolog_runs_in_the_job_a_card_is_paid_for_and_capped_on_the_first_node_and_on_a_later_one() {
    let cluster = with_two_cards(Node::new("n1"), "tuning.partition.both.gpu-watts = [250]")
        .node(Node::new("n0").gpus(1).cray(100))
        .partition("both", "Nodes=n[0-1]")
        .set("PrologFlags", "Contain,RunInJob")
        .with_job_hook()
        .start();
    wait_for_sensor(&cluster, "nvml:0");
    // Before that, Slurm's own extern step crashes on a later node that has GRES.
    let wide = (cluster.slurm_release() >= (25, 11)).then_some("-N2");
    for nodes in ["-w n1"].into_iter().chain(wide) {
        let script = "srun -N1 -n1 -w n1 bash -c 'echo $(<../etc/cards.limit0); sleep 3'";
        let job = cluster.sbatch(&format!("-p both {nodes} --gres=gpu:1 --comment=tune:250W"), script);
        let share = job.shares().into_iter().find(|share| share["meter"].to_string().contains("nvml")).unwrap();
        let (joules, seconds) = (share["tally"]["pools"]["gpu"].as_f64().unwrap() / 1e6, share["seconds"].as_f64());
        assert!((250.0..=105.0 * seconds.unwrap() + 30.0).contains(&joules), "{nodes}: {share:#}");
        assert_eq!(job.output(), "250000\n", "{nodes}");
        wait_put_back(&cluster);
    }
}
