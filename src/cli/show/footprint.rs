//! The end of `sratio show`: carbon, cost and the methods sentence.

use crate::domain::factors::JOULES_PER_KWH;
use crate::domain::report::{Citation, units};
use crate::domain::text::{figure, printable};

/// None when the energy is unknown.
pub fn explain(citation: &Citation) -> Option<String> {
    let energy = |kwh| units::energy(kwh * JOULES_PER_KWH);
    let facility = citation.facility_kwh.map_or("PUE unknown".into(), |kwh| format!("{} with PUE", energy(kwh)));
    let unknown = |kind| format!("unknown: no {kind} factor covers the job (see `sratio factor add`)");
    let currency = citation.currency.as_deref().unwrap_or_default();
    let mut lines = vec![
        format!("Energy  {} in the nodes; {facility}", energy(citation.kwh?)),
        format!("Carbon  {}", citation.co2e_g.map_or_else(|| unknown("carbon"), units::carbon)),
        format!(
            "Cost    {}",
            citation.cost.map_or_else(|| unknown("price"), |cost| format!("{} {currency}", figure(cost)))
        ),
    ];
    lines.extend(citation.factors.iter().map(|factor| format!("        {factor}")));
    lines.extend([String::new(), format!("Methods: {}", citation.methods.as_ref()?)]);
    Some(lines.iter().map(|line| printable(line.trim_end())).collect::<Vec<_>>().join("\n"))
}
