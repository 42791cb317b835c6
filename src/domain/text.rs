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
    fn control_characters_are_escaped() {
        assert_eq!(printable("é\u{1b}[2J\n"), "é\\u{1b}[2J\\n");
    }
}
