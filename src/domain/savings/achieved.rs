//! Adds the apps' comparisons up, and says which sums are more than chance.

use serde::{Deserialize, Serialize};

use super::Comparison;
use crate::domain::metric::History;
use crate::domain::report::{Amount, tidy};

/// An app whose error is a larger part of its energy would only blur what the others show.
const MAX_ERROR: f64 = 0.2;
const APPS_LISTED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lever {
    Tuning,
    AutomaticMoves,
    ManualMoves,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Saved,
    Lost,
    /// The difference may be chance.
    Unproven,
    /// No run could be compared.
    Unknown,
}

/// One lever, as one app used it.
#[derive(Clone, Debug)]
pub struct Case {
    pub lever: Lever,
    pub history: History,
    /// That of the controls.
    pub partition: String,
    pub comparison: Comparison,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Achievement {
    /// None in the total.
    pub lever: Option<Lever>,
    pub verdict: Conclusion,
    /// Negative for a loss. It is None unless the verdict is one of those two.
    #[serde(flatten)]
    pub claimed: Amount,
    pub estimate_j: Option<f64>,
    /// At least nine in ten such ranges hold the true saving.
    pub range_j: Option<[f64; 2]>,
    /// What the runs would have used untouched.
    pub untouched_j: Option<f64>,
    /// Of runs that timed out or missed their accuracy. The estimate has it taken off.
    pub forfeited_j: f64,
    pub extra_seconds: Option<f64>,
    pub extra_seconds_range: Option<[f64; 2]>,
    pub untouched_seconds: Option<f64>,
    pub runs: u64,
    pub controls: u64,
    /// Jobs that were tuned or moved, and are in no comparison.
    pub not_compared: u64,
}

impl Achievement {
    /// It is one of so many `tries`.
    fn of(lever: Option<Lever>, comparison: &Comparison, tries: usize, not_compared: u64) -> Self {
        let Comparison { runs, controls, energy, time, mut footprint, forfeited } = *comparison;
        let (net, bar) = (energy.saved() - forfeited.joules, energy.bar(tries));
        footprint.add(&forfeited, -1.0);
        // A forfeit has no control, so it can undo a saving but not prove a loss.
        let verdict = match runs {
            0 => Conclusion::Unknown,
            _ if net > bar => Conclusion::Saved,
            _ if energy.saved() < -bar => Conclusion::Lost,
            _ => Conclusion::Unproven,
        };
        let known = |value: f64| (runs > 0).then(|| tidy(value));
        let range = |low, high| known(low).zip(known(high)).map(<[f64; 2]>::from);
        // A difference that lacks some factors could have either sign, so no part of it is given.
        let whole = Amount::from(&footprint);
        let claimed = Amount { co2e_known_g: whole.co2e_g, cost_known: whole.cost, ..whole };
        Self {
            lever,
            verdict,
            claimed: if matches!(verdict, Conclusion::Saved | Conclusion::Lost) { claimed } else { Amount::default() },
            estimate_j: known(net),
            range_j: range(net - energy.margin(), energy.saved() + energy.margin()),
            untouched_j: known(energy.untouched),
            forfeited_j: tidy(forfeited.joules),
            extra_seconds: known(-time.saved()),
            extra_seconds_range: range(-time.saved() - time.margin(), -time.saved() + time.margin()),
            untouched_seconds: known(time.untouched),
            runs,
            controls,
            not_compared,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AppAchievement {
    pub owner: String,
    pub app: String,
    /// That of the controls.
    pub partition: String,
    #[serde(flatten)]
    pub achievement: Achievement,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Achieved {
    pub levers: Vec<Achievement>,
    pub total: Achievement,
    /// The largest savings and losses that are proven by themselves.
    pub apps: Vec<AppAchievement>,
}

impl Achieved {
    /// `tuned` and `placed` count the period's jobs. Only a comparison shows a move by hand.
    pub fn of(mut cases: Vec<Case>, tuned: u64, placed: u64) -> Self {
        let tries = cases.iter().filter(|case| case.comparison.runs > 0).count().max(1);
        let by_hand = cases.iter().filter(|case| case.lever == Lever::ManualMoves);
        let by_hand = by_hand.map(|case| case.comparison.runs).sum();
        for Case { comparison, .. } in &mut cases {
            let energy = comparison.energy;
            if energy.relative_error() > MAX_ERROR && energy.saved().abs() <= energy.bar(tries) {
                *comparison = Comparison { forfeited: comparison.forfeited, ..Comparison::default() };
            }
        }
        let sum = |lever: Option<Lever>, jobs: u64| {
            let cases = cases.iter().filter(|case| lever.is_none_or(|lever| lever == case.lever));
            let sum = Comparison::of_apps(cases.map(|case| &case.comparison));
            Achievement::of(lever, &sum, 1, jobs.saturating_sub(sum.runs))
        };
        let levers = [(Lever::Tuning, tuned), (Lever::AutomaticMoves, placed), (Lever::ManualMoves, by_hand)];
        let (levers, total) =
            (levers.map(|(lever, jobs)| sum(Some(lever), jobs)).into(), sum(None, tuned + placed + by_hand));
        let app = |Case { lever, history: History { owner, app, .. }, partition, comparison }| AppAchievement {
            owner,
            app,
            partition,
            achievement: Achievement::of(Some(lever), &comparison, tries, 0),
        };
        let size = |app: &AppAchievement| app.achievement.claimed.joules.map_or(0.0, f64::abs);
        let mut apps: Vec<_> = cases.into_iter().map(app).filter(|app| size(app) > 0.0).collect();
        apps.sort_by(|one, other| size(other).total_cmp(&size(one)));
        apps.truncate(APPS_LISTED);
        Self { levers, total, apps }
    }
}
