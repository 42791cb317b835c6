//! Forms for what is stored millions of times.

use super::{Form, Written};

/// As `record!`, but a field is left out where a missing key would read as the same value.
macro_rules! sparse_record {
    ($($form:ident = $($live:ident)::+ { $($key:literal => $field:ident: $kind:ty,)+ })+) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        pub struct $form {
            $(#[serde(rename = $key)] $field: $kind,)+
        }

        impl $crate::stored::Form<$($live)::+> for $form {
            fn write<S: serde::Serializer>(live: &$($live)::+, to: S) -> ::std::result::Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                $(let $field = $crate::stored::sparse::unless_default::<$kind, _>(&live.$field);)+
                let mut fields = to.serialize_map(Some(0 $(+ usize::from($field.is_some()))+))?;
                $(if let Some(value) = $field {
                    fields.serialize_entry($key, &value)?;
                })+
                fields.end()
            }

            fn live(self) -> $($live)::+ {
                $($live)::+ { $($field: $crate::stored::Form::live(self.$field),)+ }
            }
        }
    )+};
}

pub(super) use sparse_record;

pub fn unless_default<F: Form<Live> + Default, Live: PartialEq>(live: &Live) -> Option<Written<'_, F, Live>> {
    (*live != F::default().live()).then(|| F::of(live))
}
