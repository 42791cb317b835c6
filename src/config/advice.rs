//! `[advice]` and `[metric]`, whose types the pure logic defines.

pub use crate::domain::advice::AdviceSettings;
pub use crate::domain::metric::MetricSettings;
