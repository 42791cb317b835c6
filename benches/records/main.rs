//! How fast the service drains a backlog into slurmdbd, against programs that only write.

#![allow(clippy::unwrap_used)]

#[path = "../../tests/cluster/harness/mod.rs"]
mod harness;

use std::ops::Range;
use std::time::Duration;
use std::{env, thread};

use harness::{Cluster, quantile, receipt, wait_until};
use slurm_ratio::slurm::libslurm::{Dbd, Field, Libslurm};

const JOBS: u32 = 2000;
const ROUNDS: u32 = 3;
const RECORD: &[u8] = b"cr=1.837 ra=0.98 cf=1 a=1 eerc=1.8 unit=run j=2000 box=node src=metered rule=activity v=1";
/// So that the service leaves the peers' rows alone.
const LONG_AGO: [(&str, &str); 2] = [("time_start", "1000"), ("time_end", "2000")];
const FIRST_ID: &str = "RATIO_BENCH_FIRST_ID";

fn main() {
    if let Ok(first) = env::var(FIRST_ID) {
        return write_only(first.parse().unwrap());
    }
    let cluster = Cluster::builder().without_plugstack().file("bare.c", include_str!("bare.c")).start();
    let prefix = env!("SLURM_PREFIX");
    cluster
        .run(
            "root",
            &format!("cc -O2 ../etc/bare.c -I{prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib -lslurm -o bare"),
        )
        .ok();
    cluster.sbatch("--nodelist=n1", "true").wait_ended();
    cluster.time_records();

    let mut rates = [Vec::new(), Vec::new(), Vec::new()];
    let mut next = 1000;
    for _ in 0..ROUNDS {
        for (write, rates) in [drain, bare, tuned].into_iter().zip(&mut rates) {
            let ids = next..next + JOBS;
            next = ids.end;
            write(&cluster, ids.clone());
            let times: Vec<_> = cluster.record_times(ids).into_values().collect();
            rates.push((times.len() - 1) as f64 / (quantile(times.clone(), 1.0) - quantile(times, 0.0)));
        }
    }
    let [service, bare, tuned] = rates.map(|rates| quantile(rates, 0.5));
    let (year, month) = cluster.slurm_release();
    println!(
        "Slurm {year}.{month:02}: the service scores and writes {service:.0} records a second (target: at least 100)"
    );
    println!(
        "bare slurmdb_job_modify and commit: {bare:.1} a second; the service reaches {:.0}% (target: at least 80)",
        100.0 * service / bare
    );
    println!(
        "the same calls with the service's TCP settings: {tuned:.0} a second; the service reaches {:.0}%",
        100.0 * service / tuned
    );
}

/// The receipts come while slurmdbd is away.
fn drain(cluster: &Cluster, ids: Range<u32>) {
    cluster.add_rows(ids.clone(), &[]);
    cluster.stop("slurmdbd");
    cluster.deliver(&ids.clone().map(|id| receipt(id, "n1", 2000.0)).collect::<Vec<_>>());
    cluster.start_daemon("slurmdbd");
    wait_until("the backlog to drain", || {
        thread::sleep(Duration::from_secs(1));
        cluster.record_times(ids.end - 1..ids.end).len() == 1
    });
    wait_until("every record", || cluster.record_times(ids.clone()).len() == ids.len());
    cluster.stop("service");
}

fn bare(cluster: &Cluster, ids: Range<u32>) {
    cluster.add_rows(ids.clone(), &LONG_AGO);
    cluster.run("root", &format!("./bare {} {}", ids.start, ids.end)).ok();
}

fn tuned(cluster: &Cluster, ids: Range<u32>) {
    cluster.add_rows(ids.clone(), &LONG_AGO);
    cluster.run("root", &format!("{FIRST_ID}={} {}", ids.start, env::current_exe().unwrap().display())).ok();
    cluster.start_daemon("service");
}

/// This program again, inside the cluster.
fn write_only(first: u32) {
    let mut dbd = Dbd::new(Libslurm::get().unwrap(), "trial", 6819);
    for row in dbd.rows(&(first..first + JOBS).collect::<Vec<_>>(), false).unwrap() {
        dbd.write(&row, Field::System, RECORD).unwrap();
    }
}
