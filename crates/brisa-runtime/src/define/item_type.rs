//! What can be done with one type of item, captured where the type is known.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;

use brisa_record::{Field, Record, RecordKey};
use brisa_topology::{ItemShape, KeySource, Routing};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::{Item, KeyOf, Place};
use crate::checkpoint::codec;
use crate::flow::{
    AnyBatch, AnyOutlet, AnyRoute, Batch, Bridge, Convert, Link, Outlet, Render, Stamp, ToAll,
    ToAny, ToOwner,
};
use crate::state::Hashing;

type KeyedRoute = fn(Hashing, Arc<[Field]>) -> AnyRoute;
type Encode<T> = fn(&[&T]) -> Result<Vec<u8>, String>;
type Decode<T> = fn(&[u8]) -> Result<Vec<T>, String>;
type HashKey<T> = fn(&Hashing, &T, &[Field]) -> u64;

/// The optional abilities of `T`.
pub struct ItemType<T> {
    pub(crate) render: Render<T>,
    /// Copies an item for a second target.
    pub(crate) share: fn(&T) -> T,
    to_records: Option<Convert<T, Record>>,
    from_records: Option<Convert<Record, T>>,
    keyed: Option<(KeySource, KeyedRoute)>,
    hash_key: Option<HashKey<T>>,
    stable_hash: Option<fn(&T, &[Field]) -> u64>,
    saved: Option<(Encode<T>, Decode<T>)>,
}

impl<T> Clone for ItemType<T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

fn render_debug<T: Item>(item: &T, out: &mut Vec<u8>) {
    out.extend(serde_json::Value::from(format!("{item:?}")).to_string().bytes());
}

impl<T: Item> ItemType<T> {
    /// What every item can do.
    pub fn plain() -> Self {
        let record =
            ItemType::<Record> { share: Record::share, ..ItemType::new(Record::write_json) }
                .saving();
        let own = Self { share: T::clone, ..Self::new(render_debug) };
        (&record as &dyn Any).downcast_ref().cloned().unwrap_or(own)
    }

    pub(crate) fn serializing(self) -> Self
    where
        T: Serialize,
    {
        let render = |item: &T, out: &mut Vec<u8>| match serde_json::to_vec(item) {
            Ok(json) => out.extend(json),
            Err(_) => render_debug(item, out),
        };
        if is_record::<T>() {
            return self;
        }
        Self {
            render,
            to_records: has_named_fields::<T>().then_some(Record::serialize_each),
            ..self
        }
    }

    pub(crate) fn saving(self) -> Self
    where
        T: Serialize + Deserialize<'static>,
    {
        Self { saved: Some((|items| codec::encode(items), codec::decode_unborrowed)), ..self }
    }

    pub(crate) fn deserializing(self) -> Self
    where
        T: DeserializeOwned,
    {
        let convert = |records: &[Record]| records.iter().map(Record::deserialize_into).collect();
        Self { from_records: has_named_fields::<T>().then_some(convert), ..self }
    }
}

impl<T: Send + Sync + 'static> ItemType<T> {
    /// For a type that only ever has one target.
    pub(crate) fn new(render: Render<T>) -> Self {
        let share = |_: &T| unreachable!("this type has one target");
        Self {
            render,
            share,
            to_records: None,
            from_records: None,
            keyed: None,
            hash_key: None,
            stable_hash: None,
            saved: None,
        }
    }

    /// Routes by `K`. `NoKey` leaves the type's own key, if it has one.
    pub(crate) fn keyed_by<K: KeyOf<T>>(self) -> Self {
        #[inline(always)]
        fn hash_key<T, K: KeyOf<T>>(hashing: &Hashing, item: &T, fields: &[Field]) -> u64 {
            hashing.fed(|hasher| K::hash_of(item, fields, hasher))
        }
        let route: KeyedRoute =
            |hashing, fields| AnyRoute::new(ToOwner::new(hashing, fields, hash_key::<T, K>));
        match K::SOURCE {
            KeySource::None => self,
            source => Self {
                hash_key: Some(hash_key::<T, K>),
                stable_hash: Some(stable_hash::<T, K>),
                ..self.routed_by(source, route)
            },
        }
    }

    pub(crate) fn routed_by(self, source: KeySource, route: KeyedRoute) -> Self {
        Self { keyed: Some((source, route)), ..self }
    }
}

/// XXH3 of a record's key texts, each with a zero byte after it, or else of the key's MessagePack. Saved state lies where
/// this says, so it must never change.
fn stable_hash<T, K: KeyOf<T>>(item: &T, fields: &[Field]) -> u64 {
    let (key, mut bytes) = (K::of(item, fields), Vec::new());
    match (&*key as &dyn Any).downcast_ref::<RecordKey>() {
        Some(key) => {
            key.values().for_each(|value| bytes.extend(value.to_text().bytes().chain([0])))
        }
        None => _ = codec::encode_to(&mut bytes, &*key),
    }
    twox_hash::XxHash3_64::oneshot(&bytes)
}

fn is_record<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<Record>()
}

/// False for numbers, text, tuples and lists, which serde can never fit to a record. The name is
/// only a hint, so a type that slips through fails item by item instead of at the check.
fn has_named_fields<T>() -> bool {
    let name = type_name::<T>();
    let unnamed = ["(", "[", "&", "alloc::string", "alloc::vec"];
    name.contains("::") && !unnamed.iter().any(|start| name.starts_with(start))
}

/// A type's name without its module paths.
pub(crate) fn short_name<T>() -> String {
    let name = type_name::<T>().replace("::{{closure}}", "");
    let pieces = name.split_inclusive(|c: char| !(c.is_alphanumeric() || "_:".contains(c)));
    pieces.map(|piece| piece.rsplit("::").next().unwrap_or(piece)).collect()
}

/// An input or output. The main one's name is empty.
pub(crate) type NamedPort = (&'static str, Box<dyn Port>);

/// One sender's way to one target.
pub(crate) type Wire = (AnyRoute, Link);

/// An [`ItemType`] as the wiring sees it.
pub(crate) trait Port: Send + Sync {
    fn shape(&self) -> ItemShape;
    fn key_source(&self) -> KeySource;
    /// A route for this type from `sender` into a stage at `target`.
    fn route(&self, routing: Routing, sender: usize, target: &Place, hashing: &Hashing)
    -> AnyRoute;
    /// Lets records into a route for this type.
    fn accept_records(&self, route: AnyRoute) -> AnyRoute;
    /// Lets this type into a route for records.
    fn become_records(&self, route: AnyRoute) -> AnyRoute;
    fn outlet(&self, name: &'static str, wires: Vec<Wire>) -> Box<dyn AnyOutlet>;
    fn gathering(&self) -> Box<dyn AnyOutlet>;
    fn boxed(&self) -> Box<dyn Port>;
    fn empty_batch(&self) -> Arc<dyn AnyBatch>;
    /// Appends an item of one batch to another, with its stamp.
    fn copy_item(&self, from: &dyn AnyBatch, index: usize, to: &mut dyn AnyBatch);
    fn hash_key(
        &self,
        batch: &dyn AnyBatch,
        index: usize,
        hashing: &Hashing,
        fields: &[Field],
    ) -> Option<u64>;
    /// One that every machine agrees on.
    fn stable_hash(&self, batch: &dyn AnyBatch, index: usize, fields: &[Field]) -> u64;
    /// The items at `indexes`, of which there is at least one, for a checkpoint.
    fn save(&self, batch: &dyn AnyBatch, indexes: &[usize]) -> Result<Vec<u8>, String>;
    fn restore(&self, saved: &[u8], stamps: Vec<Stamp>) -> Result<Arc<dyn AnyBatch>, String>;
}

impl<T: Send + Sync + 'static> Port for ItemType<T> {
    fn shape(&self) -> ItemShape {
        ItemShape {
            id: TypeId::of::<T>(),
            name: short_name::<T>(),
            is_record: is_record::<T>(),
            to_record: self.to_records.is_some(),
            from_record: self.from_records.is_some(),
            can_be_saved: self.saved.is_some(),
        }
    }

    fn key_source(&self) -> KeySource {
        self.keyed.map_or(KeySource::None, |(source, _)| source)
    }

    fn route(
        &self,
        routing: Routing,
        sender: usize,
        target: &Place,
        hashing: &Hashing,
    ) -> AnyRoute {
        match routing {
            Routing::All => AnyRoute::new::<T>(ToAll),
            Routing::KeyHash | Routing::Dynamic if target.count > 1 => {
                let (_, route) = self.keyed.expect("keyed routing was checked");
                route(hashing.clone(), target.key.clone())
            }
            _ => AnyRoute::new::<T>(ToAny { turn: sender }),
        }
    }

    fn accept_records(&self, route: AnyRoute) -> AnyRoute {
        let convert = self.from_records.expect("edge types were checked");
        AnyRoute::new(Bridge::new(convert, self.render, route.typed()))
    }

    fn become_records(&self, route: AnyRoute) -> AnyRoute {
        let convert = self.to_records.expect("edge types were checked");
        AnyRoute::new(Bridge::new(convert, Record::write_json, route.typed()))
    }

    fn outlet(&self, name: &'static str, wires: Vec<Wire>) -> Box<dyn AnyOutlet> {
        let wires = wires.into_iter().map(|(route, link)| (route.typed(), link)).collect();
        Box::new(Outlet::new(name, self, wires))
    }

    fn gathering(&self) -> Box<dyn AnyOutlet> {
        Box::new(Outlet::gathering(self))
    }

    fn boxed(&self) -> Box<dyn Port> {
        Box::new(self.clone())
    }

    fn empty_batch(&self) -> Arc<dyn AnyBatch> {
        Arc::new(Batch::new(self.render))
    }

    fn copy_item(&self, from: &dyn AnyBatch, index: usize, to: &mut dyn AnyBatch) {
        let (from, to) = (from.typed::<T>(), to.typed_mut().expect("both are of this type"));
        to.push((self.share)(&from.items[index]), Some(&from.stamp(index)));
    }

    fn hash_key(
        &self,
        batch: &dyn AnyBatch,
        index: usize,
        hashing: &Hashing,
        fields: &[Field],
    ) -> Option<u64> {
        Some(self.hash_key?(hashing, &batch.typed::<T>().items[index], fields))
    }

    fn stable_hash(&self, batch: &dyn AnyBatch, index: usize, fields: &[Field]) -> u64 {
        self.stable_hash.expect("keyed routing was checked")(
            &batch.typed::<T>().items[index],
            fields,
        )
    }

    fn save(&self, batch: &dyn AnyBatch, indexes: &[usize]) -> Result<Vec<u8>, String> {
        let (encode, decode) = self.saved.expect("the check has seen to that");
        let items = Vec::from_iter(indexes.iter().map(|&index| &batch.typed::<T>().items[index]));
        // A type that does not read back must fail now, and not when it is needed.
        decode(&encode(&items[..1])?)
            .map_err(|error| format!("its items do not read back: {error}"))?;
        encode(&items)
    }

    fn restore(&self, saved: &[u8], stamps: Vec<Stamp>) -> Result<Arc<dyn AnyBatch>, String> {
        let (_, decode) = self.saved.expect("the check has seen to that");
        let items = decode(saved).map_err(|error| {
            format!("the items that it held do not read as `{}`: {error}", short_name::<T>())
        })?;
        Ok(Arc::new(Batch { items, stamps, ..Batch::new(self.render) }))
    }
}
