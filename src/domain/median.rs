//! The middle of a set of values.

use std::cmp::Ordering;

/// Halfway between the two middle values. None for no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    middles(values, f64::total_cmp).map(|[lower, upper]| lower.midpoint(upper))
}

/// The lower and the upper middle, for an answer that must be one of the values. An odd count gives one value twice.
pub(crate) fn middles<T: Copy>(
    values: impl IntoIterator<Item = T>,
    order: impl Fn(&T, &T) -> Ordering,
) -> Option<[T; 2]> {
    let mut values: Vec<T> = values.into_iter().collect();
    let count = values.len();
    if count == 0 {
        return None;
    }
    let (below, &mut upper, _) = values.select_nth_unstable_by(count / 2, &order);
    let lower = if count % 2 == 1 { upper } else { below.iter().copied().max_by(order)? };
    Some([lower, upper])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_count_has_two_middles() {
        assert_eq!(middles([7, 1, 100, 3], u32::cmp), Some([3, 7]));
        assert_eq!(median([7.0, 1.0, 100.0, 3.0]), Some(5.0));
    }

    #[test]
    fn an_odd_count_has_one_and_nothing_has_none() {
        assert_eq!(middles([7, 1, 100], u32::cmp), Some([7, 7]));
        assert_eq!([median([-2.0]), median([])], [Some(-2.0), None]);
    }
}
