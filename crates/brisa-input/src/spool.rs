//! A pipe whose bytes are logged before they are used, so that they can be read again.
//!
//! What one writer sends is a **stream**. The log holds each stream's decoded bytes, in pieces.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::growing::Identity;
use crate::paths::is_standard_stream;
use crate::source::Source;

const FILE_BYTES: u64 = 8 << 20;
const READ_BYTES: usize = 256 << 10;

/// A stream, and an offset in it.
type Spot = (u64, u64);
type Decode = Box<dyn Fn(Source) -> io::Result<Source> + Send>;

/// The log of one pipe, in a folder or in memory. It takes more only when a source has come to its end.
pub struct Spool {
    path: PathBuf,
    folder: Option<PathBuf>,
    /// It is held while the pipe is waited for, and `log` never is.
    feed: Mutex<Feed>,
    log: Mutex<Log>,
}

struct Feed {
    /// The one that the pipe adds to. `None` once it has ended for good.
    stream: Option<u64>,
    inode: u64,
    reopens: bool,
    decode: Decode,
    connection: Option<Connection>,
    buffer: Vec<u8>,
}

struct Connection {
    source: Source,
    pipe: File,
    /// The source holds no bytes of its own, and changes none.
    is_bare: bool,
}

#[derive(Default)]
struct Log {
    pieces: VecDeque<Piece>,
    /// Nothing before this will be read again.
    released: Spot,
    is_transcoded: bool,
}

struct Piece {
    start: Spot,
    length: u64,
    content: Content,
}

enum Content {
    Memory(Vec<u8>),
    File(PathBuf),
}

fn open_pipe(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    let stdin = || std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let stdin = || std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    if is_standard_stream(path) { stdin().map(File::from) } else { File::open(path) }
}

/// Each with the inode of the pipe that it came from.
fn logged_pieces(folder: &Path) -> io::Result<Vec<(Piece, u64)>> {
    let mut pieces = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let numbers = name
            .to_str()
            .and_then(|name| name.strip_suffix(".pipe"))
            .into_iter()
            .flat_map(|name| name.split('-'));
        if let [stream, offset, inode] =
            Vec::from_iter(numbers.map_while(|number| number.parse().ok()))[..]
        {
            let (start, length) = ((stream, offset), entry.metadata()?.len());
            pieces.push((Piece { start, length, content: Content::File(entry.path()) }, inode));
        }
    }
    pieces.sort_by_key(|(piece, _)| piece.start);
    Ok(pieces)
}

impl Spool {
    /// If the log is empty, its first stream gets the number `first`. If it ends with one from this very pipe,
    /// that goes on. With `reopens`, a named pipe is opened again for its next writer.
    pub fn open(
        path: &Path,
        folder: Option<PathBuf>,
        first: u64,
        reopens: bool,
        decode: impl Fn(Source) -> io::Result<Source> + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        // Opening a named pipe would wait for its writer.
        let metadata =
            if is_standard_stream(path) { open_pipe(path)?.metadata() } else { path.metadata() }?;
        let (inode, pieces) = (
            Identity::of(&metadata).inode,
            folder.as_deref().map_or(Ok(Vec::new()), logged_pieces)?,
        );
        let stream = pieces.last().map_or(first, |(last, own)| {
            last.start.0 + u64::from(*own != inode || metadata.is_file())
        });
        let is_named =
            !(is_standard_stream(path) || path.starts_with("/dev") || path.starts_with("/proc"));
        let feed = Feed {
            stream: Some(stream),
            inode,
            reopens: reopens && is_named,
            decode: Box::new(decode),
            connection: None,
            buffer: Vec::new(),
        };
        let log =
            Log { pieces: pieces.into_iter().map(|(piece, _)| piece).collect(), ..Log::default() };
        let spool = Self { path: path.to_owned(), folder, feed: feed.into(), log: log.into() };
        if spool.log.lock().pieces.back().is_none_or(|last| last.start.0 < stream) {
            spool.add_piece((stream, 0), inode)?;
        }
        Ok(Arc::new(spool))
    }

    /// The first place that the log still holds.
    pub fn first(&self) -> Spot {
        self.log.lock().pieces[0].start
    }

    /// Where the log ends.
    pub fn end(&self) -> Spot {
        self.log.lock().end()
    }

    /// A stream from an offset on, unless there will be none of that number. It may wait for the pipe.
    pub fn source(self: &Arc<Self>, spot: Spot) -> io::Result<Option<Source>> {
        if self.log.lock().pieces.back().is_some_and(|last| last.start.0 < spot.0) {
            return Ok(None);
        }
        // Only its first bytes tell whether it is transcoded.
        let reader = Reader(self.clone(), spot);
        if self.end() == (spot.0, 0) {
            self.fill(spot)?;
        }
        let mut source = Source::new(reader, true);
        source.is_transcoded = self.log.lock().is_transcoded;
        Ok(Some(source))
    }

    /// Lets go of what lies before `spot`, now or when it comes.
    pub fn release(&self, spot: Spot) {
        let mut log = self.log.lock();
        log.released = spot;
        if spot <= log.end() {
            log.trim();
        }
    }

    /// The one file of the log that may not be synced.
    pub fn last_file(&self) -> Option<PathBuf> {
        match &self.log.lock().pieces.back()?.content {
            Content::File(path) => Some(path.clone()),
            Content::Memory(_) => None,
        }
    }

    fn add_piece(&self, start: Spot, inode: u64) -> io::Result<()> {
        let content = match &self.folder {
            None => Content::Memory(Vec::new()),
            Some(folder) => {
                if let Some(last) = self.last_file() {
                    File::options().append(true).open(last)?.sync_data()?;
                }
                let path = folder.join(format!("{}-{}-{inode}.pipe", start.0, start.1));
                File::create_new(&path)?;
                Content::File(path)
            }
        };
        let mut log = self.log.lock();
        log.pieces.push_back(Piece { start, length: 0, content });
        log.trim();
        Ok(())
    }

    /// Waits until the log holds something at `spot`, or that stream has ended.
    fn fill(&self, spot: Spot) -> io::Result<()> {
        let feed = &mut *self.feed.lock();
        let (end, length) = {
            let log = self.log.lock();
            (log.end(), log.pieces.back().map_or(0, |last| last.length))
        };
        if feed.stream != Some(spot.0) || end != spot {
            return Ok(());
        } else if length > if self.folder.is_some() { FILE_BYTES } else { 0 } {
            self.add_piece(end, feed.inode)?;
        }
        let connection = match &mut feed.connection {
            Some(connection) => connection,
            None => {
                let pipe = open_pipe(&self.path)?;
                let source = (feed.decode)(Source::new(pipe.try_clone()?, true))?;
                self.log.lock().is_transcoded = source.is_transcoded;
                feed.connection.insert(Connection { source, pipe, is_bare: false })
            }
        };
        feed.buffer.clear();
        let count = match self.last_file() {
            Some(path) => connection.move_to(&path, &mut feed.buffer)?,
            None => connection.source.append_to(&mut feed.buffer, READ_BYTES)?,
        };
        if let Some(last) = self.log.lock().pieces.back_mut() {
            last.length += count as u64;
            if let Content::Memory(bytes) = &mut last.content {
                bytes.extend_from_slice(&feed.buffer);
            }
        }
        if count == 0 {
            (feed.connection, feed.stream) = (None, feed.reopens.then_some(spot.0 + 1));
            feed.stream.map_or(Ok(()), |next| self.add_piece((next, 0), feed.inode))?;
        }
        Ok(())
    }
}

impl Connection {
    fn move_to(&mut self, path: &Path, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let failed =
            |error| io::Error::other(format!("cannot log it in {}: {error}", path.display()));
        let mut file = File::options().write(true).open(path).map_err(failed)?;
        file.seek(SeekFrom::End(0))?;
        // In one step, so that no kill can come between taking the bytes and logging them.
        #[cfg(target_os = "linux")]
        if self.is_bare {
            use rustix::io::{Errno, retry_on_intr};
            use rustix::pipe::{SpliceFlags, splice};
            match retry_on_intr(|| {
                splice(&self.pipe, None, &file, None, READ_BYTES, SpliceFlags::empty())
            }) {
                Err(Errno::INVAL) => {}
                outcome => return outcome.map_err(|error| failed(error.into())),
            }
        }
        let count = self.source.append_to(buffer, READ_BYTES)?;
        self.is_bare = self.source.plain_from.is_some();
        file.write_all(buffer).map_err(failed).map(|()| count)
    }
}

impl Log {
    fn end(&self) -> Spot {
        self.pieces.back().map_or((0, 0), |last| (last.start.0, last.start.1 + last.length))
    }

    fn trim(&mut self) {
        while self.pieces.get(1).is_some_and(|next| next.start <= self.released) {
            if let Some(Piece { content: Content::File(path), .. }) = self.pieces.pop_front() {
                // The next start finds one that stays, and tries again.
                let _ = fs::remove_file(path);
            }
        }
    }

    fn read(&self, (stream, offset): Spot, buffer: &mut [u8]) -> io::Result<usize> {
        let piece = self.pieces.iter().rfind(|piece| piece.start <= (stream, offset));
        let piece = piece
            .filter(|piece| piece.start.0 == stream)
            .ok_or_else(|| io::Error::other("its log has lost a part"))?;
        let skipped = (offset - piece.start.1).min(piece.length);
        match &piece.content {
            Content::Memory(bytes) => (&bytes[skipped as usize..]).read(buffer),
            Content::File(path) => {
                let mut file = File::open(path)?;
                file.seek(SeekFrom::Start(skipped))?;
                file.take(piece.length - skipped).read(buffer)
            }
        }
    }
}

struct Reader(Arc<Spool>, Spot);

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(spool, spot) = self;
        let mut count = spool.log.lock().read(*spot, buffer)?;
        if count == 0 && !buffer.is_empty() {
            spool.fill(*spot)?;
            count = spool.log.lock().read(*spot, buffer)?;
        }
        spot.1 += count as u64;
        Ok(count)
    }
}
