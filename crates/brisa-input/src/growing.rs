//! A file that is read while it is being written.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::source::Source;

/// So many bytes are remembered of its beginning, and of what was read last.
const REMEMBERED: usize = 1024;

/// What stays the same when a file is renamed. The device is left out, since its number changes with a reboot.
/// The default is of no file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub(crate) inode: u64,
    /// In nanoseconds. Where the system keeps it, it tells a file from an earlier one with the same inode.
    born: Option<u64>,
}

impl Identity {
    /// That of the file which has this metadata.
    pub fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(file);
        #[cfg(not(unix))]
        let inode = 0;
        let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self { inode, born: born.map(|since| since.as_nanos() as u64) }
    }
}

/// An open file whose sources fail with `WouldBlock` at its end, and give nothing once it is rewritten.
#[derive(Clone)]
pub struct Growing(Arc<Mutex<Shared>>);

struct Shared {
    file: File,
    /// Where its bytes begin.
    first: u64,
    limit: u64,
    is_final: bool,
    head: Vec<u8>,
    /// The bytes before `end`.
    tail: Vec<u8>,
    end: u64,
}

impl Growing {
    /// Its sources give nothing until they are [allowed](Self::allow) to.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, head, tail) = (File::open(path)?, Vec::new(), Vec::new());
        Ok(Self(Arc::new(Mutex::new(Shared {
            file,
            first: 0,
            limit: 0,
            is_final: false,
            head,
            tail,
            end: 0,
        }))))
    }

    /// That of the open file, whatever its name has become.
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.0.lock().file.metadata()
    }

    /// Lets its sources read up to `limit`. If that `is_final`, they end there.
    pub fn allow(&self, limit: u64, is_final: bool) {
        let mut shared = self.0.lock();
        (shared.limit, shared.is_final) = (limit, is_final);
    }

    /// Whether it no longer holds what has been read of it.
    pub fn is_rewritten(&self) -> io::Result<bool> {
        self.0.lock().is_rewritten()
    }

    /// Its bytes from `offset` on.
    pub fn source_at(&self, offset: u64) -> Source {
        let first = self.0.lock().first;
        Source::new(Reader(self.clone(), first + offset), true)
    }

    /// Makes it begin after its leading NULs. Truncating leaves those if the writer does not append, as with a
    /// shell's `>`.
    pub fn pass_over_hole(&self) -> io::Result<()> {
        let mut shared = self.0.lock();
        shared.file.rewind()?;
        let mut count = 0;
        for byte in BufReader::new(&shared.file).bytes() {
            if byte? != 0 {
                break;
            }
            count += 1;
        }
        // One alone is half of a character in UTF-16.
        shared.first = if count > 1 { count } else { 0 };
        Ok(())
    }

    /// Writes what the system holds of it to its disk, where that can be done.
    pub fn sync(&self) {
        let file = self.0.lock().file.try_clone();
        let _ = file.and_then(|file| file.sync_data());
    }
}

impl Shared {
    fn holds(&self, offset: u64, bytes: &[u8]) -> io::Result<bool> {
        let (mut file, mut found) = (&self.file, Vec::with_capacity(bytes.len()));
        file.seek(SeekFrom::Start(offset))?;
        file.take(bytes.len() as u64).read_to_end(&mut found)?;
        Ok(found == bytes)
    }

    fn is_rewritten(&self) -> io::Result<bool> {
        Ok(!self.holds(0, &self.head)?
            || !self.holds(self.end - self.tail.len() as u64, &self.tail)?)
    }

    fn remember(&mut self, offset: u64, bytes: &[u8]) {
        if offset == self.head.len() as u64 {
            self.head.extend(bytes.iter().take(REMEMBERED - self.head.len()));
        }
        if offset != self.end {
            self.tail.clear();
        }
        self.tail.extend(&bytes[bytes.len().saturating_sub(REMEMBERED)..]);
        self.tail.drain(..self.tail.len().saturating_sub(REMEMBERED));
        self.end = offset + bytes.len() as u64;
    }
}

struct Reader(Growing, u64);

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut shared, offset) = (self.0.0.lock(), self.1);
        shared.file.seek(SeekFrom::Start(offset))?;
        let count = (&shared.file).take(shared.limit.saturating_sub(offset)).read(buffer)?;
        // After the read, so that no rewrite can come between the two unnoticed.
        if count == 0 || shared.is_rewritten()? {
            let is_end = shared.is_final || buffer.is_empty();
            return if is_end { Ok(0) } else { Err(ErrorKind::WouldBlock.into()) };
        }
        shared.remember(offset, &buffer[..count]);
        self.1 += count as u64;
        Ok(count)
    }
}
