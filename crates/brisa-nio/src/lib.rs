//! NIO files: rows of native binary numbers, with their format in the file's name.
//!
//! [`NioFile`] maps one and lends its rows and columns. [`tools`] holds the commands of `brisa nio`.
//! `docs/nio.md` describes the format.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("trades.Nid");
//! # std::fs::write(&path, [&7_i32.to_ne_bytes()[..], &2.5_f64.to_ne_bytes()].concat())?;
//! let trades = brisa_nio::NioFile::open(&path)?; // trades.Nid
//! let value: f64 = trades.rows::<(i32, f64)>()?.map(|(count, price)| f64::from(count) * price).sum();
//! assert_eq!(value, 17.5);
//! assert_eq!(trades.column::<f64>(1)?.get(0), Some(2.5));
//! # Ok::<(), std::io::Error>(())
//! ```

mod blocks;
mod code;
mod element;
mod error;
mod file;
mod float;
mod layout;
mod name;
mod records;
mod repository;
mod spec;
pub mod tools;

pub use blocks::partial_row;
pub use code::Code;
pub use element::{Element, F80, Fields};
pub use file::{ColumnView, NioFile};
pub use layout::{Column, Layout};
pub use name::Name;
pub use records::{RecordDecoder, RecordEncoder};
pub use repository::Repository;
