//! A user has three runs at home, and then follows the advice and its trials. It asks the advisor in this process.

use std::collections::BTreeMap;

use slurm_ratio::config::Config;
use slurm_ratio::domain::advice::{Catalogue, Cluster, Digest, Entry, Evidence, NodeShape, Objective, Owner};
use slurm_ratio::domain::advice::{Partition, Question, Request, Run};
use slurm_ratio::domain::median::median;
use slurm_ratio::domain::time::Timestamp;

use super::dice::Dice;
use super::{Row, holds, percent};

const AT_HOME: usize = 3;
const SUBMITS: usize = 10;
const NOISE: f64 = 0.08;
const REPEATS: usize = 5;

/// An app's true joules and seconds on each partition that can hold it.
struct App {
    name: String,
    workload: String,
    costs: BTreeMap<String, [f64; 2]>,
}

/// Each list holds parts of a whole, such as 0.05 for 5% more energy.
#[derive(Default)]
struct Tally {
    staying: Vec<f64>,
    end: Vec<f64>,
    much_worse: Vec<f64>,
    /// Against a run at home.
    trials: Vec<f64>,
    submits: Vec<f64>,
    held: Vec<f64>,
}

pub fn report(sets: &[(&str, Vec<Row>)]) {
    println!("{AT_HOME} runs at home, then {SUBMITS} submits as advised, with {:.0}% noise", NOISE * 100.0);
    println!(
        "{:<24}{:<12}{:>6}{:>9}{:>7}{:>11}{:>8}{:>9}{:>13}{:>12}",
        "set", "other apps", "cases", "staying", "end", "15% worse", "trials", "a trial", "all submits", "range held"
    );
    let measured = sets.iter().map(|(name, rows)| (*name, apps(rows)));
    for (set, apps) in measured.chain([("made up, 8 partitions", made_up(8))]) {
        for (others, are_known) in [("known", true), ("none", false)] {
            let tally = play(&apps, are_known);
            let [staying, end, worse, trial, all, held] =
                [&tally.staying, &tally.end, &tally.much_worse, &tally.trials, &tally.submits, &tally.held]
                    .map(|it| percent(it));
            let (cases, trials) = (tally.end.len(), tally.trials.len() as f64 / tally.end.len() as f64);
            println!(
                "{set:<24}{others:<12}{cases:>6}{staying:>8.1}%{end:>6.1}%{worse:>10.1}%{trials:>8.1}{trial:>+8.1}%{all:>+12.1}%{held:>11.1}%"
            );
        }
    }
}

fn apps(rows: &[Row]) -> Vec<App> {
    let mut runs: BTreeMap<_, BTreeMap<&str, Vec<&Row>>> = BTreeMap::new();
    rows.iter().for_each(|row| {
        runs.entry((&row.app, &row.workload)).or_default().entry(&row.partition).or_default().push(row)
    });
    let typical = |(partition, rows): (&str, Vec<&Row>)| {
        let of = |cost: fn(&Row) -> f64| median(rows.iter().map(|&row| cost(row))).unwrap_or(f64::NAN);
        (partition.to_owned(), [of(|row| row.energy_j), of(|row| row.runtime_s)])
    };
    let app = |((name, workload), on): ((&String, &String), BTreeMap<_, _>)| App {
        name: name.clone(),
        workload: workload.clone(),
        costs: on.into_iter().map(typical).collect(),
    };
    runs.into_iter().map(app).filter(|app| app.costs.len() > 1).collect()
}

/// More partitions than the public sets have. A partition's own factor is as large as the app's luck with it.
fn made_up(partitions: usize) -> Vec<App> {
    let mut dice = Dice(1);
    let factors: Vec<f64> = (0..partitions).map(|_| dice.factor(0.3)).collect();
    let app = |number| {
        let (seconds, watts) = (1000.0 * dice.factor(1.0), 200.0 * dice.factor(0.3));
        let on = |(index, factor)| {
            let seconds = seconds * factor * dice.factor(0.3);
            (format!("p{index}"), [seconds * watts, seconds])
        };
        let name = format!("app{number}");
        App { workload: name.clone(), name, costs: factors.iter().enumerate().map(on).collect() }
    };
    (0..20).map(app).collect()
}

/// Each app in turn, from each partition. Where others are known, every other workload has run once everywhere.
fn play(apps: &[App], others_are_known: bool) -> Tally {
    let (mut tally, mut dice) = (Tally::default(), Dice(0));
    for app in apps {
        let mut update = Catalogue::default().update();
        for (id, other) in (1..).zip(apps).filter(|(_, other)| others_are_known && other.workload != app.workload) {
            let mut evidence = Evidence::default();
            other.costs.keys().for_each(|partition| _ = other.run(partition, &mut evidence, &mut dice));
            update.put_entry(&other.entry(id, &evidence));
        }
        let catalogue = update.finish();
        for home in app.costs.keys() {
            (0..REPEATS).for_each(|_| app.follow(home, &catalogue, &mut dice, &mut tally));
        }
    }
    tally
}

impl App {
    /// The user runs a trial once, and moves for good when told of a better partition.
    fn follow(&self, home: &str, catalogue: &Catalogue, dice: &mut Dice, tally: &mut Tally) {
        let shapes = vec![NodeShape { count: 1, cpus: 1, ..NodeShape::default() }];
        let open =
            |name: &String| Partition { name: name.clone(), up: true, shapes: shapes.clone(), ..Partition::default() };
        let cluster = Cluster { partitions: Some(self.costs.keys().map(open).collect()), ..Cluster::default() };
        let (Config { metric, mut advice, .. }, mut evidence) = (Config::default(), Evidence::default());
        advice.objective = Objective::Energy;
        (0..AT_HOME).for_each(|_| _ = self.run(home, &mut evidence, dice));
        let joules = |partition: &str| self.costs[partition][0];
        let mut current = home.to_owned();
        for submit in 0..=SUBMITS {
            let request = Request { partition: current.clone(), ..Request::default() };
            let histories = [self.entry(0, &evidence)];
            let question =
                Question { request: &request, catalogue, cluster: &cluster, metric: &metric, advice: &advice };
            let Some(assessment) = question.assess(&histories) else { continue };
            let best = assessment.best(|_| true);
            // After the last submit there is no run left to try a partition with.
            current = best.filter(|best| best.runs > 0).map_or(current, |best| best.partition.into());
            if submit == SUBMITS {
                break;
            }
            let trial = assessment.trial(best, |_| true);
            let partition = trial.map_or(current.as_str(), |trial| trial.partition);
            let took = self.run(partition, &mut evidence, dice);
            let forecast = assessment.forecasts.iter().find(|forecast| forecast.partition == partition);
            tally.held.extend(forecast.map(|forecast| holds(forecast.joules_range(), took)));
            tally.submits.push(joules(partition) / joules(home) - 1.0);
            tally.trials.extend(trial.map(|_| joules(partition) / joules(home) - 1.0));
        }
        let least = self.costs.values().map(|cost| cost[0]).fold(f64::MAX, f64::min);
        tally.staying.push(joules(home) / least - 1.0);
        tally.end.push(joules(&current) / least - 1.0);
        tally.much_worse.push((joules(&current) > joules(home) * 1.15).into());
    }

    /// Gives its joules. It has no `work` tag, which is the harder case.
    fn run(&self, partition: &str, evidence: &mut Evidence, dice: &mut Dice) -> f64 {
        let luck = dice.factor(NOISE);
        let [joules, seconds] = self.costs[partition].map(|cost| cost * luck);
        evidence.latest += 1;
        let run = Run { end: Some(Timestamp::from_seconds(evidence.latest)), seconds, joules, ..Run::default() };
        evidence.partitions.entry(partition.into()).or_default().oldest_first.push(run);
        joules
    }

    fn entry(&self, id: u32, evidence: &Evidence) -> Entry {
        Entry { id, owner: Owner::Site, app: self.name.clone(), unit: "run".into(), digest: Digest::of(evidence) }
    }
}
