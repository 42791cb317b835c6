//! Slurm's host lists, such as `cn[01-04,9],gpu1`, with a cap on what they may expand to.

/// Several times the largest cluster that Slurm runs.
pub const MAX_HOSTS: usize = 1 << 18;
const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostlistError {
    #[error("the host list has an unmatched bracket")]
    Bracket,
    #[error("{0:?} in the host list is no number or rising range")]
    Range(String),
    #[error("the host list names more than {MAX_HOSTS} hosts")]
    TooMany,
    #[error("a name in the host list is longer than {MAX_NAME_BYTES} bytes")]
    TooLong,
}

pub fn expand(list: &str) -> Result<Vec<String>, HostlistError> {
    let mut hosts = Vec::new();
    let mut inside = false;
    let patterns = list.split(|c: char| {
        inside = c == '[' || (inside && c != ']');
        !inside && (c == ',' || c.is_whitespace())
    });
    for pattern in patterns.filter(|pattern| !pattern.is_empty()) {
        hosts.append(&mut expand_pattern(pattern, MAX_HOSTS.saturating_sub(hosts.len()))?);
    }
    Ok(hosts)
}

/// A malformed list holds nobody.
pub fn contains(list: &str, host: &str) -> bool {
    list == host || expand(list).is_ok_and(|hosts| hosts.iter().any(|listed| listed == host))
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
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.len();
        let (first, last) = match (first.parse::<u64>(), last.parse::<u64>()) {
            (Ok(first), Ok(last)) if first <= last && width <= 20 => (first, last),
            _ => return Err(HostlistError::Range(range.chars().take(40).collect())),
        };
        if last - first >= room.saturating_sub(numbers.len()) as u64 {
            return Err(HostlistError::TooMany);
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Ok(numbers)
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
    fn malformed_and_huge_lists_are_refused() {
        assert_eq!(expand("cn[1-2"), Err(HostlistError::Bracket));
        assert_eq!(expand("cn[2-1]"), Err(HostlistError::Range("2-1".into())));
        assert_eq!(expand("n[0-18446744073709551615]"), Err(HostlistError::TooMany));
        assert_eq!(expand("n[1-999]x[1-999]"), Err(HostlistError::TooMany));
        assert_eq!(expand(&"n".repeat(256)), Err(HostlistError::TooLong));
    }
}
