//! Records: named fields with JSON's types, which the built-in workers handle.
//!
//! A [`Decoder`] indexes a chunk of text once and makes a [`Record`] of each row. The rows share
//! the text and their field names, and a [`Value`] is decoded only when it is read.

mod block;
mod convert;
mod decoder;
mod key;
mod pinning;
mod record;
mod value;

pub use decoder::{DecodeError, Decoder, Rows};
pub use key::RecordKey;
pub use record::Record;
pub use value::{OwnedValue, Value};
