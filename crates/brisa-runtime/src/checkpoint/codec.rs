//! MessagePack with field names, read so strictly that nothing saved is dropped in silence.

use std::io::Read;

use rmpv::Value;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

#[inline]
pub(crate) fn encode_to(
    out: &mut Vec<u8>,
    value: &(impl Serialize + ?Sized),
) -> Result<(), String> {
    rmp_serde::encode::write_named(out, value).map_err(|error| error.to_string())
}

pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>, String> {
    rmp_serde::to_vec_named(value).map_err(|error| error.to_string())
}

#[inline]
pub(crate) fn decode<'a, T: Deserialize<'a>>(saved: &'a [u8]) -> Result<T, String> {
    strictly(&mut rmp_serde::Deserializer::from_read_ref(saved))
}

/// For a type of which it is not known that it borrows nothing. If it does, this fails.
pub(crate) fn decode_unborrowed<T: Deserialize<'static>>(mut saved: &[u8]) -> Result<T, String> {
    strictly(&mut rmp_serde::Deserializer::new(saved.by_ref()))
}

#[inline]
fn strictly<'a, T: Deserialize<'a>>(deserializer: impl Deserializer<'a>) -> Result<T, String> {
    let mut dropped = None;
    let value = serde_ignored::deserialize(deserializer, |path| {
        dropped.get_or_insert_with(|| path.to_string().replace("?.", ""));
    });
    match (value, dropped) {
        (_, Some(field)) => Err(format!(
            "the saved field `{field}` would be dropped; keep it, or give its successor a `#[serde(alias)]`"
        )),
        (value, None) => value.map_err(|error| error.to_string()),
    }
}

/// Fields that a struct has gained get the values that they have in its `Default`.
#[inline]
pub(crate) fn decode_or_complete<T>(saved: &[u8]) -> Result<T, String>
where
    T: Default + Serialize + DeserializeOwned,
{
    decode(saved).or_else(|_| {
        let (mut value, mut completed) = (untyped(saved)?, Vec::new());
        complete(&mut value, untyped(&encode(&T::default())?)?);
        rmpv::encode::write_value(&mut completed, &value).map_err(|error| error.to_string())?;
        decode(&completed)
    })
}

fn complete(saved: &mut Value, default: Value) {
    match (saved, default) {
        (Value::Map(fields), Value::Map(defaults)) => {
            for (name, default) in defaults {
                match fields.iter_mut().find(|(own, _)| *own == name) {
                    Some((_, own)) => complete(own, default),
                    None => fields.push((name, default)),
                }
            }
        }
        (Value::Array(parts), Value::Array(defaults)) => {
            parts.iter_mut().zip(defaults).for_each(|(own, default)| complete(own, default));
        }
        _ => {}
    }
}

pub(crate) fn untyped(mut saved: &[u8]) -> Result<Value, String> {
    rmpv::decode::read_value(&mut saved).map_err(|error| error.to_string())
}
