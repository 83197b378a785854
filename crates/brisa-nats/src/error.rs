//! What can go wrong, by what to do about it.

use std::fmt;

/// Its text names no credential.
#[derive(Clone, Debug)]
pub enum Error {
    /// It may work later.
    Unavailable(String),
    /// The server's API has refused, with this code.
    Refused(u32, String),
    /// It will not work until the options change.
    Misconfigured(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unavailable(text) | Self::Refused(_, text) | Self::Misconfigured(text)) = self;
        f.write_str(text)
    }
}
