//! Where checkpoints are kept.

use std::fmt::Display;
use std::io;
use std::pin::Pin;

use bytes::Bytes;

/// The outcome of an operation on [`Storage`].
pub type Stored<'a, T = ()> = Pin<Box<dyn Future<Output = io::Result<T>> + Send + 'a>>;

/// Named files that are written once. It is shown in messages as a folder's path would be.
///
/// A crash may leave a file that was not synced in any condition, and may undo a removal. One run uses it at a
/// time.
pub trait Storage: Display + Send + Sync + 'static {
    /// The name of each file.
    fn list(&self) -> Stored<'_, Vec<String>>;

    /// A whole file. It fails with `NotFound` if there is none.
    fn read(&self, name: String) -> Stored<'_, Bytes>;

    /// Makes a file of these parts, one after the other. It fails if there is one of that name.
    fn create(&self, name: String, parts: Vec<Bytes>) -> Stored<'_>;

    /// Returns once the file, and its name, would outlast a power cut.
    fn sync(&self, name: String) -> Stored<'_>;

    /// Removes a file.
    fn remove(&self, name: String) -> Stored<'_>;
}
