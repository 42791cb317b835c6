//! What a reader must know before citing a report's figures.

use crate::domain::energy::Boundary;
use crate::domain::factors::{Factor, Kind};
use crate::domain::report::{By, units};
use crate::query::report::Answer;

const GAPS_TOLD: usize = 5;

pub fn notes(answer: &Answer) -> Vec<String> {
    let (totals, total) = (&answer.totals, &answer.totals.total);
    let cluster = totals.cluster.as_ref();
    let (outside_j, estimated_j) =
        cluster.map_or((0.0, 0.0), |books| (books.outside_j, books.sources.inferred_j + books.sources.assigned_j));
    let of_boundary = |name: &str| {
        let sources = total.boundaries.iter().find(|part| part.boundary == name).map(|part| part.sources);
        sources.map_or(0.0, |sources| sources.metered_j + sources.inferred_j + sources.assigned_j)
    };
    let spread_j = total.spread.and_then(|spread| spread.joules).unwrap_or(0.0);
    let overhead_j = cluster.filter(|_| answer.spread_by.is_some()).map_or(0.0, |books| books.idle_j + books.system_j);
    let with_model = total.boundaries.iter().filter(|part| part.boundary.ends_with(Boundary::WITH_MODEL));
    let energies = [
        (with_model.map(|part| part.sources.inferred_j).sum(), "are an estimate, for jobs whose GPUs had no sensor"),
        (of_boundary("model"), "are a model's estimate, for jobs that were not measured"),
        (of_boundary("unknown"), "have no stated boundary: their meter may cover the whole node, or only parts"),
        (
            total.maybe_shared_j,
            "are Slurm's whole-node figures for jobs that may have shared a node, so they may be too high",
        ),
        (
            outside_j,
            "of the jobs are in no node's ledger, so not in the meters: imported, taken from Slurm, or estimated",
        ),
        (estimated_j, "of the meters were inferred or assigned, not read"),
        (
            Some(overhead_j - spread_j).filter(|&rest| rest > overhead_j.abs() * 1e-9).unwrap_or(0.0),
            "of idle and system are from times with no job to charge",
        ),
        (total.no_carbon_j, "have no carbon factor: give --carbon, or see `sratio factor add`"),
        (total.no_price_j, "have no price: give --price, or see `sratio factor add`"),
        (total.no_pue_j, "have no PUE, so their carbon and cost are those of the nodes alone"),
    ];
    let counts = [(total.unknown, "have unknown energy"), (total.partial, "lack the energy of a node or an attempt")];
    let mut notes = answer.setting.warnings.clone();
    let is_of_workflows =
        answer.filter.workflow.is_some() || answer.by.iter().any(|by| matches!(by, By::Rule | By::Workflow));
    notes.extend((is_of_workflows && total.jobs == 0).then(|| {
        "Snakemake's jobs are known by their comments. Slurm keeps those with AccountingStoreFlags=job_comment, \
         and a dump needs the columns JobName and Comment."
            .into()
    }));
    notes.extend(answer.restricted.then(|| "Only the jobs that PrivateData lets you see are counted.".into()));
    notes.extend(
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} of {} jobs {what}.", total.jobs)),
    );
    notes.extend(
        energies
            .iter()
            .filter(|(joules, _)| *joules > 0.0)
            .map(|(joules, what)| format!("{} {what}.", units::energy(*joules))),
    );
    notes.extend(gaps(answer).into_iter().chain(of_the_site(answer)));
    notes.extend((total.boundaries.len() > 1).then(|| "The total adds figures with different boundaries.".into()));
    notes.extend(totals.rows.iter().any(|row| row.cr.len() > 1).then(|| {
        "CR compares only one owner's runs in one unit and boundary: --json lists each such set, and --user picks an owner.".into()
    }));
    notes.extend(answer.spread_by.map(|by| format!("Idle and system are spread by {by}.")));
    notes.extend(Factor::describe_all(&totals.factors).iter().map(|factor| format!("Uses {factor}.")));
    let again = format!(
        "To make this report again later, add --factors {} --time-zone {}.",
        answer.last_factor, answer.time_zone
    );
    notes.extend((answer.last_factor > 0).then_some(again));
    notes
}

/// How much of the energy a starred figure covers, and when a factor is missing.
fn gaps(answer: &Answer) -> Vec<String> {
    let total = &answer.totals.total;
    let partly =
        [("Carbon", total.amount.co2e_known_g, total.no_carbon_j), ("Cost", total.amount.cost_known, total.no_price_j)];
    let mut notes = Vec::from_iter(partly.into_iter().filter(|&(.., lacking)| lacking > 0.0).filter_map(
        |(name, known, lacking)| {
            let covered = 1.0 - lacking / known.and(total.amount.joules)?;
            // Rounded down, so that nearly all does not read as all.
            Some(format!(
                "* {name} is the known part, which covers {}% of the jobs' energy.",
                (covered * 1e4 + 1e-6).floor().min(9999.0) / 100.0
            ))
        },
    ));
    for (kind, name) in [
        (Kind::Carbon, "carbon factor"),
        (Kind::Price, "price"),
        (Kind::Pue, "PUE"),
        (Kind::Facility, "reading of the facility's meter"),
    ] {
        let gaps: Vec<_> = answer.setting.gaps.iter().filter(|gap| gap.kind == kind).collect();
        let told: Vec<_> =
            gaps.iter().take(GAPS_TOLD).map(|gap| format!("from {} until {}", gap.from, gap.until)).collect();
        let more = if gaps.len() > GAPS_TOLD { ", and at other times, which --json lists" } else { "" };
        notes.extend((!told.is_empty()).then(|| format!("There is no {name} {}{more}.", told.join(", "))));
    }
    notes
}

pub fn has_factor(answer: &Answer, kind: Kind) -> bool {
    answer.totals.factors.iter().any(|factor| factor.kind == kind)
}

fn of_the_site(answer: &Answer) -> Vec<String> {
    let (setting, total) = (&answer.setting, &answer.totals.total);
    let has_embodied = has_factor(answer, Kind::Embodied);
    let uncounted = setting.embodied.map_or(0, |embodied| embodied.nodes_without_factor);
    let notes = [
        (has_embodied && total.no_embodied > 0).then(|| {
            format!("{} of {} jobs have no embodied carbon: they lack a factor, or their share of nodes is unknown.", total.no_embodied, total.jobs)
        }),
        (uncounted > 0).then(|| format!("{uncounted} node(s) have no embodied factor in this time, and are not counted.")),
        setting.facility.filter(|facility| facility.remainder_j.is_some_and(|rest| rest < 0.0)).map(|_| {
            "The nodes used more than the facility's meter read: check its reading, and any estimates or shared nodes.".into()
        }),
        answer.by.contains(&By::Node).then(|| "A job that was imported or pruned is split equally among its nodes.".into()),
    ];
    notes.into_iter().flatten().collect()
}
