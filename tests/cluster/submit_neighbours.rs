//! Other tools on the way from a user to slurmctld.

use std::env;

use crate::harness::{Cluster, Job};

const LUA: &str = r#"
function slurm_job_submit(job, partitions, uid)
    if job.name == "banned" then
        slurm.log_user("lua: not here")
        return slurm.ERROR
    end
    slurm.log_user("lua: moved to lean")
    job.partition = "lean"
    job.admin_comment = "lua was here"
    return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"#;

#[test]
fn what_job_submit_lua_says_and_decides_stands() {
    let cluster = Cluster::builder().set("JobSubmitPlugins", "lua,ratio").file("job_submit.lua", LUA).start();
    let job = cluster.sbatch("-p fast --comment=ra:7", "sleep 0.2");
    let said: Vec<&str> = job.message.lines().collect();
    assert!(
        said.len() == 2 && said[0] == "sbatch: lua: moved to lean" && said[1].starts_with("sbatch: ratio: ra:7"),
        "{said:?}"
    );
    job.record();
    assert_eq!([job.field("Partition"), job.field("AdminComment")], ["lean", "lua was here"]);

    assert_eq!(cluster.sbatch("--comment=ra:0.9", "true").message, "sbatch: lua: moved to lean\n");
    assert!(cluster.run("alice", "sbatch -J banned --comment=ra:0.9 --wrap true").err().contains("lua: not here"));
}

#[test]
#[ignore = "needs Snakemake and submitit: make test-workflows"]
fn snakemake_and_submitit_run_unchanged_and_are_tagged_through_the_variable() {
    let bin = env::var("RATIO_WORKFLOW_TOOLS").expect("the bin folder of a Python environment");
    // Snakemake drops SLURM_CONF from its jobs' environment, so the nodes need slurm.conf in its usual place.
    let usual_place = "mount --bind {dir}/etc /etc/slurm";
    let cluster = Cluster::builder().before_daemon("n1", usual_place).before_daemon("n2", usual_place).start();
    let run = |line: &str| cluster.run("alice", &format!("PATH={bin}:$PATH SRATIO_TAGS='ra:0.9 app:flow' {line}")).ok();
    let assert_tagged = |job: &Job<'_>| {
        assert_eq!((job.wait_ended().as_str(), job.record().number("ra")), ("COMPLETED", 0.9));
        assert!(job.record().number("cr") > 0.0);
    };

    cluster.write("work/Snakefile", "rule ultra:\n    output: 'out'\n    shell: 'echo $SLURM_JOB_ID >{output}'\n");
    run(
        "snakemake --show-failed-logs --executor slurm --jobs 1 --slurm-init-seconds-before-status-checks 2 --default-resources mem_mb=500",
    );
    let job = cluster.job(cluster.read("work/out").trim());
    assert_tagged(&job);
    assert_eq!(job.field("Comment"), "rule_ultra");

    let program =
        "import submitit; job = submitit.SlurmExecutor('logs').submit(pow, 2, 5); print(job.job_id, job.result())";
    let printed = run(&format!("python -c \"{program}\""));
    let (id, result) = printed.split_once(' ').unwrap();
    assert_eq!(result, "32");
    assert_tagged(&cluster.job(id));
}

#[test]
#[ignore = "takes minutes: make test-valgrind"]
fn the_hooks_are_clean_under_valgrind() {
    // The C library's clean-up at exit loses the resolver's settings if a thread that has used them is still alive.
    let valgrind = "valgrind --quiet --leak-check=full --show-leak-kinds=definite --run-libc-freeres=no \
                    --num-callers=50 --log-file={dir}/log/valgrind.%p";
    let cluster = Cluster::builder()
        .before_daemon("slurmctld", &format!("wrapper=({valgrind})"))
        .program("stepd", &format!("#!/bin/sh\nexec {valgrind} {} \"$@\"", stepd_path()))
        .before_daemon("n1", &format!("wrapper=({valgrind} sh -c 'exec \"$@\" -d {{dir}}/bin/stepd' sh)"))
        .start();
    let submits = "for i in $(seq 100); do for tags in ra:0.9,app:x ra:7 ''; do \
                   SRATIO_RA=1 SRATIO_TAGS=cf:$i sbatch -H --ra=0.5 --comment=$tags --wrap true; done; done; scancel -u alice";
    cluster.run("alice", submits).ok();
    for _ in 0..4 {
        let job = cluster.sbatch("-w n1 --ra=0.9", "for i in 1 2 3 4 5; do srun sratio tag acc:1; done");
        assert_eq!(job.record().number("acc"), 1.0);
    }
    ["n1", "slurmctld"].iter().for_each(|daemon| cluster.stop(daemon));

    let logs = std::fs::read_dir(cluster.path("log")).unwrap().flatten().map(|entry| entry.path());
    let logs: Vec<String> = logs
        .filter(|path| path.file_stem() == Some("valgrind".as_ref()))
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect();
    assert!(logs.len() > 30, "only {} processes ran under valgrind", logs.len());
    // Slurm has findings of its own. Ours are those with a frame in our library.
    let findings = logs.iter().flat_map(|log| log.split("== \n"));
    let ours: Vec<&str> = findings.filter(|finding| finding.contains("slurm_ratio")).collect();
    assert!(ours.is_empty(), "{}", ours.join("\n"));
}

fn stepd_path() -> String {
    let found =
        std::process::Command::new("sh").args(["-c", "PATH=$PATH:/usr/sbin command -v slurmstepd"]).output().unwrap();
    String::from_utf8(found.stdout).unwrap().trim().into()
}
