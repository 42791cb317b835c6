//! Slurm's host lists, such as `cn[01-04,9],gpu1`, with a cap on what they may expand to.

use std::collections::BTreeSet;
use std::ops::Range;

/// Several times the largest cluster that Slurm runs.
pub const MAX_HOSTS: usize = 1 << 18;
const MAX_NAME_BYTES: usize = 255;
/// As many as fit a `u128`, and more than any range has.
const MAX_DIGITS: usize = 38;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostlistError {
    #[error("the host list has an unmatched bracket")]
    Bracket,
    #[error("{0:?} in the host list is not a number or a rising range")]
    Range(String),
    #[error("the host list names more than {MAX_HOSTS} hosts")]
    TooMany,
    #[error("a name in the host list is longer than {MAX_NAME_BYTES} bytes")]
    TooLong,
}

/// Hosts whose names differ only in the number that ends them, such as `cn08` and `cn12`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Family {
    stem: String,
    digits: usize,
}

/// Consecutive hosts. However a list is written, a host has the same family and number.
#[derive(Debug)]
pub(crate) struct HostRun {
    pub family: Family,
    pub numbers: Range<u128>,
}

impl HostRun {
    fn starting_at(mut name: String, count: u64) -> Self {
        let digits = name.bytes().rev().take(MAX_DIGITS).take_while(u8::is_ascii_digit).count();
        let first = name[name.len() - digits..].parse().unwrap_or(0);
        name.truncate(name.len() - digits);
        Self { family: Family { stem: name, digits }, numbers: first..first + u128::from(count) }
    }

    pub fn len(&self) -> usize {
        (self.numbers.end - self.numbers.start) as usize
    }
}

pub fn expand(list: &str) -> Result<Vec<String>, HostlistError> {
    let mut hosts = Vec::new();
    for pattern in patterns(list) {
        hosts.append(&mut expand_pattern(pattern, MAX_HOSTS.saturating_sub(hosts.len()))?);
    }
    Ok(hosts)
}

/// A list of CPUs or cores, such as `0-3,8`.
pub(crate) fn cpu_list(list: &str) -> Option<BTreeSet<u32>> {
    expand(&format!("[{}]", list.trim_matches(['[', ']']))).ok()?.iter().map(|number| number.parse().ok()).collect()
}

/// What [`expand`] gives, at a cost that goes by the list's length wherever it is written as Slurm prints one.
pub(crate) fn runs(list: &str) -> Result<Vec<HostRun>, HostlistError> {
    let (mut runs, mut room) = (Vec::new(), MAX_HOSTS);
    for pattern in patterns(list) {
        let known = runs.len();
        let plain = pattern.strip_suffix(']').and_then(|open| open.split_once('['));
        if let Some((stem, ranges)) = plain.filter(|(stem, ranges)| !stem.contains(']') && !ranges.contains(']')) {
            for (mut first, last, width) in parse_ranges(ranges, room)? {
                // A number that gains a digit begins another family.
                while first <= last {
                    let name = format!("{stem}{first:0width$}");
                    if name.len() > MAX_NAME_BYTES {
                        return Err(HostlistError::TooLong);
                    }
                    let end = (last + 1).min(10_u128.pow((name.len() - stem.len()) as u32));
                    runs.push(HostRun::starting_at(name, (end - first) as u64));
                    first = end;
                }
            }
        } else if room > 0 && pattern.len() <= MAX_NAME_BYTES && !pattern.contains(['[', ']']) {
            runs.push(HostRun::starting_at(pattern.into(), 1));
        } else {
            runs.extend(expand_pattern(pattern, room)?.into_iter().map(|name| HostRun::starting_at(name, 1)));
        }
        room = room.saturating_sub(runs[known..].iter().map(HostRun::len).sum());
    }
    Ok(runs)
}

/// None for an empty or malformed list.
pub(crate) fn first(list: &str) -> Option<String> {
    let HostRun { family: Family { stem, digits }, numbers } = runs(list).ok()?.into_iter().next()?;
    Some(if digits == 0 { stem } else { format!("{stem}{:0digits$}", numbers.start) })
}

/// A malformed list holds nobody.
pub fn contains(list: &str, host: &str) -> bool {
    let holds_host = |runs: Vec<HostRun>| {
        let HostRun { family, numbers } = HostRun::starting_at(host.into(), 1);
        runs.iter().any(|run| run.family == family && run.numbers.contains(&numbers.start))
    };
    list == host || runs(list).is_ok_and(holds_host)
}

fn patterns(list: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let patterns = list.split(move |c: char| {
        inside = c == '[' || (inside && c != ']');
        !inside && (c == ',' || c.is_whitespace())
    });
    patterns.filter(|pattern| !pattern.is_empty())
}

fn expand_pattern(pattern: &str, room: usize) -> Result<Vec<String>, HostlistError> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while !rest.is_empty() {
        let endings = if let Some(bracketed) = rest.strip_prefix('[') {
            let (ranges, after) = bracketed.split_once(']').ok_or(HostlistError::Bracket)?;
            rest = after;
            numbers(ranges, room)?
        } else {
            let (literal, after) = rest.split_at(rest.find('[').unwrap_or(rest.len()));
            if literal.contains(']') {
                return Err(HostlistError::Bracket);
            }
            rest = after;
            vec![literal.to_owned()]
        };
        let longest = |texts: &[String]| texts.iter().map(String::len).max().unwrap_or(0);
        if longest(&names) + longest(&endings) > MAX_NAME_BYTES {
            return Err(HostlistError::TooLong);
        }
        if names.len().saturating_mul(endings.len()) > room {
            return Err(HostlistError::TooMany);
        }
        names = names.iter().flat_map(|name| endings.iter().map(move |end| format!("{name}{end}"))).collect();
    }
    Ok(names)
}

fn numbers(ranges: &str, room: usize) -> Result<Vec<String>, HostlistError> {
    let spelled =
        |(first, last, width): (u128, u128, usize)| (first..=last).map(move |number| format!("{number:0width$}"));
    Ok(parse_ranges(ranges, room)?.into_iter().flat_map(spelled).collect())
}

/// The first and last number of each, and the width to which they are padded.
fn parse_ranges(ranges: &str, mut room: usize) -> Result<Vec<(u128, u128, usize)>, HostlistError> {
    let mut parsed = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.len();
        let (first, last) = match (first.parse::<u64>(), last.parse::<u64>()) {
            (Ok(first), Ok(last)) if first <= last && width <= 20 => (first, last),
            _ => return Err(HostlistError::Range(range.chars().take(40).collect())),
        };
        if last - first >= room as u64 {
            return Err(HostlistError::TooMany);
        }
        room -= (last - first) as usize + 1;
        parsed.push((first.into(), last.into(), width));
    }
    Ok(parsed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_padding_and_multiply() {
        assert_eq!(expand("cn[08-10,3],gpu1").unwrap(), ["cn08", "cn09", "cn10", "cn3", "gpu1"]);
        assert_eq!(expand("r[1-2]n[1-2]").unwrap(), ["r1n1", "r1n2", "r2n1", "r2n2"]);
    }

    #[test]
    fn runs_hold_the_hosts_that_a_list_expands_to() {
        let list = "cn[8-11,098-101],cn1[2-3],login,r[1-2]n[9-10],x[1-2]-ib";
        let hosts = "cn8 cn9 cn10 cn11 cn098 cn099 cn100 cn101 cn12 cn13 login r1n9 r1n10 r2n9 r2n10 x1-ib x2-ib";
        assert!(hosts.split(' ').all(|host| contains(list, host)));
        assert!(!"cn7 cn08 cn98 cn102 cn14 cn login0 r3n9 x3-ib".split(' ').any(|host| contains(list, host)));
        assert_eq!(runs(list).unwrap().iter().map(HostRun::len).sum::<usize>(), 17);
        assert_eq!(runs("n[0001-9000]").unwrap().len(), 1);
        assert_eq!(["n[007-9]", "login,n1"].map(|list| first(list).unwrap()), ["n007", "login"]);
        assert!(["n[1-2", "n[2-1]", "n[1-999999]", "n[1-200000],m[1-200000]"].iter().all(|list| runs(list).is_err()));
    }

    #[test]
    fn malformed_and_huge_lists_are_refused() {
        assert_eq!(expand("cn[1-2"), Err(HostlistError::Bracket));
        assert_eq!(expand("cn[2-1]"), Err(HostlistError::Range("2-1".into())));
        assert_eq!(expand("n[0-18446744073709551615]"), Err(HostlistError::TooMany));
        assert_eq!(expand("n[1-999]x[1-999]"), Err(HostlistError::TooMany));
        assert_eq!(expand(&"n".repeat(256)), Err(HostlistError::TooLong));
    }
}
