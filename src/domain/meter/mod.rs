//! Turns the readings of a node's sensors into one figure.

use serde::{Deserialize, Serialize};

use super::receipt::SensorFault;

/// All that must be remembered from one measurement to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MeterState {
    pub(crate) last: Vec<u64>,
    pub(crate) faults: Vec<SensorFault>,
}

impl MeterState {
    /// What is wrong with the node's sensors now.
    pub fn faults(&self) -> Vec<SensorFault> {
        self.faults.clone()
    }
}
