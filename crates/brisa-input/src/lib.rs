//! Turns files into chunks that end where a row does, and works on those on all cores.
//!
//! [`expand`] finds the files, [`Source`] opens one, [`Chunks`] cuts it and finds a CSV [`Header`],
//! and [`InOrder`] hands the chunks to threads. A chunk's [`Span`] lets a later process go on from
//! there, in a [`Growing`] file or a pipe's [`Spool`] too. It knows nothing of topologies.

mod chunks;
mod connection;
mod growing;
mod header;
mod in_order;
mod paths;
mod sample;
mod source;
mod span;
mod spool;
mod text;

pub use chunks::Chunks;
pub use encoding_rs::Encoding;
pub use growing::{Growing, Identity};
pub use header::{CsvOptions, Header};
pub use in_order::InOrder;
pub use paths::{expand, is_pipe, is_standard_stream, matches, rotation_stem};
pub use source::Source;
pub use span::Span;
pub use spool::Spool;
pub use text::{Chunk, Invalid};
