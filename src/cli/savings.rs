//! `sratio savings`.

use clap::Args;

use super::options::{FilterOptions, PeriodOptions};
use super::report::savings;
use super::{Global, output};
use crate::query::report::Report;
use crate::query::savings::Levers;

#[derive(Debug, Args)]
pub struct Savings {
    #[command(flatten)]
    period: PeriodOptions,
    #[command(flatten)]
    filter: FilterOptions,
}

impl Savings {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let ([since, until], time_zone) = (self.period.bounds(), self.period.zone().iana_name().map(String::from));
        let scope = Report { since, until, time_zone, filter: self.filter.into(), ..Report::default() };
        let answer = output::spinner("Comparing", || global.ask(&Levers { scope, with_estimates: false }))?;
        output::warn(&answer.warnings);
        global.report(&answer, savings::text)
    }
}
