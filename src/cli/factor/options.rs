//! The options of `sratio factor add`.

use clap::Args;
use jiff::tz::TimeZone;

use crate::cli::when::When;
use crate::domain::factors::Kind;
use crate::import::series::Basis;

#[derive(Debug, Args)]
pub struct Add {
    pub(super) kind: Kind,
    /// A number, or a file: a table of times and values, or the UK's carbon-intensity JSON; - is standard input
    #[arg(value_name = "VALUE|FILE", allow_negative_numbers = true)]
    pub(super) value: String,
    /// Where it comes from, as reports will cite it [default for a file: its name]
    #[arg(long, value_name = "TEXT")]
    pub(super) source: Option<String>,
    /// It applies from this date
    #[arg(long, value_name = "DATE")]
    pub(super) from: Option<When>,
    /// It applies until this date begins
    #[arg(long, value_name = "DATE")]
    pub(super) until: Option<When>,
    /// It applies to this partition only
    #[arg(long, short = 'p')]
    pub(super) partition: Option<String>,
    /// The currency of a price, such as EUR
    #[arg(long, value_name = "CODE")]
    pub(super) currency: Option<String>,
    /// The unit of the values, such as EUR/MWh, ct/kWh, kg/kWh or lbs/MWh [default: the file's, else g/kWh, per kWh or kWh]
    #[arg(long)]
    pub(super) unit: Option<String>,
    /// The column of the value, or of the time, where the file has several; a part of its name is enough
    #[arg(long, value_name = "NAME")]
    pub(super) column: Vec<String>,
    /// For embodied carbon: the node's lifetime, which begins at --from
    #[arg(long, value_name = "N")]
    pub(super) years: Option<f64>,
    /// Which column of an Electricity Maps file to take
    #[arg(long)]
    pub(super) basis: Option<Basis>,
    /// The zone of times that carry no offset, such as Europe/Oslo [default: UTC in a file, this machine's for
    /// --from and --until]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    pub(super) time_zone: Option<TimeZone>,
    /// Allow it to replace past values, which changes past reports
    #[arg(long)]
    pub(super) restate: bool,
}
