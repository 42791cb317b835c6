//! `sratio advise`.

use std::fmt::Write;

use anyhow::Context;
use nix::unistd::{User, getgid, getuid};

use super::Global;
use super::options::PreferenceOptions;
use super::output::{at_ra, table};
use crate::domain::advice::{Basis, change};
use crate::domain::metric::{Measure, Size};
use crate::domain::tags::{Channel, Tags};
use crate::domain::text::{printable, significant};
use crate::query::advice::{Advice, Advise, PartitionAdvice};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The app's name and the job's tags, such as lstm ra:0.98 work:5000MB
    tags: Vec<String>,
    /// The same as the tag ra:RA
    #[arg(long)]
    ra: Option<String>,
    /// Where the job would go [default: the cluster's default partition]
    #[arg(short, long)]
    partition: Option<String>,
    #[command(flatten)]
    preferences: PreferenceOptions,
    /// The job's nodes [default: as in past runs]
    #[arg(short = 'N', long, value_name = "N")]
    nodes: Option<u32>,
    /// The job's cores, over all nodes
    #[arg(long, value_name = "N")]
    cores: Option<u32>,
    /// The job's GPUs, over all nodes
    #[arg(short = 'G', long, value_name = "N")]
    gpus: Option<u32>,
    /// The job's account
    #[arg(short = 'A', long)]
    account: Option<String>,
    /// The job's QOS
    #[arg(short, long)]
    qos: Option<String>,
    /// Advise this user, from their history
    #[arg(short, long)]
    user: Option<String>,
}

impl Args {
    pub fn run(mut self, global: &Global) -> anyhow::Result<()> {
        let is_named = Tags::parse_strictly(&self.tags.join(" "), Channel::Option).is_ok()
            || self.tags.iter().any(|word| word.starts_with("app:"));
        if let Some(name) = self.tags.iter_mut().find(|word| !is_named && !word.contains([':', '='])) {
            *name = format!("app:\"{name}\"");
        }
        self.tags.extend(self.ra.map(|ra| format!("ra:{ra}")));
        let submitter = match (&global.db, &self.user) {
            (Some(_), _) => None,
            (None, None) => Some((getuid().as_raw(), getgid().as_raw())),
            (None, Some(name)) => {
                let user = User::from_name(name)?.with_context(|| format!("there is no user named {name:?}"))?;
                Some((user.uid.as_raw(), user.gid.as_raw()))
            }
        };
        let [gpus, cores, nodes] = [self.gpus, self.cores, self.nodes].map(Option::unwrap_or_default);
        let query = Advise {
            tags: self.tags.join(" "),
            partition: self.partition.unwrap_or_default(),
            size: Size { gpus, cores, nodes },
            account: self.account.unwrap_or_default(),
            qos: self.qos.unwrap_or_default(),
            preferences: self.preferences.into(),
            user: self.user,
            submitter,
        };
        global.report(&global.ask(&query)?, readable)
    }
}

fn readable(advice: &Advice) -> String {
    let (Some(app), Some(work), Some(unit)) = (&advice.app, advice.work, &advice.unit) else {
        return printable(&format!("No advice: {}.", advice.reason)) + &tuning(advice);
    };
    let ra = at_ra(advice.ra);
    let mut text = printable(&format!("{app}: {} {unit}{ra}, objective {}", significant(work), advice.objective));
    let headings = [
        "PARTITION",
        ">CR",
        ">EDP (J s)",
        ">ENERGY (J)",
        "90% RANGE",
        ">TIME (s)",
        "90% RANGE",
        "BOX",
        "EVIDENCE",
        "NOTE",
    ];
    let _ = write!(text, "\n\n{}\n\n", table(&headings, advice.partitions.iter().map(|row| cells(row, advice))));
    text += &printable(&match (&advice.best, &advice.current) {
        (Some(best), _) => format!("Best: {best}: {}.", advice.reason),
        (None, Some(current)) => format!("Stay on {current}: {}.", advice.reason),
        (None, None) => format!("No advice: {}.", advice.reason),
    });
    let lines = [
        above_idle(advice),
        advice
            .beyond_bound
            .as_ref()
            .zip(advice.beyond_bound_reason.as_ref())
            .map(|(name, cost)| format!("Over the energy limit: {name}: {cost}")),
        advice
            .trial
            .as_ref()
            .zip(advice.trial_reason.as_ref())
            .map(|(name, cost)| format!("Worth one trial run: {name}: {cost}")),
        advice.oversize.map(|oversize| format!("Size: {oversize}")),
    ];
    for line in lines.into_iter().flatten() {
        let _ = write!(text, "\n{}.", printable(&line));
    }
    if let Some(overkill) = advice.overkill {
        let _ = write!(text, "\nOverkill: {overkill}.");
    }
    text + &tuning(advice)
}

fn tuning(advice: &Advice) -> String {
    advice.tune_reason.as_ref().map(|reason| format!("\nTuning: {}.", printable(reason))).unwrap_or_default()
}

/// What the move changes if the nodes that it leaves stay on.
fn above_idle(advice: &Advice) -> Option<String> {
    let on =
        |name: &Option<String>| advice.partitions.iter().find(|row| Some(&row.name) == name.as_ref())?.above_idle_j;
    let (here, there) = (on(&advice.current)?, on(&advice.best)?);
    let by = if here > 0.0 { format!(" ({})", change(there, here)) } else { String::new() };
    Some(format!(
        "Above idle power (what counts if idle nodes stay on): {} J against {} J{by}",
        significant(there),
        significant(here)
    ))
}

fn cells(row: &PartitionAdvice, advice: &Advice) -> [String; 10] {
    let range = |[low, high]: [f64; 2]| format!("{} to {}", significant(low), significant(high));
    let runs = format!("{} run{}", row.runs, if row.runs == 1 { "" } else { "s" });
    let evidence = match (row.basis, row.similar_apps) {
        (Basis::SimilarApps, apps) => format!("{apps} similar apps"),
        (Basis::OwnRuns, 0) => runs,
        (Basis::OwnRuns, apps) => format!("{runs}, {apps} similar apps"),
    };
    let sizes_differ = advice.partitions.iter().any(|other| other.size != row.size);
    let measure = Measure::common([row.size].into_iter()).filter(|&measure| sizes_differ || measure == Measure::Gpus);
    let notes = [
        (advice.current.as_ref() == Some(&row.name)).then(|| "current".into()),
        (advice.best.as_ref() == Some(&row.name)).then(|| "best".into()),
        row.out.map(|bar| bar.to_string()),
        measure.map(|measure| measure.count(row.size.get(measure))),
        row.above_idle_j.map(|joules| format!("{} J above idle", significant(joules))),
        row.co2e_g.map(|grams| format!("{} g CO2e", significant(grams))),
        row.wait_seconds.filter(|&wait| wait >= 60.0).map(|wait| format!("waits {:.0} min", wait / 60.0)),
    ];
    [
        row.name.clone(),
        significant(row.cr),
        significant(row.edp),
        significant(row.joules),
        range(row.joules_range),
        significant(row.seconds),
        range(row.seconds_range),
        row.boundary.to_string(),
        evidence,
        notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
    ]
}
