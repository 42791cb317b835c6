//! `sratio import`.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::tz::TimeZone;

use super::Global;
use super::when::When;
use crate::clock;
use crate::domain::model::MAX_THREADS_PER_CORE;
use crate::import::{self, Summary, accounts};
use crate::store::TreeChanges;
use crate::table::Input;

#[derive(Debug, Args)]
pub struct Import {
    /// The output of `sacct -aDP` or `sacct -aD --json`, a runs table, or the tree of accounts from
    /// `sacctmgr -P show assoc format=Account,ParentName`; - is standard input
    file: PathBuf,
    /// Import the good rows and count the bad ones, instead of importing nothing
    #[arg(long)]
    skip_bad: bool,
    /// The zone of the file's times, such as Europe/Oslo [default: this machine's for sacct, UTC for a runs table]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
    /// The most that one node can draw; a figure above it is left out [default: max-node-watts, else 25000]
    #[arg(long, value_name = "WATTS", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_node_watts: Option<u32>,
    /// How many of the dump's CPUs are one core, for the model [default: threads-per-core, else a guess]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_THREADS_PER_CORE)))]
    threads_per_core: Option<u32>,
    /// For an account tree: the date from which its changes apply [default: now]
    #[arg(long, value_name = "DATE")]
    from: Option<When>,
}

impl Import {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let mut config = global.config()?;
        self.max_node_watts.inspect(|&watts| config.set_max_node_watts(watts.into()));
        self.threads_per_core.inspect(|&threads| config.set_threads_per_core(threads));
        let size = self.file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        let style = |template| ProgressStyle::with_template(template);
        let bar = size.map_or_else(ProgressBar::no_length, ProgressBar::new).with_finish(ProgressFinish::AndClear);
        bar.set_style(style(if size.is_some() {
            "Reading {wide_bar} {bytes} of {total_bytes}"
        } else {
            "Reading {bytes}"
        })?);
        let storing = style("Storing {wide_bar} {human_pos} of {human_len} jobs")?;
        let progress = |done: usize, all: usize| {
            if done == 0 {
                bar.set_style(storing.clone());
                bar.set_length(all as u64);
            }
            if done.is_multiple_of(1024) {
                bar.set_position(done as u64);
            }
        };
        let input = Input::open_through(&self.file, |source| Box::new(bar.wrap_read(source)))?;
        if accounts::is_tree(&input) {
            let zone = self.time_zone.unwrap_or_else(TimeZone::system);
            let (parents, since) =
                (accounts::read(input)?, self.from.map_or(clock::now().wall, |it| it.instant(&zone)));
            let changes = global.open_store(&config)?.put_account_tree(&parents, since)?;
            bar.finish_and_clear();
            return global.report(&changes, |TreeChanges { accounts, added, moved }| {
                let from = if *moved > 0 { format!(" from {} on", since.utc()) } else { String::new() };
                format!("Imported a tree of {accounts} accounts: {added} are new, and {moved} have moved{from}.")
            });
        }
        ensure!(self.from.is_none(), "--from is only for a tree of accounts");
        let import =
            import::Import { config: &config, time_zone: self.time_zone, skip_bad: self.skip_bad, progress: &progress };
        let summary = import.run(input, &global.open_store(&config)?);
        bar.finish_and_clear();
        global.report(&summary?, readable)
    }
}

fn readable(summary: &Summary) -> String {
    let mut text = format!("Imported {} job{}.\n", summary.added, if summary.added == 1 { "" } else { "s" });
    let counts = [
        (summary.updated, "updated with more detail"),
        (summary.modelled, "estimated, because Slurm has no energy for them"),
        (summary.calibrated, "of those estimated from the metered jobs of their partition"),
        (summary.threads_unknown, "of those with a wider range, since CPUs may be threads: give --threads-per-core"),
        (
            summary.unknown_energy,
            "with unknown energy: a model needs a run time, and the column AllocTRES or AllocCPUS",
        ),
        (summary.impossible_energy, "with an invalid or impossible energy, which was left out (see --max-node-watts)"),
        (summary.maybe_shared, "may have shared a node, and Slurm bills each the whole node"),
        (summary.already_stored, "left out: already in the database"),
        (summary.never_ran, "left out: never ran"),
        (summary.unfinished, "left out: not finished yet"),
        (summary.bad_rows, "left out: bad rows"),
    ];
    for (count, what) in counts.into_iter().filter(|&(count, _)| count > 0) {
        let _ = writeln!(text, "{count:>9} {what}");
    }
    text + &summary.warnings.join("\n")
}
