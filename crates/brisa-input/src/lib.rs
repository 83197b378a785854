//! Turns files into chunks that end where a row does, and works on those on all cores.
//!
//! [`expand`] finds the files, [`Source`] opens one, [`Chunks`] cuts it and finds a CSV [`Header`],
//! and [`InOrder`] hands the chunks to threads. It knows nothing of topologies.

mod chunks;
mod header;
mod in_order;
mod paths;
mod sample;
mod source;
mod text;

pub use chunks::Chunks;
pub use encoding_rs::Encoding;
pub use header::{CsvOptions, Header, MOST_COLUMNS};
pub use in_order::InOrder;
pub use paths::{expand, is_standard_stream};
pub use source::Source;
pub use text::{Chunk, Invalid};
