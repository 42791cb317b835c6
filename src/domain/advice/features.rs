//! Whether a node satisfies `--constraint`.

const MAX_DEPTH: usize = 16;

/// Reads `&`, `|` and parentheses from left to right, as Slurm does.
///
/// Brackets and counts let different nodes supply different features. They are read as if one node had to supply
/// them all, which can close a partition that would do, but never opens one that would not.
pub fn satisfies(constraint: &str, features: &[String]) -> bool {
    // For each open parenthesis: the value so far, and whether the next operand is joined by "or".
    let (mut open, mut value, mut or) = (Vec::new(), true, false);
    for token in constraint.split_inclusive(['&', ',', '|', '(', ')', '[', ']']) {
        let operand = token.trim_end_matches(['&', ',', '|', '(', ')', '[', ']']);
        let name = operand.split('*').next().unwrap_or_default().trim();
        if !name.is_empty() {
            let (wanted, name) = name.strip_prefix('!').map_or((true, name), |name| (false, name));
            value = join(value, or, features.iter().any(|feature| feature == name) == wanted);
        }
        match &token[operand.len()..] {
            "|" => or = true,
            "&" | "," => or = false,
            "(" | "[" if open.len() == MAX_DEPTH => return false,
            "(" | "[" => {
                open.push((value, or));
                (value, or) = (true, false);
            }
            ")" | "]" => match open.pop() {
                Some((before, joined_by_or)) => value = join(before, joined_by_or, value),
                None => return false,
            },
            _ => {}
        }
    }
    value && open.is_empty()
}

fn join(left: bool, or: bool, right: bool) -> bool {
    if or { left || right } else { left && right }
}

#[cfg(test)]
mod tests {
    use super::satisfies;

    #[test]
    fn constraints_are_read_from_left_to_right() {
        let node = ["intel".to_owned(), "ib".to_owned()];
        for met in ["", "intel", "intel&ib", "intel,ib", "amd|intel", "(amd|intel)&ib", "[amd|intel]", "ib*2", "!amd"] {
            assert!(satisfies(met, &node), "{met}");
        }
        for unmet in ["amd", "intel&amd", "intel|amd&knl", "ib&(amd|knl)", "[intel*1&amd*1]", "(intel", "intel)"] {
            assert!(!satisfies(unmet, &node), "{unmet}");
        }
    }
}
