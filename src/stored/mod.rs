//! The forms in which lasting things are written, apart from the domain's types.
//!
//! A form gives each field and variant a key of its own, which never changes or returns with another meaning. It
//! lists every field of its live type, so a change in the domain fails to compile until the form says what to store.
//!
//! A reader passes over keys that it does not know, and a missing key reads as its default. So a new field is an
//! `Option` unless zero is the truth about older data. A new variant makes the whole value unreadable to an
//! earlier release.

mod containers;
pub mod database;
mod estimate;
pub mod job;
mod job_labels;
mod job_v1;
pub mod ledger;
pub mod ledger_v1;
mod macros;
pub mod message;
pub mod packed;
pub mod quantities;
mod sparse;
pub mod tuning;
pub mod unknown;

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

pub(crate) use self::macros::{choice, record};

/// `Self` is how a `Live` is stored.
pub trait Form<Live>: DeserializeOwned {
    fn write<S: Serializer>(live: &Live, to: S) -> Result<S::Ok, S::Error>;

    fn live(self) -> Live;

    /// For any serializer. It copies nothing, since a node writes its ledger every second.
    fn of(live: &Live) -> Written<'_, Self, Live> {
        Written(live, PhantomData)
    }
}

pub struct Written<'a, F, Live>(&'a Live, PhantomData<F>);

impl<F: Form<Live>, Live> Serialize for Written<'_, F, Live> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        F::write(self.0, to)
    }
}

pub fn to_json<F: Form<Live>, Live>(live: &Live) -> serde_json::Result<String> {
    serde_json::to_string(&F::of(live))
}

pub fn from_json<F: Form<Live>, Live>(json: &str) -> serde_json::Result<Live> {
    serde_json::from_str(json).map(F::live)
}
