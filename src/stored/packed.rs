//! MessagePack with named fields, in which a part can be sealed so that a reader skips it at no cost.

use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::Bytes;

use super::Form;

/// Room for one job, so that sealing it seldom allocates twice.
const USUAL_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// A sealed part is a byte string that holds MessagePack in turn.
    Sealed,
    /// Every part stands in its place, as in types that know no sealing.
    Open,
}

impl Layout {
    pub fn pack(self, value: &impl Serialize) -> Result<Vec<u8>, rmp_serde::encode::Error> {
        let mut bytes = Vec::with_capacity(USUAL_BYTES);
        let mut writer = rmp_serde::Serializer::new(&mut bytes).with_struct_map();
        match self {
            Self::Sealed => value.serialize(&mut writer)?,
            Self::Open => value.serialize(&mut writer.with_human_readable())?,
        }
        Ok(bytes)
    }

    pub fn unpack<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<T, rmp_serde::decode::Error> {
        let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
        match self {
            Self::Sealed => T::deserialize(&mut reader),
            Self::Open => T::deserialize(&mut reader.with_human_readable()),
        }
    }
}

fn seal<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
    if to.is_human_readable() {
        return value.serialize(to);
    }
    to.serialize_bytes(&Layout::Sealed.pack(value).map_err(S::Error::custom)?)
}

/// The inner error is about the sealed part alone.
fn unseal<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Result<T, D::Error>, D::Error> {
    if from.is_human_readable() {
        return T::deserialize(from).map(Ok);
    }
    Ok(Layout::Sealed.unpack(<&Bytes>::deserialize(from)?).map_err(D::Error::custom))
}

pub struct Sealed<F>(F);

impl<'de, F: DeserializeOwned> Deserialize<'de> for Sealed<F> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        unseal(from)?.map(Self)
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

/// Working state that can be had again, stored under its live type's own names. What no longer fits them is None.
pub struct Disposable<T>(Option<T>);

impl<T> Default for Disposable<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Disposable<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(unseal(from)?.ok().flatten()))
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
