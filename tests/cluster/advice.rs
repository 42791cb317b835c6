//! What a submitter hears from the advisor, and where it places a job.

use crate::harness::{Cluster, Node, wait_until};

/// What the advisor says to `user` at `sbatch --test-only OPTIONS`; empty for nothing.
fn told(cluster: &Cluster, user: &str, options: &str) -> String {
    let output = cluster.run(user, &format!("sbatch --test-only {options} --wrap true"));
    output.stderr.lines().filter_map(|line| Some(line.split_once("ratio: ")?.1)).collect()
}

fn wait_told(cluster: &Cluster, user: &str, options: &str, text: &str) {
    wait_until(&format!("{user} to be told {text:?} at {options}"), || told(cluster, user, options).contains(text));
}

/// Three runs of each `app,partition,elapsed_s,energy_j,user`.
fn import(cluster: &Cluster, rows: &[&str]) {
    let rows: String = rows.iter().map(|row| format!("{row}\n").repeat(3)).collect();
    cluster.write("runs.csv", &format!("app,partition,elapsed_s,energy_j,user\n{rows}"));
    cluster.run("slurm", &format!("sratio import {}", cluster.path("runs.csv").display())).ok();
}

#[test]
fn real_runs_bring_a_suggestion_to_sbatch_srun_and_salloc() {
    // So unlike that no stall of this machine can turn the ranking round.
    let cluster = Cluster::builder()
        .node(Node::new("n1").cray(5000))
        .node(Node::new("n2").cray(20))
        .partition("fast", "Nodes=n1 Default=YES")
        .partition("lean", "Nodes=n2")
        .file("ratio.toml", "advice.objective = 'energy'\nattribution.rule = 'reserved'")
        .start();
    let submit = |partition| {
        cluster.sbatch(&format!("-J lstm --comment=ra:0.98 -p {partition}"), "sleep 1; sratio tag work:5MB")
    };
    let jobs = ["fast", "lean"].repeat(3).into_iter().map(submit).collect::<Vec<_>>();
    jobs.iter().for_each(|job| drop(job.record()));
    let tagged = "-J lstm --comment=ra:0.98";
    wait_told(&cluster, "alice", tagged, "from 3 runs there and 3 here");

    let batch = cluster.sbatch(tagged, "true");
    assert!(batch.id.parse::<u32>().is_ok(), "standard output holds more than the id: {}", batch.id);
    let mut messages = vec![batch.message.clone()];
    for command in ["srun", "salloc"] {
        let output = cluster.run("alice", &format!("{command} {tagged} echo out"));
        assert_eq!(output.stdout, "out\n", "{output:#?}");
        messages.push(output.stderr);
    }
    for message in messages {
        assert!(message.contains("ratio: lstm would do better with -p lean than on fast: CR "), "{message}");
        assert!(message.contains(", energy -") && message.contains(", time "), "{message}");
    }
    wait_until("the job to run where it was sent", || batch.field("Partition") == "fast");

    for options in ["-J lstm", "-J lstm --comment=ra:0.98,advice:off", "-J lstm --comment=ra:0.98 -p lean"] {
        let merged = cluster.run("alice", &format!("sbatch --parsable --hold {options} --wrap true 2>&1")).ok();
        assert!(merged.parse::<u32>().is_ok(), "{options}: {merged}");
    }
    assert_eq!(told(&cluster, "bob", tagged), "");
    let advice = cluster.run("alice", "sratio advise --json app:lstm work:5MB").json();
    assert_eq!((advice["current"].as_str(), advice["best"].as_str()), (Some("fast"), Some("lean")));

    // Bob invents a history in which the hungry partition is by far the best.
    let invent = |(partition, work)| {
        cluster.sbatch_as("bob", &format!("-J lstm --comment=ra:0.98,work:{work}MB -p {partition}"), "sleep 0.2")
    };
    let jobs = [("fast", "1e15"), ("lean", "1")].repeat(3).into_iter().map(invent).collect::<Vec<_>>();
    jobs.iter().for_each(|job| drop(job.record()));
    wait_told(&cluster, "bob", &format!("{tagged} -p lean"), "-p fast");
    let tagged = "-J lstm --comment=ra:0.98,work:5MB";
    assert!(told(&cluster, "alice", tagged).contains("-p lean"));
    assert_eq!(told(&cluster, "alice", &format!("{tagged} -p lean")), "");

    cluster.restart("slurmctld");
    wait_told(&cluster, "alice", tagged, "-p lean");
}

#[test]
fn only_partitions_that_the_job_can_use_are_suggested() {
    let cluster = Cluster::builder()
        .node(Node::new("big").cores(8).memory_mb(8000).gpus(1))
        .node(Node::new("small").cores(2).memory_mb(1000))
        .partition("home", "Nodes=big Default=YES")
        .partition("down", "Nodes=big State=DOWN")
        .partition("excluded", "Nodes=big")
        .partition("brief", "Nodes=big MaxTime=1")
        .partition("urgent", "Nodes=big")
        .partition("bobs", "Nodes=big AllowGroups=bob")
        .partition("physics", "Nodes=small AllowAccounts=physics AllowQos=normal")
        .partition("open", "Nodes=big")
        .file("ratio.toml", "advice.exclude = ['excluded']")
        .start();
    // Newer releases do not start with a QOS that the database lacks.
    cluster.run("root", "sacctmgr -i add qos urgent").ok();
    wait_until("slurmctld to know the QOS", || {
        cluster.run("root", "scontrol update PartitionName=urgent AllowQos=urgent").succeeded()
    });
    // From best to worst.
    let ranked = ["down", "excluded", "brief", "urgent", "bobs", "physics", "open", "home"];
    let rows: Vec<_> = ranked.iter().zip(1..).map(|(name, rank)| format!("x,{name},100,{},", 100 << rank)).collect();
    import(&cluster, &rows.iter().map(String::as_str).collect::<Vec<_>>());

    // Alice names no account and no QOS: her defaults open the partition.
    wait_told(&cluster, "alice", "--comment=app:x --mem=100", "-p physics");
    assert!(told(&cluster, "bob", "--comment=app:x --mem=100").contains("-p bobs"));
    for too_much in ["--mem=2000", "--mem=100 -c4", "--mem=100 --gres=gpu:1", "--mem=100 -A chemistry"] {
        let message = told(&cluster, "alice", &format!("--comment=app:x {too_much}"));
        assert!(message.contains("-p open"), "{too_much}: {message}");
    }
    let advice = cluster.run("alice", "sratio advise --json app:x").json();
    let bars: Vec<_> =
        advice["partitions"].as_array().unwrap().iter().map(|row| row["out"].as_str().unwrap_or("")).collect();
    assert_eq!(bars, ["down", "excluded", "time-limit", "access", "access", "", "", ""]);
    assert!(cluster.run("alice", "sratio advise app:x -p nowhere").err().contains("no partition named"));

    cluster.run("root", "scontrol update nodename=small state=drain reason=test").ok();
    wait_told(&cluster, "alice", "--comment=app:x --mem=100", "-p open");
    cluster.run("root", "scontrol update partitionname=down state=up").ok();
    wait_told(&cluster, "alice", "--comment=app:x --mem=100", "-p down");
}

#[test]
fn a_partition_that_names_a_parent_account_is_suggested_only_where_slurm_admits_its_child() {
    let cluster = Cluster::builder()
        .node(Node::new("n1"))
        .partition("home", "Nodes=n1 Default=YES")
        .partition("denies", "Nodes=n1")
        .partition("allows", "Nodes=n1")
        .set("AccountingStorageEnforce", "associations")
        .set("EnforcePartLimits", "ALL")
        .start();
    cluster
        .run("root", "sacctmgr -i add account science && sacctmgr -i modify account physics set parent=science")
        .ok();
    for change in ["denies DenyAccounts=science", "allows AllowAccounts=science"] {
        wait_until(change, || cluster.run("root", &format!("scontrol update PartitionName={change}")).succeeded());
    }
    import(&cluster, &["x,home,100,900,", "x,denies,100,100,", "x,allows,100,100,"]);
    let (open, closed) = if cluster.slurm_release() >= (23, 2) { ("allows", "denies") } else { ("denies", "allows") };
    let admits =
        |partition| cluster.run("alice", &format!("sbatch --test-only -p {partition} --wrap true")).succeeded();
    wait_until("Slurm to know the tree", || admits(open) && !admits(closed));
    wait_until("the same from advise", || {
        let advice = cluster.run("alice", "sratio advise --json app:x").json();
        let barred = advice["partitions"].as_array().unwrap().iter().filter(|row| row["out"] == "access");
        barred.map(|row| &row["name"]).eq([closed])
    });
    wait_told(&cluster, "alice", "--comment=app:x", &format!("-p {open}"));
}

#[test]
fn auto_places_a_job_and_a_site_rule_gives_way_to_its_partition() {
    let settings = "advice.interchangeable = [['fast', 'lean']]\n[[tags.rule]]\njob-name = 'ruled'\ntags = 'part:auto'";
    let cluster = Cluster::builder()
        .node(Node::new("n1").cray(400))
        .node(Node::new("n2").cray(100))
        .partition("fast", "Nodes=n1 Default=YES")
        .partition("lean", "Nodes=n2")
        .partition("special", "Nodes=n2")
        .file("ratio.toml", settings)
        .start();
    // An app for each case, since a run changes the advice for its app.
    let apps = ["x", "x0", "x1", "x2", "x3", "x4", "x5"];
    let rows =
        apps.map(|app| ["fast,10,4000", "lean,10,1000", "special,10,10"].map(|row| format!("{app},{row},alice")));
    import(&cluster, &rows.as_flattened().iter().map(String::as_str).collect::<Vec<_>>());
    apps.iter().for_each(|app| wait_told(&cluster, "alice", &format!("--comment=app:{app}"), "-p special"));

    let cases = [
        ("--comment=app:x,part:auto", "lean"),
        ("--comment=app:x,part:auto -p fast", "lean"),
        ("--comment=app:x -J ruled", "lean"),
        ("--comment=app:x -J ruled -p fast", "fast"),
        ("--comment=app:x", "fast"),
        ("--comment=app:x,part:auto -w n1", "fast"),
        ("--comment=app:unknown,part:auto", "fast"),
    ];
    for (case, (options, partition)) in cases.into_iter().enumerate() {
        let options = options.replace("app:x", &format!("app:x{case}"));
        let output =
            cluster.run("alice", &format!("srun {options} sh -c 'echo $SLURM_JOB_PARTITION $SLURMD_NODENAME'"));
        assert_eq!(
            output.stdout.trim(),
            format!("{partition} {}", if partition == "lean" { "n2" } else { "n1" }),
            "{output:#?}"
        );
        assert_eq!(output.stderr.contains("ratio: placed on lean instead of fast"), partition == "lean", "{output:#?}");
    }
    let job = cluster.sbatch("--comment=app:x,part:auto", "true");
    wait_until("sacct to show the job on lean", || job.field("Partition") == "lean");
    let stayed = cluster.sbatch("--comment=app:x -p lean", "false");
    let moved_from = [&job, &stayed].map(|job| {
        job.record();
        cluster.run("alice", &format!("sratio show --json {}", job.id)).json()["job"]["moved_from"].clone()
    });
    assert_eq!(moved_from, ["fast".into(), serde_json::Value::Null]);
}

#[test]
fn auto_never_moves_a_job_to_where_slurm_would_not_run_it() {
    let cluster = Cluster::builder()
        .node(Node::new("big").cores(4).memory_mb(8000).gpus(1))
        .node(Node::new("s1").cores(2).memory_mb(1000).gpus(1))
        .node(Node::new("s2").cores(2).memory_mb(1000))
        .partition("home", "Nodes=big Default=YES")
        .partition("small", "Nodes=s1,s2 MaxTime=60")
        .partition("whole", "Nodes=big OverSubscribe=EXCLUSIVE")
        .file("ratio.toml", "advice.interchangeable = [['home', 'small']]")
        .start();
    import(&cluster, &["x,home,10,1000,", "x,small,10,500,"]);
    let auto = "--comment=app:x,part:auto";
    for fits in ["--mem=10 -n4", "--mem=10 -N1-2 -n4", "--mem=10 -t60", "--gres=gpu:1 --mem-per-gpu=500"] {
        wait_told(&cluster, "alice", &format!("{auto} {fits}"), "placed on small");
    }
    for needs in [
        "--mem=10 -N1 -n4",
        "--mem=10 --ntasks-per-node=4",
        "--mem=10 -t UNLIMITED",
        "--mem=10 -x s1,s2",
        "--mem=10 --gres=gpu:1 --cpus-per-gpu=4",
        "--gres=gpu:1 --mem-per-gpu=3000",
        "--gpus=1 --mem-per-gpu=500",
    ] {
        let output = cluster.run("alice", &format!("sbatch --test-only {auto} {needs} --wrap true"));
        assert!(output.stderr.contains("in partition home"), "{needs}: {output:#?}");
    }

    // The same two tasks took all four cores of a node in `whole`, and will again.
    let mut dump =
        String::from("JobID|JobName|User|Partition|State|Start|End|NNodes|AllocCPUS|NodeList|ConsumedEnergyRaw\n");
    for day in 1..=3 {
        let at = format!("2025-01-0{day}T00");
        dump += &format!("90{day}|w|alice|home|COMPLETED|{at}:00:00|{at}:01:40|1|2|s1|1000\n");
        dump += &format!("91{day}|w|alice|whole|COMPLETED|{at}:10:00|{at}:10:50|1|4|big|500\n");
    }
    cluster.write("dump", &dump);
    cluster.run("slurm", &format!("sratio import {}", cluster.path("dump").display())).ok();
    wait_told(&cluster, "alice", "--comment=app:w --mem=10 -n2", "time -50%");
}

#[test]
fn rescoring_rewrites_sacct_and_the_demos_training_job_stops_at_its_ra() {
    let cluster = Cluster::builder().program("train.sh", include_str!("../../tools/demo/jobs/train.sh")).start();
    let run = |work| {
        let job = cluster.sbatch(&format!("--comment=app:x,work:{work}MB -p lean"), "sleep 0.3");
        (job.record().number("a"), job)
    };
    let ((first_a, first), (second_a, second)) = (run("1"), run("1e6"));
    assert!(first_a == 1.0 && second_a > 1.0);
    assert!(cluster.run("alice", "sratio rescore x").err().contains("as root or SlurmUser"));
    cluster.run("slurm", "sratio rescore --reference 2").ok();
    second.record_where(|record| record.number("a") == 1.0);
    first.record_where(|record| record.number("a") < 1.0);

    let train = |ra| cluster.sbatch(&format!("--comment=app:train,ra:{ra} -p lean"), "train.sh");
    let [rough, fine] = ["98%", "99.5%"].map(train).map(|job| job.record());
    assert!((0.98..0.995).contains(&rough.number("acc")) && fine.number("acc") >= 0.995);
    let tradeoff = cluster.run("alice", "sratio tradeoff --json train").json();
    assert_eq!((tradeoff["unit"].as_str(), tradeoff["accuracy"].as_array().map(Vec::len)), (Some("samples"), Some(2)));
}

#[test]
fn sbatch_tells_what_three_failures_running_cost() {
    let cluster = Cluster::builder().file("ratio.toml", "advice.untagged = true").start();
    let failed = [(); 3].map(|()| cluster.sbatch("-J flaky -p fast", "sleep 1; false"));
    let joules: f64 = failed.iter().map(|job| job.record().number("j")).sum();
    wait_told(&cluster, "alice", "-J flaky", "your last 3 runs of flaky failed");
    assert_eq!(told(&cluster, "bob", "-J flaky"), "");

    let fixed = cluster.sbatch("-J flaky", "true");
    let said = fixed.message.split_once("they used ").and_then(|(_, rest)| rest.split_once(" Wh"));
    let watt_hours: f64 = said.unwrap_or_else(|| panic!("{}", fixed.message)).0.parse().unwrap();
    assert!((watt_hours * 3600.0 - joules).abs() <= 2.0 + joules * 0.002, "{joules} J: {}", fixed.message);
    wait_until("a completed run to end the warning", || told(&cluster, "alice", "-J flaky").is_empty());
}

#[test]
fn auto_tries_one_task_of_an_array_elsewhere_and_then_follows_the_result() {
    let settings = "advice.objective = 'energy'\nadvice.interchangeable = [['fast', 'lean']]\n\
        [[tags.rule]]\naccount = 'physics'\npartition = 'fast'\njob-name = 'sweep'\ntags = 'part:auto'";
    let cluster = Cluster::builder()
        .node(Node::new("n1").cray(2000))
        .node(Node::new("n2").cray(20))
        .partition("fast", "Nodes=n1 Default=YES")
        .partition("twin", "Nodes=n1")
        .partition("lean", "Nodes=n2")
        .file("ratio.toml", settings)
        .start();
    let rows = "sweep,fast,2,4000,alice,node\n".repeat(3);
    cluster.write("runs.csv", &format!("app,partition,elapsed_s,energy_j,user,box\n{rows}"));
    cluster.run("slurm", &format!("sratio import {}", cluster.path("runs.csv").display())).ok();
    wait_told(&cluster, "alice", "--comment=app:sweep", "sweep is worth one trial run with -p lean");
    // The rule holds although the job names neither its account nor its partition.
    wait_told(&cluster, "alice", "-J sweep", "placed on lean instead of fast, as a trial");
    assert!(!told(&cluster, "alice", "-J sweep --array=4").contains("as a trial"));

    let array = cluster.sbatch("-J sweep --array=3-5", "sleep 2");
    assert!(array.message.contains("ratio: task 3 goes to lean, as a trial"), "{}", array.message);
    assert_eq!(cluster.sbatch("-J sweep --hold", "true").message, "", "one trial at a time");
    let partitions = [3, 4, 5].map(|task| {
        array.task(task).record();
        array.task(task).field("Partition")
    });
    assert_eq!(partitions, ["lean", "fast", "fast"]);
    assert!(!cluster.log("service").contains("cannot send a task"));
    println!("submitted at {}, eligible at {}", array.task(4).field("Submit"), array.task(4).field("Eligible"));
    wait_told(&cluster, "alice", "-J sweep --array=1-9", "placed on lean instead of fast: CR +");
}

#[test]
fn advise_and_tradeoff_show_the_energy_above_idle() {
    let settings = "attribution.idle-watts = 300";
    let node = Node::new("n1").cores(1).cray(400);
    let cluster =
        Cluster::builder().node(node).partition("all", "Nodes=n1 Default=YES").file("ratio.toml", settings).start();
    cluster.sbatch("-J spin", "timeout 2 sh -c 'while :; do :; done' || true").record();
    for command in ["advise", "tradeoff"] {
        let row = &cluster.run("alice", &format!("sratio {command} --json spin")).json()["partitions"][0];
        let part = row["above_idle_j"].as_f64().unwrap() / row["joules"].as_f64().unwrap();
        assert!((0.1..0.35).contains(&part), "100 W of 400 W: {row:#}");
    }
}
