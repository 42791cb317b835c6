//! The `sratio` command line: one file a command.

mod advise;
mod ask;
mod backtest;
mod budget;
mod choices;
mod doctor;
mod factor;
mod generate;
mod import;
mod job_hook;
mod jobs;
mod ledger;
mod options;
pub mod output;
mod plot;
mod replay;
mod report;
mod rescore;
mod savings;
mod sensors;
mod serve;
mod show;
mod status;
mod tag;
mod top;
mod tradeoff;
mod untune;
mod upkeep;
mod when;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

/// Energy accounting and the Characteristic Ratio for Slurm jobs
///
/// sratio shows the energy, carbon and cost of Slurm jobs, and advises where they would run better.
///
/// Each job gets a score, the Characteristic Ratio: cr = a * eerc / (cf * ra). Here a is its performance compared with
/// the app's reference run, eerc is its work per watt-hour, cf is its complexity factor, and ra is the accuracy that it
/// requires.
///
/// Among runs of one app, a higher CR means more work for the energy, or faster work. Users declare ra, cf and the work
/// themselves, so do not use CR to compare apps or users.
#[derive(Debug, Parser)]
#[command(name = "sratio", version)]
pub struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Args)]
pub struct Global {
    /// Work on this SQLite file instead of asking the service; a command that stores something creates it
    #[arg(long, value_name = "FILE", global = true)]
    pub db: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List jobs with their energy, power, use and waste; by default your latest
    Jobs(Box<jobs::Jobs>),
    /// Show a job's energy, power, use and score, and how they were calculated; or compare two jobs
    Show(show::Show),
    /// List the running jobs and the nodes by their current power
    Top(top::Top),
    /// Show how each node's energy divides into jobs, idle and system
    Ledger(ledger::Ledger),
    /// Run the service, which collects the nodes' figures, scores jobs and writes their records
    Serve(serve::Serve),
    /// Show the health of the service and the nodes
    Status(status::Status),
    /// Check the installation, and print the lines to add or change
    Doctor(doctor::Doctor),
    /// Report results from inside a running job
    Tag(tag::Args),
    /// Split the energy in a recorded trace between its jobs, as a node would
    Replay(replay::Args),
    /// Total energy, carbon and cost by account, user, app, partition or month
    Report(Box<report::Report>),
    /// Tell what could be saved, by lever, and what tuning and moves have saved
    Savings(Box<savings::Savings>),
    /// Import past jobs from an sacct dump or a runs table, or import the account tree
    Import(import::Import),
    /// Store or list the factors that reports use: carbon, price, PUE, embodied carbon and the facility's meter
    #[command(subcommand)]
    Factor(factor::FactorCommand),
    /// Set or list the accounts' budgets of energy and carbon
    #[command(subcommand)]
    Budget(budget::BudgetCommand),
    /// Copy the database to a file, while the service runs
    Backup(upkeep::Backup),
    /// Replace the database with a backup, and keep the old one
    Restore(upkeep::Restore),
    /// Drop old jobs' detail, keeping all that reports need
    Prune(upkeep::Prune),
    /// Predict a job's energy, time and CR on each partition
    Advise(advise::Args),
    /// Show an app's accuracy against energy, its scaling, and its best operating point
    Tradeoff(tradeoff::Args),
    /// Replay the stored history to see what the advisor would have saved
    Backtest(backtest::Args),
    /// Score and estimate stored jobs again, with the current settings and data
    Rescore(rescore::Args),
    /// Measure this node for about a second, and say which sensors count and why
    Sensors(sensors::Sensors),
    #[command(name = crate::sensor::process::COMMAND, hide = true)]
    SensorProcess(sensors::SensorProcess),
    /// Tell this node that a job starts or ends; for the Prolog and Epilog, under PrologFlags=RunInJob
    JobHook,
    /// Put back every power cap and clock that was changed on this node, also under running jobs
    Untune(untune::Untune),
    #[command(name = crate::node::tuning::COMMAND, hide = true)]
    TuningProcess(untune::TuningProcess),
    #[command(hide = true)]
    ScanProcess,
    /// Print completions for a shell
    Completions(generate::Completions),
    #[command(hide = true)]
    ManPages(generate::ManPages),
}

impl Command {
    fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Show(command) => command.run(global),
            Self::Jobs(command) => command.run(global),
            Self::Top(command) => command.run(global),
            Self::Ledger(command) => command.run(global),
            Self::Serve(command) => command.run(global),
            Self::Status(command) => command.run(global),
            Self::Doctor(command) => command.run(global),
            Self::Tag(command) => command.run(),
            Self::Replay(command) => command.run(global),
            Self::Factor(command) => command.run(global),
            Self::Report(command) => command.run(global),
            Self::Savings(command) => command.run(global),
            Self::Budget(command) => command.run(global),
            Self::Backup(command) => command.run(global),
            Self::Restore(command) => command.run(global),
            Self::Prune(command) => command.run(global),
            Self::Import(command) => command.run(global),
            Self::Advise(command) => command.run(global),
            Self::Tradeoff(command) => command.run(global),
            Self::Backtest(command) => command.run(global),
            Self::Rescore(command) => command.run(global),
            Self::Sensors(command) => command.run(global),
            Self::SensorProcess(command) => command.run(),
            Self::JobHook => job_hook::run(),
            Self::Untune(command) => command.run(global),
            Self::TuningProcess(command) => command.run(),
            Self::ScanProcess => crate::service::scan_process(),
            Self::Completions(command) => command.run(),
            Self::ManPages(command) => command.run(),
        }
    }
}

pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    match command.run(&global) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as with `| head`.
        Err(error) if error.is::<output::ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            output::remark(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
