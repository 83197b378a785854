//! Errors are `io::Error`s whose message names the file.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// The user asked for something that cannot be done.
pub(crate) fn refusal(reason: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, reason.to_string())
}

/// A file does not hold what it should.
pub(crate) fn damage(reason: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

pub(crate) fn at(path: impl AsRef<Path>) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.as_ref().display()))
}
