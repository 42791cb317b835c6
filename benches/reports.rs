//! Imports a year of jobs from a generated sacct dump, and reports on them; beside slurm2sql on the same rows.
//!
//! `RATIO_BENCH_JOBS` sets how many jobs; `RATIO_SLURM2SQL` names that program.

use std::env;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use slurm_ratio::domain::time::Timestamp;

const NEW_YEAR: u64 = 1_735_689_600;
const YEAR: u64 = 365 * 86_400;
/// The peer would take many minutes over a million.
const PEER_JOBS: u64 = 30_000;
const TURNS: usize = 5;
const HEADER: &str = "JobID|JobIDRaw|JobName|User|Account|Partition|State|Submit|Start|End|Elapsed|NodeList|NNodes|\
    NCPUS|AllocTRES|TotalCPU|ConsumedEnergyRaw|Comment";

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    peak_mb: f64,
}

fn main() -> Result<()> {
    let jobs = env::var("RATIO_BENCH_JOBS").map_or(Ok(1_000_000), |jobs| jobs.parse())?;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let path = |name| folder.path().join(name);
    let sratio = |line: &str| measure(env!("CARGO_BIN_EXE_sratio"), line, folder.path());
    // Ten times the jobs may cost twelve times as much.
    let scale = if jobs > 1_000_000 { 1.2 * jobs as f64 / 1e6 } else { 1.0 };
    let print = |what: &str, cost: Cost, target: String| {
        let Cost { seconds, cpu_seconds, peak_mb } = cost;
        println!("{what:<44} {seconds:7.2} s {cpu_seconds:7.2} s CPU {peak_mb:6.0} MB   {target}");
    };

    write_dump(&path("dump"), jobs, false)?;
    println!("{jobs} jobs with two steps each, {} MB of sacct -P", fs::metadata(path("dump"))?.len() >> 20);
    print("import", sratio("--db db import dump")?, format!("target {} s, {} MB", 15.0 * scale, 200.0 * scale));
    println!("the database takes {} MB", fs::metadata(path("db"))?.len() >> 20);
    let hours = (0..=YEAR / 3600).map(|hour| format!("{},{}\n", NEW_YEAR + hour * 3600, 100 + hour % 24 * 10));
    fs::write(path("carbon"), format!("time,value\n{}", hours.collect::<String>()))?;
    for factor in ["carbon carbon", "price 0.2", "pue 1.3"] {
        sratio(&format!("--db db factor add {factor}"))?;
    }
    let year = |by: &str| sratio(&format!("--db db report --since 2025 --until 2026 --by {by}"));
    let accounts = (0..60).map(|account| format!("project{account}|group{}\n", account % 12));
    let groups = (0..12).map(|group| format!("group{group}|faculty{}\n", group % 3));
    fs::write(path("tree"), format!("Account|ParentName\n{}", accounts.chain(groups).collect::<String>()))?;
    sratio("--db db import tree")?;
    for (name, by) in [("app", "app"), ("department", "account --depth 1")] {
        // They take turns, so that a busy machine slows both alike.
        let mut turns = (0..TURNS).map(|_| Ok((year("account")?, year(by)?))).collect::<Result<Vec<_>>>()?;
        let ratio = |(account, other): &(Cost, Cost)| other.cpu_seconds / account.cpu_seconds;
        turns.sort_by(|one, other| ratio(one).total_cmp(&ratio(other)));
        let median @ (account, other) = turns[TURNS / 2];
        print("report a year by account, hourly carbon", account, format!("target {scale} s"));
        let ratio = format!("{:.2} x the CPU time by account; target 1.5 x", ratio(&median));
        print(&format!("the same by {name}"), other, ratio);
    }
    for by in ["month", "account,month"] {
        print(&format!("the same by {by}"), year(by)?, format!("target {scale} s"));
    }
    print("report one month", sratio("--db db report --since 2025-06 --until 2025-07")?, String::new());
    print("show one job", sratio("--db db show 5000")?, String::new());

    let mut pages = Vec::new();
    for names in [40_000, 200_000] {
        // Each has run on two partitions, so that the advisor has to read them all.
        let runs =
            (0..2 * names).map(|run| format!("app{},part{},{},{}\n", run / 2, run % 2, 100 + run % 7, 9000 + run));
        fs::write(path("runs"), format!("app,partition,elapsed_s,energy_j\n{}", runs.collect::<String>()))?;
        sratio(&format!("--db names{names} import runs"))?;
        pages.push(sratio(&format!("--db names{names} report --html page"))?);
    }
    print("a page on 40,000 job names", pages[0], String::new());
    let growth = pages[1].cpu_seconds / pages[0].cpu_seconds;
    print("a page on 200,000", pages[1], format!("{growth:.1} x the CPU time for 5 x the names"));
    for nodes in [9, 9000] {
        write_wide_dump(&path("wide"), nodes)?;
        print(
            &format!("import 5,000 jobs of {nodes} nodes"),
            sratio(&format!("--db wide{nodes} import wide"))?,
            String::new(),
        );
    }

    let Ok(peer) = env::var("RATIO_SLURM2SQL") else {
        println!("slurm2sql is skipped: `make bench-reports` installs it");
        return Ok(());
    };
    write_dump(&path("part"), PEER_JOBS, false)?;
    write_dump(&path("part.csv"), PEER_JOBS, true)?;
    let (ours, theirs) =
        (sratio("--db ours import part")?, measure(&peer, "--quiet --csv-input part.csv theirs", folder.path())?);
    let rows = rusqlite::Connection::open(path("theirs"))?
        .query_row("SELECT count(*) FROM slurm", [], |row| row.get::<_, u32>(0))?;
    ensure!(u64::from(rows) == 3 * PEER_JOBS, "slurm2sql stored {rows} rows");
    let ratio = format!("{:.1} x as fast; target 10 x", theirs.seconds / ours.seconds);
    print(&format!("slurm2sql, {PEER_JOBS} jobs"), theirs, String::new());
    print(&format!("import, {PEER_JOBS} jobs"), ours, ratio);
    Ok(())
}

/// Runs under GNU time, in UTC and with no settings.
fn measure(program: &str, line: &str, folder: &Path) -> Result<Cost> {
    let mut command = Command::new("time");
    command.args(["--output=cost", "--format=%U %S %M", program]).args(line.split(' ')).current_dir(folder);
    let start = Instant::now();
    let status = command.env("TZ", "UTC").env("SRATIO_CONF", "none").stdout(Stdio::null()).status()?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(status.success(), "{program} {line} failed");
    let figures: Vec<f64> =
        fs::read_to_string(folder.join("cost"))?.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    Ok(Cost { seconds, cpu_seconds: figures[0] + figures[1], peak_mb: figures[2] / 1024.0 })
}

/// No two jobs have the same nodes, and half of them are modelled.
fn write_wide_dump(path: &Path, nodes: u64) -> Result<()> {
    let time = |hours: u64| Timestamp::from_seconds((NEW_YEAR + hours * 3600) as i64).utc().replace('Z', "");
    let row = |id: u64| {
        let (start, end, last) = (time(id), time(id + 1), id + nodes - 1);
        format!(
            "{id}|{start}|{end}|n[{id:05}-{last:05}]|cpu={},node={nodes}|{}\n",
            64 * nodes,
            id % 2 * nodes * 1_000_000
        )
    };
    let rows: String = (1..=5000).map(row).collect();
    Ok(fs::write(path, format!("JobID|Start|End|NodeList|AllocTRES|ConsumedEnergyRaw\n{rows}"))?)
}

/// 500 users with 8 apps each, in 60 accounts and 8 partitions, on 2,000 nodes. Jobs last from a minute to a day.
/// A third are array tasks, a tenth fail, a tenth are tagged, and a twentieth have no energy.
fn write_dump(path: &Path, jobs: u64, as_csv: bool) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let mut write = |row: String| match as_csv {
        true => writeln!(file, "\"{}\"", row.replace('|', "\",\"")),
        false => writeln!(file, "{row}"),
    };
    write(HEADER.into())?;
    let time = |seconds: u64| Timestamp::from_seconds(seconds as i64).utc().replace('Z', "");
    let clock = |seconds: u64| format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    for id in 1..=jobs {
        let random = |of: u64, salt: u64| {
            let mixed = (of * 16 + salt).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33
        };
        let array = (id / 20 % 3 == 2).then_some(id / 20 * 20);
        let label = array.map_or(id.to_string(), |array| format!("{array}_{}", id - array));
        let [user, app, partition] =
            [(1, 500), (2, 8), (3, 8)].map(|(salt, kinds)| random(array.unwrap_or(id), salt) % kinds);
        let seconds = (60.0 * 1440f64.powf((random(id, 4) % 1000) as f64 / 1000.0)) as u64;
        let start = NEW_YEAR + id * (YEAR - 86_400) / jobs;
        let times = format!("{}|{}|{}|{}", time(start - 30), time(start), time(start + seconds), clock(seconds));
        let (node, nodes) = (random(id, 5) % 1997, if random(id, 6) % 10 == 0 { 4 } else { 1 });
        let list = if nodes == 1 { format!("n{node:04}") } else { format!("n[{node:04}-{:04}]", node + 3) };
        let joules = if random(id, 7) % 20 == 0 { 0 } else { seconds * nodes * (200 + partition * 50) };
        let cpus = 32 * nodes;
        let held = format!(
            "{list}|{nodes}|{cpus}|billing={cpus},cpu={cpus},mem=64G,node={nodes}|{}|{joules}",
            clock(seconds * 20)
        );
        let state = if random(id, 8) % 10 == 0 { "FAILED" } else { "COMPLETED" };
        let (account, comment) = (user % 60, if random(id, 9) % 10 == 0 { "ra:0.98" } else { "" });
        write(format!(
            "{label}|{id}|app{app}-{}|user{user}|project{account}|part{partition}|{state}|{times}|{held}|{comment}",
            user % 50
        ))?;
        for step in ["batch", "extern"] {
            write(format!("{label}.{step}|{id}.{step}|{step}||project{account}||{state}|{times}|{held}|"))?;
        }
    }
    Ok(())
}
