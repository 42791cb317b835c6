//! Operating points: the power caps and clocks that a site allows. `advice::autotune` chooses among them.

mod allowed;
mod order;
mod setting;

pub use self::allowed::{Knob, PartitionTuning, TuningSettings};
pub use self::order::Order;
pub(crate) use self::order::{Change, Dial};
pub use self::setting::{BadSetting, Setting, Tuned, Wish};
