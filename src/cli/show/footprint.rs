//! The end of `sratio show`: the factors used, and the methods sentence.

use crate::domain::factors::Factor;
use crate::domain::report::Citation;
use crate::domain::text::printable;

/// None when the energy is unknown.
pub fn explain(citation: &Citation) -> Option<String> {
    let factors = Factor::describe_all(&citation.factors).into_iter().map(|factor| format!("Uses {factor}."));
    let lines = factors.chain([format!("Methods: {}", citation.methods.as_ref()?)]);
    Some(lines.map(|line| printable(&line)).collect::<Vec<_>>().join("\n"))
}
