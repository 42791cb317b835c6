//! `sratio factor`.

mod add;
mod options;
mod values;

use clap::Subcommand;

use self::add::Added;
use self::options::Add;
use super::{Global, output};
use crate::query::report::ListFactors;

#[derive(Debug, Subcommand)]
pub enum FactorCommand {
    /// Store a constant, or a series from a file
    Add(Box<Add>),
    /// List the stored factors
    List,
}

impl FactorCommand {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Add(add) => global.report(&add.run(global)?, Added::text),
            Self::List => global.report(&global.ask(&ListFactors {})?, |list| {
                let rows = list.factors.iter().map(|factor| {
                    let text = |text: &Option<String>| text.clone().unwrap_or("-".into());
                    let number = factor.number.unwrap_or_default().to_string();
                    let [from, until, partition, added] =
                        [&factor.from, &factor.until, &factor.partition, &factor.added].map(text);
                    [
                        number,
                        factor.kind.to_string(),
                        factor.quantity(),
                        from,
                        until,
                        partition,
                        added,
                        factor.source.clone(),
                    ]
                });
                output::table(&[">No.", "Kind", "Value", "From", "Until", "Partition", "Added", "Source"], rows)
            }),
        }
    }
}
