//! `[advice]`, `[metric]` and `[tuning]`, whose types the pure logic defines.

pub use crate::domain::advice::AdviceSettings;
pub use crate::domain::metric::MetricSettings;
pub use crate::domain::tuning::TuningSettings;
