//! Operating points: the power caps and clocks that a site allows, and which one a job gets.

mod allowed;
mod choice;
mod setting;

pub use self::allowed::{Knob, PartitionTuning, TuningSettings};
pub use self::choice::Choice;
pub use self::setting::{BadSetting, Setting, Tuned, Wish};
