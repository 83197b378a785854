//! A pipe whose bytes are logged before they are used, so that they can be read again.
//!
//! What one writer sends is a **stream**. The log holds each stream's decoded bytes, in pieces.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::connection::{Connection, Decode, READ_BYTES, open_pipe};
use crate::growing::Identity;
use crate::paths::is_standard_stream;
use crate::source::Source;

const FILE_BYTES: u64 = 8 << 20;

/// A stream, and an offset in it.
type Spot = (u64, u64);

/// The log of one pipe, in a folder or in memory. It takes more only when a source has come to its end.
pub struct Spool {
    path: PathBuf,
    folder: Option<PathBuf>,
    reopens: bool,
    /// It is held while the pipe is waited for, and `log` never is.
    feed: Mutex<Feed>,
    log: Mutex<Log>,
}

struct Feed {
    /// The one that the pipe adds to. `None` once it has ended for good.
    stream: Option<u64>,
    inode: u64,
    decode: Decode,
    connection: Option<Connection>,
    /// It is kept until the next is open, since a named pipe that has no reader kills its writers.
    ended: Option<Connection>,
    buffer: Vec<u8>,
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
    /// That of the pipe which it came from.
    inode: u64,
    content: Content,
}

enum Content {
    Memory(Vec<u8>),
    File(PathBuf),
}

fn logged_pieces(folder: &Path) -> io::Result<Vec<Piece>> {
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
            pieces.push(Piece { start, length, inode, content: Content::File(entry.path()) });
        }
    }
    pieces.sort_by_key(|piece| piece.start);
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
        let (inode, decode): (_, Decode) = (Identity::of(&metadata).inode, Box::new(decode));
        let pieces = folder.as_deref().map_or(Ok(Vec::new()), logged_pieces)?;
        let (log, mut connection) = (Log { pieces: pieces.into(), ..Log::default() }, None);
        let stream = match log.pieces.back() {
            None => first,
            Some(last) if last.inode == inode && metadata.is_file() => {
                connection = log.go_on_in(open_pipe(path)?, &decode)?;
                last.start.0 + u64::from(connection.is_none())
            }
            Some(last) => last.start.0 + u64::from(last.inode != inode),
        };
        let is_named =
            !(is_standard_stream(path) || path.starts_with("/dev") || path.starts_with("/proc"));
        let feed = Feed {
            stream: Some(stream),
            inode,
            decode,
            connection,
            ended: None,
            buffer: Vec::new(),
        };
        let spool = Self {
            path: path.to_owned(),
            folder,
            reopens: reopens && is_named,
            feed: feed.into(),
            log: log.into(),
        };
        if spool.log.lock().pieces.back().is_none_or(|last| last.start.0 < stream) {
            spool.add_piece((stream, 0), inode)?;
        }
        Ok(Arc::new(spool))
    }

    /// The pipe's.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The first place that the log still holds.
    pub fn first(&self) -> Spot {
        self.log.lock().pieces[0].start
    }

    /// Where the log ends.
    pub fn end(&self) -> Spot {
        self.log.lock().end()
    }

    /// Whether a restart ended the stream, and not its writer.
    pub fn was_cut(&self, stream: u64) -> bool {
        let log = self.log.lock();
        let inode = |stream| {
            log.pieces.iter().find(|piece| piece.start.0 == stream).map(|piece| piece.inode)
        };
        inode(stream + 1).is_some_and(|next| !self.reopens || Some(next) != inode(stream))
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
        log.pieces.push_back(Piece { start, length: 0, inode, content });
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
                let pipe = match &feed.ended {
                    Some(_) => Connection::await_writer(&self.path)?,
                    None => open_pipe(&self.path)?,
                };
                let connection = Connection::new(pipe, &feed.decode)?;
                self.log.lock().is_transcoded = connection.source.is_transcoded;
                feed.connection.insert(connection)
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
            (feed.ended, feed.stream) =
                (feed.connection.take(), self.reopens.then_some(spot.0 + 1));
            feed.stream.map_or(Ok(()), |next| self.add_piece((next, 0), feed.inode))?;
        }
        Ok(())
    }
}

impl Log {
    fn end(&self) -> Spot {
        self.pieces.back().map_or((0, 0), |last| (last.start.0, last.start.1 + last.length))
    }

    /// Reads a file that stands in for a pipe up to the log's end. If it differs from the log, it is wound back.
    fn go_on_in(&self, mut file: File, decode: &Decode) -> io::Result<Option<Connection>> {
        let (top, (stream, end)) = (file.stream_position()?, self.end());
        let kept_from = self
            .pieces
            .iter()
            .find(|piece| piece.start.0 == stream)
            .map_or(0, |piece| piece.start.1);
        let mut connection = Connection::new(file.try_clone()?, decode)?;
        let (mut offset, mut found, mut logged) = (0, Vec::new(), vec![0; READ_BYTES]);
        while offset < end {
            let is_kept = offset >= kept_from;
            let most = if is_kept {
                self.read((stream, offset), &mut logged)?
            } else {
                (kept_from - offset).min(READ_BYTES as u64) as usize
            };
            found.clear();
            let count = connection.source.append_to(&mut found, most)?;
            if count == 0 || (is_kept && !logged.starts_with(&found)) {
                return file.seek(SeekFrom::Start(top)).map(|_| None);
            }
            offset += count as u64;
        }
        Ok(Some(connection))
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
