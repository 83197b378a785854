//! Tells whether a state holds anything, from what it would first say to serde.
//!
//! Inlined, this is a constant for a number and a length check for a collection.

use std::fmt;

use serde::ser::{self, Impossible, Serialize, SerializeStruct, Serializer};

/// Whether `state` is a unit, `None`, an empty collection or text, or a struct of those.
#[inline(always)]
pub(crate) fn is_vacant(state: &(impl Serialize + ?Sized)) -> bool {
    state.serialize(Probe).map_or_else(|Verdict(vacant)| vacant, |()| true)
}

/// Ends the walk early.
#[derive(Debug)]
struct Verdict(bool);

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Verdict {}

impl ser::Error for Verdict {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(false)
    }
}

struct Probe;

type Never = Impossible<(), Verdict>;
type Name = &'static str;

macro_rules! verdicts {
    ($($method:ident $(<$value:ident>)? ($($name:tt: $type:ty),*) -> $ok:ty = $vacant:expr;)*) => {$(
        #[inline(always)]
        fn $method $(<$value: Serialize + ?Sized>)? (self, $($name: $type),*) -> Result<$ok, Verdict> {
            Err(Verdict($vacant))
        }
    )*};
}

impl Serializer for Probe {
    type Ok = ();
    type Error = Verdict;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Self;
    type SerializeStructVariant = Never;

    verdicts! {
        serialize_unit() -> () = true;
        serialize_unit_struct(_: Name) -> () = true;
        serialize_none() -> () = true;
        serialize_str(text: &str) -> () = text.is_empty();
        serialize_bytes(bytes: &[u8]) -> () = bytes.is_empty();
        serialize_seq(len: Option<usize>) -> Never = len == Some(0);
        serialize_map(len: Option<usize>) -> Never = len == Some(0);
        serialize_some<T>(_: &T) -> () = false;
        serialize_bool(_: bool) -> () = false;
        serialize_char(_: char) -> () = false;
        serialize_i8(_: i8) -> () = false;
        serialize_i16(_: i16) -> () = false;
        serialize_i32(_: i32) -> () = false;
        serialize_i64(_: i64) -> () = false;
        serialize_i128(_: i128) -> () = false;
        serialize_u8(_: u8) -> () = false;
        serialize_u16(_: u16) -> () = false;
        serialize_u32(_: u32) -> () = false;
        serialize_u64(_: u64) -> () = false;
        serialize_u128(_: u128) -> () = false;
        serialize_f32(_: f32) -> () = false;
        serialize_f64(_: f64) -> () = false;
        serialize_tuple(_: usize) -> Never = false;
        serialize_tuple_struct(_: Name, _: usize) -> Never = false;
        serialize_unit_variant(_: Name, _: u32, _: Name) -> () = false;
        serialize_newtype_variant<T>(_: Name, _: u32, _: Name, _: &T) -> () = false;
        serialize_tuple_variant(_: Name, _: u32, _: Name, _: usize) -> Never = false;
        serialize_struct_variant(_: Name, _: u32, _: Name, _: usize) -> Never = false;
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: Name,
        inner: &T,
    ) -> Result<(), Verdict> {
        inner.serialize(self)
    }

    #[inline(always)]
    fn serialize_struct(self, _: Name, _: usize) -> Result<Self, Verdict> {
        Ok(self)
    }

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        false
    }
}

impl SerializeStruct for Probe {
    type Ok = ();
    type Error = Verdict;

    #[inline(always)]
    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        _: Name,
        field: &T,
    ) -> Result<(), Verdict> {
        if is_vacant(field) { Ok(()) } else { Err(Verdict(false)) }
    }

    #[inline(always)]
    fn end(self) -> Result<(), Verdict> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::is_vacant;

    #[derive(Default, serde::Serialize)]
    struct Cart {
        items: Vec<u8>,
        coupon: Option<u8>,
    }

    #[test]
    fn nothing_is_vacant_and_zero_is_not() {
        assert!(is_vacant(&()) && is_vacant(&HashMap::<u8, u8>::new()) && is_vacant(""));
        assert!(is_vacant(&Cart::default()));
        assert!(!is_vacant(&Cart { items: Vec::new(), coupon: Some(0) }));
        assert!(!is_vacant(&0) && !is_vacant(&false) && !is_vacant(&Some(())));
    }
}
