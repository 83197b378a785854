//! Keys: what routing and managed state go by.

use std::borrow::Cow;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};

use brisa_record::{Field, Record, RecordKey};
use brisa_topology::KeySource;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::checkpoint::codec;

/// Any value that can be a key. It needs no `impl`.
pub trait Key:
    Clone + Debug + Eq + Hash + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<T: Clone + Debug + Eq + Hash + Serialize + DeserializeOwned + Send + Sync + 'static> Key
    for T
{
}

/// An item that holds its own key. A tuple's key is its first element.
pub trait Keyed {
    /// The key's type.
    type Key: Key;

    /// The item's key.
    fn key(&self) -> &Self::Key;
}

macro_rules! keyed_tuple {
    ($($rest:ident)*) => {
        impl<K: Key, $($rest),*> Keyed for (K, $($rest,)*) {
            type Key = K;

            fn key(&self) -> &K {
                &self.0
            }
        }
    };
}

keyed_tuple!();
keyed_tuple!(A);
keyed_tuple!(A B);
keyed_tuple!(A B C);
keyed_tuple!(A B C D);
keyed_tuple!(A B C D E);

/// The [`Worker::Key`](crate::Worker::Key) of a worker whose state is per worker, or that has none.
// Without `Deserialize` it is no `Key`, which keeps the `KeyOf` impls from overlapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct NoKey;

/// The types that a worker on `T` can go by: the key of a [`Keyed`] item, [`RecordKey`] for a
/// record, or [`NoKey`]. It needs no `impl`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the key of `{T}`",
    note = "use `NoKey`, `RecordKey` for records, or the key that `{T}` names through `Keyed`"
)]
pub trait KeyOf<T>: Clone + Debug + Eq + Hash + Serialize + Send + Sync + 'static {
    #[doc(hidden)]
    const SOURCE: KeySource;

    #[doc(hidden)]
    fn of<'a>(item: &'a T, fields: &[Field]) -> Cow<'a, Self>;

    #[doc(hidden)]
    fn decode(saved: &[u8]) -> Result<Self, String>;

    #[doc(hidden)]
    fn from_json(json: &str) -> Option<Self>;

    #[doc(hidden)]
    #[inline(always)]
    fn hash_of(item: &T, fields: &[Field], hasher: &mut impl Hasher) {
        Self::of(item, fields).hash(hasher);
    }

    #[doc(hidden)]
    #[inline(always)]
    fn is_of(&self, item: &T, fields: &[Field]) -> bool {
        *self == *Self::of(item, fields)
    }
}

impl<K: Key, T: Keyed<Key = K>> KeyOf<T> for K {
    const SOURCE: KeySource = KeySource::Type;

    #[inline]
    fn of<'a>(item: &'a T, _: &[Field]) -> Cow<'a, K> {
        Cow::Borrowed(item.key())
    }

    fn from_json(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    #[inline]
    fn decode(saved: &[u8]) -> Result<Self, String> {
        codec::decode(saved)
    }
}

impl KeyOf<Record> for RecordKey {
    const SOURCE: KeySource = KeySource::Fields;

    #[inline]
    fn of<'a>(record: &'a Record, fields: &[Field]) -> Cow<'a, Self> {
        Cow::Owned(Self::of(record, fields))
    }

    fn from_json(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    #[inline]
    fn decode(saved: &[u8]) -> Result<Self, String> {
        codec::decode(saved)
    }

    #[inline(always)]
    fn hash_of(record: &Record, fields: &[Field], hasher: &mut impl Hasher) {
        Self::hash_of(record, fields, hasher);
    }

    #[inline(always)]
    fn is_of(&self, record: &Record, fields: &[Field]) -> bool {
        self.is_of(record, fields)
    }
}

impl<T> KeyOf<T> for NoKey {
    const SOURCE: KeySource = KeySource::None;

    #[inline]
    fn of<'a>(_: &'a T, _: &[Field]) -> Cow<'a, Self> {
        Cow::Borrowed(&NoKey)
    }

    fn from_json(_: &str) -> Option<Self> {
        None
    }

    fn decode(_: &[u8]) -> Result<Self, String> {
        Ok(Self)
    }
}
