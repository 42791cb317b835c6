//! The top of the page, and its paragraph on methods.

use jiff::tz::TimeZone;

use super::notes::has_factor;
use super::scale;
use crate::domain::factors::{JOULES_PER_KWH, Kind};
use crate::domain::report::{Amount, units};
use crate::domain::text::{figure, markup};
use crate::domain::time::Timestamp;
use crate::query::report::{Answer, Report};

/// A figure's name, whether it is shown even when unknown, and how it is written.
type Headline<'a> = (&'static str, bool, &'a dyn Fn(f64) -> String);

/// All that a report covers: its jobs, and whatever of idle and system it has.
fn whole(answer: &Answer) -> Amount {
    let total = &answer.totals.total;
    answer.totals.cluster.as_ref().map(|books| books.all).or(total.charged).unwrap_or(total.amount)
}

/// The same question about the period before, which has as many months or days. None for a period with an open end.
pub fn period_before(query: &Report) -> Option<Report> {
    let zone = TimeZone::get(query.time_zone.as_deref().unwrap_or("UTC")).ok()?;
    let [since, until] = [query.since?, query.until?].map(|at| at.in_zone(&zone));
    let unit = if since.day() == 1 && until.day() == 1 { jiff::Unit::Month } else { jiff::Unit::Day };
    let earlier = since.checked_sub(since.until((unit, &until)).ok()?).ok()?;
    Some(Report { since: Some(Timestamp::from(earlier)), until: query.since, top: Some(1), ..query.clone() })
}

pub fn figures(answer: &Answer, before: Option<&Answer>) -> String {
    let currency = answer.totals.currency.as_deref().unwrap_or_default();
    let money = |cost| scale::money(cost, currency);
    let all = |answer: &Answer| {
        let (whole, total) = (whole(answer), &answer.totals.total);
        let embodied = answer.setting.embodied.map(|embodied| embodied.total_g).or(total.embodied_g);
        let known = |whole: Option<f64>, known: Option<f64>| Some((whole.or(known)?, whole.is_some()));
        let sure = |value: Option<f64>| known(value, None);
        let with_pue = whole.facility_kwh.map(|kwh| kwh * JOULES_PER_KWH);
        let (carbon, cost) = (known(whole.co2e_g, whole.co2e_known_g), known(whole.cost, whole.cost_known));
        [sure(whole.joules), sure(with_pue), carbon, cost, sure(embodied), sure(total.wasted_j)]
    };
    let kinds: [Headline<'_>; 6] = [
        ("Energy in the nodes", true, &units::energy),
        ("With cooling and losses (PUE)", false, &units::energy),
        ("Carbon of the electricity", true, &units::carbon),
        ("Cost", true, &money),
        ("Carbon of making the nodes", false, &units::carbon),
        ("Wasted by jobs", false, &units::energy),
    ];
    let before = before.filter(|before| whole(before).joules > Some(0.0));
    let earlier = before.map(all).unwrap_or_default();
    // A change would mislead where only one of the two periods has the nodes' books.
    let is_alike = before.is_some_and(|before| before.totals.cluster.is_some() == answer.totals.cluster.is_some());
    let is_same_money = before.is_some_and(|before| before.totals.currency == answer.totals.currency);
    let figures =
        kinds.into_iter().zip(all(answer)).zip(earlier).filter_map(|(((name, is_due, text), now), earlier)| {
            let starred = |(value, is_whole): (f64, bool)| markup(&text(value)) + if is_whole { "" } else { "*" };
            let earlier = earlier.filter(|_| name != "Cost" || is_same_money).map(|earlier| {
                let change = now.filter(|now| is_alike && now.1 && earlier.1 && earlier.0 > 0.0);
                let change = change.map(|now| format!(" ({:+}%)", (100.0 * (now.0 / earlier.0 - 1.0)).round() as i64));
                format!("<small>before: {}{}</small>", starred(earlier), change.unwrap_or_default())
            });
            let value = now.map(starred).or(is_due.then(|| "unknown".into()))?;
            Some(format!("<div><dt>{name}</dt><dd>{value}</dd>{}</div>", earlier.unwrap_or_default()))
        });
    format!("<dl>{}</dl>\n<p>{}</p>", figures.collect::<String>(), markup(&caption(answer, before, is_alike)))
}

fn caption(answer: &Answer, before: Option<&Answer>, is_alike: bool) -> String {
    let (whole, total) = (whole(answer), &answer.totals.total);
    let jobs = format!("{} finished job(s)", total.jobs);
    let of_jobs = units::energy(total.amount.joules.unwrap_or(0.0));
    let mut text = match (&answer.totals.cluster, total.charged) {
        (Some(_), _) => {
            format!("These figures cover {jobs} with {of_jobs}, and the nodes' idle time, system and running jobs.")
        }
        (None, Some(_)) => {
            format!("These figures cover {jobs} with {of_jobs}, and their part of the nodes' idle time and system.")
        }
        (None, None) => format!("These figures cover {jobs}, and no idle time of the nodes."),
    };
    if whole.co2e_known_g.or(whole.cost_known).is_some() {
        let (with, kwh) = match (whole.facility_kwh, has_factor(answer, Kind::Pue)) {
            (Some(kwh), _) => ("with PUE", Some(kwh)),
            (None, true) => ("with PUE where that is known", None),
            (None, false) => ("in the nodes", whole.kwh),
        };
        let mean = whole.co2e_g.zip(kwh.filter(|&kwh| kwh > 0.0)).map(|(grams, kwh)| figure(grams / kwh));
        let mean = mean.map(|mean| format!(", at a mean of {mean} gCO2e/kWh")).unwrap_or_default();
        text += &format!(" Carbon and cost are those of the energy {with}{mean}.");
    }
    if answer.setting.embodied.is_some() {
        text += " The carbon of making the nodes is for all of the time, used or not.";
    }
    if whole.co2e_g.is_none() && whole.co2e_known_g.is_some() || whole.cost.is_none() && whole.cost_known.is_some() {
        text += " A figure with * lacks the times that have no factor, which the notes list.";
    }
    if let Some((since, until)) = before.and_then(|before| before.since.as_ref().zip(before.until.as_ref())) {
        let unlike = if is_alike { "" } else { "; only one of the two periods includes idle time" };
        text += &format!(" \"Before\" is from {} until {}{unlike}.", &since[..10], &until[..10]);
    }
    text
}

pub fn methods(answer: &Answer) -> String {
    let books =
        "Each node's meter is split among its jobs, its idle time and its system, and the parts add up to the meter.";
    let embodied = "The carbon of making a node is spread evenly over its life. A job gets a part by its run time \
                    and its share of the cores. It is not part of the carbon of the electricity.";
    let sentences = [
        answer.methods.as_deref(),
        answer.totals.cluster.as_ref().map(|_| books),
        has_factor(answer, Kind::Carbon).then_some("Energy is matched to the factors of the time when it was used."),
        has_factor(answer, Kind::Embodied).then_some(embodied),
        Some("Storage and network are not included in the nodes' figures."),
    ];
    format!("<p>{}</p>", markup(&sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")))
}
