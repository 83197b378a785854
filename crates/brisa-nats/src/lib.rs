//! NATS JetStream, as the workers need it: connecting, reading a stream in order from a bookmark, and publishing.
//!
//! It knows no stage, and uses nothing that server 2.9 lacks.

mod connection;
mod error;
mod names;
mod reader;
mod records;
mod server;

pub use connection::{Connection, Publication};
pub use error::Error;
pub use names::{check_stream, check_subject, matches, token};
pub use reader::{Bookmark, Event, Reader};
pub use records::Kept;
pub use server::{Server, Tls, Urls};
