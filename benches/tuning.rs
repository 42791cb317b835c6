//! `tune:auto` in a closed loop: each run gets the setting that the submit hook would choose from the runs before it.

#[path = "common/dice.rs"]
mod dice;

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use slurm_ratio::config::Config;
use slurm_ratio::domain::advice::autotune::{Choice, Turns};
use slurm_ratio::domain::advice::study::{Ending, Observation, Study};
use slurm_ratio::domain::advice::{Catalogue, Cluster, Digest, Entry, Evidence, Owner, Question, Request, Run};
use slurm_ratio::domain::metric::Size;
use slurm_ratio::domain::tuning::{Knob, PartitionTuning, Setting, Wish};

use self::dice::Dice;

const RUNS: usize = 50;
const SEEDS: u64 = 5;
const PARTITION: &str = "gpu";
/// The bound on time, and the noise.
const USUAL: (f64, f64) = (1.1, 0.02);
const OTHERS: [(f64, f64); 2] = [(1.05, 0.02), (1.1, 0.1)];

/// An app's true seconds and joules at each setting, as parts of those at the hardware's own.
struct Curve {
    knob: Knob,
    costs: BTreeMap<Setting, [f64; 2]>,
}

/// Parts of a whole, such as 0.05 for 5%. Apps weigh equally.
#[derive(Default)]
struct Tally {
    oracle: f64,
    saved: f64,
    slowdown: f64,
    worst_slowdown: f64,
    past_bound: u32,
}

#[derive(Deserialize)]
struct Row {
    app: String,
    device: String,
    knob: String,
    setting: u32,
    is_default: u8,
    elapsed_s: f64,
    energy_j: f64,
}

fn main() -> Result<()> {
    println!(
        "{RUNS} runs an app, {SEEDS} seeds. Energy saved and time lost are over all runs, trials and controls too."
    );
    println!(
        "{:<24}{:>5}{:>7}{:>7}{:>8}{:>8}{:>11}{:>7}{:>11}{:>12}",
        "curves", "apps", "bound", "noise", "oracle", "saved", "of oracle", "time", "worst app", "past bound"
    );
    for (name, curves) in made_up() {
        report(name, &curves);
    }
    let Some(data) = env::var_os("RATIO_TEST_DATA") else {
        println!("skipped: RATIO_TEST_DATA does not name the folder that holds tuning/zeus.csv and tuning/gpuptx.csv");
        return Ok(());
    };
    let folder = Path::new(&data).join("tuning");
    let zeus = report("zeus", &load(&folder.join("zeus.csv"), false)?);
    let gpuptx = report("gpuptx", &load(&folder.join("gpuptx.csv"), false)?);
    report("gpuptx, boost listed", &load(&folder.join("gpuptx.csv"), true)?);
    ensure!(zeus.saved >= 0.7 * zeus.oracle, "less than 70% of the oracle's saving on zeus");
    ensure!(gpuptx.saved >= -0.005, "more than 0.5% lost on gpuptx");
    ensure!(zeus.past_bound + gpuptx.past_bound == 0, "an app's mean slow-down is past the bound");
    Ok(())
}

/// Gives the tally under the usual terms.
fn report(name: &str, curves: &[Curve]) -> Tally {
    let [usual, ..] = [USUAL, OTHERS[0], OTHERS[1]].map(|(bound, noise)| {
        let tally = Tally::of(curves, bound, noise);
        let [bound, noise, oracle, saved, time, worst] =
            [bound - 1.0, noise, tally.oracle, tally.saved, tally.slowdown, tally.worst_slowdown].map(|it| it * 100.0);
        let share = if oracle >= 1.0 { format!("{:.0}%", saved / oracle * 100.0) } else { "-".into() };
        println!(
            "{name:<24}{:>5}{bound:>6.0}%{noise:>6.0}%{oracle:>7.1}%{saved:>7.2}%{share:>11}{time:>+6.1}%{worst:>+10.1}%{:>12}",
            curves.len(),
            format!("{} of {}", tally.past_bound, curves.len() as u64 * SEEDS),
        );
        tally
    });
    usual
}

impl Tally {
    fn of(curves: &[Curve], bound: f64, noise: f64) -> Self {
        let (mut tally, weight) = (Self::default(), ((curves.len() as u64 * SEEDS) as f64).recip());
        for seed in 1..=SEEDS {
            let mut dice = Dice(seed);
            for curve in curves {
                let within = curve.costs.values().filter(|[seconds, _]| *seconds <= bound);
                let [seconds, joules] = curve.play(bound, noise, &mut dice);
                tally.oracle += (1.0 - within.map(|[_, joules]| *joules).fold(1.0, f64::min)) * weight;
                tally.saved += (1.0 - joules) * weight;
                tally.slowdown += (seconds - 1.0) * weight;
                tally.worst_slowdown = tally.worst_slowdown.max(seconds - 1.0);
                tally.past_bound += u32::from(seconds > bound);
            }
        }
        tally
    }
}

impl Curve {
    /// The true mean seconds and joules. The learner sees each with noise of its own, and is not told how much.
    fn play(&self, max_slowdown: f64, noise: f64, dice: &mut Dice) -> [f64; 2] {
        let (mut config, turns, cluster) = (Config::default(), Turns::default(), Cluster::default());
        let settings = self.costs.keys().rev().copied().collect();
        let tuning = PartitionTuning { knob: self.knob, settings, default: Wish::Auto, max_slowdown };
        config.tuning.partition.insert(PARTITION.into(), tuning);
        let size = Size { gpus: 1, cores: 1, nodes: 1 };
        let request = Request { partition: PARTITION.into(), job_name: "app".into(), ..Request::of_size(size) };
        let mut evidence = Evidence::default();
        let first = Run { seconds: 1.0, joules: 1.0, size, ..Run::default() };
        evidence.partitions.entry(PARTITION.into()).or_default().oldest_first.push(first.clone());
        let digest = Digest::of(&evidence);
        let mut entry = Entry { id: 0, owner: Owner::Site, app: "app".into(), unit: "run".into(), digest };
        let (mut catalogue, mut seen, mut sums) = (Catalogue::default().update(), Vec::new(), [0.0; 2]);
        for key in 1..=RUNS as i64 {
            catalogue.put_entry(&entry);
            let known = catalogue.finish();
            let (metric, advice) = (&config.metric, &config.advice);
            let question = Question { request: &request, catalogue: &known, cluster: &cluster, metric, advice };
            let setting = Choice::of(question, &config.tuning, &turns).settings.pop().map(|it| it.1);
            let costs = setting.map_or([1.0; 2], |setting| self.costs[&setting]);
            sums = [sums[0] + costs[0], sums[1] + costs[1]];
            let [seconds, joules] = costs.map(|cost| cost * dice.factor(noise));
            let ending = Ending::Completed(Run { seconds, joules, ..first.clone() });
            seen.insert(0, Observation { key, setting, ending });
            entry.digest.studies = Study::all(PARTITION, &seen);
            catalogue = known.update();
        }
        sums.map(|sum| sum / RUNS as f64)
    }
}

/// With `boost`, the site also lists the clocks above the hardware's own.
fn load(path: &Path, boost: bool) -> Result<Vec<Curve>> {
    let mut reader = csv::Reader::from_path(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut apps: BTreeMap<_, Vec<Row>> = BTreeMap::new();
    for row in reader.deserialize::<Row>() {
        let row = row?;
        apps.entry((row.app.clone(), row.device.clone())).or_default().push(row);
    }
    let curve = |rows: Vec<Row>| {
        let own = rows.iter().find(|row| row.is_default == 1).context("a curve has no default")?;
        let knob = if own.knob == "gpu_power_w" { Knob::GpuWatts } else { Knob::GpuMhz };
        let listed = rows.iter().filter(|row| row.setting < own.setting || boost && row.setting > own.setting);
        let costs =
            listed.map(|row| (knob.at(row.setting), [row.elapsed_s / own.elapsed_s, row.energy_j / own.energy_j]));
        Ok(Curve { knob, costs: costs.collect() })
    };
    apps.into_values().map(curve).collect()
}

/// Each shape takes the part of 300 W that is cut, and how soon the app feels it, from 0 to 1.
fn made_up() -> Vec<(&'static str, Vec<Curve>)> {
    type Shape = fn(f64, f64) -> [f64; 2];
    let flat: Shape = |_, _| [1.0, 1.0];
    let cliff: Shape =
        |cut, soon| if cut < 0.55 - 0.5 * soon { [1.0 + 0.05 * cut, 1.0 - 0.5 * cut] } else { [2.0, 1.3] };
    let valley: Shape = |cut, soon| [1.0 + 0.12 * cut, 1.0 - 0.8 * cut + (0.8 + 1.4 * soon) * cut * cut];
    let bend: Shape = |cut, soon| {
        let seconds = 1.0 + (0.5 + 4.0 * soon) * cut.powi(3) + 0.1 * soon * cut;
        [seconds, seconds * (1.0 - 0.7 * cut)]
    };
    let curves = |shape: Shape, step: usize| {
        let curve = |app: u32| {
            let watts = (100..300).step_by(step);
            let cost =
                |watts: u32| (Setting::Watts(watts), shape(1.0 - f64::from(watts) / 300.0, f64::from(app) / 19.0));
            Curve { knob: Knob::GpuWatts, costs: watts.map(cost).collect() }
        };
        (0..20).map(curve).collect()
    };
    vec![
        ("made up: flat", curves(flat, 25)),
        ("made up: cliff", curves(cliff, 25)),
        ("made up: U-shaped", curves(valley, 25)),
        ("made up: 50 fine steps", curves(bend, 4)),
        ("made up: 2 coarse steps", curves(bend, 100)),
    ]
}
