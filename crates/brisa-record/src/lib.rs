//! Records: named fields with JSON's types, which the built-in workers handle.
//!
//! [`Rows`] indexes a chunk of text once and makes a [`Record`] of each row. The rows share the
//! text and their [`Shape`], and a [`Value`] is decoded only when it is read.

mod block;
pub mod csv;
mod deserialize;
mod digits;
mod error;
mod field;
mod instant;
mod json;
mod key;
mod number;
mod owned;
mod pinning;
mod record;
mod row_builder;
mod rows;
mod saved;
mod search;
mod serialize;
mod shape;
mod spelling;
pub mod time;
mod value;

pub use error::DecodeError;
pub use field::Field;
pub use instant::Time;
pub use json::JsonShapes;
pub use key::RecordKey;
pub use number::{NotANumber, Number};
pub use owned::OwnedValue;
pub use record::Record;
pub use row_builder::RowBuilder;
pub use rows::Rows;
pub use shape::Shape;
pub use spelling::Decimal;
pub use value::{Type, Value};
