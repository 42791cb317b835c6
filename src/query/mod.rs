//! The questions that `sratio` asks, of the service or of a database file.

pub mod advice;
pub(crate) mod budgets;
pub mod insight;
pub(crate) mod jobs;
pub mod ledger;
pub mod metrics;
pub mod report;
mod running;
pub mod savings;
pub mod show;
pub mod show_now;
pub mod status;
pub mod top;
mod viewer;

use std::io::Write;

use anyhow::{Context as _, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::viewer::Viewer;
use crate::config::Config;
use crate::domain::report::Rows;
use crate::domain::time::{Interval, Timestamp};
use crate::store::Store;

/// A question that only reads. It comes from any user, so `run` checks its fields and honours the viewer.
pub trait Query: Serialize + DeserializeOwned {
    /// Its name on the wire.
    const NAME: &'static str;
    type Answer: Serialize + DeserializeOwned;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Self::Answer>;
}

pub struct Context<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub viewer: &'a Viewer,
}

/// A query as it travels to the service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub name: String,
    pub body: Value,
}

impl Request {
    pub fn new<Q: Query>(query: &Q) -> serde_json::Result<Self> {
        Ok(Self { name: Q::NAME.into(), body: serde_json::to_value(query)? })
    }
}

/// Every query that the service answers, but for `status`.
const QUERIES: &[Served] = &[
    Served::lookup::<advice::Advise>(),
    Served::lookup::<advice::Tradeoff>(),
    Served::scan::<advice::Backtest>(),
    Served::scan::<budgets::ListBudgets>(),
    Served::scan::<jobs::Jobs>(),
    Served::lookup::<jobs::LatestJobs>(),
    Served::lookup::<jobs::RunningJobs>(),
    Served::lookup::<ledger::Ledger>(),
    Served::lookup::<show::Show>(),
    Served::lookup::<show_now::ShowNow>(),
    Served::lookup::<report::ListFactors>(),
    Served { write: write_report, ..Served::scan::<report::Report>() },
    Served::scan::<savings::Levers>(),
    Served::scan::<savings::Savings>(),
    Served { write: write_top, ..Served::lookup::<top::Top>() },
];

struct Served {
    name: &'static str,
    is_scan: bool,
    write: fn(Value, &Context<'_>, &mut dyn Write) -> anyhow::Result<()>,
}

impl Served {
    /// For a query that reads a few rows, by an index.
    const fn lookup<Q: Query>() -> Self {
        Self {
            name: Q::NAME,
            is_scan: false,
            write: |body, context, json| Ok(serde_json::to_writer(json, &run::<Q>(body, context)?)?),
        }
    }

    /// For one whose time and memory grow with the database.
    const fn scan<Q: Query>() -> Self {
        Self { is_scan: true, ..Self::lookup::<Q>() }
    }
}

type Handler = fn(Value, &Context<'_>) -> anyhow::Result<Value>;

/// A query's name, and the function that answers its body.
pub const fn entry<Q: Query>() -> (&'static str, Handler) {
    (Q::NAME, |body, context| Ok(serde_json::to_value(run::<Q>(body, context)?)?))
}

/// Answers a request from one snapshot of the database.
pub fn answer(request: Request, context: &Context<'_>) -> anyhow::Result<Value> {
    let mut json = Vec::new();
    write_answer(request, context, &mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

/// [`answer`] as JSON text, in a fraction of the memory. A query that fails writes nothing.
pub(crate) fn write_answer(request: Request, context: &Context<'_>, json: &mut dyn Write) -> anyhow::Result<()> {
    let served = QUERIES.iter().find(|served| served.name == request.name);
    let served = served.context("the service does not know this request: it may be older than this sratio")?;
    (served.write)(request.body, context, json)
}

pub(crate) fn is_scan(name: &str) -> bool {
    QUERIES.iter().any(|served| served.name == name && served.is_scan)
}

fn run<Q: Query>(body: Value, context: &Context<'_>) -> anyhow::Result<Q::Answer> {
    let query: Q = parse(body)?;
    context.store.read(|| query.run(context))
}

fn write_report(body: Value, context: &Context<'_>, json: &mut dyn Write) -> anyhow::Result<()> {
    let query: report::Report = parse(body)?;
    Ok(serde_json::to_writer(json, &context.store.read(|| query.add_up::<Rows>(context))?)?)
}

fn write_top(body: Value, context: &Context<'_>, json: &mut dyn Write) -> anyhow::Result<()> {
    let query: top::Top = parse(body)?;
    Ok(serde_json::to_writer(json, &context.store.read(|| query.list(context, top::LazyJobs))?)?)
}

fn parse<Q: Query>(body: Value) -> anyhow::Result<Q> {
    serde_json::from_value(body).context("the service cannot read this request")
}

fn window(since: Option<Timestamp>, until: Option<Timestamp>) -> anyhow::Result<Interval> {
    ensure!(since.zip(until).is_none_or(|(since, until)| since < until), "--since must be before --until");
    Ok(Interval::between(since, until))
}
