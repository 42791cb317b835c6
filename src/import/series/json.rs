//! The JSON of Great Britain's carbon-intensity service.

use std::io::Read;

use jiff::tz::TimeZone;
use serde_json::Value;

use super::{MAX_JSON_BYTES, Samples};
use crate::decode;
use crate::domain::factors::{Kind, Sample};
use crate::table::date::Written;
use crate::table::number::{self, DecimalMark};
use crate::table::{self, Input, InputError};

/// Gives what the file says of its values.
pub fn read(mut input: Input, kind: Kind, samples: &mut Samples) -> Result<Option<String>, InputError> {
    let mut bytes = Vec::new();
    input.bytes().take(MAX_JSON_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| input.error(cause))?;
    if bytes.len() as u64 > MAX_JSON_BYTES {
        return Err(input.error(format!("it is larger than {MAX_JSON_BYTES} bytes: add it in parts")));
    }
    let document: Value = serde_json::from_str(&decode::unicode(&bytes))
        .map_err(|cause| input.error(format!("it is not JSON: {cause}")))?;
    // National, one region by its postcode, and one region by its number.
    let lists = [&document["data"]["data"], &document["data"][0]["data"], &document["data"]];
    let periods = lists
        .into_iter()
        .filter_map(Value::as_array)
        .find(|periods| periods.first().is_none_or(|first| first["intensity"].is_object()));
    let is_one_region = document["data"][1]["data"].is_null();
    let Some(periods) = periods.filter(|_| kind == Kind::Carbon && is_one_region) else {
        return Err(
            input.error("the only JSON that is read is the carbon intensity of Great Britain or one of its regions")
        );
    };
    let mut forecasts = 0;
    for (index, period) in periods.iter().enumerate() {
        let time = |key: &str| {
            let text = period[key].as_str().unwrap_or_default();
            Written::parse(text, None)
                .map(|written| written.instant(&TimeZone::UTC))
                .map_err(|problem| table::complaint(key, text, problem))
        };
        let value = |key: &str| {
            let text = match &period["intensity"][key] {
                Value::Null => return Ok(None),
                other => other.as_str().map_or_else(|| other.to_string(), String::from),
            };
            let value = number::parse(&text, Some(DecimalMark::Point))
                .map_err(String::from)
                .and_then(|value| kind.check(value));
            value.map(Some).map_err(|problem| table::complaint(key, &text, problem))
        };
        let mut add = || {
            let (actual, forecast) = (value("actual")?, value("forecast")?);
            forecasts += usize::from(actual.is_none() && forecast.is_some());
            samples.add(Sample { from: time("from")?, until: Some(time("to")?), value: actual.or(forecast) })
        };
        add().map_err(|problem| input.error(format!("period {}: {problem}", index + 1)))?;
    }
    let forecasts =
        if forecasts > 0 { format!(", {forecasts} of {} values forecast", periods.len()) } else { String::new() };
    Ok(Some(format!("CO2 of generation{forecasts}")))
}
