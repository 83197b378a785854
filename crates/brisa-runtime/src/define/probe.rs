//! The [`worker!`](crate::worker) macro, which finds out what a worker's types can do.
//!
//! Generic code cannot ask whether a type implements a trait. A macro can, because it expands where
//! the type is known: an inherent method whose bounds do not hold is passed over for the trait
//! method of the same name.

use std::marker::PhantomData;

use brisa_record::{Record, RecordKey};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Definition, ItemType};
use crate::api::{Item, KeyOf, Keyed};

/// Defines a worker, generator, call or sink for a [`Registry`](crate::Registry).
///
/// `worker!(Type)` makes each worker by deserializing the stage's `config` into `Type`.
/// `worker!(move || value)` makes each with the closure, and takes no options.
///
/// It is a macro so that it can see what the item types implement: `Serialize` and `Deserialize`
/// connect a struct to stages of records, and [`Keyed`](crate::Keyed) allows keyed routing. If
/// `Type` derives schemars' `JsonSchema`, the `workers` command shows its doc comments.
#[macro_export]
macro_rules! worker {
    (@define $draft:expr) => {{
        #[allow(unused_imports)]
        use $crate::__private::Fallback as _;
        let draft = $draft;
        let (own, input, output) = draft.probes();
        let item = input.saving(input.serializing(input.plain()));
        let input = input.keyed(input.screened().deserializing(item));
        let output = output.serializing(output.plain());
        own.documented(draft.define(input, output))
    }};
    ($(move)? || $make:expr) => {
        $crate::worker!(@define $crate::__private::Draft::from_fn(move || $make))
    };
    ($worker:ty) => {
        $crate::worker!(@define $crate::__private::Draft::<$worker, _>::from_config())
    };
}

/// Stands for `T` in a question about its traits.
pub struct Probe<T>(pub(super) PhantomData<T>);

/// An item that has a key of its own accord.
pub trait OwnKey: Sized {
    type Key: KeyOf<Self>;
}

impl<T: Keyed> OwnKey for T {
    type Key = T::Key;
}

impl OwnKey for Record {
    type Key = RecordKey;
}

impl<T: Item> Probe<T> {
    pub fn plain(&self) -> ItemType<T> {
        ItemType::plain()
    }
}

impl<T: Item + Serialize> Probe<T> {
    pub fn serializing(&self, item: ItemType<T>) -> ItemType<T> {
        item.serializing()
    }
}

impl<T: Item + Serialize + Deserialize<'static>> Probe<T> {
    pub fn saving(&self, item: ItemType<T>) -> ItemType<T> {
        item.saving()
    }
}

/// Method lookup ignores lifetimes, so it would take `(&'static str, u64)` for `DeserializeOwned`
/// and then fail to compile. Types that may borrow, and that no record fits, are not asked.
macro_rules! screen {
    ($(<$($parameter:ident $(: ?$sized:ident)?),*> $type:ty;)*) => {$(
        impl<$($parameter $(: ?$sized)?),*> Probe<$type> {
            pub fn screened(&self) -> Screened<$type> {
                Screened(PhantomData)
            }
        }
    )*};
}

screen! {
    <A: ?Sized> &'static A;
    <A> Option<A>;
    <A> Vec<A>;
    <A> (A,);
    <A, B> (A, B);
    <A, B, C> (A, B, C);
    <A, B, C, D> (A, B, C, D);
}

/// Stands for a type that lacks every trait.
pub struct Screened<T>(PhantomData<T>);

impl<T: Item + DeserializeOwned> Probe<T> {
    pub fn deserializing(&self, item: ItemType<T>) -> ItemType<T> {
        item.deserializing()
    }
}

impl<T: Item + OwnKey> Probe<T> {
    pub fn keyed(&self, item: ItemType<T>) -> ItemType<T> {
        item.keyed_by::<T::Key>()
    }
}

impl<T: JsonSchema> Probe<T> {
    pub fn documented(&self, definition: Definition) -> Definition {
        let inlined = schemars::generate::SchemaSettings::default;
        definition.with_schema(move || {
            let settings = inlined().with(|settings| settings.inline_subschemas = true);
            settings.into_generator().into_root_schema_for::<T>().to_value()
        })
    }
}

/// The answers for a type that lacks the trait.
#[allow(missing_docs)]
pub trait Fallback<T> {
    fn screened(&self) -> &Self {
        self
    }

    fn serializing(&self, item: ItemType<T>) -> ItemType<T> {
        item
    }

    fn deserializing(&self, item: ItemType<T>) -> ItemType<T> {
        item
    }

    fn saving(&self, item: ItemType<T>) -> ItemType<T> {
        item
    }

    fn keyed(&self, item: ItemType<T>) -> ItemType<T> {
        item
    }

    fn documented(&self, definition: Definition) -> Definition {
        definition
    }
}

impl<T> Fallback<T> for Probe<T> {}

impl<T> Fallback<T> for Screened<T> {}
