//! Finds `key:value` words in text as people type it.

use super::value::is_known_unit;
use super::{Key, MAX_TAG_BYTES};

pub enum Word<'a> {
    Tag(Key, &'a str),
    Other(&'a str),
}

pub fn split(text: &str) -> impl Iterator<Item = Word<'_>> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(is_separator);
        if rest.is_empty() {
            return None;
        }
        let (word, after) = match key_at(rest) {
            Some((key, after_key)) => {
                let (value, after) = value_at(key, after_key);
                (Word::Tag(key, value.trim_end_matches('.')), after)
            }
            None => {
                let (other, after) = rest.split_at(word_length(rest));
                (Word::Other(other), after)
            }
        };
        rest = after;
        Some(word)
    })
}

/// The last word for each key, in the order of the keys.
pub fn last(text: &str) -> [Option<(Key, &str)>; Key::COUNT] {
    let mut last = [None; Key::COUNT];
    for word in within_limit(text) {
        if let Word::Tag(key, value) = word {
            last[key as usize] = Some((key, value));
        }
    }
    last
}

/// A word that ends past the limit is left out whole, never read in part.
pub fn within_limit(text: &str) -> impl Iterator<Item = Word<'_>> {
    let limit = text.as_ptr().addr() + MAX_TAG_BYTES;
    let within = move |word: &str| word.as_ptr().addr() + word.len() <= limit;
    split(text).take_while(move |(Word::Tag(_, word) | Word::Other(word))| within(word))
}

pub fn is_separator(c: char) -> bool {
    c.is_whitespace() || matches!(c, ',' | ';' | '"' | '\'' | '“' | '”')
}

fn skip_blanks(text: &str) -> &str {
    text.trim_start_matches([' ', '\t', '\u{a0}'])
}

fn word_length(text: &str) -> usize {
    text.find(is_separator).unwrap_or(text.len())
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

/// The key that `text` begins with, and what follows its `:` or `=`.
fn key_at(text: &str) -> Option<(Key, &str)> {
    let (name, after) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '-')?);
    Some((Key::named(name)?, skip_blanks(after).strip_prefix([':', '='])?))
}

/// The value that `text` begins with, and what follows it.
fn value_at(key: Key, text: &str) -> (&str, &str) {
    if key.takes_a_name()
        && let Some(name_and_rest) = quoted(skip_blanks(text))
    {
        return name_and_rest;
    }
    let value = skip_blanks(text).trim_start_matches(['"', '\'', '“']);
    let next_word = value.get(..word_length(value)).unwrap_or_default();
    if value.len() < text.len() && next_word.contains([':', '=']) {
        return text.split_at(0);
    }
    let mut length = next_word.len();
    if next_word.starts_with("O(") || next_word.starts_with("o(") {
        length = value.find(')').map_or(length, |close| length.max(close + 1));
    } else if !key.takes_a_name() && starts_with_digit(value) {
        length = with_comma_groups(value, length);
        length += detached_unit_length(key, value.split_at(length));
    }
    value.split_at(length)
}

/// The words in the quotes that `text` begins with, unless they hold a tag, and what follows them.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let pairs = [('"', '"'), ('\'', '\''), ('“', '”')];
    let inside_and_rest = pairs.into_iter().find_map(|(open, close)| text.strip_prefix(open)?.split_once(close));
    inside_and_rest.map(|(inside, rest)| (inside.trim(), rest)).filter(|(inside, _)| !inside.contains([':', '=', '"']))
}

/// Digits on both sides of a comma belong together, unless the second lot is another tool's `key:value`.
fn with_comma_groups(value: &str, mut length: usize) -> usize {
    loop {
        let (taken, rest) = value.split_at(length);
        let Some(next) = rest.strip_prefix(',') else {
            return length;
        };
        let (group, _) = next.split_at(word_length(next));
        let whole_so_far = taken.bytes().all(|byte| byte.is_ascii_digit() || byte == b',');
        if !whole_so_far || !starts_with_digit(group) || group.contains([':', '=']) {
            return length;
        }
        length += 1 + group.len();
    }
}

/// The length of a unit that stands apart from its number, as in `work:5 GB` or `ra:98 %`.
fn detached_unit_length(key: Key, (number, rest): (&str, &str)) -> usize {
    let spaced = skip_blanks(rest);
    let (unit, after) = spaced.split_at(word_length(spaced));
    let after = skip_blanks(after);
    // Any word can be a unit of work, so it counts as one only where no sentence goes on behind it.
    let ends_the_tag = word_length(after) == 0 || key_at(after).is_some();
    let names_work = key == Key::Work && !unit.is_empty() && unit.chars().all(char::is_alphabetic) && ends_the_tag;
    let is_bare = number.ends_with(|c: char| c.is_ascii_digit());
    if is_bare && (names_work || is_known_unit(key, unit)) { rest.len() - spaced.len() + unit.len() } else { 0 }
}
