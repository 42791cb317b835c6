//! How good the advice is on public measurements, asked through `sratio import` and `sratio advise`.
//!
//! With the argument `loop`, only the closed loop is run.

#[path = "advice_quality/closed_loop.rs"]
mod closed_loop;
#[path = "common/dice.rs"]
mod dice;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use slurm_ratio::domain::median::median;
use slurm_ratio::query::advice::Advice;
use tempfile::TempDir;

#[derive(Clone, Deserialize)]
struct Row {
    workload: String,
    config: String,
    partition: String,
    seed: Option<u32>,
    work: f64,
    work_unit: String,
    runtime_s: f64,
    energy_j: f64,
    accuracy: Option<f64>,
    #[serde(skip)]
    app: String,
}

impl Row {
    /// An epoch is not useful work: there, one run to the target is.
    fn useful_work(&self) -> Option<f64> {
        (self.work_unit != "epoch").then_some(self.work)
    }

    fn joules_a_unit(&self) -> f64 {
        self.energy_j / self.useful_work().unwrap_or(1.0)
    }
}

/// A database that holds some rows.
struct Site(TempDir);

impl Site {
    fn with<'a>(rows: impl Iterator<Item = &'a Row>) -> Result<Self> {
        let site = Self(tempfile::tempdir()?);
        let mut table = String::from("app,partition,elapsed_s,energy_j,work,unit,accuracy\n");
        let cell = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
        for row in rows {
            let (work, accuracy) = (cell(row.useful_work()), cell(row.accuracy));
            writeln!(table, "{},{},{},{},{work},item,{accuracy}", row.app, row.partition, row.runtime_s, row.energy_j)?;
        }
        fs::write(site.0.path().join("runs.csv"), table)?;
        site.sratio(&["import", "runs.csv"])?;
        Ok(site)
    }

    fn advise(&self, tags: &str, partition: &str) -> Result<Advice> {
        Ok(serde_json::from_slice(&self.sratio(&[
            "advise",
            tags,
            "-p",
            partition,
            "--objective",
            "energy",
            "--json",
        ])?)?)
    }

    fn sratio(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sratio"));
        command.current_dir(self.0.path()).env("SRATIO_CONF", "none").args(["--db", "db"]).args(arguments);
        let output = command.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    }
}

fn main() -> Result<()> {
    let Some(data) = env::var_os("RATIO_TEST_DATA") else {
        println!("skipped: RATIO_TEST_DATA does not name the folder that holds runs/mlenergy and runs/zeus");
        return Ok(());
    };
    let (mlenergy, zeus) = (load(Path::new(&data), "mlenergy")?, load(Path::new(&data), "zeus")?);
    let (top, middle) = (at_target(&zeus, |count| count - 1), at_target(&zeus, |count| count / 2));
    closed_loop::report(&[
        ("mlenergy", named(&mlenergy, true)),
        ("zeus, top target", named(&top, true)),
        ("zeus, middle target", named(&middle, true)),
    ]);
    if env::args().any(|argument| argument == "loop") {
        return Ok(());
    }
    println!("\nEach workload in turn seen on one GPU only: mean energy above the best partition");
    println!("{:<46}{:>6}{:>9}{:>9}{:>7}{:>12}  target", "set", "cases", "staying", "advised", "ratio", "range held");
    transfer("mlenergy, an app a configuration", &named(&mlenergy, true), "3.5%")?;
    transfer("mlenergy, an app a workload", &named(&mlenergy, false), "ratio 1")?;
    transfer("zeus, top target, an app a batch size", &named(&top, true), "ratio 0.2")?;
    transfer("zeus, top target, an app a workload", &named(&top, false), "ratio 0.2")?;
    transfer("zeus, middle target, an app a batch size", &named(&middle, true), "ratio 0.2")?;
    transfer("zeus, middle target, an app a workload", &named(&middle, false), "ratio 0.2")?;

    println!("\nzeus: the energy that an unseen seed takes to reach an RA, against the prediction");
    println!("{:<46}{:>6}{:>14}{:>12}{:>14}", "RA", "cases", "median error", "range held", "ignoring RA");
    let zeus = named(&zeus, true);
    cost_of_accuracy("a target that was seen", &zeus, |count| count - 2, |_, _| true)?;
    cost_of_accuracy("between targets that were seen", &zeus, |count| count - 2, |seen, asked| seen != asked)?;
    cost_of_accuracy("one target above all seen, mid-curve", &zeus, |count| count / 2 + 1, |seen, asked| seen < asked)?;
    cost_of_accuracy("one target above all seen, the top one", &zeus, |count| count - 1, |seen, asked| seen < asked)
}

fn load(data: &Path, set: &str) -> Result<Vec<Row>> {
    let path = data.join("runs").join(set).join("runs.csv");
    let mut reader = csv::Reader::from_path(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(reader.deserialize().collect::<Result<_, _>>()?)
}

/// Names each row's app by its workload, and with `by_config` by its settings too, the accuracy target apart.
fn named(rows: &[Row], by_config: bool) -> Vec<Row> {
    let name = |row: &Row| {
        let config = row.config.split(";target").next().filter(|_| by_config).unwrap_or_default();
        format!("{}-{config}", row.workload).replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    };
    rows.iter().map(|row| Row { app: name(row), ..row.clone() }).collect()
}

/// For each workload, the one of its accuracy targets, lowest first, that `pick` chooses from their count.
fn targets(rows: &[Row], pick: fn(usize) -> usize) -> BTreeMap<&str, f64> {
    let mut all: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
    for row in rows {
        all.entry(&row.workload).or_default().extend(row.accuracy.map(f64::to_bits));
    }
    all.into_iter().filter_map(|(name, all)| Some((name, f64::from_bits(*all.iter().nth(pick(all.len()))?)))).collect()
}

fn at_target(rows: &[Row], pick: fn(usize) -> usize) -> Vec<Row> {
    let targets = targets(rows, pick);
    rows.iter().filter(|row| row.accuracy == Some(targets[&*row.workload])).cloned().collect()
}

/// The history holds all other workloads everywhere, and this one on a single GPU.
fn transfer(set: &str, rows: &[Row], target: &str) -> Result<()> {
    let mut truth: BTreeMap<&str, BTreeMap<&str, Vec<f64>>> = BTreeMap::new();
    for row in rows {
        truth.entry(&row.app).or_default().entry(&row.partition).or_default().push(row.joules_a_unit());
    }
    let mut folds: BTreeMap<(&str, &str), BTreeSet<&str>> = BTreeMap::new();
    for row in rows.iter().filter(|row| truth[&*row.app].len() > 1) {
        folds.entry((&row.workload, &row.partition)).or_default().insert(&row.app);
    }
    let (mut staying, mut advised, mut held) = (Vec::new(), Vec::new(), Vec::new());
    for ((workload, seen_on), apps) in folds {
        let site = Site::with(rows.iter().filter(|row| row.workload != workload || row.partition == seen_on))?;
        for app in apps {
            let advice = site.advise(&format!("app:{app}"), seen_on)?;
            let costs: BTreeMap<&str, f64> =
                truth[app].iter().filter_map(|(&name, runs)| Some((name, median(runs.clone())?))).collect();
            let least = costs.values().copied().fold(f64::MAX, f64::min);
            // A GPU on which the app was never measured could not hold it, so the job stays.
            let chosen = advice.best.as_deref().and_then(|best| costs.get(best)).unwrap_or(&costs[seen_on]);
            staying.push(costs[seen_on] / least - 1.0);
            advised.push(chosen / least - 1.0);
            for forecast in advice.partitions.iter().filter(|forecast| forecast.name != seen_on) {
                let runs = truth[app].get(&*forecast.name).into_iter().flatten();
                held.extend(runs.map(|joules| holds(forecast.joules_range, joules * advice.work.unwrap_or(1.0))));
            }
        }
    }
    let (cases, staying, advised, held) = (staying.len(), percent(&staying), percent(&advised), percent(&held));
    println!("{set:<46}{cases:>6}{staying:>8.1}%{advised:>8.1}%{:>7.2}{held:>11.0}%  {target}", advised / staying);
    Ok(())
}

/// The history holds all seeds but the first, at the targets that `is_seen` beside the one asked for.
fn cost_of_accuracy(case: &str, rows: &[Row], pick: fn(usize) -> usize, is_seen: fn(f64, f64) -> bool) -> Result<()> {
    let asked = targets(rows, pick);
    let (unseen, known): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.seed == Some(1));
    let site = Site::with(known.into_iter().filter(|row| is_seen(row.accuracy.unwrap_or(0.0), asked[&*row.workload])))?;
    let (mut errors, mut blind_errors, mut held) = (Vec::new(), Vec::new(), Vec::new());
    for row in unseen.into_iter().filter(|row| row.accuracy == Some(asked[&*row.workload])) {
        let forecast = |tags: String| {
            let rows = site.advise(&tags, &row.partition)?.partitions;
            anyhow::Ok(rows.into_iter().find(|forecast| forecast.name == row.partition && forecast.runs >= 3))
        };
        let with_ra = forecast(format!("app:{} ra:{}", row.app, asked[&*row.workload]))?;
        if let Some((with_ra, blind)) = with_ra.zip(forecast(format!("app:{}", row.app))?) {
            errors.push((with_ra.joules / row.energy_j - 1.0).abs());
            blind_errors.push((blind.joules / row.energy_j - 1.0).abs());
            held.push(holds(with_ra.joules_range, row.energy_j));
        }
    }
    let cases = errors.len();
    let (error, blind) = median(errors).zip(median(blind_errors)).context("no case was forecast")?;
    let (error, blind) = (100.0 * error, 100.0 * blind);
    println!("{case:<46}{cases:>6}{error:>13.1}%{:>11.0}%{blind:>13.1}%", percent(&held));
    Ok(())
}

fn holds([low, high]: [f64; 2], value: f64) -> f64 {
    (low..=high).contains(&value).into()
}

fn percent(values: &[f64]) -> f64 {
    100.0 * values.iter().sum::<f64>() / values.len() as f64
}
