//! Numbers as spreadsheets write them around the world.

/// Which sign a file puts before its decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// The mark that `text` proves, if it is a number under one and not under the other.
    pub fn shown_by(text: &str) -> Option<Self> {
        match (Self::Point.read(text), Self::Comma.read(text)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }

    fn read(self, text: &str) -> Option<f64> {
        let (mark, separator) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (whole, rest) = text.split_at(text.find([mark, 'e', 'E']).unwrap_or(text.len()));
        let is_separator = |c: char| c == separator || matches!(c, ' ' | '\'' | '’');
        if !whole.contains(is_separator) && !rest.starts_with(',') {
            return text.parse().ok().filter(|number: &f64| number.is_finite());
        }
        let groups: Vec<_> = whole.trim_start_matches(['-', '+']).split(is_separator).collect();
        let in_thousands = match groups.as_slice() {
            [first, middle @ .., last] => {
                // India groups by two, but for the last three digits.
                (1..=3).contains(&first.len())
                    && !first.starts_with('0')
                    && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                    && last.len() == 3
                    && !rest.starts_with(['e', 'E'])
            }
            _ => true,
        };
        if !in_thousands || rest.contains(separator) {
            return None;
        }
        (whole.replace(is_separator, "") + &rest.replace(',', "."))
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    }
}

/// `known` decides only what could be read both ways, such as `1,234`. An error continues a sentence about `text`.
pub fn parse(text: &str, known: Option<DecimalMark>) -> Result<f64, &'static str> {
    // Accountants write a minus as brackets, or behind the number.
    let owed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).or(text.strip_suffix('-'));
    if let Some(amount) = owed.filter(|amount| amount.starts_with(|c: char| c.is_ascii_digit())) {
        return parse_plain(amount, known).map(|amount| -amount);
    }
    parse_plain(text, known)
}

/// For a column of whole numbers, where `9.876` can only be thousands.
pub fn parse_whole(text: &str, known: Option<DecimalMark>) -> Result<f64, &'static str> {
    if let Ok(digits) = text.parse::<u64>() {
        return Ok(digits as f64);
    }
    match [DecimalMark::Point, DecimalMark::Comma].map(|mark| mark.read(text).filter(|number| number.fract() == 0.0)) {
        [Some(whole), None] | [None, Some(whole)] => Ok(whole),
        _ => parse(text, known),
    }
}

fn parse_plain(text: &str, known: Option<DecimalMark>) -> Result<f64, &'static str> {
    match (DecimalMark::Point.read(text), DecimalMark::Comma.read(text), known) {
        (Some(point), Some(comma), None) if point != comma => {
            Err("may have thousands or decimals: write it without a thousands mark, or with a fourth decimal")
        }
        (_, Some(number), Some(DecimalMark::Comma)) | (Some(number), ..) | (_, Some(number), _) => Ok(number),
        (None, None, _) => Err("is not a number"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_number_gives_the_same() {
        for text in ["1234.5", "1,234.5", "1.234,5", "1 234,5", "1'234.5", "1234,5", "1.2345e3", "1,2345E+03"] {
            assert_eq!(parse(text, None), Ok(1234.5), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_number_needs_the_files_habit() {
        assert!(parse("1,234", None).unwrap_err().contains("thousands or decimals"));
        assert_eq!(parse("1,234", Some(DecimalMark::Point)), Ok(1234.0));
        assert_eq!(parse("1,234", Some(DecimalMark::Comma)), Ok(1.234));
        assert_eq!(parse("0,975", None), Ok(0.975));
    }

    #[test]
    fn a_whole_number_has_no_decimals_to_mistake() {
        for text in ["9876", "9.876", "9,876", "9 876", "9876.0", "9.876e3"] {
            assert_eq!(parse_whole(text, Some(DecimalMark::Point)), Ok(9876.0), "{text}");
        }
        assert!(parse_whole("9.000", None).unwrap_err().contains("thousands or decimals"));
    }

    #[test]
    fn an_accountants_minus_is_one() {
        assert_eq!(["(0.25)", "0,25-"].map(|text| parse(text, None)), [Ok(-0.25); 2]);
    }

    #[test]
    fn words_are_not_numbers() {
        for text in ["NaN", "inf", "#DIV/0!", "about 5", "1,2,3", "1e999", "12 5", "-"] {
            assert_eq!(parse(text, None), Err("is not a number"), "{text}");
        }
    }
}
