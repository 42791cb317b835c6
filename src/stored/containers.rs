//! Forms of the language's own types.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Serialize, Serializer};

use super::Form;

macro_rules! as_they_are {
    ($($plain:ty),+) => {$(
        impl Form<Self> for $plain {
            fn write<S: Serializer>(live: &Self, to: S) -> Result<S::Ok, S::Error> {
                live.serialize(to)
            }

            fn live(self) -> Self {
                self
            }
        }
    )+};
}

as_they_are!(bool, u32, u64, i64, f32, f64, String, std::time::Duration);

macro_rules! as_lists {
    ($($list:ident $(: $bound:ident)?),+) => {$(
        impl<F: Form<Live>, Live $(: $bound)?> Form<$list<Live>> for Vec<F> {
            fn write<S: Serializer>(live: &$list<Live>, to: S) -> Result<S::Ok, S::Error> {
                to.collect_seq(live.iter().map(F::of))
            }

            fn live(self) -> $list<Live> {
                self.into_iter().map(F::live).collect()
            }
        }
    )+};
}

as_lists!(Vec, VecDeque, BTreeSet: Ord);

impl<F: Form<Live>, Live> Form<Option<Live>> for Option<F> {
    fn write<S: Serializer>(live: &Option<Live>, to: S) -> Result<S::Ok, S::Error> {
        live.as_ref().map(F::of).serialize(to)
    }

    fn live(self) -> Option<Live> {
        self.map(F::live)
    }
}

impl<F: Form<A>, G: Form<B>, A, B> Form<(A, B)> for (F, G) {
    fn write<S: Serializer>(live: &(A, B), to: S) -> Result<S::Ok, S::Error> {
        (F::of(&live.0), G::of(&live.1)).serialize(to)
    }

    fn live(self) -> (A, B) {
        (self.0.live(), self.1.live())
    }
}

impl<F: Form<Key> + Ord, G: Form<Value>, Key: Ord, Value> Form<BTreeMap<Key, Value>> for BTreeMap<F, G> {
    fn write<S: Serializer>(live: &BTreeMap<Key, Value>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(live.iter().map(|(key, value)| (F::of(key), G::of(value))))
    }

    fn live(self) -> BTreeMap<Key, Value> {
        self.into_iter().map(|(key, value)| (key.live(), value.live())).collect()
    }
}
