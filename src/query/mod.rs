//! The questions that `sratio` asks, of the service or of a database file.

pub mod advice;
pub mod ledger;
pub mod metrics;
pub mod report;
pub mod savings;
pub mod show;
pub mod status;
mod viewer;

use anyhow::{Context as _, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::viewer::Viewer;
use crate::config::Config;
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

type Handler = fn(Value, &Context<'_>) -> anyhow::Result<Value>;

/// Every query that the service answers.
const QUERIES: &[(&str, Handler)] = &[
    entry::<advice::Advise>(),
    entry::<advice::Tradeoff>(),
    entry::<advice::Backtest>(),
    // One `entry::<Q>()` a line.
    entry::<ledger::Ledger>(),
    entry::<show::Show>(),
    entry::<report::ListFactors>(),
    entry::<report::Report>(),
    entry::<savings::Savings>(),
];

pub const fn entry<Q: Query>() -> (&'static str, Handler) {
    (Q::NAME, |body, context| {
        let query: Q = serde_json::from_value(body).context("the service cannot read this request")?;
        Ok(serde_json::to_value(context.store.read(|| query.run(context))?)?)
    })
}

/// Answers a request from one snapshot of the database.
pub fn answer(request: Request, context: &Context<'_>) -> anyhow::Result<Value> {
    match QUERIES.iter().find(|(name, _)| *name == request.name) {
        Some((_, handler)) => handler(request.body, context),
        None => bail!("the service does not know this request: it may be older than this sratio"),
    }
}
