//! MessagePack with field names, read so strictly that nothing saved is dropped in silence.

use rmpv::Value;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::strict::Strict;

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
    let deserializer = || rmp_serde::Deserializer::from_read_ref(saved);
    // Tracking the path is slow, so it waits for a failure.
    T::deserialize(Strict(&mut deserializer())).or_else(|_| with_path(&mut deserializer()))
}

/// For a type of which it is not known that it borrows nothing. If it does, this fails.
pub(crate) fn decode_unborrowed<T: Deserialize<'static>>(saved: &[u8]) -> Result<T, String> {
    let deserializer = || rmp_serde::Deserializer::new(saved);
    T::deserialize(Strict(&mut deserializer())).or_else(|_| with_path(&mut deserializer()))
}

#[cold]
fn with_path<'a, T: Deserialize<'a>>(deserializer: impl Deserializer<'a>) -> Result<T, String> {
    serde_path_to_error::deserialize(Strict(deserializer)).map_err(|error| {
        match error.path().iter().len() {
            0 => error.inner().to_string(),
            _ => format!("field `{}`: {}", error.path(), error.inner()),
        }
    })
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
