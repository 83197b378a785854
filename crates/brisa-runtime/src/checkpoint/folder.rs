//! Storage in a folder, which one process holds at a time.

use std::fmt::{self, Write as _};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::store::number_of;
use super::{Storage, Stored};
use crate::world;

/// It holds a folder for each stage that keeps files of its own.
const STAGES: &str = "stages";

pub(crate) struct Folder {
    path: PathBuf,
    /// The system lets go of it when the process dies.
    _lock: Option<File>,
}

pub(crate) fn stage_folder(folder: &Path, stage: &str) -> PathBuf {
    let mut name = String::new();
    for byte in stage.bytes() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' => name.push(byte.into()),
            _ => _ = write!(name, "%{byte:02x}"),
        }
    }
    if name.len() > 200 {
        name = format!("{name:.190}~{:08x}", crc32fast::hash(stage.as_bytes()));
    }
    folder.join(STAGES).join(name)
}

/// Makes the name of a new or renamed file outlast a power cut.
pub fn sync_name(path: &Path) -> io::Result<()> {
    match std::path::absolute(path)?.parent().filter(|_| cfg!(unix)) {
        Some(folder) => File::open(folder)?.sync_all(),
        None => Ok(()),
    }
}

/// Makes a folder and those above it, so that they outlast a power cut.
pub(crate) fn make_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = Vec::from_iter(path.ancestors().take_while(|folder| !folder.exists()));
    fs::create_dir_all(&path)?;
    missing.into_iter().try_for_each(sync_name)
}

impl Folder {
    /// Makes it if need be, and keeps other processes out.
    pub fn hold(path: &Path) -> io::Result<Self> {
        make_folder(path)?;
        let lock = File::options().create(true).append(true).open(path.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another run is using it"),
            TryLockError::Error(error) => error,
        })?;
        Ok(Self { path: path.to_owned(), _lock: Some(lock) })
    }

    /// Only to read it, which needs no lock.
    pub fn visit(path: &Path) -> Self {
        Self { path: path.to_owned(), _lock: None }
    }

    fn names(path: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    /// Moves the saved state into a new folder within this one, and gives that. Other files stay.
    pub fn set_aside(&self) -> io::Result<Option<PathBuf>> {
        let mut names = Self::names(&self.path)?;
        names.retain(|name| number_of(name).is_some() || name == STAGES);
        if names.is_empty() {
            return Ok(None);
        }
        let mut unused = (1..).map(|number| self.path.join(format!("old-{number}")));
        let aside = unused.find(|path| !path.exists()).expect("the numbers never end");
        fs::create_dir(&aside)?;
        for name in &names {
            fs::rename(self.path.join(name), aside.join(name))?;
        }
        sync_name(&aside.join(&names[0]))?;
        sync_name(&aside)?;
        Ok(Some(aside))
    }

    fn at<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Stored<'_, T> {
        let path = self.path.join(name);
        Box::pin(world::unblock(move || work(&path)))
    }
}

impl Storage for Folder {
    fn list(&self) -> Stored<'_, Vec<String>> {
        self.at("", Self::names)
    }

    fn read(&self, name: String) -> Stored<'_, Bytes> {
        self.at(&name, |path| fs::read(path).map(Bytes::from))
    }

    fn create(&self, name: String, parts: Vec<Bytes>) -> Stored<'_> {
        self.at(&name, move |path| {
            let mut file = BufWriter::with_capacity(64 << 10, File::create_new(path)?);
            parts.iter().try_for_each(|part| file.write_all(part))?;
            file.flush()
        })
    }

    fn sync(&self, name: String) -> Stored<'_> {
        self.at(&name, |path| {
            File::options().append(true).open(path)?.sync_all()?;
            sync_name(path)
        })
    }

    fn remove(&self, name: String) -> Stored<'_> {
        self.at(&name, |path| fs::remove_file(path))
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.components().as_path().display().fmt(f)
    }
}
