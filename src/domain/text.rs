//! Numbers and other people's text, made fit to print.

/// `text` with whatever could steer a terminal or forge a log line written as an escape.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

/// What `to_string` gives. Up to four decimals of a small number, as tags have, are spared its large tables.
pub fn decimal(value: f64) -> String {
    let scaled = (value * 1e4 + 0.5) as u32;
    if !(1..100_000).contains(&scaled) || f64::from(scaled) / 1e4 != value {
        return value.to_string();
    }
    let digit = |place: u32| char::from(b'0' + (scaled / place % 10) as u8);
    let mut text = String::from(digit(10_000));
    for place in [1000, 100, 10, 1].into_iter().take_while(|place| !scaled.is_multiple_of(place * 10)) {
        if place == 1000 {
            text.push('.');
        }
        text.push(digit(place));
    }
    text
}

/// `value` to four significant digits without trailing zeros: `1.837`, `0.98`, `12350`, `4.2e9`.
pub fn significant(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if rounded == 0.0 {
        "0".into()
    } else if (1e-4..1e7).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// A total: whole from a thousand up, so that no large sum is rounded or gets an exponent.
pub fn figure(value: f64) -> String {
    if value.abs() >= 1000.0 { format!("{value:.0}") } else { significant(value) }
}

/// `text` made printable, and safe in an element or a quoted attribute of HTML or XML.
pub fn markup(text: &str) -> String {
    // XML forbids these two characters, as it does control characters.
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_four_digits() {
        let printed = [1.83673, 0.98, 1.0, 12345.6, 4.2e9, 0.000012346, 0.0].map(significant);
        assert_eq!(printed, ["1.837", "0.98", "1", "12350", "4.2e9", "1.235e-5", "0"]);
    }

    #[test]
    fn short_decimals_print_as_usual() {
        let values = (0..120_000).map(|scaled| f64::from(scaled) / 1e4).chain([0.98765, -0.5, 1e-9, 1e30, f64::NAN]);
        values.for_each(|value| assert_eq!(decimal(value), value.to_string()));
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("é\u{1b}[2J\n"), "é\\u{1b}[2J\\n");
    }
}
