//! `sratio doctor`: each check is shown by breaking what it checks.

use std::fs;

use serde_json::Value;
use slurm_ratio::domain::energy::Boundary;
use slurm_ratio::domain::receipt::{Balance, Message};

use crate::harness::{Cluster, Node, wait_for};

const IDLE_LEVEL: &str = "[attribution]\nidle-watts = 50\n";

/// The findings that are not ok. The status must be non-zero exactly when one is a problem.
fn faults(cluster: &Cluster, line: &str) -> Vec<Value> {
    let output = cluster.run("root", &format!("{line} --json"));
    let answer: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:#?}"));
    let mut findings = answer["findings"].as_array().expect("findings").clone();
    findings.retain(|finding| finding["status"] != "ok");
    assert_eq!(output.succeeded(), findings.iter().all(|finding| finding["status"] == "warning"), "{output:#?}");
    findings
}

fn checks(findings: &[Value]) -> Vec<&str> {
    findings.iter().filter_map(|finding| finding["check"].as_str()).collect()
}

#[track_caller]
fn only_fault(cluster: &Cluster, line: &str, check: &str, status: &str, says: &str) -> Value {
    let mut findings = faults(cluster, line);
    assert_eq!(checks(&findings), [check], "{findings:#?}");
    assert_eq!(findings[0]["status"], status);
    assert!(findings[0]["message"].to_string().contains(says), "{findings:#?}");
    findings.remove(0)
}

/// Waits until this check finds a fault, and gives its message.
#[track_caller]
fn wait_for_fault(cluster: &Cluster, check: &str) -> String {
    wait_for(&format!("doctor to fault {check}"), || {
        let found = faults(cluster, "sratio doctor").into_iter().find(|finding| finding["check"] == check);
        found.map(|finding| finding["message"].to_string())
    })
}

#[track_caller]
fn wait_until_healthy(cluster: &Cluster) {
    wait_for("doctor to find nothing", || {
        let findings = faults(cluster, "sratio doctor");
        println!("{:?}", checks(&findings));
        findings.is_empty().then_some(())
    });
}

/// Does what the finding says, to the letter.
fn fix(cluster: &Cluster, finding: &Value) {
    if let Some(command) = finding["mend"]["run"].as_str() {
        cluster.run("root", &command.replace("sacctmgr", "sacctmgr -i")).ok();
        return;
    }
    let edit = &finding["mend"]["edit"];
    let (file, text) = edit["file"].as_str().zip(edit["text"].as_str()).expect("an edit");
    let before = fs::read_to_string(file).unwrap_or_default();
    let mut lines: Vec<_> = before.lines().collect();
    match edit["line"].as_u64() {
        Some(number) => lines[number as usize - 1] = text,
        None => lines.push(text),
    }
    fs::write(file, lines.join("\n") + "\n").expect("the edit");
}

#[test]
fn its_lines_alone_take_a_plain_cluster_to_a_first_record() {
    let mut plain = Cluster::builder().stock_plugin().without_contain().file("ratio.toml", IDLE_LEVEL);
    for key in ["AcctGatherEnergyType", "AcctGatherNodeFreq", "JobAcctGatherType", "AccountingStoreFlags"] {
        plain = plain.set(key, "");
    }
    let cluster = plain.start();
    let readable = cluster.run("alice", "sratio doctor --offline").stdout;
    let advice = format!("add to {}:\n", cluster.path("etc/slurm.conf").display());
    assert!(readable.split(&advice).any(|after| after.trim_start().starts_with("PrologFlags=Contain\n")), "{readable}");

    let findings = faults(&cluster, "sratio doctor --offline");
    assert_eq!(
        checks(&findings),
        ["submit-plugin", "energy-plugin", "job-accounting", "contain", "job-comment", "node-watts", "plugstack"]
    );
    findings.iter().for_each(|finding| fix(&cluster, finding));
    assert_eq!(checks(&faults(&cluster, "sratio doctor")), ["slurmctld", "service"]);

    cluster.start_daemon("service");
    cluster.restart("slurmctld");
    cluster.restart("n1");
    wait_for("n2 alone to be silent", || wait_for_fault(&cluster, "nodes").contains("from n2:").then_some(()));
    let stranger =
        Balance { node: "n2.example".into(), boundary: Boundary::NODE, idle_watts: Some(50.0), ..Balance::default() };
    cluster.deliver(&[Message::Balance(Box::new(stranger))]);
    assert!(wait_for_fault(&cluster, "node-names").contains("from n2.example,"));
    cluster.restart("n2");
    wait_until_healthy(&cluster);
    assert_eq!(cluster.sbatch("--comment=ra:0.98", "sleep 0.2").record().text("src"), "metered");
}

#[test]
fn each_fault_in_a_file_is_found_and_its_fix_cures_it() {
    let cluster = Cluster::builder().without_service().start();
    for daemon in ["n1", "n2", "slurmctld"] {
        cluster.stop(daemon);
    }
    let offline = "sratio doctor --offline";
    // What a site that comes from Slurm's IPMI plugin has left behind.
    cluster.write("etc/acct_gather.conf", "# The BMC.\nEnergyIPMIFrequency=10\n");
    assert!(cluster.run("slurm", "timeout 60 slurmctld -D -i").err().contains("acct_gather.conf"));
    fix(&cluster, &only_fault(&cluster, offline, "acct-gather", "problem", "EnergyIPMIFrequency"));
    assert_eq!(cluster.read("etc/acct_gather.conf"), "# The BMC.\n#EnergyIPMIFrequency=10\n");

    // Each replaces a key with a line in an included file.
    for (key, broken, check, status, fixed) in [
        ("JobSubmitPlugins", "ratio,lua", "submit-plugin", "problem", "lua,ratio"),
        ("JobSubmitPlugins", "lua", "submit-plugin", "problem", "lua,ratio"),
        (
            "AcctGatherEnergyType",
            "acct_gather_energy/rapl,ratio",
            "energy-plugin",
            "problem",
            "acct_gather_energy/ratio",
        ),
        ("AcctGatherEnergyType", "acct_gather_energy/rapl", "energy-plugin", "warning", "acct_gather_energy/ratio"),
        ("JobAcctGatherType", "jobacct_gather/none", "job-accounting", "problem", "jobacct_gather/linux"),
        ("PrologFlags", "Alloc,NoHold", "contain", "problem", "Alloc,Contain"),
        ("AccountingStoreFlags", "job_script", "job-comment", "problem", "job_script,job_comment"),
        ("AccountingStorageType", "accounting_storage/none", "storage", "problem", "accounting_storage/slurmdbd"),
    ] {
        let edits = format!("sed -i '/^{key}=/d' $SLURM_CONF; echo 'Include {key}.conf' >>$SLURM_CONF");
        cluster.run("root", &format!("sed -i '/Include {key}/d' $SLURM_CONF; {edits}")).ok();
        cluster.write(&format!("etc/{key}.conf"), &format!("# Ours.\n{}={broken}\n", key.to_lowercase()));
        fix(&cluster, &only_fault(&cluster, offline, check, status, ""));
        assert_eq!(cluster.read(&format!("etc/{key}.conf")), format!("# Ours.\n{key}={fixed}\n"));
    }

    let plugstack = "cd ../etc; mkdir -p spank.d; echo 'include spank.d/*.conf' >plugstack.conf; echo >spank.d/a.conf";
    for (breakage, check, says) in [
        ("rm ../lib/job_submit_ratio.so", "library", "lacks job_submit_ratio.so"),
        ("cp --remove-destination ../lib/{libslurm,acct_gather_energy}_ratio.so", "library", "not the same file"),
        (&format!("{plugstack} '#' optional libslurm_ratio.so"), "plugstack", "does not load the library"),
        (&format!("{plugstack} optional /gone/libslurm_ratio.so"), "plugstack", "does not exist"),
        (
            &format!("cp ../lib/libslurm_ratio.so .; {plugstack} optional $OLDPWD/libslurm_ratio.so"),
            "plugstack",
            "a copy",
        ),
    ] {
        cluster.run("root", breakage).ok();
        fix(&cluster, &only_fault(&cluster, offline, check, "problem", says));
        assert_eq!(checks(&faults(&cluster, offline)), [""; 0], "after {breakage}");
    }

    // Only sinfo's answer is made up here; tests/packages meets a real newer Slurm.
    cluster.run("root", "printf '#!/bin/sh\\necho slurm 99.05.1\\n' | install /dev/stdin newer/sinfo -D").ok();
    only_fault(&cluster, &format!("PATH=$PWD/newer:$PATH {offline}"), "release", "problem", "99.05.1 is installed");
    if cluster.slurm_release() == (24, 11) {
        cluster.run("root", "sed -i s/99.05.1/24.11.3/ newer/sinfo").ok();
        only_fault(&cluster, &format!("PATH=$PWD/newer:$PATH {offline}"), "release", "problem", "structures differ");
    }
    if cluster.slurm_release() >= (24, 5) {
        let with = |lines: &str| {
            cluster
                .run("root", &format!("cp ../etc/slurm.conf ../etc/other.conf; printf '{lines}' >>../etc/other.conf"))
                .ok();
            format!("SLURM_CONF=$PWD/../etc/other.conf {offline}")
        };
        cluster.write("etc/calls.sh", "/usr/bin/sratio job-hook || true\n");
        cluster.write("etc/plain.sh", "# sratio job-hook\n");
        let scripts = |epilog| {
            format!("PrologFlags=RunInJob\nProlog=call*\nEpilog={0}/{epilog}\n", cluster.path("etc").display())
        };
        only_fault(&cluster, &with("PrologFlags=RunInJob\n"), "job-hook", "problem", "must run");
        only_fault(&cluster, &with(&scripts("plain.sh")), "job-hook", "problem", "must run");
        only_fault(&cluster, &with(&scripts("elsewhere.sh")), "job-hook", "warning", "on a node");
        assert_eq!(checks(&faults(&cluster, &with(&scripts("calls.sh")))), [""; 0]);
    }
    assert!(cluster.run("root", &format!("{offline} --json")).ok().contains("sreport can count a job's energy"));
    only_fault(&cluster, &format!("SLURM_CONF=/gone {offline}"), "slurm.conf", "problem", "/gone");
    cluster.write("etc/ratio.toml", "[attribution]\nrulle = \"time\"\n");
    only_fault(&cluster, offline, "ratio.toml", "problem", "line 2, at `rulle`");
    cluster.write("etc/ratio.toml", "[attribution]\nrulle = \"time\"\n[model]\ncore-watts = -1\n");
    assert_eq!(checks(&faults(&cluster, offline)), ["ratio.toml"; 2]);
    for (settings, says) in [
        (
            "advice.exclude = ['lean', 'laen']\nmetric.partition.qpu.cryo-watts = 9",
            "partitions that do not exist: laen,qpu",
        ),
        ("[[tags.rule]]\npartition = 'gpu*'\ntags = 'ra:1'", "partitions that do not exist: gpu*"),
        ("[[node]]\nnames = 'n[1-3]'", "nodes that do not exist: n3"),
        ("sensors.ignore = ['acpi', 'rapl:dram*', 'impi', 'site:pdu']", "sensors that do not exist: impi,site:pdu"),
    ] {
        cluster.write("etc/ratio.toml", settings);
        only_fault(&cluster, offline, "names", "warning", says);
    }
    cluster.write("etc/ratio.toml", "");

    let sound = cluster.read("etc/slurm.conf");
    for (lines, check, status, says) in [
        ("PartitionName=paid TRESBillingWeights=\"CPU=1,Energy=0.1\"", "billing", "problem", "for paid"),
        ("AcctGatherProfileType=acct_gather_profile/hdf5", "profile", "warning", "--profile=energy"),
        ("SelectTypeParameters=CR_CPU\nNodeName=smt ThreadsPerCore=2", "threads", "warning", "CR_CPU"),
    ] {
        cluster.write("etc/slurm.conf", &format!("{sound}{lines}\n"));
        only_fault(&cluster, offline, check, status, says);
    }
    cluster.write("etc/slurm.conf", &sound);
    let hide =
        "for file in $SLURM/lib{,64,/*}/libslurm.so.*.*; do [[ ! -e $file ]] || mount --bind /dev/null $file; done";
    let slurm = "SLURM=$(dirname $(realpath $(which sinfo)))/..";
    cluster.write("work/hide", &format!("{slurm}; {hide}; exec \"$@\""));
    only_fault(&cluster, &format!("unshare --mount bash hide {offline}"), "libslurm", "problem", "libslurm.so.");

    cluster.run("root", "rm ../etc/ratio.toml; truncate --size 1000 ../lib/libslurm_ratio.so").ok();
    only_fault(&cluster, offline, "release", "problem", "cannot read");
}

#[test]
fn each_fault_of_a_daemon_is_found() {
    let cluster = Cluster::builder().file("ratio.toml", IDLE_LEVEL).start();
    wait_until_healthy(&cluster);
    for (daemon, check) in [("service", "service"), ("munged", "munge")] {
        cluster.stop(daemon);
        only_fault(&cluster, "sratio doctor", check, "problem", "");
        cluster.start_daemon(daemon);
        wait_until_healthy(&cluster);
    }

    cluster.run("root", "sacctmgr -i modify account physics set GrpTRESMins=energy=1000").ok();
    only_fault(&cluster, "sratio doctor", "energy-limit", "warning", "assoc physics");

    cluster.stop("slurmdbd");
    assert!(wait_for_fault(&cluster, "slurmdbd").contains("does not answer"));
    // slurmdbd comes back under another SlurmUser than slurmctld's, and purging nothing.
    let edits = "sed -i '/^Purge/d; s/^SlurmUser=.*/SlurmUser=bob/' ../etc/slurmdbd.conf";
    cluster.run("root", &format!("{edits}; chown bob ../etc/slurmdbd.conf; rm -f ../run/slurmdbd.own-pid")).ok();
    cluster.run("bob", "slurmdbd </dev/null &>../log/bob.log").ok();
    assert!(wait_for_fault(&cluster, "txn-purge").contains("nothing purges"));
    let rights = faults(&cluster, "sratio doctor").into_iter().find(|finding| finding["check"] == "slurmdbd").unwrap();
    assert!(rights["message"].to_string().contains("slurm may not change jobs"), "{rights}");
    fix(&cluster, &rights);
    assert!(!checks(&faults(&cluster, "sratio doctor")).contains(&"slurmdbd"));
}

#[test]
fn nodes_with_a_bad_sensor_no_meter_or_no_idle_level_are_named() {
    let cluster = Cluster::builder()
        .node(Node::new("good").cray(400))
        .node(Node::new("bare"))
        .node(Node::new("broken"))
        .sys_file("broken", "cray/pm_counters/energy", "no number\n")
        .file("ratio.toml", "sensors.ignore = ['cray:nod', 'rapl:psys']")
        .start();
    // While it runs, no node learns an idle level.
    cluster.sbatch("--nodes=3", "hold").wait_held();
    let said = |check: &str, status: &str, text: &str| {
        wait_for(&format!("{check} to say {text}"), || {
            let findings = faults(&cluster, "sratio doctor");
            println!("{findings:?}");
            let matches = |finding: &Value| finding["check"] == check && finding["status"] == status;
            findings.into_iter().filter(matches).find(|finding| finding["message"].to_string().contains(text))
        })
    };
    said("sensors", "problem", " on broken: ");
    said("sensors", "warning", "no meter on bare");
    let typo = said("sensors", "warning", "cray:nod matches no sensor");
    assert!(typo["message"].to_string().contains("good") && !typo["message"].to_string().contains("bare"), "{typo}");
    assert!(!cluster.run("root", "sratio doctor").stdout.contains("psys"));
    said("idle-level", "warning", "good");
}
