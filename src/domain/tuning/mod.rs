//! Operating points: the power caps and clocks that a site allows, and which one a job gets.

mod allowed;
mod choice;
mod curve;
mod learner;
mod order;
mod scatter;
mod setting;
mod study;
mod turns;

pub use self::allowed::{Knob, PartitionTuning, TuningSettings};
pub use self::choice::Choice;
pub use self::curve::{SettingCurve, SettingPoint};
pub use self::order::Order;
pub(crate) use self::order::{Change, Dial};
pub use self::setting::{BadSetting, Setting, Tuned, Wish};
pub(crate) use self::study::WINDOW;
pub use self::study::{Ending, Fault, Observation, Study};
pub use self::turns::Turns;
