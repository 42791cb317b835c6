//! Words that were probably meant as tags, such as `wrok:5GB`.

use super::words::{self, Word};
use super::{Channel, Channels, Key, Tags};
use crate::domain::text::printable;

/// More would bury the job's id.
const MAX_TOLD: usize = 3;
const LONGEST_WORD: usize = 64;

/// A line for each near miss among the words that are ours to judge. `tags` are what `channels` came to.
pub fn did_you_mean(channels: &Channels, tags: &Tags) -> Vec<String> {
    let has_claimed_comment =
        || tags.channels.iter().any(|(&key, &channel)| channel == Channel::Comment && key != Key::Project);
    let comment = channels.comment.as_deref().filter(|_| has_claimed_comment());
    let words = comment.into_iter().chain([channels.variable.as_str()]).flat_map(words::within_limit);
    let misses = words.filter_map(|word| {
        let Word::Other(word) = word else { return None };
        let meant = meant_by(word, |key| !tags.channels.contains_key(&key))?;
        Some(printable(&format!("{word} is not a tag, and is ignored: did you mean {meant}?")))
    });
    misses.take(MAX_TOLD).collect()
}

/// What to write in place of `word`, where only the `allowed` keys may stand.
pub(super) fn advice(word: &str, allowed: impl Fn(Key) -> bool) -> String {
    let keys: Vec<_> = Key::NAMED.iter().filter(|(_, key)| allowed(*key)).map(|(name, _)| *name).collect();
    let guess = meant_by(word, allowed).map(|meant| format!("did you mean {}? ", printable(&meant)));
    let write = if guess.is_some() { "Write" } else { "write" };
    format!("{}{write} key:value, where the key is one of {}", guess.unwrap_or_default(), keys.join(", "))
}

/// The value must suit the key, or `port:80` and `ram:4G` of other tools would be taken for ours.
fn meant_by(word: &str, is_open: impl Fn(Key) -> bool) -> Option<String> {
    let (typed, value) = word.split_once([':', '=']).filter(|_| word.len() <= LONGEST_WORD)?;
    let typed = typed.to_ascii_lowercase();
    let is_near = |name: &str| {
        let is_longer = name.len() >= 3 && typed.starts_with(name) && !typed.contains(['-', '_']);
        is_longer || (typed.len() >= 3 && name.starts_with(&typed)) || strsim::osa_distance(&typed, name) == 1
    };
    let suits = |key| is_open(key) && Tags::default().assign(key, value).is_ok();
    let (name, _) = Key::NAMED.iter().find(|&&(name, key)| is_near(name) && suits(key))?;
    Some(format!("{name}:{value}"))
}
