//! RA and CF of a quantum circuit, and the accuracy that a quantum module can deliver.

use super::Module;
use crate::domain::tags::Tags;

/// The circuit volume, depth x width, at which CF reaches 1.5.
const FULL_VOLUME: f64 = 1e6;
/// RA divides, so a hopeless circuit's may not underflow to zero.
const LEAST_ACCURACY: f64 = 1e-30;

/// The logarithm of the chance that a qubit comes through one layer: its gate works, and it does not relax.
fn log_layer_survival(fidelity: Option<f64>, t1_seconds: Option<f64>, module: &Module) -> Option<f64> {
    let relaxation = t1_seconds.map_or(0.0, |t1| module.q_gate_seconds / t1);
    fidelity.or(t1_seconds).map(|_| fidelity.unwrap_or(1.0).ln() - relaxation)
}

fn over_the_circuit(log_layer: f64, tags: &Tags) -> f64 {
    (log_layer * tags.q_depth.unwrap_or(1.0)).exp().max(LEAST_ACCURACY)
}

/// `fidelity ^ depth * exp(-depth * gate time / T1)` for the values that the job asks for.
pub fn required_accuracy(tags: &Tags, module: &Module) -> Option<f64> {
    log_layer_survival(tags.q_fidelity, tags.q_t1_seconds, module).map(|layer| over_the_circuit(layer, tags))
}

/// Whether the module's own fidelity and T1 deliver less than the job requires.
pub fn falls_short(tags: &Tags, module: &Module) -> bool {
    let Some(delivered) = log_layer_survival(module.q_fidelity, module.q_t1_seconds, module) else { return false };
    match tags.ra {
        Some(required) => over_the_circuit(delivered, tags) < required,
        // Depth cancels, and layers compare even where whole circuits underflow.
        None => log_layer_survival(tags.q_fidelity, tags.q_t1_seconds, module).is_some_and(|asked| delivered < asked),
    }
}

/// From 1.0 for a single gate to 1.5, by the logarithm of depth x width.
pub fn complexity(tags: &Tags) -> Option<f64> {
    let volume = tags.q_depth.or(tags.q_qubits).map(|_| tags.q_depth.unwrap_or(1.0) * tags.q_qubits.unwrap_or(1.0))?;
    Some(1.0 + 0.5 * (volume.log10() / FULL_VOLUME.log10()).min(1.0))
}
