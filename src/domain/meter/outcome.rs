//! What one sensor has to say about the time between two samples.

use crate::domain::energy::Microjoules;

/// The time since the previous measurement, in seconds of uptime.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tick {
    pub start: f64,
    pub end: f64,
}

impl Tick {
    pub fn seconds(self) -> f64 {
        self.end - self.start
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Outcome {
    pub metered: Microjoules,
    pub inferred: Microjoules,
    /// Settles earlier guesses.
    pub correction: Microjoules,
    /// This many seconds are to be filled from elsewhere.
    pub missing: Option<f64>,
}

impl Outcome {
    pub fn metered(metered: Microjoules) -> Self {
        Self { metered, ..Self::default() }
    }

    pub fn inferred(inferred: Microjoules) -> Self {
        Self { inferred, ..Self::default() }
    }

    pub fn missing(seconds: f64) -> Self {
        Self { missing: Some(seconds), ..Self::default() }
    }

    /// The same energy, with none of it called metered.
    pub fn doubted(self) -> Self {
        Self { metered: Microjoules::ZERO, inferred: self.inferred + self.metered, ..self }
    }

    /// Adds what earlier intervals fell short of. Jobs keep what they were charged too much, so that is a correction.
    pub fn making_up(mut self, owed: Microjoules) -> Self {
        *(if owed > Microjoules::ZERO { &mut self.inferred } else { &mut self.correction }) += owed;
        self
    }
}
