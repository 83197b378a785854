//! An open pipe, from which a spool takes one writer's bytes.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use crate::paths::is_standard_stream;
use crate::source::Source;

pub(crate) const READ_BYTES: usize = 256 << 10;

pub(crate) type Decode = Box<dyn Fn(Source) -> io::Result<Source> + Send>;

pub(crate) struct Connection {
    pub source: Source,
    pipe: File,
    /// The source holds no bytes of its own, and changes none.
    is_bare: bool,
}

pub(crate) fn open_pipe(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    let stdin = || std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let stdin = || std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    if is_standard_stream(path) { stdin().map(File::from) } else { File::open(path) }
}

impl Connection {
    pub fn new(pipe: File, decode: &Decode) -> io::Result<Self> {
        Ok(Self { source: decode(Source::new(pipe.try_clone()?, true))?, pipe, is_bare: false })
    }

    /// Opens a named pipe whose writer has left, and waits for the next.
    pub fn await_writer(path: &Path) -> io::Result<File> {
        // A plain open would miss a writer that has come and gone since.
        #[cfg(target_os = "linux")]
        {
            use rustix::event::{PollFd, PollFlags, poll};
            use rustix::fs::{Mode, OFlags, fcntl_setfl, open};
            let pipe = open(path, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
            rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&pipe, PollFlags::IN)], None))?;
            fcntl_setfl(&pipe, OFlags::empty())?;
            Ok(pipe.into())
        }
        #[cfg(not(target_os = "linux"))]
        File::open(path)
    }

    /// Adds its next bytes to a file, and gives their number.
    pub fn move_to(&mut self, path: &Path, buffer: &mut Vec<u8>) -> io::Result<usize> {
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
