//! MessagePack with named fields, in which a part can be sealed: it then stands as a byte string that holds
//! MessagePack in turn, so that a reader can skip it at no cost, or fail on it alone.

use rmpv::Value;
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::Bytes;

use super::Form;

/// Room for one job, so that sealing it seldom allocates twice.
const USUAL_BYTES: usize = 2048;
/// Far above any form's depth, and safe on the small stacks of Slurm's threads.
const MAX_DEPTH: usize = 64;

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>, rmp_serde::encode::Error> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    rmp_serde::encode::write_named(&mut bytes, value).map(|()| bytes)
}

/// A document of any shape.
pub fn tree(mut bytes: &[u8]) -> Option<Value> {
    rmpv::decode::read_value_with_max_depth(&mut bytes, MAX_DEPTH).ok()
}

pub fn pack_tree(tree: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Writing to memory cannot fail.
    let _ = rmpv::encode::write_value(&mut bytes, tree);
    bytes
}

/// Seals the parts at `path`, in which `*` stands for every key.
pub fn seal_at(tree: &mut Value, path: &[&str]) {
    match (path, tree) {
        ([], part) => *part = Value::Binary(pack_tree(part)),
        ([name, rest @ ..], Value::Map(fields)) => {
            let named = fields.iter_mut().filter(|(key, _)| *name == "*" || key.as_str() == Some(name));
            named.for_each(|(_, value)| seal_at(value, rest));
        }
        _ => {}
    }
}

pub fn unseal_all(whole: &mut Value) {
    match whole {
        Value::Binary(sealed) => *whole = tree(sealed).unwrap_or(Value::Nil),
        Value::Map(fields) => fields.iter_mut().for_each(|(_, value)| unseal_all(value)),
        _ => {}
    }
}

fn seal<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(&pack(value).map_err(S::Error::custom)?)
}

pub struct Sealed<F>(F);

impl<'de, F: DeserializeOwned> Deserialize<'de> for Sealed<F> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        rmp_serde::from_slice(<&Bytes>::deserialize(from)?).map(Self).map_err(D::Error::custom)
    }
}

impl<F: Form<Live>, Live> Form<Live> for Sealed<F> {
    fn write<S: Serializer>(live: &Live, to: S) -> Result<S::Ok, S::Error> {
        seal(&F::of(live), to)
    }

    fn live(self) -> Live {
        self.0.live()
    }
}

/// Working state that can be had again, sealed under its live type's own names. What no longer fits them is None.
pub struct Disposable<T>(Option<T>);

impl<T> Default for Disposable<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Disposable<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(rmp_serde::from_slice(<&Bytes>::deserialize(from)?).ok()))
    }
}

impl<T: Serialize + DeserializeOwned> Form<Option<T>> for Disposable<T> {
    fn write<S: Serializer>(live: &Option<T>, to: S) -> Result<S::Ok, S::Error> {
        seal(live, to)
    }

    fn live(self) -> Option<T> {
        self.0
    }
}
