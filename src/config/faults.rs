//! Every mistake in ratio.toml, where loading it stops at the first.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::{Config, ConfigError, read, refused};

/// Each costs a pass over the file.
const MAX_FAULTS: usize = 100;

impl Config {
    /// In the file's order. Text that is not TOML has only its first, since what follows has no sure meaning.
    pub(crate) fn faults(path: &Path) -> Vec<ConfigError> {
        let Err(first) = Self::load(path) else { return Vec::new() };
        let text = read(path).unwrap_or_default();
        let Ok(mut document) = DeTable::parse(&text) else { return vec![first] };
        let (mut errors, mut removed) = (Vec::new(), Vec::new());
        while errors.len() < MAX_FAULTS
            && let Err(error) = Self::deserialize(Deserializer::from(document.clone()))
        {
            let is_our_doing = removed.iter().any(|key| error.message() == format!("missing field `{key}`"));
            let key = error.span().and_then(|span| remove_from_table(document.get_mut(), &span));
            errors.extend((!is_our_doing).then_some(error));
            let Some(key) = key else { break };
            removed.push(key);
        }
        errors.sort_by_key(|error| error.span().map(|span| span.start));
        let mut faults: Vec<_> = errors.iter().map(|error| refused(&text, path, error)).collect();
        if faults.iter().all(|fault| fault.to_string() != first.to_string()) {
            faults.insert(0, first);
        }
        faults
    }
}

/// Removes the innermost entry that holds `span`, and gives its key.
fn remove_from_table(table: &mut DeTable<'_>, span: &Range<usize>) -> Option<String> {
    if let Some(key) = table.iter_mut().find_map(|(_, value)| remove_within(value.get_mut(), span)) {
        return Some(key);
    }
    let key = table.iter().find(|(key, value)| holds(key, span) || holds(value, span))?.0.clone();
    table.remove(&key);
    Some(key.into_inner().into_owned())
}

fn remove_within(value: &mut DeValue<'_>, span: &Range<usize>) -> Option<String> {
    match value {
        DeValue::Table(table) => remove_from_table(table, span),
        DeValue::Array(items) => items.iter_mut().find_map(|item| remove_within(item.get_mut(), span)).or_else(|| {
            // One of several `[[tables]]` goes alone. A list of values goes whole, with its key.
            let bad = items.iter().find(|item| item.get_ref().is_table() && holds(item, span))?.span();
            *items = items.iter().filter(|item| item.span() != bad).cloned().collect();
            Some(String::new())
        }),
        _ => None,
    }
}

fn holds<T>(item: &Spanned<T>, span: &Range<usize>) -> bool {
    item.span().start <= span.start && span.end <= item.span().end
}
