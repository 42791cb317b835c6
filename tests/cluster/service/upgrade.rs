//! The service meets a database of version 1.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;

use super::{assert_joules, metered_job, with_nodes};

const STATE: &str = "/var/lib/slurm-ratio";
const SAMPLE: &[u8] = include_bytes!("../../formats/1/cluster/ratio.db");

#[test]
fn a_full_disk_puts_the_upgrade_off_and_nodes_keep_their_receipts_until_it_is_done() {
    let builder = with_nodes(&["n1"]).set("FirstJobId", "100").without_service();
    let cluster = builder.before_daemon("service", "export NOTIFY_SOCKET={dir}/run/notify").start();
    let shell = |line: &str| cluster.run("root", &format!("cd {STATE} && {line}")).ok();
    cluster.run("root", &format!("mount -t tmpfs -o size=2m,uid=slurm tmpfs {STATE}")).ok();
    let database = cluster.inner_path(&format!("{STATE}/ratio.db"));
    fs::write(&database, SAMPLE).unwrap();
    shell("chown slurm ratio.db && ! cat /dev/zero >filler");
    let (job, joules) = metered_job(&cluster, "");
    job.wait_ended();

    // Room runs out as the file is opened, during the copy, and during the transaction.
    for (freed, last_news) in [(0, "cannot open"), (SAMPLE.len() / 2, "copying"), (SAMPLE.len() / 2 + 8192, "indexing")]
    {
        shell(&format!("truncate --size=-{freed} filler"));
        let refusal = cluster.run("slurm", "timeout 60 sratio serve").err();
        assert!(refusal.contains("the disk is full") && refusal.contains(last_news), "{refusal}");
        assert!(fs::read(&database).unwrap() == SAMPLE);
        assert_eq!(shell("echo ratio.db.*").trim(), "ratio.db.*");
    }

    shell("rm filler");
    let systemd = UnixDatagram::bind(cluster.path("run/notify")).unwrap();
    fs::set_permissions(cluster.path("run/notify"), fs::Permissions::from_mode(0o666)).unwrap();
    let heard = std::thread::spawn(move || {
        let (mut heard, mut buffer) = (String::new(), [0; 512]);
        while !heard.contains("READY=1") {
            let length = systemd.recv(&mut buffer).unwrap();
            heard += str::from_utf8(&buffer[..length]).unwrap();
        }
        heard
    });
    cluster.start_daemon("service");
    let heard = heard.join().unwrap();
    assert!(heard.contains("STATUS=upgrading the database") && heard.contains("EXTEND_TIMEOUT_USEC="), "{heard}");
    assert_joules(&cluster, &job, &job.record(), joules);
    let sql = "SELECT job, node, rule FROM job_nodes WHERE job IN (5, 100) ORDER BY key";
    let rows = cluster.run("slurm", &format!("sqlite3 {STATE}/ratio.db '{sql}'")).ok();
    assert!(rows.starts_with("5|n1|activity\n100|n1|"), "{rows}");
}
