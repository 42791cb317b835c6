//! Jobs as CSV, under the names that they have in JSON. An unknown value is an empty cell.

use serde_json::Value;

use crate::cli::output::inert;
use crate::query::jobs::JobList;

const COLUMNS: &str = "job,user,account,app,partition,state,seconds,joules,mean_watts,cpu_use,gpu_use,wasted_j,cr,\
    co2e_g,cost,currency,memory_use,failed_j,idle_cores_j,idle_gpus_j,overkill_j,name,project,start,end,box,src,\
    partial,maybe_shared";

pub fn rows(list: &JobList) -> anyhow::Result<String> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(COLUMNS.split(','))?;
    for row in &list.rows {
        let mut row = serde_json::to_value(row)?;
        row["currency"] = list.currency.clone().into();
        csv.write_record(COLUMNS.split(',').map(|name| match row.get(name).unwrap_or(&row["waste"][name]) {
            Value::Null => String::new(),
            Value::String(text) => inert(text),
            other => other.to_string(),
        }))?;
    }
    Ok(String::from_utf8(csv.into_inner()?)?)
}
