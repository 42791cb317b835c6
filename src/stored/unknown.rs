//! Keeps the fields that a reader does not know, for when it writes the whole back.
//!
//! A slurmstepd runs for days beside later releases, and all of them rewrite one ledger.

use rmpv::Value;

use super::packed::{pack_tree, tree};

/// Fields of a MessagePack document, by their places in it.
#[derive(Clone, Debug, Default)]
pub struct Unknown {
    here: Vec<(Value, Value)>,
    below: Vec<(Value, Unknown)>,
}

impl Unknown {
    /// What `whole` has and `known` lacks, which is the same document after it was read and written again.
    pub fn between(whole: &[u8], known: &[u8]) -> Self {
        if whole == known {
            return Self::default();
        }
        tree(whole).zip(tree(known)).map(|(whole, known)| Self::in_values(&whole, &known)).unwrap_or_default()
    }

    /// Adds the fields to a later state of the document, wherever their owner is still in it.
    pub fn put_back(&self, document: &mut Vec<u8>) {
        if let Some(mut value) = (!self.is_empty()).then(|| tree(document)).flatten() {
            self.put_into(&mut value);
            *document = pack_tree(&value);
        }
    }

    fn is_empty(&self) -> bool {
        self.here.is_empty() && self.below.is_empty()
    }

    fn in_values(whole: &Value, known: &Value) -> Self {
        let mut found = Self::default();
        let mut descend = |place: &Value, whole: &Value, known: &Value| {
            let below = Some(Self::in_values(whole, known)).filter(|below| !below.is_empty());
            found.below.extend(below.map(|below| (place.clone(), below)));
        };
        match (whole, known) {
            (Value::Binary(whole), Value::Binary(known)) => return Self::between(whole, known),
            (Value::Array(whole), Value::Array(known)) => {
                whole.iter().zip(known).for_each(|(whole, known)| descend(identity(known), whole, known));
            }
            (Value::Map(whole), Value::Map(known)) => {
                for (key, value) in whole {
                    match known.iter().find(|(other, _)| other == key) {
                        Some((_, known)) => descend(key, value, known),
                        None => found.here.push((key.clone(), value.clone())),
                    }
                }
            }
            _ => {}
        }
        found
    }

    fn put_into(&self, value: &mut Value) {
        let at = |place: &Value| self.below.iter().find(|(other, _)| other == place).map(|(_, below)| below);
        match value {
            Value::Binary(sealed) => self.put_back(sealed),
            Value::Array(items) => {
                for item in items {
                    at(identity(item)).into_iter().for_each(|below| below.put_into(item));
                }
            }
            Value::Map(fields) => {
                for (key, value) in fields.iter_mut() {
                    at(key).into_iter().for_each(|below| below.put_into(value));
                }
                fields.extend(self.here.iter().cloned());
            }
            _ => {}
        }
    }
}

/// Items of a list come and go, so each is known by its first value: a step's pid, a receipt's job.
fn identity(item: &Value) -> &Value {
    match item {
        Value::Map(fields) => fields.first().map_or(item, |(_, first)| identity(first)),
        Value::Array(parts) => parts.first().map_or(item, identity),
        plain => plain,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unknown_field_stays_with_its_owner_and_goes_with_it() {
        let pack = |value| rmp_serde::to_vec(&value).unwrap();
        let step = |pid| json!({"pid": pid});
        let whole = json!({"new": 1, "steps": [{"pid": 7, "tag": "a"}, {"pid": 8, "tag": "b"}], "gone": {"x": 1}});
        let known = json!({"steps": [step(7), step(8)], "gone": {}});
        let mut later = pack(json!({"steps": [step(8), step(9)], "gone": null}));
        Unknown::between(&pack(whole), &pack(known)).put_back(&mut later);
        assert_eq!(
            rmp_serde::from_slice::<serde_json::Value>(&later).unwrap(),
            json!({"new": 1, "steps": [{"pid": 8, "tag": "b"}, step(9)], "gone": null})
        );
    }
}
