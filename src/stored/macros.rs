//! Declares a form and its two conversions from one list.

/// The form of a struct: `Form = LiveType { "key" => live_field: FormOfTheField, }`.
macro_rules! record {
    ($($(#[$doc:meta])* $form:ident = $($live:ident)::+ { $($key:literal => $field:ident: $kind:ty,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        pub struct $form {
            $(#[serde(rename = $key)] pub $field: $kind,)+
        }

        impl $crate::stored::Form<$($live)::+> for $form {
            fn write<S: serde::Serializer>(live: &$($live)::+, to: S) -> ::std::result::Result<S::Ok, S::Error> {
                use serde::ser::SerializeStruct;
                let mut fields = to.serialize_struct(stringify!($form), [$($key),+].len())?;
                $(fields.serialize_field($key, &<$kind as $crate::stored::Form<_>>::of(&live.$field))?;)+
                fields.end()
            }

            fn live(self) -> $($live)::+ {
                $($live)::+ { $($field: $crate::stored::Form::live(self.$field),)+ }
            }
        }
    )+};
}

/// The form of an enum: `Form = LiveType { "key" => LiveVariant, }`. A missing one reads as the first. Any other may
/// hold one number: `"gpu" => Gpu(card: u32),`.
macro_rules! choice {
    ($($(#[$doc:meta])* $form:ident = $live:ty { $first_key:literal => $first:ident, $($key:literal => $variant:ident $(($name:ident: $number:ty))?,)* })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $form {
            #[default]
            #[serde(rename = $first_key)]
            $first,
            $(#[serde(rename = $key)] $variant $(($number))?,)*
        }

        impl $crate::stored::Form<$live> for $form {
            fn write<S: serde::Serializer>(live: &$live, to: S) -> ::std::result::Result<S::Ok, S::Error> {
                type Live = $live;
                let form = match live {
                    Live::$first => Self::$first,
                    $(Live::$variant $(($name))? => Self::$variant $((*$name))?,)*
                };
                serde::Serialize::serialize(&form, to)
            }

            fn live(self) -> $live {
                type Live = $live;
                match self {
                    Self::$first => Live::$first,
                    $(Self::$variant $(($name))? => Live::$variant $(($name))?,)*
                }
            }
        }
    )+};
}

pub(crate) use {choice, record};
