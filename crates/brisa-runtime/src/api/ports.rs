//! A worker's further inputs and outputs: each a name that the topology wires, and a type.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Item;
use crate::define::ItemType;

/// A further input. Keep it in a `const`, and give it a handler with
/// [`Declaration::input`](crate::Declaration::input).
pub struct Input<T> {
    pub(crate) name: &'static str,
    pub(crate) item_type: fn() -> ItemType<T>,
}

impl<T: Item> Input<T> {
    /// An input called `name`.
    pub const fn named(name: &'static str) -> Self
    where
        T: Serialize + DeserializeOwned,
    {
        Self { name, item_type: || ItemType::plain().serializing().deserializing().saving() }
    }

    /// An input for a type without serde, which records cannot feed and `ordered` cannot hold.
    pub const fn opaque(name: &'static str) -> Self {
        Self { name, item_type: ItemType::plain }
    }
}

/// A further output. Keep it in a `const`, declare it with
/// [`Declaration::output`](crate::Declaration::output), and send to it with
/// [`Context::emit_to`](crate::Context::emit_to).
pub struct Output<T> {
    pub(crate) name: &'static str,
    pub(crate) item_type: fn() -> ItemType<T>,
}

impl<T: Item> Output<T> {
    /// An output called `name`.
    pub const fn named(name: &'static str) -> Self
    where
        T: Serialize,
    {
        Self { name, item_type: || ItemType::plain().serializing() }
    }

    /// An output for a type without `Serialize`, which cannot feed a stage of records.
    pub const fn opaque(name: &'static str) -> Self {
        Self { name, item_type: ItemType::plain }
    }
}
