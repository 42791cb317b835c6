//! The tables and sentences on savings, which the terminal and the page both show.

use super::grids::Grid;
use super::scale::{self, Scale};
use super::text::{plain, scope};
use crate::domain::report::{Amount, units};
use crate::domain::savings::{Achievement, Conclusion, Lever, Offer, OnOffer};
use crate::domain::text::{figure, printable};
use crate::domain::waste::Waste;
use crate::query::savings::{LeverTotals, Saving};

const APPS: usize = 5;

pub fn text(answer: &LeverTotals) -> String {
    let title = format!("Energy savings{}", scope(&answer.filter, [&answer.since, &answer.until], &answer.time_zone));
    let lines = |lines: Vec<String>| lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n");
    let parts = [
        Some(printable(&title)),
        Some(lines(headline(answer))),
        Some(plain(offers(answer))),
        largest(answer).map(plain),
        Some(lines(offer_notes(answer))),
        achieved(answer).map(plain),
        apps(answer).map(plain),
        Some(lines(achieved_notes(answer))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn headline(answer: &LeverTotals) -> Vec<String> {
    let beside = if answer.has_books { ", with the nodes' idle time and system" } else { "" };
    vec![
        format!("Used:     {}, by {} job(s){beside}", in_words(&answer.used, answer), answer.jobs),
        format!("On offer: {}", offer_in_words(answer)),
        format!("Achieved: {}", achieved_in_words(answer)),
    ]
}

pub fn offer_in_words(answer: &LeverTotals) -> String {
    let total = &answer.on_offer.total;
    let part = part_of_use(total, answer).map(|part| format!(", or {part} of the energy used"));
    let bound = if total.joules > Some(0.0) { "up to " } else { "" };
    format!("{bound}{}{}", in_words(total, answer), part.unwrap_or_default())
}

pub fn achieved_in_words(answer: &LeverTotals) -> String {
    let total = &answer.achieved.total;
    let (amount, runs) = (in_words(&total.claimed, answer), total.runs);
    let time = more_time(total).map(|change| format!(", which took {change} run time")).unwrap_or_default();
    let lost = || in_words(&Amount::unpriced(-total.claimed.joules.unwrap_or(0.0)), answer);
    match total.verdict {
        Conclusion::Saved => format!("{amount} saved in {runs} run(s){time}"),
        Conclusion::Lost => format!("a loss of {} in {runs} run(s){time}", lost()),
        Conclusion::Unproven => format!("nothing is proven in total; the difference in {runs} run(s) may be chance"),
        Conclusion::Unknown if total.not_compared > 0 => "unknown: no tuned or moved job could be compared".into(),
        Conclusion::Unknown => "nothing: no job is known to have been tuned or moved".into(),
    }
}

fn in_words(amount: &Amount, answer: &LeverTotals) -> String {
    let money = |cost| scale::money(cost, currency(answer));
    let also = [amount.co2e_g.map(units::carbon), amount.cost.map(money)].into_iter().flatten();
    let also = also.reduce(|all, next| format!("{all}, {next}")).filter(|_| amount.joules != Some(0.0));
    amount.joules.map_or("unknown".into(), units::energy)
        + &also.map(|also| format!(" ({})", also.trim_end())).unwrap_or_default()
}

fn currency(answer: &LeverTotals) -> &str {
    answer.currency.as_deref().unwrap_or_default()
}

fn part_of_use(amount: &Amount, answer: &LeverTotals) -> Option<String> {
    Some(units::percent(amount.joules? / answer.used.joules.filter(|&used| used > 0.0)?))
}

fn more_time(achievement: &Achievement) -> Option<String> {
    let part = achievement.extra_seconds? / achievement.untouched_seconds.filter(|&seconds| seconds > 0.0)?;
    Some(format!("{:.1}% {}", 100.0 * part.abs(), if part < -0.0005 { "less" } else { "more" }))
}

/// The columns of an amount. Carbon and cost are there only where the period has such factors.
struct Columns<'a> {
    answer: &'a LeverTotals,
    energy: Scale,
    grams: Option<Scale>,
    money: Option<Scale>,
}

impl<'a> Columns<'a> {
    /// In units that suit so many `joules`.
    fn new(joules: Option<f64>, answer: &'a LeverTotals) -> Self {
        let (used, joules) = (&answer.used, joules.filter(|&joules| joules > 0.0).or(answer.used.joules));
        let part = joules.zip(used.joules).map_or(1.0, |(joules, used)| joules / used);
        let some = |all: Option<f64>| all.filter(|_| used.joules > Some(0.0)).map(|all| Some(all * part));
        let (grams, money) = (some(used.co2e_known_g), some(used.cost_known));
        Self {
            answer,
            energy: Scale::for_joules(joules),
            grams: grams.map(Scale::for_grams),
            money: money.map(Scale::for_money),
        }
    }

    fn headings(&self) -> impl Iterator<Item = String> {
        let cost = self.money.map(|_| format!(">Cost {}", currency(self.answer)).trim_end().into());
        self.grams.map(|grams| format!(">{}", grams.unit)).into_iter().chain(cost)
    }

    fn priced(&self, amount: &Amount) -> impl Iterator<Item = String> {
        let grams = self.grams.map(|grams| grams.of_known(amount.co2e_g, amount.co2e_known_g));
        let cells = grams.into_iter().chain(self.money.map(|money| money.of_known(amount.cost, amount.cost_known)));
        cells.map(|cell| if amount.joules.is_some() { cell } else { "-".into() })
    }

    fn range(&self, range: Option<[f64; 2]>) -> String {
        range.map(|ends| ends.map(|end| self.energy.of(Some(end))).join(" to ")).unwrap_or_default()
    }
}

fn lever_in_words(offer: &Offer) -> String {
    match offer.lever.as_str() {
        OnOffer::PARTITIONS => "other partitions".into(),
        OnOffer::POINTS => "power caps and clocks".into(),
        OnOffer::IDLE => "powering idle nodes down".into(),
        name => {
            Waste::NAMES.iter().find(|kind| kind.0 == name).map_or(name.into(), |kind| format!("waste: {}", kind.1))
        }
    }
}

pub fn offers(answer: &LeverTotals) -> Grid {
    let OnOffer { levers, total } = &answer.on_offer;
    let columns = Columns::new(total.joules, answer);
    let row = |name: String, amount: &Amount, range: Option<[f64; 2]>| {
        let (range, part) = (columns.range(range.filter(|_| amount.joules > Some(0.0))), part_of_use(amount, answer));
        let cells = [name, columns.energy.of(amount.joules), range, part.unwrap_or("-".into())];
        cells.into_iter().chain(columns.priced(amount)).collect()
    };
    let rows = levers.iter().map(|offer| row(lever_in_words(offer), &offer.amount, offer.range_j));
    let headings = ["On offer".into(), format!(">{}", columns.energy.unit), ">90% range".into(), ">Of all".into()];
    Grid {
        headings: headings.into_iter().chain(columns.headings()).collect(),
        rows: rows.chain([row("total".into(), total, None)]).collect(),
    }
}

pub fn app_name(app: &str, owner: &str, partition: &str) -> String {
    let owner = if owner.is_empty() { String::new() } else { format!(" ({owner})") };
    format!("{}{owner}, {partition}", if app.is_empty() { "no app" } else { app })
}

fn largest(answer: &LeverTotals) -> Option<Grid> {
    let energy = Columns::new(answer.on_offer.total.joules, answer).energy;
    let row = |saving: &Saving| {
        let ways = [
            (saving.failed_j + saving.overkill_j + saving.unused_j > 0.0).then(|| "less waste".into()),
            saving.better.as_ref().map(|better| format!("move to {better}")),
            saving.setting.as_ref().map(|setting| format!("tune:{setting}")),
        ];
        let ways = Vec::from_iter(ways.into_iter().flatten()).join(", ");
        vec![app_name(&saving.app, &saving.owner, &saving.partition), energy.of(Some(saving.total())), ways]
    };
    let rows: Vec<_> = answer.largest.iter().take(APPS).map(row).collect();
    let headings = vec!["Largest on offer".into(), format!(">{}", energy.unit), "How".into()];
    (!rows.is_empty()).then_some(Grid { headings, rows })
}

pub fn offer_notes(answer: &LeverTotals) -> Vec<String> {
    let lever = |name: &str| answer.on_offer.levers.iter().find(|offer| offer.lever == name);
    let compared = |name, what: &str, none: &str| match lever(name).and_then(|offer| offer.compared_j) {
        Some(joules) => {
            format!("{what}: from apps that used {} and have tried them. The rest is unknown.", units::energy(joules))
        }
        None => format!("{what}: unknown, since no app has enough runs {none}."),
    };
    let idle = match (lever(OnOffer::IDLE).and_then(|offer| offer.amount.joules), answer.has_books) {
        (Some(_), _) => {
            "only whole half-hours in which a node held no job. It assumes that a node that is off \
                         draws nothing, and costs nothing to start."
        }
        (None, true) => "unknown, since the books of this time have no metered node, or are no longer kept.",
        (None, false) => "unknown. It needs the nodes' books, the right to see all jobs, and no filter.",
    };
    let is_starred = |it: &Amount| it.co2e_g != it.co2e_known_g || it.cost != it.cost_known;
    let boundaries = Vec::from_iter(answer.boundaries.iter().map(String::as_str)).join(", ");
    let notes = [
        Some(
            "This period could have saved this much; no joule counts twice. Waste counts only where it was measured."
                .into(),
        ),
        Some(compared(OnOffer::PARTITIONS, "Other partitions", "on two of them")),
        Some(compared(OnOffer::POINTS, "Power caps and clocks", "with and without one")),
        Some(format!("Idle nodes: {idle}")),
        answer
            .idle_known_since
            .as_ref()
            .map(|since| format!("Idle nodes count only since {since}: retention has dropped the rest.")),
        (!boundaries.is_empty()).then(|| {
            format!("Energy is that of the nodes, at box={boundaries}. Carbon and cost include PUE where it is known.")
        }),
        is_starred(&answer.on_offer.total).then(|| "A figure with * lacks the times that have no factor.".into()),
        (answer.maybe_shared_j > 0.0).then(|| {
            let energy = units::energy(answer.maybe_shared_j);
            format!(
                "{energy} are Slurm's whole-node figures for jobs that may have shared a node, so they may be too high."
            )
        }),
        (answer.unknown > 0).then(|| format!("The energy of {} job(s) is unknown, and is left out.", answer.unknown)),
        answer.restricted.then(|| "This site's PrivateData hides other users' jobs, so they are left out.".into()),
    ];
    notes.into_iter().flatten().collect()
}

fn how(achievement: &Achievement) -> &'static str {
    match achievement.lever {
        Some(Lever::Tuning) => "tuning",
        Some(Lever::AutomaticMoves) => "moves by part:auto",
        Some(Lever::ManualMoves) => "moves by hand",
        None => "total",
    }
}

fn achievements<'a>(title: &str, rows: impl Iterator<Item = (String, &'a Achievement)>, answer: &LeverTotals) -> Grid {
    let ends = answer.achieved.levers.iter().filter_map(|lever| lever.range_j).flatten();
    let columns = Columns::new(ends.map(f64::abs).reduce(f64::max), answer);
    let row = |(name, it): (String, &Achievement)| {
        let saved = match it.verdict {
            Conclusion::Saved | Conclusion::Lost => columns.energy.of(it.claimed.joules),
            Conclusion::Unproven => "not proven".into(),
            Conclusion::Unknown if it.not_compared > 0 => "unknown".into(),
            Conclusion::Unknown => "-".into(),
        };
        let change = |amount: Option<f64>, whole: Option<f64>| Some(100.0 * amount? / whole.filter(|&it| it > 0.0)?);
        let signed =
            |part: Option<f64>| part.map_or("-".into(), |part| format!("{:+.1}%", (part * 10.0).round() / 10.0 + 0.0));
        let changes = [
            change(it.claimed.joules.map(|saved| -saved), it.untouched_j),
            change(it.extra_seconds, it.untouched_seconds),
        ];
        let cells = [name, it.runs.to_string(), saved, columns.range(it.range_j)];
        cells.into_iter().chain(changes.map(signed)).chain(columns.priced(&it.claimed)).collect()
    };
    let saved = format!(">Saved {}", columns.energy.unit);
    let headings = [title, ">Runs", &saved, ">90% range", ">Energy", ">Run time"].map(String::from);
    Grid { headings: headings.into_iter().chain(columns.headings()).collect(), rows: rows.map(row).collect() }
}

pub fn achieved(answer: &LeverTotals) -> Option<Grid> {
    let (levers, total) = (&answer.achieved.levers, &answer.achieved.total);
    let rows = levers.iter().chain([total]).map(|lever| (how(lever).into(), lever));
    (total.runs > 0).then(|| achievements("Achieved", rows, answer))
}

pub fn apps(answer: &LeverTotals) -> Option<Grid> {
    let rows = answer.achieved.apps.iter().take(APPS).map(|app| {
        (format!("{}: {}", app_name(&app.app, &app.owner, &app.partition), how(&app.achievement)), &app.achievement)
    });
    (rows.len() > 0).then(|| achievements("Largest, by app and home", rows, answer))
}

pub fn achieved_notes(answer: &LeverTotals) -> Vec<String> {
    let (levers, total) = (&answer.achieved.levers, &answer.achieved.total);
    let hours = |seconds: f64| figure((seconds / 36.0).round() / 100.0);
    let time = total.extra_seconds.zip(total.extra_seconds_range).map(|(extra, [low, high])| {
        format!("Extra run time: {} hours (90% range {} to {}).", hours(extra), hours(low), hours(high))
    });
    let by_hand = levers.iter().any(|lever| lever.lever == Some(Lever::ManualMoves) && lever.runs > 0);
    let notes = [
        Some("Each run is compared with untouched runs of its app, of like size and work, from about the same time.".into()),
        (total.runs > 0).then(|| "Trials and losses count against the saving. It is proven if chance gives it about once in 1,000 times.".into()),
        time,
        by_hand.then(|| "Moves by hand assume that the app did not change on the day of its move.".into()),
        (total.forfeited_j > 0.0).then(|| {
            format!("Runs that timed out or missed their accuracy count as lost in full: {}.", units::energy(total.forfeited_j))
        }),
        (total.not_compared > 0).then(|| {
            format!(
                "{} tuned or moved job(s) are in no comparison: they lack control runs, a meter or a result, or vary too much.",
                total.not_compared
            )
        }),
    ];
    notes.into_iter().flatten().collect()
}
