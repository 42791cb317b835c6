//! `sratio budget`.

use clap::{ArgGroup, Args, Subcommand};
use jiff::tz::TimeZone;
use nix::unistd::Uid;

use super::when::When;
use super::{Global, ask, output};
use crate::domain::budget::Budget;
use crate::domain::factors::JOULES_PER_KWH;
use crate::domain::report::units;
use crate::domain::text::printable;
use crate::query::Request;
use crate::query::budgets::{BudgetChange, BudgetList, BudgetRow, Changed, ListBudgets};
use crate::slurm::libslurm::user_name;

#[derive(Debug, Subcommand)]
pub enum BudgetCommand {
    /// Set a budget for an account and all accounts below it; it replaces any that it overlaps
    Set(Box<Set>),
    /// List the budgets, with what is used and what is left
    List,
    /// Remove an account's present and future budgets
    Remove { account: String },
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("limit").required(true).multiple(true))]
pub struct Set {
    account: String,
    /// The energy that its jobs may use in the nodes, without PUE
    #[arg(long, value_name = "N", group = "limit")]
    kwh: Option<f64>,
    /// The operational carbon that its jobs may cause, with PUE
    #[arg(long, value_name = "N", group = "limit")]
    co2e_kg: Option<f64>,
    /// From the start of this date
    #[arg(long, short = 'S', value_name = "DATE")]
    since: When,
    /// Until this date begins
    #[arg(long, short = 'E', value_name = "DATE")]
    until: When,
    /// Whom users should ask for more [default: you]
    #[arg(long, value_name = "TEXT")]
    contact: Option<String>,
}

impl BudgetCommand {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let change = match self {
            Self::List => return global.report(&output::spinner("Adding up", || global.ask(&ListBudgets {}))?, list),
            Self::Remove { account } => BudgetChange::Remove(account.trim().to_lowercase()),
            Self::Set(set) => {
                let [since, until] = [set.since, set.until].map(|when| when.instant(&TimeZone::system()));
                let contact = set.contact.unwrap_or_else(|| user_name(Uid::current().as_raw()));
                let account = set.account.trim().to_lowercase();
                BudgetChange::Set(Budget { account, since, until, kwh: set.kwh, co2e_kg: set.co2e_kg, contact })
            }
        };
        change.check()?;
        let config = global.config()?;
        let changed = match global.db {
            Some(_) => change.apply(&global.open_store(&config)?)?,
            None => ask::client(&config)?
                .ask(&Request { name: BudgetChange::NAME.into(), body: serde_json::to_value(&change)? })?,
        };
        global.report(&changed, |Changed { removed }| {
            printable(&match &change {
                BudgetChange::Remove(account) => format!("Removed {removed} budget(s) of {account}."),
                BudgetChange::Set(Budget { account, since, until, .. }) => {
                    let replaced =
                        if *removed > 0 { format!(" It replaces {removed} that it overlaps.") } else { String::new() };
                    format!("Set the budget of {account} from {} until {}.{replaced}", since.utc(), until.utc())
                }
            })
        })
    }
}

fn list(BudgetList { rows }: &BudgetList) -> String {
    if rows.is_empty() {
        return "There are no budgets that you may see.".into();
    }
    let lines = |row: &BudgetRow| {
        let local = |utc: &str| {
            utc.parse().map_or(utc.into(), |at| TimeZone::system().to_datetime(at).strftime("%F %R").to_string())
        };
        let line = |limit: Option<f64>, used: Option<f64>, text: fn(f64) -> String| {
            let limit = limit?;
            let amounts =
                [Some(limit), used, used.map(|used| limit - used)].map(|it| it.map_or("unknown".into(), text));
            let part = used.filter(|_| limit > 0.0).map_or("-".into(), |used| units::percent(used / limit));
            let names = [row.account.clone(), local(&row.since), local(&row.until)];
            Some(names.into_iter().chain(amounts).chain([part, row.contact.clone()]).collect::<Vec<_>>())
        };
        let energy = line(row.limit_kwh, Some(row.used_kwh), |kwh| units::energy(kwh * JOULES_PER_KWH));
        [energy, line(row.limit_co2e_kg, row.used_co2e_kg, |kg| units::carbon(kg * 1000.0))].into_iter().flatten()
    };
    let headings = ["Account", "Since", "Until", ">Limit", ">Used", ">Left", ">Spent", "Contact"];
    let unknown = rows.iter().filter(|row| row.is_unknown_account);
    let unknown: String = unknown.map(|row| format!("\nSlurm has no account {}.", printable(&row.account))).collect();
    format!("{}\n\nA job counts once it has ended.{unknown}", output::table(&headings, rows.iter().flat_map(lines)))
}
