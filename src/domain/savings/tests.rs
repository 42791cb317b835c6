//! Simulated sites, on which the true saving is known.

use super::*;
use crate::domain::factors::Factors;
use crate::domain::metric::History;
use crate::domain::time::{Interval, Timestamp};
use crate::domain::tuning::Setting;

const RUNS: usize = 50;

struct Dice(u64);

impl Dice {
    /// From 0 to 1.
    fn even(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((self.0 >> 11) as f64 + 0.5) / (1_u64 << 53) as f64
    }

    /// Log-normal, with a mean of 1.
    fn factor(&mut self, spread: f64) -> f64 {
        let normal = (-2.0 * self.even().ln()).sqrt() * (std::f64::consts::TAU * self.even()).cos();
        (spread * normal - spread * spread / 2.0).exp()
    }
}

/// Who picks each run's arm. Arm 0 is the control.
#[derive(Clone, Copy, Debug)]
enum Policy {
    /// Three controls, and then one in ten.
    Steady,
    /// Ten controls, and no more.
    ForGood,
    /// Three runs on each of three arms, then the best so far, with a control every tenth run.
    Greedy,
    /// Three runs on each of two arms, and then the second for good if it looked much better.
    Lucky,
}

#[derive(Clone, Copy, Debug)]
struct Site {
    lever: Lever,
    policy: Policy,
    apps: usize,
    spread: f64,
    /// Of a control's energy, on the other arms.
    part: f64,
    /// How much cheaper the app gets over its runs, and whether all at once, halfway.
    drift: (f64, bool),
    /// So many runs in a row have the same input.
    batch: usize,
}

impl Site {
    const PLAIN: Self = Self {
        lever: Lever::Tuning,
        policy: Policy::Steady,
        apps: 1,
        spread: 0.05,
        part: 1.0,
        drift: (0.0, false),
        batch: 1,
    };

    fn arm(&self, earlier: &[(u32, f64)]) -> u32 {
        let mean = |arm, runs: &[(u32, f64)]| {
            let own = || runs.iter().filter(move |run| run.0 == arm);
            own().map(|run| run.1).sum::<f64>() / own().count() as f64
        };
        match (self.policy, earlier.len() as u32) {
            (_, 0..3) | (Policy::ForGood, ..10) => 0,
            (Policy::Steady | Policy::Greedy, run) if run % 10 == 9 => 0,
            (Policy::Greedy, run @ ..9) | (Policy::Lucky, run @ ..6) => run / 3,
            (Policy::Greedy, _) => (0..3).min_by(|&a, &b| mean(a, earlier).total_cmp(&mean(b, earlier))).unwrap(),
            (Policy::Lucky, _) => u32::from(mean(1, &earlier[..6]) < mean(0, &earlier[..6]) * (-self.spread).exp()),
            _ => 1,
        }
    }

    /// With the joules that were truly saved.
    fn app(&self, dice: &mut Dice) -> (Vec<MeteredRun>, f64) {
        let (mut drawn, mut saved, mut input) = (Vec::new(), 0.0, 1.0);
        for run in 0..RUNS {
            let (arm, gone) = (self.arm(&drawn), run as f64 / RUNS as f64);
            input = if self.batch > 1 && run % self.batch == 0 { dice.factor(2.0 * self.spread) } else { input };
            let usual = 1000.0 * input * (1.0 - self.drift.0 * if self.drift.1 { gone.round() } else { gone });
            let part = if arm == 0 { 1.0 } else { self.part };
            drawn.push((arm, usual * part * dice.factor(self.spread)));
            saved += usual * (1.0 - part);
        }
        let runs = drawn.into_iter().zip(0..).map(|((arm, joules), hour)| {
            let end = Some(Timestamp::from_seconds(hour * 3600));
            let run =
                MeteredRun { end, joules, seconds: joules / 200.0, work: 1.0, share: 1.0, ..MeteredRun::default() };
            match self.lever {
                _ if arm == 0 => run,
                Lever::Tuning => MeteredRun { setting: Some(Setting::Watts(arm)), ..run },
                Lever::AutomaticMoves => MeteredRun { partition: arm, moved_from: Some(0), ..run },
                Lever::ManualMoves => MeteredRun { partition: arm, ..run },
            }
        });
        (runs.collect(), saved)
    }

    fn total(&self, dice: &mut Dice) -> (Achievement, f64) {
        let (factors, names) = (Factors::new(Vec::new()), ["a", "b", "c"].map(String::from));
        let judge = Judge { factors: &factors, names: &names, window: Interval::ALWAYS };
        let (mut cases, mut truth) = (Vec::new(), 0.0);
        for (runs, saved) in (0..self.apps).map(|_| self.app(dice)) {
            let history = History { owner: String::new(), app: String::new(), unit: String::new() };
            cases.extend(judge.cases(&history, &runs));
            truth += saved;
        }
        (Achieved::of(cases, 0, 0).total, truth)
    }

    fn simulate(&self, times: usize) -> Seen {
        let mut dice = Dice(times as u64);
        let all: Vec<_> = (0..times).map(|_| self.total(&mut dice)).collect();
        let ranges: Vec<_> = all.iter().filter_map(|(total, truth)| Some((total.range_j?, *truth))).collect();
        let held = ranges.iter().filter(|([low, high], truth)| (low..=high).contains(&truth)).count();
        let claimed = || all.iter().filter(|(total, _)| total.claimed.joules.is_some());
        Seen {
            claims: claimed().count(),
            held: held as f64 / ranges.len() as f64,
            size: claimed().map(|(total, truth)| total.claimed.joules.unwrap() / truth).sum::<f64>()
                / claimed().count() as f64,
        }
    }
}

#[derive(Debug)]
struct Seen {
    claims: usize,
    /// The part of the ranges that held the truth.
    held: f64,
    /// The mean claim, over the truth.
    size: f64,
}

const CHOOSERS: [(Lever, Policy); 4] = [
    (Lever::Tuning, Policy::Steady),
    (Lever::Tuning, Policy::Greedy),
    (Lever::AutomaticMoves, Policy::Lucky),
    (Lever::ManualMoves, Policy::ForGood),
];

#[test]
fn on_a_placebo_nothing_is_claimed() {
    let noises = [0.02, 0.3, 1.0].map(|spread| Site { spread, ..Site::PLAIN });
    let drifts = [(0.3, false), (-0.3, false), (0.3, true)].map(|drift| Site { drift, ..Site::PLAIN });
    for (lever, policy) in CHOOSERS {
        for site in noises.into_iter().chain(drifts).chain([Site { batch: 5, ..Site::PLAIN }]) {
            let site = Site { lever, policy, apps: 40, ..site };
            assert_eq!(site.simulate(2).claims, 0, "{site:?}");
        }
    }
}

#[test]
fn luck_does_not_add_up_over_many_apps() {
    let site = Site { lever: Lever::AutomaticMoves, policy: Policy::Lucky, apps: 500, ..Site::PLAIN };
    let (total, _) = site.total(&mut Dice(1));
    assert!(total.estimate_j > Some(0.0) && total.verdict == Conclusion::Unproven, "{total:?}");
}

#[test]
fn one_apps_range_holds_nine_times_in_ten() {
    for (lever, policy) in CHOOSERS {
        let seen = Site { lever, policy, part: 0.9, ..Site::PLAIN }.simulate(300);
        assert!((0.86..0.97).contains(&seen.held), "{policy:?}: {seen:?}");
    }
}

#[test]
fn a_true_saving_is_found_in_its_size_despite_drift() {
    for (lever, policy) in CHOOSERS {
        let seen = Site { lever, policy, apps: 12, part: 0.8, drift: (0.3, false), ..Site::PLAIN }.simulate(10);
        assert!(seen.claims == 10 && (seen.size - 1.0).abs() < 0.04 && seen.held >= 0.9, "{policy:?}: {seen:?}");
    }
}
