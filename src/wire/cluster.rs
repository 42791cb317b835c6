//! The name of the cluster that a request comes from, since clusters may share a host and a MUNGE key.
//!
//! It is one more key in a query and in each message's fields, where the first release passes over it.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
struct Named {
    cluster: Option<String>,
}

pub(super) fn name_query(json: &mut Vec<u8>, cluster: &str) -> serde_json::Result<()> {
    add_name(json, b"}", cluster)
}

/// `json` ends with a message, which has the form `{"kind":{...}}`.
pub(super) fn name_last_message(json: &mut Vec<u8>, cluster: &str) -> serde_json::Result<()> {
    add_name(json, b"}}", cluster)
}

pub(super) fn of_message(json: &str) -> Option<String> {
    serde_json::from_str::<BTreeMap<&str, Named>>(json).ok()?.into_values().next()?.cluster
}

/// Works on the text, since a node also passes on messages that only a later release can read.
fn add_name(json: &mut Vec<u8>, closing: &[u8], cluster: &str) -> serde_json::Result<()> {
    let Some(open) = json.strip_suffix(closing).filter(|_| !cluster.is_empty()) else { return Ok(()) };
    let is_first_key = open.trim_ascii_end().ends_with(b"{");
    json.truncate(open.len());
    json.extend_from_slice(if is_first_key { br#""cluster":"# } else { br#","cluster":"# });
    serde_json::to_writer(&mut *json, cluster)?;
    json.extend_from_slice(closing);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_joins_the_fields_of_any_message_that_has_some() {
        for (message, named, read) in [
            (r#"{"receipt":{"a":{}}}"#, r#"{"receipt":{"a":{},"cluster":"b\"g"}}"#, Some("b\"g")),
            (r#"{"curve":{ }}"#, r#"{"curve":{ "cluster":"b\"g"}}"#, Some("b\"g")),
            (r#"{"curve":"}}"}"#, r#"{"curve":"}}"}"#, None),
        ] {
            let mut json = Vec::from(message);
            name_last_message(&mut json, "b\"g").unwrap();
            assert_eq!(String::from_utf8(json).unwrap(), named);
            assert_eq!((of_message(message), of_message(named).as_deref()), (None, read));
        }
    }
}
